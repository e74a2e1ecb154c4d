"""Finding and calling a user's own checks."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopcap import user_code
from loopcap.blocking import call_user
from loopcap.errors import UsageError
from loopcap.evals.cases import Check
from loopcap.outcome import Outcome
from loopcap.text import brief, error_text


@dataclass
class Findings:
    """What is wrong with an outcome, which checks crashed, and the scores that checks gave."""

    problems: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)


def function_of(check: Check, folder: Path) -> Callable[..., Any]:
    """Return a check's function. Raise UsageError unless it takes the case's arguments."""
    function = check.use
    if isinstance(function, str):
        function = user_code.load_object(str(folder / function))
    try:
        inspect.signature(function).bind(None, **check.model_extra or {})
    except (TypeError, ValueError) as error:
        raise UsageError(f"The check {_name(check)} cannot be called: {error}.") from None
    return function  # type: ignore[no-any-return]


async def run_check(check: Check, folder: Path, outcome: Outcome, findings: Findings) -> None:
    name, arguments = _name(check), check.model_extra or {}
    try:
        said = await call_user(function_of(check, folder), outcome, **arguments)
        if isinstance(said, Mapping):
            findings.scores |= {str(key): float(score) for key, score in said.items()}
        elif said is False or isinstance(said, str):
            findings.problems.append(f"The check {name} failed. {said or ''}".strip())
        elif said is not True and said is not None:
            raise TypeError(f"return True, False or a text, not {type(said).__name__}")
    except AssertionError as error:
        why = str(error) or traceback.extract_tb(error.__traceback__)[-1].line or ""
        findings.problems.append(f"The check {name} failed. {brief(why, 1000)}")
    except Exception as error:
        cause = error_text(error)
        findings.crashes.append(f"The check {name} crashed. {cause}")


def _name(check: Check) -> str:
    return str(getattr(check.use, "__name__", check.use))
