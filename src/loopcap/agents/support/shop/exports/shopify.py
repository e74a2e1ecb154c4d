"""Shopify's orders: the admin's CSV export, and the JSON of the REST Admin API."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from loopcap.agents.support.shop.exports.drafts import Draft
from loopcap.agents.support.shop.exports.layouts import Layout
from loopcap.agents.support.shop.exports.sheets import Record, key
from loopcap.agents.support.shop.money import ZERO

_STATUSES = {"unfulfilled": "pending", "partial": "fulfilled", "restocked": "cancelled"}
_STATUSES |= {"onhold": "processing", "scheduled": "pending", "inprogress": "processing"}
_MOVING = {"in_transit", "out_for_delivery", "attempted_delivery", "ready_for_pickup", "failure"}


def _adjust(draft: Draft) -> None:
    draft.status = draft.status or "unfulfilled"
    for line in draft.lines:
        is_sent = key(line.stage) in ("fulfilled", "noteligible")
        if key(draft.status) == "partial" and not is_sent:
            line.stage = "unfulfilled"
            continue
        # A line that a finished order never sent was taken out of it, and refunded.
        if (key(draft.status), key(line.stage)) == ("fulfilled", "pending"):
            line.returned = line.quantity if draft.amount("order_refunded") else 0
        line.stage = ""
    if draft.amount("outstanding") and key(draft.payment) in ("paid", "partiallyrefunded"):
        draft.doubts.append(f"a balance of {draft.amount('outstanding')} is open")
    _find_shipping_tax(draft)


def _find_shipping_tax(draft: Draft) -> None:
    """Set the tax on shipping, if the rates in names such as "HST 13%" show that there was any."""
    names = " ".join(text for name, text in draft.texts.items() if name.startswith("tax_name"))
    rates = [Decimal(rate) / 100 for rate in re.findall(r"(\d{1,2}(?:\.\d{1,4})?) ?%", names)]
    shipping, unit = draft.amount("order_shipping"), draft.unit
    expected = sum(rates) * (draft.amount("order_subtotal") + shipping)
    if rates and abs(expected - draft.amount("order_tax")) <= unit * len(draft.lines) * len(rates):
        draft.amounts["shipping_tax"] = (sum(rates) * shipping).quantize(unit)


CSV = Layout(
    "Shopify's CSV export",
    {
        "order_id": "Name",
        "customer_id": "Email",
        "status": "Fulfillment Status",
        "payment_status": "Financial Status",
        "placed_at": "Created at",
        "shipped_at": "Fulfilled at",
        "cancelled_at": "Cancelled at|Canceled at",
        "item": "Lineitem name",
        "quantity": "Lineitem quantity",
        "price": "Lineitem price",
        "line_discount": "Lineitem discount",
        "line_status": "Lineitem fulfillment status",
        "taxable": "Lineitem taxable",
        "order_subtotal": "Subtotal",
        "order_discount": "Discount Amount",
        "order_shipping": "Shipping",
        "order_tax": "Taxes",
        "order_fees": "Duties",
        "order_total": "Total",
        "order_refunded": "Refunded Amount",
        "outstanding": "Outstanding Balance",
        "currency": "Currency",
        **{f"tax_name_{n}": f"Tax {n} Name" for n in range(1, 6)},
    },
    ("Name", "Financial Status", "Lineitem name"),
    _STATUSES,
    _adjust,
)
API = Layout(
    "Shopify's API",
    {
        "order_id": "name|order_number",
        "customer_id": "email",
        "status": "fulfillment_status",
        "payment_status": "financial_status",
        "placed_at": "created_at",
        "shipped_at": "fulfillments.created_at",
        "delivered_at": "fulfillments.updated_at",
        "cancelled_at": "cancelled_at",
        "item": "line_items.name",
        "quantity": "line_items.quantity",
        "returned_quantity": "refunds.refund_line_items",
        "price": "line_items.price",
        "line_discount": "line_items.discount_allocations",
        "line_tax": "line_items.tax_lines",
        "line_status": "line_items.fulfillment_status",
        "order_subtotal": "subtotal_price",
        "order_discount": "total_discounts",
        "order_shipping": "shipping_lines",
        "order_tax": "total_tax",
        "order_fees": "original_total_duties",
        "order_total": "total_price",
        "order_refunded": "refunds.transactions",
        "shipping_refunded": "refunds.order_adjustments",
        "outstanding": "total_outstanding",
        "currency": "currency",
        "carrier": "fulfillments.tracking_company",
        "tracking_id": "fulfillments.tracking_numbers",
    },
    (),
    _STATUSES,
    _adjust,
)


def is_order(record: Record) -> bool:
    return "line_items" in record and "financial_status" in record


def rows(order: Record) -> Iterator[Record]:
    """Yield a row for each item and each parcel, with every list summed or picked from."""
    refunds = order.get("refunds") or []
    returned: Counter[Any] = Counter()
    for entry in _all(refunds, "refund_line_items"):
        returned[entry["line_item_id"]] += int(entry["quantity"])
    paid_back = [t for t in _all(refunds, "transactions") if t["kind"] == "refund"]
    on_shipping = [a for a in _all(refunds, "order_adjustments") if a["kind"] == "shipping_refund"]
    sent = [f for f in order.get("fulfillments") or [] if f.get("status") == "success"]
    status, journeys = order.get("fulfillment_status"), {f.get("shipment_status") for f in sent}
    if status == "fulfilled" and journeys & {"delivered", *_MOVING}:
        status = (
            "shipped" if journeys & _MOVING else status if journeys - {"delivered"} else "delivered"
        )
    totals = ("subtotal_price", "total_discounts", "total_tax", "total_price")
    shared: dict[str, Any] = order | {
        name: _money(order, name) for name in (*totals, "original_total_duties")
    }
    shared |= {
        "email": order.get("email") or (order.get("customer") or {}).get("email"),
        "currency": order.get("presentment_currency") or order.get("currency"),
        "fulfillment_status": status,
        "shipping_lines": _sum(order.get("shipping_lines"), "price"),
        "refunds": {
            "transactions": _sum(
                [t for t in paid_back if t.get("status") not in ("failure", "error")]
            ),
            "order_adjustments": abs(
                _sum(on_shipping)
                + _sum(on_shipping, "tax_amount") * (not order.get("taxes_included"))
            ),
        },
        "fulfillments": {
            "created_at": max((f["created_at"] for f in sent), default=None),
            "updated_at": max(f["updated_at"] for f in sent) if status == "delivered" else None,
        },
    }
    for line in order["line_items"]:
        left = line.get("current_quantity")
        removed = 0 if left is None else int(line["quantity"]) - int(left)
        item = line | {
            "name": line.get("name") or line.get("title"),
            "price": _money(line, "price"),
            "discount_allocations": _sum(line.get("discount_allocations")),
            "tax_lines": _sum(line["tax_lines"], "price") if "tax_lines" in line else None,
        }
        gone = {"refund_line_items": max(removed, returned[line.get("id")])}
        yield shared | {"line_items": item, "refunds": shared["refunds"] | gone}
    for parcel in sent:
        for number in parcel.get("tracking_numbers") or [parcel.get("tracking_number")]:
            label = {"tracking_company": parcel.get("tracking_company"), "tracking_numbers": number}
            yield shared | {"fulfillments": shared["fulfillments"] | label}


def _all(records: list[Record], name: str) -> list[Record]:
    return [entry for record in records for entry in record.get(name) or []]


def _money(record: Record, name: str) -> Decimal | None:
    """Read an amount in the currency that the customer paid in, which may not be the shop's."""
    presented = (record.get(f"{name}_set") or {}).get("presentment_money") or {}
    value = presented.get("amount", record.get(name))
    return None if value is None else Decimal(value)


def _sum(records: list[Record] | None, name: str = "amount") -> Decimal:
    return sum((_money(record, name) or ZERO for record in records or []), ZERO)
