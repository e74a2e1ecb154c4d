"""Running a user's graph until it ends, waits or is stopped."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphRecursionError
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from loopcap.blocking import OutOfTimeError, call_user, within
from loopcap.events import NodeStarted
from loopcap.graphs.own import questions
from loopcap.graphs.own.saver import Saver
from loopcap.graphs.own.tool_calls import RejectedError
from loopcap.graphs.own.visit import Abandoned, Visit
from loopcap.runtime.run import StopRun
from loopcap.text import error_text

App = CompiledStateGraph[Any, Any, Any, Any]
_GRACE_SECONDS = 0.5  # for a call that meets the deadline to record that itself
_RESERVED = ("thread_id", "checkpoint", "run_id", "__")


@dataclass(eq=False)
class Drive:
    visit: Visit
    app: App
    turn: str
    state: Any = None  # the graph's output so far

    def __post_init__(self) -> None:
        self._saver = Saver(self.visit, self.turn)
        self.app = self.app.copy({"checkpointer": self._saver})

    async def go(self, given: Any) -> None:
        """Give the graph an input, or None to go on. Raise StopRun if the run must stop."""
        visit, run = self.visit, self.visit.run
        try:
            questions.stop_if_declined(run)
            if given is None and await self._is_held(visit.found.stops_before):
                return
            await within(lambda: run.seconds_left + _GRACE_SECONDS, self._in_either_mode(given))
            await visit.close(cancel=False)
        except OutOfTimeError:
            visit.halt = visit.halt or StopRun("time")
        except Exception as error:
            await visit.close(cancel=False)
            visit.halt = visit.halt or self._stop_for(error)
        finally:
            await visit.close(cancel=True)
        if visit.halt:
            raise visit.halt
        if asked := questions.ask(run, self._saver.interrupts.values()):
            await run.commit(calls=asked)
        elif not run.waiting:
            await self._is_held(None)

    async def state_so_far(self) -> Any:
        if self.state is not None or isinstance(names := self.app.output_channels, str):
            return self.state
        saved = self.visit.memory.checkpoint("")
        values = saved[0]["channel_values"] if saved else {}
        return {name: values[name] for name in names if name in values}

    async def _in_either_mode(self, given: Any) -> None:
        """Middleware that has only one mode shows it by raising, before it does anything."""
        modes = [self._stream, self._astream][:: -1 if self.visit.found.is_async else 1]
        with self.visit.graphs_code(), suppress(GraphBubbleUp, Abandoned):
            try:
                await call_user(partial(modes[0], self._input(given)))
            except NotImplementedError as error:
                if "wrap_" not in str(error):
                    raise
                self.visit.start_over()
                await call_user(partial(modes[1], self._input(None)))

    def _input(self, given: Any) -> Any:
        # LangGraph would give an answer that it already has to the node's next question.
        taken = {note.get("answered") for note in self.visit.memory.notes()}
        answers = {k: v for k, v in questions.answers(self.visit.run).items() if k not in taken}
        return Command(resume=answers) if given is None and answers else given

    def _stream(self, given: Any) -> None:
        for mode, chunk in self.app.stream(given, self._config(), **self._options()):
            self._take(mode, chunk)

    async def _astream(self, given: Any) -> None:
        async for mode, chunk in self.app.astream(given, self._config(), **self._options()):
            self._take(mode, chunk)

    def _take(self, mode: str, chunk: Any) -> None:
        if mode == "values":
            is_notice = isinstance(chunk, dict) and "__interrupt__" in chunk
            self.state = self.state if is_notice else chunk
        elif "triggers" in chunk:
            if self.visit.progress.steps >= self.visit.run.budget.steps:
                raise GraphRecursionError
            self.visit.needs(chunk["name"])
            self.visit.soon(partial(self.visit.run.emit, NodeStarted(node=chunk["name"])))

    def _config(self) -> RunnableConfig:
        run = self.visit.run
        told = {key: value for key, value in run.context.items() if not key.startswith(_RESERVED)}
        left = max(0, run.budget.steps - self.visit.progress.steps) + 1  # The end counts as one.
        limit = min(left, (self.app.config or {}).get("recursion_limit", left))
        return {"recursion_limit": limit, "configurable": {**told, "thread_id": run.thread_id}}

    def _options(self) -> dict[str, Any]:
        return {
            "context": _context(self.app.context_schema, dict(self.visit.run.context)),
            "stream_mode": ["values", "tasks"],
            "output_keys": self.app.output_channels,
        }

    async def _is_held(self, names: set[str] | None) -> bool:
        """Ask for approval of these nodes if they are due, or else of any that has not begun.

        LangGraph passes a breakpoint whenever it goes on, even after a crash just before it.
        """
        if not self.visit.found.has_breakpoints:
            return False
        state = await call_user(partial(self.app.get_state, self._config(), subgraphs=True))
        due = [
            (checkpoint, node)
            for checkpoint, node, has_begun in questions.next_nodes(state)
            if (not has_begun if names is None else node in names)
        ]
        self.visit.needs(*(node for _, node in due))
        calls = questions.hold(self.visit.run, due)
        await self.visit.run.commit(calls=calls)
        return any(call.waits for call in calls)

    def _stop_for(self, error: Exception) -> BaseException:
        if isinstance(error, GraphRecursionError):
            return StopRun("steps")
        if isinstance(error, RejectedError):
            return StopRun("declined")
        if error is self.visit.run.shared.caches.get("model error") and not isinstance(
            error, AssertionError
        ):
            return StopRun("model_error", error_text(error))
        return error


def _context(schema: Any, given: dict[str, Any]) -> Any:
    """Build the graph's runtime context from the keys of the run's that it knows."""
    names = getattr(schema, "model_fields", None) or getattr(schema, "__dataclass_fields__", None)
    if names is None:
        return given or None
    try:
        return schema(**{key: value for key, value in given.items() if key in names})
    except (TypeError, ValueError):
        if given.keys() & names:
            raise
        return None
