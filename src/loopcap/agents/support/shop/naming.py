"""Looking up a customer's orders and items by number or by name."""

import re
from collections.abc import Iterable, Sequence

from loopcap.agents.support.shop import wording
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refusals import Refusal

NOT_LISTED = "(not listed)"  # stands for a product that is in none of the orders
LAST = "last"
MAX_ORDERS = 12
MAX_ITEMS = 30


def named(orders: Sequence[Order], reference: str | None) -> list[Order]:
    """Return the orders with this number, or with an item of this name. None means any."""
    if not (wanted := (reference or "").strip().removeprefix("#").casefold()):
        return list(orders)
    if wanted == LAST:
        return list(orders[:1])
    labels = matching((label for order in orders for label in order.lines), str(reference))
    return (
        [order for order in orders if order.id.removeprefix("#").casefold() == wanted]
        or [order for order in orders if wanted.isdigit() and _digits(order) == wanted.lstrip("0")]
        or [order for order in orders if wanted in _tracking(order)]
        or [order for order in orders if not order.lines.keys().isdisjoint(labels)]
    )


def find(orders: Sequence[Order], reference: str | None) -> list[Order]:
    """Return what `named` does, or refuse with the orders that there are."""
    if not orders:
        raise Refusal(wording.NO_ORDERS, "unknown_order")
    if found := named(orders, reference):
        return found
    is_number = any(map(str.isdigit, str(reference)))
    what = f"order {wording.label(str(reference))}" if is_number else "that"
    said = f"I can't find {what} on your account. Your orders:\n{wording.listing(orders)}"
    raise Refusal(said, "unknown_order")


def matching(labels: Iterable[str], name: str) -> list[str]:
    """Return the label that is this name, or else those that hold all of its words."""
    known, wanted = list(dict.fromkeys(labels)), words(name)
    if name == NOT_LISTED:
        return []
    exact = [label for label in known if wording.label(label).casefold() == name.casefold()]
    return exact or [label for label in known if wanted and wanted <= words(label)]


def words(text: str) -> set[str]:
    """Return the words of a text in lower case, with a plural's `s` left off."""
    found = re.findall(r"[^\W_]+", text[:4000].casefold())
    return {word.removesuffix("s") if len(word) > 3 else word for word in found}


def is_mentioned(order: Order, text: str) -> bool:
    """Tell whether the order's number, or a tracking number of its, is in the text."""
    return any(
        re.search(rf"(?<!\d){re.escape(number)}(?!\d)", text, re.IGNORECASE)
        for number in (order.id, _digits(order), *_tracking(order))
        if number
    )


def shortlist(orders: Sequence[Order], text: str) -> list[Order]:
    """Return as many orders as a prompt has room for: those that the text names, and the newest."""
    said = words(text)

    def relevance(order: Order) -> tuple[bool, int]:
        named = (word for item in order.items for word in words(item.name) & said if word[3:])
        return is_mentioned(order, text), len(set(named))

    older = sorted(orders[MAX_ORDERS // 2 :], key=relevance, reverse=True)[: MAX_ORDERS // 2]
    return [order for n, order in enumerate(orders) if n < MAX_ORDERS // 2 or order in older]


def _digits(order: Order) -> str:
    return re.sub(r"\D", "", order.id).lstrip("0")


def _tracking(order: Order) -> list[str]:
    return [parcel.tracking_id.casefold() for parcel in order.parcels]
