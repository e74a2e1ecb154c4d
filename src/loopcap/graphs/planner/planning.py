"""What a planner asks of the model: a plan, a verdict on a step, and the answer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap.errors import Retry
from loopcap.events import Notice
from loopcap.evidence import unverified
from loopcap.graphs.loop import Loop, send_back
from loopcap.graphs.planner import account, growing, prompts
from loopcap.graphs.planner.progress import Growth, PlanProgress, result_of, results_text
from loopcap.graphs.planner.steps import check_plan, is_sentence, parse_plan
from loopcap.graphs.transcript import Messages
from loopcap.grounding import GroundingState
from loopcap.hooks import ModelRequest
from loopcap.models.replies import json_values, mistake_in, text_of
from loopcap.notes import conversation, note, request_index
from loopcap.outcome import Ending, Step
from loopcap.runtime.run import Run, StopRun
from loopcap.text import brief

PLAN_ATTEMPTS = 3
_SAYS_NO = re.compile(r"\W*(no|not ok|false|fail(ed|ure)?|incorrect|wrong)\b", re.IGNORECASE)


@dataclass
class Planning(Loop):
    """A ready agent subclasses this to plan or to answer in code."""

    review: bool = field(default=False, kw_only=True)

    async def first_plan(self, run: Run, messages: Messages) -> list[Step]:
        if self.model.profile.needs_grounding:
            return await self.more_steps(run, messages, [])
        if steps := await self._ask_for_plan(run, conversation(messages), []):
            return steps
        run.emit(Notice(text="The model made no usable plan, so the task is one step."))
        return [Step(number=1, text=messages[request_index(messages)].text)]

    async def more_steps(self, run: Run, messages: Messages, past: Sequence[Step]) -> list[Step]:
        """Return a small model's next calls. Planning ahead, it guesses what results will hold."""
        reply = await self._turn(run, messages, past)
        if not (past or reply.tool_calls) and (said := text_of(reply)).startswith("{"):
            with suppress(ValueError):  # Recordings hold whole plans from small models too.
                steps = parse_plan(said)
                await run.call(check_plan, steps, [], await self.offered(run, messages))
                return steps
        return growing.steps_in(run, reply, _next_number(run, past))

    async def new_plan(self, run: Run, messages: Messages, past: Sequence[Step]) -> list[Step]:
        """Return steps for what remains after a failure, or none if the model has no plan."""
        told = (
            f"{results_text(past)}\nPlan only what remains, in another way than what failed. "
            f"Your first step will be step {_next_number(run, past)}."
        )
        return await self._ask_for_plan(run, [*conversation(messages), note(told)], past)

    async def objection(self, run: Run, step: Step) -> str | None:
        """Why the result of a sentence step is not good enough, if it is not."""
        asked = HumanMessage(f"Step: {step.text}\nResult: {step.result}")
        prompt = ModelRequest(prompts.VERIFIER, [asked], options=self._held_to(prompts.VERDICT))
        said = text_of(await self.ask_model(run, prompt))
        for verdict in json_values(said):
            if isinstance(verdict, dict) and isinstance(verdict.get("ok"), bool):
                return None if verdict["ok"] else str(verdict.get("reason") or "it is not done")
        return brief(said, 200) if _SAYS_NO.match(said) else None

    async def report(self, run: Run, messages: Messages, plan: Sequence[Step]) -> Ending:
        """Make the ending of a plan whose steps are done."""
        told = f"{results_text(plan)}\nAnswer the task from these results, briefly. Call no tools."
        exchange = [*conversation(messages), note(told)]
        is_whole_task = len(plan) == 1 and is_sentence(plan[0])
        answer: str | None = result_of(run, plan[0]) if is_whole_task else run.state(Growth).answer
        # Typed output is made from the answer.
        is_due = run.state(PlanProgress).lists_actions and not self.output_type
        listed = account.actions(run, plan, self.tools) if is_due else ""
        computed = [listed, *(step.result or "" for step in plan if step.compute)]
        while True:
            spent, answer = run.usage.cycles, answer or await self._summary(run, exchange)
            try:
                # The work is done, so a missing summary is no reason to call the run stopped.
                whole = f"{answer or results_text(plan)}\n\n{listed}".strip()
                ending = await self.conclude(run, messages, whole)
                backed = set(unverified(whole, [])) - set(unverified(answer, computed))
                flagged = [claim for claim in ending.unverified if claim not in backed]
                return ending.model_copy(update={"unverified": flagged})
            except Retry as retry:
                send_back(run, retry.reason, spent)
                growth, said = run.state(Growth), answer or "…"
                exchange, answer = [*exchange, AIMessage(said), note(retry.reason)], None
                if growth.kept:  # Shown all results in place of its notes, it would pick anew.
                    refused = [AIMessage(said, additional_kwargs=growth.kept), exchange[-1]]
                    with suppress(StopRun):
                        reply = await self._turn(run, messages, plan, *refused)
                        answer = None if reply.tool_calls else text_of(reply)

    async def _turn(
        self, run: Run, messages: Messages, past: Sequence[Step], *more: BaseMessage
    ) -> AIMessage:
        run.state(GroundingState).lists_actions = False
        history = [*conversation(messages), *growing.turns(run, past), *more]
        tools = await self.offered(run, messages)
        return await self.ask_model(run, await self._request(run, history, tools, None))

    async def _summary(self, run: Run, exchange: Messages) -> str:
        instructions = (await self.context(run, exchange)).instructions
        try:
            reply = await self.ask_model(run, ModelRequest(instructions, exchange))
        except StopRun as stop:
            told = f"The model wrote no answer ({stop.reason}). {stop.detail}"
            run.emit(Notice(text=told.strip()))
            return ""
        return "" if mistake_in(reply, self.tools) else text_of(reply)

    async def _ask_for_plan(self, run: Run, messages: Messages, past: Sequence[Step]) -> list[Step]:
        tools, first = await self.offered(run, messages), _next_number(run, past)
        listed = "\n".join(map(prompts.signature, tools.values())) or "none"
        instructions = (await self.context(run, messages)).instructions
        system = f"{instructions}\n\n{prompts.PLANNER}\n\nTools:\n{listed}"
        options = self._held_to(prompts.plan_schema(tools.values()))
        for _ in range(PLAN_ATTEMPTS):
            said = text_of(
                await self.ask_model(run, ModelRequest(system, messages, options=options))
            )
            try:
                steps = parse_plan(said, first)
                await run.call(check_plan, steps, past, tools)
                return steps
            except ValueError as error:
                run.emit(Notice(text=f"The plan was refused. {error}"))
                await run.commit()
                told = note(f"That plan cannot run. {error} Give the whole plan again.")
                messages = [*messages, AIMessage(brief(said, 2000) or "(nothing)"), told]
        return []

    def _held_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        if not self.model.profile.grammars:
            return {}
        return {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema},
            }
        }


def _next_number(run: Run, past: Sequence[Step]) -> int:
    copies = (number for numbers in run.state(PlanProgress).rounds for number in numbers)
    return max([0, *copies, *(step.number for step in past)]) + 1
