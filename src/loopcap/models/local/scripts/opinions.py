"""Second opinions on an action. A small model tends to say yes, so how sure it is counts."""

import re
from collections.abc import Sequence

from loopcap.models.local import recap
from loopcap.models.local.engine import CHECKING, Turn
from loopcap.models.local.formats import SMOLLM3
from loopcap.models.local.request import Call, Tool
from loopcap.models.local.scripts import primers
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief, call_text

# Sums of two log odds. Most near tools fall below the first, and most right ones above it.
_LEAST_ODDS, _LEAST_FOR_AN_EXTRA, _FOR_ITS_OWN_WORD = -1, 4, 2


def is_asked_for(task: Task, tool: Tool, call: Call, subject: str, *, is_extra: bool) -> bool:
    """`subject` is the record behind the call's ids, which say nothing themselves.

    An action `is_extra` if the model had first named others, or the request is a question.
    """

    def check() -> bool:
        about = brief(tool["description"], 300)
        made = brief(call_text(call.name, call.args), 300) + (subject and f" for {subject}")
        said = task.wanted if recap.exchanges(task.request) else recap.asked(task.request)
        odds = sum(
            _odds(task, *way, [*primers.NEAR_MISSES, (request, call.name, made, about, "")])
            for way, request in zip(primers.ASKING, (said, task.wanted), strict=True)
        )
        verb = re.split(r"[\W_]|(?=[A-Z])", call.name)[0]
        odds += _FOR_ITS_OWN_WORD * (verb in task.wanted.lower().split())
        return odds > (_LEAST_FOR_AN_EXTRA if is_extra else _LEAST_ODDS)

    return task.notebook.confirms(f"{call.name} is asked for", check)


def is_due(task: Task, call: Call, *, answer: bool) -> bool:
    """Whether the action follows from that answer to the request's question."""
    checked = f"{task.question} {'Yes' if answer else 'No'}."
    case = (task.wanted, "", brief(call_text(call.name, call.args), 300), checked, "")
    cases = [*primers.DECISIONS, case]
    return task.notebook.confirms(str(case), lambda: _odds(task, *primers.DECIDING, cases) > 0)


def _odds(task: Task, rule: str, form: str, cases: Sequence[Sequence[str]]) -> float:
    turns: list[Turn] = [{"role": "system", "content": rule}]
    for request, tool, call, about, verdict in cases:
        asked = form.format(request=request, tool=tool, call=call, about=about)
        turns.append({"role": "user", "content": asked})
        turns += [{"role": "assistant", "content": SMOLLM3.reply_opening + verdict}] * bool(verdict)
    prompt = task.session.begin(CHECKING, turns, fixed=len(turns) - 2) + SMOLLM3.reply_opening
    return task.session.odds(CHECKING, prompt, "Yes", "No")
