"""Imported test runs and their results."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _child_of_run() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["run_id"], ["test_runs.id"], ondelete="CASCADE")


def upgrade() -> None:
    text, number = sa.Text, sa.Integer
    op.create_table(
        "test_names",
        *_required(id=number, name=text),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "test_runs",
        *_required(id=number, key=text, env=text, commit_id=text, branch=text),
        *_required(started_at=sa.Double, named=sa.Boolean, ordered=sa.Boolean),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key", "env", "branch"),
    )
    op.create_table(
        "test_results",
        *_required(run_id=number, test_id=number, status=sa.SmallInteger),
        sa.Column("message", text),
        sa.PrimaryKeyConstraint("run_id", "test_id"),
        _child_of_run(),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "test_files",
        *_required(run_id=number, fingerprint=text),
        sa.PrimaryKeyConstraint("run_id", "fingerprint"),
        _child_of_run(),
        sa.Index("ix_test_files_fingerprint", "fingerprint"),
    )
