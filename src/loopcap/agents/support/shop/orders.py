"""What the agent knows of a shop, and the protocol through which a shop tells it."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal, Protocol, runtime_checkable

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from loopcap.agents.support.shop.money import ZERO, minor_unit

# A "fulfilled" order was sent by a shop whose records do not follow it to the door.
Status = Literal[
    "pending", "processing", "shipped", "fulfilled", "delivered", "cancelled", "returned"
]
Kind = Literal["return", "cancellation"]
Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]
Money = Annotated[Decimal, Field(ge=0)]

UNSENT = ("pending", "processing")
SENT = ("shipped", "fulfilled", "delivered")
CLOSED = ("cancelled", "returned")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Item(_Record):
    """A line of an order. `price` is for one unit; `returned` counts the units sent back.

    `paid` is for the whole line, after discounts and with tax, if that is not price times
    quantity. `unsent` marks what a partly sent order still owes.
    """

    name: str
    quantity: int = Field(default=1, gt=0)
    price: Money
    returned: int = Field(default=0, ge=0)
    paid: Money | None = None
    unsent: bool = False

    @property
    def kept(self) -> int:
        return max(0, self.quantity - self.returned)

    @property
    def cost(self) -> Decimal:
        return self.price * self.quantity if self.paid is None else self.paid


class Parcel(_Record):
    carrier: str = ""
    tracking_id: str = ""


class Order(_Record):
    """An order. `shipping` includes its tax, and `total` is all that was charged, with any fees.

    `refunded` is all the money given back so far, and `shipping_refunded` the part of it that was
    for shipping. A `doubt` says why the figures cannot be trusted, so that a person decides.
    """

    id: str
    customer_id: str
    status: Status
    placed_at: Moment
    shipped_at: Moment | None = None
    delivered_at: Moment | None = None
    items: tuple[Item, ...] = Field(min_length=1)
    parcels: tuple[Parcel, ...] = ()
    currency: str = ""
    shipping: Money = ZERO
    total: Money | None = None
    is_paid: bool = True
    refunded: Money = ZERO
    shipping_refunded: Money = ZERO
    doubt: str = ""

    @property
    def cost(self) -> Decimal:
        return total(self.items) + self.shipping if self.total is None else self.total

    @property
    def unit(self) -> Decimal:
        return minor_unit(self.currency, [self.cost, *(item.cost for item in self.items)])

    @property
    def is_refunded(self) -> bool:
        return self.refunded > 0 and self.refunded >= self.cost

    @property
    def is_partly_sent(self) -> bool:
        return self.status in SENT and any(item.unsent and item.kept for item in self.items)

    @property
    def lines(self) -> dict[str, Item]:
        """The items by label: the name, with the price where two lines share a name."""
        names = Counter(item.name for item in self.items)
        return {i.name if names[i.name] == 1 else f"{i.name} at {i.price}": i for i in self.items}


class TrackingEvent(_Record):
    at: Moment
    description: str
    location: str = ""


class Action(_Record):
    """A return or a cancellation that the customer agreed to. `amount` is the whole refund."""

    id: str
    kind: Kind
    order_id: str
    customer_id: str
    items: tuple[Item, ...]
    amount: Decimal
    shipping: Decimal = ZERO
    currency: str
    created_at: Moment


@runtime_checkable
class OrderBackend(Protocol):
    """A shop's own order system. loopcap applies the rules and keeps the record of actions."""

    def orders(self, customer_id: str) -> Sequence[Order]:
        """Return the customer's orders."""

    def tracking(self, parcel: Parcel) -> Sequence[TrackingEvent]:
        """Return what the carrier has reported, in any order."""

    def submit(self, action: Action) -> None:
        """Carry out the action, or raise `ToolError` to refuse. Ignore an id seen before."""


def total(items: Sequence[Item]) -> Decimal:
    return sum((item.cost for item in items), ZERO)


def merged(items: Sequence[Item]) -> tuple[Item, ...]:
    """Join the lines that have the same name and price."""
    lines: dict[tuple[str, Decimal], Item] = {}
    for item in items:
        if twin := lines.get(key := (item.name.casefold(), item.price)):
            item = Item(
                name=twin.name,
                price=twin.price,
                quantity=twin.quantity + item.quantity,
                returned=twin.returned + item.returned,
                paid=None if twin.paid is None and item.paid is None else twin.cost + item.cost,
                unsent=twin.unsent or item.unsent,
            )
        lines[key] = item
    return tuple(lines.values())


def line_of(sent: Item, items: Sequence[Item]) -> int | None:
    """Find the line that an action's item came from, even if its price was corrected since."""
    named = [i for i, item in enumerate(items) if item.name.casefold() == sent.name.casefold()]
    lines = [i for i in named if items[i].price == sent.price] or named
    return lines[0] if len(lines) == 1 else None
