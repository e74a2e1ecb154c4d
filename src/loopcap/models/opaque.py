"""Keeping what a provider attaches to a reply, and giving it back to that model alone.

Signatures, encrypted reasoning and the like may name the provider's ids for calls, so those are
kept beside our own. To any other model, such a turn is only its text and its calls.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.text import storable_json

# In a reply's `response_metadata`: the model that wrote it, and whether the server had refused the
# data of the turns before. Those then stay bare, so that this turn's own data holds.
ORIGIN, FRESH_START = "origin", "fresh_start"
_MARKS = "loopcap"
# Content blocks that stand for a call: the keys of their id and of their arguments.
_CALL_BLOCKS = {
    "tool_use": ("id", "input"),
    "tool_call": ("id", "args"),
    "function_call": ("call_id", "arguments"),
}
_COPIES = ("tool_calls", "function_call", "parsed", "refusal")
_HALF_CALLS = ("invalid_tool_call", "tool_call_chunk")
_FORMAT = ("model_provider", "output_version")  # LangChain reads the blocks by these.


def kept(reply: AIMessage, ids: Mapping[Any, str]) -> tuple[str | list[Any], dict[str, Any]]:
    """Return the content and `additional_kwargs` to store. `ids` maps their ids to ours."""
    extra: dict[str, Any] = {}
    for name, value in reply.additional_kwargs.items():
        if value and name not in _COPIES:
            with suppress(ValueError):
                extra[name] = storable_json(value)
    marks = reply.response_metadata
    if extra or FRESH_START in marks or not isinstance(reply.content, str):
        extra[_MARKS] = storable_json(
            {
                **{name: marks[name] for name in (ORIGIN, FRESH_START) if name in marks},
                "ids": {ours: theirs for theirs, ours in ids.items() if theirs},
                "format": {name: marks[name] for name in _FORMAT if name in marks},
            }
        )
    if isinstance(reply.content, str):
        return storable_json(reply.content), extra
    content, unused = [], dict(ids)
    for block in reply.content:
        if isinstance(block, dict) and block.get("type") in _CALL_BLOCKS:
            key, arguments = _CALL_BLOCKS[block["type"]]
            if ours := unused.pop(block.get(key), None):  # Its arguments are in the ledger.
                rest = {k: v for k, v in block.items() if k not in (arguments, "partial_json")}
                content.append({**storable_json(rest), key: ours})
        elif isinstance(block, str) or block.get("type") not in _HALF_CALLS:
            content.append(storable_json(block))
    return content, extra


def restored(messages: Sequence[BaseMessage], model: str) -> list[BaseMessage]:
    """Return the history with each of this model's turns as it wrote them."""
    history = list(messages)
    turns = [i for i, m in enumerate(history) if is_opaque(m)]
    marks = {i: history[i].additional_kwargs.get(_MARKS, {}) for i in turns}
    start = max((i for i in turns if marks[i].get(FRESH_START)), default=0)
    theirs: dict[str, str] = {}
    for i in turns:
        is_own = i >= start and marks[i].get(ORIGIN) in (None, model)
        turn = cast(AIMessage, history[i])
        history[i] = _as_written(turn, theirs) if is_own else bare([turn])[0]
    for i, message in enumerate(history if theirs else ()):
        if isinstance(message, ToolMessage) and message.tool_call_id in theirs:
            history[i] = message.model_copy(update={"tool_call_id": theirs[message.tool_call_id]})
    return history


def bare(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Reduce the model's turns to their text and their calls."""
    return [
        AIMessage(str(m.text), tool_calls=cast(AIMessage, m).tool_calls) if is_opaque(m) else m
        for m in messages
    ]


def is_opaque(message: BaseMessage) -> bool:
    """Return whether this is a model's turn that holds more than text and calls."""
    is_plain = isinstance(message.content, str) and not message.additional_kwargs
    return message.type == "ai" and not is_plain


def _as_written(message: AIMessage, theirs: dict[str, str]) -> AIMessage:
    extra = dict(message.additional_kwargs)
    marks = extra.pop(_MARKS, {})
    for ours, their_id in marks.get("ids", {}).items():
        # An id that a server uses again goes back only if its own data names it.
        if their_id not in theirs.values() or their_id in str(extra):
            theirs[ours] = their_id
    args = {call["id"]: call["args"] for call in message.tool_calls}

    def whole(block: Any) -> Any:
        if not isinstance(block, dict) or block.get("type") not in _CALL_BLOCKS:
            return block
        key, arguments = _CALL_BLOCKS[block["type"]]
        if (ours := str(block.get(key))) not in args:
            return block
        written = json.dumps(args[ours]) if arguments == "arguments" else args[ours]
        return {**block, key: theirs.get(ours, ours), arguments: written}

    content = message.content
    update = {
        "content": content if isinstance(content, str) else [whole(block) for block in content],
        "tool_calls": [{**c, "id": theirs.get(str(c["id"]), c["id"])} for c in message.tool_calls],
        "additional_kwargs": extra,
        "response_metadata": message.response_metadata | marks.get("format", {}),
    }
    return message.model_copy(update=update)
