"""Recognising what a file holds, and reading it with a report of the columns that were used."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from loopcap.agents.support.shop.exports import mapping, sheets, shopify, woocommerce
from loopcap.agents.support.shop.exports.columns import Columns
from loopcap.agents.support.shop.exports.layouts import EVENTS, PLAIN, REQUIRED, Layout
from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.agents.support.shop.exports.reader import OrderReader
from loopcap.agents.support.shop.exports.sheets import Sheet, key
from loopcap.agents.support.shop.orders import Order, TrackingEvent
from loopcap.errors import UsageError
from loopcap.text import brief, count

_TABLES = (shopify.CSV, woocommerce.CSV, woocommerce.WIDE, PLAIN)
_NO_ITEMS = (
    "has no items, and a refund needs each item's name, quantity and price. Use an export that "
    "has them. Magento: the JSON of GET /rest/V1/orders, not the order grid. WooCommerce: the "
    "JSON of GET /wp-json/wc/v3/orders, or the Advanced Order Export plugin, not Analytics. "
    "Shopify: Orders > Export. If the items are there, name their columns with --save-mapping FILE."
)


class MappingError(UsageError):
    """The owner must say what some columns hold."""


@dataclass
class Report:
    """How a sheet was read. `used` gives each field's heading."""

    file: str
    source: str
    used: dict[str, str]
    ignored: list[str]
    is_mapped: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass
class Export:
    report: Report
    orders: list[Order] = field(default_factory=list)
    events: list[tuple[str, TrackingEvent]] = field(default_factory=list)


def read(path: Path, reading: Reading) -> list[Export]:
    """Read each sheet that holds orders or events. A workbook's other sheets are only reported."""
    exports, errors = [], []
    for sheet, layout in _sheets(path, reading):
        try:
            exports.append(_read(sheet, layout, reading))
        except MappingError as error:
            errors.append(error)
            exports.append(Export(Report(sheet.name, "nothing to import", {}, sheet.headings)))
    if len(errors) == len(exports):
        raise errors[0] if errors else UsageError(f"{path} is empty. Export it again.")
    return exports


def holds_orders(path: Path) -> bool:
    """Tell whether a text file is an export, which must never pass for a policy."""
    return any(
        layout is not PLAIN
        or {"order_id", "customer_id", "tracking_id"} & {*layout.match(sheet.headings)}
        for sheet, layout in _sheets(path, Reading())
    )


def propose_mapping(path: Path) -> str:
    for sheet, layout in _sheets(path, Reading()):
        known = layout.match(sheet.headings)
        return mapping.as_toml(
            sheet, known, mapping.propose(sheet, known) if layout is PLAIN else {}
        )
    raise UsageError(f"{path} is empty. Export it again.")


def _sheets(path: Path, reading: Reading) -> Iterator[tuple[Sheet, Layout]]:
    if path.suffix.lower() not in sheets.JSON_SUFFIXES:
        for sheet in sheets.read_tables(path, partial(_score, reading.columns)):
            layout = next(layout for layout in _TABLES if layout.fits(sheet.headings))
            yield woocommerce.lengthened(sheet) if layout is woocommerce.WIDE else sheet, layout
    elif records := sheets.read_json(path):
        platform = next((p for p in (shopify, woocommerce) if p.is_order(records[0])), None)
        rows = []
        for number, record in enumerate(records, 1):
            try:
                rows += [
                    (number, r) for r in (platform.rows if platform else sheets.item_rows)(record)
                ]
            except (LookupError, TypeError, AttributeError, ArithmeticError, ValueError) as error:
                raise UsageError(
                    f"{path}, record {number} is not an order as the API gives it "
                    f"({brief(repr(error), 80)}). Export it again, with all its fields."
                ) from None
        yield sheets.as_sheet(str(path), rows), platform.API if platform else PLAIN


def _score(mapped: Mapping[str, str], cells: Sequence[str]) -> int:
    """Rate a row as the headings: those that are known, and then any that hold no figure."""
    known = max(len(layout.match(cells)) for layout in (*_TABLES, EVENTS))
    known += len(set(cells) & set(filter(None, mapped.values())))
    return 2 * known + len({c for c in cells if c and not any(map(str.isdigit, c))})


