"""Putting a model's turn on the tape: digests of what it was told, and its reply as it came."""

import zlib
from typing import TYPE_CHECKING

from langchain_core.messages import AIMessage

from loopcap.runtime.run import Run, StopRunError

if TYPE_CHECKING:
    from loopcap.models.guard import Prompt

_FIELDS = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs", "response_metadata")


def record(run: Run, prompt: "Prompt", got: AIMessage | StopRunError) -> None:
    if (offer := (prompt.system, prompt.examples, prompt.tools)) != run.last_offer:
        run.last_offer = offer
        instructions = _digest([prompt.system, *(e.model_dump() for e in prompt.examples)])
        tools = {tool["function"]["name"]: _digest(tool) for tool in prompt.tools}
        run.record("offer", instructions=instructions, tools=tools)
    if isinstance(got, StopRunError):
        run.record("stop", reason=got.reason, detail=got.detail)
    else:
        run.record("reply", message={name: v for name in _FIELDS if (v := getattr(got, name))})


def _digest(value: object) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"
