"""The search index and the tallies. Threads that exist are indexed when they are first needed."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_SQLITE = (
    "CREATE VIRTUAL TABLE search_index USING fts5(words, content=search_entries,"
    " content_rowid=id, tokenize=ascii, detail=none, columnsize=0)",
    "CREATE TRIGGER search_added AFTER INSERT ON search_entries BEGIN"
    " INSERT INTO search_index(rowid, words) VALUES (new.id, new.words); END",
    "CREATE TRIGGER search_deleted AFTER DELETE ON search_entries BEGIN"
    " INSERT INTO search_index(search_index, rowid, words) VALUES ('delete', old.id, old.words);"
    " END",
)
_POSTGRES = (
    "CREATE INDEX search_index ON search_entries USING gin (string_to_array(words, ' '))"
    " WITH (gin_pending_list_limit = 512)",
)


def upgrade() -> None:
    op.add_column("threads", sa.Column("indexed_at", sa.Double, nullable=False, server_default="0"))
    changed = sa.text("indexed_at <> updated_at")
    op.create_index(
        "ix_threads_unindexed",
        "threads",
        ["updated_at", "id"],
        sqlite_where=changed,
        postgresql_where=changed,
    )
    op.create_table(
        "search_entries",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("thread_id", sa.Text, nullable=False, index=True),
        sa.Column("is_counted", sa.Boolean, nullable=False),
        sa.Column("words", sa.Text, nullable=False),
    )
    op.create_index("ix_search_entries_run", "search_entries", ["run_id"])
    op.create_table(
        "tallies",
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("agent", sa.Text, primary_key=True),
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("amount", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    for statement in _SQLITE if op.get_bind().dialect.name == "sqlite" else _POSTGRES:
        op.execute(statement)
