"""Keeping what a provider attaches to a reply, and giving it back to that model alone.

Signatures, encrypted reasoning and the like may name the provider's ids for calls, so those are
kept beside our own. To any other model, such a turn is only its text and its calls.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.runtime.run import current_run, for_each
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
    marks = for_each(_marks_of, messages, key="marks")
    if not any(marks):
        return list(messages)
    start = max((i for i, mark in enumerate(marks) if FRESH_START in mark), default=0)
    caches = run.shared.caches if (run := current_run()) else {}
    restore = caches.setdefault(("restorer", model), _Restorer(model))
    return bare(messages[:start]) + for_each(restore, messages[start:], key=restore)


def bare(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Reduce the model's turns to their text and their calls."""
    return for_each(_bare, messages, key="bare")


def is_opaque(message: BaseMessage) -> bool:
    """Return whether this is a model's turn that holds more than text and calls."""
    is_plain = isinstance(message.content, str) and not message.additional_kwargs
    return message.type == "ai" and not is_plain


def _bare(message: BaseMessage) -> BaseMessage:
    if not is_opaque(message):
        return message
    return AIMessage(str(message.text), tool_calls=cast(AIMessage, message).tool_calls)


def _marks_of(message: BaseMessage) -> Mapping[str, Any]:
    # A turn that an earlier version stored has no marks.
    return message.additional_kwargs.get(_MARKS, {ORIGIN: None}) if is_opaque(message) else {}


class _Restorer:
    """Restores messages in order, since a result takes the id that its call went back with."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._theirs: dict[str, str] = {}
        self._ours: dict[str, str] = {}

    def __call__(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, ToolMessage) and message.tool_call_id in self._theirs:
            return message.model_copy(update={"tool_call_id": self._theirs[message.tool_call_id]})
        if not (marks := _marks_of(message)) or marks.get(ORIGIN) not in (None, self._model):
            return _bare(message)
        extra = {name: v for name, v in message.additional_kwargs.items() if name != _MARKS}
        for ours, theirs in marks.get("ids", {}).items():
            # An id that a server uses again goes back only if its own data names it.
            if self._ours.setdefault(theirs, ours) == ours or theirs in str(extra):
                self._theirs[ours] = theirs
        return _as_written(cast(AIMessage, message), extra, self._theirs)


def _as_written(message: AIMessage, extra: dict[str, Any], theirs: dict[str, str]) -> AIMessage:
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
        "response_metadata": message.response_metadata | _marks_of(message).get("format", {}),
    }
    return message.model_copy(update=update)
