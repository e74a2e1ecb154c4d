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

from loopcap.blocking import Signal, drop_error, on_loop, spare_loop, users_loop
from loopcap.graphs.loop import Loop
from loopcap.graphs.own.memory import Memory
from loopcap.graphs.own.survey import Survey
from loopcap.runtime.run import STAGED_SECONDS, DrainedError, Run, StopRun, at_node, running
from loopcap.tools.guard import Paused
from loopcap.tools.tool import Tool

_MOST_REFUSALS = 100  # for one task, before it counts as one that never gives up


@dataclass
class GraphProgress:
    steps: int = 0
    nodes: list[str] = field(default_factory=list)  # that the open step needs
    interrupts: dict[str, str] = field(default_factory=dict)  # LangGraph's ids, by our calls'
    corrections: list[str] = field(default_factory=list)  # from `review_answer`
    asked: list[str] = field(default_factory=list)  # the tools that a model has asked for


@dataclass(frozen=True)
class Place:
    """Where in the graph a call is made."""

    namespace: str = ""  # of its task
    task: str = ""  # a name for the task that is the same when it runs again
    attempt: int = 1  # of the node, under its retry policy
    path: tuple[Any, ...] = ()  # how its graph came to the task
    step: int = 0  # of its graph
    call_id: str = ""  # of the tool call that it is inside

    @property
    def graph(self) -> str:
        return self.namespace.rpartition("|")[0]

    @property
    def node(self) -> str:
        return "/".join(
            part.partition(":")[0] for part in self.namespace.split("|") if not part.isdecimal()
        )


@dataclass
class Raise:
    """What a guard returns when the error is the node's own to handle."""

    error: BaseException


class Abandoned(Signal):
    """Ends a node that catches every exception and tries again, or that outlasts its run."""


Work = Callable[[Place], Coroutine[Any, Any, Any]]
# Set while a graph's own code runs: its visit, and the id of the tool call that it is inside.
inside: ContextVar["tuple[Visit, str] | None"] = ContextVar("loopcap_visit", default=None)


