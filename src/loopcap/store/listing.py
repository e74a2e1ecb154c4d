"""Lists of threads, each with what a person needs to recognise it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from loopcap.store.schema import runs, threads, ticket_replies, tickets
from loopcap.text import storable

_START_CHARS = 200


@dataclass(frozen=True)
class Scope:
    """Which threads a list may hold."""

    owner: str | None = None
    agents: Collection[str] | None = None
    is_trial: bool | None = None
    names: Sequence[str] | None = None  # those of these agents, and those that are open to any

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        chosen = [] if self.owner is None else [threads.c.owner == storable(self.owner)]
        chosen += (
            [] if self.agents is None else [threads.c.agent.in_([*map(storable, self.agents)])]
        )
        if self.names is not None:
            chosen.append(threads.c.name.is_(None) | threads.c.name.in_(self.names))
        return chosen + ([] if self.is_trial is None else [threads.c.is_trial == self.is_trial])


def latest(connection: sa.Connection, scope: Scope, limit: int, after: str | None) -> Sequence[str]:
    """Return the ids of the threads that changed last."""
    chosen = scope.conditions()
    if after is not None:
        cursor = sa.select(threads.c.updated_at).filter_by(id=storable(after)).where(*chosen)
        place = sa.tuple_(cursor.correlate(None).scalar_subquery(), sa.literal(storable(after)))
        chosen.append(sa.tuple_(threads.c.updated_at, threads.c.id) < place)
    query = sa.select(threads.c.id).where(threads.c.run_count > 0, *chosen)
    query = query.order_by(threads.c.updated_at.desc(), threads.c.id.desc())
    return connection.scalars(query.limit(limit)).all()


def summaries(connection: sa.Connection, thread_ids: Sequence[str]) -> list[Any]:
    """Describe threads, in the given order. `trouble` is how an earlier run last went wrong."""
    other = runs.alias("other")
    of_thread = other.c.thread_id == threads.c.id
    title = sa.select(sa.func.substr(other.c.input, 1, _START_CHARS))
    trouble = sa.select(other.c.status).where(
        of_thread,
        other.c.number < threads.c.run_count,
        other.c.status.in_(("failed", "stopped", "escalated")),
    )
    replied = sa.select(sa.func.max(ticket_replies.c.created_at)).select_from(
        ticket_replies.join(tickets)
    )
    query = sa.select(
        threads.c.id.label("thread_id"),
        *threads.c["agent", "owner", "is_trial", "updated_at"],
        threads.c.run_count.label("runs"),
        runs.c.id.label("run_id"),
        runs.c.status,
        sa.func.substr(runs.c.input, 1, _START_CHARS).label("input"),
        title.where(of_thread, other.c.number == 1).scalar_subquery().label("title"),
        trouble.order_by(other.c.number.desc()).limit(1).scalar_subquery().label("trouble"),
        replied.where(tickets.c.thread_id == threads.c.id).scalar_subquery().label("replied_at"),
    ).join_from(
        threads, runs, (runs.c.thread_id == threads.c.id) & (runs.c.number == threads.c.run_count)
    )
    found: dict[str, Any] = {}
    for start in range(0, len(thread_ids), 500):
        batch = query.where(threads.c.id.in_(thread_ids[start : start + 500]))
        found |= {row.thread_id: row for row in connection.execute(batch)}
    return [found[thread_id] for thread_id in thread_ids if thread_id in found]
