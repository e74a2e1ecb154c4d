"""Exact arithmetic on text, with its own small parser and no `eval`."""

import decimal
import math
import re
from decimal import Decimal
from fractions import Fraction

from loopcap.agents.docs.figures import CURRENCY, DIGITS, SCALES
from loopcap.errors import UsageError
from loopcap.text import brief

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100
MAX_DIGITS = 1000
PRECISION = 28  # Significant digits of a result that has no exact decimal form.

_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_SIGNS = str.maketrans("\u2212\u2013\u00d7\u00f7\u00b7", "--*/*")
_NUMBER = rf"(?:{CURRENCY} ?)?(?P<digits>(?:{DIGITS})(?:[eE][-+]?[0-9]+)?) ?[€£]?"
_PLAIN = re.compile(_NUMBER, re.ASCII)
_BRACKETED = re.compile(rf"(?:{CURRENCY} ?)?\({_NUMBER}%?\)", re.ASCII)
_SUFFIX = re.compile(rf"\s*(?:({'|'.join(SCALES)})\b|%(?!\s*[\d.($€£]))", re.IGNORECASE)


def calc(expression: str) -> Decimal:
    """Work out `+ - * / // % **` and brackets exactly. Anything else raises ValueError.

    Figures may be written as documents write them: `1,024`, `$5`, `15%`, `2 million`, and
    `(3.2)` for a negative amount.
    """
    if not isinstance(expression, str) or len(expression) > MAX_CHARACTERS:
        raise UsageError(f"An expression is text of at most {MAX_CHARACTERS:,} characters.")
    try:
        return _to_decimal(_Parser(expression.translate(_SIGNS).strip()).whole())
    except ZeroDivisionError:
        raise UsageError(f"{brief(expression, 60)!r} divides by zero.") from None


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at, self.depth = text, 0, 0

    def whole(self) -> Fraction:
        value = self.sum()
        if self.at < len(self.text):
            raise self.unexpected("an operator")
        return value

    def sum(self) -> Fraction:
        value = self.product()
        while sign := self.take("+", "-"):
            value = _bounded(value + self.product() if sign == "+" else value - self.product())
        return value

    def product(self) -> Fraction:
        value = self.factor()
        while sign := self.take("*", "//", "/", "%"):
            other = self.factor()
            if sign in "*/":
                value = _bounded(value * other if sign == "*" else value / other)
            else:
                value = _bounded(Fraction(value // other) if sign == "//" else value % other)
        return value

    def factor(self) -> Fraction:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise UsageError(f"The expression nests more than {MAX_DEPTH} deep. Simplify it.")
        if sign := self.take("+", "-"):
            value = self.factor() if sign == "+" else -self.factor()
        else:
            value = self.operand()
            if self.take("**", "^"):
                value = _power(value, self.factor())
        self.depth -= 1
        return value

    def operand(self) -> Fraction:
        found = _BRACKETED.match(self.text, self.at)
        # 2 * (3) is six. Brackets mean a loss only around a figure that is written as in accounts.
        if found and (found[0] == self.text or not found[0][1:-1].isdigit()):
            value = -_number(found["digits"]) / (100 if "%" in found[0] else 1)
            self.at = found.end()
        elif found := _PLAIN.match(self.text, self.at):
            value, self.at = _number(found["digits"]), found.end()
        elif self.take("("):
            value = self.sum()
            if not self.take(")"):
                raise self.unexpected("a closing bracket")
        else:
            raise self.unexpected("a number")
        if suffix := _SUFFIX.match(self.text, self.at):
            self.at = suffix.end()
            value = value * 10 ** SCALES[suffix[1].lower()] if suffix[1] else value / 100
        return _bounded(value)

    def take(self, *signs: str) -> str:
        while self.at < len(self.text) and self.text[self.at].isspace():
            self.at += 1
        sign = next((sign for sign in signs if self.text.startswith(sign, self.at)), "")
        self.at += len(sign)
        return sign

    def unexpected(self, wanted: str) -> UsageError:
        rest = self.text[self.at :]
        where = f"at {brief(rest, 30)!r}" if rest else "at the end"
        return UsageError(
            f"That is not arithmetic: expected {wanted} {where}. Use numbers, + - * / ** and ( )."
        )


def _number(digits: str) -> Fraction:
    mantissa, _, exponent = digits.replace(",", "").lower().partition("e")
    if len(mantissa) > MAX_DIGITS or len(exponent) > 5 or abs(int(exponent or 0)) > MAX_DIGITS:
        raise _too_large()
    return Fraction(mantissa) * Fraction(10) ** int(exponent or 0)


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator == 1:
        bits = math.log2(max(abs(base.numerator), base.denominator))
        if Fraction(bits) * abs(exponent) <= _MAX_BITS:
            return _bounded(base**exponent.numerator)
    elif base < 0:
        raise UsageError("A negative number has no fractional power. Check the signs.")
    # Roots, and long runs of compound interest, have no short exact form.
    traps = [decimal.Overflow, decimal.Underflow, decimal.InvalidOperation]
    limits = decimal.Context(PRECISION + 12, Emax=MAX_DIGITS, Emin=-MAX_DIGITS, traps=traps)
    with decimal.localcontext(limits) as context:
        try:
            x, y = (Decimal(part.numerator) / part.denominator for part in (base, exponent))
            result = x**y
            if not result.is_finite():
                raise ZeroDivisionError
            context.prec = PRECISION
            return _bounded(Fraction(+result))
        except decimal.DecimalException:
            raise _too_large() from None


def _bounded(value: Fraction) -> Fraction:
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > _MAX_BITS:
        raise _too_large()
    return value


def _too_large() -> UsageError:
    return UsageError(f"A number would have more than {MAX_DIGITS:,} digits. Use smaller ones.")


def _to_decimal(value: Fraction) -> Decimal:
    ends = pow(10, _MAX_BITS, value.denominator) == 0
    whole_digits = len(str(abs(int(value))))
    digits = 2 * _MAX_BITS if ends else max(PRECISION, whole_digits + 6)
    return decimal.Context(prec=digits).divide(value.numerator, value.denominator)
