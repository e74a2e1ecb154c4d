"""The guard around a tool call: its checks, its approval, its place in the ledger, its time."""

import asyncio
import time
from collections.abc import Coroutine, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, TypeVar

from pydantic_core import to_json

from loopcap import hooks, tracing
from loopcap.blocking import OutOfTimeError, Signal, is_ours, uninterrupted, within
from loopcap.errors import Ask, ToolError, UsageError
from loopcap.hooks import RunContext, ToolCall
from loopcap.runtime.run import Run, StopRun, running
from loopcap.store.records import Call
from loopcap.text import brief, redact, storable, storable_json
from loopcap.tools.admit import Twins, announce
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Tool, ToolContext

T = TypeVar("T")

IDEMPOTENT_ATTEMPTS = 3
MAX_RESULT_CHARS = 50_000_000
_UNKNOWN = "Nobody knows whether it happened."
_ADVICE = (
    "A tool should raise ToolError when nothing happened, "
    "and be marked read_only=True if it only reads."
)


class Paused(Signal):
    """Leaves a hook when its call waits for a person, or behind a call that does."""


@dataclass(eq=False)
class ToolGuard:
    """Takes one call from the ledger through the hooks and the checks, to at most one effect."""

    run: Run
    ctx: RunContext
    loop: Any  # whose hooks go around the call, and under which a sub-agent runs
    tool: Tool
    call: Call
    state: Mapping[str, Any] = field(default_factory=dict)  # the graph's, for InjectedState
    is_held: bool = False  # behind an action that waits, so it may not start

    def __post_init__(self) -> None:
        self._attempt: asyncio.Task[None] | None = None
        self._may_have_happened = self.call.state == "running"

    @property
    def is_read(self) -> bool:
        return self.tool.read_only and not (self.tool.approval or isinstance(self.tool, SubAgent))

    @property
    def is_due(self) -> bool:
        return not (self.call.has_result or self.call.waits)

    async def settle(self) -> None:
        """Give the call its result, or leave it waiting. Either is on disk when this returns."""
        call, tool = self.call, self.tool
        if self._may_have_happened and not (tool.idempotent and self.run.seconds_left > 0):
            call.settle_as("cut_off")
            return await self._record()
        try:
            await self._through_hooks()
        except (Exception, StopRun):
            if call.state == "done":  # Only the hook failed. What it was to hide stays hidden.
                call.settle_as("withheld")
                call.files = []
            if call.has_result or call.waits:
                await self._record()
            raise
        return await self._record()

    async def _through_hooks(self) -> None:
        call, tool = self.call, self.tool
        given = ToolCall(call.id, call.tool, deepcopy(_asked_args(call)), tool.read_only)
        wrappers = hooks.methods(self.loop.hooks, "wrap_tool_call")
        said: Any = None
        try:
            said = await hooks.wrap(self.ctx, wrappers, self._call_next, given)
        except (Paused, ToolError, Ask) as signal:
            said = signal
        except asyncio.CancelledError:
            if self._attempt and self._attempt.cancel():
                await asyncio.wait([self._attempt])
            raise
        finally:
            if self._attempt and not self._attempt.cancelled():
                await self._attempt  # A hook that gave up on an action has not undone it.
        if self._attempt:
            self._reword(said)
        else:
            self._settle_for_hook(said)

    async def _call_next(self, asked: ToolCall) -> str:
        if asked.tool != self.call.tool:
            raise UsageError(f"A hook cannot turn a call to {self.call.tool} into another tool's.")
        if self._attempt and self._attempt.done() and self._may_run_again():
            self.run.usage.tool_calls += 1
            self.call.settle("asked", "")
            self._attempt = None
        self._attempt = self._attempt or asyncio.create_task(self._try(storable_json(asked.args)))
        await asyncio.shield(self._attempt)
        if not self.call.has_result:
            raise Paused
        if self.call.state != "done":
            raise _RefusedError(self.call.result.removeprefix("Error: "))
        return self.call.result

    def _may_run_again(self) -> bool:
        has_room = self.run.usage.tool_calls < self.run.budget.tool_calls
        return self.tool.read_only and not self.tool.approval and self.call.ran and has_room

    def _reword(self, said: Any) -> None:
        """Take what the hooks made of a result. They change its words, and not what happened."""
        call = self.call
        if not call.has_result or said is None or isinstance(said, _RefusedError | Paused):
            return
        text = error_text(said) if isinstance(said, Exception) else _text(said)
        if text != call.result:
            is_read = self.tool.read_only and call.ran
            state = ("failed" if isinstance(said, Exception) else "done") if is_read else call.state
            call.settle(state, text, "" if call.ran else call.code)

    def _settle_for_hook(self, said: Any) -> None:
        """Take the word of a hook that never called `call_next`."""
        if self._may_have_happened:
            self.call.settle_as("cut_off")
        elif isinstance(said, Ask):
            self.call.settle("question", str(said.question))
        elif isinstance(said, ToolError):
            self.call.settle("failed", error_text(said))
        elif said is None:
            raise UsageError("wrap_tool_call returned None. Return call_next(call), or a result.")
        else:
            self.call.settle("done", _text(said))

    async def _try(self, args: dict[str, Any]) -> None:
        run, call, tool = self.run, self.call, self.tool
        if not self._may_have_happened and not await self._passes_checks(args):
            return
        if self.is_held:
            return
        if isinstance(tool, SubAgent):
            await tool.delegate(run, self.loop, call)
            return
        if not tool.read_only:
            run.stop_if_draining()
            call.state = "running"
            await run.commit(calls=[call])
        for attempt in range(1, 1 + (IDEMPOTENT_ATTEMPTS if tool.idempotent else 1)):
            if run.journal and not run.journal.lease.is_fresh and not tool.read_only:
                await uninterrupted(run.journal.lease.renew)  # This process may have been frozen.
            await self._execute()
            if call.state != "unknown" or not tool.idempotent or run.seconds_left < attempt:
                break
            self._may_have_happened = True
            await asyncio.sleep(attempt / 4)
        if call.state in ("failed", "question") and self._may_have_happened:
            call.settle("unknown", f"{call.result} An earlier attempt may have happened.")

    async def _passes_checks(self, args: dict[str, Any]) -> bool:
        """Return whether the call may start. If not, it has been settled or waits for approval."""
        call, tool = self.call, self.tool
        if not (tool.prepare and call.state == "approved") and args != call.final_args:
            call.edited, call.state = None if args == call.args else args, "asked"
        try:
            if tool.when and not await is_offered(self.run, self.ctx, tool):
                call.settle("closed", f"Not run: {call.tool} is not available now.", "no_tool")
                return False
            if tool.prepare and call.state == "asked":
                if problem := await self.run.call(tool.problem, args):
                    call.settle_as("arguments", call.tool, problem)
                    return False
                pinned = await self._bounded(tool.call(tool.prepare, args, self._context))
                call.edited = storable_json(pinned)
            is_quick = tool.is_plain and self.run.seconds_left > 0  # A thread would cost more.
            found = self._inspect() if is_quick else await self.run.call(self._inspect)
        except (StopRun, Exception) as error:
            if self.run.seconds_left <= 0:
                call.settle_as("time")
            else:
                call.settle("failed", error_text(error))
            return False
        problem, twin, asks = found
        if problem:
            call.settle_as("arguments", call.tool, problem)
        elif twin:
            call.settle_as("duplicate", brief(twin.result, 300) or "it waits for a person")
            call.repeats = True
        elif asks:
            call.settle("approval", "")
        return not (problem or twin or asks)

    def _inspect(self) -> tuple[str | None, Call | None, bool]:
        """Run the checks that reach the user's validators and rules."""
        call, tool = self.call, self.tool
        if problem := None if tool.prepare else tool.problem(call.final_args):
            return problem, None, False
        is_exempt = tool.read_only or tool.repeatable
        if twin := None if is_exempt else Twins.of(self.run, tool).add(tool, call):
            return None, twin, False
        asks = call.state == "asked" and tool.needs_approval(call.final_args, self._context)
        return None, None, asks

    async def _execute(self) -> None:
        call, tool = self.call, self.tool
        attributes = {"tool.name": call.tool, "tool.call.id": call.id, "tool.type": "function"}
        with tracing.span("execute_tool", call.tool, attributes) as span:
            try:
                args = deepcopy(call.final_args)
                result = await self._bounded(tool.execute(args, self._context, self.state))
            except Ask as ask:
                call.settle("question", str(ask.question))
            except Exception as error:
                call.settle("failed", error_text(error))
                if not tool.read_only and not isinstance(error, ToolError):
                    advice = "" if isinstance(error, TimeoutError | ConnectionError) else _ADVICE
                    call.settle("unknown", f"{call.result} {_UNKNOWN} {advice}".strip())
            else:
                call.settle("done" if result.ok else "failed", result.text)
                call.files = result.files
                if result.ok and (result.is_none or not result.text):
                    call.settle_as("none" if result.is_none else "empty")
            if call.state not in ("done", "question"):
                tracing.mark_failed(span, call.state)
            tracing.add_content(span, "tool.call.arguments", call.final_args)
            if all(map(is_ours, hooks.methods(self.loop.hooks, "wrap_tool_call"))):
                tracing.add_content(span, "tool.call.result", call.result)  # A hook may redact it.

    async def _bounded(self, work: Coroutine[Any, Any, T]) -> T:
        seconds = max(0, min(self.tool.timeout or self.run.seconds_left, self.run.seconds_left))
        deadline = time.monotonic() + seconds
        try:
            with running(None):
                return await within(lambda: deadline - time.monotonic(), work)
        except OutOfTimeError:
            raise TimeoutError(f"no result after {seconds:.3g} seconds") from None

    @property
    def _context(self) -> ToolContext:
        run, key = self.run, f"{self.run.id}-{self.call.id}"
        return ToolContext(run.context, key, run.thread_id, run.id, self.ctx.deps, run.owner)

    async def _record(self) -> None:
        run, call = self.run, self.call
        if len(call.result) > MAX_RESULT_CHARS:
            cut = f"{call.result[:MAX_RESULT_CHARS]}\n[Cut at {MAX_RESULT_CHARS:,} characters.]"
            call.settle(call.state, cut, "cut")
        call.result = storable(call.result)
        if run.journal is None and call.state == "unknown":  # It cannot wait for a person.
            call.state = "dropped"
        elif run.journal is None and call.waits:
            call.settle_as("unattended")
        if call.has_result or call.state == "unknown":
            announce(run, call, repeatable=self.tool.repeatable)
        await self._save()

    async def _save(self) -> None:
        await self.run.commit(calls=[self.call])


