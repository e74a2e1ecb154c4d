"""Fitting a conversation into a model's window, and into its share of the run's budget.

Cuts fall at multiples of a large step, so that most turns keep the prefix of the turn before
and the provider's cache holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, ToolMessage

from loopcap.errors import PromptTooLongError
from loopcap.notes import READ_RESULT, is_request, note, request_index
from loopcap.runtime.run import for_each

CHARS_PER_TOKEN = 3.5
_SHORTEST_EXCERPT = 400
_MESSAGE_CHARS = 40
_CALL_CHARS = 90
_STUB_CHARS = 120
_FILE_CHARS = 6_000  # about what an image costs; a PDF's pages are not counted
_FILE_BLOCKS = ("image", "image_url", "file")
_DROPPED = note("Some earlier messages are left out, to fit your window.")


class Share(NamedTuple):
    """Characters for the exchanges before the request."""

    usual: float = math.inf
    most: float = math.inf  # if the last of them needs more, since a follow-up is about that one


@dataclass
class Fitted:
    messages: list[BaseMessage]
    sizes: list[int]  # 0 for a message that is dropped
    pages: bool  # whether the model has a tool that reads on
    has_cuts: bool = False  # so the user should be told

    @property
    def chars(self) -> int:
        return sum(self.sizes)

    @property
    def has_excerpts(self) -> bool:
        return any("is_part" in message.response_metadata for message in self.messages)

    def put(self, index: int, message: BaseMessage) -> None:
        self.messages[index], self.sizes[index] = message, size(message)


def length(text: str) -> int:
    """In bytes, since a character outside ASCII costs about a token."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def size(message: Any) -> int:
    content = message.content
    chars = _MESSAGE_CHARS + length(content if isinstance(content, str) else message.text)
    if not isinstance(content, str):
        chars += _FILE_CHARS * sum(map(_is_file, content))
    if message.type == "ai":
        for call in message.tool_calls:
            chars += _CALL_CHARS + len(str(call["args"]))
        for thinking in message.additional_kwargs.values():
            chars += len(thinking) if isinstance(thinking, str) else 0
    return chars


def has_files(message: BaseMessage) -> bool:
    return not isinstance(message.content, str) and any(map(_is_file, message.content))


def without_files(message: BaseMessage) -> BaseMessage:
    if not has_files(message):
        return message
    return message.model_copy(update={"content": f"{message.text}\n[A file that you cannot see.]"})


