"""Numbers as documents write them: 1,024 and $5, (3.2) in accounts, "six", "175 billion"."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩])"
DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
YEAR = re.compile(r"(?<![\d,.$])(?:1\d{3}|20\d\d|2100)(?!\d|[,.]\d{3}\b|\.\d)")
NOTE_MARKS = re.compile(r"(?<=\S)(?: ?\[[^\[\]]{1,9}\]|[¹²³⁴-⁹⁰†‡*])+$")

_SHORT_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion"}
_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
SPELLED = {word: n for n, word in enumerate(_ONES.split())}
SPELLED |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_SCALE = "|".join(SCALES)
_IN_PROSE = re.compile(
    # Not the 3 of GPT-3, of H2O or of version 1.2.3.
    r"(?<![\w.])(?<![^\W\d][-\u2010\u2011])"
    rf"(?:(?P<minus>(?<![\w%)])[-\u2212])?(?P<currency>{CURRENCY} ?)?(?P<open>(?<=[$€£ ])\()?"
    r"(?P<digits>\d{1,3}(?:[\u00a0\u202f]\d{3})+\b|\d+,\d\d?(?!\d)|" + DIGITS + r")(?(open)\))"
    r"(?!\.?\d|,\d{3}|D\b|s\b|st\b|nd\b|rd\b|th\b)(?P<short>(?:bn|mn|[kKmMB])\b)?"
    rf"|(?P<words>(?i:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{'|'.join(_ONES.split()[1:10])}))?"
    rf"|{'|'.join(_ONES.split())}))\b)"
    rf"(?:\s(?P<scale>{_SCALE})\b)?(?P<percent> ?%| per ?cent\b)?"
)
_IN_CELL = re.compile(
    rf"(?P<lead>(?:[-+(\u2212\u2013 ']|{CURRENCY}|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR))*)"
    rf"(?P<digits>\d{{1,3}}(?:[ '\u00a0\u202f]\d{{3}})+(?:\.\d+)?|\d\d?(?:,\d\d)+,\d{{3}}(?:\.\d+)?"
    rf"|(?:{DIGITS})(?:[eE][-+]?\d\d?)?)(?P<short>(?:bn|mn|[kKmMB])\b)?(?: (?P<scale>{_SCALE}))?"
    rf"(?P<tail>(?:[-%) \u00a0]|{CURRENCY})*)(?:[A-Za-z/]{{1,10}})? ?(?:\(\w\)|\*)*"
)
_DAY = re.compile(
    rf"(?<![\d,.])\d\d? {MONTH}|{MONTH}\.? \d\d?(?!\d)|(?<=\d{{4}})-\d\d-\d\d"
    r"|\b\d\d?[/.]\d\d?[/.](?=\d{4})|\[\d+\]"
)
_COUNTED = re.compile(
    r" (?!(?:was|is|has|as|its|this|versus|plus|sales|results|earnings)\b)"
    r"(?:[a-z]+s|people|men|feet|staff|[kcm]?m|k?g|ft|[KMGT]i?B|[kMG]?(?:W|Hz))\b"
)
_DATED = re.compile(rf"(?i)(?:\b(?:in|since|until|during|the|its|fiscal|year|{MONTH})|\d,) $")


class Figure(NamedTuple):
    number: Decimal
    scale: str
    kind: str  # year, money, percent or plain
    start: int
    end: int

    @property
    def value(self) -> str:
        """The figure as `calc` reads it. A percentage is its number of points."""
        return f"{self.number:f} {self.scale}".strip()


def figures(text: str) -> Iterator[Figure]:
    """The quantities and years in prose, leaving out days of the month and parts of names."""
    days = {at for day in _DAY.finditer(text) for at in range(*day.span())}
    for found in _IN_PROSE.finditer(text):
        if found.start() in days or len(found[0]) > 60:
            continue
        digits = found["digits"]
        if digits:
            number = Decimal(re.sub(r"[,\s]", "", re.sub(r",(?=\d\d?$)", ".", digits)))
        else:
            number = Decimal(sum(SPELLED[w] for w in re.split("[- ]", found["words"].casefold())))
        if found["minus"] or (found["open"] and found["currency"]):
            number = number.copy_negate()
        scale = _scale(found, money=bool(found["currency"]))
        kind = "money" if found["currency"] else "percent" if found["percent"] else "plain"
        if kind == "plain" and digits and not scale and number > 0 and YEAR.fullmatch(digits):
            kind = "plain" if _counts(text, *found.span()) else "year"
        yield Figure(number, scale, kind, found.start(), found.end())


def _counts(text: str, start: int, end: int) -> bool:
    """Whether four digits are a quantity, as in "1024 bytes" but not in "in 2024 sales rose"."""
    return bool(_COUNTED.match(text, end)) and not _DATED.search(text[max(0, start - 12) : start])


def cell_figure(text: str) -> Figure | None:
    """The figure that fills a table cell. Brackets make it negative, as in accounts."""
    if len(text) > 50 or not (found := _IN_CELL.fullmatch(text := NOTE_MARKS.sub("", text))):
        return None
    number = Decimal(re.sub(r"[,'\s]", "", found["digits"]))
    if re.search(r"[-(\u2212\u2013]", found["lead"]) or found["tail"].strip() == "-":
        number = number.copy_negate()
    money = bool(re.search(f"{CURRENCY}|[A-Z]", found["lead"] + found["tail"]))
    kind = "percent" if "%" in text else "money" if money else "plain"
    kind = "year" if YEAR.fullmatch(text) else kind
    return Figure(number, _scale(found, money), kind, 0, len(text))


def _scale(found: re.Match[str], money: bool) -> str:
    short = found["short"] or ""
    if short == "m" and not money:  # Metres.
        return ""
    return found["scale"] or _SHORT_SCALES.get(short.lower(), "")
