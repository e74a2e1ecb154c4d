"""What only the server asks of the database."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from loopcap.agents.support.tables import ticket_replies
from loopcap.agents.support.tools import ACTIONS
from loopcap.store import backlog
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.store.schema import calls, request_keys, runs, threads, tickets
from loopcap.text import storable

_ACTIVE = runs.c.status.in_(("queued", "running"))
_OPEN = runs.c.is_open == sa.true()


def thread(connection: sa.Connection, thread_id: str) -> Any:
    """The thread's row, or None."""
    return connection.execute(sa.select(threads).filter_by(id=storable(thread_id))).first()


def marks(db: Database, run_ids: Sequence[str]) -> dict[str, tuple[str | None, int]]:
    """Each run's status, and the id of its last event."""
    query = sa.select(*runs.c["id", "status", "last_event"]).where(runs.c.id.in_(run_ids))
    with db.read() as connection:
        return {row.id: (row.status, row.last_event) for row in connection.execute(query)}


def active_runs(connection: sa.Connection, agents: Collection[str], owner: str | None) -> int:
    """How many runs of these agents can go on without a person: one owner's, or everybody's."""
    query = sa.select(sa.func.count()).select_from(runs.join(threads))
    query = query.where(_OPEN, _ACTIVE, ~backlog.is_parked(), threads.c.agent.in_(agents))
    return connection.scalar(query if owner is None else query.where(threads.c.owner == owner)) or 0


def parked_messages(connection: sa.Connection, thread_id: str) -> int | None:
    """Count the messages behind the thread's unknown action. Return None if it has none."""
    of_thread = sa.select(sa.func.count()).where(_OPEN, runs.c.thread_id == storable(thread_id))
    if not connection.scalar(of_thread.where(backlog.waits_in_doubt(runs))):
        return None
    return connection.scalar(of_thread.where(_ACTIVE))


def knows_key(connection: sa.Connection, thread_id: str, key: str) -> bool:
    query = sa.select(request_keys.c.run_id).filter_by(thread_id=storable(thread_id), key=key)
    return connection.scalar(query) is not None


def last_runs(
    connection: sa.Connection, limit: int, after: str | None, **wanted: str | None
) -> list[tuple[RunRecord, Any]]:
    """The last run of the threads that changed last, each with its thread's columns."""
    last = (runs.c.thread_id == threads.c.id) & (runs.c.number == threads.c.run_count)
    query = sa.select(*threads.c["owner", "updated_at"], runs.c.id).join(runs, last)
    chosen = [threads.c[name] == storable(value) for name, value in wanted.items() if value]
    if after is not None:
        cursor = sa.select(threads.c.updated_at).filter_by(id=storable(after)).where(*chosen)
        place = sa.tuple_(cursor.correlate(None).scalar_subquery(), sa.literal(storable(after)))
        chosen.append(sa.tuple_(threads.c.updated_at, threads.c.id) < place)
    query = query.where(*chosen).order_by(threads.c.updated_at.desc(), threads.c.id.desc())
    rows = connection.execute(query.limit(limit)).all()
    found = connection.execute(sa.select(runs).where(runs.c.id.in_([row.id for row in rows])))
    records = {row.id: RunRecord.of(row) for row in found}
    return [(records[row.id], row) for row in rows]


def waiting_runs(connection: sa.Connection, limit: int) -> list[RunRecord]:
    """The newest runs with a call that waits for the operator, and not for a customer's yes."""
    asks_customer = threads.c.owner.is_not(None) & calls.c.tool.in_(ACTIONS)
    waits = (calls.c.state == "unknown") | ((calls.c.state == "approval") & ~asks_customer)
    query = (
        sa.select(runs)
        .join(threads)
        .where(_OPEN, ~_ACTIVE, sa.exists().where(calls.c.run_id == runs.c.id, waits))
        .order_by(runs.c.created_at.desc())
        .limit(limit)
    )
    return [RunRecord.of(row) for row in connection.execute(query)]


def runs_between(
    connection: sa.Connection, thread_id: str, first: int, last: int
) -> list[RunRecord]:
    query = sa.select(runs).filter_by(thread_id=thread_id).where(runs.c.number.between(first, last))
    return [RunRecord.of(row) for row in connection.execute(query.order_by(runs.c.number))]


def replies_between(
    connection: sa.Connection, thread_id: str, first: int, last: int
) -> Sequence[Any]:
    """What operators wrote from the start of run `first` until the run after `last`."""

    def start_of(number: int, otherwise: float) -> sa.ColumnElement[float]:
        start = sa.select(runs.c.created_at).filter_by(thread_id=thread_id, number=number)
        return sa.func.coalesce(start.scalar_subquery(), otherwise)

    written = ticket_replies.c.created_at
    query = (
        sa.select(ticket_replies)
        .join(tickets)
        .where(tickets.c.thread_id == thread_id)
        .where(written >= start_of(first, 0), written < start_of(last + 1, math.inf))
        .order_by(written, ticket_replies.c.number)
    )
    return connection.execute(query).all()
