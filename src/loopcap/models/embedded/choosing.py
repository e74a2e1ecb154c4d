"""Choosing tool calls with a model that would call a tool for almost anything.

Code writes the fixed parts of a call, the model fills in the rest under a grammar, and the call
is kept only if the evidence for it adds up.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from loopcap.models.embedded import grammars, grounding, prompts, relevance
from loopcap.models.embedded.engine import CHOOSING, Session
from loopcap.models.embedded.grounding import Source
from loopcap.models.embedded.request import Call, Request, Tool

MAX_CALLS = 8
# Evidence is the model's log-odds of calling, plus these weights for fit and for grounding.
_FIT, _GROUNDED, _ENOUGH = 10.0, 1.0, 7.5


@dataclass
class Choice:
    calls: list[Call] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # What the user has yet to give.
    cut: bool = False


def choose(session: Session, request: Request) -> Choice:
    if request.current.steps and not request.must_call:
        shortlist = relevance.Shortlist(_open_tools(request), [])
    else:
        shortlist = relevance.shortlist(request)
    tools = {tool["name"]: tool for tool in shortlist.tools}
    if not tools:
        return Choice()
    prompt = session.begin(CHOOSING, prompts.choosing(request, shortlist.tools, shortlist.examples))
    settled = request.must_call or shortlist.vouched
    odds = math.inf if settled else _log_odds(session, prompt)
    best_fit = max(_fit(request, tool) for tool in tools.values())
    if odds + _FIT * best_fit + _GROUNDED < _ENOUGH:
        return Choice()
    calls = _write_calls(session, request, prompt, tools)
    if calls is None:
        return Choice(cut=True)
    if request.must_call:
        return Choice(calls)
    return _vetted(request, calls, tools, odds)


def _open_tools(request: Request) -> list[Tool]:
    """After results, most requests want only an answer, and code can tell which do not."""
    steps = request.current.steps
    names = {tool["name"] for tool in relevance.still_wanted(request)}
    if steps[-1].failed:
        names.add(steps[-1].call.name)
    return [tool for tool in request.tools if tool["name"] in names]


def _log_odds(session: Session, prompt: str) -> float:
    """How much likelier the reply is to open with <tool_call> than with words."""
    odds = session.complete(CHOOSING, prompt, n_predict=1, n_probs=8).odds
    chance = sum(
        p for token, p in (odds[0] if odds else {}).items() if token.startswith(("<", "["))
    )
    chance = min(max(chance, 0.001), 0.999)
    return math.log(chance / (1 - chance))


def _fit(request: Request, tool: Tool) -> float:
    return relevance.fit(request.current.request, tool)


def _write_calls(
    session: Session, request: Request, prompt: str, tools: dict[str, Tool]
) -> list[Call] | None:
    """Return the calls that the model writes, or None if it runs out of tokens."""
    calls: list[Call] = []
    prompt += "<tool_call>["
    for _ in range(MAX_CALLS):
        prompt += '{"name": "'
        names = {json.dumps(name, ensure_ascii=False)[1:] + ",": name for name in tools}
        written = next(iter(names))
        if len(names) > 1:
            grammar = grammars.one_of(names)
            written = session.fill(CHOOSING, prompt, request.max_tokens, grammar=grammar).text
            if written not in names:
                return None
        tool = tools[names[written]]
        prompt += f'{written} "arguments":'
        rule = '" " value "}" ("," | "]")'
        grammar = grammars.for_schema(session, CHOOSING, prompt, tool["parameters"], rule)
        done = session.fill(CHOOSING, prompt, request.max_tokens, grammar=grammar)
        try:
            call = Call(tool["name"], json.loads(done.text[:-2]))
        except ValueError:
            return None
        if call in calls:
            break
        calls.append(call)
        if done.text.endswith("]"):
            break
        prompt += f"{done.text} "
    return calls


def _vetted(request: Request, calls: Sequence[Call], tools: dict[str, Tool], odds: float) -> Choice:
    source = Source.of(request)
    made = [step.call for step in request.current.steps]
    calls = [call for call in calls if call not in made]
    if not calls:
        return Choice()
    first, tool = calls[0], tools[calls[0].name]
    grounded = -1 if grounding.guessed(first, tool, source) else 1
    if odds + _FIT * _fit(request, tool) + _GROUNDED * grounded < _ENOUGH:
        return Choice()
    if missing := grounding.invented_ids(first, tool, source):
        return Choice(missing=missing)
    # A call to another tool with guessed arguments is waiting for a result. Its turn will come.
    return Choice(
        [
            call
            for call in calls
            if not grounding.invented_ids(call, tools[call.name], source)
            and (call.name == first.name or not grounding.guessed(call, tools[call.name], source))
        ]
    )
