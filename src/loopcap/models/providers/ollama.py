"""Ollama's own API. Unlike its `/v1`, it can set the window and refuse to cut the prompt."""

import os
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatResult

from loopcap.errors import ModelError
from loopcap.models.providers import http
from loopcap.models.providers.chat_completions import ChatCompletions, reply_fields

DEFAULT_WINDOW = 16_384


class Ollama(ChatCompletions):
    disable_streaming: Any = True

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        options = {"stop": stop, **self.settings}
        limits = filter(None, (options.pop("max_tokens", None), kwargs.get("max_tokens")))
        options["num_predict"] = min(limits, default=None)
        effort = options.pop("reasoning_effort", None)
        options["num_ctx"] = await self._window()
        body = {
            "messages": _wire(messages),
            "tools": kwargs.get("tools") if kwargs.get("tool_choice") != "none" else None,
            "format": kwargs.get("response_format", {}).get("json_schema", {}).get("schema"),
            "think": False if effort == "none" else effort,
            "options": {name: value for name, value in options.items() if value is not None},
        }
        document = await self._ask("chat", **body, stream=False, truncate=False, shift=False)
        if not document.get("done") or not isinstance(said := document.get("message"), dict):
            raise http.broken_reply("ended before it was finished")
        fields = reply_fields(
            {**said, "reasoning": said.get("thinking")}, document.get("done_reason")
        )
        read, written = document.get("prompt_eval_count", 0), document.get("eval_count", 0)
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        reply = AIMessage(**fields, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _window(self) -> int:
        if not (self.profile and "max_input_tokens" in self.profile):
            facts = (await self._ask("show")).get("model_info") or {}
            trained = [size for name, size in facts.items() if name.endswith(".context_length")]
            wanted = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
            chosen = int(wanted) if wanted.isdigit() else DEFAULT_WINDOW
            self.profile = {"max_input_tokens": min([chosen, *trained])}
        return self.profile["max_input_tokens"]

    async def _ask(self, route: str, **body: Any) -> dict[str, Any]:
        body = {"model": self.model, **{k: v for k, v in body.items() if v is not None}}
        async with http.post(f"{self.base_url}/api/{route}", body, self.api_key) as response:
            return http.parse(await response.aread())


def _wire(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    wired = []
    for message in messages:
        wire: dict[str, Any] = {"role": "system", "content": message.text}
        if isinstance(message, ToolMessage):
            wire |= {"role": "tool", "tool_name": message.name}
        elif isinstance(message, AIMessage):
            calls = [
                {"name": call["name"], "arguments": call["args"]} for call in message.tool_calls
            ]
            wire |= {"role": "assistant", "tool_calls": [{"function": call} for call in calls]}
            if thinking := message.additional_kwargs.get("reasoning"):
                wire["thinking"] = thinking
        elif message.type == "human":
            wire["role"] = "user"
            if images := _images(message):
                wire["images"] = images
        wired.append(wire)
    return wired


def _images(message: BaseMessage) -> list[str]:
    files: list[Any] = [b for b in message.content_blocks if b["type"] in ("image", "file")]
    if any(file["type"] != "image" or "base64" not in file for file in files):
        raise ModelError("Ollama takes images as data, and no other files. Send the file's text.")
    return [file["base64"] for file in files]
