"""Reading threads and runs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from loopcap.errors import NotFoundError, UsageError
from loopcap.events import Event
from loopcap.outcome import Decision, Outcome
from loopcap.store import history, schema
from loopcap.store.database import Database
from loopcap.store.records import Call, RunRecord
from loopcap.store.schema import runs, threads
from loopcap.text import brief, storable

_OPEN = (
    sa.select(runs)
    .where(runs.c.is_open == sa.true(), runs.c.thread_id == sa.bindparam("thread"))
    .order_by(runs.c.number)
    .limit(sa.bindparam("most"))
)
_RUN = sa.select(runs).where(runs.c.id == sa.bindparam("run"))
_THREAD = sa.select(threads).where(threads.c.id == sa.bindparam("thread"))
LOCK = _THREAD.with_for_update()
_EVENTS = (
    sa.select(*schema.events.c["id", "body"])
    .where(
        schema.events.c.run_id == sa.bindparam("run"), schema.events.c.id > sa.bindparam("after")
    )
    .order_by(schema.events.c.id)
)
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_BATCH = 500
LARGEST_INTEGER = 2**31 - 1


def missing(thread_id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no thread {brief(thread_id, 200)!r}. `loopcap threads` lists them; check --db."
    )


def find(connection: sa.Connection, thread_id: str) -> Any:
    """Return the thread's row, or None."""
    return connection.execute(_THREAD, {"thread": storable(thread_id)}).first()


def lock(connection: sa.Connection, thread_id: str) -> None:
    if connection.execute(LOCK, {"thread": storable(thread_id)}).first() is None:
        raise missing(thread_id)


def touch(connection: sa.Connection, thread_id: str) -> None:
    """Have a thread indexed again, without moving it in lists."""
    later = threads.update().values(updated_at=threads.c.updated_at + 0.001)
    connection.execute(later.where(threads.c.id == thread_id))


@cache
def to_top(db: Database) -> sa.Update:
    """The statement that dates a change of the thread that `thread` names."""
    now = db.now_after(threads.c.updated_at)
    return threads.update().where(threads.c.id == sa.bindparam("thread")).values(updated_at=now)


def check_agent(thread: Any, name: str | None) -> None:
    if thread.name not in (None, name):
        raise UsageError(
            f"Thread {thread.id} belongs to the agent {thread.name}. "
            "Use that agent, or another thread id."
        )


def open_runs(
    connection: sa.Connection, thread_id: str, limit: int | None = None
) -> list[RunRecord]:
    """The runs that are not over, oldest first."""
    rows = connection.execute(_OPEN, {"thread": thread_id, "most": limit or LARGEST_INTEGER})
    return [RunRecord.of(row) for row in rows]


def run_record(connection: sa.Connection, run_id: str) -> RunRecord:
    row = connection.execute(_RUN, {"run": storable(run_id)}).first()
    if row is None:
        raise NotFoundError(f"There is no run {brief(run_id, 200)!r}.")
    return RunRecord.of(row)


def last_run(connection: sa.Connection, thread_id: str) -> RunRecord:
    newest = _runs_of(thread_id).order_by(runs.c.number.desc()).limit(1)
    row = connection.execute(newest).first()
    if row is None:
        raise missing(thread_id)
    return RunRecord.of(row)


def all_runs(connection: sa.Connection, thread_id: str) -> list[RunRecord]:
    rows = connection.execute(_runs_of(thread_id).order_by(runs.c.number)).all()
    if not rows:
        raise missing(thread_id)
    return [RunRecord.of(row) for row in rows]


def outcomes(connection: sa.Connection, records: Sequence[RunRecord]) -> list[Outcome]:
    found = []
    for start in range(0, len(records), _BATCH):
        batch = records[start : start + _BATCH]
        ledgers = history.calls_of(connection, [record.id for record in batch])
        found += [outcome_of(record, list(ledgers[record.id].values())) for record in batch]
    return found


def outcome_of(record: RunRecord, calls: Sequence[Call]) -> Outcome:
    return Outcome(
        run_id=record.id,
        thread_id=record.thread_id,
        input=record.input,
        status=record.status,
        answer=record.answer or f"This run is {record.status}.",
        evidence=[call.evidence() for call in calls if call.ran],
        pending=[call.pending() for call in calls if call.waits and not record.is_active],
        decisions=[
            Decision(id=call.id, tool=call.tool, **made)
            for call in calls
            for made in call.decisions
        ],
        plan=record.progress.plan,
        usage=record.progress.usage,
        **record.ending,
    )


def events_after(connection: sa.Connection, run_id: str, after: int = 0) -> list[tuple[int, Event]]:
    """A run's stored events with their ids, which count from 1 without gaps."""
    rows = connection.execute(_EVENTS, {"run": run_id, "after": min(after, LARGEST_INTEGER)})
    return [(row.id, _EVENT.validate_python(row.body)) for row in rows]


def _runs_of(thread_id: str) -> sa.Select[Any]:
    return sa.select(runs).where(runs.c.thread_id == storable(thread_id))
