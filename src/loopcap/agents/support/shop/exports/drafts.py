"""An order as its export states it, before the sums are checked."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from loopcap.agents.support.shop.money import ZERO, minor_unit
from loopcap.agents.support.shop.orders import Parcel


@dataclass(slots=True)
class Line:
    name: str
    quantity: int
    price: Decimal
    net: Decimal  # for the whole line, after its own discount
    tax: Decimal | None = None
    is_taxable: bool = True
    returned: int = 0
    stage: str = ""  # as the shop spells it


@dataclass(slots=True)
class Draft:
    """`amounts` and `texts` hold the order's own cells that are filled in, by field."""

    id: str
    amounts: dict[str, Decimal]
    texts: dict[str, str]
    dates: dict[str, datetime]
    lines: list[Line]
    parcels: tuple[Parcel, ...]
    status: str
    payment: str = "paid"
    has_rounded_prices: bool = False
    doubts: list[str] = field(default_factory=list)

    @property
    def goods(self) -> Decimal:
        return sum((line.net for line in self.lines), ZERO)

    @property
    def unit(self) -> Decimal:
        figures = [self.amounts.get("order_total", ZERO), *(line.net for line in self.lines)]
        return minor_unit(self.texts.get("currency", ""), figures)

    def amount(self, name: str) -> Decimal:
        return self.amounts.get(name, ZERO)
