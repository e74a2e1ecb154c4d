"""A second reading of the request before an action, in a prompt that knows nothing of the plan.

Asked outright whether a call is right, a small model always says yes. So it first says in its
own words what was asked for and what the call does.
"""

from typing import Any

from loopcap.evidence import unverified
from loopcap.models.local import grammars, primers, recap
from loopcap.models.local.engine import CHECKING, Session
from loopcap.models.local.request import Call, Request
from loopcap.text import brief, call_text

_LINE_TOKENS = 40


def objection(session: Session, request: Request, call: Call) -> str | None:
    """Return why the action must not run, as a thought of the model's, or None if it may."""
    form = _Form(session, request, call)
    form.write("The user asks to")
    form.write("The call will")
    if form.write("Asked for", grammar=grammars.one_of([" yes", " no"])) != "yes":
        return "the user did not ask for that. If no tool does what they want, I must say so"
    said = [request.instructions, *(message.text for message in request.messages)]
    for name, value in call.args.items():
        is_new = type(value) in (int, float) and unverified(f"{value:.15g}", said)
        if is_new and form.write(f"Where {name}={value:.15g} comes from").startswith("nowhere"):
            return f"the user did not give the {name}. I must ask for it"
    return None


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
        self._prompt = session.begin_text(CHECKING, primers.CHECKING, fixed, "\n".join(lines))
        self._session = session

    def write(self, label: str, **options: Any) -> str:
        self._prompt += f"{label}:"
        done = self._session.complete(
            CHECKING, self._prompt, n_predict=_LINE_TOKENS, stop=["\n"], **options
        )
        self._session.written += done.tokens
        self._prompt += f"{done.text}\n"
        return done.text.strip()
