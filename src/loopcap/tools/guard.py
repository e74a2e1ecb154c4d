"""The `tools` node: LangGraph's ToolNode, with every call going through the ledger."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from loopcap import tracing
from loopcap.blocking import blocking, drop_error, uninterrupted, without_exit
from loopcap.budget import Budget
from loopcap.errors import ToolError
from loopcap.notes import REPEATED
from loopcap.runtime.run import Run, running
from loopcap.store.records import Call, CallState
from loopcap.text import brief, redact, storable, storable_json
from loopcap.tools.admit import finish
from loopcap.tools.paging import read_result
from loopcap.tools.tool import Tool, ToolContext

T = TypeVar("T")
Execute = Callable[[], Coroutine[Any, Any, ToolMessage | Command[Any]]]

IDEMPOTENT_ATTEMPTS = 3
MAX_RESULT_CHARS = 50_000_000
CUT_OFF = "The run was interrupted during this action, so nobody knows whether it happened."
_RAISED = (
    "Nobody knows whether it happened. A tool should raise ToolError when nothing happened, "
    "and be marked read_only=True if it only reads."
)


class GuardedToolNode(ToolNode):
    """Runs a turn's read-only calls together and its actions in order, each at most once."""

    def __init__(self, tools: Mapping[str, Tool], budget: Budget) -> None:
        self.guarded = {read_result.name: read_result, **tools}
        self.budget = budget
        super().__init__([], awrap_tool_call=self._wrap, handle_tool_errors=False)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        return blocking(self.ainvoke(input, config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        run = Run.of(input, self.budget)
        with running(run):
            update = await super().ainvoke(input, config, **kwargs)
        turn = [run.calls[message.tool_call_id] for message in update["messages"]]
        # The results of a turn enter the history together, or not yet.
        results = update["messages"] if all(call.has_result for call in turn) else []
        return {"messages": results, "progress": run.snapshot()}

    async def _wrap(
        self,
        request: ToolCallRequest,
        execute: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage:
        run = Run.of({}, self.budget)
        call = run.calls[str(request.tool_call["id"])]
        tool = self.guarded.get(call.tool)
        run.visited.add(call.id)

        async def execute_call() -> ToolMessage | Command[Any]:
            assert tool is not None
            result = await tool.execute(call.final_args, _context(run, call), request.state)
            status = "success" if result.ok else "error"
            return ToolMessage(result.text, tool_call_id=call.id, status=status)

        if call.has_result or call.waits:
            pass
        elif tool is None:
            await _record(run, call, *_orphaned(call))
        elif tool.read_only and not tool.approval:
            await _record(run, call, *await _attempt(run, tool, call, execute_call))
        else:
            async with run.action_lock:  # First come, first served: the model's order.
                await _act(run, tool, call, execute_call)
        return call.message()


def _orphaned(call: Call) -> tuple[CallState, str]:
    """The agent has lost this tool since the call was made."""
    if call.state == "running":
        return "unknown", CUT_OFF
    return "closed", f"Not run: there is no tool {call.tool} any more."


async def _act(run: Run, tool: Tool, call: Call, execute: Execute) -> None:
    if verdict := await _hindrance(run, tool, call):
        return await _record(run, call, *verdict)
    if any(other.waits and other.position < call.position for other in run.calls.values()):
        return None  # It keeps its place behind an action that waits for a person.
    may_have_happened = call.state == "running"
    if not tool.read_only:
        run.stop_if_draining()
        call.state = "running"
        await run.commit(calls=[call])
    for attempt in range(1, 1 + (IDEMPOTENT_ATTEMPTS if tool.idempotent else 1)):
        if run.journal and not run.journal.lease.is_fresh:
            await uninterrupted(run.journal.lease.renew)  # This process may have been frozen.
        state, result = await _attempt(run, tool, call, execute)
        if state != "unknown" or not tool.idempotent or run.seconds_left < attempt:
            break
        may_have_happened = True
        await asyncio.sleep(attempt / 4)
    if state == "failed" and may_have_happened:  # It speaks for its own attempt only.
        state, result = "unknown", f"{result} An earlier attempt may have happened."
    return await _record(run, call, state, result)


async def _hindrance(run: Run, tool: Tool, call: Call) -> tuple[CallState, str] | None:
    """Why an action cannot start now, if there is a reason."""
    if call.state == "running":
        return None if tool.idempotent and run.seconds_left > 0 else ("unknown", CUT_OFF)
    if call.state == "asked" and tool.prepare and run.seconds_left > 0:
        try:
            preparing = tool.call(tool.prepare, call.args, _context(run, call))
            pinned = await _bounded(run, tool, call, preparing)
            call.edited = storable_json(pinned)
        except Exception as error:
            return "failed", _error_text(error)
    if twin := _twin_of(run, tool, call):
        call.remark = REPEATED
        earlier = brief(twin.result, 300) or "it waits for a person"
        return "closed", f"Not run: the same action was already asked for in this run: {earlier}"
    asks = call.state == "asked" and tool.needs_approval(call.final_args, _context(run, call))
    if run.seconds_left <= 0:
        return "closed", "Not run: this run's time is used up."
    if asks:
        if run.journal is None:
            return "closed", "Not run: it needs a person's approval, and nobody can be asked."
        return "approval", ""
    return None


def _twin_of(run: Run, tool: Tool, call: Call) -> Call | None:
    """An identical action of this run that happened, may have happened, or was turned down."""
    if tool.read_only:
        return None
    wanted = tool.identity(call.final_args)
    for other in run.calls.values():
        if other.tool != call.tool or other.state in ("asked", "failed", "closed"):
            continue
        counts = other.position < call.position or other.ran
        versions = [other.args] if other.edited is None else [other.args, other.edited]
        if counts and wanted in map(tool.identity, versions):
            return other
    return None


async def _attempt(run: Run, tool: Tool, call: Call, execute: Execute) -> tuple[CallState, str]:
    attributes = {"tool.name": call.tool, "tool.call.id": call.id, "tool.type": "function"}
    with tracing.span("execute_tool", call.tool, attributes) as span:
        state: CallState
        try:
            reply = _message_in(await _bounded(run, tool, call, execute()))
            state, result = "done" if reply.status == "success" else "failed", str(reply.text)
        except Exception as error:
            state, result = "failed", _error_text(error)
            if not tool.read_only and not isinstance(error, ToolError):
                advice = "Nobody knows whether it happened."
                state = "unknown"
                result += (
                    f" {advice if isinstance(error, TimeoutError | ConnectionError) else _RAISED}"
                )
        if state != "done":
            tracing.mark_failed(span, state)
        tracing.add_content(span, "tool.call.arguments", call.final_args)
        tracing.add_content(span, "tool.call.result", result)
        return state, result


def _context(run: Run, call: Call) -> ToolContext:
    return ToolContext(run.context, f"{run.id}-{call.id}", run.thread_id, run.id)


async def _bounded(run: Run, tool: Tool, call: Call, work: Coroutine[Any, Any, T]) -> T:
    """Give a tool its context and its time. One that ignores its cancellation is left behind."""
    seconds = max(0, min(tool.timeout or run.seconds_left, run.seconds_left))
    with running(None):
        task = asyncio.create_task(without_exit(work))
    task.add_done_callback(drop_error)
    try:
        finished, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not finished:
        raise TimeoutError(f"no result after {seconds:.3g} seconds")
    if task.cancelled():
        raise RuntimeError("the tool was cancelled")
    return task.result()


def _message_in(reply: ToolMessage | Command[Any]) -> ToolMessage:
    if isinstance(reply, ToolMessage):
        return reply
    raise TypeError("the tool returned a Command, which loopcap does not follow; return a value")


def _error_text(error: Exception) -> str:
    said = redact(str(error))
    if isinstance(error, ToolError):
        return f"Error: {said}"
    return f"Error: {type(error).__name__}: {brief(said, 2000).rstrip('.')}."


async def _record(run: Run, call: Call, state: CallState, result: str) -> None:
    if len(result) > MAX_RESULT_CHARS:
        result = f"{result[:MAX_RESULT_CHARS]}\n[Cut at {MAX_RESULT_CHARS:,} characters.]"
    if state == "unknown" and run.journal is None:
        state = "dropped"  # Without a ledger the run cannot wait for a person.
    call.settle(state, storable(result) or ("" if state == "approval" else "(empty)"))
    if state != "approval":
        finish(run, call)
    await run.commit(calls=[call])
