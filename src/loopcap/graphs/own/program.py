"""The program behind `Agent.from_graph`."""

import asyncio
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Self

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer
from pydantic_core import to_json

from loopcap.blocking import on_own_loop, uninterrupted
from loopcap.budget import Budget
from loopcap.errors import Retry, UsageError
from loopcap.events import Event
from loopcap.graphs.loop import Loop, send_back
from loopcap.graphs.own import diversions
from loopcap.graphs.own.driving import App, Drive
from loopcap.graphs.own.ledgered import as_json
from loopcap.graphs.own.marks import Marks
from loopcap.graphs.own.memory import Memory
from loopcap.graphs.own.mending import mend
from loopcap.graphs.own.model_calls import NodeModels
from loopcap.graphs.own.survey import UNGUARDED, Survey, survey, takes_messages
from loopcap.graphs.own.visit import GraphProgress, Visit
from loopcap.graphs.program import Program
from loopcap.outcome import Ending
from loopcap.runtime import endings
from loopcap.runtime.run import Run, StopRun
from loopcap.store import decisions, graph_rows, history, threads
from loopcap.store.database import Database
from loopcap.store.inbox import Message
from loopcap.store.records import Spec
from loopcap.text import storable
from loopcap.tools import declare
from loopcap.tools.tool import Tool

Input = Callable[[str, Mapping[str, Any]], Any]
Answer = Callable[[Any], Any]


