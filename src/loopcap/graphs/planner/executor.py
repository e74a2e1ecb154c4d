"""Carrying out the next steps of a plan: tool calls directly, a sentence through the loop."""

import sys
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.events import StepFinished
from loopcap.graphs.loop import Loop, Messages
from loopcap.graphs.planner.planning import Planning, conversation, result_of, results_text
from loopcap.graphs.planner.steps import fill, next_wave
from loopcap.graphs.react import react_graph
from loopcap.notes import request_index
from loopcap.outcome import Ending, Step
from loopcap.runtime.run import Run, StopRunError
from loopcap.store.records import Call
from loopcap.tools.admit import admit
from loopcap.tools.guard import GuardedToolNode

RESULT_CHARS = 4_000


class Executor:
    """Gives steps their results. Whether a result is good is for `verify` to say."""

    def __init__(self, planning: Planning) -> None:
        self.planning = planning
        self.tool_node = GuardedToolNode(planning.tools, planning.budget)
        loop = Loop(
            planning.caller,
            planning.tools,
            planning.budget,
            planning.instructions,
            planning.examples,
        )
        self.loop = react_graph(loop).compile(checkpointer=False, name="step")

    async def advance(self, run: Run, messages: Messages) -> Ending | None:
        """Run the next wave of steps. Return an ending only if the whole run waits or stops."""
        plan = run.progress.plan or []
        unverified = any(step.status == "todo" and step.result is not None for step in plan)
        wave = next_wave(plan, self.planning.tools)
        if unverified or not wave or run.progress.memo.get("failed"):
            return None  # The process died between two nodes.
        if wave[0].tool is None:
            return await self._sentence(run, messages, wave[0])
        return await self._calls(run, wave)

    def went_well(self, run: Run, step: Step) -> bool:
        if step.tool is None:
            return True
        call = run.calls.get(_call_ids(run).get(str(step.number), ""))
        return call is not None and call.state == "done"

    def reuse_finished(self, run: Run, steps: Sequence[Step], past: Sequence[Step]) -> None:
        """Mark as done the steps of a new plan that an earlier plan has finished."""
        finished = {step.text: step for step in past if step.status == "done"}
        for step in steps:
            if twin := finished.get(step.text):
                step.status, step.result = "done", twin.result
                if call_id := _call_ids(run).get(str(twin.number)):
                    _call_ids(run)[str(step.number)] = call_id
            else:  # A dropped step may have had this number.
                _call_ids(run).pop(str(step.number), None)

    async def _calls(self, run: Run, wave: list[Step]) -> Ending | None:
        ids = _call_ids(run)
        if not any(str(step.number) in ids for step in wave):
            await self._admit(run, wave)
        turn = {
            n: run.calls[ids[str(s.number)]] for n, s in enumerate(wave) if str(s.number) in ids
        }
        if asked := [{"id": c.id, "name": c.tool, "args": c.args} for c in turn.values()]:
            await self.tool_node.ainvoke({"messages": [AIMessage("", tool_calls=asked)]})
        if waiting := [call for call in turn.values() if call.waits]:
            return Ending(status="waiting", answer=self.planning.question(run, waiting))
        for index, call in turn.items():
            cut = "…" * (len(call.result) > RESULT_CHARS)
            wave[index].result = call.result[:RESULT_CHARS] + cut
        return None

    async def _admit(self, run: Run, wave: list[Step]) -> None:
        room = min(run.budget.calls_per_cycle, run.budget.tool_calls - run.usage.tool_calls)
        if run.progress.stop or room <= 0 or run.seconds_left <= 0:
            reason = run.progress.stop or ("tool_calls" if room <= 0 else "time")
            raise StopRunError(reason, run.progress.detail)
        steps = {step.number: step for step in run.progress.plan or []}
        calls = []
        for step in wave[:room]:
            tool = self.planning.tools.get(step.tool or "")
            schema = tool.offer["function"]["parameters"] if tool else {}
            try:
                args = fill(step, schema, lambda number: result_of(run, steps[number]))
            except ValueError as error:
                step.result = f"Error: {error}"
                continue
            calls.append(Call(str(step.tool), args))
            _call_ids(run)[str(step.number)] = calls[-1].id
        await run.commit(calls=admit(run, self.planning.tools, calls))

    async def _sentence(self, run: Run, messages: Messages, step: Step) -> Ending | None:
        task = messages[request_index(messages)]
        if step.text != task.text:
            so_far = results_text(run.progress.plan or [])
            told = [f"The whole task: {task.text}", so_far, f"Do only this step: {step.text}"]
            task = task.model_copy(update={"content": "\n\n".join(filter(None, told))})
        run.scope = f"step {step.number}"
        begun = run.journal.past.scopes.get(run.scope, []) if run.journal else []
        state: Any = {"messages": [*conversation(messages)[:-1], task, *begun]}
        final = await self.loop.ainvoke(state, {"recursion_limit": sys.maxsize})
        ending = Ending.model_validate(final["ending"])
        if ending.reason == "loop":  # Only this step is stuck, so another plan may work.
            run.progress.stop, run.progress.memo["failed"] = None, True
            step.status, step.result = "failed", "It kept repeating itself."
            run.emit(StepFinished(step=step.model_copy()))
        elif ending.status == "answered":
            step.result = ending.answer
        else:
            return ending
        await run.commit()
        return None


def _call_ids(run: Run) -> dict[str, str]:
    """The id of each tool step's call, by the step's number."""
    ids: dict[str, str] = run.progress.memo.setdefault("calls", {})
    return ids
