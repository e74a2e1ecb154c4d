"""The verdict on one test in one environment. docs/flaky-tests.md lists the same rules."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from loopcap.agents.qa.errors import same_kind
from loopcap.agents.qa.results import Run
from loopcap.text import count

Verdict = Literal["broken", "unsure", "flaky", "fixed", "stable"]

WINDOW = 100  # The results that count as recent.
QUIET = 50  # This many straight passes clear a test.
LONG_STREAK = 6
STREAK = 3
UNLIKELY = 0.05


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    is_known: bool = False  # It is flaky, and any present failure is like its earlier flakes.
    rerun: str = ""  # What would settle the verdict.


@dataclass
class Record:
    """A test's recent results in one environment, oldest first, with skips left out."""

    env: str
    marks: str  # p, f, or r for a pass on retry.
    runs: list[Run]
    errors: dict[int, str] = field(default_factory=dict)  # The message of each f and r.
    ignored: set[int] = field(
        default_factory=set
    )  # Failures that are no evidence, as in an outage.
    widespread: set[int] = field(default_factory=set)  # Those that most environments shared.

    @cached_property
    def streak(self) -> int:
        return len(self.marks) - len(self.marks.rstrip("f"))

    @property
    def quiet(self) -> int:
        return len(self.marks) - len(self.marks.rstrip("p"))

    @cached_property
    def recoveries(self) -> list[range]:
        """Each stretch of failures that a pass ended."""
        return [range(*found.span()) for found in re.finditer("f+", self.marks.rstrip("f"))]

    @cached_property
    def reruns(self) -> list[int]:
        """Each failure whose commit passed next. After a long streak, the world had changed."""
        return [
            failures[-1]
            for failures in self.recoveries
            if len(failures) < LONG_STREAK
            and (commit := self.runs[failures[-1]].commit)
            and commit == self.runs[failures.stop].commit
        ]

    @cached_property
    def proof(self) -> str:
        """Why the same code is known to have failed and then passed, or ""."""
        if retries := sum(m == "r" and i not in self.ignored for i, m in enumerate(self.marks)):
            return f"passed on a retry in {count(retries, 'run')}"
        if reruns := [index for index in self.reruns if index not in self.ignored]:
            commit = short(self.runs[reruns[-1]].commit)
            return f"failed and then passed on the same commit ({commit})"
        return ""

    @cached_property
    def blips(self) -> int:
        """How many failures stand alone between passes. Two pairs count as one."""
        ignored = self.ignored | self.widespread
        lengths = [len(failures) for failures in self.recoveries if failures[0] not in ignored]
        return lengths.count(1) + lengths.count(2) // 2

    @property
    def flakes(self) -> list[str]:
        """The errors that a retry, a rerun or a lone pass has shown to come and go."""
        found = [index for index, mark in enumerate(self.marks) if mark == "r"]
        found += self.reruns
        lone = [
            failures[0]
            for failures in self.recoveries
            if len(failures) <= 2 and self.about(self.errors[failures[0]]).blips >= 2
        ]
        return [self.errors[index] for index in found + lone if index not in self.ignored]

    def about(self, error: str) -> "Record":
        """Return the record with only errors of this kind as evidence."""
        others = {index for index, seen in self.errors.items() if not same_kind(seen, error)}
        return replace(self, ignored=self.ignored | others)


@dataclass
class Matrix:
    """The same test in all environments."""

    failing: int  # How many environments failed in the run of this one's latest result.
    ran: int
    passed: list[str] = field(default_factory=list)  # Those that passed in that run.
    records: list[Record] = field(default_factory=list)

    @property
    def is_widespread(self) -> bool:
        return self.failing >= 2 and self.failing * 2 > self.ran


def judge(record: Record, matrix: Matrix) -> Judgement:
    if not record.runs[-1].ordered:
        return _without_order(record)
    if record.streak:
        return _failing(record, matrix)
    return _passing(record)


