"""Carrying out the next steps of a plan: tool calls directly, a sentence through the loop."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from loopcap.events import StepFinished
from loopcap.expressions.values import as_text
from loopcap.graphs.loop import Loop
from loopcap.graphs.planner.deciding import evaluated
from loopcap.graphs.planner.planning import Planning
from loopcap.graphs.planner.progress import (
    Growth,
    PlanProgress,
    call_of,
    results_in,
    results_text,
    to_verify,
)
from loopcap.graphs.planner.references import SkippedError, fill, shown
from loopcap.graphs.planner.repeating import expand
from loopcap.graphs.planner.steps import is_sentence, next_wave, only_reads
from loopcap.graphs.react import react_graph
from loopcap.graphs.transcript import Messages, with_text
from loopcap.hooks import wrappers_only
from loopcap.notes import conversation, request_index
from loopcap.outcome import Ending, Step
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import Call
from loopcap.text import call_text
from loopcap.tools.admit import admit

RESULT_CHARS = 4_000


class Executor:
    """Gives steps their results. Whether a result is good is for `verify` to say."""

    def __init__(self, planning: Planning) -> None:
        self.planning = planning
        parts: dict[str, Any] = {part.name: getattr(planning, part.name) for part in fields(Loop)}
        # A step's answer is not the run's, so it is neither reviewed nor typed.
        loop = replace(Loop(**parts), output_type=None, hooks=wrappers_only(planning.hooks))
        self.loop = react_graph(loop).compile(checkpointer=False, name="step")

    async def advance(self, run: Run, messages: Messages) -> Ending | None:
        """Run the next wave of steps. Return an ending only if the whole run waits or stops."""
        plan, progress = run.progress.plan or [], run.state(PlanProgress)
        if to_verify(run):
            return None  # The process died between two nodes.
        while not progress.failed and (
            wave := next_wave(plan, self.planning.tools, progress.copies)
        ):
            if is_sentence(wave[0]):
                return await self._sentence(run, messages, wave[0])
            if begun := [step for step in wave if call_of(run, step)]:
                return await self._calls(run, messages, begun)
            due = [step for step in wave if await self._is_due(run, step)]
            if due and not progress.failed:
                await self._admit(run, due)
                return await self._calls(run, messages, due)
        return None

    def went_well(self, run: Run, step: Step) -> bool:
        if is_sentence(step):
            return True
        return (call := call_of(run, step)) is not None and call.state == "done"

    def finish(self, run: Run, step: Step, status: Any, result: str | None) -> None:
        """Settle a step. A failure calls for a new plan, unless it is that of one item's call."""
        step.status, step.result, progress = status, result, run.state(PlanProgress)
        run.emit(StepFinished(step=step.model_copy()))
        if status != "failed":
            return
        if not (call_of(run, step) and (same_item := progress.round_of(step))):
            progress.failed = True
            return
        for other in run.progress.plan or []:
            if other.number in same_item and other.result is None:
                self._skip(run, other, f"step {step.number} failed")

    def reuse_finished(self, run: Run, steps: Sequence[Step], past: Sequence[Step]) -> None:
        """Mark as done the steps of a new plan that an earlier plan has finished.

        A read is finished only if nothing has acted since, and nothing will before it.
        """
        acted = max((at for at, step in enumerate(past) if not self._reads(step)), default=0)
        finished = {
            step.text: step
            for at, step in enumerate(past)
            if step.status == "done" and not (step.for_each or (self._reads(step) and at < acted))
        }
        ids, will_act = run.state(PlanProgress).calls, False
        for step in steps:
            ids.pop(str(step.number), None)  # A dropped step may have had this number.
            tool, twin = self.planning.tools.get(step.tool or ""), finished.get(step.text)
            if twin and not (tool and tool.repeatable) and not (will_act and self._reads(step)):
                step.status, step.result = "done", twin.result
                if call := call_of(run, twin):
                    ids[str(step.number)] = call.id
            else:
                will_act |= not self._reads(step)

    def _reads(self, step: Step) -> bool:
        return only_reads(step, self.planning.tools)

    async def _is_due(self, run: Run, step: Step) -> bool:
        """Do all of a step that needs no tool. Return whether its call is now to be made."""
        condition, compute, results = step.condition, step.compute, results_in(run)
        try:
            if step.for_each:
                expand(run, step)
            elif condition and not await evaluated(
                self.planning, run, lambda e: e.holds(condition)
            ):
                self._skip(run, step, f"{shown(condition, results)} is false")
            elif compute:
                value = await evaluated(self.planning, run, lambda e: e.compute(compute))
                step.text = shown(compute, results)
                self.finish(run, step, "done", as_text(value))
            else:
                args = self._arguments(run, step)
                if run.state(PlanProgress).round_of(step):
                    step.text = call_text(str(step.tool), args)
                return not self._was_done(run, step, args)
        except SkippedError as why:
            self._skip(run, step, str(why))
        except ValueError as error:
            self.finish(run, step, "failed", f"Error: {error}")
        return False

    def _skip(self, run: Run, step: Step, why: str) -> None:
        with suppress(ValueError):
            step.text = call_text(step.tool, self._arguments(run, step)) if step.tool else step.text
        self.finish(run, step, "skipped", why)

    def _was_done(self, run: Run, step: Step, args: dict[str, Any]) -> bool:
        """Settle an action that has already run, as for an item that is listed twice."""
        tool = self.planning.tools.get(step.tool or "")
        for call in run.calls.values() if tool and not (tool.read_only or tool.repeatable) else ():
            if (call.tool, call.args, call.state) == (step.tool, args, "done"):
                run.state(PlanProgress).calls[str(step.number)] = call.id
                self.finish(run, step, "done", _start_of(call.result))
                return True
        return False

    def _arguments(self, run: Run, step: Step) -> dict[str, Any]:
        if run.state(Growth).turns:
            return step.args
        tool = self.planning.tools.get(step.tool or "")
        schema = tool.offer["function"]["parameters"] if tool else {}
        is_item = bool(run.state(PlanProgress).round_of(step))
        return fill(step, schema, results_in(run), strict=is_item)

    async def _calls(self, run: Run, messages: Messages, wave: list[Step]) -> Ending | None:
        turn = [(step, call) for step in wave if (call := call_of(run, step))]
        if not await self.planning.run_calls(run, [c for _, c in turn], {"messages": messages}):
            return self.planning.wait(run)
        for step, call in turn:
            step.result = _start_of(call.result)
        return None

    async def _admit(self, run: Run, wave: list[Step]) -> None:
        room = min(run.budget.calls_per_cycle, run.budget.tool_calls - run.usage.tool_calls)
        if run.progress.stop or room <= 0 or run.seconds_left <= 0:
            reason = run.progress.stop or ("tool_calls" if room <= 0 else "time")
            raise StopRun(reason, run.progress.detail)
        calls = []
        for step in wave[:room]:
            calls.append(Call(str(step.tool), self._arguments(run, step)))
            run.state(PlanProgress).calls[str(step.number)] = calls[-1].id
        await run.commit(calls=admit(run, self.planning.tools, calls))

    async def _sentence(self, run: Run, messages: Messages, step: Step) -> Ending | None:
        task = messages[request_index(messages)]
        if step.text != task.text:  # The user's files stay with the task.
            so_far = results_text(run.progress.plan or [])
            told = [f"The whole task: {task.text}", so_far, f"Do only this step: {step.text}"]
            task = with_text(task, "\n\n".join(filter(None, told)))
        run.scope = f"{run.parent} step {step.number}".strip()
        begun = run.journal.past.scopes.get(run.scope, []) if run.journal else []
        state: Any = {"messages": [*conversation(messages)[:-1], task, *begun]}
        final = await self.loop.ainvoke(state, {"recursion_limit": sys.maxsize})
        ending = Ending.model_validate(final["ending"])
        if ending.reason == "loop":  # Only this step is stuck, so another plan may work.
            run.progress.stop = None
            self.finish(run, step, "failed", "It kept repeating itself.")
        elif ending.status == "answered":
            step.result = ending.answer
        else:
            return ending
        await run.commit()
        return None


def _start_of(result: str) -> str:
    return result[:RESULT_CHARS] + "…" * (len(result) > RESULT_CHARS)
