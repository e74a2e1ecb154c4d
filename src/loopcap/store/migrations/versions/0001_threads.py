"""Threads, runs, messages, calls, events and tickets."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _child_of(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([f"{table}_id"], [f"{table}s.id"], ondelete="CASCADE")


def upgrade() -> None:
    text, number, json = sa.Text, sa.Integer, sa.JSON
    has_work = sa.text("(status IN ('queued', 'running') OR (is_open AND cancel_asked))")
    op.create_table(
        "threads",
        *_required(id=text, agent=text, run_count=number, updated_at=sa.Double, fence=number),
        sa.Column("owner", text),
        sa.Column("holder", text),
        sa.Column("lease_until", sa.Double),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("ix_threads_owner", "owner"),
        sa.Index("ix_threads_updated_at", "updated_at"),
    )
    op.create_table(
        "runs",
        *_required(id=text, thread_id=text, number=number, status=text, is_open=sa.Boolean),
        *_required(cancel_asked=sa.Boolean, takeovers=number, last_event=number),
        *_required(created_at=sa.Double, progress=json, spec=json, context=json),
        *_required(input=text, answer=text, ending=json),
        sa.PrimaryKeyConstraint("id"),
        _child_of("thread"),
        sa.UniqueConstraint("thread_id", "number"),
        sa.Index("ix_runs_open", "is_open", "thread_id", "number"),
        sa.Index("ix_runs_work", "created_at", sqlite_where=has_work, postgresql_where=has_work),
    )
    op.create_table(
        "messages",
        *_required(run_id=text, position=number, scope=text, role=text, body=json),
        sa.PrimaryKeyConstraint("run_id", "position"),
        _child_of("run"),
    )
    op.create_table(
        "calls",
        *_required(run_id=text, id=text, position=number, state=text, tool=text, args=json),
        sa.Column("edited", json),
        *_required(remark=text, result=text),
        sa.PrimaryKeyConstraint("run_id", "id"),
        _child_of("run"),
    )
    op.create_table(
        "events",
        *_required(run_id=text, id=number, body=json),
        sa.PrimaryKeyConstraint("run_id", "id"),
        _child_of("run"),
    )
    op.create_table(
        "request_keys",
        *_required(thread_id=text, key=text, digest=text, run_id=text),
        sa.PrimaryKeyConstraint("thread_id", "key"),
        _child_of("thread"),
    )
    op.create_table(
        "tickets",
        *_required(id=text, thread_id=text, run_id=text, status=text, created_at=sa.Double),
        *_required(summary=text, details=json),
        sa.PrimaryKeyConstraint("id"),
        _child_of("thread"),
        sa.UniqueConstraint("run_id"),
        sa.Index("ix_tickets_thread", "thread_id", "status"),
    )
