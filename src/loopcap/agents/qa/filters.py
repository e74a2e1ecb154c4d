"""A query over the test history, and which runs and tests its filters select."""

import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from loopcap.agents.qa.history import History
from loopcap.agents.qa.names import Names, leaf, words_of
from loopcap.agents.qa.results import seconds
from loopcap.agents.qa.rules import short, traits
from loopcap.errors import UsageError
from loopcap.text import brief, count

Show = Literal[
    "all", "problems", "failing", "failed", "newly_failing", "changed", "skipped",
    "broken", "unsure", "flaky", "fixed", "stable",
]  # fmt: skip
Order = Literal["urgency", "failures", "failure_rate", "slowest", "fastest"]

MOMENTS = "2026-03-01, 03-01, today, yesterday, monday, 24h, 7d, 2w, 5runs or a commit"
_DAY = 86_400
_SPANS = {"h": 3600, "d": _DAY, "w": 7 * _DAY}
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_AGO = re.compile(r"(\d{1,4}) ?(h|hours?|d|days?|w|weeks?|runs?)")


@dataclass(frozen=True)
class Query:
    """What to list, and in what order. An empty filter is not applied."""

    show: Show = "all"
    order: Order = "urgency"
    branch: str = ""
    env: str = ""
    suite: str = ""
    error: str = ""
    since: str = ""
    until: str = ""
    test: str = ""
    exclude: str = ""  # An environment, a suite or a test.

    @property
    def is_timed(self) -> bool:
        return self.order in ("slowest", "fastest")


class FilterError(UsageError):
    """A filter cannot be applied. An answer without it would be to another question."""

    def __init__(self, name: str, value: str, cause: str) -> None:
        super().__init__(f"Cannot apply {name} {brief(value, 80)!r}: {cause}.")


def branch_named(name: str, history: History) -> str:
    """Return the branch of this name, or else the only one that has these words."""
    for same in (str.__eq__, lambda a, b: a.casefold() == b.casefold()):
        if found := [branch for branch in history.branches if same(branch, name)]:
            return found[0]
    found = [b for b in history.branches if f" {words_of(name)} " in f" {words_of(b)} "]
    if len(found) != 1:
        raise FilterError("branch", name, _only(history.branches))
    return found[0]


def envs_named(name: str, history: History) -> list[str]:
    """Return the environment of this name, or else all that have its parts, whole or shortened."""
    envs = sorted(filter(None, history.results))
    if name in envs:
        return [name]
    for split, same in ((traits, str.__eq__), (pieces, is_akin)):
        wanted = split(name)
        found = [e for e in envs if all(any(same(w, p) for p in split(e)) for w in wanted)]
        if wanted and found:
            return found
    raise FilterError("env", name, _only(envs))


