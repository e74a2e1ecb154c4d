"""What the loop may ask of loopcap's own chat models, beyond LangChain's interface."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.utils.function_calling import convert_to_openai_tool

from loopcap.models.profile import Profile


class NativeModel(BaseChatModel):
    """A model that takes `tools`, `tool_choice`, `response_format` and `max_tokens` in
    chat-completions form, and states its window in `profile["max_input_tokens"]`."""

    def describe(self) -> Profile:
        """Return what is known of this model. It must be quick, and load nothing."""
        return Profile(window=(self.profile or {}).get("max_input_tokens"))

    async def read_ahead(self, options: Mapping[str, Any]) -> None:
        """Do, off the run's clock, what only the first call with such options needs."""

    async def warm_up(self) -> None:
        """Do any slow loading now, while the run's clock is stopped."""

    async def answer(self, messages: list[BaseMessage], **options: Any) -> AIMessage:
        """`ainvoke`, without LangChain's passes over the history when nothing is listening."""
        listeners = ensure_config().get("callbacks")
        extras = (self.callbacks, self.rate_limiter, self.cache, get_llm_cache(), self.verbose)
        if getattr(listeners, "handlers", True) or any(extras):
            return await self.ainvoke(messages, **options)
        return cast(AIMessage, (await self._agenerate(messages, **options)).generations[0].message)

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | Any],
        *,
        tool_choice: str | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        if tool_choice in ("auto", "none", "required", "any"):
            kwargs["tool_choice"] = "required" if tool_choice == "any" else tool_choice
        elif tool_choice:
            kwargs["tool_choice"] = {"type": "function", "function": {"name": tool_choice}}
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)
