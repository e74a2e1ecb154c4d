"""Exact sums in a currency's minor units."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction

ZERO = Decimal()
MAX_PLACES = 8

# ISO 4217's exceptions to two decimal places, and the signs of the commonest.
_PLACES = {
    code: places
    for places, codes in {
        0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF ¥ ₩ ₫",
        3: "BHD IQD JOD KWD LYD OMR TND",
        8: "BTC",
    }.items()
    for code in codes.split()
}


def minor_unit(currency: str, amounts: Iterable[Decimal] = ()) -> Decimal:
    """Return the smallest amount that can be paid, such as 0.01 for USD and 1 for JPY.

    A sign can stand for several currencies, and some shops count fractions of a whole-number
    one. There, the finest digit in `amounts` counts too.
    """
    places = _PLACES.get(currency.upper(), 2)
    if not (places and len(currency) == 3 and currency.isalpha()):
        places = max([places, *(-int(a.normalize().as_tuple().exponent) for a in amounts)])
    return Decimal(1).scaleb(-min(places, MAX_PLACES))


def portion(amount: Decimal, part: int, whole: int, unit: Decimal) -> Decimal:
    """Return part/whole of the amount, rounded down to a unit."""
    return Fraction(amount) * part // (whole * Fraction(unit)) * unit


def share(amount: Decimal, weights: Sequence[Decimal], unit: Decimal) -> list[Decimal]:
    """Split the amount's whole units by weight. The largest remainders get the odd ones."""
    units = Fraction(amount) // Fraction(unit)
    parts = (
        [Fraction(weight) for weight in weights] if any(weights) else [Fraction(1)] * len(weights)
    )
    whole = sum(parts)
    shares = [divmod(units * part, whole) for part in parts]
    odd = units - sum(count for count, _ in shares)
    lucky = set(sorted(range(len(shares)), key=lambda i: -shares[i][1])[:odd])
    return [(count + (i in lucky)) * unit for i, (count, _) in enumerate(shares)]
