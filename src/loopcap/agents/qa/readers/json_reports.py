"""Playwright's JSON and CTRF, streamed one test file or one test at a time."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import IO, Any

import ijson

from loopcap.agents.qa.readers.table import status_of
from loopcap.agents.qa.readers.xml_stream import MAX_DEPTH
from loopcap.agents.qa.results import (
    FAILED,
    MAX_MESSAGE,
    PASS,
    RETRIED,
    SKIP,
    SKIPPED,
    Cases,
    NotAReportError,
    Result,
    failure,
)
from loopcap.errors import UsageError
from loopcap.files.tables import heading_key

Events = Iterator[tuple[str, Any]]

_BULKY = {"stdout", "stderr", "attachments", "steps", "screenshot"}
# JavaScript leaves half of a surrogate pair behind when it cuts a string inside an emoji.
_HALF_A_PAIR = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_SPEC_FILE, _CRASH = ("suites", None), ("errors", None)
_CTRF_TEST, _CTRF_SUMMARY = ("results", "tests", None), ("results", "summary")
_STATS = ("stats",)
_WANTED = {_SPEC_FILE, _CRASH, _STATS, ("config",), _CTRF_TEST, _CTRF_SUMMARY}


def read(text: IO[str], name: str, cases: Cases) -> None:
    is_report, claimed = False, 0
    try:
        for path, value in _select(ijson.basic_parse(_Utf8(text), use_float=True)):
            claimed += _take(path, value, cases)
            is_report |= bool(cases.runs) or path == _CTRF_SUMMARY or "rootDir" in value
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].removeprefix("b'")[:60]
        if "premature" in cause or "Incomplete" in cause:
            raise UsageError(f"{name} is cut off. Check that the test run finished.") from None
        if is_report:
            raise UsageError(f"{name} is not valid JSON ({cause}). Write it again.") from None
        raise NotAReportError(name, f"it is not valid JSON ({cause})") from None
    except RecursionError:
        raise UsageError(f"{name} is nested over {MAX_DEPTH} deep. Flatten its suites.") from None
    except (AttributeError, KeyError, TypeError, UnicodeError) as error:
        raise UsageError(f"{name} has a malformed test ({error}). Write it again.") from None
    if not is_report:
        raise NotAReportError(name, "it is JSON, but not Playwright's, CTRF or `go test -json`")
    results = (result for run in cases.runs.values() for result in run.results.values())
    cases.check_count("", claimed, sum(result.status == FAILED for result in results))


def _take(path: object, value: dict[str, Any], cases: Cases) -> int:
    """Read one part of a report. Return the number of failures that it claims, if a summary."""
    if path == _SPEC_FILE and ("specs" in value or "suites" in value):
        _playwright(value, [], cases)
    elif path == _CRASH:
        cases.fault("", value.get("message"), value.get("value"))
    elif path == _STATS:
        return int(_number(value.get("unexpected")))
    elif path == _CTRF_TEST and "status" in value:
        _ctrf(value, cases)
    elif path == _CTRF_SUMMARY:
        if 1e11 < _number(value.get("start")) < 1e13:
            cases.date(datetime.fromtimestamp(value["start"] / 1000, UTC).isoformat())
        return int(_number(value.get("failed")))
    return 0


def _playwright(suite: dict[str, Any], titles: list[str], cases: Cases) -> None:
    titles = [*titles, suite.get("title", "").replace("\\", "/")]
    for spec in suite.get("specs") or ():
        for test in spec["tests"]:
            attempts = test.get("results") or ()
            cases.date(attempts[0].get("startTime") if attempts else None)
            errors = [e for a in attempts for e in (a.get("errors") or [a.get("error")])[:1] if e]
            message = errors[-1].get("message") if errors else None
            outcomes = {
                "expected": PASS,
                "skipped": SKIP,
                "flaky": failure(message, status=RETRIED),
            }
            result = outcomes.get(test["status"]) or failure(message)
            name = " > ".join(filter(None, [*titles, spec["title"]]))
            was_due = not attempts and test.get("expectedStatus", "skipped") != "skipped"
            if result == SKIP and (was_due or "interrupted" in (a.get("status") for a in attempts)):
                cases.fault("", f"The run stopped before the end of {name}.")
            result = result.timed(attempts[-1].get("duration") if attempts else None, "ms")
            cases.add(name, result, str(test.get("projectName") or ""))
    for child in suite.get("suites") or ():
        _playwright(child, titles, cases)


def _ctrf(test: dict[str, Any], cases: Cases) -> None:
    suite = test.get("suite") or test.get("filePath") or []
    name = " > ".join([*([suite] if isinstance(suite, str) else suite), test["name"]])
    attempts = [test, *reversed(test.get("retryAttempts") or ())]
    told = next((a for a in attempts if a.get("message") or a.get("trace")), test)
    result = {"passed": PASS, "failed": failure(told.get("message"), told.get("trace"))}
    if test.get("flaky", _number(test.get("retries")) > 0):
        result["passed"] = Result(RETRIED, result["failed"].message)
    status = heading_key(test["status"])
    if status == "other" and status_of(str(test.get("rawStatus", ""))) == FAILED:
        status = "failed"
    found = SKIP if status_of(status) == SKIPPED else result.get(status, result["failed"])
    cases.add(name, found.timed(test.get("duration"), "ms"))


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def _select(events: Events) -> Iterator[tuple[object, Any]]:
    """Yield the objects at the wanted paths. None in a path stands for any item of a list."""
    trail: list[str | None] = []
    for event, value in events:
        if event == "map_key":
            trail[-1] = value
        elif event == "start_map" and tuple(trail) in _WANTED:
            yield tuple(trail), _build(events, event, value, len(trail))
        elif event in ("start_map", "start_array"):
            trail.append(None)
            if len(trail) > MAX_DEPTH:
                raise RecursionError
        elif event in ("end_map", "end_array"):
            trail.pop()


def _build(events: Events, event: str, value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    if event == "start_map":
        fields = {}
        while (key := next(events))[0] != "end_map":
            fields[key[1]] = _build(events, *next(events), depth + 1)
        return {name: field for name, field in fields.items() if name not in _BULKY}
    if event == "start_array":
        items = []
        while (item := next(events))[0] != "end_array":
            items.append(_build(events, *item, depth + 1))
        return items
    return value[: MAX_MESSAGE * 4] if event == "string" else value


class _Utf8:
    """Decoded text as the UTF-8 that ijson reads."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        # A string that spans reads is scanned again on each, so the reads are large.
        chunk = self._text.read(size and 1024**2) + self._text.readline(size and 1024)
        return _HALF_A_PAIR.sub(lambda found: found[1] or r"\ufffd", chunk).encode(errors="replace")
