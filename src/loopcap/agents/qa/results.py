"""What every report format comes down to: runs that hold one result for each test."""

import hashlib
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from loopcap.errors import UsageError
from loopcap.text import count, storable

# These numbers are stored. RETRIED is a pass that followed a failed attempt in the same run.
PASSED, FAILED, RETRIED, SKIPPED = range(4)
MARKS = "pfrs"

# A run's own faults are stored as failed results, under names that end in one of these.
OUTSIDE, UNREAD = "(outside any test)", "(unread reports)"
FAULTS = (OUTSIDE, UNREAD)

MAX_NAME = 500
MAX_LABEL = 150
MAX_MESSAGE = 1000
_COLOURS = re.compile(r"(?:\x1b|#x1B)\[[\d;]*m")
_ERROR_CLASS = re.compile(r"[A-Z]\w*[a-z][A-Z]\w*|[A-Z]{2,}[a-z]\w*")
_DURATION = re.compile(r"(?:(\d+):(\d+):)?(\d*\.?\d+(?:[eE]-\d+)?) ?(m?s)?")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?")


class NotAReportError(UsageError):
    """The file is of some other kind, as opposed to being a damaged report."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} is not a test report: {cause}.")


class Result(NamedTuple):
    status: int
    message: str = ""
    milliseconds: int | None = None

    def timed(self, duration: object, unit: str = "s") -> "Result":
        """Add a duration: a number in `unit`, a number with its own unit, or h:mm:ss."""
        if self.status == SKIPPED or duration in (None, ""):
            return self
        return _timed(self, str(duration)[:40], unit)

    def after(self, earlier: "Result | None") -> "Result":
        """Merge two attempts: the later one decides, and a failure's message is kept."""
        if earlier is None:
            return self
        if self.status == SKIPPED:
            return earlier
        if self.status == PASSED and earlier.status in (FAILED, RETRIED):
            return Result(RETRIED, earlier.message, self.milliseconds)
        return self


PASS, SKIP = Result(PASSED), Result(SKIPPED)


@lru_cache(16384)  # So a million results share a few objects.
def _timed(result: Result, duration: str, unit: str) -> Result:
    plain = duration.strip().replace(",", "" if "." in duration else ".")
    if not (found := _DURATION.fullmatch(plain)):
        return result
    hours, minutes, number, own_unit = found.groups()
    total = float(number) * (1 if (own_unit or unit) == "ms" else 1000)
    total += (int(hours or 0) * 60 + int(minutes or 0)) * 60_000
    return result._replace(milliseconds=round(total)) if total < 2**31 - 1 else result


def failure(*texts: object, status: int = FAILED) -> Result:
    """A failure whose message is the given texts, less colours and less any that repeat."""
    found = [_COLOURS.sub("", t[: MAX_MESSAGE * 4]).strip() for t in texts if isinstance(t, str)]
    kept: list[str] = []
    for text in filter(None, found):
        if not any(text in other for other in kept):
            kept = [*(other for other in kept if not _opens_with(text, other)), text]
    return Result(status, intern(storable("\n".join(kept)[:MAX_MESSAGE])))


def typed(error_type: str, message: str, stack: str) -> Result:
    """Make a failure that names its class of error, if the texts do not."""
    name = error_type.rpartition(".")[2]
    if not (message or stack):
        return failure(error_type)
    if _ERROR_CLASS.fullmatch(name) and name not in message and name not in stack:
        message = f"{error_type}: {message or stack}"
    return failure(message, stack)


def _opens_with(text: str, part: str) -> bool:
    return 0 <= text.find(part) <= len(text.partition("\n")[0])


@dataclass(slots=True)
class Run:
    """One run of the tests in one environment."""

    key: str = ""
    env: str = ""
    commit: str = ""
    branch: str = ""
    time: float | None = None
    named: bool = False  # The key is a run id that somebody gave, not one that we made up.
    ordered: bool = True  # Its place among the other runs is known.
    results: dict[str, Result] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # Fingerprints of the files that it came from.

    def add_attempt(self, test: str, result: Result) -> None:
        test = clean(test, MAX_NAME)
        self.results[test] = result.after(self.results.get(test))


class Cases:
    """Collects one file's results, keeping apart different tests that share a name."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self.time: float | None = None
        self.faults: dict[str, Result] = {}
        self._namesakes: dict[tuple[str, str], int] = {}

    def run(self, env: str = "") -> Run:
        if env not in self.runs:
            self.runs[env] = Run(env=env)
        return self.runs[env]

    def add(self, test: str, result: Result, env: str = "") -> None:
        results = self.run(env).results
        name = test = clean(test, MAX_NAME)
        while name in results:
            number = self._namesakes[env, test] = self._namesakes.get((env, test), 1) + 1
            name = f"{test} #{number}"
        results[name] = result

    def fault(self, where: str, *texts: object) -> None:
        """Record a failure that is no test's own: a crash, a set-up, a build or a bare count."""
        self.faults.setdefault(f"{clean(where, MAX_LABEL)} {OUTSIDE}".lstrip(), failure(*texts))

    def check_count(self, where: str, claimed: int, listed: int, *texts: object) -> None:
        if claimed > listed:
            said = f"The report claims {count(claimed, 'failure')} here, and lists {listed}."
            self.fault(where, *(texts if any(texts) else [said]))

    def date(self, stamp: object) -> None:
        """Date the file by the first time that it states."""
        if self.time is None and isinstance(stamp, str) and (found := _ISO_TIME.match(stamp)):
            with suppress(ValueError):
                self.time = seconds(datetime.fromisoformat(found[0])) or None


def seconds(moment: datetime) -> float:
    """Seconds since 1970, in UTC if there is no zone. 0 for what tools with no clock write."""
    is_real = 1971 < moment.year < 9000
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if is_real else 0


def clean(name: str, limit: int = MAX_LABEL) -> str:
    """Make a name fit a database index. Long names that differ stay different."""
    name = unicodedata.normalize("NFC", storable(name.strip()))
    if len(name) > limit:
        name = f"{name[: limit - 13]}…{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return intern(name)


def qualified(*parts: str) -> str:
    """Join suites, class and name, leaving out a part that the next one repeats."""
    name = ""
    for part in reversed(parts):
        if not name:
            name = part
        elif part and not _repeats(name, part):
            name = f"{part}{'.' if _is_dotted(part, name) else ' > '}{name}"
    return name


def _repeats(name: str, part: str) -> bool:
    start = name.find(part)
    end = start + len(part)
    if start < 0 or name[end : end + 1].isalnum() or name[end : end + 1] == "_":
        return False
    return start == 0 or (name[start - 1] in " ./" and (len(part) > 12 or " " in part))


def _is_dotted(part: str, name: str) -> bool:
    return bool(_CLASS.fullmatch(part) and _METHOD.match(name))


_CLASS = re.compile(r"[\w.$+]+(?<!\.[jt]s)(?<!\.[jt]sx)")
_METHOD = re.compile(r"[\w.$]+(?:$|[\[(/])")
