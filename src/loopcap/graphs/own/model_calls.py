"""A node's model call: inside the budget, through the hooks, and never paid for twice."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.constants import TAG_NOSTREAM
from pydantic_core import to_json

from loopcap import tracing
from loopcap.blocking import OutOfTimeError, call_user, within
from loopcap.events import ModelCalled, TextDelta, Thought
from loopcap.graphs.own.bound_tools import offers_in, with_offers
from loopcap.graphs.own.packing import pack, unpack
from loopcap.graphs.own.survey import UNGUARDED
from loopcap.graphs.own.visit import Place, Raise, Visit
from loopcap.graphs.transcript import STALE_TURNS
from loopcap.hooks import ModelRequest
from loopcap.models import spending, window
from loopcap.models.guard import ModelGuard, tape_reply
from loopcap.models.native import NativeModel
from loopcap.models.profile import Profile
from loopcap.models.streaming import can_stream
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import new_id
from loopcap.text import brief, storable

_asking: ContextVar["NodeRequest"] = ContextVar("loopcap_node_request")
streamed: ContextVar[BaseChatModel | None] = ContextVar("loopcap_streamed", default=None)


class NodeModels(ModelGuard):
    """The model guard of a graph whose nodes bring their own models, retries and fallbacks."""

    def __init__(self, price: tuple[float, float] | None, *, takes_files: bool) -> None:
        super().__init__("", price=price)
        self.given = None
        self.name, self._takes_files = "This graph", takes_files

    @property
    def profile(self) -> Profile:
        return Profile(images=self._takes_files)

    def check(self, *, needs_price: bool) -> None:
        """A node's model is known only once it is called."""

    async def ask(self, run: Run, request: ModelRequest) -> AIMessage:
        try:
            reply = await _asking.get().send(request, self.price)
        except StopRun as stop:
            run.record("stop", reason=stop.reason, detail=stop.detail)
            raise
        tape_reply(run, reply)
        return reply


