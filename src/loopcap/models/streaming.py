"""Passing a model's text on as it is written, and putting its chunks together."""

import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.models.replies import without_thinking
from loopcap.notes import GIVE_UP

OnText = Callable[[str], None]


class Draft:
    """Shows a reply's text, except reasoning and what may be a written-out call or giving up."""

    def __init__(self, show: OnText) -> None:
        self.shown = ""
        self._show, self._held = show, ""

    def add(self, text: str) -> None:
        if not self.shown:
            self._held += text
            text = without_thinking(self._held)
            opening = text.lstrip()[:64]
            if opening[:1] in "<{[`" or GIVE_UP.startswith(opening[: len(GIVE_UP)]):
                return
        self.shown += text
        self._show(text)


async def gathered(stream: AsyncIterator[Any], on_text: OnText) -> AIMessage:
    chunks: list[Any] = []
    started, waited = time.perf_counter(), 0.0
    async for chunk in stream:
        waited = waited or time.perf_counter() - started
        chunks.append(chunk)
        if text := str(chunk.text):
            on_text(text)
    reply: AIMessage = chunks[0] + chunks[1:] if chunks[1:] else chunks[0]
    reply.response_metadata["first_chunk_seconds"] = waited
    # LangChain completes cut-off JSON in chunks, so the calls are kept as they were written.
    written = [
        {"id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
        for call in getattr(reply, "tool_call_chunks", ())
    ]
    if len(written) > len(reply.additional_kwargs.get("tool_calls") or ()):
        reply.additional_kwargs["tool_calls"] = written
    return reply


def can_stream(model: object) -> bool:
    """LangChain's fake model loses its calls when it streams."""
    return getattr(model, "_llm_type", "") != "generic-fake-chat-model"
