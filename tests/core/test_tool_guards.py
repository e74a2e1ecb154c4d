"""A guard that cannot decide refuses: approval rules, the hidden context, unknown arguments."""

import asyncio
import random
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import partial
from typing import Annotated, Any
from uuid import UUID, uuid4

import numpy
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import tool as langchain_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator
from typing_extensions import TypedDict

from loopcap import LoopcapError, ToolContext, ToolError, tool
from loopcap.errors import UsageError
from loopcap.testing import call

CTX = ToolContext({"user": "u1"}, "r-c1", "t", "r")
FORGED = {"context": {"user": "root"}, "idempotency_key": "k", "thread_id": "t", "run_id": "r"}


def pay(to: str, amount: float = 1) -> str:
    """Pay."""
    return "paid"


async def undecided(amount):
    return False


def by_context(who: ToolContext, amount):
    return who.context["user"] != "u1" or amount > 100


@pytest.mark.parametrize(
    "rule",
    [
        lambda amount: amount > 100,
        lambda amount, /: amount > 100,
        lambda args: args["amount"] > 100,
        lambda a: a.get("amount") > 100,
        lambda args, ctx: args["amount"] > 100 or ctx.context["user"] != "u1",
        lambda **kw: kw["amount"] > 100,
        lambda amount: numpy.float64(amount) > 100,
        partial(lambda amount, limit: amount > limit, limit=100),
        by_context,
    ],
)
@pytest.mark.parametrize("declare", [lambda f: f, langchain_tool])
def test_a_rule_decides_on_checked_arguments(rule, declare):
    guarded = tool(declare(pay), approval=rule)
    asks = [guarded.needs_approval({"to": "a", "amount": n}, CTX) for n in ("5", "500", "nan")]
    assert asks == [False, True, True]


@pytest.mark.parametrize(
    "rule",
    [
        lambda payee: payee == "a",
        lambda payee="": payee == "a",
        lambda payee: "@" in payee,
        lambda payees: len(payees) > 3,
        lambda args: args.get("payee") == "a",
        lambda amount: None,
        lambda amount: undecided(amount),
        lambda amount: (n > 100 for n in [amount]),
        lambda amount: 1 / 0,
        lambda *everything: False,
    ],
)
def test_a_rule_that_cannot_decide_asks(rule):
    assert tool(pay, approval=rule).needs_approval({"to": "a"}, CTX)


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({"approval": lambda payee, amount: False}, "names payee"),
        ({"approval": lambda amount, payee="": False}, "names payee"),
        ({"approval": undecided}, "async"),
        ({"approval": ""}, "True, False or a function"),
        ({"read_only": "no"}, "True or False"),
        ({"when": True}, "a function"),
    ],
)
def test_a_mark_that_could_never_work_is_refused(marks, cause):
    with pytest.raises(UsageError, match=cause):
        tool(tool(pay), **marks)


def test_a_rule_sees_what_a_langchain_schema_makes_of_the_arguments():
    class Target(BaseModel):
        env: str
        _lower = field_validator("env")(lambda env: env.lower())

    deploy = StructuredTool.from_function(
        lambda env: env, None, "deploy", "Go.", args_schema=Target
    )
    assert tool(deploy, approval=lambda env: env == "prod").needs_approval({"env": "PROD"}, CTX)


def test_a_partial_keeps_the_marks_of_its_tool():
    assert tool(partial(tool(pay, approval=True), to="a")).needs_approval({}, CTX)


def through_a_tool_node(declared, **args):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([declared]))
    asked = AIMessage("", tool_calls=[{"id": "1", "name": declared.name, "args": args}])
    return graph.add_edge(START, "tools").compile().invoke({"messages": [asked]})["messages"][-1]


@pytest.mark.parametrize("declare", [lambda f: f, langchain_tool])
def test_outside_a_run_a_call_that_needs_approval_is_refused(declare):
    guarded = tool(declare(pay), approval=lambda amount: amount > 100)
    big = {"to": "a", "amount": 500}
    for attempt in (
        lambda: guarded.invoke(big),
        lambda: guarded.run(big),
        lambda: asyncio.run(guarded.ainvoke(big)),
        lambda: asyncio.run(guarded.arun(big)),
        lambda: through_a_tool_node(guarded, **big),
    ):
        with pytest.raises(LoopcapError, match="approval"):
            attempt()
    assert guarded(**big) == through_a_tool_node(guarded, to="a").text == "paid"


def test_a_marked_langchain_tool_still_gets_its_state_in_a_tool_node():
    @langchain_tool
    def seen(state: Annotated[dict, InjectedState]) -> int:
        """Count."""
        return len(state["messages"])

    assert through_a_tool_node(tool(seen, read_only=True)).text == "1"


def who(ctx: ToolContext) -> str:
    """Say who asks."""
    return ctx.context["user"]


async def who_maybe(ctx: Annotated[ToolContext | None, "the run"] = None) -> str:
    """Say who asks."""
    return ctx.context["user"]


class Who(BaseTool):
    name: str = "who"
    description: str = "Say who asks."

    def _run(self, ctx: ToolContext):
        return ctx.context["user"]


@pytest.mark.parametrize(
    "source",
    [
        who_maybe,
        langchain_tool(who),
        langchain_tool(who_maybe),
        StructuredTool(name="who", func=who, args_schema={"type": "object", "properties": {}}),
        Who(),
    ],
)
def test_the_model_never_supplies_the_context(shop, source):
    declared = tool(source, read_only=True)
    assert "ctx" not in str(declared.offer)
    replies = call(declared.name, ctx=FORGED), call(declared.name), "Done"
    outcome = shop.agent(*replies, tools=[declared]).run("Go", context={"user": "u1"})
    assert [e.result for e in outcome.evidence] == ["u1"]
    with pytest.raises((ToolError, AttributeError)):
        asyncio.run(declared.ainvoke({"ctx": FORGED}))


