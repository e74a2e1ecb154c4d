"""Asking the desk in the customer's own words, which `resolving` turns into ids."""

import re

from loopcap.agents.support.shop import resolving
from loopcap.agents.support.shop.desk import Desk, today
from loopcap.agents.support.shop.orders import CLOSED, UNSENT, Kind, Order
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.resolving import Wanted

_ABOUT_A_REFUND = re.compile(r"\bmy (return|refund|cancellation|money)\b", re.IGNORECASE)


def describe(desk: Desk, customer_id: str, wanted: Wanted) -> str:
    suits = _has_refund if _ABOUT_A_REFUND.search(wanted.message) else lambda _: True
    order = resolving.find_order(desk.orders(customer_id), wanted, suits)
    return desk.describe(customer_id, order.id)


def track(desk: Desk, customer_id: str, wanted: Wanted) -> str:
    orders = desk.orders(customer_id)
    awaited = ("shipped",) if any(order.status == "shipped" for order in orders) else UNSENT
    order = resolving.find_order(orders, wanted, lambda o: o.status in awaited)
    return desk.track(customer_id, order.id)


def propose(desk: Desk, kind: Kind, customer_id: str, wanted: Wanted) -> Proposal:
    order = resolving.find_order(
        desk.orders(customer_id), wanted, lambda o: not desk.rules.objection(kind, o, today())
    )
    if kind == "cancellation" or desk.rules.objection(kind, order, today()):
        return desk.propose(kind, customer_id, order.id)
    labels = {(item.name, item.price): label for label, item in order.lines.items()}
    items = {labels[i.name, i.price]: i.quantity for i in resolving.find_items(order, wanted)}
    return desk.propose(kind, customer_id, order.id, items)


def _has_refund(order: Order) -> bool:
    return order.status in CLOSED or any(item.returned for item in order.items)
