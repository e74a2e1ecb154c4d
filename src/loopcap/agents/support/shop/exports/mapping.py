"""Proposing which column holds which field, and the file in which an owner keeps the answer."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopcap.agents.support.shop.exports.layouts import COUNTS, FIELDS, LINE_MONEY, ORDER_MONEY
from loopcap.agents.support.shop.exports.sheets import Sheet
from loopcap.errors import UsageError
from loopcap.files.amounts import parse_amounts
from loopcap.files.decoding import read_text
from loopcap.text import brief, storable

NUMBERS = (*COUNTS, *LINE_MONEY, *ORDER_MONEY)
# What a heading may suggest, the most particular first. Nothing is used on a hint alone.
_HINTS = {
    "returned_quantity": r"(qty|quantity).*(refund|return)|(refund|return).*(qty|quantity)",
    "quantity": r"qty|quant|units|pieces|\bcount",
    "order_refunded": r"refund",
    "order_discount": r"discount|coupon|rebate",
    "order_tax": r"tax|\b(vat|gst)\b",
    "order_shipping": r"shipping|postage|freight|delivery",
    "price": r"^(?!.*total).*(price|cost|each)",
    "order_total": r"^(?!.*sub ?total).*(total|paid|amount)",
    "customer_id": r"e ?mail|(customer|buyer|client|user) ?id",
    "payment_status": r"(payment|financial) status",
    "status": r"status|^stat?(g?e)$",
    "delivered_at": r"deliver.*(date|\bat\b|\bon\b)",
    "shipped_at": r"(ship|sent|dispatch).*(date|\bat\b|\bon\b)",
    "placed_at": r"date|created|placed|time",
    "currency": r"currency",
    "tracking_id": r"tracking",
    "order_id": r"(order|increment|invoice|receipt|sale) ?(id|n|ref|#)|^(id|ref|reference|number)$",
    "item": r"(item|product|article|line)s? (name|title)|^(title|description|article)$",
}


@dataclass(frozen=True)
class Reading:
    """The owner's answers to what a file leaves open. A field mapped to "" is not read."""

    statuses: Mapping[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    decimal_mark: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    currency: str = ""


def propose(sheet: Sheet, known: Mapping[str, str]) -> dict[str, str]:
    """Suggest a column for each field that has none, from its heading and its first values."""
    rows, taken = sheet.peek(), set(known.values())
    found: dict[str, str] = {}
    for name, hint in _HINTS.items():
        for heading in sorted(sheet.headings, key=len) if name not in known else ():
            words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", heading[:200]).lower()
            if heading in taken or not re.search(hint, words):
                continue
            if name not in NUMBERS or _are_numbers([row.get(heading, "") for row in rows]):
                found[name] = heading
                taken.add(heading)
                break
    order_id = (found | dict(known)).get("order_id", "")
    for name in ("discount", "tax", "total"):
        if (heading := found.get(f"order_{name}", "")) and f"line_{name}" not in known:
            pairs = {(row.get(order_id), row[heading]) for row in rows if row.get(heading)}
            if len(pairs) > len(dict(pairs)):  # It differs within an order.
                found[f"line_{name}"] = found.pop(f"order_{name}")
    return found


def _are_numbers(cells: list[str]) -> bool:
    try:
        parse_amounts(cells, decimal_mark=".")
    except UsageError:
        return False
    return True


def as_toml(sheet: Sheet, known: Mapping[str, str], proposed: Mapping[str, str]) -> str:
    """Write a mapping for the owner to check, with an example from each column."""
    rows = sheet.peek()

    def example(heading: str) -> str:
        return _quoted(brief(next((row[heading] for row in rows if row.get(heading)), ""), 40))

    used = {**known, **proposed}
    lines = ["[columns]"]
    for name in sorted(FIELDS, key=lambda name: name not in used):
        remark = "a guess, such as" if name in proposed else "such as"
        note = f"  # {remark} {example(used[name])}" if name in used else ""
        lines.append(f"{name} = {_quoted(used.get(name, ''))}{note}")
    unused = [heading for heading in sheet.headings if heading and heading not in used.values()]
    lines += [f"# Not used: {_quoted(h)}, such as {example(h)}" for h in unused[:100]]
    return "\n".join([*lines, "", "[statuses]", '# "On hold" = "pending"', ""])


def load(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the columns and the statuses of a mapping file."""
    try:
        tables: dict[str, Any] = {"columns": {}, "statuses": {}} | tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    if len(tables) > 2 or not all(
        isinstance(table, dict) and all(isinstance(value, str) for value in table.values())
        for table in tables.values()
    ):
        raise UsageError(f'{path} must have only [columns] and [statuses], as in item = "Title".')
    if unknown := [name for name in tables["columns"] if name not in FIELDS]:
        raise UsageError(f"{path} maps {unknown[0]!r}, which is no field. Use {', '.join(FIELDS)}.")
    return tables["columns"], tables["statuses"]


def _quoted(text: str) -> str:
    return json.dumps(storable(text), ensure_ascii=False).replace("\x7f", "\\u007f")
