"""The agent, and the ways to run it."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypedDict, Unpack, cast

from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from loopcap import hooks as hooking
from loopcap.blocking import blocking, call_user
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.events import Event, Listener
from loopcap.evidence import FlagFigures
from loopcap.graphs.loop import Instructions, Loop
from loopcap.graphs.program import Program
from loopcap.graphs.typed import restored
from loopcap.grounding import Grounding
from loopcap.inputs import File, message_of
from loopcap.models.examples import Example, checked_examples
from loopcap.models.guard import Model, ModelGuard, fallbacks
from loopcap.outcome import Outcome, Output, Thread
from loopcap.runtime import foreground, runner
from loopcap.runtime.escalation import Escalate
from loopcap.store import listing, threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.tools.declare import by_name
from loopcap.tools.paging import Paging
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import NAME

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph, StateGraph
    from langgraph.pregel import Pregel
    from langgraph.types import Checkpointer

Context = Mapping[str, Any] | None
Ids = Sequence[str] | str
Edits = Mapping[str, dict[str, Any]] | None


class RunOptions(TypedDict, total=False):
    """What `run` takes besides a message, its thread and its context."""

    key: str | None
    owner: str | None
    budget: Budget | None
    history: Iterable[Any]
    files: Iterable[File]


class ResumeOptions(TypedDict, total=False):
    """What `resume` takes."""

    approve: Ids
    reject: Ids | Mapping[str, str]
    done: Ids
    retry: Ids
    edit: Edits
    answers: Mapping[str, Any] | None
    by: str | None


class GraphOptions(TypedDict, total=False):
    """What `from_graph` takes, as `Agent` does."""

    name: str | None
    budget: Budget | None
    db: str | os.PathLike[str] | None
    deps: Any
    hooks: Iterable[object]
    escalate: Escalate | None
    price: tuple[float, float] | None


class Agent(Generic[Output]):
    """A model with tools, in a loop that always ends, on threads that survive a crash.

    `name` ties a thread to the agent that began it. A nameless agent's threads are open to any.
    `instructions` may be a function of `ctx`, called once a run. `fallback` models take over when
    `model` fails. `price` is dollars for a million tokens, `(in, out)`.

    `db` is a SQLite path or a Postgres URL: by default `LOOPCAP_DB`, or a file in your user data
    folder. `deps` reaches tools and hooks as `ctx.deps`, and is never stored.

    `output_type`, a pydantic model, costs a cycle, since several providers take no schema beside
    tools. `examples` are dicts with `request`, and any of `tool`, `args`, `result` and `answer`.
    """

    _default_budget: ClassVar[Budget] = Budget()

    def __init__(
        self,
        tools: Iterable[Callable[..., Any] | BaseTool] = (),
        *,
        name: str | None = None,
        instructions: Instructions = "",
        model: Model | None = None,
        fallback: Model | Sequence[Model] | None = None,
        budget: Budget | None = None,
        db: str | os.PathLike[str] | None = None,
        deps: Any = None,
        hooks: Iterable[object] = (),
        default_hooks: bool = True,
        output_type: type[Output] | None = None,
        examples: Iterable[Example | Mapping[str, Any]] = (),
        escalate: Escalate | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        if output_type and not (
            isinstance(output_type, type) and issubclass(output_type, BaseModel)
        ):
            raise UsageError("output_type must be a pydantic model class.")
        if name is not None and not (isinstance(name, str) and NAME.fullmatch(name)):
            raise UsageError(f"Rename the agent {name!r}: use 1 to 64 letters, digits, _ or -.")
        if not (isinstance(instructions, str) or callable(instructions)):
            raise UsageError("The instructions must be text, or a function of ctx that gives text.")
        declared = by_name(tools)
        # Ours come last: they are nearest to the model, and review the answer as it will stand.
        ours = [Paging(), FlagFigures(), Grounding(declared)] if default_hooks else []
        loop = Loop(
            ModelGuard(model, price=price, fallback=fallbacks(fallback)),
            declared,
            budget or self._default_budget,
            instructions,
            checked_examples(examples, declared),
            cast(type[BaseModel] | None, output_type),
            [*map(hooking.checked, hooks), *ours],
            deps,
            name or "agent",
        )
        self._program = Program(loop, loop.name, escalate, is_named=name is not None)
        self._db = db

    @staticmethod
    def from_graph(
        app: "StateGraph[Any, Any, Any, Any] | Pregel[Any, Any, Any, Any]",
        *,
        tools: Iterable[Callable[..., Any] | BaseTool] = (),
        input: Callable[[str, Mapping[str, Any]], Any] | None = None,  # noqa: A002
        answer: Callable[[Any], Any] | None = None,
        **options: Unpack[GraphOptions],
    ) -> "Agent[Any]":
        """Run a LangGraph app of your own, unchanged, with the same promises.

        `tools` marks the graph's tools by name. An unmarked one is an action.
        `input(message, context)` gives the graph's input, and `answer(state)` the answer.
        """
        from loopcap.graphs.own.program import OwnProgram

        options["hooks"] = [*options.get("hooks", ()), FlagFigures()]
        agent = Agent[Any](default_hooks=False, **options)
        agent._program = OwnProgram.of(agent._program, app, tools, input, answer)
        return agent

    def run(
        self,
        message: str | HumanMessage,
        *,
        thread_id: str | None = None,
        context: Context = None,
        **options: Unpack[RunOptions],
    ) -> Outcome[Output]:
        """Answer a message, on a new thread unless one is named.

        The same `key` gives the same run. A thread takes messages from its `owner` only.
        `budget` limits this run, `history` starts a new thread, and `files` are images or PDFs:
        at most 20, and 20 MB in all. `context` is JSON data for tools and hooks, and is stored.
        """
        return blocking(self._send(message, thread_id, context, options))

    async def arun(
        self,
        message: str | HumanMessage,
        *,
        thread_id: str | None = None,
        context: Context = None,
        **options: Unpack[RunOptions],
    ) -> Outcome[Output]:
        return await self._send(message, thread_id, context, options)

    def stream(
        self,
        message: str | HumanMessage,
        *,
        thread_id: str | None = None,
        context: Context = None,
        **options: Unpack[RunOptions],
    ) -> Generator[Event, None, None]:
        """Yield the run's events. The last holds its outcome. Closing early cancels the run."""
        return foreground.pulled(
            self.astream(message, thread_id=thread_id, context=context, **options)
        )

    def astream(
        self,
        message: str | HumanMessage,
        *,
        thread_id: str | None = None,
        context: Context = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Event, None]:
        return foreground.events(partial(self._send, message, thread_id, context, options))

    def resume(
        self,
        thread_id: str,
        *,
        approve: Ids = (),
        reject: Ids | Mapping[str, str] = (),
        done: Ids = (),
        retry: Ids = (),
        edit: Edits = None,
        answers: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> Outcome[Output]:
        """Go on after a pause or a crash.

        `edit` approves calls with other arguments, `reject` may give a reason for each id,
        `answers` answers questions, and `by` is recorded as who decided.
        """
        decisions = Decisions.of(approve, reject, done, retry, edit, answers, by)
        return blocking(self._resume(thread_id, decisions))

    async def aresume(
        self,
        thread_id: str,
        *,
        approve: Ids = (),
        reject: Ids | Mapping[str, str] = (),
        done: Ids = (),
        retry: Ids = (),
        edit: Edits = None,
        answers: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> Outcome[Output]:
        decisions = Decisions.of(approve, reject, done, retry, edit, answers, by)
        return await self._resume(thread_id, decisions)

    def stream_resume(
        self, thread_id: str, **decisions: Unpack[ResumeOptions]
    ) -> Generator[Event, None, None]:
        """`resume`, as events."""
        return foreground.pulled(self.astream_resume(thread_id, **decisions))

    def astream_resume(
        self, thread_id: str, **decisions: Unpack[ResumeOptions]
    ) -> AsyncGenerator[Event, None]:
        return foreground.events(partial(self._resume, thread_id, Decisions.of(**decisions)))

    def cancel(self, thread_id: str) -> Outcome[Output]:
        """Stop whatever is open on a thread, in any process. Return once it has stopped."""
        return blocking(runner.cancel(self._open(thread_id), thread_id))

    def threads(self, *, owner: str | None = None, limit: int | None = None) -> list[Thread]:
        """List the threads that this agent may use, the latest first."""
        names = [name] if (name := self._program.identity) is not None else []
        scope = listing.Scope(owner, names=names)
        most = min(limit or threads.LARGEST_INTEGER, threads.LARGEST_INTEGER)
        with self._open().read() as connection:
            found = listing.summaries(connection, listing.latest(connection, scope, most, None))
        return [Thread(**row._mapping) for row in found]

    def history(self, thread_id: str, *, owner: str | None = None) -> list[Outcome[Output]]:
        """Return a thread's runs in order. With `owner`, refuse a thread of anyone else."""
        with self._open(thread_id, owner).read() as connection:
            records = threads.all_runs(connection, thread_id)
            outcomes = threads.outcomes(connection, records)
        output_type = self._program.loop.output_type
        return [restored(*run, output_type) for run in zip(outcomes, records, strict=True)]

    def delete(self, thread_id: str | None = None, *, owner: str | None = None) -> int:
        """Erase a thread, or all that is stored of an owner. Return how many threads that was.

        With both, erase the thread only if it is that owner's. What is running is stopped first.
        """
        if thread_id is None and not owner:
            raise UsageError("Say what to delete: a thread's id, or owner=.")
        return blocking(runner.delete(self._open(thread_id, owner), thread_id, owner))

    def as_tool(self, description: str, *, name: str | None = None) -> SubAgent:
        """Offer this agent to another, as part of that agent's run: one budget and one ledger."""
        if not (name := name or self._program.identity):
            raise UsageError("A sub-agent needs a name. Give Agent(name=) or as_tool(name=).")
        return self._program.as_tool(name, description)

    def compile(self, checkpointer: "Checkpointer" = None) -> "CompiledStateGraph[Any]":
        """Return the plain LangGraph graph. The budget holds, but there is no ledger."""
        return self._program.plain_graph(checkpointer)

    async def _send(
        self,
        given: str | HumanMessage,
        thread_id: str | None,
        context: Context,
        options: RunOptions,
        listener: Listener | None = None,
    ) -> Outcome[Output]:
        build = partial(message_of, self._program.identity, given, thread_id, context, **options)
        host, message = await asyncio.to_thread(lambda: (self._host(None, listener), build()))
        return await self._typed(host, await foreground.send(host, self._program, message))

    async def _resume(
        self, thread_id: str, decisions: Decisions, listener: Listener | None = None
    ) -> Outcome[Output]:
        host = await asyncio.to_thread(self._host, thread_id, listener)
        return await self._typed(host, await foreground.resume(host, thread_id, decisions))

    def _open(self, thread_id: str | None = None, owner: str | None = None) -> Database:
        """Open the database, and refuse a thread that is another agent's or another owner's."""
        db = Database.open(self._db)
        if thread_id is not None:
            with db.read() as connection:
                thread = threads.find(connection, thread_id)
            if thread is None or owner not in (None, thread.owner):
                raise threads.missing(thread_id)
            threads.check_agent(thread, self._program.identity)
        return db

    def _host(self, thread_id: str | None, listener: Listener | None) -> runner.Host:
        db, deltas = self._open(thread_id), bool(listener)
        return runner.Host(db, lambda _: self._program, listener, deltas, outputs={})

    async def _typed(self, host: runner.Host, outcome: Outcome[Any]) -> Outcome[Output]:
        output_type = self._program.loop.output_type
        if host.outputs and outcome.run_id in host.outputs:
            outcome.output = host.outputs[outcome.run_id]
        elif output_type and outcome.output is not None:  # It ended in another call or process.
            record = await call_user(runner.record_of, host.db, outcome.run_id)
            outcome = await call_user(restored, outcome, record, output_type)
        return outcome


def program_of(agent: Agent[Any]) -> Program:
    return agent._program