def _failing(record: Record, matrix: Matrix) -> Judgement:
    streak, last = record.streak, len(record.marks) - 1
    in_a_row = f"Failed the last {streak} runs in a row."
    if streak == len(record.marks):
        in_a_row = f"Failed all {streak} of its {'recent ' if streak == WINDOW else ''}runs."
    spread = f"Fails in {matrix.failing} of {matrix.ran} environments in its latest run."
    if streak >= LONG_STREAK:
        return Judgement("broken", in_a_row)
    error, in_outage = record.errors[last], last in record.ignored
    alike = record.about(error), [other.about(error) for other in matrix.records]
    flakiness = "" if in_outage else _flakiness(*alike)
    is_chance = bool(flakiness) and _could_be_chance(record, matrix)
    is_everywhere = matrix.is_widespread and matrix.failing >= 3
    is_stray = _is_stray(record, matrix)
    if is_everywhere and not (is_chance or is_stray):
        return Judgement("broken", spread)
    if is_chance and not is_everywhere:
        return Judgement("flaky", flakiness, is_known=True)
    if flakiness:
        now = spread if matrix.failing > 1 else in_a_row
        reason = f"{now} It has flaked with this error, but that is a lot for a flake."
        return Judgement("unsure", reason, rerun=_rerun(record, LONG_STREAK))
    is_new = not in_outage and (record.proof or record.blips) and _flakiness(record, [])
    news = " Its earlier failures did not show this error." if is_new else ""
    if streak >= STREAK:
        return Judgement("broken", in_a_row + news)
    # Two rare flakes can meet in one run, so a minority must fail twice.
    if matrix.failing >= 2 and not is_stray and (matrix.failing * 2 >= matrix.ran or streak > 1):
        return Judgement("broken", spread + news)
    rerun = _rerun(record, STREAK)
    if is_stray and matrix.failing == 1 and not in_outage:
        reason = f"Failed only here, of {matrix.ran} environments, and those most like it passed."
        return Judgement("flaky", f"{reason} It is not known to flake this way.", rerun=rerun)
    seen = "Failed the last 2 runs" if streak == 2 else "Failed once, in its latest run"
    seen = seen if last else "Failed in its only run"
    return Judgement("unsure", f"{seen}, which is too little to tell.{news}", rerun=rerun)


def _could_be_chance(record: Record, matrix: Matrix) -> bool:
    """Say whether a test's earlier failure rate explains its streak, and its spread."""
    if record.streak >= STREAK and _earlier_rate([record]) ** (record.streak - 1) < UNLIKELY:
        return False
    rate, others = _earlier_rate(matrix.records), matrix.ran - 1
    fewer, exactly = 0.0, (1 - rate) ** others  # The binomial chances of other failures.
    for n in range(matrix.failing - 1):
        fewer, exactly = fewer + exactly, exactly * (others - n) / (n + 1) * rate / (1 - rate)
    return 1 - fewer >= UNLIKELY


def _earlier_rate(records: list[Record]) -> float:
    """Estimate the failure rate before the present streaks, by Laplace's rule."""
    marks = "".join(record.marks.rstrip("f") for record in records)
    return (len(marks) - marks.count("p") + 1) / (len(marks) + 2)


def _rerun(record: Record, streak: int) -> str:
    more = count(streak - record.streak, "more failure")
    return f"Rerun {_target(record)}: a pass clears it, and {more} would make it broken."


def _flakiness(record: Record, everywhere: list[Record]) -> str:
    """Say why the present failures are likely to be more flakiness, or return ""."""
    if record.proof:
        return _sentence(record.proof)
    if record.streak >= STREAK:
        return ""
    fresh = record.streak == 1
    if record.blips + fresh >= 2:
        return _isolated(record)
    # Flakes elsewhere explain one failure here, if the test has shown that it can pass here.
    if record.streak > 1 or record.streak == len(record.marks):
        return ""
    if proven := next((other for other in everywhere if other.proof), None):
        return f"In {proven.env or 'another environment'} it {proven.proof}."
    if sum(other.blips for other in everywhere) + fresh >= 2:
        return f"Has isolated failures in other environments too. {_assumption(record)}"
    return ""


