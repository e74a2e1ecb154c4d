"""Reading a shop's exports: one row for each item, or for each tracking event."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path

from loopcap.agents.support.shop.orders import Item, Order, Parcel, Status, TrackingEvent
from loopcap.agents.support.shop.statuses import read_statuses
from loopcap.errors import UsageError
from loopcap.files.amounts import currency_of, parse_amounts
from loopcap.files.cells import BLANKS, bad_cell
from loopcap.files.dates import parse_dates
from loopcap.files.records import read_records
from loopcap.text import storable

MAX_BYTES = 128 * 1024**2
MAX_ROWS = 500_000
MAX_QUANTITY = 10**6
MAX_PRICE = 10**12
MAX_ID_LENGTH = 200

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_FLOATED = re.compile(r"^(\d+)\.0$")
_TRACKING_ID = ["tracking number", "tracking no", "tracking code", "tracking"]
ORDER_COLUMNS = {
    "order_id": ["order number", "order no", "order"],
    "customer_id": ["customer number", "customer no", "user id", "customer"],
    "status": ["order status", "fulfillment status"],
    "placed_at": ["order date", "ordered at", "placed", "created at", "date"],
    "delivered_at": ["delivered on", "date delivered", "delivery date", "delivered"],
    "item": ["item name", "product name", "product", "lineitem name"],
    "quantity": ["qty", "lineitem quantity"],
    "price": ["unit price", "item price", "lineitem price"],
    "carrier": ["shipping carrier", "courier"],
    "tracking_id": _TRACKING_ID,
    "currency": [],
}
ORDER_REQUIRED = ["order_id", "customer_id", "status", "placed_at", "item", "price"]
EVENT_COLUMNS = {
    "tracking_id": _TRACKING_ID,
    "at": ["timestamp", "occurred at", "event time", "datetime", "date", "time"],
    "event": ["description", "message", "status"],
    "location": ["place", "city"],
}
EVENT_REQUIRED = ["tracking_id", "at", "event"]


@dataclass(frozen=True)
class Reading:
    """The user's answers to what a file leaves open."""

    statuses: Mapping[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    decimal_mark: str | None = None


class _Export:
    """A file as columns, because a column settles how its dates and amounts are spelt."""

    def __init__(
        self, path: Path, columns: Mapping[str, list[str]], required: list[str], reading: Reading
    ) -> None:
        self.path, self.reading = path, reading
        records = read_records(path, columns, required, max_bytes=MAX_BYTES)
        rows = list(islice((row for row in records if not _is_total(row[1])), MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            raise UsageError(f"{path} has over {MAX_ROWS:,} rows. Split it between two orders.")
        self.places = [place for place, _ in rows]
        self.cells = {name: [_tidy(row[i]) for _, row in rows] for i, name in enumerate(columns)}

    def where(self, row: int) -> str:
        return f"{self.path}, {self.places[row % len(self.places)]}"

    def filled(self, column: str) -> list[str]:
        for row, value in enumerate(self.cells[column]):
            if not value:
                raise self.missing(row, column)
        return self.cells[column]

    def ids(self, column: str) -> list[str]:
        for row, value in enumerate(self.cells[column]):
            if len(value) > MAX_ID_LENGTH:
                problem = f"is over {MAX_ID_LENGTH} characters. Check the {column} column."
                raise bad_cell(self.where(row), value, problem)
            if _ROUNDED.fullmatch(value):
                problem = f"is an id that a spreadsheet rounded. Export {column} as text."
                raise bad_cell(self.where(row), value, problem)
        # A column of whole numbers with a gap in it is often saved as floats.
        whole = (_FLOATED.sub(r"\1", value) for value in self.cells[column])
        return ["" if value.lower() in BLANKS else value for value in whole]

    def dates(self, *columns: str) -> list[datetime | None]:
        values = [value for column in columns for value in self.cells[column]]
        cure = "Add --day-first or --month-first."
        return parse_dates(values, self.where, day_first=self.reading.day_first, cure=cure)

    def amounts(self, *columns: str) -> list[Decimal | None]:
        values = [value for column in columns for value in self.cells[column]]
        cure = "Add --decimal-comma or --decimal-point."
        return parse_amounts(values, self.where, decimal_mark=self.reading.decimal_mark, cure=cure)

    def missing(self, row: int, column: str) -> UsageError:
        return UsageError(f"{self.where(row)} has no {column}. Fill it in, or remove the row.")


def _tidy(cell: str) -> str:
    is_tidy = cell.isprintable() and "  " not in cell
    return cell if is_tidy else storable(" ".join(cell.replace("\0", "").split()))


def _is_total(cells: tuple[str, ...]) -> bool:
    """A spreadsheet's last row, which has a label in place of the id and no status."""
    return not cells[2] and cells[0].lower().rstrip(":") in (
        "total",
        "totals",
        "grand total",
        "sum",
    )


def read_events(path: Path, reading: Reading) -> Iterator[tuple[str, TrackingEvent]]:
    export = _Export(path, EVENT_COLUMNS, EVENT_REQUIRED, reading)
    ids, events, places = (
        export.ids("tracking_id"),
        export.filled("event"),
        export.cells["location"],
    )
    for row, at in enumerate(export.dates("at")):
        if at is None or not ids[row]:
            raise export.missing(row, "tracking_id" if at else "date")
        yield ids[row], TrackingEvent(at=at, description=events[row], location=places[row])


def read_orders(path: Path, reading: Reading) -> Iterator[Order]:
    export = _Export(path, ORDER_COLUMNS, ORDER_REQUIRED, reading)
    size = len(export.places)
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, order_id in enumerate(export.ids("order_id")):
        if not order_id:
            raise export.missing(row, "order_id")
        rows_of[order_id].append(row)
    statuses = read_statuses(export.cells["status"], reading.statuses, export.where)
    items = list(_items(export))
    dates = export.dates("placed_at", "delivered_at")
    customers, carriers, numbers = map(export.ids, ("customer_id", "carrier", "tracking_id"))
    pairs = zip(export.cells["currency"], export.cells["price"], strict=True)
    currencies = [code.upper() or currency_of(price) for code, price in pairs]
    for order_id, rows in rows_of.items():
        customer = _agreed(export, rows, customers, "customer_id")
        stages = {status for row in rows if (status := statuses[row])}
        placed = min(filter(None, (dates[row] for row in rows)), default=None)
        if not (customer and stages and placed):
            absent = "customer_id" if not customer else "placed_at" if stages else "status"
            raise export.missing(rows[0], absent)
        status = _overall(stages)
        gone = {"returned", "cancelled"} - {status}
        parcels = dict.fromkeys((carriers[row], numbers[row]) for row in rows)
        yield Order(
            id=order_id,
            customer_id=customer,
            status=status,
            placed_at=placed,
            delivered_at=max(filter(None, (dates[size + row] for row in rows)), default=None),
            items=_merged([(items[row], statuses[row] in gone) for row in rows]),
            parcels=tuple(Parcel(carrier=c, tracking_id=n) for c, n in parcels if c or n),
            currency=_agreed(export, rows, currencies, "currency"),
        )


def _items(export: _Export) -> Iterator[tuple[str, Decimal, int]]:
    numbers = export.amounts("price", "quantity")
    for row, name in enumerate(export.filled("item")):
        price, quantity = numbers[row], numbers[len(export.places) + row]
        if price is None:
            raise export.missing(row, "price")
        if not 0 <= price <= MAX_PRICE:
            problem = f"is not a price. Give what one unit cost, from 0 to {MAX_PRICE:,}."
            raise bad_cell(export.where(row), export.cells["price"][row], problem)
        if quantity is not None and not (1 <= quantity <= MAX_QUANTITY and quantity % 1 == 0):
            problem = f"is not a quantity. Give a whole number from 1 to {MAX_QUANTITY:,}."
            raise bad_cell(export.where(row), export.cells["quantity"][row], problem)
        cents = round(price, 2)
        yield (
            name,
            cents if cents == price else round(price, 6),
            int(quantity or 1),
        )


def _agreed(export: _Export, rows: list[int], values: list[str], column: str) -> str:
    """The one value that an order's rows give. Many exports fill it in only on the first."""
    first = next((values[row] for row in rows if values[row]), "")
    for row in rows:
        if values[row] not in ("", first):
            problem = f"is a second {column} for one order, after {first!r}. Correct one of them."
            raise bad_cell(export.where(row), values[row], problem)
    return first


def _overall(stages: set[Status]) -> Status:
    """An order that is partly sent counts as shipped, which by default allows no action."""
    live = stages - {"returned", "cancelled"} or stages
    if len(live) == 1:
        return next(iter(live))
    if live & {"shipped", "delivered"}:
        return "shipped"
    return "processing" if "processing" in live else "returned"


def _merged(lines: list[tuple[tuple[str, Decimal, int], bool]]) -> tuple[Item, ...]:
    ordered: Counter[tuple[str, Decimal]] = Counter()
    returned: Counter[tuple[str, Decimal]] = Counter()
    for (name, price, quantity), is_gone in lines:
        ordered[name, price] += quantity
        returned[name, price] += quantity * is_gone
    return tuple(
        Item(name=name, price=price, quantity=quantity, returned=returned[name, price])
        for (name, price), quantity in ordered.items()
    )
