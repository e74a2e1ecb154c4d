"""The ways in which a node calls a tool: by a ToolNode, by `invoke`, and as a function."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from loopcap.blocking import call_user
from loopcap.errors import ToolError
from loopcap.graphs.own.ledgered import NOTHING, SIBLING_SECONDS, NodeCall, seat
from loopcap.graphs.own.visit import Place, Raise
from loopcap.store.records import Call
from loopcap.text import storable
from loopcap.tools.langchain import LangChainTool
from loopcap.tools.parameters import ToolContext, context
from loopcap.tools.results import ResultReader, ToolResult
from loopcap.tools.tool import Tool


class RejectedError(ToolError):
    """What a node gets for a call that a person turned down."""


@dataclass(eq=False, kw_only=True)
class Called(NodeCall):
    """A loopcap tool, called as the function that it is."""

    source: Tool
    bound: inspect.BoundArguments

    async def perform(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult:
        source, given = self.source, self.bound.arguments
        missing = {name: each for name, each in source.suppliers.items() if name not in given}
        supplied = source.supply(source.function, missing, ctx, {})
        if args == self.call.args:
            work = partial(source.function, *self.bound.args, **self.bound.kwargs, **supplied)
        else:  # A person or a hook changed them.
            supplied |= {name: given[name] for name in source.suppliers.keys() & given}
            work = partial(source.function, **await call_user(source.check, args), **supplied)
        self.value = await call_user(work)
        if inspect.isgenerator(self.value):  # Its body is the action.
            self.value = await call_user(list, self.value)
        return await ResultReader().settle(self.value)

    def returned(self) -> Any:
        if self.call.state != "done":
            return Raise(self.error or _refusal(self.call))
        return self.call.result if self.value is NOTHING else self.value


@dataclass(eq=False, kw_only=True)
class Invoked(NodeCall):
    """A loopcap tool's `invoke`, as in a tools node that was written by hand."""

    source: Tool

    async def perform(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult:
        return await self.source._execute(args, ctx, {})

    def returned(self) -> Any:
        if self.their_id:
            return message_for(self.call, self.their_id)
        return self.call.result if self.call.state == "done" else Raise(_refusal(self.call))


@dataclass(eq=False, kw_only=True)
class _LangChainCall(NodeCall):
    """A call that may return a ToolMessage, or a Command that holds one."""

    messages_key: str = "messages"

    def kept(self, *, is_reworded: bool) -> Any:
        call, value = self.call, self.value
        for message in self._messages_in(value) if is_reworded or call.remark else ():
            message.content = message_for(call, message.tool_call_id).content
        if isinstance(value, Command) and value.goto and not call.args:
            call.code = "handoff"  # Agents may pass a conversation back and forth.
        return NOTHING if value == message_for(call, self.their_id or "") else value

    def _result(self) -> ToolResult:
        told = self._messages_in(self.value)
        text = "\n".join(m.content if isinstance(m.content, str) else _text_of(m) for m in told)
        return ToolResult(storable(text), not told, all(m.status != "error" for m in told))

    def _messages_in(self, value: Any) -> list[ToolMessage]:
        if isinstance(value, Command):
            update = value.update
            value = update.get(self.messages_key) if isinstance(update, dict) else update
        if isinstance(value, list):
            return [message for part in value for message in self._messages_in(part)]
        is_ours = isinstance(value, ToolMessage) and value.tool_call_id == self.their_id
        return [value] if is_ours else []


@dataclass(eq=False, kw_only=True)
class ByHand(_LangChainCall):
    """A LangChain tool that a node runs itself."""

    run_tool: Callable[..., Any]
    given: Any  # its input, with what the node injects
    config: Any

    async def perform(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult:
        given = self.given
        if args != self.call.args:
            injected = given.keys() - self.args.keys() if isinstance(given, dict) else ()
            given = args | {name: given[name] for name in injected}
        self.value = await call_user(self.run_tool, given, config=self.counting(self.config))
        return self._result() if self._is_message else await ResultReader().settle(self.value)

    def kept(self, *, is_reworded: bool) -> Any:
        if self._is_message:
            return super().kept(is_reworded=is_reworded)
        return NodeCall.kept(self, is_reworded=is_reworded)

    def returned(self) -> Any:
        if self.value is not NOTHING:
            return self.value
        if self.error:
            return Raise(self.error)
        if self.their_id:
            return message_for(self.call, self.their_id)
        has_happened = self.call.state == "done" or self.call.code == "duplicate"
        return self.call.result if has_happened else Raise(_refusal(self.call))

    @property
    def _is_message(self) -> bool:
        return bool(self.their_id) or isinstance(self.value, Command)


@dataclass
class _Sibling:
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    left: asyncio.Event = field(default_factory=asyncio.Event)
    asker: NodeCall | None = None


@dataclass(eq=False, kw_only=True)
class InToolNode(_LangChainCall):
    """A ToolNode's call, from inside its middleware."""

    request: Any
    execute: Callable[..., Any]  # the node's own way, which injects state and formats errors
    config: Any
    passes_errors: bool  # to the graph's own middleware or retry policy
    is_of_turn = True

    async def settle(self, place: Place) -> Any:
        seats = [seat(place, each) for each in self._asked_before()]
        self._earlier = [self._sibling(each) for each in seats if each not in self.visit.settled]
        for other in self._earlier:  # Threads come in any order, but the ledger has the model's.
            if not other.arrived.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(other.arrived.wait(), SIBLING_SECONDS)
                other.arrived.set()
        sibling = self._sibling(seat(place, self.their_id))
        sibling.asker = self
        sibling.arrived.set()
        try:
            return await super().settle(place)
        finally:
            sibling.left.set()

    async def take_turn(self) -> bool:
        """Keep the model's order. Only reads run together, and nothing passes a waiting action."""
        is_held = False
        for sibling in self._earlier:
            if (other := sibling.asker) and not (other.tool.read_only and self.tool.read_only):
                await sibling.left.wait()
                is_held |= not other.call.has_result
        return is_held

    async def perform(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult:
        tool = self.request.tool
        if isinstance(tool, Tool):
            if not isinstance(tool, LangChainTool) or context in tool.suppliers.values():
                state = self.request.state
                return await tool._execute(args, ctx, getattr(state, "__dict__", state))
            tool = tool.inner
        errors: list[Exception] = []
        asked = self.request.tool_call | ({} if args == self.call.args else {"args": args})
        request = self.request.override(tool=_watched(tool, errors), tool_call=asked)
        self.value = await call_user(self.execute, request, config=self.counting(self.config))
        if errors:  # The node has worded it for the model, but it may have had an effect.
            raise errors[0]
        return self._result()

    def returned(self) -> Any:
        if self.value is not NOTHING:
            return self.value
        if self.passes_errors and self.error and not isinstance(self.error, ToolError):
            return Raise(self.error)
        return message_for(self.call, self.their_id or "")

    def _sibling(self, seat: str) -> _Sibling:
        key = ("sibling", self.visit, seat)
        return self.visit.run.shared.caches.setdefault(key, _Sibling())  # type: ignore[no-any-return]

    @property
    def history(self) -> list[Any]:
        state = self.request.state
        fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
        return state if isinstance(state, list) else fields.get(self.messages_key) or []

    def _asked_before(self) -> list[str | None]:
        messages = self.history
        last = next((m for m in reversed(messages) if isinstance(m, AIMessage)), AIMessage(""))
        ids = [asked["id"] for asked in last.tool_calls]
        answered = {getattr(m, "tool_call_id", None) for m in messages[-len(ids) :]}
        earlier = ids[: ids.index(self.their_id)] if self.their_id in ids else []
        return [each for each in earlier if each not in answered]


def message_for(call: Call, their_id: str) -> ToolMessage:
    text = f"{call.result}\n\n{call.remark}" if call.remark else call.result
    status = "success" if call.state == "done" else "error"
    return ToolMessage(text, name=call.tool, tool_call_id=their_id, status=status)


def _watched(tool: BaseTool, errors: list[Exception]) -> BaseTool:
    """Copy a tool, to see the errors that its ToolNode turns into messages."""

    def invoke(*args: Any) -> Any:
        try:
            return tool.invoke(*args)
        except Exception as error:
            errors.extend([] if isinstance(error, GraphBubbleUp) else [error])
            raise

    async def ainvoke(*args: Any) -> Any:
        try:
            return await tool.ainvoke(*args)
        except Exception as error:
            errors.extend([] if isinstance(error, GraphBubbleUp) else [error])
            raise

    watched = copy.copy(tool)
    watched.__dict__.update(invoke=invoke, ainvoke=ainvoke)
    return watched


def _text_of(message: ToolMessage) -> str:
    blocks: Sequence[Any] = message.content
    return message.text or f"[{len(blocks)} blocks without text]" * bool(blocks)


def _refusal(call: Call) -> ToolError:
    kind = RejectedError if call.state == "rejected" else ToolError
    return kind(call.result.removeprefix("Error: "))
