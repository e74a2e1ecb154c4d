"""Finding the threads that need a process: the database is the queue."""

from collections.abc import Collection

import sqlalchemy as sa

from loopcap.store.database import Database
from loopcap.store.schema import calls, runs, threads

# Word for word the condition of the index ix_runs_work, which leaves out every run that is over
# or waits for a person. Neither database would use that index for a query with bound values.
_HAS_WORK = sa.text("(status IN ('queued', 'running') OR (is_open AND cancel_asked))")


def due_threads(db: Database, agent_names: Collection[str], limit: int = 1000) -> list[str]:
    """The unheld threads on which `advance` can move a run of these agents, oldest first."""
    ahead = runs.alias("ahead")
    in_doubt = sa.exists().where(calls.c.run_id == ahead.c.id, calls.c.state == "unknown")
    is_blocked = sa.exists().where(
        ahead.c.is_open == sa.true(),
        ahead.c.thread_id == runs.c.thread_id,
        ahead.c.number < runs.c.number,
        _is_active(ahead) | _must_cancel(ahead) | in_doubt,
    )
    query = (
        sa.select(runs.c.thread_id)
        .join(threads)
        .where(_HAS_WORK, _is_active(runs) | _must_cancel(runs), ~is_blocked)
        .where(runs.c.spec["name"].as_string().in_(agent_names))
        .where(sa.func.coalesce(threads.c.lease_until, 0) <= db.now)
        .order_by(runs.c.created_at)
        .limit(limit)
    )
    with db.read() as connection:
        return list(connection.scalars(query))


def _is_active(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.status.in_(("queued", "running"))


def _must_cancel(run: sa.FromClause) -> sa.ColumnElement[bool]:
    return run.c.cancel_asked & (run.c.status != "cancelled")
