"""Whether the user gave a value that a call holds in other words: "an hour" as 60, or "Friday".

Shown a value, a small model agrees that it was given. So it reads the request without the call,
and code compares.
"""

import json
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from loopcap.models.local import recap
from loopcap.models.local.request import Tool
from loopcap.models.local.scripts import primers, signatures
from loopcap.models.local.scripts.amounts import is_same_amount, stated
from loopcap.models.local.scripts.known import is_new
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief

DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TAKES_DATES = re.compile(r"(?i)(?<![a-z])date|yyyy")
_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


class _Figures(NamedTuple):
    days: list[str]
    times: list[str]
    numbers: list[str]


class Givens:
    def __init__(self, task: Task) -> None:
        self._task, self._request = task, task.request

    def has(self, tool: Tool, name: str, value: Any) -> bool:
        if not isinstance(value, str):
            own = "" if self._figures.days else recap.asked(self._request)
            said = stated(" ".join([*self._figures.numbers, own]))
            return any(is_same_amount(figure, abs(value)) for figure in said)
        if value[:1].isdigit():
            is_time = ":" in value and not value.endswith(("T00:00", "T00:00:00"))
            figures = self._figures
            other = figures.days if DAY.match(value) else figures.days or figures.numbers
            return bool(figures.times if is_time else other)
        if not any(is_new(word, [self._task.wanted]) for word in value.split("_")):
            return True
        if not (choices := signatures.choices(tool, name)):
            return self._filled_in(tool, name, 0) != "missing"
        # Faced with a choice that must be made, it would rather make one.
        field = f"{name} ({brief(', '.join(map(str, choices)), 200)})"
        doubt = 2 * (name in signatures.required(tool))
        return self._filled_in(tool, field, doubt) == value.casefold()

    def speaks_of(self, tool: Tool, name: str) -> bool:
        """Whether the request says in any way what a parameter should be."""
        return self._filled_in(tool, name, 0) != "missing"

    @cached_property
    def calendar(self) -> str:
        """Say which date each of the request's days is. The model cannot count on from today."""
        if not _TAKES_DATES.search(json.dumps(self._request.allowed)):
            return ""
        days = self._figures.days
        dated = [f"{day} is {on}" for day in days if (on := date_of(day, self._today))]
        return f" ({', '.join(dated)})" if dated else ""

    @cached_property
    def _today(self) -> date:
        """The day that the instructions say it is, in whatever words, or else the clock's."""
        text = self._request.instructions
        if re.search(r"\d{4}", text):
            said = self._task.read(primers.TODAY, f"Text: {brief(text, 1500)}\nToday:").strip()
            with suppress(ValueError):
                return date.fromisoformat(said if said[:4] in text else "")
        return date.today()

    @cached_property
    def _figures(self) -> _Figures:
        asked = f"{recap.request_lines(self._request)}\nDays:"
        listed = self._task.read(primers.FIGURES, asked, stop="\n\n")
        lines = [*f":{listed}".split("\n"), "", ""]
        return _Figures(*(_entries(line.partition(":")[2]) for line in lines[:3]))

    def _filled_in(self, tool: Tool, field: str, doubt: int) -> str:
        form = f"{recap.request_lines(self._request)}\nForm: {tool['name']}\n{field}:"
        bias = [[" missing", doubt]] * bool(doubt)
        return self._task.read(primers.NAMING, form, logit_bias=bias).strip().casefold()


def _entries(line: str) -> list[str]:
    return [entry for entry in map(str.strip, line.split(";")) if entry not in ("", "none")]


def date_of(day: str, today: date) -> date | None:
    """Return the next such weekday, or the nearest such day of the year."""
    if day.lower() in _NEAR_DAYS:
        return today + timedelta(_NEAR_DAYS[day.lower()])
    month = re.search(r"(?<![a-z])[A-Z][a-z]{2}(?!\w*day)", day)
    number = re.search(r"\b\d\d?(?!\d)", day)
    found = [on for ahead in range(1, 8) if f"{(on := today + timedelta(ahead)):%A}" == day]
    if month and number and not re.search(r"\d{4}", day):
        for year in range(today.year - 1, today.year + 2):
            with suppress(ValueError):
                found.append(datetime.strptime(f"{month[0]} {number[0]} {year}", "%b %d %Y").date())
    return min(found, key=lambda each: abs(each - today), default=None)
