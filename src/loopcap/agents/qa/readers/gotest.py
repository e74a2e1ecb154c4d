"""`go test -json`: one event on each line, with a test's events repeated when it is rerun."""

import json
import re
from dataclasses import dataclass, field
from typing import IO, Any

from loopcap.agents.qa.results import MAX_MESSAGE, PASS, SKIP, Cases, failure, qualified
from loopcap.errors import UsageError

_MAX_LINE = 16 * 1024**2
_FRAMING = re.compile(r"\s*(=== [A-Z]+ |--- [A-Z]+: )")
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[\w+ failed\]")
_ENDINGS = ("pass", "fail", "skip", "bench")


@dataclass
class _Package:
    """A package whose tests have begun, and the latest output of it and of each running test."""

    name: str
    output: str = ""
    running: dict[str, str] = field(default_factory=dict)
    has_failed_test: bool = False

    def log(self, test: str, line: str) -> None:
        if not test:
            self.output = _extended(self.output, line)
        elif test in self.running and not _FRAMING.match(line):
            self.running[test] = _extended(self.running[test], line)

    def end(self, test: str, action: str, elapsed: object, cases: Cases) -> None:
        # A package's end also ends its benchmarks, and any test that a timeout cut short.
        for ended in [test] if test else list(self.running):
            output = self.running.pop(ended, "")
            result = failure(output) if action == "fail" else SKIP if action == "skip" else PASS
            result = result.timed(elapsed if test else None)
            cases.run().add_attempt(qualified(self.name, ended), result)
            self.has_failed_test |= action == "fail"
        if action == "fail" and not self.has_failed_test:
            cases.fault(self.name, self.output or "The package failed, though no test did.")


def read(text: IO[str], name: str, cases: Cases) -> None:
    packages: dict[str, _Package] = {}
    for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
        if line.startswith("{"):  # The compiler and gotestsum write plain lines between events.
            _take(_event(line, f"{name}, line {number}"), packages, cases)
        elif found := _NOT_BUILT.match(line):
            cases.fault(found[1], line)
    for package in packages.values():
        if test := next(iter(package.running), None):
            raise UsageError(f"{name} is cut off in {test}. Check that the test run finished.")
        cases.fault(package.name, "The report ends before the package does.")


def _take(event: dict[str, Any], packages: dict[str, _Package], cases: Cases) -> None:
    action, name, test = (str(event.get(key) or "") for key in ("Action", "Package", "Test"))
    cases.date(event.get("Time"))
    package = packages.get(name) or _Package(name)
    if action in ("start", "run", *_ENDINGS):
        packages[name] = package
    if action == "run":
        package.running[test] = ""
    elif action == "output":
        package.log(test, str(event.get("Output", "")))
    elif action == "build-fail":
        cases.fault(str(event.get("ImportPath", "")).partition(" ")[0], "It does not build.")
    elif action in _ENDINGS:
        package.end(test, action, event.get("Elapsed"), cases)
        if not test:
            del packages[name]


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
