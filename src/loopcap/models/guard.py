"""The guard around a model call: fitted to the window, inside the budget, retried within reason."""

import asyncio
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from pydantic_core import to_json

from loopcap import tracing
from loopcap.blocking import OutOfTimeError, call_user, within, without_exit
from loopcap.errors import ModelError, UsageError
from loopcap.events import ModelCalled, Notice
from loopcap.hooks import ModelRequest
from loopcap.models import spending, window
from loopcap.models.examples import as_text
from loopcap.models.faults import Fault, classify
from loopcap.models.native import NativeModel
from loopcap.models.prices import Prices
from loopcap.models.profile import Profile
from loopcap.models.providers.naming import PROVIDERS, default_name, load_model
from loopcap.models.streaming import streamed
from loopcap.runtime.run import Run, StopRun

DEFAULT_WINDOW = 128_000
OUTPUT_TOKENS = 4096
_ATTEMPTS = {"outage": 4, "rate_limit": 7, "too_long": 5}
_ATTEMPTS_BEFORE_FALLBACK = {"outage": 2, "rate_limit": 2, "too_long": 5}
_THINKING_BLOCKS = ("thinking", "redacted_thinking")
_TAPED = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs", "response_metadata")

Model = str | BaseChatModel


@dataclass
class ModelState:
    window: int | None = None  # guessed from a refusal; this run's text may be unusually dense
    gave_way: list[str] = field(default_factory=list)  # to their fallback


