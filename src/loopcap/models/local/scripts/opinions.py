"""Second opinions on an action. A small model tends to say yes, so how sure it is counts."""

import re
from collections.abc import Sequence

from loopcap.models.local import recap
from loopcap.models.local.engine import CHECKING, Turn
from loopcap.models.local.formats import SMOLLM3
from loopcap.models.local.request import Call
from loopcap.models.local.scripts import primers
from loopcap.models.local.scripts.interpreter import Step
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief, call_text

# Sums of two log odds. Most near tools fall below the least, and most right ones above it.
_LEAST_ODDS, _FOR_ITS_OWN_WORD = -1, 3
# Between these margins a quick opinion often errs, so a thought decides.
SURELY_NOT, SURELY = -7, 3
_IN_A_LOOP = ", and likewise for each other that is meant"  # This also lifts near tools a little.


def margin(task: Task, step: Step, subject: str) -> float:
    """Return log odds that are above 0 if the tool seems to be asked for.

    `subject` is the record behind the call's ids, which say nothing themselves.
    """
    call, is_looped = step.call, bool(step.place.items)
    subject = f"{subject or 'this one'}{_IN_A_LOOP}" if is_looped else subject

    def weigh() -> str:
        about = task.about(call.name)
        made = brief(call_text(call.name, call.args), 300) + (subject and f" for {subject}")
        said = task.wanted if recap.exchanges(task.request) else recap.asked(task.request)
        own, restated = (
            _odds(task, *way, [*primers.NEAR_MISSES, (request, call.name, made, about, "")])
            for way, request in zip(primers.ASKING, (said, task.wanted), strict=True)
        )
        odds = own + restated + _FOR_ITS_OWN_WORD * _shares_a_verb(call.name, task.wanted)
        odds -= _LEAST_ODDS + is_looped
        # The restating may have lost a "not", so it cannot outweigh the user's own words.
        return f"{min(odds, SURELY) if own < 0 else odds:.2f}"

    return float(task.notebook.recall(f"odds of {call.name}", weigh))


def _shares_a_verb(tool: str, wanted: str) -> bool:
    """Whether a clause opens with a word of the tool's name: "remind" and `send_reminder`."""
    words = {word[:5].lower() for word in re.findall(r"[A-Za-z][a-z]*", tool)}
    return any(verb[:5] in words for verb in re.findall(r"(?:^|, | and )([a-z]+)", wanted))


def odds_due(task: Task, call: Call, *, answer: bool) -> float:
    """Return the log odds that the action follows from that answer to the request's question."""
    checked = f"{task.question} {'Yes' if answer else 'No'}."
    case = (task.wanted, "", brief(call_text(call.name, call.args), 300), checked, "")
    cases = [*primers.DECISIONS, case]
    odds = task.notebook.recall(
        f"due {case}", lambda: f"{_odds(task, *primers.DECIDING, cases):.2f}"
    )
    return float(odds)


def _odds(task: Task, rule: str, form: str, cases: Sequence[Sequence[str]]) -> float:
    turns: list[Turn] = [{"role": "system", "content": rule}]
    for request, tool, call, about, verdict in cases:
        asked = form.format(request=request, tool=tool, call=call, about=about)
        turns.append({"role": "user", "content": asked})
        turns += [{"role": "assistant", "content": SMOLLM3.reply_opening + verdict}] * bool(verdict)
    prompt = task.session.begin(CHECKING, turns, fixed=len(turns) - 2) + SMOLLM3.reply_opening
    return task.session.odds(CHECKING, prompt, "Yes", "No")
