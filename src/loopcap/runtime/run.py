"""A run in progress: its budget, its ledger, and the way to its journal."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import TypeAdapter

from loopcap.blocking import OutOfTimeError, Signal, call_user, uninterrupted, within
from loopcap.budget import Budget
from loopcap.events import Event, Listener, Located, Notice, TextDelta
from loopcap.notes import is_request, request_index
from loopcap.outcome import Ending, Usage
from loopcap.store import tape
from loopcap.store.journal import Journal
from loopcap.store.records import Call, Progress, new_id

T = TypeVar("T")
STAGED_SECONDS = 0.05
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
_current: ContextVar["Run | None"] = ContextVar("loopcap_run", default=None)
at_node: ContextVar[str | None] = ContextVar("loopcap_node", default=None)  # of a user's graph


class StopRun(Signal):
    """The run can go no further. Whoever catches this ends it with `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


class DrainedError(Exception):
    """The process is shutting down. The run stays in the store for another to go on with."""


class Clock:
    """The seconds that a run has taken, without the pauses."""

    def __init__(self, elapsed: float) -> None:
        self._zero = time.monotonic() - elapsed
        self._stopped_at: float | None = None

    @property
    def elapsed(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._zero

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if self._stopped_at:
            yield
            return
        started = self._stopped_at = time.monotonic()
        try:
            yield
        finally:
            self._zero += time.monotonic() - started
            self._stopped_at = None


@dataclass(eq=False)
class Shared:
    """What a run's agent and its sub-agents have in common, in this process."""

    progress: Progress
    clock: Clock
    ledger: dict[str, Call]
    events: list[Event] = field(default_factory=list)  # not yet committed
    taped: list[str] = field(default_factory=list)  # likewise
    entered: list[Call] = field(default_factory=list)  # likewise
    staged: list[tuple[str, BaseMessage]] = field(default_factory=list)  # likewise, with scopes
    timer: asyncio.TimerHandle | None = None  # commits what is staged, unless a step does first
    timed_commit: asyncio.Task[None] | None = None
    graph_rows: Callable[[], Mapping[str, bytes | None]] = dict  # hands over a graph's changes
    states: list[tuple[Progress, Any]] = field(default_factory=list)
    commit_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    fault: BaseException | None = None  # a failed commit, after which nothing may happen
    caches: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Run:
    """One agent's part in a run. A sub-agent gets its own, from `child`."""

    budget: Budget
    progress: Progress = field(default_factory=Progress)
    calls: dict[str, Call] = field(default_factory=dict)  # this agent's part of the ledger
    context: Mapping[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=lambda: new_id("run_"))
    thread_id: str = ""
    owner: str | None = None
    journal: Journal | None = None  # None in a plain compiled graph, which has no ledger
    listener: Listener | None = None
    wants_deltas: bool = False
    draining: Callable[[], bool] = lambda: False
    parent: str = ""  # the id of the call that this sub-agent serves
    scope: str = ""  # under which its messages are stored
    is_paused: bool = False  # the tools node has done what it can, and a person is needed
    output: Any = None  # the typed output, as it was validated

    def __post_init__(self) -> None:
        self.shared = Shared(self.progress, Clock(self.progress.usage.seconds), self.calls)
        self.calls = {key: call for key, call in self.calls.items() if call.parent == self.parent}
        self._states: dict[type, Any] = {}

    @classmethod
    def resumed(cls, journal: Journal) -> "Run":
        saved = journal.record
        known = (saved.progress, journal.past.calls, saved.context, saved.id, saved.thread_id)
        return cls(Budget(**saved.spec.budget), *known, journal.owner, journal)

    @classmethod
    def of(cls, state: Mapping[str, Any], budget: Budget) -> "Run":
        """Return the run that a node belongs to: the runtime's, or one rebuilt from the state."""
        if run := _current.get():
            return run
        messages = state.get("messages") or []
        if not state.get("progress") or (messages and is_request(messages[-1])):
            return cls(budget)
        progress = Progress.model_validate(state["progress"]).model_copy(deep=True)
        return cls(budget, progress, _ledger_of(messages[request_index(messages) :]))

    def child(self, call: Call) -> "Run":
        """Return a sub-agent's run: this budget and ledger, but its own messages and stop."""
        progress = self.progress.children.setdefault(call.id, Progress())
        own: dict[str, Any] = {"parent": call.id, "scope": call.id, "wants_deltas": False}
        child = replace(self, progress=progress, calls=self.ledger, is_paused=False, **own)
        child.shared = self.shared
        return child

    @property
    def ledger(self) -> dict[str, Call]:
        return self.shared.ledger

    @property
    def usage(self) -> Usage:
        return self.shared.progress.usage

    @property
    def seconds_left(self) -> float:
        return self.budget.seconds + self.shared.progress.clock_from - self.shared.clock.elapsed

    @property
    def waiting(self) -> list[Call]:
        return [call for call in self.ledger.values() if call.waits]

    def enter(self, call: Call) -> None:
        call.position, call.parent = len(self.ledger), self.parent
        self.ledger[call.id] = self.calls[call.id] = call
        self.shared.entered.append(copy(call))

    def state(self, kind: type[T]) -> T:
        """Return this run's one instance of a dataclass or pydantic model. Commits store it."""
        if kind not in self._states:
            stored = self.progress.states.get(kind.__name__)
            state = kind() if stored is None else _adapter(kind).validate_python(stored)
            self._states[kind] = state
            self.shared.states.append((self.progress, state))
        return self._states[kind]  # type: ignore[no-any-return]

    def snapshot(self) -> dict[str, Any]:
        """Return the counters and the states as plain data."""
        self._update_progress()
        return self.progress.model_dump()

    def _update_progress(self) -> None:
        self.usage.seconds = round(self.shared.clock.elapsed, 3)
        for progress, state in self.shared.states:
            kind = type(state)
            progress.states[kind.__name__] = _adapter(kind).dump_python(state, mode="json")

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Call a function of the user's, off the event loop and inside the deadline."""
        try:
            with running(None):
                return await within(lambda: self.seconds_left, call_user(function, *args))
        except OutOfTimeError:
            raise StopRun("time") from None

    def emit(self, event: Event) -> None:
        """Tell the listener now. The event is stored with the next commit."""
        if isinstance(event, Located):
            event.parent = event.parent or self.parent or None
            event.node = event.node or at_node.get()
        if not isinstance(event, TextDelta):
            self.shared.events.append(event)
        if self.listener:
            self.listener(event)

    def record(self, kind: str, **fields: Any) -> None:
        """Put an entry on the tape, with the next commit."""
        if self.journal:
            self.shared.taped.append(tape.entry(kind, calls=len(self.ledger), **fields))

    def notice_once(self, text: str) -> None:
        if ("notice", text) not in self.shared.caches:
            self.shared.caches["notice", text] = True
            self.emit(Notice(text=text))

    def stop_if_draining(self) -> None:
        if self.draining():
            self.shared.fault = self.shared.fault or DrainedError()
        if self.shared.fault:
            raise self.shared.fault

    def stage(self, reply: BaseMessage, calls: Sequence[Call]) -> None:
        """Leave a reply for the commit of its first intent or result. If neither comes at once,
        it is saved alone, so that others see what the run is doing."""
        if self.journal is None:
            return
        shared = self.shared
        shared.staged.append((self.scope, reply))
        shared.entered += map(copy, calls)  # A result must not be saved before its hooks are done.

        def save() -> None:
            shared.timed_commit = asyncio.create_task(self._commit_staged())

        shared.timer = shared.timer or asyncio.get_running_loop().call_later(STAGED_SECONDS, save)

    async def flush(self) -> None:
        """Save what is still staged when the run is cut off, and leave no write in flight."""
        if self.shared.timer:
            self.shared.timer.cancel()
        if self.shared.timed_commit:
            await self.shared.timed_commit
        await self._commit_staged()

    async def _commit_staged(self) -> None:
        if self.shared.staged:
            with suppress(Exception):  # The run's next commit raises it.
                await self.commit()

    async def commit(
        self,
        messages: Sequence[BaseMessage] = (),
        calls: Sequence[Call] = (),
        ending: Ending | None = None,
    ) -> None:
        """Save a step with the counters and the events so far, all or nothing."""
        if self.journal is None:
            return
        shared = self.shared
        async with shared.commit_lock:
            if shared.fault and not isinstance(shared.fault, DrainedError):
                raise shared.fault  # Memory is ahead of the store, even if a hook caught the error.
            if ending:
                waiting = {call.id: call.state for call in self.waiting}
                self.record("ending", status=ending.status, reason=ending.reason, waiting=waiting)
            self._update_progress()
            if shared.timer:
                shared.timer.cancel()
            said = [*shared.staged, *((self.scope, message) for message in messages)]
            shared.staged, shared.timer = [], None
            events, taped, shared.events, shared.taped = shared.events, shared.taped, [], []
            calls, shared.entered = [*{c.id: c for c in (*shared.entered, *calls)}.values()], []
            try:
                await uninterrupted(
                    self.journal.commit,
                    shared.progress.model_dump(),
                    messages=said,
                    calls=calls,
                    events=events,
                    taped=taped,
                    graph=shared.graph_rows(),
                    ending=ending,
                    waits=ending is not None and bool(self.waiting),
                )
            except Exception as error:
                shared.fault = error
                raise


def for_each(
    function: Callable[[BaseMessage], T], messages: Sequence[BaseMessage], key: Hashable
) -> list[T]:
    """Map over a prompt. A run never changes a message, so it remembers the results by `key`."""
    if (run := _current.get()) is None:
        return [function(message) for message in messages]
    known = run.shared.caches.get(key, {})
    pairs = [known.get(id(message)) or (message, function(message)) for message in messages]
    run.shared.caches[key] = dict(zip(map(id, messages), pairs, strict=True))
    return [value for _, value in pairs]


def current_run() -> Run | None:
    return _current.get()


@contextmanager
def running(run: Run | None) -> Iterator[None]:
    """Make `run` the one that nodes belong to. A tool runs with None, so it can nest an agent."""
    token = _current.set(run)
    try:
        yield
    finally:
        _current.reset(token)


def _ledger_of(messages: Sequence[BaseMessage]) -> dict[str, Call]:
    ledger: dict[str, Call] = {}
    for message in messages:
        marks = message.response_metadata
        if isinstance(message, AIMessage):
            for asked in message.tool_calls:
                call = Call(asked["name"], asked["args"], id=str(asked["id"]), position=len(ledger))
                if refusal := marks.get("closed", {}).get(call.id):
                    call.state, (call.result, call.remark) = "closed", refusal
                ledger[call.id] = call
        elif isinstance(message, ToolMessage) and (known := ledger.get(message.tool_call_id)):
            known.remark, known.repeats = marks.get("remark", ""), marks.get("repeats", False)
            result = message.text.removesuffix(known.remark and f"\n\n{known.remark}")
            known.settle(marks.get("state", "done"), result, marks.get("code", ""))
    return ledger
