"""What may be returned or cancelled. No model has a say in this."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import get_args

from loopcap.agents.support.shop.orders import Order, Status
from loopcap.agents.support.shop.wording import day
from loopcap.errors import UsageError

_OPEN = [status for status in get_args(Status) if status not in ("cancelled", "returned")]


@dataclass(frozen=True)
class Rules:
    """The return window, counted in days from delivery, and the statuses that allow an action."""

    return_days: int = 30
    returnable: tuple[str, ...] = ("delivered",)
    cancellable: tuple[str, ...] = ("pending",)

    def __post_init__(self) -> None:
        if not 0 <= self.return_days <= 36_500:
            raise UsageError("The return window must be from 0 to 36,500 days.")
        for status in (*self.returnable, *self.cancellable):
            if status not in _OPEN:
                raise UsageError(f"{status!r} cannot allow an action. Use {', '.join(_OPEN)}.")

    def last_return_day(self, order: Order) -> date:
        """Without a delivery date, the window opens when the order was placed."""
        start = (order.delivered_at or order.placed_at).date()
        return start + min(timedelta(self.return_days), date.max - start)

    def against_return(self, order: Order, today: date) -> str | None:
        """Why the order cannot be returned, in words for the customer, or None if it can."""
        if order.status == "returned" or not any(item.kept for item in order.items):
            return f"Order {order.id} already has a return for everything in it."
        if order.status not in self.returnable:
            allowed = " or ".join(self.returnable)
            rule = f"Only {allowed} orders can be returned." if allowed else ""
            other = " You can still cancel it." if self.against_cancelling(order) is None else ""
            return f"Order {order.id} is {order.status}, so I can't return it. {rule}{other}"
        if today > (last := self.last_return_day(order)):
            return (
                f"Order {order.id} can no longer be returned: "
                f"its {self.return_days}-day return window closed on {day(last)}."
            )
        return None

    def against_cancelling(self, order: Order) -> str | None:
        if order.status == "cancelled":
            return f"Order {order.id} is already cancelled."
        if order.status not in self.cancellable:
            allowed = " or ".join(self.cancellable)
            rule = f" Only {allowed} orders can be cancelled." if allowed else ""
            return f"Order {order.id} is {order.status}, so I can't cancel it.{rule}"
        if not any(item.kept for item in order.items):
            return f"Order {order.id} already has a return for everything in it."
        return None