def _read(sheet: Sheet, layout: Layout, reading: Reading) -> Export:
    mapped = _mapped(sheet, reading.columns)
    found = {n: h for n, h in layout.match(sheet.headings).items() if h not in mapped.values()}
    used = {name: heading for name, heading in (found | mapped).items() if heading}
    events = EVENTS.match(sheet.headings)
    has_items = not used.keys().isdisjoint(("item", "price", "line_total"))
    if {"tracking_id", "at", "event"} <= events.keys() and not has_items:
        return _events(sheet, events, reading)
    proposed = mapping.propose(sheet, {**mapped, **used}) if layout is PLAIN else {}
    absent = [n for n in REQUIRED if n not in used and not (n == "price" and "line_total" in used)]
    if layout is not PLAIN and used.keys().isdisjoint(("quantity", "net_quantity")):
        absent.append("quantity")
    if absent or "quantity" in proposed:
        raise _unmapped(sheet, absent or ["quantity"], used, proposed)

    unsure = {f"unsure {n}": heading for n, heading in proposed.items() if n in mapping.NUMBERS}
    reader = OrderReader(Columns(sheet, used | unsure, reading), layout, unsure)
    orders = list(reader.orders())
    report = Report(sheet.name, layout.name, used, _ignored(sheet, used), bool(mapped))
    report.notes = list(_notes(reader, used, orders))
    return Export(report, orders)


def _mapped(sheet: Sheet, columns: Mapping[str, str]) -> dict[str, str]:
    """Return the owner's mapping as this sheet spells it, or nothing if it is for another."""
    spelt = {key(heading): heading for heading in sheet.headings}
    named = [heading for heading in columns.values() if heading]
    absent = [heading for heading in named if key(heading) not in spelt]
    if absent and 2 * len(absent) >= len(named):
        return {}
    if absent:
        raise UsageError(f"{sheet.name} has no column {absent[0]!r}. Correct the mapping.")
    return {name: heading and spelt[key(heading)] for name, heading in columns.items()}


def _unmapped(
    sheet: Sheet, absent: list[str], used: Mapping[str, str], proposed: Mapping[str, str]
) -> MappingError:
    likely = {*used, *proposed}
    if "order_total" in likely and not likely & {"price", "line_total"}:
        return MappingError(f"{sheet.name} {_NO_ITEMS}")
    guesses = "".join(f"\n  {name} = {heading!r}" for name, heading in proposed.items())
    return MappingError(
        f"{sheet.name} has no column {', '.join(absent)}. "
        f"Its headings read: {brief(', '.join(sheet.headings), 300)}."
        + (f" They may mean:{guesses}\n" if guesses else " ")
        + "Write a mapping with --save-mapping FILE, check it, and import with --mapping FILE."
    )


def _notes(reader: OrderReader, used: Mapping[str, str], orders: list[Order]) -> Iterator[str]:
    if used.keys().isdisjoint(("quantity", "net_quantity")):
        yield "There is no quantity, so each row counts as one unit."
    if not any(total is not None for total in reader.numbers.get("order_total", [])):
        yield "There is no order total, so refunds follow the items' prices unchecked."
    if not all(order.currency for order in orders):
        yield "There is no currency. Give it with --currency."
    for heading in reader.unsure.values():
        yield f"{heading!r} looks like money and is not read. Map it with --save-mapping FILE."
    if ids := reader.left_out:
        named = f"{count(len(ids), 'order')} ({brief(', '.join(ids), 200)})"
        yield f"Left out {named}: drafts, or with no customer or no items."
    if doubted := [order for order in orders if order.doubt]:
        examples = " ".join(f"{order.id}: {order.doubt}." for order in doubted[:3])
        yield f"A person will decide the refunds of {count(len(doubted), 'order')}. {examples}"


def _ignored(sheet: Sheet, used: Mapping[str, str]) -> list[str]:
    """List the unused headings. A JSON object of which nothing is used is named once."""
    paths = [heading.split(".") for heading in used.values()]
    reached = {".".join(path[:depth]) for path in paths for depth in range(1, len(path) + 1)}
    names = []
    for heading in sheet.headings:
        path = [heading] if " " in heading else heading.split(".")
        prefixes = (".".join(path[:depth]) for depth in range(1, len(path) + 1))
        names.append(next((prefix for prefix in prefixes if prefix not in reached), ""))
    return list(dict.fromkeys(filter(None, names)))


def _events(sheet: Sheet, used: dict[str, str], reading: Reading) -> Export:
    columns = Columns(sheet, used, reading)
    export = Export(Report(sheet.name, EVENTS.name, used, _ignored(sheet, used)))
    cells = columns.ids("tracking_id"), columns.dates("at")["at"], columns.texts("event")
    rows = zip(*cells, columns.texts("location"), strict=True)
    for row, (number, at, event, place) in enumerate(rows):
        if not (number and at and event):
            raise columns.missing(row, "date" if not at else "event" if number else "tracking_id")
        export.events.append((number, TrackingEvent(at=at, description=event, location=place)))
    return export
