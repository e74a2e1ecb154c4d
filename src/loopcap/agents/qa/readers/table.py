"""A history in a CSV file or a workbook: one result in each row."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import IO

from loopcap.agents.qa.results import (
    FAILED,
    MAX_NAME,
    PASS,
    PASSED,
    RETRIED,
    SKIP,
    SKIPPED,
    NotAReportError,
    Result,
    Run,
    clean,
    failure,
    seconds,
)
from loopcap.errors import UsageError
from loopcap.files.cells import BLANKS, bad_cell
from loopcap.files.dates import parse_dates
from loopcap.files.tables import Row, heading_key, read_rows

MAX_RUNS = 200_000
_COLUMNS = {
    "test": ["test name", "test case", "test id", "name"],
    "status": ["result", "outcome", "state"],
    "message": ["error", "error message", "failure message"],
    "timestamp": ["date", "datetime", "started at", "time stamp"],
    "duration": ["seconds", "duration s", "duration seconds", "elapsed"],
    "duration ms": ["milliseconds", "elapsed ms"],
    "run": ["run id", "build", "build id", "build number"],
    "env": ["environment", "platform"],
    "commit": ["sha", "commit sha", "commit id", "revision"],
    "branch": [],
}
_WORDS = {
    PASSED: "passed pass p ok success successful succeeded green true xpass xpassed ✓ ✔ ✅",
    FAILED: "failed fail f failure error errored broken timeout timedout notok red false ✗ ✘ ❌ "
    "aborted crashed interrupted",
    RETRIED: "flaky passedonretry",
    SKIPPED: "skipped skip s ignored pending disabled notrun notexecuted blocked xfail xfailed "
    "cancelled canceled inconclusive todo other na",
}
_STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}

_Labels = tuple[str, ...]  # Run, env, commit and branch.


@dataclass
class _Rows:
    """Columns of shared objects, which for a million rows take a tenth of the room of tuples."""

    tests: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    labels: list[_Labels] = field(default_factory=list)
    times: "array[float]" = field(default_factory=lambda: array("d"))  # 0 when there is none.


def read(stream: IO[bytes], name: str) -> list[Run]:
    rows = _read_rows(stream, name)
    order: Sequence[int] = range(len(rows.tests))
    if any(before > after for before, after in pairwise(rows.times)):
        order = sorted(order, key=rows.times.__getitem__)
    numbers = _number_runs(rows, order)
    runs: dict[object, Run] = {}
    for row in order:
        key, env, commit, branch = labels = rows.labels[row]
        identity = (key, env, branch) if key else (labels, numbers[row])
        if (run := runs.get(identity)) is None:
            if len(runs) == MAX_RUNS:
                raise UsageError(f"{name} has over {MAX_RUNS:,} runs. Split it, or keep fewer.")
            run = runs[identity] = Run(key, env, commit, branch, rows.times[row] or None, bool(key))
        test = rows.tests[row]
        run.results[test] = rows.results[row].after(run.results.get(test))
    return list(runs.values())


def _lines(stream: IO[bytes], name: str) -> Iterator[Row]:
    """Any text may be a table, so a fault above the first row shows that this one is not."""
    lines = read_rows(stream, _COLUMNS, ("test", "status"), name)
    try:
        first = list(islice(lines, 1))
    except UsageError:
        if name.lower().endswith((".csv", ".tsv", ".xlsx")):
            raise
        raise NotAReportError(name, "it has no `test` and `status` columns") from None
    return chain(first, lines)


def _read_rows(stream: IO[bytes], name: str) -> _Rows:
    rows = _Rows()
    known: dict[_Labels, _Labels] = {}
    spelt: dict[str, list[int]] = {}  # Each date that is not ISO: its first line, then its rows.
    for line, cells in _lines(stream, name):
        test, word, message, stamp, duration, milliseconds = cells[:6]
        if not word and sum(map(bool, cells)) == 1:
            continue  # A note under the table, or a test that has not run.
        if (status := status_of(word)) is None or not test:
            problem = "is not a status. Use passed, failed or skipped."
            raise bad_cell(f"{name}, line {line}", word, problem if test else "has no test name.")
        if (labels := known.get(cells[6:])) is None:
            labels = tuple("" if c.lower() in BLANKS else clean(c) for c in cells[6:])
            known[cells[6:]] = labels
        if not (time := _iso_time(stamp)) and stamp:
            spelt.setdefault(stamp, [line]).append(len(rows.tests))
        rows.tests.append(clean(test, MAX_NAME))
        rows.results.append(_result(status, message).timed(duration).timed(milliseconds, "ms"))
        rows.labels.append(labels)
        rows.times.append(time)
    _fill_times(rows.times, spelt, name)
    return rows


@lru_cache(256)
def status_of(word: str) -> int | None:
    if word.lower() in BLANKS:
        return SKIPPED
    return _STATUSES.get(heading_key(word) or word.rstrip("\ufe0f"))


def _result(status: int, message: str) -> Result:
    if status in (FAILED, RETRIED):
        return failure("" if message.lower() in BLANKS else message, status=status)
    return PASS if status == PASSED else SKIP


@lru_cache(256)
def _iso_time(stamp: str) -> float:
    try:
        moment = datetime.fromisoformat(stamp if stamp[4:5] == "-" else "")
    except ValueError:
        return 0
    return seconds(moment)


def _fill_times(times: "array[float]", spelt: dict[str, list[int]], name: str) -> None:
    stamps = list(spelt)
    moments = parse_dates(stamps, lambda i: f"{name}, line {spelt[stamps[i]][0]}")
    for moment, (_, *rows) in zip(moments, spelt.values(), strict=True):
        for row in rows:
            times[row] = seconds(moment) if moment else 0
    latest = next(filter(None, times), 0.0)
    for row, time in enumerate(times):  # A row with no date follows the row above it.
        times[row] = latest = time or latest


def _number_runs(rows: _Rows, order: Sequence[int]) -> "array[int]":
    """Split rows with no run id into runs, wherever a test comes again.

    Counting from the newest row puts a test that was added late into the latest runs.
    """
    numbers = array("i", [0]) * len(order)
    taken: dict[_Labels, dict[str, int]] = {}
    marks: dict[_Labels, tuple[float, int, int]] = {}  # A time, its first run and its last.
    for row in reversed(order):
        labels, time, test = rows.labels[row], rows.times[row], rows.tests[row]
        if not labels[0]:
            then, first, last = marks.get(labels, (time, 0, 0))
            first = first if time == then else last
            tests = taken.setdefault(labels, {})
            numbers[row] = tests[test] = number = max(first, tests.get(test, -1) + 1)
            marks[labels] = (time, first, max(last, number))
    return numbers
