"""Passing a model's text on to the listener as it is written."""

import asyncio
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from loopcap.events import TextDelta
from loopcap.models.native import NativeModel
from loopcap.notes import GIVE_UP
from loopcap.runtime.run import Run


async def streamed(
    run: Run, model: NativeModel, messages: list[BaseMessage], options: dict[str, Any]
) -> AIMessage:
    chunks: list[Any] = []
    text, shown = "", 0
    try:
        async for chunk in model.astream(messages, **options):
            chunks.append(chunk)
            text += chunk.text
            opening = text[:64].lstrip()
            # Hold back what may be a written-out call, or the signal of giving up.
            if opening[:1] not in "<{[`" and not GIVE_UP.startswith(opening[: len(GIVE_UP)]):
                if text[shown:]:
                    run.emit(TextDelta(text=text[shown:]))
                shown = len(text)
    except asyncio.CancelledError:
        run.progress.draft = text[:shown]  # The user has seen it, so the thread keeps it.
        raise
    reply: AIMessageChunk = chunks[0] + chunks[1:] if chunks[1:] else chunks[0]
    return reply