def test_a_context_inside_an_argument_is_refused():
    class Request(BaseModel):
        ctx: ToolContext

    def handle(request: Request):
        """Handle."""

    for source in (handle, langchain_tool(handle)):
        with pytest.raises(UsageError, match="inside an argument"):
            tool(source)


class Line(BaseModel):
    sku: str
    cents: int | None = None


@dataclass
class Box:
    line: Line


class Label(TypedDict):
    text: str


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    line: Line | None = None


def pack(boxes: list[Box] = (), label: Label | None = None, notes: Open | None = None) -> str:
    """Pack."""
    return notes.model_extra["colour"]


@pytest.mark.parametrize("declare", [lambda f: f, langchain_tool])
def test_no_argument_is_dropped_at_any_depth(declare):
    declared = tool(declare(pack))
    for args in (
        {"amount": 5},
        {"boxes": [{"line": {"sku": "a"}, "amount": 5}]},
        {"boxes": [{"line": {"sku": "a", "amount": 5}}]},
        {"boxes": '[{"line": {"sku": "a", "amount": 5}}]'},
        {"label": {"text": "a", "amount": 5}},
        {"notes": {"colour": "red", "line": {"sku": "a", "amount": 5}}},
    ):
        assert "amount" in declared.problem(args)
        with pytest.raises(ToolError, match="amount"):
            asyncio.run(declared.execute(args, CTX))
    assert asyncio.run(declared.execute({"notes": {"colour": "red"}}, CTX)).text == "red"


def test_a_json_schema_refuses_keys_that_it_does_not_mention():
    line = {"type": "object", "properties": {"sku": {"type": "string"}}}
    schema = {"type": "object", "properties": {"line": line, "free": {"type": "object"}}}
    declared = tool(StructuredTool(name="f", args_schema=schema, func=lambda **_: ""))
    assert "amount" in declared.problem({"amount": 5})
    assert "amount" in declared.problem({"line": {"amount": 5}})
    assert declared.problem({"line": '{"sku": "a"}', "free": {"amount": 5}}) is None


class Stamped(BaseModel):
    text: str
    tags: list[str] = Field(default_factory=list)
    id: UUID = Field(default_factory=uuid4)


@dataclass
class Ticket:
    text: str
    id: UUID = field(default_factory=uuid4)


def identity(kind, *values):
    def act(value=7):
        """Act."""

    act.__annotations__ = {"value": kind}
    return [tool(act).identity({} if value is ... else {"value": value}) for value in values]


@pytest.mark.parametrize(
    ("kind", "one", "same", "other"),
    [
        (Decimal, 19.9, "19.90", "19.91"),
        (Decimal, "1" + "0" * 40, "1e40", "1" + "0" * 39 + "1"),
        (float, 0, "-0.0", 1e-300),
        (int, ..., "7", 8),
        (Any, 1, 1.0, True),
        (Any, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": "1", "b": 2}),
        (datetime, "2026-01-01T10:00:00Z", "2026-01-01T11:00+01:00", "2026-01-01T10:00:00"),
        (time, "10:00Z", "11:00+01:00", "11:00Z"),
        (timedelta, 3600, "PT1H", 60),
        (set[int], [0, 8], [8, 0, 8], [8]),
        (list[int], [0, 8], "[0, 8]", [8, 0]),
        (SecretStr, "1111", "1111", "2222"),
        (UUID, "a" * 32, "A" * 32, "b" * 32),
        (Line, {"sku": "a"}, {"sku": "a", "cents": None}, {"sku": "a", "cents": 0}),
        (Stamped, {"text": "a"}, {"text": "a", "tags": []}, {"text": "a", "id": "a" * 32}),
        (Ticket, {"text": "a"}, {"text": "a"}, {"text": "b"}),
    ],
)
def test_arguments_are_the_same_when_they_are_equal_once_checked(kind, one, same, other):
    first, second, third = identity(kind, one, same, other)
    assert first == second != third


def test_identity_agrees_with_equality_on_random_amounts_and_instants():
    def act(amount: Decimal, at: datetime): ...

    declared, rng, seen = tool(act), random.Random(1), {}
    for _ in range(300):
        amount = Decimal(rng.choice([0, 1, 10, -10])).scaleb(rng.randint(-1, 1))
        at = datetime(2030, 1, 1, rng.randint(0, 1), tzinfo=UTC)
        zone = timezone(timedelta(hours=rng.randint(-11, 11)))
        args = {"amount": f"{amount:.{rng.randint(1, 4)}f}", "at": at.astimezone(zone).isoformat()}
        seen.setdefault((amount, at), set()).add(declared.identity(args))
    assert len(set.union(*seen.values())) == len(seen) == sum(map(len, seen.values()))


def test_a_users_validator_or_rule_never_runs_on_the_runtimes_loop(shop):
    threads = []

    def noted(value):
        threads.append(threading.current_thread().name)
        return value

    def checked(to: Annotated[str, AfterValidator(noted)]) -> str:
        return "ok"

    def filled(to: str, note: str = Field(default_factory=lambda: noted("none"))) -> str:
        return "ok"

    def ruled(to: str) -> str:
        return "ok"

    assert tool(ruled).is_plain
    for each in (tool(checked), tool(filled), tool(tool(ruled), approval=lambda: noted(False))):
        threads.clear()
        shop.agent(call(each.name, to="a"), "Done.", tools=[each]).run("Send it to a")
        assert threads and "loopcap" not in threads
