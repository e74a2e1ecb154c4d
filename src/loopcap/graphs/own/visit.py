"""One stretch of a graph's running, and the way from its nodes into the run's guards.

Nodes run in threads, or on an event loop that they may block. The guards run on a loop of ours.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt

from loopcap.blocking import drop_error, on_loop, spare_loop, users_loop
from loopcap.graphs.loop import Loop
from loopcap.graphs.own.memory import Memory
from loopcap.runtime.run import Run, StopRun, at_node, running
from loopcap.tools.guard import Paused
from loopcap.tools.tool import Tool


@dataclass
class GraphProgress:
    steps: int = 0
    nodes: list[str] = field(default_factory=list)  # that the open step needs
    interrupts: dict[str, str] = field(default_factory=dict)  # LangGraph's ids, by our calls'
    corrections: list[str] = field(default_factory=list)  # from `review_answer`
    calls_seen: int = 0  # at the last model call
    stale_turns: int = 0


@dataclass(frozen=True)
class Place:
    """Where in the graph a call is made."""

    namespace: str  # of its task
    task: str  # a name for the task that is the same when it runs again
    attempt: int  # of the node, under its retry policy

    @property
    def node(self) -> str:
        return "/".join(
            part.partition(":")[0] for part in self.namespace.split("|") if not part.isdecimal()
        )


@dataclass
class Raise:
    """What a guard returns when the error is the node's own to handle."""

    error: BaseException


Work = Callable[[Place], Coroutine[Any, Any, Any]]
# Set while a graph's own code runs: its visit, and the id of the tool call that it is inside.
inside: ContextVar["tuple[Visit, str] | None"] = ContextVar("loopcap_visit", default=None)


@dataclass(eq=False)
class Visit:
    run: Run
    loop: Loop
    memory: Memory
    guarded: Callable[[BaseTool], Tool]  # gives a node's tool with its marks
    has_tool_node: bool

    def __post_init__(self) -> None:
        self.progress = self.run.state(GraphProgress)
        stop = self.run.progress.stop
        self.halt: BaseException | None = StopRun(stop, self.run.progress.detail) if stop else None
        self.is_closed = False
        self.unfinished: set[str] = set()  # the namespaces of tasks that must run again
        self.claimed: set[str] = set()  # the notes that this visit has used or made
        self.counts: Counter[Any] = Counter()
        self._home = asyncio.get_running_loop()
        self._working: set[asyncio.Task[Any]] = set()

    def enter(self, work: Work) -> Any:
        """Do guarded work for sync code, which may be blocking an event loop as it waits."""
        loop = spare_loop() if asyncio._get_running_loop() else users_loop.get()
        guarded = self._shielded(work, self._place(), loop)
        return _taken(asyncio.run_coroutine_threadsafe(guarded, self._home).result())

    async def aenter(self, work: Work) -> Any:
        guarded = self._shielded(work, self._place(), asyncio.get_running_loop())
        return _taken(await on_loop(self._home, guarded))

    def soon(self, function: Callable[[], Any]) -> None:
        """Call a function on the guards' loop, from any thread."""
        self._home.call_soon_threadsafe(lambda: self.is_closed or function())

    def start(self, work: Work) -> None:
        """Begin guarded work that no node waits for."""
        self._begin(work, Place("", "", 0), None)

    def check(self, place: Place) -> None:
        """Raise if nothing new may begin here."""
        if self.halt:
            raise self.halt
        if place.namespace in self.unfinished:
            raise Paused
        self.run.stop_if_draining()

    @contextmanager
    def graphs_code(self, call_id: str = "") -> Iterator[None]:
        token = inside.set((self, call_id))
        try:
            with running(None):
                yield
        finally:
            inside.reset(token)

    async def close(self, *, cancel: bool) -> None:
        """Let the calls in flight finish, or else cancel them. Nothing is taken after that."""
        try:
            while self._working and not cancel:
                await asyncio.wait(self._working)
        finally:
            self.is_closed = True
            if left := [task for task in self._working if task.cancel()]:
                await asyncio.wait(left)

    def _place(self) -> Place:
        options = (var_child_runnable_config.get() or {}).get("configurable", {})
        namespace = task = options.get("checkpoint_ns", "")
        # A subgraph that saves nothing gets new task ids whenever it runs.
        while "|" in task and self.memory.metadata(graph := task.rpartition("|")[0]) is None:
            task = graph
        about = getattr(options.get("__pregel_runtime"), "execution_info", None)
        _, call_id = inside.get() or (self, "")
        return Place(namespace, f"{task}@{call_id}", getattr(about, "node_attempt", 1))

    async def _shielded(
        self, work: Work, place: Place, loop: asyncio.AbstractEventLoop | None
    ) -> Any:
        if self.is_closed:
            return Raise(GraphInterrupt())
        # LangGraph cancels a failed node's siblings, but an action that has begun must finish.
        return await asyncio.shield(self._begin(work, place, loop))

    def _begin(
        self, work: Work, place: Place, loop: asyncio.AbstractEventLoop | None
    ) -> asyncio.Task[Any]:
        task = asyncio.create_task(self._guard(work, place, loop))
        self._working.add(task)
        task.add_done_callback(self._working.discard)
        task.add_done_callback(drop_error)
        return task

    async def _guard(self, work: Work, place: Place, loop: asyncio.AbstractEventLoop | None) -> Any:
        inside.set(None)
        users_loop.set(loop)
        at_node.set(place.node or None)
        try:
            with running(self.run):
                return await work(place)
        except Paused:
            self.progress.nodes.append(place.node)
        except (Exception, StopRun) as error:
            self.halt = self.halt or error
        # As an interrupt, so that LangGraph lets the node's siblings finish. If the node catches
        # it and carries on, the saver refuses what comes of that.
        self.unfinished.add(place.namespace)
        return Raise(GraphInterrupt())


def _taken(result: Any) -> Any:
    if isinstance(result, Raise):
        raise result.error
    return result
