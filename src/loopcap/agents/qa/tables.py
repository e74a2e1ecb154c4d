"""The stored test history."""

import sqlalchemy as sa

from loopcap.store.schema import metadata


def _of_run() -> sa.Column[int]:
    target = sa.ForeignKey("test_runs.id", ondelete="CASCADE")
    return sa.Column("run_id", sa.Integer, target, primary_key=True)


test_names = sa.Table(
    "test_names",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
)

test_runs = sa.Table(
    "test_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("env", sa.Text, nullable=False),
    sa.Column("commit_id", sa.Text, nullable=False),
    sa.Column("branch", sa.Text, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("named", sa.Boolean, nullable=False),
    sa.Column("ordered", sa.Boolean, nullable=False),
    sa.UniqueConstraint("key", "env", "branch"),
)

test_results = sa.Table(
    "test_results",
    metadata,
    _of_run(),
    sa.Column("test_id", sa.Integer, primary_key=True),
    sa.Column("status", sa.SmallInteger, nullable=False),
    sa.Column("message", sa.Text),
    sa.Column("milliseconds", sa.Integer),
    sqlite_with_rowid=False,
)

test_files = sa.Table(
    "test_files",
    metadata,
    _of_run(),
    sa.Column("fingerprint", sa.Text, primary_key=True, index=True),
)
