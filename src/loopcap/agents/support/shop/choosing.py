"""Choosing among the orders that a request could mean. If the facts leave a choice, it asks."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from loopcap.agents.support.shop import naming, wording
from loopcap.agents.support.shop.desk import Desk, today, whole_order_only
from loopcap.agents.support.shop.orders import UNSENT, Kind, Order
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.refusals import NeedsPerson, Refusal

_DESCRIBED = 3  # With more orders than this to speak of, the customer is asked which.


class Units(BaseModel):
    item: str
    quantity: int | None = Field(default=None, description="Leave out for all of them.")


def describe(desk: Desk, customer_id: str, reference: str | None) -> str:
    found = _few(naming.find(desk.orders(customer_id), reference))
    return "\n".join(desk.describe(customer_id, order.id) for order in found)


def track(desk: Desk, customer_id: str, reference: str | None, *, arrival: bool = False) -> str:
    """Track what is under way, or else what is still to be sent."""
    found = naming.find(desk.orders(customer_id), reference)
    sent = [order for order in found if order.status == "shipped" or order.is_partly_sent]
    unsent = [order for order in found if order.status in UNSENT]
    awaited = _few(sent or unsent or found[:1])
    return "\n".join(desk.track(customer_id, order.id, arrival=arrival) for order in awaited)


def propose_cancellation(
    desk: Desk, customer_id: str, reference: str | None, *, part: bool = False
) -> Proposal:
    order = _one(desk, "cancellation", naming.find(desk.orders(customer_id), reference), reference)
    if order.status not in ("cancelled", *UNSENT) and any(item.returned for item in order.items):
        raise NeedsPerson(f"Order {order.id} has a return, which they may want to undo.", "undo")
    proposal = desk.propose("cancellation", customer_id, order.id)
    if part and sum(item.quantity for item in proposal.items) > 1:
        raise whole_order_only(order)
    return proposal


def propose_return(
    desk: Desk, customer_id: str, reference: str | None, wanted: Sequence[Units]
) -> Proposal:
    found = naming.find(orders := desk.orders(customer_id), reference)
    if reference and not wanted and naming.matching(found[0].lines, reference):
        wanted = [Units(item=reference)]
    for units in wanted:
        holding = naming.find(orders, units.item)
        found = [order for order in found if order in holding] or found
    order = _one(desk, "return", found, reference or wanted)
    if objection := desk.rules.objection("return", order, today()):
        raise objection
    left = [label for label, item in order.lines.items() if item.kept]
    if not (wanted or reference) and len(left) > 1:
        raise _which_items(order, left)
    items = {}
    for units in wanted:
        named = naming.matching(order.lines, units.item)
        labels = [label for label in named if label in left] or named[:1]
        if len(labels) != 1:
            raise _which_items(order, labels or left)
        kept = order.lines[labels[0]].kept
        items[labels[0]] = kept if units.quantity is None else units.quantity
    return desk.propose("return", customer_id, order.id, items or None)


def _one(desk: Desk, kind: Kind, found: Sequence[Order], named: object) -> Order:
    """Pick the only order that the rules allow. One that was named gets its own refusal."""
    objections = [(order, desk.rules.objection(kind, order, today())) for order in found]
    allowed = [order for order, no in objections if no is None or isinstance(no, NeedsPerson)]
    if len(allowed) > 1:
        raise _which_order(allowed)
    if not (allowed or named) and len(found) > 1:
        verb = "returned" if kind == "return" else "cancelled"
        said = f"None of your orders can be {verb} now:\n{wording.listing(found)}"
        raise Refusal(said, "status")
    return (allowed or found)[0]


def _few(found: Sequence[Order]) -> Sequence[Order]:
    if len(found) > _DESCRIBED:
        raise _which_order(found)
    return found


def _which_order(orders: Sequence[Order]) -> Refusal:
    return Refusal(f"Which order do you mean?\n{wording.listing(orders)}", "unclear")


def _which_items(order: Order, labels: Sequence[str]) -> Refusal:
    listed = "\n".join(f"- {order.lines[label].kept} x {label}" for label in labels)
    return Refusal(f"Order {order.id} has:\n{listed}\nWhich would you like to return?", "unclear")
