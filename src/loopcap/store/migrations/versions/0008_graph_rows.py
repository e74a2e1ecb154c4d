"""The state of users' own graphs."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    thread = sa.ForeignKey("threads.id", ondelete="CASCADE")
    op.create_table(
        "graph_rows",
        sa.Column("thread_id", sa.Text, thread, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("thread_id", "name"),
    )
