"""Ollama's own API. Unlike its `/v1`, it can set the window and refuse to cut the prompt."""

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import httpx2
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic_core import to_json

from loopcap.errors import ModelError
from loopcap.models.providers import http, wire
from loopcap.models.providers.served import Events, ServedModel

DEFAULT_WINDOW = 16_384
_THINK = {"none": False, "minimal": "low", "xhigh": "high", "max": "high"}


class Ollama(ServedModel):
    async def _open(
        self, stack: AsyncExitStack, messages: Sequence[BaseMessage], options: dict[str, Any]
    ) -> tuple[Events, wire.Reply]:
        rest = dict(options)
        effort, choice = rest.pop("reasoning_effort", None), rest.pop("tool_choice", None)
        tools, form = rest.pop("tools", None), rest.pop("response_format", {})
        body = {
            "model": self.model,
            "tools": None if choice == "none" else tools,
            "format": form.get("json_schema", {}).get("schema"),
            "think": _THINK.get(effort, effort),
            "stream": rest.pop("stream", False),
            "truncate": False,
            "shift": False,
        }
        if limit := rest.pop("max_tokens", None):
            rest["num_predict"] = limit
        body["options"] = rest | {"num_ctx": await self._window()}
        body = {name: value for name, value in body.items() if value is not None}
        history = list(wire.with_files_from_user(messages))
        written = wire.encoded(body, "messages", history, lambda m: [_message(m)], key="ollama")
        return _lines(await stack.enter_async_context(self._post("api/chat", written))), _Reply()

    async def _window(self) -> int:
        if not (self.profile and "max_input_tokens" in self.profile):
            async with self._post("api/show", to_json({"model": self.model})) as response:
                facts = http.parse(await response.aread()).get("model_info") or {}
            trained = [size for name, size in facts.items() if name.endswith(".context_length")]
            wanted = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
            chosen = int(wanted) if wanted.isdigit() else DEFAULT_WINDOW
            self.profile = {"max_input_tokens": min([chosen, *trained])}
        return self.profile["max_input_tokens"]


def _message(message: BaseMessage) -> dict[str, Any]:
    wired: dict[str, Any] = {"role": "system", "content": message.text}
    if isinstance(message, ToolMessage):
        wired |= {"role": "tool", "tool_name": message.name}
    elif isinstance(message, AIMessage):
        calls = [{"name": call["name"], "arguments": call["args"]} for call in message.tool_calls]
        wired |= {"role": "assistant", "tool_calls": [{"function": call} for call in calls]}
        if thinking := message.additional_kwargs.get("reasoning"):
            wired["thinking"] = thinking
    elif message.type == "human":
        wired["role"] = "user"
        if files := wire.files_in(message):
            if any(file["type"] != "image" or "base64" not in file for file in files):
                raise ModelError("Ollama takes images, and no other files. Send the file's text.")
            wired["images"] = [file["base64"] for file in files]
    return wired


async def _lines(response: httpx2.Response) -> Events:
    # Not `aiter_lines`, which also splits at U+2028 inside JSON strings.
    rest = b""
    async for piece in response.aiter_bytes():
        *lines, rest = (rest + piece).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield http.parse(line)
    if rest.strip():
        yield http.parse(rest)


@dataclass
class _Reply(wire.Reply):
    is_done: bool = False

    def add(self, document: dict[str, Any]) -> str:
        said = document.get("message") or {}
        self.calls += said.get("tool_calls") or []
        self.text.append(said.get("content") or "")
        if thinking := said.get("thinking"):
            self.extra["reasoning"] = self.extra.get("reasoning", "") + thinking
        if document.get("done"):
            self.is_done = True
            self.marks["finish_reason"] = document.get("done_reason")
            self.marks["model_name"] = document.get("model")
            read, written = document.get("prompt_eval_count", 0), document.get("eval_count", 0)
            self.usage = wire.usage_of(read, written, 0, {}, {})
        return self.text[-1]

    def finish(self) -> None:
        if not self.is_done:
            raise http.broken_reply("ended before it was finished")
        self.give_ids()
