"""A hook that holds a weak model to the facts, when its profile says that it needs grounding."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from loopcap.errors import Retry
from loopcap.evidence import unverified
from loopcap.hooks import Handler, ModelRequest, RunContext
from loopcap.notes import is_request, note
from loopcap.text import brief, call_text
from loopcap.tools.tool import Tool

UNBACKED = "No result holds"  # opens the objection to an answer's figures
# By convention, `id`, `user_id`, `userId` and `user_ids` name identifiers.
_ID_NAME = re.compile(r"(?:^|_)(?i:ids?|uuid|sku)$|[a-z]I[dD]s?$")
# One word that no language has: an address, a path, a long number, or a code such as A-17.
_ID_VALUE = re.compile(r"(?=.*(?:[@_]|\w/\w.*[./]|\d{5}|[A-Za-z][-#]?\d))\S+")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?")  # A date is rewritten, not copied.
SCRIPT_KEY = "reasoning_plan"  # The history keeps those of a reply's fields that are named so.
_TAKEN = "\n\nActions taken:"
_PIECE = re.compile(r"\d+|[^\W\d_]+")


@dataclass
class GroundingState:
    chose: bool = False  # the model had a free choice of tools, which a ready agent may not give
    withheld: bool = False  # an action that it meant to take
    computed: list[str] = field(default_factory=list)  # by code, for its script
    skipped: list[str] = field(default_factory=list)  # such actions of a script, with the cause
    figure: str = ""  # that the script's last line worked out
    lists_actions: bool = True  # unless a planner does
    sent_back: bool = False  # an answer, for its figures


class Grounding:
    is_default = True

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._actions = [name for name, tool in tools.items() if not tool.read_only]

    async def wrap_model_call(
        self, ctx: RunContext, request: ModelRequest, call_next: Handler
    ) -> AIMessage:
        if not (ctx.profile.needs_grounding and request.tools) or "tool_choice" in request.options:
            reply: AIMessage = await call_next(request)
            return reply
        state = ctx.state(GroundingState)
        state.chose = True
        if ctx.profile.thinking:
            options = {"think": True, "actions": self._actions}
            request = replace(request, options=options | request.options)
        reply = await call_next(request)
        # The model gets one more try. After that it may only ask.
        for may_call in (True, False):
            if not (invented := self._invented(ctx, request, reply)):
                break
            state.withheld |= any(call["name"] in self._actions for call in reply.tool_calls)
            ctx.notice(f"To the model: {invented} is a guess.")
            request = _sent_back(request, reply, invented, may_call=may_call)
            reply = await call_next(request)
        else:
            reply = AIMessage(reply.text) if reply.tool_calls else reply
        script = reply.additional_kwargs.get(SCRIPT_KEY, {})
        state.skipped, state.computed = script.get("skipped", []), script.get("computed", [])
        state.figure = script.get("figure", "")
        if not reply.tool_calls and script.get("script"):
            ctx.notice(f"The model wrote:\n{script['script']}")
        return reply

    async def review_answer(self, ctx: RunContext, answer: str) -> str:
        if not (ctx.profile.needs_grounding and (state := ctx.state(GroundingState)).chose):
            return answer
        ctx.unverified[:] = [claim for claim in ctx.unverified if unverified(claim, state.computed)]
        # With one cycle left, a second answer that fails would lose the first.
        if ctx.unverified and not state.sent_back and ctx.usage.cycles + 1 < ctx.budget.cycles:
            state.sent_back = True
            raise Retry(
                f"{UNBACKED} {', '.join(ctx.unverified)}. Answer my request again. Keep such "
                "a figure only if you worked it out from the results."
            )
        answer = answer.partition(_TAKEN)[0]  # The model imitates earlier answers.
        ran = [e for e in ctx.evidence if e.ok and e.tool in self._actions]
        if not (state.lists_actions and (ran or state.withheld or state.skipped)):
            return answer
        listed = "; ".join(brief(call_text(e.tool, e.args), 120) for e in ran)
        skipped = f"\nNot done: {'; '.join(state.skipped)}" if ran and state.skipped else ""
        return f"{answer}{_TAKEN} {listed or 'none'}{skipped}"

    def _invented(self, ctx: RunContext, request: ModelRequest, reply: AIMessage) -> str:
        """Name the id-like arguments of the reply's actions that nobody gave."""
        calls = [call for call in reply.tool_calls if call["name"] in self._actions]
        told, found = _sources(ctx, request) if calls else ([], [])
        return ", ".join(each for call in calls for each in invented_ids(call, told, found))


def invented_ids(call: ToolCall, told: Sequence[str], found: Sequence[str] = ()) -> Iterator[str]:
    """Yield each id-like argument that is in no source, whatever its case and punctuation.

    `told` is what the user said, and `found` what tools and the developer did.
    """
    certain = [_pieces(source) for source in found]
    known = certain + [_pieces(source) for source in told]
    for name, value in _leaves("", call["args"]):
        text = str(value)
        looks_like_id = isinstance(value, str) and _ID_VALUE.fullmatch(value[:200])
        is_id = is_id_name(name) or (looks_like_id and not _MOMENT.fullmatch(value))
        # That the user said "Ann Lee" does not make it her id.
        is_name = text.istitle() and text.replace(" ", "").isalpha() and len(text) > 1
        if is_id and not any(_pieces(text) in source for source in (certain if is_name else known)):
            yield f"{name}={brief(json.dumps(value, ensure_ascii=False), 80)}"


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def _sources(ctx: RunContext, request: ModelRequest) -> tuple[list[str], list[str]]:
    """Return what an id may come from. An error often repeats the guess that caused it."""
    found = [request.instructions, json.dumps(dict(ctx.context), ensure_ascii=False, default=str)]
    found += [str(choice) for tool in request.tools for choice in _choices(tool)]
    for message in ctx.messages:
        is_result = isinstance(message, ToolMessage) and message.status != "error"
        if is_result or message.type == "system":
            found.append(message.text)
    told: list[str] = [message.text for message in ctx.messages if is_request(message)]
    return told, found + [call.result for call in ctx.evidence if call.ok]


def _choices(offer: dict[str, Any]) -> Iterator[Any]:
    return (value for name, value in _leaves("", offer) if name in ("enum", "const", "default"))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    elif value is not None and not isinstance(value, bool):
        yield name, value


def _pieces(text: str) -> str:
    return f" {' '.join(_PIECE.findall(text.casefold()))} "


def _sent_back(
    request: ModelRequest, reply: AIMessage, invented: str, *, may_call: bool
) -> ModelRequest:
    if not may_call:
        told = note(f"(Nothing was done, as {invented} is a guess. Ask me for it.)")
        options: dict[str, Any] = request.options | {"allowed_tools": []}
        return replace(request, messages=[*request.messages, told], options=options)
    error = f"Error: not run, as {invented} is a guess. Look it up, or ask the user."
    calls = [ToolCall(**{**c, "id": c["id"] or token_hex(5)}) for c in reply.tool_calls]
    results = [ToolMessage(error, tool_call_id=call["id"], status="error") for call in calls]
    asked = reply.model_copy(update={"tool_calls": calls})
    return replace(request, messages=[*request.messages, asked, *results])
