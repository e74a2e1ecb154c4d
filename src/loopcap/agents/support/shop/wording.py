"""Orders and actions in words for the customer."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from loopcap.agents.support.shop.money import minor_unit
from loopcap.agents.support.shop.orders import SENT, Action, Item, Order, Parcel, TrackingEvent

MAX_LISTED = 10
NO_ORDERS = "I can't find any orders on your account."
_OUTLINED = {"pending": "not shipped yet", "processing": "not shipped yet", "shipped": "on its way"}
_STATES = {
    "pending": "is pending and has not shipped yet",
    "processing": "is being prepared and has not shipped yet",
    "shipped": "has shipped and is on its way",
    "fulfilled": "was sent",
    "delivered": "was delivered",
    "cancelled": "is cancelled",
    "returned": "has a return for everything in it",
}


def day(moment: date) -> str:
    return f"{moment.day} {moment:%B %Y}"


def money(amount: Decimal, currency: str) -> str:
    rounded = amount.quantize(minor_unit(currency))
    figure = f"{rounded if rounded == amount else amount.normalize():,f}"
    return f"{figure} {currency}" if currency[-1:].isalpha() else f"{currency}{figure}"


def names(items: Sequence[Item]) -> str:
    listed = [f"{i.quantity} x {i.name}" if i.quantity > 1 else i.name for i in items[:MAX_LISTED]]
    return ", ".join(listed) + (
        f" and {len(items) - len(listed)} more" if items[MAX_LISTED:] else ""
    )


def status(order: Order) -> str:
    subject = f"Order {order.id} ({names(order.items)})"
    if order.is_partly_sent:
        owed = [item for item in order.items if item.unsent and item.kept]
        return f"{subject} is partly sent. Not yet sent in full: {names(owed)}."
    if _stage(order) == "refunded":
        return f"{subject} is refunded."
    moment = {"delivered": order.delivered_at, "fulfilled": order.shipped_at}.get(order.status)
    return f"{subject} {_STATES[order.status]}{f' on {day(moment)}' if moment else ''}."


def totals(order: Order) -> str:
    said = (
        f"It was placed on {day(order.placed_at)} and came to {money(order.cost, order.currency)}."
    )
    if order.refunded:
        return f"{said} Of that, {money(order.refunded, order.currency)} was refunded."
    return said if order.is_paid else f"{said} No payment is on record."


def _stage(order: Order) -> str:
    if order.is_refunded and order.status != "cancelled":
        return "refunded"
    return "partly sent" if order.is_partly_sent else order.status


def listing(orders: Sequence[Order]) -> str:
    lines = [
        f"- {order.id}: {names(order.items)} ({_stage(order)}, placed {day(order.placed_at)})"
        for order in orders[:MAX_LISTED]
    ]
    if older := len(orders) - len(lines):
        lines.append(f"- and {older} older, which I can find by number or by item")
    return "\n".join(lines)


def arrival(order: Order) -> str:
    """Answer "when will it come?". No order system gives loopcap a date."""
    stage = "It is on its way" if order.status in SENT else "It has not shipped yet"
    return f"No delivery date is known for order {order.id} ({names(order.items)}). {stage}."


def journey(parcel: Parcel, events: Sequence[TrackingEvent]) -> str:
    facts = (("Carrier", parcel.carrier), ("Tracking number", parcel.tracking_id))
    label = " ".join(f"{name}: {value}." for name, value in facts if value)
    if not events:
        return f"{label} I have no updates from the carrier."
    last = max(reversed(events), key=lambda event: event.at)
    place = f" ({last.location})" if last.location else ""
    return f"{label} Latest update, {day(last.at)}: {last.description.rstrip('.')}{place}."


def record(action: Action, *, is_held: bool = False) -> str:
    return (
        f"On {day(action.created_at)} you asked for the {action.kind} of {names(action.items)}, "
        f"with a refund of {money(action.amount, action.currency)} (reference {action.id})."
    ) + (" It is waiting for our team's approval." if is_held else "")


def label(name: str) -> str:
    """Return a name as one short line of printable text, as a model is shown it."""
    return " ".join("".join(c if c.isprintable() else " " for c in name[:120]).split())


def outline(order: Order) -> str:
    """Describe an order to a model in one line."""
    lines = list(order.lines.items())[:30]
    items = (f"{i.quantity} x " * (i.quantity > 1) + label(name) for name, i in lines)
    stage = _OUTLINED.get(_stage(order), _stage(order))
    placed = f"{order.placed_at.day} {order.placed_at:%B}"
    return f"order {label(order.id)} ({stage}, placed {placed}): {', '.join(items)}"
