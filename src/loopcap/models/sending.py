"""Sending one request to a model, whether it is loopcap's own or from a LangChain package."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from loopcap import tracing
from loopcap.blocking import call_user
from loopcap.models import opaque
from loopcap.models.faults import Fault, classify
from loopcap.models.native import NativeModel
from loopcap.models.providers.packages import field_for
from loopcap.models.providers.table import PROVIDERS
from loopcap.models.streaming import OnText, can_stream, gathered
from loopcap.models.wrappers import Unwrapped
from loopcap.runtime.run import current_run

# A larger allowance is not sent as a limit, since many models refuse one above their own.
_USUAL_LIMIT = 16_384
_CACHED = {"type": "ephemeral"}
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OPAQUE = re.compile(
    r"signature|encrypted|think|extra_content|reasoning.details|type 'reasoning'", re.IGNORECASE
)


@dataclass
class Request:
    messages: list[BaseMessage]
    tools: list[dict[str, Any]] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # for loopcap's own models only
    allowance: int = _USUAL_LIMIT  # the most tokens that the reply may have
    on_text: OnText | None = None  # to stream
    thread_id: str | None = None


class Sender:
    def __init__(self, name: str, given: Unwrapped) -> None:
        self.name, self.given, self.model = name, given, given.model
        self._refused: set[str] = set()
        row = PROVIDERS.get(name.partition(":")[0])
        self._default_limit = row.reply_tokens if row else None

    async def send(self, request: Request) -> AIMessage:
        limit = self.limit(request)
        settings = getattr(self.model, "settings", None) if self._is_native else None
        heat = (settings or {}).get("temperature", getattr(self.model, "temperature", None))
        told = {"temperature": heat, **self.given.kwargs, **request.options}
        told |= {"max_tokens": limit, "stream": bool(request.on_text)}
        with tracing.chat_span(self.name, self.model, request.thread_id, told) as span:
            reply = await self._ask(request, limit)
            if reply.additional_kwargs or not isinstance(reply.content, str):
                reply.response_metadata[opaque.ORIGIN] = self.name
            tracing.add_exchange(span, request.messages, reply)
        return reply

    async def _ask(self, request: Request, limit: int | None) -> AIMessage:
        """Send the model's turns back as it wrote them, or bare if the server refuses that."""
        ask = self._ask_native if self._is_native else self._ask_package
        try:
            return await ask(request, opaque.restored(request.messages, self.name), limit)
        except Exception as error:
            fault = self.fault(error)
            is_about_data = fault.kind == "refused" and _OPAQUE.search(fault.text)
            if not (is_about_data and any(map(opaque.is_opaque, request.messages))):
                raise
        reply = await ask(request, opaque.bare(request.messages), limit)
        reply.response_metadata[opaque.FRESH_START] = True
        return reply

    def limit(self, request: Request) -> int | None:
        """Return the limit on the reply: the least that anybody set, if one need be sent."""
        model, settings = self.model, getattr(self.model, "settings", None)
        own = getattr(model, field_for(model, "max_tokens") or "max_tokens", None)
        own = settings.get("max_tokens") if isinstance(settings, dict) else own
        own = next((self.given.kwargs[n] for n in _LIMITS if n in self.given.kwargs), own)
        asked = [
            n for n in (own, request.options.get("max_tokens")) if isinstance(n, int) and n > 0
        ]
        if most := min(asked, default=self._default_limit):
            return min(most, request.allowance)
        return request.allowance if request.allowance < _USUAL_LIMIT else None

    def fault(self, error: Exception) -> Fault:
        secrets = (v for v in vars(self.model).values() if hasattr(v, "get_secret_value"))
        return classify(error, next(filter(None, (s.get_secret_value() for s in secrets)), None))

    @property
    def _is_native(self) -> bool:
        return isinstance(self.model, NativeModel)

    async def _ask_native(
        self, request: Request, messages: list[BaseMessage], limit: int | None
    ) -> AIMessage:
        model: NativeModel = self.model
        options, config = {**self.given.kwargs, **request.options}, self.given.config
        if tools := _merged(request.tools, options.pop("tools", ())):
            options["tools"] = tools
        if limit:
            options["max_tokens"] = limit
        if request.on_text:
            return await gathered(model.astream(messages, config, **options), request.on_text)
        if config:
            return await model.ainvoke(messages, config, **options)
        return await model.answer(messages, **options)

    async def _ask_package(
        self, request: Request, messages: list[BaseMessage], limit: int | None
    ) -> AIMessage:
        """Ask again without a setting that was sent and refused. Keep the lessons that worked."""
        refused = set(self._refused)
        while True:
            model, options = self._configured(limit, refused, streams=bool(request.on_text))
            try:
                reply: AIMessage = await call_user(self._invoke, request, model, messages, options)
                break
            except Exception as error:
                sent = {
                    "temperature": options.get("temperature", getattr(model, "temperature", None)),
                    "cache_control": options.get("cache_control"),
                }
                fault = self.fault(error)
                named = {k for k, v in sent.items() if v is not None and k in fault.text.lower()}
                if fault.kind != "refused" or not (lessons := named - refused):
                    raise
                refused |= lessons
                if "temperature" in lessons and sent["temperature"] and (run := current_run()):
                    run.notice_once(f"{self.name} refuses temperature, so it is not sent.")
        self._refused |= refused
        return reply

    def _configured(
        self, limit: int | None, refused: Set[str], *, streams: bool
    ) -> tuple[Any, dict[str, Any]]:
        """Return the model and its options for one attempt. The user's object is never changed."""
        model, options = self.model, dict(self.given.kwargs)
        changes: dict[str, Any] = {}
        if limit and (bound := [name for name in _LIMITS if name in options]):
            options |= dict.fromkeys(bound, limit)
        elif limit and (name := field_for(model, "max_tokens")):
            changes[name] = limit
        thinking = getattr(model, "thinking", None)
        if limit and isinstance(thinking, dict) and thinking.get("budget_tokens", 0) >= limit:
            changes["thinking"] = None  # There is no room for it.
        if "temperature" in refused:
            options.pop("temperature", None)
            changes["temperature"] = None
        if streams and getattr(model, "stream_usage", True) is None:
            changes["stream_usage"] = True
        is_claude = any(kind.__name__ == "ChatAnthropic" for kind in type(model).__mro__)
        if is_claude and "cache_control" not in {*refused, *model.model_kwargs}:
            options.setdefault("cache_control", _CACHED)
        changes = {k: v for k, v in changes.items() if getattr(model, k, v) != v}
        return model.model_copy(update=changes) if changes else model, options

    async def _invoke(
        self, request: Request, model: Any, messages: list[BaseMessage], options: dict[str, Any]
    ) -> Any:
        if options.get("cache_control") and messages[0].type == "system":
            # A second mark, so that every thread shares the tools and the instructions.
            text = {"type": "text", "text": messages[0].text}
            opening = SystemMessage([text | {"cache_control": options["cache_control"]}])
            messages = [opening, *messages[1:]]
        streams = can_stream(model)
        if request.tools:
            model = _with_tools(model, request.tools)
            if "tools" in options:
                ours = getattr(model, "kwargs", {}).get("tools", ())
                options = options | {"tools": _merged(ours, options["tools"])}
        if request.on_text and streams and hasattr(model, "astream"):
            stream = model.astream(messages, self.given.config, **options)
            return await gathered(stream, request.on_text)
        config = [self.given.config] if self.given.config else []
        return await model.ainvoke(messages, *config, **options)


def _with_tools(model: Any, tools: list[dict[str, Any]]) -> Any:
    try:
        return model.bind_tools(tools)
    except NotImplementedError:
        if run := current_run():
            run.notice_once("This model has no bind_tools, so it is not told about the tools.")
        return model


def _merged(ours: Any, bound: Any) -> list[Any]:
    """Add the tools that the user bound, such as a provider's own search, to the agent's."""
    if not bound:
        return list(ours)

    def name_of(tool: Any) -> Any:
        return tool.get("function", tool).get("name", tool) if isinstance(tool, dict) else tool

    names = [name_of(tool) for tool in ours]
    return [*ours, *(tool for tool in bound if name_of(tool) not in names)]
