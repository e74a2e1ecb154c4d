"""A run in progress: its budget, its ledger, and the way to its journal."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.blocking import uninterrupted
from loopcap.budget import Budget
from loopcap.events import Event, Listener, Notice, TextDelta
from loopcap.notes import is_request, request_index
from loopcap.outcome import Ending, Usage
from loopcap.store import tape
from loopcap.store.journal import Journal
from loopcap.store.records import Call, Progress, new_id

T = TypeVar("T")
_current: ContextVar["Run | None"] = ContextVar("loopcap_run", default=None)


class StopRunError(Exception):
    """The run can go no further. Whoever catches this ends it with `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


class DrainedError(Exception):
    """The process is shutting down. The run stays in the store for another to go on with."""


@dataclass(eq=False)
class Run:
    budget: Budget
    progress: Progress = field(default_factory=Progress)
    calls: dict[str, Call] = field(default_factory=dict)
    context: Mapping[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=lambda: new_id("run_"))
    thread_id: str = ""
    journal: Journal | None = None  # None in a plain compiled graph, which has no ledger
    listener: Listener | None = None
    wants_deltas: bool = False
    draining: Callable[[], bool] = lambda: False
    scope: str = ""

    def __post_init__(self) -> None:
        self.action_lock = asyncio.Lock()
        self._commit_lock = asyncio.Lock()
        self.visited: set[str] = set()  # calls that the tools node has seen in this process
        self._unsaved: list[Event] = []
        self.taped: list[str] = []  # not yet committed
        self.last_offer: object = None  # the instructions and tools that the tape has last
        self._noticed: set[str] = set()
        self._derived: dict[Hashable, dict[int, tuple[BaseMessage, Any]]] = {}
        self._clock_zero = time.monotonic() - self.usage.seconds

    @classmethod
    def resumed(cls, journal: Journal) -> "Run":
        saved = journal.record
        budget, calls = Budget(**saved.spec.budget), journal.past.calls
        return cls(budget, saved.progress, calls, saved.context, saved.id, saved.thread_id, journal)

    @classmethod
    def of(cls, state: Mapping[str, Any], budget: Budget) -> "Run":
        """The run that a node belongs to: the runtime's, or one rebuilt from the graph's state."""
        if run := _current.get():
            return run
        messages = state.get("messages") or []
        if not state.get("progress") or (messages and is_request(messages[-1])):
            return cls(budget)
        progress = Progress.model_validate(state["progress"]).model_copy(deep=True)
        return cls(budget, progress, _ledger_of(messages[request_index(messages) :]))

    @property
    def usage(self) -> Usage:
        return self.progress.usage

    @property
    def seconds_left(self) -> float:
        return self.budget.seconds - (time.monotonic() - self._clock_zero)

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._clock_zero += time.monotonic() - started

    def snapshot(self) -> dict[str, Any]:
        """The counters as plain data, for the graph's state."""
        self.usage.seconds = round(time.monotonic() - self._clock_zero, 3)
        return self.progress.model_dump()

    def emit(self, event: Event) -> None:
        """Tell the listener now. The event is stored with the next commit."""
        if not isinstance(event, TextDelta):
            self._unsaved.append(event)
        if self.listener:
            self.listener(event)

    def record(self, kind: str, **fields: Any) -> None:
        """Put an entry on the tape, with the next commit."""
        if self.journal:
            self.taped.append(tape.entry(kind, calls=len(self.calls), **fields))

    def notice_once(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self.emit(Notice(text=text))

    def is_blocked(self, turn: Sequence[Call]) -> bool:
        """Whether the tools node has done all that it can for a turn, and a person is needed."""
        return any(call.waits for call in turn) and self.visited.issuperset(c.id for c in turn)

    def stop_if_draining(self) -> None:
        if self.draining():
            raise DrainedError

    async def commit(
        self,
        messages: Sequence[BaseMessage] = (),
        calls: Sequence[Call] = (),
        ending: Ending | None = None,
    ) -> None:
        """Save a step with the counters and the events so far, all or nothing."""
        if self.journal is None:
            return
        async with self._commit_lock:
            if ending:
                waiting = {call.id: call.state for call in self.calls.values() if call.waits}
                self.record("ending", status=ending.status, reason=ending.reason, waiting=waiting)
            events, self._unsaved = self._unsaved, []
            taped, self.taped = self.taped, []
            await uninterrupted(
                self.journal.commit,
                self.snapshot(),
                messages=messages,
                scope=self.scope,
                calls=calls,
                events=events,
                taped=taped,
                ending=ending,
                waits=ending is not None and any(call.waits for call in self.calls.values()),
            )


def for_each(
    function: Callable[[BaseMessage], T], messages: Sequence[BaseMessage], key: Hashable
) -> list[T]:
    """Map over a prompt. A run never changes a message, so it remembers the results by `key`."""
    if (run := _current.get()) is None:
        return [function(message) for message in messages]
    known = run._derived.get(key, {})
    pairs = [known.get(id(message)) or (message, function(message)) for message in messages]
    run._derived[key] = dict(zip(map(id, messages), pairs, strict=True))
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
            known.remark = marks.get("remark", "")
            result = message.text.removesuffix(known.remark and f"\n\n{known.remark}")
            known.settle(marks.get("state", "done"), result)
    return ledger
