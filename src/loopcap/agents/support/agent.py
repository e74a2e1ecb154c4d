"""`support_agent`: one agent for all of a shop's customers."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, Unpack

from langchain_core.messages import BaseMessage
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from loopcap import user_code
from loopcap.agent import Agent, AgentOptions, program_of, specialised
from loopcap.agents.support import tickets, webhook
from loopcap.agents.support.examples import EXAMPLES
from loopcap.agents.support.graph import MAX_ITERATIONS, support_graph
from loopcap.agents.support.loop import SupportLoop, SupportNotes
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import OrderBackend
from loopcap.agents.support.shop.policies import Policies
from loopcap.agents.support.shop.rules import Rules, ShippingRefund, read_limit
from loopcap.agents.support.shop.sample import SampleBackend
from loopcap.agents.support.shop.sql import OWN, SAMPLE, SqlBackend
from loopcap.agents.support.tools import ACTIONS, support_tools
from loopcap.blocking import uninterrupted
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.graphs.program import Program
from loopcap.graphs.serving import Serving
from loopcap.outcome import Ending
from loopcap.runtime.run import Run
from loopcap.store.database import Database

MAX_CUSTOMER_ID = 200
INSTRUCTIONS = (
    "You are a shop's support agent. The customer is signed in. Call the one tool that fits the "
    "request: it finds the order itself, so do not ask for a number first. State only what tools "
    "return, briefly. Never say that you did something; the tools confirm their own actions."
)
SERVING = Serving(
    has_users=True,
    owner_key="customer_id",
    confirms=tuple(ACTIONS),
    words_hand_offs=True,
    title="Support",
    greeting="Ask about an order, a delivery or a return.",
    exchange=tickets.exchange,
    started=webhook.deliver_soon,
)


class SupportProgram(Program):
    loop: SupportLoop

    def graph(self) -> StateGraph[Any]:
        return support_graph(self.loop)

    def state(self, run: Run, messages: list[BaseMessage]) -> dict[str, Any]:
        counters = {"iteration_count": run.usage.cycles, "escalated": False}
        return {"messages": messages, "customer_id": self.owner(run.context), **counters}

    def owner(self, context: Mapping[str, Any]) -> str:
        given = context.get("customer_id")
        customer_id = str(given) if type(given) in (str, int) else ""
        if not (0 < len(customer_id.strip()) <= MAX_CUSTOMER_ID and customer_id.isprintable()):
            raise UsageError(
                f"The support agent needs the customer's id, of 1 to {MAX_CUSTOMER_ID} printable "
                'characters: --customer ID, or context={"customer_id": ID}.'
            )
        return customer_id

    def check(self, budget: Budget | None = None) -> None:
        super().check(budget)
        webhook.settings()

    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        """Put what operators have written before the answer, for hosts that only call `run`."""
        ending = await super().execute(run, messages)
        if (notes := run.state(SupportNotes)).news is None:
            unread = await uninterrupted(tickets.unread_replies, self.loop.desk.db, run.id)
            news = "".join(f"{reply.author} wrote: {reply.text}\n\n" for reply in unread)
            notes.news, ending.answer = news, news + ending.answer
        return ending

    async def ended(self, db: Database, run_id: str) -> None:
        webhook.deliver_soon(db)


class SupportAgent(Agent):
    _default_budget = Budget(cycles=MAX_ITERATIONS)

    def compile(self, checkpointer: Checkpointer = None) -> CompiledStateGraph[Any]:
        """The plain graph. It cannot wait for a yes, so a return or cancellation gets a ticket."""
        graph = self._program.graph().compile(checkpointer, name=self._program.name)
        return graph.with_config(recursion_limit=2 * self._program.loop.budget.cycles + 10)


def support_agent(
    *,
    sample: bool = False,
    backend: OrderBackend | str | None = None,
    return_days: int = Rules.return_days,
    returnable: Sequence[str] = Rules.returnable,
    cancellable: Sequence[str] = Rules.cancellable,
    refund_shipping: ShippingRefund = Rules.refund_shipping,
    approve_above: Decimal | float | str | None = None,
    **options: Unpack[AgentOptions],
) -> Agent:
    """A shop's support agent. Name the customer with `run(..., context={"customer_id": ...})`.

    Orders come from `loopcap shop import`, from the `sample` shop, or from a `backend`, which is
    an `OrderBackend` or `FILE.py:NAME`. `returnable` and `cancellable` list order statuses.
    Once an order's refunds would pass `approve_above`, they wait for `loopcap shop approve`.
    """
    if sample and backend is not None:
        raise UsageError("The sample shop has its own orders. Give the sample or a backend.")
    limit = read_limit(approve_above)
    rules = Rules(return_days, tuple(returnable), tuple(cancellable), refund_shipping, limit)
    db, shop = Database.open(options.get("db")), SAMPLE if sample else OWN
    desk = Desk(db, SampleBackend(db) if sample else load_backend(backend, db), rules, shop)
    tools = support_tools(desk, Policies(db, shop))
    agent = SupportAgent(tools, instructions=INSTRUCTIONS, examples=EXAMPLES, **options)
    named = user_code.absolute(backend) if isinstance(backend, str) else None
    remembered: dict[str, Any] = {"sample": sample, "backend": named, "return_days": return_days}
    remembered |= {"returnable": list(returnable), "cancellable": list(cancellable)}
    remembered["refund_shipping"] = refund_shipping
    remembered["approve_above"] = None if limit is None else str(limit)
    loop = partial(SupportLoop, desk=desk)
    specialised(agent, "support", remembered, loop=loop, program=SupportProgram)
    program_of(agent).serving = SERVING
    if backend is not None and not named:
        program_of(agent).source = None  # No other process could build this backend again.
    return agent


def load_backend(given: OrderBackend | str | None, db: Database) -> OrderBackend:
    if given is None:
        return SqlBackend(db)
    found = user_code.load_object(given) if isinstance(given, str) else given
    if isinstance(found, type) or not isinstance(found, OrderBackend):
        raise UsageError(
            f"{given} is not an OrderBackend. Give an object, not a class, with the methods "
            "orders, tracking and submit."
        )
    return found
