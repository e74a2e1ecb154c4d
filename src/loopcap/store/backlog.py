"""Finding the threads that need a process: the database is the queue."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from loopcap.store import leases
from loopcap.store.database import Database
from loopcap.store.records import ACTIVE, Spec
from loopcap.store.schema import HAS_WORK, calls, runs, threads

_TAKEOVERS = sa.select(runs.c.takeovers).where(
    runs.c.is_open == sa.true(),
    runs.c.thread_id == sa.bindparam("thread"),
    runs.c.status == "running",
)


class Due(NamedTuple):
    thread_id: str
    is_abandoned: bool  # a process began the run, and died, froze or drained
    spec: Spec


def due_threads(db: Database, agent_names: Collection[str], limit: int = 1000) -> list[str]:
    return [run.thread_id for run in due_runs(db, agent_names, limit)]


def due_runs(db: Database, agent_names: Collection[str], limit: int = 1000) -> list[Due]:
    """These agents' runs that `advance` can move and nobody holds: abandoned, then oldest, first.

    The index on HAS_WORK leaves out the runs that are over or wait, so those cost nothing.
    """
    is_abandoned = runs.c.status == "running"
    query = (
        sa.select(runs.c.thread_id, is_abandoned, runs.c.spec)
        .join(threads)
        .where(HAS_WORK, _is_active(runs) | _must_cancel(runs), ~_is_blocked())
        .where(runs.c.spec["name"].as_string().in_(agent_names))
        .where(leases.is_unattended(db))
        .order_by(is_abandoned.desc(), runs.c.takeovers, runs.c.created_at)
        .limit(limit)
    )
    with db.read() as connection:
        return [Due(row[0], row[1], Spec(**row.spec)) for row in connection.execute(query)]


def takeovers(db: Database, thread_id: str) -> int:
    """Count how often the thread's unfinished run was taken over since its last step."""
    with db.read() as connection:
        return connection.scalar(_TAKEOVERS, {"thread": thread_id}) or 0


@cache
def is_parked() -> sa.ColumnElement[bool]:
    """Match the runs that cannot start until a person decides on an earlier run's action."""
    ahead = runs.alias("ahead")
    return _is_behind(ahead, waits_in_doubt(ahead))


def waits_in_doubt(run: sa.FromClause) -> sa.ColumnElement[bool]:
    """Match the runs that wait for a person to say whether an action happened."""
    return ~_is_active(run) & _in_doubt(run)


@cache
def _is_blocked() -> sa.ColumnElement[bool]:
    ahead = runs.alias("ahead")
    return _is_behind(ahead, _is_active(ahead) | _must_cancel(ahead) | _in_doubt(ahead))


def _is_behind(ahead: sa.FromClause, condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    return sa.exists().where(
        ahead.c.is_open == sa.true(),
        ahead.c.thread_id == runs.c.thread_id,
        ahead.c.number < runs.c.number,
        condition,
    )


def _in_doubt(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.exists().where(calls.c.run_id == run.c.id, calls.c.state == "unknown")


def _is_active(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.status.in_(ACTIVE)


def _must_cancel(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.cancel_asked & (run.c.status != "cancelled")
