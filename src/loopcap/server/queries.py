"""What only the server asks of the database."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from loopcap.server.roster import Roster
from loopcap.store import backlog, helpdesk, history
from loopcap.store.database import Database
from loopcap.store.records import ACTIVE, WAITS, RunRecord
from loopcap.store.schema import (
    calls,
    messages,
    request_keys,
    runs,
    threads,
    ticket_replies,
    tickets,
)
from loopcap.text import storable

_ACTIVE = runs.c.status.in_(ACTIVE)
_OPEN = runs.c.is_open == sa.true()


def marks(db: Database, run_ids: Sequence[str]) -> dict[str, tuple[str | None, int]]:
    """Each run's status, and the id of its last event."""
    query = sa.select(*runs.c["id", "status", "last_event"]).where(runs.c.id.in_(run_ids))
    with db.read() as connection:
        return {row.id: (row.status, row.last_event) for row in connection.execute(query)}


def active_runs(
    connection: sa.Connection, agents: Collection[str], owner: str | None, besides: Sequence[str]
) -> int:
    """How many runs of these agents can go on without a person: one owner's, or everybody's."""
    query = sa.select(sa.func.count()).select_from(runs.join(threads))
    query = query.where(_OPEN, _ACTIVE, ~backlog.is_parked(), threads.c.agent.in_(agents))
    query = query.where(runs.c.id.not_in(besides))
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


def waiting_runs(
    connection: sa.Connection, roster: Roster, limit: int, after: str | None, oldest_first: bool
) -> list[RunRecord]:
    query = sa.select(runs).join(threads).where(_OPEN, ~_ACTIVE)
    query = query.where(sa.exists().where(calls.c.run_id == runs.c.id, _for_operators(roster)))
    if after is not None:
        began = sa.select(runs.c.created_at).filter_by(id=storable(after)).correlate(None)
        last = sa.tuple_(began.scalar_subquery(), sa.literal(storable(after)))
        place = sa.tuple_(runs.c.created_at, runs.c.id)
        query = query.where(place > last if oldest_first else place < last)
    order = map(sa.asc if oldest_first else sa.desc, (runs.c.created_at, runs.c.id))
    return [RunRecord.of(row) for row in connection.execute(query.order_by(*order).limit(limit))]


def waiting_calls(connection: sa.Connection, roster: Roster) -> dict[str, int]:
    """Count the calls that wait for an operator, by agent."""
    query = sa.select(threads.c.agent, sa.func.count()).select_from(calls.join(runs).join(threads))
    query = query.where(_OPEN, ~_ACTIVE, _for_operators(roster)).group_by(threads.c.agent)
    return dict(connection.execute(query).all())


def _for_operators(roster: Roster) -> sa.ColumnElement[bool]:
    """Match the calls that wait, but not for an end user's yes or answer."""
    theirs = [
        (threads.c.agent == name) & (calls.c.state == state) & calls.c.tool.in_(tools)
        for name in roster.for_users
        for state, tools in (
            ("approval", roster.serving(name).confirms),
            ("question", roster.serving(name).questions),
        )
    ]
    asks_owner = threads.c.owner.is_not(None) & sa.or_(sa.false(), *theirs)
    return calls.c.state.in_(WAITS) & ~asks_owner


def open_tickets(connection: sa.Connection, *, unanswered: bool = False) -> int:
    query = sa.select(sa.func.count()).select_from(tickets).filter_by(status="open")
    if unanswered:
        query = query.where(sa.exists().where(*helpdesk.is_unanswered()).correlate(tickets))
    return connection.scalar(query) or 0


def owners(connection: sa.Connection, limit: int, after: str | None) -> Sequence[Any]:
    latest = sa.func.max(threads.c.updated_at).label("updated_at")
    query = sa.select(threads.c.owner, sa.func.count().label("threads"), latest)
    query = query.where(threads.c.owner > storable(after or "")).group_by(threads.c.owner)
    return connection.execute(query.order_by(threads.c.owner).limit(limit)).all()


def files_of(connection: sa.Connection, run_ids: Sequence[str]) -> Sequence[Any]:
    """The run, the type and the name of each file that came with these runs' messages."""
    body = messages.c.body
    query = sa.select(
        messages.c.run_id, body["mime_type"].as_string(), body["extras", "filename"].as_string()
    ).where(messages.c.run_id.in_(run_ids), messages.c.scope == history.FILES)
    return connection.execute(query.order_by(messages.c.position)).all()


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
