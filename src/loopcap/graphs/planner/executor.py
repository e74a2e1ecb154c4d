"""Carrying out the next steps of a plan: tool calls directly, a sentence through the loop."""

import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from loopcap.events import StepFinished
from loopcap.graphs.loop import Loop
from loopcap.graphs.planner.planning import (
    Planning,
    PlanProgress,
    call_of,
    conversation,
    results_text,
    value_of,
)
from loopcap.graphs.planner.steps import fill, next_wave
from loopcap.graphs.react import react_graph
from loopcap.graphs.transcript import Messages, with_text
from loopcap.hooks import wrappers_only
from loopcap.notes import request_index
from loopcap.outcome import Ending, Step
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import Call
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
        plan = run.progress.plan or []
        unverified = any(step.status == "todo" and step.result is not None for step in plan)
        wave = next_wave(plan, self.planning.tools)
        if unverified or not wave or run.state(PlanProgress).failed:
            return None  # The process died between two nodes.
        if wave[0].tool is None:
            return await self._sentence(run, messages, wave[0])
        return await self._calls(run, messages, wave)

    def went_well(self, run: Run, step: Step) -> bool:
        if step.tool is None:
            return True
        return (call := call_of(run, step)) is not None and call.state == "done"

    def reuse_finished(self, run: Run, steps: Sequence[Step], past: Sequence[Step]) -> None:
        """Mark as done the steps of a new plan that an earlier plan has finished.

        A read is finished only if nothing has acted since, and nothing will before it.
        """
        acted = max((step.number for step in past if not self._reads(step)), default=0)
        finished = {
            step.text: step
            for step in past
            if step.status == "done" and not (self._reads(step) and step.number < acted)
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
        tool = self.planning.tools.get(step.tool or "")
        return tool is not None and tool.read_only

    async def _calls(self, run: Run, messages: Messages, wave: list[Step]) -> Ending | None:
        if not any(call_of(run, step) for step in wave):
            await self._admit(run, wave)
        turn = [(step, call) for step in wave if (call := call_of(run, step))]
        if not await self.planning.run_calls(run, [c for _, c in turn], {"messages": messages}):
            return self.planning.wait(run)
        for step, call in turn:
            step.result = call.result[:RESULT_CHARS] + "…" * (len(call.result) > RESULT_CHARS)
        return None

    async def _admit(self, run: Run, wave: list[Step]) -> None:
        room = min(run.budget.calls_per_cycle, run.budget.tool_calls - run.usage.tool_calls)
        if run.progress.stop or room <= 0 or run.seconds_left <= 0:
            reason = run.progress.stop or ("tool_calls" if room <= 0 else "time")
            raise StopRun(reason, run.progress.detail)
        steps = {step.number: step for step in run.progress.plan or []}
        calls = []
        for step in wave[:room]:
            tool = self.planning.tools.get(step.tool or "")
            schema = tool.offer["function"]["parameters"] if tool else {}
            try:
                args = fill(step, schema, lambda number: value_of(run, steps[number]))
            except ValueError as error:
                step.result = f"Error: {error}"
                continue
            calls.append(Call(str(step.tool), args))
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
            run.progress.stop, run.state(PlanProgress).failed = None, True
            step.status, step.result = "failed", "It kept repeating itself."
            run.emit(StepFinished(step=step.model_copy()))
        elif ending.status == "answered":
            step.result = ending.answer
        else:
            return ending
        await run.commit()
        return None
