"""Saved results, and the gate that holds new ones against them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from loopcap.errors import UsageError
from loopcap.evals.report import CaseResult, Comparison, ModelResult, pass_rate
from loopcap.evals.saving import check_replaceable
from loopcap.evals.statistics import chance_of_fall
from loopcap.files.decoding import read_text
from loopcap.text import brief, count

MISSES_IN_A_ROW = 8  # that make a case broken, and not unlucky
SIGNIFICANCE = 0.05


class Known(BaseModel):
    """How a case went when the baseline was saved."""

    digest: str
    right: int = Field(ge=0)
    tries: int = Field(ge=1, le=1000)
    wrong_actions: list[str]

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.right > self.tries:
            raise ValueError("more tries are right than were made")
        return self


Before = Mapping[str, Known]


class Baseline(BaseModel):
    format: Literal["loopcap-baseline"]
    version: Literal[1]
    models: dict[str, dict[str, Known]]

    def for_model(self, model: str, cases: Sequence[CaseResult]) -> Before:
        """Return that model's results, or the only model's, so that a new one can be gated."""
        if model not in self.models and len(self.models) != 1:
            raise UsageError(
                f"The baseline has no results of {model}, only of {', '.join(self.models)}. "
                "Save one of a single model, to compare any other with it."
            )
        before = self.models.get(model, next(iter(self.models.values())))
        if not any(_unchanged(case, before) for case in cases):
            raise UsageError(
                "The baseline has none of these cases as they are now. Save a new one."
            )
        return before


def of(results: Sequence[ModelResult]) -> Baseline:
    """Make a baseline. A try that ended in an error says nothing of the agent, and is left out."""
    models = {
        result.model: {
            case.name: Known(
                digest=case.digest,
                right=case.right,
                tries=tries,
                wrong_actions=sorted(_wrong_actions(case)),
            )
            for case in result.cases
            if (tries := sum(trial.verdict != "error" for trial in case.trials))
        }
        for result in results
    }
    if not all(models.values()):
        raise UsageError("Every try of a model ended in an error, so no baseline was saved.")
    return Baseline(format="loopcap-baseline", version=1, models=models)


def load(path: Path) -> Baseline:
    try:
        return Baseline.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            f"{path} is not a baseline: {' '.join(map(str, first['loc']))} {first['msg']}. "
            "Make one with --save-baseline."
        ) from None


def check_target(path: Path) -> None:
    check_replaceable(path, "loopcap-baseline", "a baseline")


def needs_retry(case: CaseResult, before: Before) -> bool:
    """Say whether a case looks broken, but has not missed often enough to be sure."""
    return _looks_broken(case, before) and len(case.trials + case.retries) < MISSES_IN_A_ROW


def compare(cases: Sequence[CaseResult], before: Before) -> Comparison:
    failures, regressed = [], []
    for case in cases:
        accepted = before[case.name].wrong_actions if case.name in before else []
        tries = case.trials + case.retries
        if new := [action for action in _wrong_actions(case) if action not in accepted]:
            failures.append(f"A new wrong action in {_named([case])}: {brief(new[0], 300)}.")
        elif _looks_broken(case, before):
            failures.append(
                f"{_named([case])} was always right, and now missed {len(tries)} times."
            )
        else:
            continue
        regressed.append(case.name)
    pairs = [(known, case) for case in cases if (known := _unchanged(case, before))]
    rate_before = sum(known.right / known.tries for known, _ in pairs) / len(pairs)
    rate_now = pass_rate([case for _, case in pairs])
    p_value = chance_of_fall(((k.right, k.tries), (c.right, len(c.trials))) for k, c in pairs)
    worse = [c for k, c in pairs if c.right * k.tries < k.right * len(c.trials)]
    if p_value < SIGNIFICANCE:
        failures.append(
            f"The pass rate fell from {rate_before:.0%} to {rate_now:.0%}, which is more than "
            f"chance (p = {p_value:.2g})."
        )
        regressed += [case.name for case in worse if case.name not in regressed]
    groups = {
        "Worse, but within chance": [case for case in worse if case.name not in regressed],
        "Better": [c for k, c in pairs if c.right * k.tries > k.right * len(c.trials)],
        "New or changed, so gated only on wrong actions": [
            case for case in cases if not _unchanged(case, before)
        ],
    }
    notes = [f"{heading}: {_named(group)}." for heading, group in groups.items() if group]
    if gone := before.keys() - {case.name for case in cases}:
        notes.append(f"Not run: {count(len(gone), 'case')} of the baseline.")
    return Comparison(
        cases=len(pairs),
        rate_before=rate_before,
        rate_now=rate_now,
        p_value=p_value,
        failures=failures,
        regressed=regressed,
        notes=notes,
    )


def _unchanged(case: CaseResult, before: Before) -> Known | None:
    known = before.get(case.name)
    return known if known and known.digest == case.digest else None


def _looks_broken(case: CaseResult, before: Before) -> bool:
    known = _unchanged(case, before)
    was_steady = known is not None and known.right == known.tries
    is_open = not any(trial.is_right or trial.wrong_actions for trial in case.trials + case.retries)
    return was_steady and is_open


def _wrong_actions(case: CaseResult) -> list[str]:
    trials = case.trials + case.retries
    return list(dict.fromkeys(action for trial in trials for action in trial.wrong_actions))


def _named(cases: Sequence[CaseResult]) -> str:
    more = f" and {len(cases) - 5:,} more" if len(cases) > 5 else ""
    return ", ".join(f'"{brief(case.name, 80)}"' for case in cases[:5]) + more
