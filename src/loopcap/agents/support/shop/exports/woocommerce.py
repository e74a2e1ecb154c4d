"""WooCommerce's orders: the JSON of its REST API, and the CSV of two export plugins."""

import html
import re
from collections.abc import Iterator
from decimal import Decimal

from loopcap.agents.support.shop.exports.drafts import Draft
from loopcap.agents.support.shop.exports.layouts import Layout
from loopcap.agents.support.shop.exports.sheets import Record, Row, Sheet, key
from loopcap.agents.support.shop.money import ZERO

_UNPAID = ("pending", "pendingpayment", "onhold", "failed")
_STATUSES = {"pendingpayment": "pending", "onhold": "pending", "failed": "cancelled"}
_DRAFTS = ("draft", "checkoutdraft", "autodraft", "trash")


def _adjust(draft: Draft) -> None:
    draft.status = draft.status.removeprefix("wc-")
    status, method = key(draft.status), key(draft.texts.get("payment_method", ""))
    is_due_at_the_door = status == "processing" and method in ("cod", "cashondelivery")
    for line in draft.lines:  # WordPress stores names as HTML.
        line.name = " ".join(html.unescape(line.name).split())
    if status in _DRAFTS:
        draft.lines.clear()
    elif status == "refunded":
        draft.payment = "refunded"
    elif (status in _UNPAID or is_due_at_the_door) and not draft.texts.get("paid_at"):
        draft.payment = "unpaid"
    if "gross_subtotal" in draft.amounts and draft.amount("order_refunded"):
        _restore_refunded_units(draft)


def _restore_refunded_units(draft: Draft) -> None:
    """Put back what "Quantity (- Refund)" leaves out, if just one line explains the gap."""
    gap = draft.amount("gross_subtotal") - draft.amount("order_discount") - draft.goods
    fitting = [line for line in draft.lines if gap > 0 and line.price and gap % line.price == 0]
    if len(fitting) == 1:
        line, units = fitting[0], int(gap / fitting[0].price)
        line.quantity, line.returned = line.quantity + units, line.returned + units
        line.net += gap


CSV = Layout(
    "WooCommerce's Advanced Order Export",
    {
        "order_id": "Order Number|Order ID",
        "customer_id": "Email (Billing)|Customer User Email|Customer User ID",
        "status": "Order Status",
        "placed_at": "Order Date",
        "shipped_at": "Completed Date",
        "paid_at": "Paid Date",
        "payment_method": "Payment Method|Payment Method Title",
        "item": "Item Name|Product Name|Name",
        "quantity": "Quantity",
        "net_quantity": "Quantity (- Refund)",
        "price": "Item Cost",  # after discounts, before tax, and rounded
        "line_total": "Order Line (w/o tax)",
        "line_tax": "Order Line Tax",
        "gross_subtotal": "Order Subtotal Amount",
        "order_discount": "Cart Discount Amount",
        "order_shipping": "Order Shipping Amount",
        "shipping_tax": "Order Shipping Tax Amount",
        "order_tax": "Order Total Tax Amount",
        "order_fees": "Order Total Fee",
        "order_total": "Order Total Amount",
        "order_refunded": "Order Refund Amount",
        "currency": "Currency",
    },
    ("Order Status", "Order Total Amount"),
    _STATUSES,
    _adjust,
)
# WebToffee's CSV has the API's fields under much the same names.
API = Layout(
    "WooCommerce's API",
    {
        "order_id": "number|order_number|id|order_id",
        "customer_id": "billing.email|customer_email|customer_id",
        "status": "status",
        "placed_at": "date_created_gmt|date_created|order_date",
        "shipped_at": "date_completed_gmt|date_completed",
        "paid_at": "date_paid|paid_date",
        "payment_method": "payment_method",
        "item": "line_items.name",
        "quantity": "line_items.quantity",
        "line_total": "line_items.total",
        "line_tax": "line_items.total_tax|line_items.tax",
        "order_shipping": "shipping_total",
        "shipping_tax": "shipping_tax|shipping_tax_total",
        "order_tax": "total_tax|tax_total",
        "order_fees": "fee_lines|fee_total",
        "order_total": "total|order_total",
        "order_refunded": "refunds|refund_items",
        "currency": "currency|order_currency",
    },
    (),
    _STATUSES,
    _adjust,
)
WIDE = Layout(
    "WooCommerce's WebToffee export",
    API.headings,
    ("order_total", "shipping_total", "refund_items"),
    _STATUSES,
    _adjust,
)
_PACKED = re.compile(r"line_item_(\d+)")
_SPREAD = re.compile(r"Product Item (\d+) (\w+)")


def is_order(record: Record) -> bool:
    return "line_items" in record and ("date_created" in record or "order_key" in record)


def rows(order: Record) -> Iterator[Record]:
    """Yield a row for each item. A refund in the API has an amount, and names no item."""
    shared = order | {"fee_lines": _sum(order, "fee_lines"), "refunds": abs(_sum(order, "refunds"))}
    for line in order["line_items"] or [{}]:
        yield shared | {"line_items": line}


def _sum(order: Record, name: str) -> Decimal:
    return sum((Decimal(entry["total"]) for entry in order.get(name) or []), ZERO)


def lengthened(sheet: Sheet) -> Sheet:
    """Give each item of a WebToffee export, which has them side by side, its own row."""
    own = [h for h in sheet.headings if not (_PACKED.fullmatch(h) or _SPREAD.fullmatch(h))]
    added = [f"line_items.{name}" for name in ("name", "quantity", "total", "tax")]
    return Sheet(sheet.name, own + added, (item for row in sheet.rows for item in _items(row)))


def _items(row: Row) -> Iterator[Row]:
    place, cells = row
    items: dict[str, dict[str, str]] = {}
    for heading, cell in cells.items():
        if cell and (packed := _PACKED.fullmatch(heading)):
            # Read from the end, so that the first of each name wins over an item's own options.
            pairs = (part.partition(":")[::2] for part in reversed(cell.split("|")))
            items.setdefault(packed[1], {}).update(pairs)
        elif cell and (spread := _SPREAD.fullmatch(heading)):
            items.setdefault(spread[1], {})[spread[2].lower()] = cell
    refunds = cells.get("refund_items", "")
    amounts = re.findall(r"(?:^|[;|])amount:-?(\d+(?:\.\d+)?)(?=\||$)", refunds)
    shared = {**cells, "refund_items": str(sum(map(Decimal, amounts))) if amounts else refunds}
    for item in items.values() or [{}]:
        yield place, shared | {f"line_items.{name}": cell for name, cell in item.items()}
