"""What the agent would say of a few orders, for an owner to check before importing them."""

from collections.abc import Iterable

from loopcap.agents.support.shop import desk, refunds, wording
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refusals import Refusal
from loopcap.agents.support.shop.rules import Rules, already_closed

SHOWN = 5


def describe(orders: Iterable[Order]) -> list[str]:
    """Describe orders that differ in kind, the doubtful first, under the default rules."""
    kinds: dict[tuple[object, ...], Order] = {}
    for order in orders:
        is_adjusted = any(item.paid is not None for item in order.items)
        kind = (order.status, order.is_paid, bool(order.doubt), bool(order.refunded), is_adjusted)
        kinds.setdefault(kind, order)
    return [_describe(o) for o in sorted(kinds.values(), key=lambda o: not o.doubt)[:SHOWN]]


def _describe(order: Order) -> str:
    facts = [wording.status(order), wording.totals(order), *desk.options(order, Rules())]
    lines = [f"For {order.customer_id}: {' '.join(facts)}"]
    for line, item in enumerate(order.items[: wording.MAX_LISTED]):
        if item.kept and order.is_paid and not (order.is_partly_sent or already_closed(order)):
            try:
                amount = refunds.price("return", order, {line: item.kept}, [], False).amount
            except Refusal as refusal:
                return "\n".join([*lines, f"  {refusal}"])
            refund = wording.money(amount, order.currency)
            lines.append(f"  Refund for {item.kept} x {item.name}: {refund}")
    return "\n".join(lines)
