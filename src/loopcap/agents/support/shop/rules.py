"""What may be returned or cancelled. No model has a say in this."""

import os
import re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal, get_args

from loopcap.agents.support.shop.orders import SENT, UNSENT, Kind, Order
from loopcap.agents.support.shop.refusals import NeedsPerson, Refusal
from loopcap.agents.support.shop.wording import day, money
from loopcap.errors import UsageError

ShippingRefund = Literal["never", "cancelled", "whole"]
_OPEN = (*UNSENT, *SENT)


@dataclass(frozen=True)
class Rules:
    """A shop's settings. The return window is counted in days from delivery."""

    return_days: int = 30
    returnable: tuple[str, ...] = ("delivered",)
    cancellable: tuple[str, ...] = ("pending",)
    refund_shipping: ShippingRefund = "cancelled"
    approve_above: Decimal | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.return_days <= 36_500:
            raise UsageError("The return window must be from 0 to 36,500 days.")
        for status in (*self.returnable, *self.cancellable):
            if status not in _OPEN:
                raise UsageError(f"{status!r} cannot allow an action. Use {', '.join(_OPEN)}.")
        if self.refund_shipping not in (choices := get_args(ShippingRefund)):
            raise UsageError(
                f"{self.refund_shipping!r} does not say when shipping is refunded. "
                f"Use {', '.join(choices)}."
            )

    def refunds_shipping(self, kind: Kind) -> bool:
        return self.refund_shipping == "whole" or (
            self.refund_shipping == "cancelled" and kind == "cancellation"
        )

    def needs_approval(self, refunds: Decimal) -> bool:
        return self.approve_above is not None and refunds > self.approve_above

    def last_return_day(self, order: Order) -> date:
        """Count from delivery or, if that date is not known, from the latest one that is."""
        start = (order.delivered_at or order.shipped_at or order.placed_at).date()
        return start + min(timedelta(self.return_days), date.max - start)

    def objection(self, kind: Kind, order: Order, today: date) -> Refusal | None:
        """Say why the order allows no such action, or return None if it does."""
        if closed := already_closed(order):
            return closed
        return (
            self._against_return(order, today) if kind == "return" else self._against_cancel(order)
        )

    def _against_return(self, order: Order, today: date) -> Refusal | None:
        # A shop that does not track delivery has nothing later than "fulfilled" to wait for.
        stages = {order.status, "delivered"} if order.status == "fulfilled" else {order.status}
        if stages.isdisjoint(self.returnable):
            if order.is_partly_sent:
                return _partly_sent(order)
            other = "" if self._against_cancel(order) else " You can still cancel it."
            only = _only(self.returnable, "returned")
            return Refusal(
                f"Order {order.id} is {order.status}, so I can't return it.{only}{other}", "status"
            )
        if today > (last := self.last_return_day(order)):
            return Refusal(
                f"Order {order.id} can no longer be returned: "
                f"its {self.return_days}-day return window closed on {day(last)}.",
                "window_closed",
            )
        return None

    def _against_cancel(self, order: Order) -> Refusal | None:
        if order.is_partly_sent:
            return _partly_sent(order)
        if order.status in self.cancellable:
            return None
        only = _only(self.cancellable, "cancelled")
        return Refusal(f"Order {order.id} is {order.status}, so I can't cancel it.{only}", "status")


def read_limit(given: Decimal | float | str | None) -> Decimal | None:
    """Read the amount above which a person approves. The environment sets it for every process."""
    text = os.environ.get("LOOPCAP_APPROVE_ABOVE") or None if given is None else str(given)
    if text is not None and not re.fullmatch(r"\d{1,18}(\.\d{1,8})?", text.strip()):
        raise UsageError(f"The approval limit {text!r} is not an amount. Write it like 1250.50.")
    return None if text is None else Decimal(text)


def already_closed(order: Order) -> Refusal | None:
    """Refuse an order that has nothing left to give back, whatever the settings."""
    refund = money(order.refunded, order.currency)
    if order.status == "cancelled":
        paid_back = f", and {refund} was refunded" if order.refunded else ""
        return Refusal(f"Order {order.id} is already cancelled{paid_back}.", "already_cancelled")
    if order.is_refunded:
        return Refusal(
            f"Order {order.id} is already refunded in full: {refund}.", "already_refunded"
        )
    if order.status == "returned" or not any(item.kept for item in order.items):
        return Refusal(
            f"Order {order.id} already has a return for everything in it.", "already_returned"
        )
    return None


def _only(statuses: tuple[str, ...], verb: str) -> str:
    return f" Only {' or '.join(statuses)} orders can be {verb}." if statuses else ""


def _partly_sent(order: Order) -> NeedsPerson:
    return NeedsPerson(f"Only a part of order {order.id} has been sent.", "partly_sent")
