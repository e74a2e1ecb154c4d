"""Whatever other frameworks take as a tool works here, or is refused when it is declared."""

import asyncio
import json
import threading
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import partial, wraps
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
)
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel, ConfigDict, Field

from loopcap import Agent, ToolContext, tool
from loopcap.errors import Ask, UsageError

CTX = ToolContext({"user": "u1"}, "r-c1", "t", "r", deps=threading.Lock())
BOTH = pytest.mark.parametrize("declare", [lambda f: f, langchain_tool], ids=["plain", "langchain"])


def execute(source, **args):
    return asyncio.run(tool(source).execute(args, CTX, {"messages": ["hello"]}))


def properties(source):
    return tool(source).offer["function"]["parameters"]["properties"]


@dataclass
class Doubler:
    factor: int = 2

    def __call__(self, n: int):
        return n * self.factor

    @tool
    def method(self, n: int):
        return n * self.factor

    @tool
    @classmethod
    def over_classmethod(cls, n: int):
        return n * cls.factor

    @classmethod
    @tool
    def under_classmethod(cls, n: int):
        return n * cls.factor

    @tool
    @staticmethod
    def static(n: int):
        return n * 2

    async def undecorated(self, n: "int", ctx: "ToolContext") -> "Undefined":  # noqa: F821
        return n * self.factor if ctx is CTX else None


def times(factor: int, n: int):
    return factor * n


def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Subclass(BaseTool):
    name: str = "double"
    description: str = "Double."

    def _run(self, n: int, run_manager=None):
        return n * 2


@pytest.mark.parametrize(
    "source",
    [
        Doubler(),
        Doubler().method,
        Doubler.over_classmethod,
        Doubler().over_classmethod,
        Doubler.under_classmethod,
        Doubler.static,
        Doubler().undecorated,
        logged(Doubler().undecorated),
        partial(times, 2),
        partial(logged(times), factor=2),
        Subclass(),
    ],
)
def test_callables_of_every_kind_work(source):
    assert list(properties(source)) == ["n"]
    assert execute(source, n=21).text == "42"


def test_a_method_is_bound_to_its_own_instance():
    two, three = Doubler(2).method, Doubler(3).method
    assert (execute(two, n=1).text, execute(three, n=1).text, three(2)) == ("2", "3", 6)


def test_a_single_input_langchain_tool_works():
    assert execute(Tool("shout", str.upper, "Shout."), __arg1="hi").text == "HI"


def counts(n: int):
    """Count."""
    yield from range(n)
    return "end"


async def counts_async(n: int):
    """Count."""
    for each in (*range(n), "end"):
        yield each


@BOTH
@pytest.mark.parametrize("generator", [counts, counts_async])
def test_a_generator_runs_to_its_end(declare, generator):
    assert execute(declare(generator), n=2).text == '[0,1,"end"]'


@BOTH
@pytest.mark.parametrize("error", [Ask("Which?"), OSError("down"), ValueError("late")])
def test_what_a_tool_raises_passes_even_from_a_generator(declare, error):
    def fails():
        """Fail."""
        yield 1
        raise error

    with pytest.raises(type(error)) as raised:
        execute(declare(fails))
    assert raised.value is error


@BOTH
def test_an_endless_generator_neither_blocks_the_loop_nor_outlives_its_call(declare):
    started, closed = threading.Event(), threading.Event()

    def tail():
        """Follow a log."""
        try:
            while not closed.wait(0.01):
                started.set()
                yield "line"
        finally:
            closed.set()

    async def cancel_it():
        task = asyncio.create_task(tool(declare(tail)).execute({}, CTX))
        await asyncio.to_thread(started.wait, 10)
        task.cancel()

    asyncio.run(cancel_it())
    assert closed.wait(10)


