"""A chat model on any server that speaks one of OpenAI's two formats."""

import hashlib
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager
from typing import Any

import httpx2
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field, SecretStr

from loopcap.blocking import blocking
from loopcap.models.native import NativeModel
from loopcap.models.providers import chat_completions, http, lessons, responses, wire
from loopcap.models.providers.table import Provider
from loopcap.runtime.run import current_run

Events = AsyncIterator[dict[str, Any]]


class ServedModel(NativeModel):
    model: str
    base_url: str
    api_key: SecretStr | None = None
    key_header: str = "Authorization"
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    provider: Provider = Field(default_factory=Provider, repr=False)
    settings: dict[str, Any] = Field(default_factory=lambda: {"temperature": 0})
    chosen: frozenset[str] = frozenset()  # the settings that the user asked for
    refused: set[str] = Field(default_factory=set)  # see lessons.py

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
            events, reply = await self._open(stack, messages, self._options(stop, kwargs))
            with _readable():
                async for event in events:
                    reply.add(event)
                reply.finish()
                return ChatResult(generations=[ChatGeneration(message=AIMessage(**reply.fields()))])

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        """Stream the text. Calls come only with the last chunk, so none is seen half written."""
        options, shown = self._options(stop, kwargs) | {"stream": True}, []
        async with AsyncExitStack() as stack:
            events, reply = await self._open(stack, messages, options)
            async for event in events:
                with _readable():
                    text = reply.add(event)
                if text:
                    shown.append(text)
                    yield ChatGenerationChunk(message=AIMessageChunk(content=text))
        with _readable():
            reply.finish()
            fields = reply.fields()
        del fields["invalid_tool_calls"]  # As a chunk, LangChain would complete their JSON.
        fields["content"] = fields["content"][len("".join(shown)) :]
        yield ChatGenerationChunk(message=AIMessageChunk(**fields, chunk_position="last"))

    def _options(self, stop: list[str] | None, given: dict[str, Any]) -> dict[str, Any]:
        options = {**self.settings, "stop": stop, **given}
        limits = (
            self.settings.get("max_tokens"),
            given.get("max_tokens"),
            options.pop("max_completion_tokens", None),
        )
        options["max_tokens"] = min(filter(None, limits), default=None)
        options["tools"] = [wire.without_references(tool) for tool in options.get("tools") or ()]
        return {name: value for name, value in options.items() if value not in (None, [])}

    async def _open(
        self, stack: AsyncExitStack, messages: Sequence[BaseMessage], options: dict[str, Any]
    ) -> tuple[Events, wire.Reply]:
        """Post the request, changed as often as refusals teach. Keep the lessons that worked."""
        if self.provider.cache_key:
            opening = ascii([message.text for message in messages[:2]]).encode()
            options = {"prompt_cache_key": hashlib.sha256(opening).hexdigest()[:32], **options}
        refused = set(self.refused)
        while True:
            uses_responses = "chat_route" in refused and "responses_route" not in refused
            form = responses if uses_responses else chat_completions
            request = wire.Request(self.model, messages, options, refused, self.provider.pdf_part)
            body = form.body(request)
            try:
                response = await stack.enter_async_context(self._post(form.ROUTE, body))
                break
            except http.ProviderError as error:
                if not (lesson := lessons.next_lesson(error, http.parse(body), refused)):
                    raise
                refused.add(lesson)
        self.refused |= refused
        if (run := current_run()) and (lost := refused & self.chosen - {"max_tokens"}):
            run.notice_once(f"{self.name} refuses {' and '.join(sorted(lost))}, so it is not sent.")
        return http.documents(response), form.Reply()

    def _post(self, route: str, body: bytes) -> AbstractAsyncContextManager[httpx2.Response]:
        base, mark, query = self.base_url.partition("?")
        if route == responses.ROUTE:  # Azure has it beside its deployments.
            base = re.sub(r"/deployments/[^/]+$", "", base)
        key = self.api_key.get_secret_value() if self.api_key else None
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        if key and self.key_header.lower() not in map(str.lower, headers):
            headers[self.key_header] = (
                f"Bearer {key}" if self.key_header == "Authorization" else key
            )
        return http.post(f"{base}/{route}{mark}{query}", body, headers, key)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError):
        raise http.broken_reply("is not in the expected form; check the base URL") from None
