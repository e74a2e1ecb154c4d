"""Getting calls from the model: code writes the fixed parts, and a grammar holds the rest."""

import json
import math
from collections.abc import Iterator, Sequence

from loopcap.models.local import grammars
from loopcap.models.local.engine import CHOOSING, Session
from loopcap.models.local.request import Call, Tool

MAX_CALLS = 8


class CutOffError(Exception):
    """The tokens ran out in the middle of a call."""


def log_odds(session: Session, prompt: str) -> float:
    """How much likelier the reply is to open with <tool_call> than with words."""
    odds = session.complete(CHOOSING, prompt, n_predict=1, n_probs=8).odds
    chance = sum(p for top in odds[:1] for token, p in top.items() if token.startswith(("<", "[")))
    chance = min(max(chance, 0.001), 0.999)
    return math.log(chance / (1 - chance))


def write_calls(
    session: Session, prompt: str, tools: Sequence[Tool], max_tokens: int, *, one_tool: bool
) -> Iterator[Call]:
    """With `one_tool`, stop where the model turns to a second tool."""
    calls: list[Call] = []
    names = {json.dumps(tool["name"], ensure_ascii=False)[1:] + ",": tool for tool in tools}
    prompt += "<tool_call>["
    for _ in range(MAX_CALLS):
        prompt += '{"name": "'
        name = next(iter(names))
        if len(names) > 1:
            name = session.fill(CHOOSING, prompt, max_tokens, grammar=grammars.one_of(names)).text
        if name not in names:
            raise CutOffError
        tool = names[name]
        if one_tool and calls and tool["name"] != calls[0].name:
            break
        prompt += f'{name} "arguments":'
        rule = '" " value "}" ("," | "]")'
        grammar = grammars.for_schema(session, CHOOSING, prompt, tool["parameters"], rule)
        written = session.fill(CHOOSING, prompt, max_tokens, grammar=grammar).text
        try:
            call = Call(tool["name"], json.loads(written[:-2]))
        except ValueError:
            raise CutOffError from None
        if call in calls:
            break
        calls.append(call)
        yield call
        if written.endswith("]"):
            break
        prompt += f"{written} "
