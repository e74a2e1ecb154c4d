"""A column of dates in any usual spelling."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from loopcap.extras import MissingExtraError
from loopcap.files.cells import BLANKS, Where, bad_cell, nth_value

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NOT_A_DATE = "is not a date. Write it as YYYY-MM-DD."


def parse_dates(
    values: Sequence[str],
    where: Where = nth_value,
    *,
    day_first: bool | None = None,
    cure: str = "Write the dates as YYYY-MM-DD.",
) -> list[datetime | None]:
    """Read a column. A blank is None, and a time with no zone is taken as UTC.

    One value such as 25/03/2026 settles the order of day and month for all the others.
    `where(index)` names a cell in an error, and `cure` ends the error for an unsettled order.
    """
    known: dict[str, datetime | None] = {}
    others: list[str] = []
    for value in dict.fromkeys(values):
        try:
            if value[4:5] != "-":
                raise ValueError
            known[value] = _zoned(datetime.fromisoformat(value))
        except ValueError:
            others.append(value)
    if day_first is None:
        day_first = _settle_order(others, values, where, cure)
    for value in others:
        try:
            known[value] = None if value.lower() in BLANKS else _zoned(_parse(value, day_first))
        except MissingExtraError:
            raise
        except (ValueError, OverflowError):
            raise bad_cell(where(values.index(value)), value, _NOT_A_DATE) from None
    return [known[value] for value in values]


def _zoned(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _settle_order(distinct: list[str], values: Sequence[str], where: Where, cure: str) -> bool:
    proofs: dict[bool, str] = {}
    doubtful = None
    for value in distinct:
        if found := _DAY_AND_MONTH.search(value[:80]):
            first, second = int(found[1]), int(found[3])
            if (first > 12) != (second > 12):
                proofs.setdefault(first > 12, value)
            elif first != second and first <= 12:
                doubtful = doubtful or value
    if len(proofs) == 2:
        problem = f"has the month first, but {proofs[True]!r} has the day first. Use one order."
        raise bad_cell(where(values.index(proofs[False])), proofs[False], problem)
    if doubtful and not proofs:
        problem = f"could have the day or the month first, and no other date settles it. {cure}"
        raise bad_cell(where(values.index(doubtful)), doubtful, problem)
    return True in proofs


def _parse(value: str, day_first: bool) -> datetime:
    if len(value) > 80:
        raise ValueError
    text = unicodedata.normalize("NFKC", value).strip("' ")
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{13}", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if found := _DAY_AND_MONTH.search(text):
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        year = int(found[4]) + (0 if len(found[4]) == 4 else 2000 if found[4] < "70" else 1900)
        rest = text[: found.start()] + text[found.end() :]
        text = f"{datetime(year, int(month), int(day)).date()}{rest.rstrip()}"
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return _parse_words(text)


def _parse_words(text: str) -> datetime:
    from dateutil import parser

    # dateutil reads "GMT+2" as POSIX does, two hours behind; people mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \([A-Za-z ]+\)$", "", text)
    # A part that is missing would come from the default, so two defaults must agree.
    one, other = (
        parser.parse(text, default=default, tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if one != other:
        raise ValueError
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if offset is None and name and name not in _ZONE_HOURS:
        raise ValueError
    return timezone(timedelta(seconds=offset or _ZONE_HOURS.get(name or "", 0) * 3600))
