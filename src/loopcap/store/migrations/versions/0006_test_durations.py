"""How long each test took."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("test_results", sa.Column("milliseconds", sa.Integer))