def fit(
    messages: Sequence[BaseMessage], room: int, share: Share | None = None, *, pages: bool = True
) -> Fitted:
    """Shorten long results, then blank old ones, then drop old turns, until there is room.

    System messages, the user's request and the latest turn always stay.
    """
    fitted = Fitted(list(messages), for_each(size, messages, key="size"), pages)
    sizes, request = fitted.sizes, request_index(messages)
    latest = next((i for i in range(len(messages) - 1, request, -1) if messages[i].type == "ai"), 0)
    latest = latest or request
    _shorten(fitted, 0, max(_SHORTEST_EXCERPT, room // 3))
    if share and sum(sizes[:request]) > share.usual:
        last = next((i for i in range(request - 1, -1, -1) if is_request(messages[i])), 0)
        needed = sum(_least(messages[i], sizes[i]) for i in range(last, request))
        limit = int(needed if share.usual < needed <= share.most else share.usual)
        _cut(fitted, request, request, request, limit, spared=last if needed <= limit else request)
    _cut(fitted, request, latest, len(sizes), room, spared=latest)
    dropped = 0 in sizes
    if (excess := sum(sizes) + dropped * size(_DROPPED) - room) > 0:
        results = [sizes[i] for i in range(latest, len(sizes)) if messages[i].type == "tool"]
        each = (sum(results) - excess) // max(len(results), 1) - _STUB_CHARS * 2
        _shorten(fitted, latest, max(each, 0))
    if dropped:
        fitted.put(sizes.index(0), _DROPPED)
        fitted.messages = [m for m, chars in zip(fitted.messages, sizes, strict=True) if chars]
        fitted.has_cuts = True
    if fitted.chars > room:
        raise PromptTooLongError("the request, the tools and the last turn alone do not fit")
    return fitted


def excerpt(result: ToolMessage, limit: int, *, pages: bool) -> ToolMessage:
    """Keep a result's two ends, or its start if that is all that was loaded."""
    marks = result.response_metadata
    text, total = marks.get("is_part") or (result.text, len(result.text) + marks.get("omitted", 0))
    head = text[:limit].encode(errors="replace")[: limit * 3 // 4].decode(errors="ignore")
    tail = text[-limit - 1 :].encode(errors="replace")[-(limit // 4) - 1 :].decode(errors="ignore")
    tail = tail if total == len(text) else ""
    more = f' To read on: {READ_RESULT}("{result.tool_call_id}", start={len(head)}).' * pages
    gap = f"\n[{total - len(head) - len(tail):,} characters left out.{more}]\n"
    marks = {**marks, "is_part": (text, total)}
    return result.model_copy(update={"content": head + gap + tail, "response_metadata": marks})


def _shorten(fitted: Fitted, start: int, limit: int) -> None:
    def is_long(message: BaseMessage, chars: int) -> bool:
        marks = message.response_metadata
        is_unmarked_start = marks.get("omitted") and "is_part" not in marks
        return is_unmarked_start or chars > limit + _STUB_CHARS * 2

    def shortened(result: Any) -> ToolMessage:
        return excerpt(result, min(limit, size(result)), pages=fitted.pages)

    messages, sizes = fitted.messages, fitted.sizes
    results = (i for i in range(start, len(sizes)) if sizes[i] and messages[i].type == "tool")
    if long := [i for i in results if is_long(messages[i], sizes[i])]:
        key = ("excerpts", limit, fitted.pages)
        for i, short in zip(
            long, for_each(shortened, [messages[i] for i in long], key), strict=True
        ):
            fitted.put(i, short)


def _cut(fitted: Fitted, request: int, end: int, counted: int, limit: int, spared: int) -> None:
    """Bring the first `counted` messages within `limit`, by changing those before `end`."""
    step = max(limit // 4, 1)
    if (excess := sum(fitted.sizes[:counted]) - limit) > 0:
        _blank_results(fitted, end, math.ceil(excess / step) * step)
    if (excess := sum(fitted.sizes[:counted]) - limit) > 0:
        _drop_turns(fitted, request, spared, math.ceil(excess / step) * step)


def _blank_results(fitted: Fitted, end: int, wanted: int) -> None:
    for i in range(end):
        if wanted <= 0:
            return
        old: Any = fitted.messages[i]
        if old.type == "tool" and fitted.sizes[i] > _STUB_CHARS:
            fitted.messages[i] = _stub(old.tool_call_id, old.name, fitted.pages)
            wanted -= fitted.sizes[i] - _STUB_CHARS
            fitted.sizes[i], fitted.has_cuts = _STUB_CHARS, True


def _drop_turns(fitted: Fitted, request: int, end: int, wanted: int) -> None:
    for i in range(end):
        message = fitted.messages[i]
        # Earlier exchanges go whole, and a result goes with its call.
        if wanted <= 0 and (is_request(message) if i <= request else message.type == "ai"):
            return
        if i != request and message.type != "system":
            wanted -= fitted.sizes[i]
            fitted.sizes[i] = 0


def _least(message: BaseMessage, chars: int) -> int:
    return min(chars, _STUB_CHARS) if message.type == "tool" else chars


def _is_file(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _FILE_BLOCKS


@lru_cache(maxsize=4096)
def _stub(call_id: str, tool: str | None, pages: bool) -> ToolMessage:
    more = f' To see it: {READ_RESULT}("{call_id}").' * pages
    marks = {"is_part": None}
    return ToolMessage(
        f"[Left out.{more}]", tool_call_id=call_id, name=tool, response_metadata=marks
    )