class ModelGuard:
    """One model, what has been learned about it, and the model that stands in when it fails."""

    def __init__(
        self,
        model: Model | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        price: tuple[float, float] | None = None,
        *,
        settings: dict[str, Any] | None = None,
        fallback: "ModelGuard | None" = None,
    ) -> None:
        if price is not None and not (len(price) == 2 and all(0 <= p < math.inf for p in price)):
            raise UsageError("A price is two numbers: dollars for a million tokens in, and out.")
        self.is_default = model is None
        self.given = model if model is not None else default_name()
        self.base_url, self.api_key_env, self.price = base_url, api_key_env, price
        self.settings, self.fallback = settings or {}, fallback
        self.name = self.given if isinstance(self.given, str) else _name_of(self.given)
        self._learned_window = math.inf
        self._drops_thinking = False

    @cached_property
    def model(self) -> BaseChatModel:
        if isinstance(self.given, str):
            key_env = self.api_key_env
            return load_model(self.given, self.base_url, api_key_env=key_env, **self.settings)
        if not hasattr(self.given, "ainvoke"):
            raise UsageError(f"{self.name} is not a model. Give a name or a LangChain chat model.")
        if self.settings:
            raise UsageError(f"The agent made {self.name} itself. Give it its settings there.")
        return self.given

    @property
    def profile(self) -> Profile:
        if isinstance(self.model, NativeModel):
            return self.model.describe()
        return Profile(window=(getattr(self.model, "profile", None) or {}).get("max_input_tokens"))

    @cached_property
    def prices(self) -> Prices:
        provider, _, model = self.name.partition(":")
        per_million = self.price or self.profile.price or ((0, 0) if provider == "ollama" else None)
        if provider in PROVIDERS:
            return Prices(provider, model, per_million)
        return Prices(None, self.name, per_million)

    def check(self, *, needs_price: bool) -> None:
        """Raise now, before a message is accepted, for what would fail its first call."""
        _ = self.model
        if needs_price and self.prices.cost(1, 1) is None:
            raise UsageError(
                f"A cost budget needs a price, and none is known for {self.name}. Give one in "
                "dollars for a million tokens: --price IN OUT, or Agent(price=(IN, OUT))."
            )
        if self.fallback:
            self.fallback.check(needs_price=needs_price)

    def current(self, run: Run) -> "ModelGuard":
        """Return the first of this model and its fallbacks that has not failed in this run."""
        guard = self
        for _ in run.state(ModelState).gave_way if self.fallback else ():
            guard = guard.fallback or guard
        return guard

    async def ask(self, run: Run, request: ModelRequest) -> AIMessage:
        """Spend one cycle on a reply, or raise StopRun."""
        if not isinstance(request, ModelRequest):
            raise UsageError(f"call_next takes the request, not a {type(request).__name__}.")
        lock = run.shared.caches.setdefault("model", asyncio.Lock())
        async with lock:  # Calls that a hook makes together must not spend the same cycle.
            if run.progress.stop or run.usage.cycles >= run.budget.cycles:
                raise StopRun(run.progress.stop or "cycles", run.progress.detail)
            run.stop_if_draining()
            try:
                reply = await self._first_reply(run, request)
            except StopRun as stop:
                run.record("stop", reason=stop.reason, detail=stop.detail)
                raise
            except asyncio.CancelledError:
                if not (run.journal and run.draining()):
                    run.usage.cycles += 1  # Or a hook with a timeout could ask without end.
                raise
        run.record("reply", message={name: v for name in _TAPED if (v := getattr(reply, name))})
        return reply

    async def _first_reply(self, run: Run, request: ModelRequest) -> AIMessage:
        while True:
            guard = self.current(run)
            try:
                return await guard._reply(run, request)
            except StopRun as stop:
                gives_way = stop.reason in ("model_error", "time") and run.seconds_left > 0
                if not (guard.fallback and gives_way):
                    raise
                run.state(ModelState).gave_way.append(guard.name)
                run.state(ModelState).window = None
                why = stop.detail or f"{guard.name} did not reply in time."
                run.emit(Notice(text=f"{why} {guard.fallback.name} takes over."))

    async def _reply(self, run: Run, request: ModelRequest) -> AIMessage:
        try:
            if isinstance(self.model, NativeModel):
                with run.shared.clock.stopped():
                    await self.model.warm_up()
        except (ModelError, UsageError) as error:
            raise StopRun("model_error", str(error)) from error
        if run.seconds_left <= 0:
            raise StopRun("time")
        reserved = run.seconds_left / 2 if self.fallback else 0
        try:
            work = without_exit(self._persist(run, request, reserved))
            return await within(lambda: run.seconds_left - reserved, work)
        except OutOfTimeError:
            raise StopRun("time") from None

    async def _persist(self, run: Run, request: ModelRequest, reserved: float) -> AIMessage:
        for attempt in count(1):
            messages, tools, estimate = self._fit(run, request)
            allowance = spending.allowance(run, self.prices, estimate)
            if attempt == 1:
                run.emit(ModelCalled(model=self.name, cycle=run.usage.cycles + 1))
            try:
                reply = await self._send(run, request, messages, tools, allowance)
            except AssertionError:
                raise  # A test's model has a complaint.
            except Exception as error:
                fault = classify(error, self._key)
                if fault.kind != "mistake":
                    await self._recover(run, fault, attempt, estimate, reserved)
                    continue
                marks = {"finish_reason": "tool_use_failed", "error": fault.text}
                reply = AIMessage(fault.generation, response_metadata=marks)
            spending.charge(run, self.prices, reply, estimate)
            return reply
        raise AssertionError("unreachable")

    def _fit(self, run: Run, request: ModelRequest) -> tuple[list[BaseMessage], list[Any], int]:
        profile, messages = self.profile, request.messages
        system = request.instructions + as_text(() if profile.picks_examples else request.examples)
        guessed = run.state(ModelState).window or math.inf
        tokens = min(profile.window or DEFAULT_WINDOW, self._learned_window, guessed)
        fixed = window.length(system) + len(to_json([request.tools, request.pager]))
        room = (tokens - min(OUTPUT_TOKENS, tokens / 4)) * window.CHARS_PER_TOKEN - fixed
        if not profile.images and any(map(window.has_files, messages)):
            run.notice_once(f"{self.name} cannot see images or PDFs, so they are left out.")
            messages = list(map(window.without_files, messages))
        try:
            share = spending.history_share(run, self.prices)
            fitted = window.fit(messages, int(room), share, pages=bool(request.pager))
        except ModelError as error:
            raise StopRun(
                "model_error",
                f"The window of {self.name} is {tokens:,.0f} tokens, and {error}. "
                "Shorten the message, or use a model with a larger window.",
            ) from None
        if fitted.has_cuts:
            run.notice_once(
                "Older parts of the conversation are left out to fit the model's window "
                "and the run's budget."
            )
        messages = fitted.messages
        if self._drops_thinking:
            messages = [_without_thinking(message) for message in messages]
        pager = [request.pager] if request.pager and fitted.has_excerpts else []
        estimate = math.ceil((fixed + fitted.chars) / window.CHARS_PER_TOKEN)
        opening = [SystemMessage(system.strip())] if system.strip() else []
        return [*opening, *messages], [*request.tools, *pager], estimate

    async def _send(
        self,
        run: Run,
        request: ModelRequest,
        messages: list[BaseMessage],
        tools: list[Any],
        allowance: int,
    ) -> AIMessage:
        with tracing.chat_span(self.name, self.model) as span:
            model: Any = self.model
            if isinstance(model, NativeModel):
                options = {**request.options, **({"tools": tools} if tools else {})}
                if allowance < options.get("max_tokens", OUTPUT_TOKENS * 4):
                    options["max_tokens"] = allowance
                if self.profile.picks_examples and request.examples:
                    options["examples"] = list(request.examples)
                if not self.profile.thinking:  # A hook may have asked it of another model.
                    options.pop("think", None)
                if request.streams and run.wants_deltas:
                    reply = await streamed(run, model, messages, options)
                else:
                    reply = await model.answer(messages, **options)
            else:
                if allowance < (getattr(model, "max_tokens", None) or 0):
                    model = model.model_copy(update={"max_tokens": allowance})
                reply = await call_user(_with_tools(run, model, tools).ainvoke, messages)
            tracing.add_exchange(span, messages, reply)
            return reply

    async def _recover(
        self, run: Run, fault: Fault, attempt: int, estimate: int, reserved: float
    ) -> None:
        """Get ready for another attempt, or raise if none would help."""
        if fault.kind == "refused" and self._adapt(fault.text):
            return
        if attempt >= (_ATTEMPTS_BEFORE_FALLBACK if self.fallback else _ATTEMPTS).get(
            fault.kind, 0
        ):
            raise StopRun("model_error", self._advice(fault))
        if fault.kind == "too_long":
            if fault.limit and fault.limit < self._learned_window:
                self._learned_window = fault.limit
            else:
                run.state(ModelState).window = int(estimate * 0.9)
            return
        wait = fault.wait if fault.wait is not None else 2**attempt / 4
        wait += random.uniform(0, min(wait, 4) / 4)
        if wait >= run.seconds_left - reserved or (self.fallback and wait > 5):
            raise StopRun("time", f"{self._advice(fault)} No time is left to wait {wait:.0f} s.")
        run.emit(Notice(text=f"{self.name}: {fault.text} Trying again in {wait:.1f} s."))
        await run.commit()
        await asyncio.sleep(wait)

    def _adapt(self, complaint: str) -> bool:
        """Anthropic's newest models take no temperature, and no thinking from a changed history."""
        if "temperature" in complaint and getattr(self.model, "temperature", None) is not None:
            self.model = self.model.model_copy(update={"temperature": None})
            return True
        if "thinking" in complaint and not self._drops_thinking:
            self._drops_thinking = True
            return True
        return False

    def _advice(self, fault: Fault) -> str:
        provider = PROVIDERS.get(self.name.partition(":")[0])
        key_env = self.api_key_env or (provider and provider.key_env) or "the model's API key"
        cures = {
            "key": f"Set {key_env} to a key that may use this model.",
            "name": "Check the model's name (--model or LOOPCAP_MODEL) and its base URL.",
            "outage": "Check that the server is up and reachable, then send the message again.",
            "rate_limit": "Wait a while, then send the message again.",
            "too_long": "Shorten the message, or use a model with a larger window.",
        }
        return f"{self.name}: {fault.text.rstrip('.')}. {cures.get(fault.kind, '')}".strip()

    @property
    def _key(self) -> str | None:
        secrets = (v for v in vars(self.model).values() if hasattr(v, "get_secret_value"))
        return next((secret.get_secret_value() for secret in secrets), None)


def fallbacks(models: Model | Sequence[Model] | None) -> ModelGuard | None:
    """Chain models, so that each stands in for the one before."""
    guard = None
    for model in reversed(models if isinstance(models, list | tuple) else [models]):
        guard = ModelGuard(model, fallback=guard) if model is not None else guard
    return guard


def _name_of(model: object) -> str:
    names = (getattr(model, key, None) for key in ("name", "model_name", "model"))
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)


def _with_tools(run: Run, model: Any, tools: list[Any]) -> Any:
    try:
        return model.bind_tools(tools) if tools else model
    except NotImplementedError:
        run.notice_once("This model has no bind_tools, so it is not told about the tools.")
        return model


def _without_thinking(message: BaseMessage) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    kept = [b for b in message.content if isinstance(b, str) or b["type"] not in _THINKING_BLOCKS]
    return message.model_copy(update={"content": kept})
