"""The guard around a model call: fitted to the window, inside the budget, retried within reason."""

import asyncio
import math
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import Runnable
from pydantic_core import to_json

from loopcap.blocking import OutOfTimeError, within, without_exit
from loopcap.errors import ModelError, UsageError
from loopcap.events import ModelCalled, Notice, TextDelta
from loopcap.hooks import ModelRequest
from loopcap.models import spending, window
from loopcap.models.examples import as_text
from loopcap.models.faults import Fault
from loopcap.models.native import NativeModel
from loopcap.models.prices import Prices, prices_of
from loopcap.models.profile import Profile
from loopcap.models.providers.endpoints import key_advice
from loopcap.models.providers.naming import default_name, load_model
from loopcap.models.replies import refusal_in
from loopcap.models.sending import Request, Sender
from loopcap.models.streaming import Draft
from loopcap.models.wrappers import Unwrapped, unwrap
from loopcap.runtime.run import Run, StopRun

DEFAULT_WINDOW = 128_000
OUTPUT_TOKENS = 4096
_SHORT_CHARS = 4000
_ATTEMPTS = {"outage": 4, "rate_limit": 7, "too_long": 5, "reply_limit": 4}
_ATTEMPTS_BEFORE_FALLBACK = {"outage": 2, "rate_limit": 2, "too_long": 5, "reply_limit": 4}
_TAPED = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs", "response_metadata")

Model = str | Runnable[Any, Any]


@dataclass
class ModelState:
    window: int | None = None  # guessed from a refusal; this run's text may be unusually dense
    gave_way: list[str] = field(default_factory=list)  # to their fallback


