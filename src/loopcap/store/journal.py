"""A run's writes. Each step is one fenced transaction."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import BaseMessage

from loopcap.events import Event
from loopcap.outcome import Ending
from loopcap.store import driver, graph_rows, history, schema, tape, threads, tickets
from loopcap.store.leases import Lease
from loopcap.store.records import Call, RunRecord

_RUN = schema.runs.c.id == sa.bindparam("run")
_UPDATE_RUN = schema.runs.update().where(_RUN)
_READ_RUN = sa.select(schema.runs).where(_RUN)
_UPDATE_CALL = schema.calls.update().where(
    schema.calls.c.run_id == sa.bindparam("run"), schema.calls.c.id == sa.bindparam("call")
)
_THREAD = schema.threads.c.id == sa.bindparam("thread")
_OWNER = sa.select(schema.threads.c.owner).where(_THREAD)
_CHANGING = ("state", "edited", "remark", "code", "repeats", "decisions", "files")
_ADD_CALL = schema.calls.insert()
_ADD_MESSAGE = schema.messages.insert()
_ADD_EVENT = schema.events.insert()


class Journal:
    def __init__(
        self, lease: Lease, record: RunRecord, past: history.History, owner: str | None
    ) -> None:
        self.owner = owner
        self.lease = lease
        self.record = record
        self.past = past
        self._stored_calls = set(past.calls)
        self._length = past.length
        self._cycles = record.progress.usage.cycles

    @classmethod
    def open(cls, lease: Lease, seen: RunRecord, history_chars: int = 0) -> "Journal | None":
        """Mark a run as running and load it, unless a decision or a cancel has just changed it."""
        with lease.write(durable=False) as connection:
            record = RunRecord.of(connection.execute(_READ_RUN, {"run": seen.id}).one())
            if record != seen:
                return None
            record.progress.stop_waiting()
            record.takeovers += record.status == "running"
            started = {"status": "running", "takeovers": record.takeovers}
            driver.execute(connection, _UPDATE_RUN, {"run": record.id, **started})
            past = history.load(connection, record, history_chars)
            (owner,) = driver.execute(connection, _OWNER, {"thread": record.thread_id}).fetchone()
            return cls(lease, record, past, owner)

    def commit(
        self,
        progress: dict[str, Any],
        *,
        messages: Sequence[tuple[str, BaseMessage]] = (),  # each with its scope
        calls: Sequence[Call] = (),
        events: Sequence[Event] = (),
        taped: Sequence[str] = (),
        graph: Mapping[str, bytes | None] | None = None,
        ending: Ending | None = None,
        waits: bool = False,
    ) -> None:
        run_id = self.record.id
        changes: dict[str, Any] = {"run": run_id, "progress": progress}
        if waits:
            changes["progress"] = progress | {"waiting_since": time.time()}
        cycles = progress["usage"]["cycles"]
        if messages or cycles != self._cycles or any(call.has_result for call in calls):
            changes["takeovers"] = 0  # It has made a step.
        rows = [
            {"run_id": run_id, "position": position, "scope": scope, **history.encode(message)}
            for position, (scope, message) in enumerate(messages, self._length)
        ]
        new = [call for call in calls if call.id not in self._stored_calls]
        with self.lease.write() as connection:
            driver.execute(connection, _ADD_MESSAGE, *rows)
            added = [{"run_id": run_id, **vars(c), **_head(connection, run_id, c)} for c in new]
            driver.execute(connection, _ADD_CALL, *added)
            update_calls(connection, run_id, [c for c in calls if c.id in self._stored_calls])
            tape.add(connection, run_id, taped)
            graph_rows.write(connection, self.record.thread_id, graph or {})
            changes["last_event"] = add_events(connection, self.record, events)
            if ending:
                changes |= ending_columns(ending, is_open=waits)
                to_top = threads.to_top(self.lease.db)
                driver.execute(connection, to_top, {"thread": self.record.thread_id})
                if ending.ticket:
                    tickets.file(self.lease.db, connection, self.record, ending.ticket)
            driver.execute(connection, _UPDATE_RUN, changes)
        self.record.last_event = changes["last_event"]
        self._length += len(rows)
        self._cycles = cycles
        self._stored_calls.update(call.id for call in calls)


def update_calls(connection: sa.Connection, run_id: str, calls: Sequence[Call]) -> None:
    for call in calls:
        changes = {name: getattr(call, name) for name in _CHANGING}
        changes |= _head(connection, run_id, call)
        driver.execute(connection, _UPDATE_CALL, {"run": run_id, "call": call.id, **changes})


def _head(connection: sa.Connection, run_id: str, call: Call) -> dict[str, Any]:
    """Store the rest of a long result, and return the columns for its start."""
    if rest := call.result[schema.HEAD_CHARS :]:
        key = {"run_id": run_id, "call_id": call.id}
        connection.execute(schema.long_results.delete().filter_by(**key))
        connection.execute(schema.long_results.insert(), {**key, "rest": rest})
    return {"result": call.result[: schema.HEAD_CHARS], "omitted": len(rest)}


def add_events(connection: sa.Connection, run: RunRecord, events: Sequence[Event]) -> int:
    """Append events to a run, and return the id of its last one."""
    rows = [
        {"run_id": run.id, "id": number, "body": event.model_dump()}
        for number, event in enumerate(events, run.last_event + 1)
    ]
    driver.execute(connection, _ADD_EVENT, *rows)
    return run.last_event + len(rows)


def ending_columns(ending: Ending, *, is_open: bool) -> dict[str, Any]:
    rest = ending.model_dump(mode="json", exclude={"status", "answer"}, exclude_defaults=True)
    return {"status": ending.status, "answer": ending.answer, "ending": rest, "is_open": is_open}
