"""The agent's actions as CSV, for a shop's own system or a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from loopcap.agents.support.shop.ledger import Entry

HEADINGS = (
    *("id", "created_at", "kind", "state", "order_id", "customer_id", "currency"),
    *("item", "quantity", "item_refund", "shipping_refund", "refund"),
)
# Where a spreadsheet would start a formula, also if it takes a semicolon for the delimiter.
_FORMULA = re.compile(r"(^|;)(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def write_actions(file: TextIO, entries: Iterable[Entry]) -> None:
    """Write a row for each item. An action's own amounts are on its first row, so columns sum."""
    writer = csv.writer(file)
    writer.writerow(HEADINGS)
    for action, state, *_ in entries:
        start = [action.id, action.created_at.isoformat(timespec="seconds"), action.kind, state]
        start += map(_as_text, (action.order_id, action.customer_id, action.currency))
        amounts = [f"{action.shipping:f}", f"{action.amount:f}"]
        for item in action.items:
            writer.writerow(
                [*start, _as_text(item.name), item.quantity, f"{item.cost:f}", *amounts]
            )
            amounts = ["", ""]


def _as_text(cell: str) -> str:
    return _FORMULA.sub(r"\1'", " ".join(cell.split()))
