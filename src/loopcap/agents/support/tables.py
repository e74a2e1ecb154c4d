"""The support agent's tables. `shop` keeps the sample apart from the user's own data."""

import sqlalchemy as sa

from loopcap.store.schema import metadata

shop_orders = sa.Table(
    "shop_orders",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("customer_id", sa.Text, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.Index("ix_shop_orders_customer", "shop", "customer_id"),
)

shop_tracking = sa.Table(
    "shop_tracking",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.JSON, nullable=False),
)

shop_policies = sa.Table(
    "shop_policies",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.JSON, nullable=False),
)

# An order's actions are numbered. Of two made from the same view, only one can take the number.
shop_actions = sa.Table(
    "shop_actions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("shop", sa.Text, nullable=False),
    sa.Column("customer_id", sa.Text, nullable=False),
    sa.Column("order_id", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("key", sa.Text, nullable=False, unique=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("body", sa.JSON, nullable=False),
    sa.UniqueConstraint("shop", "order_id", "number"),
    sa.Index("ix_shop_actions_customer", "shop", "customer_id"),
)
