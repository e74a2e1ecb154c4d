"""The verdict on one test in one environment. docs/flaky-tests.md lists the same rules."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from loopcap.agents.qa.results import Run
from loopcap.text import count

Verdict = Literal["broken", "unsure", "flaky", "fixed", "stable"]

WINDOW = 100  # The results that count as recent.
QUIET = 50  # This many straight passes clear a test.
LONG_STREAK = 6
STREAK = 3


@dataclass
class Record:
    """A test's recent results in one environment, oldest first, with skips left out."""

    env: str
    marks: str  # p, f, or r for a pass on retry.
    runs: list[Run]
    excused: set[int] = field(default_factory=set)  # The failures that were part of a mass failure.
    widespread: set[int] = field(default_factory=set)  # Those that most environments shared.

    @cached_property
    def streak(self) -> int:
        return len(self.marks) - len(self.marks.rstrip("f"))

    @cached_property
    def recoveries(self) -> list[range]:
        """Each stretch of failures that a pass ended."""
        return [range(*found.span()) for found in re.finditer("f+", self.marks.rstrip("f"))]

    @cached_property
    def proof(self) -> str:
        """Why the same code is known to have failed and then passed, or ""."""
        if retries := sum(m == "r" and i not in self.excused for i, m in enumerate(self.marks)):
            return f"passed on a retry in {count(retries, 'run')}"
        for failures in reversed(self.recoveries):
            commit = self.runs[failures[-1]].commit
            # A long streak that ends with no new commit means that the world changed.
            brief = len(failures) < LONG_STREAK and failures[-1] not in self.excused
            if brief and commit and commit == self.runs[failures.stop].commit:
                return f"failed and then passed on the same commit ({short(commit)})"
        return ""

    @cached_property
    def blips(self) -> int:
        """How many failures stand alone between passes. Two pairs count as one."""
        ignored = self.excused | self.widespread
        lengths = [len(failures) for failures in self.recoveries if failures[0] not in ignored]
        return lengths.count(1) + lengths.count(2) // 2


@dataclass
class Matrix:
    """The same test in all environments."""

    failing: int  # How many environments failed in the run of this one's latest result.
    ran: int
    proven: Record | None  # One in which it failed and then passed on the same code.
    blips: int

    @property
    def is_widespread(self) -> bool:
        return self.failing >= 2 and self.failing * 2 > self.ran


def judge(record: Record, matrix: Matrix) -> tuple[Verdict, str]:
    if not record.runs[-1].ordered:
        return _without_order(record)
    if record.streak:
        return _failing(record, matrix)
    return _passing(record)


def _failing(record: Record, matrix: Matrix) -> tuple[Verdict, str]:
    streak = record.streak
    in_a_row = f"Failed the last {streak} runs in a row."
    if streak == len(record.marks):
        in_a_row = f"Failed all {streak} of its {'recent ' if streak == WINDOW else ''}runs."
    spread = f"Fails in {matrix.failing} of {matrix.ran} environments in its latest run."
    if streak >= LONG_STREAK:
        return "broken", in_a_row
    if matrix.is_widespread and matrix.failing >= 3:
        return "broken", spread
    if len(record.marks) - 1 not in record.excused and (reason := _flakiness(record, matrix)):
        return "flaky", reason
    if streak >= STREAK:
        return "broken", in_a_row
    if matrix.failing >= 2:
        return "broken", spread
    commit = record.runs[-1].commit
    seen = "Failed the last 2 runs" if streak == 2 else "Failed once, in its latest run"
    if len(record.marks) == 1:
        seen = "Failed in its only run"
    rerun = f"commit {short(commit)}" if commit else "it on the same commit"
    return "unsure", f"{seen}, which is too little to tell. Rerun {rerun}."


def _flakiness(record: Record, matrix: Matrix) -> str:
    """Why the present failures are likely to be more flakiness, or ""."""
    if record.proof:
        return _sentence(record.proof)
    if record.streak >= STREAK:
        return ""
    fresh = record.streak == 1
    if record.blips + fresh >= 2:
        return _isolated(record)
    if record.streak == len(record.marks):  # What never passed here may be unable to.
        return ""
    if matrix.proven:
        return f"In {matrix.proven.env or 'another environment'} it {matrix.proven.proof}."
    if matrix.blips + fresh >= 2:
        return f"Has isolated failures in other environments too. {_assumption(record)}"
    return ""


def _passing(record: Record) -> tuple[Verdict, str]:
    quiet = len(record.marks) - len(record.marks.rstrip("p"))
    if quiet >= QUIET:
        return "stable", f"No failures in the last {quiet} runs."
    if record.proof:
        return "flaky", _sentence(record.proof)
    if record.blips >= 2:
        return "flaky", _isolated(record)
    passes = f"Passed the last {quiet} runs" if quiet > 1 else "Passed its latest run"
    if not record.recoveries or record.recoveries[-1][-1] in record.excused:
        return "fixed", f"{passes}, after failing along with many other tests."
    failures = record.recoveries[-1]
    bad, good = record.runs[failures[-1]].commit, record.runs[failures.stop].commit
    after = f"{passes}, after {count(len(failures), 'failure')}"
    if bad and good:
        ended = f"commit {short(good)} ended" if bad != good else "ended with no new commit"
        return "fixed", f"{after} that {ended}."
    if len(failures) == 1:
        return "unsure", f"{after} on an unknown commit. Rerun it a few times to tell."
    return "fixed", f"{after} in a row. No commit is known, so a fix is assumed."


def _without_order(record: Record) -> tuple[Verdict, str]:
    runs, failures = len(record.marks), record.marks.count("f")
    if "r" in record.marks:
        return "flaky", f"Passed on a retry in {count(record.marks.count('r'), 'run')}."
    if failures == runs >= STREAK:
        return "broken", f"Failed all {runs} of its runs."
    seen = f"Failed {failures} of {runs} runs whose order is unknown"
    if runs == 1:
        seen = "Failed in its only run"
    return "unsure", f"{seen}, which is too little to tell. Rerun it on the same commit."


def _isolated(record: Record) -> str:
    seen = f"Failed {record.marks.count('f')} of {len(record.marks)} runs"
    return f"{seen}, in isolated failures between passes. {_assumption(record)}"


def _assumption(record: Record) -> str:
    if all(run.commit for run in record.runs):
        return "Each pass came on a new commit; assumed that those were not fixes."
    return "No commit is known; assumed that the code did not change."


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def short(commit: str) -> str:
    return commit[:9] if re.fullmatch("[0-9a-f]{12,}", commit) else commit
