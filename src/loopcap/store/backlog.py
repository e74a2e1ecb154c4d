"""Finding the threads that need a process: the database is the queue."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.store.schema import HAS_WORK, calls, runs, threads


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
    ahead = runs.alias("ahead")
    in_doubt = sa.exists().where(calls.c.run_id == ahead.c.id, calls.c.state == "unknown")
    is_blocked = sa.exists().where(
        ahead.c.is_open == sa.true(),
        ahead.c.thread_id == runs.c.thread_id,
        ahead.c.number < runs.c.number,
        _is_active(ahead) | _must_cancel(ahead) | in_doubt,
    )
    query = (
        sa.select(runs.c.thread_id, is_abandoned, runs.c.spec)
        .join(threads)
        .where(HAS_WORK, _is_active(runs) | _must_cancel(runs), ~is_blocked)
        .where(runs.c.spec["name"].as_string().in_(agent_names))
        .where(sa.func.coalesce(threads.c.lease_until, 0) <= db.now)
        .order_by(is_abandoned.desc(), runs.c.created_at)
        .limit(limit)
    )
    with db.read() as connection:
        return [Due(row[0], row[1], Spec(**row.spec)) for row in connection.execute(query)]


def _is_active(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.status.in_(("queued", "running"))


def _must_cancel(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.cancel_asked & (run.c.status != "cancelled")
