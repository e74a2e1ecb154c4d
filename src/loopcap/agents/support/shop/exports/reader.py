"""Turning typed columns into orders."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal

from loopcap.agents.support.shop.exports import layouts, statuses, sums
from loopcap.agents.support.shop.exports.columns import Columns
from loopcap.agents.support.shop.exports.drafts import Draft, Line
from loopcap.agents.support.shop.exports.layouts import COUNTS, LINE_MONEY, ORDER_MONEY, Layout
from loopcap.agents.support.shop.exports.sheets import key
from loopcap.agents.support.shop.money import MAX_PLACES, ZERO
from loopcap.agents.support.shop.orders import (
    CLOSED,
    SENT,
    UNSENT,
    Item,
    Order,
    Parcel,
    Status,
    merged,
)
from loopcap.errors import UsageError
from loopcap.files.amounts import currency_of
from loopcap.text import brief

MAX_QUANTITY = 10**6
MAX_AMOUNT = 10**12
_COUNTS = (*COUNTS, *layouts.EXTRA_COUNTS)
_ORDER_MONEY = (*ORDER_MONEY, *layouts.EXTRA_MONEY)
_SIGNED = ("order_fees", "outstanding")
_DEDUCTIONS = ("line_discount", "order_discount", "order_refunded", "shipping_refunded")


class OrderReader:
    """Reads a sheet's orders. `unsure` names the unmapped columns that look like money."""

    def __init__(self, columns: Columns, layout: Layout, unsure: Mapping[str, str]) -> None:
        self.columns, self.layout, self.unsure = columns, layout, unsure
        self.is_platform = layout is not layouts.PLAIN
        self.left_out: list[str] = []
        self.words = statuses.vocabulary({**layout.statuses, **columns.reading.statuses})
        self.dates = columns.dates(*layouts.DATES)
        self.numbers = columns.amounts(*_COUNTS, *LINE_MONEY, *_ORDER_MONEY, *unsure)
        for name, values in self.numbers.items():
            values[:] = [
                v if v is None else self._checked(name, r, v) for r, v in enumerate(values)
            ]
        self.ids = {name: columns.ids(name) for name in ("customer_id", "carrier", "tracking_id")}
        self.texts = {
            name: columns.texts(name) for name in ("item", "status", "line_status", "taxable")
        }
        prices = columns.texts("price" if "price" in columns.cells else "line_total")
        signs = {price: currency_of(price) for price in set(prices)}
        pairs = zip(columns.texts("currency"), prices, strict=True)
        self.currencies = [code.upper() or signs[price] for code, price in pairs]

    def orders(self) -> Iterator[Order]:
        rows_of: dict[str, list[int]] = defaultdict(list)
        for row, order_id in enumerate(self.columns.ids("order_id")):
            if not order_id:
                raise self.columns.missing(row, "order_id")
            rows_of[order_id].append(row)
        unknown: dict[str, int] = {}
        for order_id, rows in rows_of.items():
            draft = self._draft(order_id, rows)
            self.layout.adjust(draft)
            customer = self.columns.agreed(rows, "customer_id", self.ids["customer_id"]) or ""
            said = [line.stage or draft.status for line in draft.lines]
            # A platform also exports sales at a till, which no customer can write in about.
            if self.is_platform and (customer in ("", "0") or not said):
                self.left_out.append(order_id)
            elif not (customer and draft.status and "placed_at" in draft.dates):
                absent = (
                    "customer_id" if not customer else "placed_at" if draft.status else "status"
                )
                raise self.columns.missing(rows[0], absent)
            elif strange := [word for word in said if key(word) not in self.words]:
                for word in strange:
                    unknown.setdefault(word, rows[said.index(word)])
            else:
                customer = customer.lower() if self.is_platform else customer
                yield _order(draft, customer, [self.words[key(word)] for word in said])
        if unknown:
            words = list(unknown)
            raise UsageError(
                f"{self.columns.where(unknown[words[0]])}: unknown status "
                f"{', '.join(repr(brief(word, 40)) for word in words[:20])}. Map each to one of "
                f"{', '.join(statuses.STATUSES)}, "
                f"as in --status {brief(words[0], 40) + '=shipped'!r}."
            )

    def _draft(self, order_id: str, rows: list[int]) -> Draft:
        columns, names = self.columns, self.texts["item"]
        amounts = {
            n: columns.agreed(rows, n, self.numbers[n]) for n in _ORDER_MONEY if n in self.numbers
        }
        texts = {n: next((c[r] for r in rows if c[r]), "") for n, c in columns.cells.items()}
        texts["currency"] = (
            columns.agreed(rows, "currency", self.currencies) or columns.reading.currency
        )
        dates = {
            name: min(found) if name == "placed_at" else max(found)
            for name, column in self.dates.items()
            if (found := [date for row in rows if (date := column[row])])
        }
        labels = dict.fromkeys((self.ids["carrier"][r], self.ids["tracking_id"][r]) for r in rows)
        draft = Draft(
            id=order_id,
            amounts={name: amount for name, amount in amounts.items() if amount is not None},
            texts=texts,
            dates=dates,
            lines=[],
            parcels=tuple(Parcel(carrier=c, tracking_id=n) for c, n in labels if c or n),
            status=texts.get("status", ""),
            payment=texts.get("payment_status") or "paid",
            has_rounded_prices="net_quantity" in texts or "gross_subtotal" in texts,
        )
        if self.is_platform:  # A row may be there only for a parcel, or for an empty order.
            prices = columns.texts("price"), columns.texts("line_total")
            rows = [row for row in rows if any(cells[row] for cells in (names, *prices))]
        draft.lines = [self._line(row, draft) for row in rows]
        self._check_unsure(draft, rows)
        return draft

    def _line(self, row: int, draft: Draft) -> Line:
        cell = {
            name: self.numbers[name][row]
            for name in (*_COUNTS, *LINE_MONEY)
            if name in self.numbers
        }
        if not (name := self.texts["item"][row]):
            raise self.columns.missing(row, "item")
        count, left = cell.get("quantity"), cell.get("net_quantity")
        if count is None and left is None and ("quantity" in cell or "net_quantity" in cell):
            draft.doubts.append(f"the quantity of {name} is blank")
        quantity = int(count or left or 1)
        returned = int(cell.get("returned_quantity") or 0) if left is None else quantity - int(left)
        price, net = cell.get("price"), cell.get("line_total")
        if price is None:
            if net is None:
                raise self.columns.missing(row, "price")
            price = round(
                (net + (cell.get("line_discount") or 0)) / quantity,
                max(2, -int(net.as_tuple().exponent)),
            )
        if net is None:
            net = price * quantity - (cell.get("line_discount") or 0)
        if net < 0 or not 0 <= returned <= quantity:
            draft.doubts.append(f"more is taken off {name} than was bought")
        stage = self.texts["line_status" if self.is_platform else "status"][row]
        is_taxable = self.texts["taxable"][row].lower() != "false"
        return Line(
            name,
            quantity,
            price,
            max(net, ZERO),
            cell.get("line_tax"),
            is_taxable,
            max(returned, 0),
            stage,
        )

    def _check_unsure(self, draft: Draft, rows: list[int]) -> None:
        """Doubt an order if a column that is not mapped could change its refund."""
        for name, heading in self.unsure.items():
            cells = self.numbers[name]
            goods = draft.goods
            for row, line in zip(rows, draft.lines, strict=True):
                harmless = (line.net, goods) if name.endswith("total") else ()
                if cells[row] and cells[row] not in harmless:
                    draft.doubts.append(f"the column {heading!r} is not mapped")

    def _checked(self, name: str, row: int, value: Decimal) -> Decimal:
        if name in _COUNTS:
            least = int(name == "quantity")
            if not (least <= value <= MAX_QUANTITY and value % 1 == 0):
                problem = (
                    f"is not a quantity. Give a whole number from {least} to {MAX_QUANTITY:,}."
                )
                raise self.columns.bad(row, name, problem)
            return value
        if name in self.unsure:
            return value
        value = abs(value) if name in _DEDUCTIONS else value
        if abs(value) > MAX_AMOUNT or (value < 0 and name not in _SIGNED):
            noun = "a price" if name == "price" else f"a possible {name}"
            raise self.columns.bad(row, name, f"is not {noun}. Give from 0 to {MAX_AMOUNT:,}.")
        cents = round(value, 2)
        return cents if cents == value else round(value, MAX_PLACES).normalize()


