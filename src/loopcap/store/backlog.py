"""Finding the threads that need a process: the database is the queue."""

from collections.abc import Collection

import sqlalchemy as sa

from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.store.schema import HAS_WORK, calls, runs, threads


def due_threads(db: Database, agent_names: Collection[str], limit: int = 1000) -> list[str]:
    """The unheld threads on which `advance` can move a run of these agents, oldest first."""
    with db.read() as connection:
        return list(connection.scalars(_due(db, agent_names).limit(limit)))


def due_runs(
    db: Database, agent_names: Collection[str], *, abandoned: bool, limit: int = 1000
) -> list[tuple[str, Spec]]:
    """Those threads with their agents: the ones left in mid-run by a process, or the others."""
    is_abandoned = runs.c.status == "running"
    query = _due(db, agent_names).where(is_abandoned if abandoned else ~is_abandoned)
    with db.read() as connection:
        rows = connection.execute(query.add_columns(runs.c.spec).limit(limit))
        return [(thread_id, Spec(**spec)) for thread_id, spec in rows]


def _due(db: Database, agent_names: Collection[str]) -> sa.Select[str]:
    """The index on HAS_WORK leaves out the runs that are over or wait, so those cost nothing."""
    ahead = runs.alias("ahead")
    in_doubt = sa.exists().where(calls.c.run_id == ahead.c.id, calls.c.state == "unknown")
    is_blocked = sa.exists().where(
        ahead.c.is_open == sa.true(),
        ahead.c.thread_id == runs.c.thread_id,
        ahead.c.number < runs.c.number,
        _is_active(ahead) | _must_cancel(ahead) | in_doubt,
    )
    return (
        sa.select(runs.c.thread_id)
        .join(threads)
        .where(HAS_WORK, _is_active(runs) | _must_cancel(runs), ~is_blocked)
        .where(runs.c.spec["name"].as_string().in_(agent_names))
        .where(sa.func.coalesce(threads.c.lease_until, 0) <= db.now)
        .order_by(runs.c.created_at)
    )


def _is_active(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.status.in_(("queued", "running"))


def _must_cancel(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.cancel_asked & (run.c.status != "cancelled")
