"""Sharing an order's discount and tax among its lines, and checking them against its total."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from loopcap.agents.support.shop.exports.drafts import Draft
from loopcap.agents.support.shop.money import ZERO, share


class Bill(NamedTuple):
    """One reading of an order's figures. `tax` is only what comes on top of the prices."""

    goods: Decimal
    shipping: Decimal
    fees: Decimal
    tax: Decimal

    @property
    def total(self) -> Decimal:
        return self.goods + self.shipping + self.fees + self.tax


def settle(draft: Draft) -> tuple[list[Decimal], Decimal, Decimal] | None:
    """Return what each line cost, what shipping cost, and the total, or add to the doubts."""
    bills, unit = list(dict.fromkeys(_readings(draft))), draft.unit
    if (total := draft.amounts.get("order_total")) is None:
        has_own_discounts = any(line.net != line.price * line.quantity for line in draft.lines)
        if not bills or bills[0].tax or (has_own_discounts and draft.amount("order_discount")):
            draft.doubts.append("without a total, its tax or discount could be counted twice")
            return None
        total = bills[0].total
    rounded = sum(line.quantity for line in draft.lines) // 2 * draft.has_rounded_prices
    bill = min(bills, key=lambda bill: abs(bill.total - total), default=None)
    if bill is None or abs(bill.total - total) > unit * (len(draft.lines) + rounded):
        stated = f"a total of {total}" + (f", not {bills[0].total}" if bills else "")
        draft.doubts.append(f"its items, discount, shipping and tax do not add up: it has {stated}")
        return None

    nets = [line.net for line in draft.lines]
    if bill.goods == draft.goods == total - bill.shipping - bill.fees and not bill.tax:
        return nets, bill.shipping, total
    nets = share(bill.goods, nets, unit)
    taxes = _taxes(draft, nets, bill.tax)
    other_tax = max(ZERO, bill.tax - sum(taxes))
    shipping = bill.shipping + (other_tax if bill.shipping else ZERO)
    if "shipping_tax" in draft.amounts:  # What is left of the tax was on the fees.
        shipping = bill.shipping + min(other_tax, draft.amount("shipping_tax"))
    # The total has the last word on rounding.
    goods = max(ZERO, total - bill.shipping - bill.fees - other_tax)
    costs = share(goods, [net + tax for net, tax in zip(nets, taxes, strict=True)], unit)
    return costs, shipping, total


def _readings(draft: Draft) -> Iterator[Bill]:
    """Yield the ways in which shops state the same sale, the usual first."""
    goods, fees, shipping = draft.goods, draft.amount("order_fees"), draft.amount("order_shipping")
    discount = draft.amount("order_discount")
    in_lines = sum(line.price * line.quantity for line in draft.lines) - goods
    tax = draft.amounts.get("order_tax")
    if tax is None:
        tax = sum((line.tax or ZERO for line in draft.lines), draft.amount("shipping_tax"))
    # The order's discount may count the lines' own, or be in the prices already.
    for off in (discount - in_lines, discount, ZERO):
        # A discount that the subtotal does not show was on the shipping.
        left = draft.amounts.get("order_subtotal", goods - off)
        off_shipping = off - (goods - left)
        # A negative fee is a discount by another name.
        if left <= goods and 0 <= off_shipping <= shipping and left + min(fees, ZERO) >= 0:
            for on_top in (tax, ZERO):
                yield Bill(left + min(fees, ZERO), shipping - off_shipping, max(fees, ZERO), on_top)


def _taxes(draft: Draft, nets: list[Decimal], tax: Decimal) -> list[Decimal]:
    if tax and any(line.tax is not None for line in draft.lines):
        return [line.tax or ZERO for line in draft.lines]
    taxed = [net * line.is_taxable for net, line in zip(nets, draft.lines, strict=True)]
    on_goods = max(ZERO, tax - draft.amount("shipping_tax")) if any(taxed) else ZERO
    return share(on_goods, taxed, draft.unit)