@BOTH
def test_injected_arguments_are_hidden_and_supplied(declare):
    def probe(
        n: int,
        ctx: ToolContext,
        messages: Annotated[list, InjectedState("messages")],
        call: Annotated[str, InjectedToolCallId],
        config: RunnableConfig,
        runtime: ToolRuntime,
        state: Annotated[dict, InjectedState] = {},  # noqa: B006
        spare: Annotated[int, InjectedToolArg] = 3,
    ):
        """Probe."""
        same = ctx is CTX and runtime.context is CTX.deps and "configurable" in config
        return [n, same, messages, call, list(state), spare]

    declared = tool(declare(probe))
    Agent([declared])
    assert list(properties(declared)) == ["n"]
    assert json.loads(execute(declared, n="1").text) == [1, True, ["hello"], "c1", ["messages"], 3]
    assert declared.problem({"n": 1, "spare": 4})


@BOTH
def test_langchain_callbacks_fire_once(declare):
    heard = []

    class Listener(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, inputs, **_):
            heard.append((serialized["name"], inputs))

        def on_tool_end(self, output, **_):
            heard.append(output.text)

    async def node(_):
        await tool(declare(counts)).execute({"n": 1}, CTX)

    asyncio.run(RunnableLambda(node).ainvoke(None, {"callbacks": [Listener()]}))
    assert heard == [("counts", {"n": 1}), '[0,"end"]']


def test_langchain_options_keep_their_meaning():
    def fails():
        """Fail."""
        raise ToolException("No such order.")

    @langchain_tool(response_format="content_and_artifact")
    async def search():
        """Search."""
        return {"found": 1}, object()

    failed = execute(StructuredTool.from_function(fails, handle_tool_error=True))
    assert (failed.ok, failed.text) == (False, "No such order.")
    assert execute(search).text == '{"found":1}'


class Size(Enum):
    SMALL = "s"


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    on: date
    size: Size


def test_a_strict_model_takes_json():
    def book(slot: Strict):
        return [slot.on.year, slot.size.name]

    assert execute(book, slot={"on": "2030-01-02", "size": "s"}).text == '[2030,"SMALL"]'


class Heading(BaseModel):
    words: str
    below: list["Heading"] = []


def outline(top: Heading | None, title: str):
    """Save an outline."""
    return [top.below[0].words, title]


@BOTH
def test_a_recursive_type_is_described_and_json_strings_are_decoded(declare):
    schema = tool(declare(outline)).offer["function"]["parameters"]
    assert schema["$defs"]["Heading"]["properties"]["below"]["items"] == {"$ref": "#/$defs/Heading"}
    top = json.dumps({"words": "a", "below": json.dumps([{"words": "b"}])})
    assert execute(declare(outline), top=top, title="[1]").text == '["b","[1]"]'


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    a: First.\n    b: No.",
        ":param a: First.",
        "Parameters\n----------\na\n    First.",
    ],
)
def test_parameters_are_described_by_docstrings_and_annotations(section):
    def add(a: int, b: Annotated[int, "Second."], c: int = Field(1, description="Third.")): ...

    add.__doc__ = f"Add.\n\n{section}"
    assert tool(add).description == "Add."
    assert [p["description"] for p in properties(add).values()] == ["First.", "Second.", "Third."]


def needs_store(store: Annotated[object, InjectedStore]):
    """Remember."""


def needs_user(user: Annotated[str, InjectedToolArg]):
    """Greet."""


def needs_field(cart: Annotated[list, InjectedState("cart")]):
    """Buy."""


def hands_over() -> Command:
    """Go elsewhere."""


def unknown_type(order: "Undefined"): ...  # noqa: F821


class Shelf:
    @langchain_tool
    def find(self, title: str):
        """Find."""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (langchain_tool(needs_store), "`store`"),
        (langchain_tool(needs_user), "`user`"),
        (needs_field, "`cart`"),
        (langchain_tool(hands_over), "Command"),
        (langchain_tool(counts, return_direct=True), "return_direct"),
        (Doubler.method, "without its object"),
        (Shelf().find, "without its object"),
        (unknown_type, "cannot be found"),
    ],
)
def test_what_cannot_work_is_refused_when_declared(source, cause):
    with pytest.raises(UsageError, match=cause):
        Agent([source])
