"""A second reading of the request before an action, in a prompt that knows nothing of the plan.

The model finishes short lines, and code draws the conclusion. In doubt, the action is withheld.
"""

import operator
import re
from collections.abc import Callable, Sequence

from loopcap.evidence import unverified
from loopcap.models.local import grammars, primers, recap
from loopcap.models.local.engine import CHECKING, Session
from loopcap.models.local.request import Call, Request
from loopcap.text import brief, call_text

_LINE_TOKENS = 40
_NUMBER = r"\$?(-?\d+(?:\.\d+)?)%?"
_COMPARISON = re.compile(rf"(not )?\(?{_NUMBER} ?([<>]=?|[=!]=) ?{_NUMBER}\)?", re.ASCII)
_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def objection(
    session: Session, request: Request, call: Call, conditions: Sequence[str]
) -> str | None:
    """Return why the action must not run, in words for the model, or None if it may."""
    form = _Form(session, request, call)
    form.write("The user asks to")
    form.write("The call will")
    if form.choose("Asked for", "yes", "no") != "yes":
        return "I did not ask for that. If no tool does what I asked, say that you cannot do it"
    said = [request.instructions, *(message.text for message in request.messages)]
    for name, value in call.args.items():
        is_new = type(value) in (int, float) and unverified(f"{value:.15g}", said)
        if is_new and form.write(f"Where {name}={value:.15g} comes from").startswith("nowhere"):
            return f"I did not give the {name}. Ask me for it"
    if not conditions:
        return None
    facts = recap.results(request.since_request, 2000) or recap.results(request.messages, 2000)[-2:]
    form.prompt += session.defused(f"Facts: {'; '.join(facts) or 'none'}\n")
    for condition in conditions:
        form.prompt += f"Condition: {condition}\n"
        filled = form.write("With the facts")
        holds = compared(filled, [*facts, condition]) or form.choose(
            "Holds", "yes", "no", "unknown"
        )
        if holds != "yes":
            return "the condition is not met" if holds == "no" else "the facts do not settle it"
    return None


def compared(text: str, sources: Sequence[str]) -> str | None:
    """Work out a comparison of two numbers, which the model does badly. Else return None."""
    if not (found := _COMPARISON.fullmatch(text)):
        return None
    negated, left, sign, right = found.groups()
    # A count, such as the length of a list, is in no source.
    if any(float(figure) > 20 for figure in unverified(f"{left} {right}", sources)):
        return "unknown"
    return "yes" if _OPERATORS[sign](float(left), float(right)) != bool(negated) else "no"


class _Form:
    def __init__(self, session: Session, request: Request, call: Call) -> None:
        tool = next(tool for tool in request.tools if tool["name"] == call.name)
        instructions = " ".join(request.instructions.split())
        lines = [
            *(f"Earlier: {exchange}" for exchange in recap.earlier(request, with_results=False)),
            f"Request: {recap.asked(request)}",
            f"Call: {call_text(call.name, call.args)} - {brief(tool['description'], 300)}\n",
        ]
        fixed = instructions and f"Instructions: {instructions}\n"
        self.prompt = session.begin_text(CHECKING, primers.CHECKING, fixed, "\n".join(lines))
        self._session = session

    def write(self, label: str, **options: object) -> str:
        self.prompt += f"{label}:"
        options |= {"n_predict": _LINE_TOKENS, "stop": ["\n"]}
        done = self._session.complete(CHECKING, self.prompt, None, **options)
        self._session.written += done.tokens
        self.prompt += f"{done.text}\n"
        return done.text.strip()

    def choose(self, label: str, *choices: str) -> str:
        return self.write(label, grammar=grammars.one_of(f" {choice}" for choice in choices))
