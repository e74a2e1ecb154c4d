"""The results of an evaluation, and whether they pass."""

import os
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, computed_field

from loopcap.evals.saving import write
from loopcap.evals.statistics import wilson_interval
from loopcap.evals.trial import Trial, total
from loopcap.outcome import Usage
from loopcap.text import count


class CaseResult(BaseModel):
    """One model's tries of one case."""

    name: str
    tags: list[str]
    digest: str
    trials: list[Trial] = []
    retries: list[Trial] = []  # made only to tell a regression from noise, so in no rate

    @property
    def right(self) -> int:
        return sum(trial.is_right for trial in self.trials)


class Comparison(BaseModel):
    """How one model's results differ from a baseline's."""

    cases: int  # that both have, unchanged
    rate_before: float
    rate_now: float
    p_value: float
    failures: list[str]  # each fails the gate
    regressed: list[str]  # the cases that those name
    notes: list[str]


class ModelResult(BaseModel):
    """One model's results."""

    model: str
    cases: list[CaseResult]
    comparison: Comparison | None = None

    @property
    def trials(self) -> list[Trial]:
        return [trial for case in self.cases for trial in case.trials]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pass_rate(self) -> float:
        return pass_rate(self.cases)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.pass_rate, len(self.cases))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdicts(self) -> dict[str, int]:
        return Counter(trial.verdict for trial in self.trials)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def wrong_actions(self) -> int:
        return sum(len(trial.wrong_actions) for trial in self.trials)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scores(self) -> dict[str, float]:
        """The mean of each score that checks gave, over the tries that have it."""
        trials = self.trials
        names = dict.fromkeys(name for trial in trials for name in trial.scores)
        return {name: fmean(t.scores[name] for t in trials if name in t.scores) for name in names}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def usage(self) -> Usage:
        return total([trial.usage for trial in self.trials])

    def failures(self, min_pass: float | None) -> list[str]:
        found = list(self.comparison.failures) if self.comparison else []
        if min_pass is not None and self.pass_rate < min_pass:
            found.append(f"The pass rate of {self.pass_rate:.1%} is under {min_pass:.1%}.")
        if self.comparison:
            return found
        if missed := sum(case.right < len(case.trials) for case in self.cases) * (min_pass is None):
            found.append(f"{missed:,} of {count(len(self.cases), 'case')} missed.")
        if self.wrong_actions:
            found.append(f"There {_were(self.wrong_actions, 'wrong action')}.")
        return found


class Report(BaseModel):
    """What `evaluate` found. Print it to read it."""

    results: list[ModelResult]
    min_pass: float | None = None

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def failures(self) -> list[str]:
        """Why the evaluation does not pass, if it does not."""
        return [
            f"{result.model}: {failure}" if len(self.results) > 1 else failure
            for result in self.results
            for failure in result.failures(self.min_pass)
        ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.failures

    def assert_passed(self) -> None:
        """Raise AssertionError, with the misses and their traces, unless it passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(f"{' '.join(self.failures)}\n\n{self}")

    def save_baseline(self, file: str | os.PathLike[str]) -> None:
        from loopcap.evals import baseline

        baseline.check_target(Path(file))
        write(Path(file), baseline.of(self.results).model_dump_json(indent=2) + "\n")

    def save_junit(self, file: str | os.PathLike[str]) -> None:
        from loopcap.evals import junit

        junit.check_target(Path(file))
        write(Path(file), junit.as_xml(self))

    def __str__(self) -> str:
        from loopcap.evals.rendering import as_text

        return as_text(self)

    def __repr__(self) -> str:
        return f"<Report: {' '.join(self.failures) or 'passed'}>"


def pass_rate(cases: Collection[CaseResult]) -> float:
    return sum(case.right for case in cases) / sum(len(case.trials) for case in cases)


def _were(number: int, noun: str) -> str:
    return f"{'was' if number == 1 else 'were'} {count(number, noun)}"
