"""The agent, and the ways to run it."""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, TypedDict, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from pydantic import BaseModel, ValidationError

from loopcap.blocking import blocking
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.events import Event, Listener, RunEnded
from loopcap.graphs.loop import Loop
from loopcap.models.examples import Example
from loopcap.models.guard import Caller
from loopcap.outcome import Outcome
from loopcap.program import Escalate, Program
from loopcap.runtime import foreground, runner
from loopcap.store.database import Database
from loopcap.store.inbox import Decisions
from loopcap.store.records import new_id
from loopcap.tools.declare import by_name

Context = Mapping[str, Any] | None
Ids = Sequence[str] | str


class Agent:
    """A model with tools, in a loop that always ends, on threads that survive a crash."""

    _default_budget: ClassVar[Budget] = Budget()

    def __init__(
        self,
        tools: Iterable[Callable[..., Any] | BaseTool] = (),
        *,
        instructions: str = "",
        model: str | BaseChatModel | None = None,
        budget: Budget | None = None,
        db: str | os.PathLike[str] | None = None,
        output_type: type[BaseModel] | None = None,
        examples: Iterable[Example | Mapping[str, Any]] = (),
        escalate: Escalate | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        if output_type and not (
            isinstance(output_type, type) and issubclass(output_type, BaseModel)
        ):
            raise UsageError("output_type must be a pydantic model class.")
        declared = by_name(tools)
        loop = Loop(
            Caller(model, price=price),
            declared,
            budget or self._default_budget,
            instructions,
            [_checked_example(example, declared) for example in examples],
            output_type,
        )
        self._program = Program(loop, escalate=escalate)
        self._db = db

    def run(
        self, message: str, *, thread_id: str | None = None, context: Context = None
    ) -> Outcome:
        """Answer a message, on a new thread unless one is named."""
        return blocking(self.arun(message, thread_id=thread_id, context=context))

    async def arun(
        self, message: str, *, thread_id: str | None = None, context: Context = None
    ) -> Outcome:
        return await self._send(message, thread_id, context)

    def stream(
        self, message: str, *, thread_id: str | None = None, context: Context = None
    ) -> Generator[Event, None, None]:
        """Yield the run's events. The last holds its outcome. Closing early cancels the run."""
        events = self.astream(message, thread_id=thread_id, context=context)

        async def following() -> Event | None:
            return await anext(events, None)

        try:
            while event := blocking(following()):
                yield event
        finally:
            if not sys.is_finalizing():  # By then the loop's thread is gone.
                blocking(events.aclose())

    async def astream(
        self, message: str, *, thread_id: str | None = None, context: Context = None
    ) -> AsyncGenerator[Event, None]:
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        task = asyncio.create_task(self._send(message, thread_id, context, queue.put_nowait))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            yield RunEnded(outcome=task.result())
        finally:
            task.cancel()
            await asyncio.wait([task])

    def resume(
        self,
        thread_id: str,
        *,
        approve: Ids = (),
        reject: Ids = (),
        done: Ids = (),
        retry: Ids = (),
        edit: Mapping[str, dict[str, Any]] | None = None,
    ) -> Outcome:
        """Go on after a pause or a crash. `edit` approves calls with other arguments."""
        return blocking(
            self.aresume(
                thread_id, approve=approve, reject=reject, done=done, retry=retry, edit=edit
            )
        )

    async def aresume(
        self,
        thread_id: str,
        *,
        approve: Ids = (),
        reject: Ids = (),
        done: Ids = (),
        retry: Ids = (),
        edit: Mapping[str, dict[str, Any]] | None = None,
    ) -> Outcome:
        decisions = Decisions(_ids(approve), _ids(reject), _ids(done), _ids(retry), edit or {})
        return self._typed(await foreground.resume(await self._host(), thread_id, decisions))

    def cancel(self, thread_id: str) -> Outcome:
        """Stop whatever is open on a thread, in any process. Return once it has stopped."""
        return blocking(runner.cancel(Database.open(self._db), thread_id))

    def compile(self, checkpointer: Checkpointer = None) -> CompiledStateGraph[Any]:
        """The plain LangGraph graph. The budget holds, but there is no ledger."""
        if guarded := [tool.name for tool in self._program.loop.tools.values() if tool.approval]:
            raise UsageError(
                f"A compiled graph has no ledger, so it cannot hold approvals for "
                f"{', '.join(guarded)}. Use run() and resume(), or leave those tools out."
            )
        self._program.check()
        budget = self._program.loop.budget
        graph = self._program.graph().compile(checkpointer, name=self._program.name)
        return graph.with_config(recursion_limit=4 * (budget.cycles + budget.tool_calls) + 100)

    async def _send(
        self,
        message: str,
        thread_id: str | None,
        context: Context,
        listener: Listener | None = None,
    ) -> Outcome:
        host = await self._host(listener)
        thread_id = new_id("t_") if thread_id is None else thread_id
        return self._typed(await foreground.send(host, self._program, thread_id, message, context))

    async def _host(self, listener: Listener | None = None) -> runner.Host:
        db = await asyncio.to_thread(Database.open, self._db)
        return runner.Host(db, lambda _: self._program, listener, wants_deltas=bool(listener))

    def _typed(self, outcome: Outcome) -> Outcome:
        output_type = self._program.loop.output_type
        if output_type and outcome.output is not None:
            outcome.output = output_type.model_validate(outcome.output, strict=False)
        return outcome


def _ids(given: Ids) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _checked_example(given: Example | Mapping[str, Any], tools: Mapping[str, Any]) -> Example:
    try:
        example = Example.model_validate(given)
    except ValidationError:
        known = ", ".join(Example.model_fields)
        raise UsageError(
            f"{given!r} is not an example. Give a dict with some of: {known}."
        ) from None
    if example.tool and example.tool not in tools:
        raise UsageError(f"An example calls {example.tool}, which is not one of the agent's tools.")
    return example


class AgentOptions(TypedDict, total=False):
    """What every ready agent takes."""

    model: str | BaseChatModel | None
    budget: Budget | None
    db: str | os.PathLike[str] | None
    price: tuple[float, float] | None


AnyAgent = TypeVar("AnyAgent", bound=Agent)


def specialised(
    agent: AnyAgent,
    name: str,
    options: dict[str, Any] | None,
    *,
    loop: Callable[..., Loop] = Loop,
    program: Callable[..., Program] = Program,
) -> AnyAgent:
    """Give a plain agent another loop or graph. A ready agent also gives its `options`: the JSON
    arguments with which another process builds it again."""
    plain = agent._program
    parts = {field.name: getattr(plain.loop, field.name) for field in fields(Loop)}
    source = None if options is None else name
    agent._program = program(loop(**parts), name, plain.escalate, source, options or {})
    return agent


def program_of(agent: Agent) -> Program:
    return agent._program
