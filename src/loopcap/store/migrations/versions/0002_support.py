"""The shop, replies to tickets, and the webhook's outbox."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    text, number, json = sa.Text, sa.Integer, sa.JSON
    op.create_table(
        "shop_orders",
        *_required(shop=text, id=text, customer_id=text, body=json),
        sa.PrimaryKeyConstraint("shop", "id"),
        sa.Index("ix_shop_orders_customer", "shop", "customer_id"),
    )
    for name in ("shop_tracking", "shop_policies"):
        op.create_table(
            name, *_required(shop=text, id=text, body=json), sa.PrimaryKeyConstraint("shop", "id")
        )
    op.create_table(
        "shop_actions",
        *_required(id=text, shop=text, customer_id=text, order_id=text, number=number, key=text),
        *_required(state=text, created_at=sa.Double, body=json),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key"),
        sa.UniqueConstraint("shop", "order_id", "number"),
        sa.Index("ix_shop_actions_customer", "shop", "customer_id"),
    )
    op.create_table(
        "ticket_replies",
        *_required(ticket_id=text, number=number, author=text, text=text, created_at=sa.Double),
        sa.PrimaryKeyConstraint("ticket_id", "number"),
        sa.ForeignKeyConstraint(["ticket_id"], ["tickets.id"], ondelete="CASCADE"),
    )
    op.create_table(
        "outbox",
        *_required(id=text, body=text, attempts=number, due_at=sa.Double, error=text),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("ix_outbox_due_at", "due_at"),
    )
