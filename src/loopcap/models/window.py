"""Fitting a conversation into a model's window.

Cuts fall at multiples of a large step, so that most turns keep the prefix of the turn before
and the provider's cache holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from loopcap.errors import PromptTooLongError
from loopcap.notes import READ_RESULT, note, request_index
from loopcap.runtime.run import for_each

CHARS_PER_TOKEN = 3.5
EXCERPT_CHARS = 8_000
_SHORTEST_EXCERPT = 400
_MESSAGE_CHARS = 40
_CALL_CHARS = 90
_STUB_CHARS = 120
_DROPPED = note("Some earlier messages are left out, to fit your window.")


@dataclass
class Fitted:
    messages: list[BaseMessage]
    chars: int
    has_excerpts: bool = False  # so the model needs the tool that reads on
    has_cuts: bool = False  # so the user should be told


def length(text: str) -> int:
    """In bytes, since a character outside ASCII costs about a token."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def size(message: Any) -> int:
    content = message.content
    chars = _MESSAGE_CHARS + length(content if isinstance(content, str) else message.text)
    if message.type == "ai":
        for call in message.tool_calls:
            chars += _CALL_CHARS + len(str(call["args"]))
        for thinking in message.additional_kwargs.values():
            chars += len(thinking) if isinstance(thinking, str) else 0
    return chars


def fit(messages: Sequence[BaseMessage], room: int) -> Fitted:
    """Shorten long results, then blank old ones, then drop old turns, until `room` is enough.

    System messages, the user's request and the latest turn always stay.
    """
    fitted = Fitted(list(messages), 0)
    sizes = for_each(size, messages, key="size")
    request = request_index(messages)
    latest = next((i for i in range(len(messages) - 1, request, -1) if messages[i].type == "ai"), 0)
    latest = latest or request
    step = max(room // 4, 1)

    def shorten(start: int, limit: int) -> None:
        for i in range(start, len(sizes)):
            if sizes[i] > limit + _STUB_CHARS * 2 and isinstance(long := messages[i], ToolMessage):
                fitted.messages[i] = _excerpt(long, limit)
                sizes[i], fitted.has_excerpts = size(fitted.messages[i]), True

    shorten(0, max(_SHORTEST_EXCERPT, min(EXCERPT_CHARS, room // 3)))
    if (excess := sum(sizes) - room) > 0:
        _blank_results(fitted, sizes, latest, math.ceil(excess / step) * step)
    if (excess := sum(sizes) - room) > 0:
        _drop_turns(messages, sizes, request, latest, math.ceil(excess / step) * step)
    dropped = 0 in sizes
    if (excess := sum(sizes) + dropped * size(_DROPPED) - room) > 0:
        results = [sizes[i] for i in range(latest, len(sizes)) if messages[i].type == "tool"]
        share = (sum(results) - excess) // max(len(results), 1) - _STUB_CHARS * 2
        shorten(latest, max(share, 0))
    if dropped:
        first = sizes.index(0)
        fitted.messages[first], sizes[first], fitted.has_cuts = _DROPPED, size(_DROPPED), True
        fitted.messages = [m for m, chars in zip(fitted.messages, sizes, strict=True) if chars]
    fitted.chars = sum(sizes)
    if fitted.chars > room:
        raise PromptTooLongError("the request, the tools and the last turn alone do not fit")
    return fitted


def _blank_results(fitted: Fitted, sizes: list[int], end: int, wanted: int) -> None:
    for i in range(end):
        if wanted <= 0:
            return
        old: Any = fitted.messages[i]
        if old.type == "tool" and sizes[i] > _STUB_CHARS:
            fitted.messages[i] = _stub(old.tool_call_id, old.name)
            wanted -= sizes[i] - _STUB_CHARS
            sizes[i], fitted.has_excerpts, fitted.has_cuts = _STUB_CHARS, True, True


def _drop_turns(
    messages: Sequence[BaseMessage], sizes: list[int], request: int, end: int, wanted: int
) -> None:
    for i in range(end):
        kind = messages[i].type
        # Earlier exchanges go whole, and a result goes with its call.
        if wanted <= 0 and kind == ("human" if i <= request else "ai"):
            return
        if i != request and kind != "system":
            wanted -= sizes[i]
            sizes[i] = 0


@lru_cache(maxsize=4096)
def _stub(call_id: str, tool: str | None) -> ToolMessage:
    text = f'[Left out. To see it: {READ_RESULT}("{call_id}").]'
    return ToolMessage(text, tool_call_id=call_id, name=tool)


def _excerpt(result: ToolMessage, limit: int) -> ToolMessage:
    text = result.text
    head, tail = (
        part.encode(errors="replace")[cut].decode(errors="ignore")
        for part, cut in (
            (text[:limit], slice(limit * 3 // 4)),
            (text[-limit - 1 :], slice(-(limit // 4) - 1, None)),
        )
    )
    gap = (
        f"\n[{len(text) - len(head) - len(tail):,} characters left out. To read on: "
        f'{READ_RESULT}("{result.tool_call_id}", start={len(head)}).]\n'
    )
    return result.model_copy(update={"content": head + gap + tail})
