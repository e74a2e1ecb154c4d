"""What the agent knows of a shop, and the protocol through which a shop tells it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal, Protocol, runtime_checkable

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Status = Literal["pending", "processing", "shipped", "delivered", "cancelled", "returned"]
Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Item(_Record):
    """A line of an order. `price` is for one unit; `returned` counts the units sent back."""

    name: str
    quantity: int = Field(default=1, gt=0)
    price: Decimal = Field(ge=0)
    returned: int = Field(default=0, ge=0)

    @property
    def kept(self) -> int:
        return max(0, self.quantity - self.returned)


class Parcel(_Record):
    carrier: str = ""
    tracking_id: str = ""


class Order(_Record):
    id: str
    customer_id: str
    status: Status
    placed_at: Moment
    delivered_at: Moment | None = None
    items: tuple[Item, ...] = Field(min_length=1)
    parcels: tuple[Parcel, ...] = ()
    currency: str = ""


class TrackingEvent(_Record):
    at: Moment
    description: str
    location: str = ""


class Action(_Record):
    """A return or a cancellation that the customer agreed to."""

    id: str
    kind: Literal["return", "cancellation"]
    order_id: str
    customer_id: str
    items: tuple[Item, ...]
    amount: Decimal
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
    return sum((item.price * item.quantity for item in items), Decimal())