def pieces(text: str) -> list[str]:
    """Split text into words and numbers. A version loses its dots, so 3.12 is as in py312."""
    return [p.replace(".", "") for p in re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", text.casefold())]


def is_akin(one: str, other: str) -> bool:
    """Say whether two pieces are the same, or one word shortens the other, as win does windows."""
    shorter, longer = sorted((one, other), key=len)
    return one == other or (len(shorter) > 1 and shorter.isalpha() and longer.startswith(shorter))


def suite_of(test: str) -> str:
    """Return the file, package or class that a test is in, or ""."""
    return test.rpartition(leaf(test))[0].rstrip(" >\u203a:./")


def suite_members(name: str, tests: Collection[str]) -> set[str]:
    """Return the tests whose suite has these words, or whose name does if none has a suite."""
    suites = {test: suite_of(test) for test in tests}
    if not any(suites.values()):
        suites = {test: test for test in tests}
    known = set(suites.values())
    wanted = f" {words_of(name.removesuffix('.py'))} "
    found = {suite for suite in known if suite and wanted in f" {words_of(suite)} "}
    if name in known:
        found = {suite for suite in found if re.match(rf"{re.escape(name)}\b(?!\w)|$", suite)}
        found.add(name)
    if not found and len(stem := wanted.rstrip().removesuffix("s")) > 4:  # payments, or payment
        found = {suite for suite in known if stem in f" {words_of(suite)}"}
    if not found:
        raise FilterError("suite", name, _only(sorted(filter(None, known))))
    return {test for test, suite in suites.items() if suite in found}


def named_tests(name: str, tests: Collection[str]) -> list[str]:
    names = Names(tests)
    found = names.match(name)
    if not found.tests:
        close = " or ".join(map(names.short, found.suggestions))
        raise UsageError(
            f"No test is called {brief(name, 80)}.{close and f' Did you mean {close}?'}"
        )
    return found.tests


def excluded(name: str, history: History, tests: Collection[str]) -> tuple[list[str], set[str]]:
    """Return the environments, or else the tests, that a name leaves out."""
    with suppress(FilterError):
        return envs_named(name, history), set()
    if not Names(tests).is_name(name):
        with suppress(FilterError):
            return [], suite_members(name, tests)
    if found := Names(tests).match(name).tests:
        return [], set(found)
    raise FilterError("exclude", name, "no environment, suite or test has that name")


def mentions(message: str, text: str) -> bool:
    """Say whether an error holds this text, or one of a|b, whatever its case and spacing."""
    held, wanted = ("".join(each.casefold().split()) for each in (message, text))
    return any(part in held for part in wanted.split("|") if part)


def split_at(
    name: Literal["since", "until"], moment: str, history: History, places: Iterable[int]
) -> tuple[set[int], str]:
    """Return those of the runs that come after a moment, and the moment in plain words."""
    runs = {place: history.runs[place] for place in places}
    text = moment.strip().lower()
    ago = _AGO.fullmatch(text)
    if ago and ago[2].startswith("run"):
        builds = list(dict.fromkeys(history.builds[place] for place in sorted(runs, reverse=True)))
        last = set(builds[: int(ago[1])])
        return {p for p in runs if history.builds[p] in last}, f"{count(int(ago[1]), 'run')} ago"
    if (limit := _time(text, ago, whole_day=name == "until")) is not None:
        if not all(run.time for run in runs.values()):
            raise FilterError(name, moment, "the reports have no dates")
        said = datetime.fromtimestamp(limit, UTC).strftime("%Y-%m-%d %H:%M UTC")
        return {place for place, run in runs.items() if (run.time or 0) >= limit}, said
    commits = {run.commit: place for place, run in enumerate(history.runs) if run.commit}
    found = [c for c in commits if c.lower() == text]
    found = found or [c for c in commits if len(text) >= 4 and c.lower().startswith(text)]
    if len(found) != 1:
        raise FilterError(name, moment, f"it is no time or known commit. Write {MOMENTS}")
    return {place for place in runs if place > commits[found[0]]}, f"commit {short(found[0])}"


def _time(text: str, ago: re.Match[str] | None, *, whole_day: bool) -> float | None:
    now = time.time()
    if ago:
        return max(now - int(ago[1]) * _SPANS[ago[2][0]], 0)
    if text in ("today", "yesterday"):
        return (now // _DAY - (text == "yesterday") + whole_day) * _DAY
    today = datetime.fromtimestamp(now, UTC)
    if text in DAYS:
        return (now // _DAY - (today.weekday() - DAYS.index(text)) % 7 + whole_day) * _DAY
    if re.fullmatch(r"\d\d-\d\d", text):  # The latest such day, unless it ends this month.
        is_past = text[:2] <= f"{today:%m}" if whole_day else text <= f"{today:%m-%d}"
        text = f"{today.year - (not is_past)}-{text}"
    with suppress(ValueError):
        if text[4:5] == "-" and (start := seconds(datetime.fromisoformat(text.upper()))):
            return start + (_DAY if whole_day and len(text) == len("2026-03-01") else 0)
    return None


def _only(values: list[str]) -> str:
    return f"the history has only {brief(', '.join(values), 200)}" if values else "none is recorded"