@dataclass(kw_only=True)
class OwnProgram(Program):
    app: App
    found: Survey
    marks: Marks
    input: Input | None
    answer: Answer | None
    changes: list[Callable[[Loop], Loop]] = field(default_factory=list)  # by an eval or a replay

    @classmethod
    def of(
        cls,
        plain: Program,
        app: Any,
        marked: Iterable[Any],
        input: Input | None,  # noqa: A002
        answer: Answer | None,
    ) -> Self:
        """Put a graph in the place of a plain agent's loop."""
        app = app.compile() if isinstance(app, StateGraph) else app
        if not isinstance(app, Pregel):
            raise UsageError(f"A {type(app).__name__} is not a graph. Give a StateGraph or an app.")
        if not (input or takes_messages(app)):
            raise UsageError(
                "This graph's input has no `messages`. Say how it starts and ends: Agent.from_graph"
                "(app, input=lambda message, context: {...}, answer=lambda state: ...)."
            )
        diversions.install()
        given = {each.name: each for each in map(declare.tool, marked)}
        found = survey(app, given)
        marks = Marks(found.tools, given)
        if found.binds_tools and not found.sees_tools:
            warnings.warn(UNGUARDED, stacklevel=3)
        models = NodeModels(plain.loop.model.price, takes_files=input is None)
        tools = {name: marks.on(tool) for name, tool in found.tools.items()}
        own: dict[str, Any] = {"app": app, "found": found, "marks": marks}
        loop = replace(plain.loop, model=models, tools=tools)
        shared = {name: getattr(plain, name) for name in ("name", "escalate", "is_named")}
        return cls(loop, input=input, answer=answer, **own, **shared)

    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        listener, loop = run.listener, asyncio.get_running_loop()

        def on_its_loop(event: Event) -> None:
            if listener:
                loop.call_soon_threadsafe(listener, event)

        run.listener = on_its_loop
        try:
            return await on_own_loop(self._execute(run, messages))
        finally:
            run.listener = listener

    async def _execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        memory, progress = await uninterrupted(_remembered, run), run.state(GraphProgress)
        run.shared.graph_rows = memory.take_changes
        self._check_nodes(progress)
        if listing := self.marks.listing_once():
            run.notice_once(listing)
        while True:
            visit = Visit(run, self.loop, memory, partial(self._guarded, run), self.found)
            turn = f"{run.id} {len(progress.corrections)}"
            drive, spent = Drive(visit, self.app, turn), run.usage.cycles
            try:
                is_new = memory.turn != turn
                await drive.go(await self._input(run, messages) if is_new else None)
                if run.waiting:
                    return self.loop.wait(run)
                memory.drop_unused_messages()
                try:
                    return await self._conclude(run, messages, drive.state)
                except Retry as retry:
                    progress.corrections.append(storable(str(retry.reason)))
                    send_back(run, progress.corrections[-1], spent)
            except StopRun as stop:
                await endings.close_calls(run, list(run.ledger.values()), stop)
                output = _output(await drive.state_so_far())
                return endings.stopped(run).model_copy(update={"output": output})

    async def _input(self, run: Run, messages: list[BaseMessage]) -> Any:
        corrections = run.state(GraphProgress).corrections
        if self.input:
            text = "\n\n".join([messages[-1].text, *corrections])
            given = await run.call(self.input, text, run.context)
            return {} if given is None else given
        said = [HumanMessage(corrections[-1])] if corrections else messages
        return {"messages": said} if "messages" in self.app.channels else said

    async def _conclude(self, run: Run, messages: list[BaseMessage], state: Any) -> Ending:
        told = _messages_in(state)
        answer = await run.call(self.answer, state) if self.answer else _answer(state, told)
        text = storable(str(answer or "")).strip() or "The graph ended without an answer."
        ending = await self.loop.conclude(run, [*told, messages[-1]], text)
        return ending.model_copy(update={"output": ending.output or _output(state)})

    def _guarded(self, run: Run, tool: BaseTool) -> Tool:
        """Return a tool as the guards see it. Middleware and nodes can bring new ones."""
        if self.found.tools.get(tool.name) is tool:
            return self.loop.tools[tool.name]
        if (key := ("tool", id(tool))) not in run.shared.caches:
            loop = replace(self.loop, tools={tool.name: self.marks.on(tool)})
            for change in self.changes:
                loop = change(loop)
            run.shared.caches[key] = tool, loop.tools[tool.name]
        return run.shared.caches[key][1]  # type: ignore[no-any-return]

    def _check_nodes(self, progress: GraphProgress) -> None:
        if lost := sorted(set(progress.nodes) - self.found.nodes):
            raise UsageError(
                f"This thread waits at the node {', '.join(lost)}, which the graph no longer has. "
                "Put it back to go on, or cancel the run. Nothing was changed."
            )

    def decide(self, db: Database, thread_id: str, given: decisions.Decisions) -> str:
        with db.read() as connection:
            waiting, _ = decisions.waiting_run(connection, thread_id)
        if waiting and not waiting.progress.stop:
            self._check_nodes(GraphProgress(**waiting.progress.states.get("GraphProgress", {})))
        return super().decide(db, thread_id, given)

    def _prepared(self, message: Message) -> tuple[Spec, Message]:
        if self.input and (message.files or message.history):
            raise UsageError("This graph has its own `input`, which takes no files or history.")
        return super()._prepared(message)

    def history_chars(self, budget: Budget) -> int:
        return 0  # The graph's state is its history.

    @property
    def compiled(self) -> App:
        return self.app

    def plain_graph(self, checkpointer: Checkpointer) -> App:
        return self.app.copy({"checkpointer": checkpointer})

    def configured(self, spec: Spec, more_tools: Iterable[Tool] = ()) -> Self:
        if spec.model or spec.base_url or spec.model_settings or spec.mcp:
            raise UsageError(
                "A graph's nodes choose their own models and tools, so no option can. If they call "
                "load_model(), set LOOPCAP_MODEL."
            )
        models = NodeModels(spec.price or self.loop.model.price, takes_files=self.input is None)
        limited = self.limited(spec.budget)
        return replace(limited, loop=replace(limited.loop, model=models))

    def mapped(self, change: Callable[[Loop], Loop]) -> Self:
        return replace(super().mapped(change), changes=[*self.changes, change])

    def as_tool(self, name: str, description: str) -> NoReturn:
        raise UsageError("A wrapped graph cannot be a sub-agent. Make it a node of another graph.")


def _remembered(run: Run) -> Memory:
    assert run.journal is not None
    with run.journal.lease.db.read() as connection:
        memory = Memory(graph_rows.read(connection, run.thread_id))
        last = (memory.turn or run.id).partition(" ")[0]
        if last != run.id and (old := threads.run_record(connection, last)).status != "answered":
            mend(memory, history.calls_of(connection, [last])[last], old.answer)
    return memory


def _messages_in(state: Any) -> list[BaseMessage]:
    if isinstance(state, Mapping):
        with suppress(TypeError, ValueError, NotImplementedError):  # It means something else.
            return convert_to_messages(state.get("messages") or ())
    parts = state if isinstance(state, list) else [state]
    return [part for part in parts if isinstance(part, BaseMessage)]


def _answer(state: Any, told: list[BaseMessage]) -> str:
    """Return the last message, or the output where the graph has added none."""
    if told and told[-1].type != "human":
        return told[-1].text
    output = _output(state)
    if output in (None, {}):
        return ""
    return output if isinstance(output, str) else to_json(output).decode()


def _output(state: Any) -> Any:
    if isinstance(state, Mapping):
        return as_json({key: value for key, value in state.items() if key != "messages"})
    return None if _messages_in(state) else as_json(state)
