"""Agents' names, sub-agents, decisions, files, codes in place of sentences, and long results."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_HEAD_CHARS = 8_000
_CODES = {
    "budget": "state = 'closed' AND result LIKE 'Not run: this run''s budget%'",
    "time": "state = 'closed' AND result LIKE 'Not run: this run''s time%'",
    "stopped": "state = 'closed' AND result LIKE 'Not run: the run stopped%'",
    "confirmed": "state = 'done' AND result LIKE 'A person confirmed that this was done.%'",
    "none": "state = 'done' AND result = 'Done.'",
    "empty": "state = 'done' AND result = '(empty)'",
}


def upgrade() -> None:
    op.add_column("threads", sa.Column("name", sa.Text))
    for column in (
        sa.Column("parent", sa.Text, nullable=False, server_default=""),
        sa.Column("code", sa.Text, nullable=False, server_default=""),
        sa.Column("repeats", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("omitted", sa.Integer, nullable=False, server_default="0"),
        sa.Column("decisions", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("files", sa.JSON, nullable=False, server_default="[]"),
    ):
        op.add_column("calls", column)
    op.create_table(
        "long_results",
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("call_id", sa.Text, nullable=False),
        sa.Column("rest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "call_id"),
    )
    is_long = f"length(result) > {_HEAD_CHARS}"
    op.execute(
        f"INSERT INTO long_results SELECT run_id, id, substr(result, {_HEAD_CHARS + 1})"
        f" FROM calls WHERE {is_long}"
    )
    op.execute(
        f"UPDATE calls SET omitted = length(result) - {_HEAD_CHARS},"
        f" result = substr(result, 1, {_HEAD_CHARS}) WHERE {is_long}"
    )
    for code, matches in _CODES.items():
        op.execute(f"UPDATE calls SET code = '{code}' WHERE {matches}")
    op.execute("UPDATE calls SET repeats = true WHERE remark LIKE '%exactly this before%'")
