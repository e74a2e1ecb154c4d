"""From a history to ranked findings, one for each test and environment."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from loopcap.agents.qa.causes import cause_of, headline, mass_failures
from loopcap.agents.qa.history import History
from loopcap.agents.qa.results import FAILED, MARKS, OUTSIDE, PASSED, RETRIED, SKIPPED, Run
from loopcap.agents.qa.rules import WINDOW, Judgement, Matrix, Record, Verdict, judge, short
from loopcap.text import count

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
STRIP = 30
_UNSKIP = "Run it once without the skip."
_NEVER_RAN = f"Skipped in every run, so nothing is known. {_UNSKIP}"
_SAYS_NOTHING = {"", "failed", "failure", "error"}


@dataclass(slots=True)
class Finding:
    test: str
    env: str
    verdict: Verdict
    reason: str
    runs: int  # Recent runs in which it passed or failed.
    failures: int  # Those with a failed attempt.
    codes: list[int]
    failing: bool = False  # In the latest run.
    message: str = ""
    cause: int | None = None
    last_good_commit: str | None = None
    first_bad_commit: str | None = None
    is_known: bool = False  # It is flaky, and any present failure is like its earlier flakes.
    rerun: str | None = None
    record: Record | None = None  # Of a known flake.

    @property
    def passes_in_a_row(self) -> int:
        return self.record.quiet if self.record else 0

    @property
    def turning_point(self) -> tuple[int | None, int | None]:
        """The runs, by number, of the last pass and of the first failure since."""
        bad = None
        for code in reversed(self.codes):
            if code & 3 == FAILED:
                bad = code >> 2
            elif code & 3 != SKIPPED:
                return code >> 2, bad
        return None, bad

    @property
    def flakes(self) -> list[str]:
        """The errors that it is known to flake with."""
        if not self.record:
            return []
        return self.record.flakes + ([self.message] if self.record.streak else [])

    def blocks(self, verdicts: Collection[str]) -> bool:
        """Say whether it stops a gate. What is neither broken nor a known flake is in doubt."""
        in_doubt = self.verdict != "broken" and not self.is_known
        return self.failing and (self.verdict in verdicts or (in_doubt and "unsure" in verdicts))

    @property
    def history(self) -> str:
        """The latest results, oldest first: p, f, s, or r for a pass on retry."""
        return "".join([MARKS[code & 3] for code in self.codes[-STRIP:]])

    def as_data(self) -> dict[str, Any]:
        return {
            "test": self.test,
            "env": self.env,
            "verdict": self.verdict,
            "reason": self.reason,
            "failing": self.failing,
            "excused": self.failing and self.is_known,
            "rerun": self.rerun,
            "runs": self.runs,
            "failures": self.failures,
            "failure_rate": round(self.failures / self.runs, 4) if self.runs else None,
            "interval": interval(self.failures, self.runs),
            "last_good_commit": self.last_good_commit,
            "first_bad_commit": self.first_bad_commit,
            "history": self.history,
            "message": self.message,
            "cause": self.cause,
        }


class Cause(NamedTuple):
    """An error that is the latest of two or more tests."""

    number: int
    message: str
    findings: list[Finding]


class Triage:
    """The findings, most urgent first, and the causes that they share."""

    def __init__(
        self, history: History, notes: Sequence[str] = (), damaged: Sequence[str] = ()
    ) -> None:
        self.runs: list[Run] = history.runs
        self.builds = history.builds
        self.history = history
        self.latest = history.latest()
        self.gaps = [*damaged, *history.gaps(self.latest)]  # Why no gate can pass.
        self.notes = list(dict.fromkeys([*self.gaps, *notes, *history.notes]))
        self._mass = mass_failures(history)
        troubled: dict[str, None] = {}
        quiet = []
        for env, tests in history.results.items():
            for test, codes in tests.items():
                statuses = bytes([code & 3 for code in codes])
                if FAILED in statuses or RETRIED in statuses:
                    troubled[test] = None
                else:
                    quiet.append(_never_failed(test, env, codes, statuses.count(PASSED)))
        self.findings = sorted((f for test in troubled for f in self._judge(test)), key=_rank)
        self.findings[:0] = self._run_failures()
        self.causes = _group(self.findings)
        self.findings += sorted(quiet, key=lambda finding: not finding.runs)

    def counts(self) -> dict[Verdict, int]:
        tally = Counter(finding.verdict for finding in self.findings)
        return {verdict: tally[verdict] for verdict in VERDICTS if tally[verdict]}

    def _run_failures(self) -> Iterator[Finding]:
        """Yield what failed outside any test in the latest run. No history excuses that."""
        for place in sorted(self.latest):
            for name, message in self.history.faults[place].items():
                if name.endswith(OUTSIDE):
                    reason = "Failed outside any test, so results may be missing."
                    env, codes = self.runs[place].env, [place * 4 + FAILED]
                    yield Finding(name, env, "broken", reason, 1, 1, codes, True, message)

    def _judge(self, test: str) -> Iterator[Finding]:
        series = {env: tests[test] for env, tests in self.history.results.items() if test in tests}
        recent = {env: self._recent(codes) for env, codes in series.items()}
        ran: Counter[int] = Counter()
        failed: Counter[int] = Counter()
        if len(series) > 1:
            for codes in recent.values():
                ran.update(self.builds[code >> 2] for code in codes)
                failed.update(self.builds[c >> 2] for c in codes if c & 3 == FAILED)
        records = [self._record(test, env, codes, ran, failed) for env, codes in recent.items()]
        in_order = [record for record in records if record.runs and record.runs[-1].ordered]
        for record in records:
            codes = series[record.env]
            if record.marks.strip("p"):
                now = self.builds[recent[record.env][-1] >> 2]
                passed = [env for env in recent if self._passed_in(now, recent[env])]
                judged = judge(record, Matrix(failed[now], ran[now], passed, in_order))
                yield self._finding(test, record, judged, codes)
            elif any(code & 3 in (FAILED, RETRIED) for code in codes):
                passes = len(record.marks)
                reason = f"No failures in the last {count(passes, 'run')}."
                yield Finding(test, record.env, "stable", reason, passes, 0, codes)

    def _passed_in(self, build: int, codes: list[int]) -> bool:
        return bool(codes) and codes[-1] & 3 == PASSED and self.builds[codes[-1] >> 2] == build

    def _recent(self, codes: list[int]) -> list[int]:
        recent = [code for code in codes if code & 3 != SKIPPED][-WINDOW:]
        if recent and self.runs[recent[-1] >> 2].ordered:
            return [code for code in recent if self.runs[code >> 2].ordered]
        return recent

    def _record(
        self, test: str, env: str, codes: list[int], ran: Counter[int], failed: Counter[int]
    ) -> Record:
        marks = "".join([MARKS[code & 3] for code in codes])
        record = Record(env, marks, [self.runs[code >> 2] for code in codes])
        for index, code in enumerate(codes):
            if code & 3 != PASSED:
                message = record.errors[index] = self.history.messages[code >> 2].get(test, "")
                if code >> 2 in self._mass and cause_of(message) in self._mass[code >> 2]:
                    record.ignored.add(index)
                now = self.builds[code >> 2]
                if ran and Matrix(failed[now], ran[now]).is_widespread:
                    record.widespread.add(index)
        return record

    def _finding(self, test: str, record: Record, judged: Judgement, codes: list[int]) -> Finding:
        runs, verdict = len(record.marks), judged.verdict
        reason, failures = f"{judged.reason} {judged.rerun}".strip(), len(record.errors)
        finding = Finding(test, record.env, verdict, reason, runs, failures, codes)
        finding.is_known, finding.rerun = judged.is_known, judged.rerun or None
        finding.record = record if judged.is_known else None
        bad = [code for code in reversed(codes) if code & 3 in (FAILED, RETRIED)]
        finding.failing = any(c & 3 == FAILED and c >> 2 in self.latest for c in bad[:WINDOW])
        finding.message = self.history.messages[bad[0] >> 2].get(test, "")
        if verdict == "broken" and record.runs[-1].ordered:
            self._blame(finding)
        if record.streak and not finding.failing:
            finding.reason += " It was not in the latest run."
        return finding

    def _blame(self, finding: Finding) -> None:
        """Find where the streak began, however long ago that was."""
        good, bad = ("" if at is None else self.runs[at].commit for at in finding.turning_point)
        finding.last_good_commit, finding.first_bad_commit = good or None, bad or None
        if good and good == bad:
            finding.reason += f" It passed on the same commit ({short(bad)}) before, so suspect "
            finding.reason += "a dependency or the environment."
        elif good and bad:
            finding.reason += f" Last good commit {short(good)}, first bad {short(bad)}."


def _never_failed(test: str, env: str, codes: list[int], passes: int) -> Finding:
    if passes:
        return Finding(test, env, "stable", _quiet_reason(passes), passes, 0, codes)
    return Finding(test, env, "unsure", _NEVER_RAN, 0, 0, codes, rerun=_UNSKIP)


@lru_cache(1024)
def _quiet_reason(passes: int) -> str:
    return f"No failures in {count(passes, 'run')}."


def _rank(finding: Finding) -> tuple[object, ...]:
    least_rate = interval(finding.failures, finding.runs)[0]
    order = VERDICTS.index(finding.verdict)
    return order, not finding.failing, -least_rate, finding.test, finding.env


def _group(findings: list[Finding]) -> list[Cause]:
    groups: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.message.lower() not in _SAYS_NOTHING and finding.verdict != "stable":
            groups[cause_of(finding.message)].append(finding)
    shared = [group for group in groups.values() if len({f.test for f in group}) > 1]
    shared.sort(key=lambda group: (-sum(f.failing for f in group), -len(group)))
    for number, group in enumerate(shared, 1):
        others = count(len({finding.test for finding in group}) - 1, "other test")
        for finding in group:
            finding.cause = number
            finding.reason += f" Shares a cause with {others}."
    return [Cause(n, headline(group[0].message), group) for n, group in enumerate(shared, 1)]


@lru_cache(8192)
def interval(failures: int, runs: int) -> tuple[float, float]:
    """Wilson's 95% interval for the failure rate, which stays honest for few runs."""
    if not runs:
        return 0.0, 1.0
    z = 1.96
    centre = failures + z * z / 2
    spread = z * math.sqrt(failures * (runs - failures) / runs + z * z / 4)
    low, high = ((centre + sign * spread) / (runs + z * z) for sign in (-1, 1))
    return round(max(low, 0.0), 4), round(min(high, 1.0), 4)
