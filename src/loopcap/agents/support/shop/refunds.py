"""The refund: what was paid for the items, less what was already given back."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import accumulate

from pydantic import BaseModel, ConfigDict

from loopcap.agents.support.shop.money import ZERO, portion
from loopcap.agents.support.shop.orders import Action, Item, Kind, Order, line_of, total
from loopcap.agents.support.shop.refusals import NeedsPerson


class Proposal(BaseModel):
    """Exactly what the customer is asked to confirm.

    `amount` is the items' cost, plus `shipping` and `fees`, less what was `already_refunded`.
    """

    model_config = ConfigDict(frozen=True)

    kind: Kind
    order_id: str
    items: tuple[Item, ...]
    currency: str
    shipping: Decimal = ZERO
    fees: Decimal = ZERO
    already_refunded: Decimal = ZERO
    needs_approval: bool = False

    @property
    def amount(self) -> Decimal:
        return total(self.items) + self.shipping + self.fees - self.already_refunded


def price(
    kind: Kind, order: Order, units: Mapping[int, int], done: Sequence[Action], with_shipping: bool
) -> Proposal:
    """Work out the refund for `units`, by line number, or raise `NeedsPerson`.

    `order` already shows the returns in `done`. Shipping goes only with the last of the order.
    """
    if order.doubt:
        raise _doubt(order, order.doubt)
    if not order.is_paid:
        return _unpaid(kind, order, units)
    fees = order.cost - total(order.items) - order.shipping
    if fees < 0 or order.shipping_refunded > order.shipping:
        raise _doubt(order, "its parts come to more than its total")
    unit = order.unit
    is_last = all(units.get(line, 0) == item.kept for line, item in enumerate(order.items))
    shipping_left = order.shipping - order.shipping_refunded
    shipping = shipping_left if with_shipping and is_last else ZERO
    fees = fees if kind == "cancellation" else ZERO
    items = []
    for line, count in units.items():
        item = order.items[line]
        items.append(_units(item, count, _value(item, item.returned, count, unit)))
    due = total(items) + shipping + fees

    # A shop may round the share of each unit that it refunds the other way.
    slack = unit * sum(item.returned for item in order.items)
    spent, loose = _given_back(order, done, slack)
    if loose and not (is_last and loose < due and loose != shipping_left - shipping):
        raise _doubt(order, f"{loose} was refunded, and the records do not say what for")
    excess = max(ZERO, spent + due - loose - order.cost)
    if excess > min(slack, due - loose):
        raise _doubt(order, f"{order.cost} was paid, {spent} is refunded, and {due} would be due")
    return Proposal(
        kind=kind,
        order_id=order.id,
        items=tuple(items),
        currency=order.currency,
        shipping=shipping,
        fees=fees,
        already_refunded=loose + excess,
    )


def _given_back(order: Order, done: Sequence[Action], slack: Decimal) -> tuple[Decimal, Decimal]:
    """Return all that is refunded or promised, and the part of it that belongs to no item."""
    unit = order.unit
    by_shop = order.shipping_refunded + sum(_value(i, 0, i.returned, unit) for i in order.items)
    for sent in (item for action in done for item in action.items):
        if (line := line_of(sent, order.items)) is None:
            raise _doubt(order, "its items have changed since its last return")
        by_shop -= _value(order.items[line], sent.returned, sent.quantity, unit)
    # The shop's figure takes in the agent's refunds one by one, as the shop pays them.
    stages = list(accumulate((action.amount for action in done), initial=by_shop))
    if not order.refunded:
        return stages[-1], ZERO
    gap = min((order.refunded - stage for stage in stages), key=abs)
    if abs(gap) <= slack:
        return stages[-1] + max(gap, ZERO), ZERO
    if done or order.refunded < by_shop:
        raise _doubt(order, f"the {order.refunded} that was refunded does not match its returns")
    return order.refunded, order.refunded - by_shop


def _value(item: Item, first: int, count: int, unit: Decimal) -> Decimal:
    """Price a run of a line's units, so that all its runs add up to what the line cost."""
    before, after = (
        portion(item.cost, min(units, item.quantity), item.quantity, unit)
        for units in (first, first + count)
    )
    return after - before


def _units(item: Item, count: int, paid: Decimal) -> Item:
    differs = paid != item.price * count
    return Item(name=item.name, price=item.price, quantity=count, paid=paid if differs else None)


def _unpaid(kind: Kind, order: Order, units: Mapping[int, int]) -> Proposal:
    if kind == "return" or order.refunded:
        raise _doubt(order, "no payment is on record")
    items = tuple(_units(order.items[line], count, ZERO) for line, count in units.items())
    return Proposal(kind=kind, order_id=order.id, items=items, currency=order.currency)


def _doubt(order: Order, why: str) -> NeedsPerson:
    return NeedsPerson(f"The refund for order {order.id} cannot be worked out: {why}.", "sums")
