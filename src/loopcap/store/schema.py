"""The tables of the runtime. A ready agent adds its own to the same `metadata`."""

import sqlalchemy as sa

metadata = sa.MetaData()
# A query must repeat this word for word to use the partial index on it.
HAS_WORK = sa.text("(status IN ('queued', 'running') OR (is_open AND cancel_asked))")
IS_UNINDEXED = sa.text("indexed_at <> updated_at")  # likewise


def _belongs_to(table: str, *, primary_key: bool = False) -> sa.Column[str]:
    target = sa.ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return sa.Column(f"{table}_id", sa.Text, target, nullable=False, primary_key=primary_key)


threads = sa.Table(
    "threads",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("owner", sa.Text, index=True),
    sa.Column("run_count", sa.Integer, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False, index=True),
    sa.Column("fence", sa.Integer, nullable=False),
    sa.Column("holder", sa.Text),
    sa.Column("lease_until", sa.Double),
    sa.Column("name", sa.Text),  # of the one agent that may use it; without it, any may
    # An operator wrote it in the owner's name, so the owner does not see it.
    sa.Column("is_trial", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("indexed_at", sa.Double, nullable=False, server_default="0"),
    sa.Index(
        "ix_threads_unindexed",
        "updated_at",
        "id",
        sqlite_where=IS_UNINDEXED,
        postgresql_where=IS_UNINDEXED,
    ),
)

# A run holds the first and the last message of its exchange: `input` and `answer`.
runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _belongs_to("thread"),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("is_open", sa.Boolean, nullable=False),
    sa.Column("cancel_asked", sa.Boolean, nullable=False),
    sa.Column("takeovers", sa.Integer, nullable=False),
    sa.Column("last_event", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("progress", sa.JSON, nullable=False),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("context", sa.JSON, nullable=False),
    sa.Column("input", sa.Text, nullable=False),
    sa.Column("answer", sa.Text, nullable=False),
    sa.Column("ending", sa.JSON, nullable=False),
    sa.UniqueConstraint("thread_id", "number"),
    sa.Index("ix_runs_open", "is_open", "thread_id", "number"),
    sa.Index("ix_runs_work", "created_at", sqlite_where=HAS_WORK, postgresql_where=HAS_WORK),
)

messages = sa.Table(
    "messages",
    metadata,
    _belongs_to("run", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
)

# A call and its result are one row, so that neither can exist without the other.
calls = sa.Table(
    "calls",
    metadata,
    _belongs_to("run", primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("tool", sa.Text, nullable=False),
    sa.Column("args", sa.JSON, nullable=False),
    sa.Column("edited", sa.JSON(none_as_null=True)),
    sa.Column("remark", sa.Text, nullable=False),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("parent", sa.Text, nullable=False, server_default=""),
    sa.Column("code", sa.Text, nullable=False, server_default=""),
    sa.Column("repeats", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("omitted", sa.Integer, nullable=False, server_default="0"),
    sa.Column("decisions", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("files", sa.JSON, nullable=False, server_default="[]"),
)

# What follows a result's first HEAD_CHARS, kept apart so that later runs need not read it.
HEAD_CHARS = 8_000
long_results = sa.Table(
    "long_results",
    metadata,
    _belongs_to("run", primary_key=True),
    sa.Column("call_id", sa.Text, primary_key=True),
    sa.Column("rest", sa.Text, nullable=False),
)

events = sa.Table(
    "events",
    metadata,
    _belongs_to("run", primary_key=True),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("body", sa.JSON, nullable=False),
)

tape = sa.Table(
    "tape",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    _belongs_to("run"),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("ix_tape_run_id", "run_id"),
)

graph_rows = sa.Table(
    "graph_rows",
    metadata,
    _belongs_to("thread", primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

request_keys = sa.Table(
    "request_keys",
    metadata,
    _belongs_to("thread", primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
)

tickets = sa.Table(
    "tickets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _belongs_to("thread"),
    sa.Column("run_id", sa.Text, nullable=False, unique=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
    sa.Index("ix_tickets_thread", "thread_id", "status"),
)

ticket_replies = sa.Table(
    "ticket_replies",
    metadata,
    _belongs_to("ticket", primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
)

# A run's terms, between spaces. Over them lies `search_index`: FTS5 in SQLite, GIN in Postgres.
search_entries = sa.Table(
    "search_entries",
    metadata,
    sa.Column(
        "id",
        sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    _belongs_to("run"),
    sa.Column("thread_id", sa.Text, nullable=False, index=True),
    sa.Column("is_counted", sa.Boolean, nullable=False),  # in `tallies`
    sa.Column("words", sa.Text, nullable=False),
    sa.Index("ix_search_entries_run", "run_id"),
)

tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("hour", sa.Integer, primary_key=True),
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("metric", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("amount", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)
