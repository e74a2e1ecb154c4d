"""A chat model for any server that speaks OpenAI's chat completions."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    convert_to_openai_data_block,
    is_data_content_block,
)
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, SecretStr
from pydantic_core import to_json

from loopcap.blocking import blocking
from loopcap.models.native import NativeModel
from loopcap.models.providers import http
from loopcap.models.replies import parse_arguments
from loopcap.runtime.run import for_each

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
# What to do without when a server's refusal names it.
_OPTIONAL = (
    "temperature",
    "max_completion_tokens",
    "max_tokens",
    "stream_options",
    "response_format",
    "reasoning_effort",
    "reasoning_content",
    "reasoning",
)


class ChatCompletions(NativeModel):
    model: str
    base_url: str
    api_key: SecretStr | None = None
    settings: dict[str, Any] = Field(default_factory=lambda: {"temperature": 0})
    refused: set[str] = Field(default_factory=set)

    @property
    def _llm_type(self) -> str:
        return "chat-completions"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return blocking(self._agenerate(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        async with AsyncExitStack() as stack:
            response = await self._post(stack, messages, {"stop": stop, **kwargs})
            document = http.parse(await response.aread())
        try:
            choice = document["choices"][0]
            fields = reply_fields(choice["message"], choice.get("finish_reason"))
            reply = AIMessage(**fields, usage_metadata=_usage(document.get("usage")))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise http.broken_reply("is not a chat completion; check the base URL") from None
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        """Stream the text. Calls come only with the last chunk, so none is seen half written."""
        options = {"stop": stop, **kwargs, "stream": True}
        options["stream_options"] = {"include_usage": True}
        assembly = _Assembly()
        async with AsyncExitStack() as stack:
            response = await self._post(stack, messages, options)
            async for data in _event_data(response):
                if text := assembly.add(http.parse(data)):
                    yield ChatGenerationChunk(message=AIMessageChunk(content=text))
        yield ChatGenerationChunk(message=assembly.last_chunk())

    async def _post(
        self, stack: AsyncExitStack, messages: Sequence[BaseMessage], options: dict[str, Any]
    ) -> httpx2.Response:
        url = f"{self.base_url}/chat/completions"
        while True:
            body = self._body(messages, options)
            try:
                return await stack.enter_async_context(http.post(url, body, self.api_key))
            except http.ProviderError as error:
                if error.status_code not in (400, 422) or not self._adapt(str(error), body):
                    raise

    def _body(self, messages: Sequence[BaseMessage], options: dict[str, Any]) -> dict[str, Any]:
        body = {**self.settings, **{k: v for k, v in options.items() if v not in (None, [])}}
        if "max_tokens" in self.settings:
            body["max_tokens"] = min(body["max_tokens"], self.settings["max_tokens"])
        if "max_tokens" in body and (
            "max_completion_tokens" in body or "max_tokens" in self.refused
        ):
            limit = body.pop("max_tokens")
            body["max_completion_tokens"] = min(limit, body.get("max_completion_tokens", limit))
        body = {name: value for name, value in body.items() if name not in self.refused}
        wired = for_each(self._wire, messages, key=("wire", *self.refused))
        return {"model": self.model, "messages": wired, **body}

    def _adapt(self, complaint: str, body: dict[str, Any]) -> bool:
        """Learn from a refused parameter. Each change is made once, so this ends."""
        if "context" in complaint and "length" in complaint:
            return False
        if "reasoning_effort" in complaint and body.get("tools") and "reasoning_effort" not in body:
            # Newer OpenAI models take tools on this route only with their reasoning off.
            self.settings["reasoning_effort"] = "none"
            return "reasoning_effort" not in self.refused
        sent = {*body, *(name for message in body["messages"] for name in message)}
        named = next((name for name in _OPTIONAL if name in complaint and name in sent), None)
        if named:
            self.refused.add(named)
        return named is not None

    def _wire(self, message: BaseMessage) -> dict[str, Any]:
        role = _ROLES.get(message.type, message.type)
        content = message.content
        if not isinstance(content, str):
            content = [_part(block) for block in content] if role == "user" else message.text
        wire: dict[str, Any] = {"role": role, "content": content}
        if role == "tool":
            wire["tool_call_id"] = message.tool_call_id  # type: ignore[attr-defined]
        elif role == "assistant" and (calls := message.tool_calls):  # type: ignore[attr-defined]
            wire["tool_calls"] = [
                {
                    "id": call["id"],
                    "type": "function",
                    "function": {"name": call["name"], "arguments": to_json(call["args"]).decode()},
                }
                for call in calls
            ]
            for name, thinking in message.additional_kwargs.items():
                if name in ("reasoning", "reasoning_content") and name not in self.refused:
                    wire[name] = thinking
        return wire


def _part(block: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if block.get("type") == "file":
        block = {"filename": "document.pdf", **block}  # OpenAI refuses a file with no name.
    return convert_to_openai_data_block(block) if is_data_content_block(block) else block


def reply_fields(wire: dict[str, Any], finish_reason: str | None) -> dict[str, Any]:
    """The fields of an AIMessage. The calls are also kept as they were written."""
    extra = {name: wire[name] for name in ("reasoning", "reasoning_content") if wire.get(name)}
    good, bad = [], []
    for raw in wire.get("tool_calls") or []:
        extra.setdefault("tool_calls", []).append(raw)
        name, written = raw["function"].get("name") or "", raw["function"].get("arguments")
        try:
            good.append({"id": raw.get("id"), "name": name, "args": parse_arguments(written)})
        except ValueError as error:
            bad.append(
                {"id": raw.get("id"), "name": name, "args": str(written), "error": str(error)}
            )
    return {
        "content": wire.get("content") or wire.get("refusal") or "",
        "tool_calls": good,
        "invalid_tool_calls": bad,
        "additional_kwargs": extra,
        "response_metadata": {"finish_reason": finish_reason},
    }


def _usage(usage: dict[str, Any] | None) -> UsageMetadata | None:
    if not usage:
        return None
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return UsageMetadata(
        input_tokens=read,
        output_tokens=written,
        total_tokens=read + written,
        input_token_details={"cache_read": cached},
    )


async def _event_data(response: httpx2.Response) -> AsyncIterator[bytes]:
    # Not `aiter_lines`, which also splits at U+2028 inside JSON strings.
    rest = b""
    async for piece in response.aiter_bytes():
        *lines, rest = (rest + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
                yield line[5:]


class _Assembly:
    """Puts a streamed reply together."""

    def __init__(self) -> None:
        self.words: dict[str, str] = defaultdict(str)
        self.calls: dict[int, dict[str, Any]] = {}
        self.finish_reason: str | None = None
        self.usage: dict[str, Any] | None = None

    def add(self, event: dict[str, Any]) -> str:
        self.usage = event.get("usage") or event.get("x_groq", {}).get("usage") or self.usage
        choice = (event.get("choices") or [{}])[0]
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = choice.get("delta") or {}
        for name in ("reasoning", "reasoning_content"):
            self.words[name] += delta.get(name) or ""
        for part in delta.get("tool_calls") or []:
            blank = {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
            call = self.calls.setdefault(part.get("index", len(self.calls)), blank)
            function = part.get("function") or {}
            call["function"]["name"] = function.get("name") or call["function"]["name"]
            call["function"]["arguments"] += function.get("arguments") or ""
        return str(delta.get("content") or delta.get("refusal") or "")

    def last_chunk(self) -> AIMessageChunk:
        if self.finish_reason is None:
            raise http.broken_reply("ended before it was finished")
        fields = reply_fields({**self.words, "tool_calls": self.calls.values()}, self.finish_reason)
        del fields["invalid_tool_calls"]  # As a chunk, LangChain would complete their JSON.
        return AIMessageChunk(**fields, usage_metadata=_usage(self.usage), chunk_position="last")
