"""The fields that an export can fill, and the headings under which each source has them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from loopcap.agents.support.shop.exports.drafts import Draft
from loopcap.agents.support.shop.exports.sheets import key

REQUIRED = ("order_id", "customer_id", "status", "placed_at", "item", "price")
DATES = ("placed_at", "shipped_at", "delivered_at", "cancelled_at")
COUNTS = ("quantity", "returned_quantity")
LINE_MONEY = ("price", "line_total", "line_discount", "line_tax")
ORDER_MONEY = (
    *("order_subtotal", "order_discount", "order_shipping", "shipping_tax", "order_tax"),
    *("order_fees", "order_total", "order_refunded", "shipping_refunded"),
)
# Only some platforms have these, and their own code reads them.
EXTRA_MONEY = ("outstanding", "gross_subtotal")
EXTRA_COUNTS = ("net_quantity",)
FIELDS = (
    *("order_id", "customer_id", "status", "payment_status", *DATES, "item", *COUNTS),
    *(*LINE_MONEY, *ORDER_MONEY, "currency", "carrier", "tracking_id"),
)


@dataclass(frozen=True)
class Layout:
    """A source's headings for each field, best first, with `|` between them."""

    name: str
    headings: Mapping[str, str]
    signature: tuple[str, ...] = ()  # the headings that only this platform has
    statuses: Mapping[str, str] = field(default_factory=dict)
    adjust: Callable[[Draft], None] = lambda _: None

    def fits(self, headings: Sequence[str]) -> bool:
        return set(map(key, headings)).issuperset(map(key, self.signature))

    def match(self, headings: Sequence[str]) -> dict[str, str]:
        """Return the heading of each field that is there."""
        present = {key(heading): heading for heading in reversed(headings) if heading}
        found = {}
        for name, spellings in self.headings.items():
            if spelling := next((s for s in spellings.split("|") if key(s) in present), None):
                found[name] = present.pop(key(spelling))
        return found


def _own(fields: Sequence[str], **others: str) -> dict[str, str]:
    return {name: f"{name}|{others[name]}" if name in others else name for name in fields}


_TRACKING = "tracking number|tracking no|tracking code|tracking #|tracking"
# Only headings with one meaning. "Total" or "Discount" may be the line's or the order's.
PLAIN = Layout(
    "orders",
    _own(
        FIELDS,
        order_id="order number|order no|order #|order",
        customer_id="customer number|customer no|customer #|user id|customer",
        status="order status|fulfillment status",
        placed_at="order date|ordered at|placed|created at|date",
        delivered_at="delivered on|date delivered|delivery date|delivered",
        item="item name|product name|product|lineitem name",
        quantity="qty|lineitem quantity",
        price="unit price|item price|lineitem price",
        carrier="shipping carrier|courier",
        tracking_id=_TRACKING,
    )
    # Shops disagree on whether a subtotal comes before the discount, so the owner must say.
    | {"order_subtotal": "subtotal after discounts"},
)
EVENTS = Layout(
    "tracking events",
    _own(
        ("tracking_id", "at", "event", "location"),
        tracking_id=_TRACKING,
        at="timestamp|occurred at|event time|datetime|date|time",
        event="description|message|status",
        location="place|city",
    ),
)
