"""A second reading of the request before an action, in a prompt that knows nothing of the plan.

Asked outright whether a call is right, a small model always says yes. So it first says in its
own words what was asked for and what the call does.
"""

import json
from collections.abc import Iterator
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
    for name, value in _unsourced(request, call):
        shown = json.dumps(value, ensure_ascii=False)
        if form.write(f"Where {name}={shown} comes from").startswith("nowhere"):
            return f"the user did not give the {name}. I must ask for it"
    return None


def _unsourced(request: Request, call: Call) -> Iterator[tuple[str, Any]]:
    """Yield the figures, dates and keys that nobody wrote as the call does. Prose is its own."""
    said = [request.instructions, *(message.text for message in request.messages)]
    reads = (tool for tool in request.tools if tool["name"] not in request.actions)
    keys = {name for tool in reads for name in tool["parameters"].get("required", [])}
    for name, value in call.args.items():
        if type(value) in (int, float):
            is_new = bool(unverified(f"{value:.15g}", said))
        elif isinstance(value, str) and name in keys:
            is_new = not any(value.casefold() in text.casefold() for text in said)
        else:
            is_new = (
                isinstance(value, str) and value[:1].isdigit() and bool(unverified(value, said))
            )
        if is_new:
            yield name, value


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
        self._prompt += self._session.defused(f"{label}:")
        done = self._session.complete(
            CHECKING, self._prompt, n_predict=_LINE_TOKENS, stop=["\n"], **options
        )
        self._session.written += done.tokens
        self._prompt += f"{done.text}\n"
        return done.text.strip()
