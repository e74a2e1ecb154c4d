"""Threads that an operator writes in an owner's name."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column(
        "threads", sa.Column("is_trial", sa.Boolean, nullable=False, server_default=sa.false())
    )