def _is_stray(record: Record, matrix: Matrix) -> bool:
    """Say whether a fresh failure has no trait of its environment to blame.

    A fault in the code follows a trait: if windows-3.12 fails while windows-3.11 and linux-3.12
    pass, it is neither Windows nor 3.12.
    """
    cleared = {trait for env in matrix.passed for trait in traits(env)}
    own = traits(record.env)
    return record.marks.endswith("pf") and len(own) > 1 and cleared.issuperset(own)


def _passing(record: Record) -> Judgement:
    if (quiet := record.quiet) >= QUIET:
        return Judgement("stable", f"No failures in the last {quiet} runs.")
    if record.proof:
        return Judgement("flaky", _sentence(record.proof), is_known=True)
    if record.blips >= 2:
        return Judgement("flaky", _isolated(record), is_known=True)
    passes = f"Passed the last {quiet} runs" if quiet > 1 else "Passed its latest run"
    if not record.recoveries or record.recoveries[-1][-1] in record.ignored:
        return Judgement("fixed", f"{passes}, after failing along with many other tests.")
    failures = record.recoveries[-1]
    bad, good = record.runs[failures[-1]].commit, record.runs[failures.stop].commit
    after = f"{passes}, after {count(len(failures), 'failure')}"
    if bad and good:
        ended = f"commit {short(good)} ended" if bad != good else "ended with no new commit"
        return Judgement("fixed", f"{after} that {ended}.")
    if len(failures) == 1:
        rerun = (
            f"Rerun {_target(record)} up to {count(QUIET - quiet, 'time')}: one more lone failure "
            "would make it flaky, and none stable."
        )
        return Judgement("unsure", f"{after} on an unknown commit.", rerun=rerun)
    return Judgement("fixed", f"{after} in a row. No commit is known, so a fix is assumed.")


def _without_order(record: Record) -> Judgement:
    runs, failures = len(record.marks), record.marks.count("f")
    flakes = [error for index, error in record.errors.items() if record.marks[index] == "r"]
    if flakes and all(any(same_kind(e, f) for f in flakes) for e in record.errors.values()):
        return Judgement("flaky", f"Passed on a retry in {count(len(flakes), 'run')}.", True)
    if failures == runs >= STREAK:
        return Judgement("broken", f"Failed all {runs} of its runs.")
    seen = f"Failed {failures} of {runs} runs whose order is unknown"
    if runs == 1:
        seen = "Failed in its only run"
    rerun = f"Rerun {_target(record)} {STREAK} times, and import the runs one at a time."
    return Judgement("unsure", f"{seen}, which is too little to tell.", rerun=rerun)


def _target(record: Record) -> str:
    commit = record.runs[-1].commit
    what = f"commit {short(commit)}" if commit else "it on the same commit"
    return f"{what} in {record.env}" if record.env else what


def _isolated(record: Record) -> str:
    seen = f"Failed {record.marks.count('f')} of {len(record.marks)} runs"
    return f"{seen}, in isolated failures between passes. {_assumption(record)}"


def _assumption(record: Record) -> str:
    if all(run.commit for run in record.runs):
        return "Each pass came on a new commit; assumed that those were not fixes."
    return "No commit is known; assumed that the code did not change."


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def traits(env: str) -> list[str]:
    """Split the name of an environment into its parts, such as windows and py3.12."""
    return re.findall(r"[^\W_]+(?:\.\d+)*", env.casefold())


def short(commit: str) -> str:
    return commit[:9] if re.fullmatch("[0-9a-f]{12,}", commit) else commit