def _order(draft: Draft, customer_id: str, stages: list[Status]) -> Order:
    overall = statuses.overall(stages)
    status = "cancelled" if "cancelled_at" in draft.dates else overall
    unsettled = [line.net for line in draft.lines], ZERO, draft.amounts.get("order_total")
    costs, shipping, total = sums.settle(draft) or unsettled
    payment, refunded = key(draft.payment), draft.amount("order_refunded")
    if payment == "refunded":
        refunded = refunded or total or draft.goods
        status = "cancelled" if status in ("cancelled", *UNSENT) else "returned"
    elif payment not in ("paid", *statuses.UNPAID) and not (
        payment == "partiallyrefunded" and refunded
    ):
        draft.doubts.append(f"its payment is {brief(draft.payment, 40)!r}")
    items = [
        Item(
            name=line.name,
            price=line.price,
            quantity=line.quantity,
            returned=line.quantity if stage in CLOSED and stage != overall else line.returned,
            paid=None if cost == line.price * line.quantity else cost,
            unsent=status in SENT and stage in UNSENT,
        )
        for line, stage, cost in zip(draft.lines, stages, costs, strict=True)
    ]
    return Order(
        id=draft.id,
        customer_id=customer_id,
        status=status,
        placed_at=draft.dates["placed_at"],
        shipped_at=draft.dates.get("shipped_at"),
        delivered_at=draft.dates.get("delivered_at"),
        items=merged(items),
        parcels=draft.parcels,
        currency=draft.texts["currency"],
        shipping=shipping,
        total=None if total == sum(costs, shipping) else total,
        is_paid=payment not in statuses.UNPAID,
        refunded=refunded,
        shipping_refunded=draft.amount("shipping_refunded"),
        doubt="; ".join(list(dict.fromkeys(draft.doubts))[:3]),
    )