class ModelGuard:
    """One model, what has been learned about it, and the model that stands in when it fails."""

    def __init__(
        self,
        model: Model | Unwrapped | None = None,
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
        first, *others = unwrap(default_name() if model is None else model)
        for other in reversed(others):
            fallback = ModelGuard(other, fallback=fallback)
        self.given = first if first.is_wrapped else first.model
        self.base_url, self.api_key_env, self.price = base_url, api_key_env, price
        self.settings, self.fallback = settings or {}, fallback
        self.name = self.given if isinstance(self.given, str) else _name_of(first.model)
        self._learned_window: int | None = None
        self._longest_reply = sys.maxsize

    @cached_property
    def model(self) -> BaseChatModel:
        if isinstance(self.given, str):
            key_env = self.api_key_env
            return load_model(self.given, self.base_url, api_key_env=key_env, **self.settings)
        model: BaseChatModel = unwrap(self.given)[0].model
        if not hasattr(model, "ainvoke"):
            raise UsageError(f"{self.name} is not a model. Give a name or a LangChain chat model.")
        if self.settings:
            raise UsageError(f"The agent made {self.name} itself. Give it its settings there.")
        return model

    @property
    def profile(self) -> Profile:
        if isinstance(self.model, NativeModel):
            return self.model.describe()
        return Profile(window=(getattr(self.model, "profile", None) or {}).get("max_input_tokens"))

    @cached_property
    def sender(self) -> Sender:
        given = self.given
        return Sender(self.name, given if isinstance(given, Unwrapped) else Unwrapped(self.model))

    @cached_property
    def prices(self) -> Prices:
        return prices_of(self.name, self.model, self.price or self.profile.price)

    def window(self, *, listed: bool = True) -> int | None:
        """The model's input tokens, as a server's refusal, the model or the price list has it."""
        stated = self.profile.window or (self.prices.window if listed else None)
        return min(filter(None, (self._learned_window, stated)), default=None)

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
        tape_reply(run, reply)
        return reply

    async def _first_reply(self, run: Run, request: ModelRequest) -> AIMessage:
        while True:
            guard = self.current(run)
            try:
                return await guard._reply(run, request)
            except StopRun as stop:
                gives_way = stop.reason in ("model_error", "time") and run.seconds_left > 0
                if gives_way and guard.fallback and stop.__cause__:
                    gives_way = isinstance(stop.__cause__, unwrap(guard.given)[0].gives_way_on)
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
                    await self.model.read_ahead(request.options)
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
            assumed = self._assumed_window(run, request)
            messages, tools, estimate = self._fit(run, request, assumed)
            allowance = min(spending.allowance(run, self.prices, estimate), self._longest_reply)
            if attempt == 1:
                run.emit(ModelCalled(model=self.name, cycle=run.usage.cycles + 1))
            sent = Request(messages, tools, self._options(request), allowance, None, run.thread_id)
            try:
                reply = await self._send(run, sent, streams=request.streams and run.wants_deltas)
            except AssertionError:
                raise  # A test's model has a complaint.
            except Exception as error:
                fault = self.sender.fault(error)
                if fault.kind != "mistake":
                    self._give_up_if_useless(error, fault, attempt)
                    if not self._learn(run, fault, sent, assumed, estimate):
                        await self._wait(run, fault, attempt, reserved)
                    continue
                marks = {"finish_reason": "tool_use_failed", "error": fault.text}
                reply = AIMessage(fault.generation, response_metadata=marks)
            spending.charge(run, self.prices, reply, estimate)
            if refusal := refusal_in(reply):
                raise StopRun("model_error", self.advice(Fault("declined", refusal)))
            return reply
        raise AssertionError("unreachable")

    def _assumed_window(self, run: Run, request: ModelRequest) -> float:
        # A short first message fits any listed window, and need not wait for the list to load.
        is_short = len(request.messages) == 1 and window.size(request.messages[0]) < _SHORT_CHARS
        known = self.window(listed=not is_short) or DEFAULT_WINDOW
        return min(known, run.state(ModelState).window or math.inf)

    def _fit(
        self, run: Run, request: ModelRequest, tokens: float
    ) -> tuple[list[BaseMessage], list[Any], int]:
        profile, messages = self.profile, request.messages
        system = request.instructions + as_text(() if profile.picks_examples else request.examples)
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
        pager = [request.pager] if request.pager and fitted.has_excerpts else []
        estimate = math.ceil((fixed + fitted.chars) / window.CHARS_PER_TOKEN)
        opening = [SystemMessage(system.strip())] if system.strip() else []
        return [*opening, *fitted.messages], [*request.tools, *pager], estimate

    def _options(self, request: ModelRequest) -> dict[str, Any]:
        options, profile = dict(request.options), self.profile
        if profile.picks_examples and request.examples:
            options["examples"] = list(request.examples)
        if not profile.thinking:  # A hook may have asked it of another model.
            options.pop("think", None)
        return options

    async def _send(self, run: Run, request: Request, *, streams: bool) -> AIMessage:
        draft = Draft(lambda text: run.emit(TextDelta(text=text)))
        request.on_text = draft.add if streams else None
        try:
            return await self.sender.send(request)
        except asyncio.CancelledError:
            if streams:
                run.progress.draft = draft.shown  # The user has seen it, so the thread keeps it.
            raise

    def _give_up_if_useless(self, error: Exception, fault: Fault, attempt: int) -> None:
        most = (_ATTEMPTS_BEFORE_FALLBACK if self.fallback else _ATTEMPTS).get(fault.kind, 0)
        if fault.kind in ("outage", "rate_limit", "refused"):
            most = self.sender.given.attempts_for(error) or most
        if attempt >= most:
            raise StopRun("model_error", self.advice(fault)) from error

    def _learn(self, run: Run, fault: Fault, sent: Request, assumed: float, estimate: int) -> bool:
        """Take in a limit. It is judged by what this attempt assumed, as runs learn together."""
        if fault.kind == "reply_limit" and fault.limit:
            self._longest_reply = min(self._longest_reply, fault.limit)
        elif fault.kind != "too_long":
            return False
        elif fault.limit and fault.limit < assumed:
            self._learned_window = min(self._learned_window or fault.limit, fault.limit)
            if self.sender.limit(sent):  # The server may count it against the same window.
                self._longest_reply = min(self._longest_reply, fault.limit // 4)
        else:
            run.state(ModelState).window = int(estimate * 0.9)
        return True

    async def _wait(self, run: Run, fault: Fault, attempt: int, reserved: float) -> None:
        retry = self.sender.given.retry
        backoff = 0 if retry and not retry.wait_exponential_jitter else 2**attempt / 4
        wait = backoff if fault.wait is None else fault.wait
        wait += random.uniform(0, min(wait, 4) / 4)
        if wait >= run.seconds_left - reserved or (self.fallback and wait > 5):
            raise StopRun("time", f"{self.advice(fault)} No time is left to wait {wait:.0f} s.")
        run.emit(Notice(text=f"{self.name}: {fault.text} Trying again in {wait:.1f} s."))
        await run.commit()
        await asyncio.sleep(wait)

    def advice(self, fault: Fault) -> str:
        return fault.advice(self.name, key_advice(self.name, self.api_key_env))


def tape_reply(run: Run, reply: AIMessage) -> None:
    run.record("reply", message={name: v for name in _TAPED if (v := getattr(reply, name))})


def fallbacks(models: Model | Sequence[Model] | None) -> ModelGuard | None:
    """Chain models, so that each stands in for the one before."""
    guard = None
    for model in reversed(models if isinstance(models, list | tuple) else [models]):
        guard = ModelGuard(model, fallback=guard) if model is not None else guard
    return guard


def _name_of(model: object) -> str:
    names = (getattr(model, key, None) for key in ("name", "model_name", "model"))
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)
