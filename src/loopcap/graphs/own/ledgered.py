"""A node's tool call in the ledger. A node that runs again gets its results, not new effects."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp
from pydantic_core import to_json

from loopcap.blocking import Signal
from loopcap.errors import UsageError
from loopcap.graphs.own.handoffs import abridged, restored
from loopcap.graphs.own.packing import Packed, as_text, from_text, pack, unpack
from loopcap.graphs.own.visit import Abandoned, Place, Raise, Visit
from loopcap.runtime.run import DrainedError, StopRun
from loopcap.store.records import Call
from loopcap.text import brief, call_text, storable_json
from loopcap.tools.admit import admit
from loopcap.tools.guard import Paused, ToolGuard, error_text
from loopcap.tools.parameters import Supplier, ToolContext
from loopcap.tools.results import ToolResult
from loopcap.tools.tool import Tool

NOTHING: Any = object()
_SCRATCHPAD = "__pregel_scratchpad"
_COUNTERS = ("interrupt_counter", "subgraph_counter", "call_counter")
# How long a call is awaited that may never come, as when middleware answers it itself.
SIBLING_SECONDS = 1.0
_CUT_SHORT = "The run stopped during this action, so a part of it may have happened."


class GraphTool(Tool):
    """A graph's tool with its marks. It is run the way its node would have run it."""

    declared: Tool

    @cached_property
    def suppliers(self) -> dict[str, Supplier]:
        return self.declared.suppliers

    async def _execute(
        self, args: dict[str, Any], ctx: ToolContext, state: Mapping[str, Any]
    ) -> ToolResult:
        perform: Callable[..., Coroutine[Any, Any, ToolResult]] = state["perform"]
        return await perform(args, ctx)


