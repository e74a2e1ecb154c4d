"""A script may drop the request's condition, turn it round, or test something else."""

from collections.abc import Sequence
from contextlib import suppress

from loopcap.expressions.values import as_text
from loopcap.models.local.request import Call
from loopcap.models.local.scripts import opinions, prose, showing
from loopcap.models.local.scripts.errors import DoubtError, PlainHaltError, UnknownError
from loopcap.models.local.scripts.interpreter import Interpreter, Step
from loopcap.models.local.scripts.leads import unread
from loopcap.models.local.scripts.task import Task

_SHORT = 400
_OVER_A_THOUGHT = -1  # log odds. A thought often reads "unless" the wrong way round.


def check_before(task: Task, steps: Sequence[Step], done: Interpreter) -> None:
    """Raise unless a second reading finds that the condition allows the first actions."""
    progress, tested = task.notebook.progress, [step for step in steps if step.place.is_tested]
    if not task.question or task.has_acted:
        return
    unknown, first = UnknownError(f"First look up: {task.question}"), steps[0].call
    if progress.is_doubted and unread(task, first):
        raise DoubtError(about=first)
    is_thought = progress.is_thought and bool(task.notebook.calls)
    if not (is_thought or done.has_tested or tested):
        raise DoubtError(about=first) if unread(task, first) else unknown
    if len({as_text(list(step.place.items)) for step in tested}) > 1:
        return  # Each item has its own answer.
    try:
        answer = prose.holds(task, _facts(task, done, tested), task.question)
    except ValueError:
        if is_thought or done.has_compared:
            return
        raise unknown from None
    # An action may stand outside the test that should guard it.
    odds = opinions.odds_due(task, (tested or steps)[0].call, answer=answer)
    if is_thought and odds < _OVER_A_THOUGHT:
        raise PlainHaltError("I cannot be sure that the condition holds, so I have done nothing.")
    if not is_thought and odds <= 0:
        raise DoubtError


def rules_out(task: Task, actions: Sequence[str], done: Interpreter) -> bool:
    """Whether a second reading agrees with a script that took none of these actions."""
    with suppress(ValueError):
        if task.question and done.has_tested:
            answer = prose.holds(task, _facts(task, done, ()), task.question)
            calls = (Call(name, {}) for name in actions)
            return all(opinions.odds_due(task, call, answer=answer) <= 0 for call in calls)
    return False


def _facts(task: Task, done: Interpreter, tested: Sequence[Step]) -> str:
    calls = [step.call for step in done.made] or task.notebook.succeeded
    told = dict.fromkeys(showing.gave(call, task.notebook.text(call)) for call in calls)
    facts = [text for text in told if len(text) < _SHORT][-3:]
    if len(facts) < len(told):
        records = [item for step in tested[:1] for item in step.place.items] or done.grounds
        facts += [text for text in map(as_text, records) if len(text) < _SHORT]
    return "; ".join(facts)
