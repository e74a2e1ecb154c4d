"""The built-in backend: imported orders, tracking events and policies in loopcap's database."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from loopcap.agents.support.shop.orders import Action, Order, Parcel, TrackingEvent
from loopcap.agents.support.tables import shop_orders, shop_policies, shop_tracking
from loopcap.errors import NotFoundError
from loopcap.store.database import Database
from loopcap.text import storable

OWN = "own"
SAMPLE = "sample"
_BATCH = 900

Bodies = Mapping[str, Any]


class SqlBackend:
    def __init__(self, db: Database, shop: str = OWN) -> None:
        self.db = db
        self.shop = shop

    def orders(self, customer_id: str) -> Sequence[Order]:
        theirs = (shop_orders.c.shop == self.shop) & (shop_orders.c.customer_id == customer_id)
        with self.db.read() as connection:
            bodies = connection.scalars(sa.select(shop_orders.c.body).where(theirs))
            return [Order.model_validate(body) for body in bodies]

    def tracking(self, parcel: Parcel) -> Sequence[TrackingEvent]:
        with self.db.read() as connection:
            found = load(connection, shop_tracking, self.shop, [parcel.tracking_id])
        return [TrackingEvent.model_validate(body) for body in found.get(parcel.tracking_id, [])]

    def submit(self, action: Action) -> None:
        """The record of the action, which `Shop` keeps and lays over the orders, is the effect."""


def has_orders(db: Database) -> bool:
    with db.read() as connection:
        return bool(connection.scalar(sa.select(sa.exists().where(shop_orders.c.shop == OWN))))


def policies(db: Database, shop: str) -> dict[str, str]:
    query = sa.select(*shop_policies.c["id", "body"]).where(shop_policies.c.shop == shop)
    with db.read() as connection:
        return {row.id: row.body for row in connection.execute(query.order_by(shop_policies.c.id))}


def remove_policy(db: Database, name: str) -> None:
    removal = shop_policies.delete().filter_by(shop=OWN, id=storable(name))
    with db.write() as connection:
        if not connection.execute(removal).rowcount:
            raise NotFoundError(f"There is no policy {name!r}. See `loopcap shop policies`.")


def load(connection: sa.Connection, table: sa.Table, shop: str, ids: Collection[str]) -> Bodies:
    wanted = list(ids)
    query = sa.select(*table.c["id", "body"]).where(table.c.shop == shop)
    return {
        row.id: row.body
        for start in range(0, len(wanted), _BATCH)
        for row in connection.execute(query.where(table.c.id.in_(wanted[start : start + _BATCH])))
    }


def save(
    db: Database, connection: sa.Connection, table: sa.Table, shop: str, new: Bodies, old: Bodies
) -> dict[str, int]:
    """Write the bodies that differ from `old`, and count the added, updated and unchanged."""
    changed = sorted(key for key, body in new.items() if body != old.get(key))
    for start in range(0, len(changed), _BATCH):
        batch = changed[start : start + _BATCH]
        rows = [{"shop": shop, "id": key, "body": new[key]} for key in batch]
        if table is shop_orders:
            rows = [row | {"customer_id": row["body"]["customer_id"]} for row in rows]
        connection.execute(table.delete().where(table.c.shop == shop, table.c.id.in_(batch)))
        connection.execute(db.insert_missing(table), rows)
    added = sum(key not in old for key in changed)
    return {"added": added, "updated": len(changed) - added, "unchanged": len(new) - len(changed)}
