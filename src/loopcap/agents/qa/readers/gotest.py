"""`go test -json`: one event on each line, with a test's events repeated when it is rerun."""

import json
import re
from collections import defaultdict
from typing import IO, Any

from loopcap.agents.qa.results import MAX_MESSAGE, PASS, SKIP, Cases, failure, qualified
from loopcap.errors import UsageError

_MAX_LINE = 16 * 1024**2
_FRAMING = re.compile(r"\s*(=== [A-Z]+ |--- [A-Z]+: )")
_ENDINGS = ("pass", "fail", "skip", "bench")


def read(text: IO[str], name: str, cases: Cases) -> None:
    running: dict[str, dict[str, str]] = defaultdict(dict)  # Package, test, its latest output.
    explained: set[str] = set()  # The packages in which a test failed.
    for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
        if not line.startswith("{"):
            continue  # The compiler and gotestsum write plain lines between the events.
        event = _event(line, f"{name}, line {number}")
        action, package, test = (str(event.get(key) or "") for key in ("Action", "Package", "Test"))
        cases.date(event.get("Time"))
        tests = running[package]
        if action == "run":
            tests[test] = ""
        elif action == "output" and test in tests:
            if not _FRAMING.match(output := str(event.get("Output", ""))):
                tests[test] = _extended(tests[test], output)
        elif action in _ENDINGS:
            # A package's end also ends its benchmarks, and any test that a timeout cut short.
            for ended in [test] if test else list(tests):
                output = tests.pop(ended, "")
                result = failure(output) if action == "fail" else SKIP if action == "skip" else PASS
                cases.run().add_attempt(qualified(package, ended), result)
                explained |= {package} if action == "fail" else set()
            if action == "fail" and package not in explained:
                cases.notes.append(f"{package} failed outside any test, as when it does not build.")
    if unfinished := next((test for tests in running.values() for test in tests), None):
        raise UsageError(f"{name} is cut off in {unfinished}. Check that the test run finished.")


def _event(line: str, where: str) -> dict[str, Any]:
    try:
        event: dict[str, Any] = json.loads(line)
    except (ValueError, RecursionError):
        if line.endswith("\n") and not line.startswith('{"'):
            return {}
        raise UsageError(f"{where} is cut off or damaged. Check that the run finished.") from None
    return event


def _extended(output: str, line: str) -> str:
    """Keep the end of the output, where failures are, but the start of a panic."""
    if output.startswith("panic: "):
        return (output + line)[:MAX_MESSAGE]
    return line if line.startswith("panic: ") else (output + line)[-MAX_MESSAGE:]