@dataclass(eq=False)
class Visit:
    run: Run
    loop: Loop
    memory: Memory
    guarded: Callable[[BaseTool], Tool]  # gives a node's tool with its marks
    found: Survey

    def __post_init__(self) -> None:
        self.progress = self.run.state(GraphProgress)
        stop = self.run.progress.stop
        self.halt: BaseException | None = StopRun(stop, self.run.progress.detail) if stop else None
        self.is_closed = False
        # What must run again: tasks and the graphs around them, by namespace and by id.
        self.unfinished: set[str] = set()
        self.unsaved: set[str] = set()  # the tasks that run a subgraph without a saver
        self.performing: dict[str, tuple[str, str]] = {}  # a call's tool and namespace, by its id
        self.counts: Counter[Any] = Counter()
        ledger, notes = self.run.ledger, self.memory.notes()
        with_result = {call.id for call in ledger.values() if call.has_result}
        self.settled = {  # the seats of calls that had their results before this visit
            note["seat"] for note in notes if note.get("call") in with_result
        }
        self.calls_seen = len(ledger)  # at the last model call
        self._unclaimed: dict[tuple[str, int], dict[str, dict[str, Any]]] = {}
        self._saves_soon = False
        self._home = asyncio.get_running_loop()
        self._working: set[asyncio.Task[Any]] = set()

    def enter(self, work: Work) -> Any:
        """Do guarded work for sync code, which may be blocking an event loop as it waits."""
        loop = spare_loop() if asyncio._get_running_loop() else users_loop.get()
        guarded = self._shielded(work, self.place(), loop)
        return _taken(asyncio.run_coroutine_threadsafe(guarded, self._home).result())

    async def aenter(self, work: Work) -> Any:
        guarded = self._shielded(work, self.place(), asyncio.get_running_loop())
        return _taken(await on_loop(self._home, guarded))

    def soon(self, function: Callable[[], Any]) -> None:
        """Call a function on the guards' loop, from any thread."""
        self._home.call_soon_threadsafe(lambda: self.is_closed or function())

    def save_soon(self) -> None:
        """Leave changes for the next commit, from any thread. If none comes at once, make one."""

        def save() -> None:
            self._saves_soon = False
            if (self.memory.has_changes or self.run.shared.entered) and not self.is_closed:
                self._begin(self.save, Place(), None)

        if not self._saves_soon:
            self._saves_soon = True
            self.soon(lambda: self._home.call_later(STAGED_SECONDS, save))

    async def save(self, _: Place) -> None:
        await self.run.commit()
        self.run.stop_if_draining()

    def check(self, place: Place) -> None:
        """Raise if nothing new may begin here. A tool that has begun is given the chance to end."""
        is_finishing = bool(place.call_id) and self.run.draining()
        if self.halt and not (is_finishing and isinstance(self.halt, DrainedError)):
            raise self.halt
        if (place.task if place.call_id else place.namespace) in self.unfinished:
            raise Paused
        if not is_finishing:
            self.run.stop_if_draining()

    def leave_unfinished(self, namespace: str) -> None:
        parts = namespace.split("|")
        self.unfinished.update("|".join(parts[:end]) for end in range(len(parts) + 1))
        self.unfinished.update(part.partition(":")[2] for part in parts)

    def needs(self, *nodes: str) -> None:
        """Note nodes that the open step needs. Those made as the graph runs cannot be checked."""
        names = self.progress.nodes
        names += sorted(self.found.nodes.intersection(nodes).difference(names))

    def unclaimed(self, task: str, attempt: int = 0) -> dict[str, dict[str, Any]]:
        """Return the notes of a task's earlier tries, by name. Whoever uses one takes it out."""
        if (task, attempt) not in self._unclaimed:
            notes = sorted(self.memory.notes(task), key=lambda note: note.get("order", 0))
            kind = "call" if attempt else "reply"
            self._unclaimed[task, attempt] = {note["name"]: note for note in notes if kind in note}
        return self._unclaimed[task, attempt]

    def start_over(self) -> None:
        self.counts.clear()
        self._unclaimed.clear()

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

    def place(self) -> Place:
        config = var_child_runnable_config.get() or {}
        options, marks = config.get("configurable", {}), config.get("metadata", {})
        namespace = options.get("checkpoint_ns", "")
        about = getattr(options.get("__pregel_runtime"), "execution_info", None)
        _, call_id = inside.get() or (self, "")
        attempt = getattr(about, "node_attempt", 1)
        path, step = tuple(marks.get("langgraph_path", ())), marks.get("langgraph_step", 0)
        return Place(
            namespace, f"{self._lasting(namespace)}@{call_id}", attempt, path, step, call_id
        )

    def _lasting(self, namespace: str) -> str:
        """A subgraph that saves nothing gets new task ids whenever it runs. Name its caller."""
        parts = namespace.split("|")
        for end in range(1, len(parts)):
            caller = "|".join(parts[:end])
            graph = f"{caller}|{parts[end]}" if parts[end].isdecimal() else caller
            if caller in self.unsaved and self.memory.metadata(graph) is None:
                return caller
        return namespace

    async def _shielded(
        self, work: Work, place: Place, loop: asyncio.AbstractEventLoop | None
    ) -> Any:
        if self.is_closed:
            return Raise(Abandoned())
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
            self.needs(*place.node.split("/"))
        except (Exception, StopRun) as error:
            self.halt = self.halt or error
        # As an interrupt, so that LangGraph lets the node's siblings finish. If the node catches
        # it and carries on, the saver refuses what comes of that.
        self.leave_unfinished(place.namespace)
        self.unfinished.add(place.task)
        self.counts[key := ("refusals", place.namespace)] += 1
        return Raise(Abandoned() if self.counts[key] > _MOST_REFUSALS else GraphInterrupt())


def _taken(result: Any) -> Any:
    if isinstance(result, Raise):
        raise result.error
    return result
