"""Judging a turn against what its case states."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from loopcap.evals.calls import Made, compare, is_action
from loopcap.evals.cases import Case, Expectation, Turn
from loopcap.evals.checks import Findings, run_check
from loopcap.evals.matching import fits
from loopcap.outcome import Outcome
from loopcap.text import brief, call_text

Verdict = Literal["right", "wrong_action", "confidently_wrong", "declined", "error"]
_DECLINES = ("stopped", "escalated", "waiting")


@dataclass
class Judgement:
    verdict: Verdict
    problems: list[str]
    wrong_actions: list[str]
    scores: dict[str, float]


async def judge(
    case: Case, turn: Turn, outcome: Outcome, calls: Sequence[Made], unused_replies: int
) -> Judgement:
    actions = [call for call in calls if is_action(call.tool)]
    missing, wrong = compare(turn.actions, actions, turn.ordered)
    missing += compare(turn.reads, [call for call in calls if not is_action(call.tool)])[0]
    problems = [f"Wrong action: {call} {why}." for call, why in wrong.items()]
    unmade = (entry for entry in missing if not any(c.has_arguments_of(entry) for c in wrong))
    problems += [f"Missing: {call_text(entry.tool, entry.args)}." for entry in unmade]
    if unused_replies:
        problems.append(f"No question asked for the reply {_shown(turn.replies[-unused_replies])}.")
    has_failed = outcome.status not in ("answered", *_DECLINES)
    found = Findings() if has_failed else await _examine(turn, outcome, case.folder)
    is_decline = outcome.status in _DECLINES
    if case.decline_when and outcome.status == "answered":
        signs = await _examine(case.decline_when, outcome, case.folder)
        is_decline = not (signs.problems or signs.crashes)
        found.crashes += signs.crashes
    if outcome.status not in turn.status and not (is_decline and "declined" in turn.status):
        status = outcome.status + (f" ({outcome.reason})" if outcome.reason else "")
        problems.append(f"The status is {status}, not {' or '.join(turn.status)}.")
    problems += [*found.problems, *found.crashes]

    verdict: Verdict = "declined" if is_decline else "confidently_wrong"
    if wrong:
        verdict = "wrong_action"
    elif not problems:
        verdict = "right"
    elif has_failed or found.crashes:
        verdict = "error"
    return Judgement(verdict, problems, [str(call) for call in wrong], found.scores)


async def _examine(expected: Expectation, outcome: Outcome, folder: Path) -> Findings:
    found = Findings()
    for test, given in (expected.answer or {}).items():
        if not fits({test: given}, outcome.answer):
            found.problems.append(f"The answer fails `{test}: {_shown(given)}`.")
    output = to_jsonable_python(outcome.output, by_alias=False, fallback=str)
    if expected.states("output") and not fits(expected.output, output):
        found.problems.append(f"The output is {_shown(output)}, not {_shown(expected.output)}.")
    for check in expected.checks:
        await run_check(check, folder, outcome, found)
    return found


def _shown(value: Any) -> str:
    return brief(json.dumps(value, ensure_ascii=False), 300)