@dataclass(eq=False)
class NodeCall:
    """A call as a node made it. Subclasses say how it runs, and what the node gets back."""

    visit: Visit
    tool: Tool
    args: dict[str, Any]
    their_id: str | None = None  # that the model gave it

    is_of_turn = False  # A ToolNode's calls are all entered, even behind one that waits.

    def __post_init__(self) -> None:
        self.value: Any = NOTHING  # what the tool returned, as an object
        self.error: Exception | None = None
        self.call = Call(self.tool.name, as_json(self.args))
        self._said = ""
        self._counted: Counter[str] = Counter()

    async def perform(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult:
        """Run the tool, and set `value`."""
        raise NotImplementedError

    def returned(self) -> Any:
        """Return what the node gets, once the call has its result."""
        raise NotImplementedError

    def kept(self, *, is_reworded: bool) -> Any:
        """Return the value to store, or NOTHING if the call's result says it all."""
        return NOTHING if is_reworded or self.value is self.call.result else self.value

    @property
    def history(self) -> list[Any]:
        """The messages that the tool was shown. A hand-off often returns them all."""
        return []

    async def take_turn(self) -> bool:
        """Wait for the calls that come first. Return whether one of them waits for a person."""
        return False

    async def settle(self, place: Place) -> Any:
        run = self.visit.run
        self._place, self._name = place, self._named(place)
        async with run.shared.caches.setdefault((place.task, self._name), asyncio.Lock()):
            note = await self._enter()
            if (call := self.call).has_result or call.waits:
                self._recall(note)
            elif bubble := await self._guard():
                return Raise(bubble)
        if call.code == "budget":
            raise StopRun("tool_calls")
        if not call.has_result:
            raise Paused
        return self.returned()

    def _named(self, place: Place) -> str:
        """Name the call by what it asks for, since a node may make up ids anew."""
        asked = f"{self.tool.name} {json.dumps(self.call.args, sort_keys=True)}"
        self.visit.counts[key := (place.task, place.attempt, asked)] += 1
        return f"{sha256(asked.encode()).hexdigest()[:16]} {self.visit.counts[key]}"

    async def _enter(self) -> dict[str, Any]:
        visit, run, place = self.visit, self.visit.run, self._place
        unclaimed = visit.unclaimed(place.task, place.attempt)
        note = unclaimed.pop(self._name, {})
        earlier = run.ledger.get(note.get("call", ""))
        # Where nothing happened, a retry policy may try again.
        if earlier and not (earlier.state == "failed" and note["attempt"] < place.attempt):
            self.call = earlier
            return note
        if not self.tool.read_only:
            await self._refuse_change(unclaimed)
        if not self.is_of_turn:
            visit.check(place)
        elif visit.halt:
            raise visit.halt
        admit(run, {self.tool.name: self.tool}, [self.call])
        self._note()
        if self.call.has_result:
            await run.commit(calls=[self.call])
        return {}

    async def _refuse_change(self, unclaimed: Mapping[str, dict[str, Any]]) -> None:
        """Stop a node that asks for a new action in place of one that it asked for before."""
        waited = 0.0
        for name, note in list(unclaimed.items()):
            then, now = self.visit.run.ledger.get(note["call"]), self.call
            is_models_word = self.is_of_turn and note["is_of_turn"]
            if not (then and note["acts"]) or then.state == "failed" or is_models_word:
                continue
            while name in unclaimed and waited < SIBLING_SECONDS:  # Threads come in any order.
                waited += await asyncio.sleep(0.02, 0.02)
            if name in unclaimed:
                was, is_ = (brief(call_text(c.tool, c.args), 160) for c in (then, now))
                detail = f"{self._place.node} had asked for {was}, and now asks for {is_}."
                raise StopRun("diverged", f"{detail} Work out such values in an earlier node.")

    async def _guard(self) -> BaseException | None:
        visit, call = self.visit, self.call
        is_held = await self.take_turn()
        if visit.halt and call.state == "asked":
            raise visit.halt
        ctx, before = await visit.loop.context(visit.run, ()), call.state
        state = {"perform": self._perform}
        try:
            await _NodeGuard(
                visit.run, ctx, visit.loop, self.tool, call, state, is_held, self
            ).settle()
        except _Interrupted as interrupted:
            if self.tool.read_only or not visit.halt:  # By LangGraph's rule, it starts again later.
                call.state = "approved" if before == "running" else before
            elif not isinstance(visit.halt, DrainedError):  # That leaves it as a crash would.
                call.settle("dropped", _CUT_SHORT)
                visit.run.emit(call.finished())
            await visit.run.commit(calls=[call])
            return interrupted.bubble
        return None

    async def _perform(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult:
        self.value, self.error, self._counted = NOTHING, None, Counter()
        config: Any = var_child_runnable_config.get()
        var_child_runnable_config.set(self.counting(config))
        self.visit.performing[self.call.id] = self.tool.name, self._place.namespace
        try:
            with self.visit.graphs_code(self.call.id):
                result = await self.perform(args, ctx)
        except (GraphBubbleUp, Abandoned) as bubble:
            raise _Interrupted(bubble) from None
        except Exception as error:
            self.error, self._said = error, error_text(error)
            raise
        self._said = result.text
        return result

    def counting(self, config: Any) -> Any:
        """LangGraph numbers a task's interrupts and subgraphs in order. So a call that is not run
        again must use up the numbers that it took, or the next call would get its answers."""
        if not (pad := (config or {}).get("configurable", {}).get(_SCRATCHPAD)):
            return config

        def count(name: str) -> Any:
            self._counted[name] += 1
            return getattr(pad, name)()

        counted = replace(pad, **{name: partial(count, name) for name in _COUNTERS})
        return {**config, "configurable": {**config["configurable"], _SCRATCHPAD: counted}}

    def store_value(self) -> None:
        call, run = self.call, self.visit.run
        if replayed := run.shared.caches.pop(("returned", call.id), None):
            self.value, self._said = restored(from_text(replayed), self.history), call.result
        is_reworded = call.result != self._said and call.code not in ("none", "empty")
        packed: Packed | None = None
        if self.value is not NOTHING and call.has_result:
            self.value = self.kept(is_reworded=is_reworded)
        if self.value is not NOTHING and call.has_result:
            with suppress(UsageError):  # After a crash, the result's text stands in.
                packed = pack(abridged(self.value, self.history), call.tool)
                run.record("returned", position=call.position, value=as_text(packed))
        self.error = None if is_reworded else self.error
        if packed or self._counted:
            self._note(value=packed, counted=dict(self._counted))

    def _recall(self, note: dict[str, Any]) -> None:
        if note.get("value") and self.call.has_result:
            self.value = restored(unpack(note["value"]), self.history)
        options = (var_child_runnable_config.get() or {}).get("configurable", {})
        counted = Counter[str](note.get("counted") if self.call.has_result else ())
        for name in counted.elements():
            getattr(options[_SCRATCHPAD], name)()

    def _note(self, **more: Any) -> None:
        place = self._place
        known = {
            "call": self.call.id,
            "their_id": self.their_id,
            "seat": seat(place, self.their_id),
            "attempt": place.attempt,
            "acts": not self.tool.read_only,
            "is_of_turn": self.is_of_turn,
        }
        self.visit.memory.note(place.task, self._name, known | more)


@dataclass(eq=False)
class _NodeGuard(ToolGuard):
    asker: NodeCall = field(default=NOTHING)

    async def _record(self) -> None:
        self.asker.store_value()  # in the same commit as the result
        await super()._record()

    async def _save(self) -> None:
        if not (self.is_read and self.call.has_result):
            return await super()._save()
        self.run.shared.entered.append(copy(self.call))  # If it is lost, it is read again.
        return self.asker.visit.save_soon()


class _Interrupted(Signal):
    def __init__(self, bubble: BaseException) -> None:
        self.bubble = bubble


def seat(place: Place, their_id: str | None) -> str:
    """Name a call in its turn. Some models give the same ids in every turn."""
    return f"{place.graph} {place.step} {their_id}"


def as_json(value: Any) -> Any:
    written = to_json(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    return storable_json(json.loads(written))
