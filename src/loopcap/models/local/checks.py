"""Second readings of the request before an action, in prompts that know nothing of the plan.

Asked outright whether a call is right, a small model always says yes. So it first says in its
own words what was asked for and what the call does.
"""

from typing import Any

from loopcap.models.local import grammars, primers, recap
from loopcap.models.local.calls import choose
from loopcap.models.local.engine import CHECKING, Session
from loopcap.models.local.request import Call, Request, Tool
from loopcap.text import brief, call_text

_LINE_TOKENS = 40
_DOUBT = [[" no", -2]]  # It has already listed the item, so only a clear no takes it off.


def condition(session: Session, request: Request) -> str:
    """Return the question on which the request depends, if it does."""
    return "" if (asked := _Form(session, request).condition).startswith("none") else asked


def is_asked_for(session: Session, request: Request, tool: Tool, call: Call) -> bool:
    form = _Form(session, request)
    form.add(f"Call: {call_text(call.name, call.args)} - {brief(tool['description'], 300)}")
    form.write("The call will")
    return form.write("Asked for", grammar=grammars.one_of([" yes", " no"])) == "yes"


def fits(session: Session, request: Request, item: str, what: str) -> bool:
    """Shown a whole list, the model takes any item. Shown one, it can tell.

    Without `what`, it reads from the request what is wanted.
    """
    prompt = session.begin_text(CHECKING, primers.FITTING, "", recap.request_lines(request))
    wanted, shown = "\nIt acts on each:", f"\nItem: {item}\nThe item is:"
    for opening in [f"{wanted} {what}{shown}"] if what else [wanted, shown]:
        prompt += session.defused(opening)
        prompt += session.fill(CHECKING, prompt, session.written + _LINE_TOKENS, stop=["\n"]).text
    verdict = choose(session, CHECKING, f"{prompt}\nFits:", [" yes", " no"], logit_bias=_DOUBT)
    return verdict == " yes"


def acts_on_yes(session: Session, request: Request, question: str) -> bool:
    """Read which way round a condition is, since a plan may turn an "unless" into an "if"."""
    rest = f"{recap.request_lines(request)}\nQuestion: {question}\nThe user's words:"
    prompt = session.begin_text(CHECKING, primers.BOTH_WAYS, "", rest)
    prompt += session.fill(CHECKING, prompt, session.written + _LINE_TOKENS, stop=["\n"]).text
    prompt += "\nIf yes, the action is:"
    bias = [[" wanted", 1]]  # Most conditions are that way round.
    return choose(session, CHECKING, prompt, [" wanted", " ruled"], logit_bias=bias) == " wanted"


def only_reads(session: Session, tool: Tool) -> bool:
    line = f"{tool['name']}: {brief(tool['description'], 300)} ->"
    prompt = session.begin_text(CHECKING, primers.SORTING, "", line)
    return choose(session, CHECKING, prompt, [" returns", " changes"]) == " returns"


def is_words(text: str) -> bool:
    """Where an id belongs, these are more often the thing's name."""
    return " " in text or not any(map(str.isdigit, text))


class _Form:
    """The request is read before the call is shown, which would colour the reading."""

    def __init__(self, session: Session, request: Request) -> None:
        fixed = "".join(f"{line}\n" for line in recap.instructions(request))
        rest = recap.request_lines(request)
        self._prompt = session.begin_text(CHECKING, primers.CHECKING, fixed, f"{rest}\n")
        self._session = session
        self.write("The user asks to")
        self.condition = self.write("Condition")

    def add(self, line: str) -> None:
        self._prompt += self._session.defused(f"{line}\n")

    def write(self, label: str, **options: Any) -> str:
        self._prompt += self._session.defused(f"{label}:")
        done = self._session.complete(
            CHECKING, self._prompt, n_predict=_LINE_TOKENS, stop=["\n"], **options
        )
        self._session.written += done.tokens
        self._prompt += f"{done.text}\n"
        return done.text.strip()
