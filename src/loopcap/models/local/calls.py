"""Getting calls from the model: code writes the fixed parts, and a grammar holds the rest."""

import json
from collections.abc import Sequence
from typing import Any

from loopcap.models.local import grammars
from loopcap.models.local.engine import WITH_TOOLS, Session
from loopcap.models.local.formats import CALL, Format
from loopcap.models.local.request import Call, Request, Tool

MAX_CALLS = 8
_OPENING = '{"name": "'


class CutOffError(Exception):
    """The tokens ran out in the middle of a call."""


def write_calls(session: Session, request: Request, form: Format, prompt: str) -> list[Call]:
    """Continue the prompt with a call, and go on while the model opens new ones."""
    calls: list[Call] = []
    prompt += form.first
    ending = '("," | "]")' if form.is_single_turn else '"\\n"'
    while len(calls) < MAX_CALLS:
        call, written = _write_call(session, request, prompt, ending)
        if call in calls:
            break
        calls.append(call)
        prompt += written[:-1]
        if not request.several_calls:
            break
        if written[-1] != "," and not _opens_another(session, form, prompt):
            break
        prompt += form.between
    return calls


def choose(session: Session, slot: int, prompt: str, texts: Sequence[str], **options: Any) -> str:
    """Return the text that the model goes on with. It writes only what tells them apart."""
    begun = ""
    while len(texts) > 1:
        grammar = grammars.one_of(text.removeprefix(begun) for text in texts)
        done = session.fill(slot, prompt + begun, session.written + 1, grammar=grammar, **options)
        begun += done.text
        texts = [text for text in texts if text.startswith(begun)]
        if not (done.text and texts):
            raise CutOffError
    return texts[0]


def _named(tool: Tool) -> str:
    return json.dumps(tool["name"])[1:] + ","


def _write_call(session: Session, request: Request, prompt: str, ending: str) -> tuple[Call, str]:
    """Return a call and its text, with the one character that ends it."""
    tools = {_named(tool): tool for tool in request.allowed}
    tool = tools[choose(session, WITH_TOOLS, prompt + _OPENING, list(tools))]
    text = f'{_OPENING}{_named(tool)} "arguments":'
    forced, grammar = grammars.for_arguments(
        session, WITH_TOOLS, prompt + text, tool["parameters"], f'"}}" {ending}'
    )
    # Stopping at the line's end saves the step in which the model would say that it is done.
    done = session.fill(
        WITH_TOOLS, prompt + text + forced, request.max_tokens, grammar=grammar, stop=["\n"]
    )
    arguments = forced + done.text + done.stop
    try:
        return Call(tool["name"], json.loads(arguments[:-2])), text + arguments
    except ValueError:
        raise CutOffError from None


def _opens_another(session: Session, form: Format, prompt: str) -> bool:
    if form.is_single_turn:
        return False
    return session.complete(WITH_TOOLS, prompt + form.last, n_predict=5, stop=[CALL]).stop == CALL
