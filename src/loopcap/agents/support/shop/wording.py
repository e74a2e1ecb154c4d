"""Orders and actions in words for the customer."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from loopcap.agents.support.shop.orders import Action, Item, Order, Parcel, TrackingEvent

MAX_LISTED = 10
_STATES = {
    "pending": "is pending and has not shipped yet",
    "processing": "is being prepared and has not shipped yet",
    "shipped": "has shipped and is on its way",
    "delivered": "was delivered",
    "cancelled": "is cancelled",
    "returned": "has a return for everything in it",
}


def day(moment: date) -> str:
    return f"{moment.day} {moment:%B %Y}"


def money(amount: Decimal, currency: str) -> str:
    figure = f"{amount:,.2f}" if amount == round(amount, 2) else f"{amount.normalize():,f}"
    return f"{figure} {currency}" if currency[-1:].isalpha() else f"{currency}{figure}"


def names(items: Sequence[Item]) -> str:
    listed = [f"{i.quantity} x {i.name}" if i.quantity > 1 else i.name for i in items[:MAX_LISTED]]
    return ", ".join(listed) + (
        f" and {len(items) - len(listed)} more" if items[MAX_LISTED:] else ""
    )


def priced(items: Sequence[Item], currency: str) -> str:
    return "\n".join(f"- {i.quantity} x {i.name} at {money(i.price, currency)}" for i in items)


def status(order: Order) -> str:
    arrived = order.status == "delivered" and order.delivered_at
    when = f" on {day(arrived)}" if arrived else ""
    return f"Order {order.id} ({names(order.items)}) {_STATES[order.status]}{when}."


def listing(orders: Sequence[Order]) -> str:
    lines = [
        f"- {order.id}: {names(order.items)} ({order.status}, placed {day(order.placed_at)})"
        for order in orders[:MAX_LISTED]
    ]
    if older := len(orders) - len(lines):
        lines.append(f"- and {older} older, which I can find by number or by item")
    return "\n".join(lines)


def journey(parcel: Parcel, events: Sequence[TrackingEvent]) -> str:
    facts = (("Carrier", parcel.carrier), ("Tracking number", parcel.tracking_id))
    label = " ".join(f"{name}: {value}." for name, value in facts if value)
    if not events:
        return f"{label} I have no updates from the carrier."
    last = max(reversed(events), key=lambda event: event.at)
    place = f" ({last.location})" if last.location else ""
    return f"{label} Latest update, {day(last.at)}: {last.description.rstrip('.')}{place}."


def receipt(action: Action) -> str:
    done = (
        f"Your return from order {action.order_id} is started"
        if action.kind == "return"
        else f"Order {action.order_id} is cancelled"
    )
    refund = money(action.amount, action.currency)
    return f"{done}: {names(action.items)}. Refund: {refund}. Your reference is {action.id}."


def record(action: Action) -> str:
    return (
        f"On {day(action.created_at)} you asked for the {action.kind} of {names(action.items)}, "
        f"with a refund of {money(action.amount, action.currency)} (reference {action.id})."
    )