@dataclass(eq=False)
class NodeRequest:
    """One call of a chat model, as a node made it."""

    visit: Visit
    generate: Callable[..., Any]
    model: BaseChatModel
    messages: list[BaseMessage]
    stop: list[str] | None = None
    run_manager: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._result: ChatResult | None = None
        self._error: Exception | None = None
        first = next((m.content for m in self.messages[:1] if m.type == "system"), "")
        self._instructions = first if isinstance(first, str) else ""

    async def answer(self, place: Place) -> ChatResult | Raise:
        visit, run, counts = self.visit, self.visit.run, self.visit.counts
        number = counts["requests", place.task] = counts["requests", place.task] + 1
        digest = self._digest()
        if recorded := self._recorded(place, number, digest):
            return _result_of(recorded)
        visit.check(place)
        _stop_if_stuck(visit, place)
        is_typed = (
            "ls_structured_output_format" in self.options or "response_format" in self.options
        )
        is_typed |= "tool_choice" in self.options
        if self.options.get("tools") and not (visit.found.sees_tools or is_typed):
            run.notice_once(UNGUARDED)
        # One reply at a time is shown as it comes, and none that a tool or a parser is to read.
        is_shown = not (is_typed or place.call_id or counts["shown"])
        counts["shown"] += is_shown
        counts["in flight", place.task] += 1
        is_alone = counts["in flight", place.task] == 1
        _asking.set(self)
        try:
            reply = await visit.loop.ask_model(run, self._request(is_shown=is_shown))
        except Exception as error:
            if error is not self._error:
                raise
            run.shared.caches["model error"] = error
            return Raise(error)
        finally:
            counts["in flight", place.task] -= 1
            counts["shown"] -= is_shown
        if reply.tool_calls and reply.text:
            run.emit(Thought(text=brief(storable(reply.text), 400)))
        is_alone &= counts["requests", place.task] == number
        note = {"digest": digest, "number": is_alone and number, "reply": pack(reply, "reply")}
        visit.memory.note(place.task, new_id("reply_"), note | {"order": number})
        names = visit.progress.asked
        names += sorted({call["name"] for call in reply.tool_calls}.difference(names))
        await run.commit()
        is_unchanged = self._result and self._result.generations[0].message is reply
        return self._result if self._result and is_unchanged else _result_of(reply)

    async def send(self, request: ModelRequest, price: tuple[float, float] | None) -> AIMessage:
        """Spend a cycle. It is counted first, since nodes ask side by side and may try again."""
        run, guard = self.visit.run, ModelGuard(self.model, price=price)
        if run.usage.cycles >= run.budget.cycles:
            raise StopRun("cycles")
        guard.check(needs_price=run.budget.cost_usd is not None)
        opening: list[BaseMessage] = (
            [SystemMessage(request.instructions)] if request.instructions else []
        )
        if opening and request.instructions == self._instructions:
            opening = self.messages[:1]
        messages = [*opening, *request.messages]
        options = with_offers(self.model, self.options, request.tools)
        chars = _size(run, messages) + len(to_json(request.tools, fallback=str))
        estimate = math.ceil(chars / window.CHARS_PER_TOKEN)
        prices = run.shared.caches.get(key := ("prices", guard.name)) or guard.prices
        run.shared.caches[key] = prices
        spending.allowance(run, prices, estimate + self.visit.counts["tokens in flight"])
        run.usage.cycles += 1
        run.emit(ModelCalled(model=guard.name, cycle=run.usage.cycles))
        self.visit.counts["tokens in flight"] += estimate
        try:
            with tracing.chat_span(guard.name, self.model, run.thread_id) as span:
                self._result = await self._generate(messages, options, streams=request.streams)
                reply: AIMessage = self._result.generations[0].message  # type: ignore[assignment]
                tracing.add_exchange(span, messages, reply)
        finally:
            self.visit.counts["tokens in flight"] -= estimate
        spending.charge(run, prices, reply, estimate, cycles=0)
        return reply

    async def _generate(
        self, messages: list[BaseMessage], options: dict[str, Any], *, streams: bool
    ) -> ChatResult:
        run, manager = self.visit.run, self.run_manager
        if streams and manager and can_stream(self.model):
            manager.handlers = [*manager.handlers, _Deltas(self.visit)]
            streamed.set(self.model)
            if getattr(self.model, "stream_usage", True) is None:  # or a stream has no counts
                options = {"stream_usage": True, **options}
        try:
            if isinstance(self.model, NativeModel):
                with run.shared.clock.stopped():
                    await self.model.warm_up()
            work = call_user(self.generate, messages, self.stop, manager, **options)
            return await within(lambda: run.seconds_left, work)  # type: ignore[no-any-return]
        except OutOfTimeError:
            raise StopRun("time") from None
        except Exception as error:
            self._error = error
            raise

    def _request(self, *, is_shown: bool) -> ModelRequest:
        messages = self.messages[bool(self._instructions) :]
        tools = offers_in(self.options)
        is_shown &= TAG_NOSTREAM not in getattr(self.run_manager, "tags", ())
        streams = self.visit.run.wants_deltas and is_shown and self.visit.loop.shows_drafts
        return ModelRequest(self._instructions, messages, tools, streams=streams)

    def _digest(self) -> str:
        asked = to_json(
            self.options, bytes_mode="hex", fallback=lambda o: getattr(o, "__name__", "")
        )
        name = getattr(self.model, "model_name", None) or getattr(self.model, "model", None)
        said = [name if isinstance(name, str) else "", *(m.content for m in self.messages)]
        return sha256(asked + repr(said).encode()).hexdigest()[:16]

    def _recorded(self, place: Place, number: int, digest: str) -> AIMessage | None:
        """Find the reply that this call got before a crash or a pause. A prompt may hold the time
        of day, so a call that was made alone is also known by its place in the node's order."""
        left = self.visit.unclaimed(place.task)
        for key, wanted in (("digest", digest), ("number", number)):
            if name := next((name for name in left if left[name][key] == wanted), None):
                return unpack(left.pop(name)["reply"])  # type: ignore[no-any-return]
        return None


class _Deltas(BaseCallbackHandler):
    run_inline = True

    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        if text := str(chunk.message.text if chunk else token):
            self._visit.soon(lambda: self._visit.run.emit(TextDelta(text=text)))


def _stop_if_stuck(visit: Visit, place: Place) -> None:
    """Count each branch's stale turns apart, since branches may well look up the same thing."""
    ledger, branch = visit.run.ledger, ("stale turns", place.graph, repr(place.path))
    turn = list(islice(reversed(ledger.values()), len(ledger) - visit.calls_seen))
    is_stale = bool(turn) and all(call.repeats for call in turn)
    visit.counts[branch] = visit.counts[branch] + 1 if is_stale else 0
    visit.calls_seen = len(ledger)
    if visit.counts[branch] >= STALE_TURNS:
        raise StopRun("loop")


def _size(run: Run, messages: Sequence[BaseMessage]) -> int:
    """Measure a prompt. The size of a message with an id is remembered."""
    known: dict[Any, int] = run.shared.caches.setdefault("sizes", {})
    total = 0
    for message in messages:
        if (size := known.get(key := (message.id, len(message.content)))) is None or not key[0]:
            size = known[key] = window.size(message)
        total += size
    return total


def _result_of(reply: AIMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=reply)])
