"""Getting calls from the model: code writes the fixed parts, and a grammar holds the rest."""

import json
from collections.abc import Sequence
from dataclasses import replace

from loopcap.models.local import grammars
from loopcap.models.local.engine import WITH_TOOLS, Session
from loopcap.models.local.formats import CALL, Format
from loopcap.models.local.request import Call, Request

MAX_CALLS = 8


class CutOffError(Exception):
    """The tokens ran out in the middle of a call."""


def write_calls(
    session: Session,
    request: Request,
    form: Format,
    prompt: str,
    names: Sequence[str] = (),
    *,
    more: bool = True,
) -> list[Call]:
    """Continue the prompt with a call of each name, or else with one of the model's choice.

    With `more`, go on while the model opens new calls. They are held to the last name.
    """
    calls: list[Call] = []
    prompt += form.first
    more = more and request.several_calls
    ending = '("," | "]")' if form.is_single_turn else '"\\n"'
    for count in range(1, max(MAX_CALLS, len(names)) + 1):
        tools = [t for t in request.allowed if not names or t["name"] == names[:count][-1]]
        call, written = _write_call(session, replace(request, allowed=tools), prompt, ending)
        is_repeat = call in calls
        calls += [] if is_repeat else [call]
        prompt += written[:-1]
        if count >= len(names) and (
            is_repeat
            or not (more and (written[-1] == "," or _opens_another(session, form, prompt)))
        ):
            break
        prompt += form.between
    return calls


def _write_call(session: Session, request: Request, prompt: str, ending: str) -> tuple[Call, str]:
    """Return a call and its text, with the one character that ends it."""

    def fill(text: str, grammar: str) -> str:
        return session.fill(WITH_TOOLS, prompt + text, request.max_tokens, grammar=grammar).text

    tools = {
        json.dumps(tool["name"], ensure_ascii=False)[1:] + ",": tool for tool in request.allowed
    }
    text = '{"name": "'
    name = fill(text, grammars.one_of(tools)) if len(tools) > 1 else next(iter(tools))
    if name not in tools:
        raise CutOffError
    text += f'{name} "arguments":'
    schema, rule = tools[name]["parameters"], f'" " value "}}" {ending}'
    arguments = fill(text, grammars.for_schema(session, WITH_TOOLS, prompt + text, schema, rule))
    try:
        return Call(tools[name]["name"], json.loads(arguments[:-2])), text + arguments
    except ValueError:
        raise CutOffError from None


def _opens_another(session: Session, form: Format, prompt: str) -> bool:
    if form.is_single_turn:
        return False
    return session.complete(WITH_TOOLS, prompt + form.last, n_predict=5, stop=[CALL]).stop == CALL