class _RefusedError(ToolError):
    """What `call_next` raises when the call failed or was not allowed to run."""


async def run_turn(guards: Sequence[ToolGuard], *, is_held: bool = False) -> None:
    """Settle a turn's calls: the reads before its first action together, then the actions in
    the model's order, then the other reads together."""
    first = list(takewhile(lambda guard: guard.is_read, guards))
    is_held |= not await _together(first)
    for guard in guards:
        if not guard.is_read:
            if guard.is_due:
                await replace(guard, is_held=is_held).settle()
            is_held |= not guard.call.has_result
    await _together([guard for guard in guards if guard.is_read])


async def _together(reads: Sequence[ToolGuard]) -> bool:
    """Settle reads, and return whether all have results. If one raises, none is left running."""
    due = [guard for guard in reads if guard.is_due]
    if len(due) == 1:
        await due[0].settle()
    elif due:
        try:
            async with asyncio.TaskGroup() as group:
                for guard in due:
                    group.create_task(guard.settle())
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
    return all(guard.call.has_result for guard in reads)


async def is_offered(run: Run, ctx: RunContext, tool: Tool) -> bool:
    """Ask a tool's `when`. One that fails keeps its tool out of reach."""
    try:
        return tool.when is None or bool(await run.call(tool.when, ctx))
    except Exception as error:
        run.notice_once(f"{tool.name} is not offered, as its `when` failed. {error_text(error)}")
        return False


def _asked_args(call: Call) -> dict[str, Any]:
    """Return the arguments as the model or a person gave them, before any hook."""
    edits = [decision["edit"] for decision in call.decisions if decision["edit"] is not None]
    is_old_edit = call.state == "approved" and not call.decisions  # Format 0004 kept no decisions.
    return edits[-1] if edits else call.final_args if is_old_edit else call.args


def _text(result: Any) -> str:
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()


def error_text(error: BaseException) -> str:
    said = redact(str(error))
    if isinstance(error, ToolError):
        return f"Error: {said}"
    return f"Error: {type(error).__name__}: {brief(said, 2000).rstrip('.')}."
