"""The two prompts for a model whose template drops tools: one chooses calls, one answers.

A small model does each job better alone. In both, what never changes comes first.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from loopcap import notes
from loopcap.models.examples import Example
from loopcap.models.local.engine import Turn
from loopcap.models.local.request import Call, Exchange, Request, Step, Tool
from loopcap.text import call_text

# SmolLM2 learnt to call tools under these words, which are from its model card (Apache-2.0).
CALLING_RULES = (
    "You are an expert in composing functions. You are given a question and a set of possible "
    "functions. \nBased on the question, you will need to make one or more function/tool calls to "
    "achieve the purpose. \nIf none of the functions can be used, point it out and refuse to "
    "answer. \nIf the given question lacks the parameters required by the function, also point it "
    "out.\n\nThe output MUST strictly adhere to the following format, and NO other text MUST be "
    "included.\nThe example format is as follows. Please make sure the parameter type is correct. "
    "If no function call is needed, please make the tool calls an empty list '[]'.\n<tool_call>[\n"
    '{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},\n'
    "... (more tool calls as required)\n]</tool_call>"
)
_CHECKING = """Say whether the facts show that the claim is true. Reply Yes or No.

Facts: {"seat": "4A", "state": "free"}
Claim: it is taken
No

Facts: {"rain_mm": 12}
Claim: there is more than 5 mm of rain
Yes

Facts: The invoice is paid.
Claim: it has not been paid
No

Facts: {"build": "failed"}
Claim: the build failed
Yes"""
_ASSISTANT = "You are a helpful assistant. You reply in one or two sentences."
_FROM_RESULTS = "Reply briefly, using only these results."


def choosing(request: Request, tools: Sequence[Tool], examples: Sequence[Example]) -> list[Turn]:
    listed = _json([_described(tool) for tool in tools])
    offer = f"You have access to the following tools:\n<tools>{listed}</tools>"
    turns = [_turn("system", CALLING_RULES, request.instructions, offer)]
    for example in examples:
        calls = [Call(example.tool, example.args)] if example.tool else []
        turns += [_turn("user", example.request), _turn("assistant", _written(calls))]
    before = "\n".join(line for exchange in request.earlier for line in _recalled(exchange))
    current = request.current
    told = [message.text for message in current.said if notes.is_note(message)]
    return [
        *turns,
        _turn(
            "user",
            before and f"Earlier:\n{before}\n\nNow:",
            current.request,
            current.steps and f"Already done:\n{_results(current.steps)}",
            *told,
        ),
    ]


def answering(request: Request, examples: Sequence[Example], hint: str = "") -> list[Turn]:
    system = request.instructions or (_ASSISTANT if request.tools or request.last_turn else "")
    turns = [_turn("system", system)] if system else []
    for example in examples:
        call = Call(example.tool or "", example.args)
        steps = [Step(call, example.result)] if example.result else []
        turns += [_asked(Exchange(example.request, steps)), _turn("assistant", example.answer)]
    for exchange in [*request.earlier, request.current]:
        turns.append(_asked(exchange))
        for message in exchange.said:
            # Told that it may give up, a small model does, even with the answer in hand.
            text = message.text.replace(notes.LAST_TURN, "").strip()
            turns.append(_turn("assistant" if message.type == "ai" else "user", text))
    return _alternating([*turns, _turn("user", hint)])


def caution(missing: Sequence[str], undone: Sequence[Tool]) -> str:
    """What the answer must own up to. Left alone, the model says that all went well."""
    if missing:
        return f"(Ask me for the {' and '.join(missing).replace('_', ' ')}.)"
    names = " or ".join(tool["name"] for tool in undone).replace("_", " ")
    return names and f"Say that you did not {names}."


def checking(request: Request, clause: str) -> list[Turn]:
    """Ask whether the results meet a condition in the request."""
    facts = " ".join(step.result for step in request.current.steps)
    return [_turn("system", _CHECKING), _turn("user", f"Facts: {facts}\nClaim: {clause}")]


def _asked(exchange: Exchange) -> Turn:
    if not exchange.steps:
        return _turn("user", exchange.request)
    return _turn("user", exchange.request, f"Results:\n{_results(exchange.steps)}", _FROM_RESULTS)


def _recalled(exchange: Exchange) -> list[str]:
    answers = [message.text for message in exchange.said if message.type == "ai"]
    lines = [exchange.request, _results(exchange.steps), *answers[-1:]]
    return [line for line in lines if line]


def _results(steps: Iterable[Step]) -> str:
    return "\n".join(
        f"{call_text(step.call.name, step.call.args)}{' failed' * step.failed}: {step.result}"
        for step in steps
    )


def _written(calls: Iterable[Call]) -> str:
    listed = [{"name": call.name, "arguments": call.args} for call in calls]
    return f"<tool_call>{_json(listed)}</tool_call>"


def _described(tool: Tool) -> dict[str, Any]:
    """The tool without JSON Schema's scaffolding, which the grammar enforces anyway."""
    root = tool["parameters"]
    return tool | {"parameters": _fields(root, root, depth=3)}


def _fields(schema: dict[str, Any], root: dict[str, Any], depth: int) -> dict[str, Any]:
    fields = {}
    for name, given in (schema.get("properties") or {}).items():
        field = _resolved(given, root)
        kind = field.get("type", "any")
        if items := _resolved(field.get("items"), root):
            kind = f"list[{items.get('type', 'any')}]"
        shown = {"description": field["description"]} if field.get("description") else {}
        shown["type"] = f"{kind}{'' if name in schema.get('required', []) else ', optional'}"
        facts = items | field
        shown |= {k: facts[k] for k in ("enum", "format", "default") if facts.get(k) is not None}
        if depth and (inner := _fields(items or field, root, depth - 1)):
            shown["fields"] = inner
        fields[name] = shown
    return fields


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """See through an optional type and a reference."""
    if not isinstance(schema, dict):
        return {}
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
    real = [item for item in options if isinstance(item, dict) and item.get("type") != "null"]
    merged = (real[0] if real else {}) | schema
    defined = root.get("$defs") or root.get("definitions") or {}
    target = defined.get(str(merged.get("$ref")).rpartition("/")[2])
    return target | merged if isinstance(target, dict) else merged


def _alternating(turns: Iterable[Turn]) -> list[Turn]:
    """Several templates refuse two turns of one role in a row."""
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"]:
            merged[-1] = _turn(turn["role"], merged[-1]["content"], turn["content"])
        elif turn["content"]:
            merged.append(turn)
    return merged or [_turn("user")]


def _turn(role: str, *paragraphs: Any) -> Turn:
    return {"role": role, "content": "\n\n".join(filter(None, paragraphs))}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
