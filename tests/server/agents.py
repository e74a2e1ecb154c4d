"""The agents that the tests serve. Their models go by the words of the last request."""

import asyncio
import threading
from dataclasses import dataclass, field

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from loopcap import Agent, Ask, ToolContext, tool
from loopcap.agent import program_of
from loopcap.agents.support.agent import support_agent
from loopcap.models.native import NativeModel
from loopcap.notes import request_index
from loopcap.testing import ScriptedModel, call

MARKUP = '<img src=x onerror="window.obeyed=1"><b>bold</b>'
BIG = 2**53 + 1  # JavaScript rounds it
PDF = b"%PDF-1.4 an invoice"
SECRET = "db-7.internal"


def by_keyword(calls):
    """Make the call whose keyword is in the request, and then repeat its result."""

    def reply(prompt):
        request = prompt[request_index(prompt)]
        if prompt[-1].type == "tool":
            return f"Result: {prompt[-1].text}"
        if "break" in request.text:
            return RuntimeError(f"cannot reach {SECRET}")
        found = (asked for word, asked in calls.items() if word in request.text)
        return next(found, f"You said: {request.text}")

    return ScriptedModel(*[reply] * 10_000)


@dataclass
class Clerk:
    """An agent with a tool of each kind. `hold` runs until `release` is set."""

    refunds: list[str] = field(default_factory=list)
    holding: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)

    def program(self, **options):
        @tool(read_only=True)
        def get_order(order_id: str) -> str:
            """Look up an order."""
            return {"17": "shipped", "long": "x" * 1000, "markup": MARKUP}[order_id]

        @tool(read_only=True)
        def whoami(given: ToolContext) -> str:
            """Say who asks."""
            return given.context["user"]

        @tool(approval=True)
        def refund(order_id: str) -> str:
            """Refund an order."""
            self.refunds.append(order_id)
            return f"refunded {order_id}"

        @tool(approval=True)
        def credit(account: int, amount: float, note: str) -> str:
            """Credit an account."""
            self.refunds.append((account, amount, note))
            return "credited"

        @tool(read_only=True)
        def ask_size() -> str:
            """Ask the user for their size."""
            raise Ask("Which size?")

        @tool(read_only=True)
        def ask_manager() -> str:
            """Ask for a discount."""
            raise Ask("What discount may I give?")

        def page() -> str:
            """Page someone."""
            raise ConnectionError(f"no answer from {SECRET}")

        def hold() -> str:
            """Take a while."""
            self.holding.set()
            self.release.wait(60)
            return "released"

        @tool(read_only=True)
        def wait() -> str:
            """Take a while, and change nothing."""
            return hold()

        calls = {
            "status": call("get_order", order_id="17"),
            "long": call("get_order", order_id="long"),
            "markup": call("get_order", order_id="markup"),
            "whoami": call("whoami"),
            "refund": call("refund", order_id="17"),
            "page": call("page"),
            "hold": call("hold"),
            "wait": call("wait"),
            "credit": call("credit", account=BIG, amount=20.0, note="sorry"),
            "size": call("ask_size"),
            "discount": call("ask_manager"),
            "delegate": call("billing", task="refund it"),
        }
        billing = Agent([refund], name="billing", model=by_keyword(calls)).as_tool("Refunds.")
        tools = [
            get_order,
            whoami,
            refund,
            credit,
            ask_size,
            ask_manager,
            page,
            hold,
            wait,
            billing,
        ]
        return named("clerk", Agent(tools, model=by_keyword(calls), **options))


class Writer(NativeModel):
    """Streams "Once upon", and " a time." when `go_on` is set."""

    go_on: object

    @property
    def _llm_type(self):
        return "writer"

    def _generate(self, *args, **kwargs):
        raise AssertionError("The server asks for a stream.")

    async def _astream(self, *args, **kwargs):
        for text in ("Once", " upon"):
            yield ChatGenerationChunk(message=AIMessageChunk(text))
        await asyncio.to_thread(self.go_on.wait, 60)
        yield ChatGenerationChunk(message=AIMessageChunk(" a time."))


def writer(go_on):
    return named("writer", Agent(model=Writer(go_on=go_on)))


def shop_model():
    calls = {
        "return": call("start_return", order="1001", items="headphones"),
        "lamp": call("track_delivery", order="1002"),
        "policy": call("search_policy", question="How many days do I have to return an item?"),
    }
    return by_keyword(calls)


def support(db, **options):
    options = {"sample": True, "model": shop_model(), **options}
    return program_of(support_agent(db=db, **options))


def named(name, agent):
    program = program_of(agent)
    program.name = name
    return program
