"""A shop's own order system behind the support agent.

    loopcap support --backend examples/shop_backend.py:backend --customer 42 "Where is my tent?"

The dictionaries stand for your database or your API. loopcap still applies the rules, asks for
the customer's yes, and sees to it that nothing is returned twice.
"""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from loopcap import ToolError
from loopcap.agents.support import Action, Item, Order, Parcel, TrackingEvent

NOW = datetime.now(UTC)
STATUSES = {"paid": "pending", "sent": "shipped", "received": "delivered"}
SALES = {
    "42": [
        {"ref": "S-7001", "state": "received", "age": 9, "product": "Rain Jacket", "cents": 8900},
        {"ref": "S-7002", "state": "sent", "age": 2, "product": "Tent", "cents": 24900},
        {"ref": "S-7003", "state": "paid", "age": 0, "product": "Engraved Flask", "cents": 3200},
    ]
}
DISCOUNTS = {"S-7002": Decimal("24.90")}
SCANS = {"PKG-S-7002": [(NOW - timedelta(hours=5), "Out for delivery")]}


class ShopBackend:
    def __init__(self) -> None:
        self.refunds: dict[str, Decimal] = {}

    def orders(self, customer_id: str) -> list[Order]:
        return [_order(customer_id, sale) for sale in SALES.get(customer_id, [])]

    def tracking(self, parcel: Parcel) -> list[TrackingEvent]:
        scans = SCANS.get(parcel.tracking_id, [])
        return [TrackingEvent(at=at, description=text) for at, text in scans]

    def submit(self, action: Action) -> None:
        if any(item.name.startswith("Engraved") for item in action.items):
            # ToolError means that nothing happened. The customer is told these words.
            raise ToolError("Engraved items are made to order, so we cannot take them back.")
        # After a crash the same action comes again, with the same id.
        self.refunds.setdefault(action.id, action.amount)


def _order(customer_id: str, sale: dict) -> Order:
    placed = NOW - timedelta(days=sale["age"])
    price = Decimal(sale["cents"]) / 100
    parcel = Parcel(carrier="Post", tracking_id=f"PKG-{sale['ref']}")
    return Order(
        id=sale["ref"],
        customer_id=customer_id,
        status=STATUSES[sale["state"]],
        placed_at=placed,
        delivered_at=placed + timedelta(days=3) if sale["state"] == "received" else None,
        # `paid` is what the line really cost, and so the most that its return can refund.
        items=[Item(name=sale["product"], price=price, paid=price - DISCOUNTS.get(sale["ref"], 0))],
        shipping=Decimal("4.90"),
        parcels=[] if sale["state"] == "paid" else [parcel],
        currency="€",
    )


backend = ShopBackend()
