"""What a planner asks of the model: a plan, a verdict on a step, and the answer."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap.errors import Retry
from loopcap.events import Notice
from loopcap.graphs.loop import Loop, send_back
from loopcap.graphs.planner.steps import MAX_STEPS, check_plan, parse_plan
from loopcap.graphs.transcript import Messages
from loopcap.hooks import ModelRequest
from loopcap.models.replies import json_values, mistake_in, text_of
from loopcap.notes import is_request, note, request_index
from loopcap.outcome import Ending, Step
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import Call
from loopcap.text import brief
from loopcap.tools.tool import Tool

PLAN_ATTEMPTS = 3
_PLANNER = """\
Split the user's task into as few steps as it needs. Reply with JSON only: {"plan": [STEP, ...]}.
A STEP is a tool call, {"tool": NAME, "args": {...}}, or a sentence for work that needs judgement.
Prefer tool calls. In args, "{{1}}" stands for the result of step 1, and "{{1.total}}" for a field \
of it. The answer is written after the last step, so add no step for it."""
_WORKED: dict[str, list[Any]] = {
    "Weigh parcel A7 and parcel B2, then get the postage for the first.": [
        {"tool": "weigh", "args": {"parcel": "A7"}},
        {"tool": "weigh", "args": {"parcel": "B2"}},
        {"tool": "postage", "args": {"grams": "{{1}}"}},
    ],
    "How heavy is parcel C9?": [{"tool": "weigh", "args": {"parcel": "C9"}}],
    "What is the weight of parcel D4 in ounces?": [
        {"tool": "weigh", "args": {"parcel": "D4"}},
        {"tool": "to_ounces", "args": {"grams": "{{1}}"}},
    ],
}
_VERIFIER = (
    "Does the result carry out the step? Reply with JSON only: "
    '{"ok": true}, or {"ok": false, "reason": "..."} if it is missing, refused or wrong.'
)
_VERDICT = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "reason": {"type": "string", "maxLength": 200}},
    "required": ["ok"],
    "additionalProperties": False,
}
_SAYS_NO = re.compile(r"\W*(no|not ok|false|fail(ed|ure)?|incorrect|wrong)\b", re.IGNORECASE)


@dataclass
class PlanProgress:
    """What a plan's run remembers besides its steps."""

    calls: dict[str, str] = field(default_factory=dict)  # each tool step's call, by its number
    failed: bool = False  # a step has, so a new plan is due
    replans: int = 0
    review: bool = False
    reviewed_in: str = ""  # the id of the call that holds the plan for approval


@dataclass
class Planning(Loop):
    """A ready agent subclasses this to plan or to answer in code."""

    review: bool = field(default=False, kw_only=True)

    async def first_plan(self, run: Run, messages: Messages) -> list[Step]:
        task = messages[request_index(messages)].text
        if steps := await self._ask_for_plan(run, conversation(messages), []):
            return steps
        run.emit(Notice(text="The model made no usable plan, so the task is one step."))
        return [Step(number=1, text=task)]

    async def new_plan(self, run: Run, messages: Messages, past: Sequence[Step]) -> list[Step]:
        """Steps for what remains after a failure, or none if the model has no plan."""
        told = (
            f"{results_text(past)}\nPlan only what remains, in another way than what failed. "
            f"Your first step will be step {past[-1].number + 1}."
        )
        return await self._ask_for_plan(run, [*conversation(messages), note(told)], past)

    async def plan_request(
        self, run: Run, messages: Messages, tools: Mapping[str, Tool]
    ) -> ModelRequest:
        listed = "\n".join(map(_signature, tools.values()))
        instructions = (await self.context(run, messages)).instructions
        system = f"{instructions}\n\n{_PLANNER}\n\nTools:\n{listed or 'none'}"
        if (
            self.model.profile.needs_grounding
        ):  # In the system text, examples are part of the cached prefix.
            for task, plan in self.worked_plans().items():
                system += f"\n\nExample task: {task}\n{json.dumps({'plan': plan})}"
        return ModelRequest(system, messages, options=self._held_to(_plan_schema(tools.values())))

    def worked_plans(self) -> dict[str, list[Any]]:
        """Tasks and their plans, to show a small model. Its grammar allows only the real tools."""
        return _WORKED

    async def objection(self, run: Run, step: Step) -> str | None:
        """Why the result of a sentence step is not good enough, if it is not."""
        asked = HumanMessage(f"Step: {step.text}\nResult: {step.result}")
        prompt = ModelRequest(_VERIFIER, [asked], options=self._held_to(_VERDICT))
        said = text_of(await self.ask_model(run, prompt))
        for verdict in json_values(said):
            if isinstance(verdict, dict) and isinstance(verdict.get("ok"), bool):
                return None if verdict["ok"] else str(verdict.get("reason") or "it is not done")
        return brief(said, 200) if _SAYS_NO.match(said) else None

    async def report(self, run: Run, messages: Messages, plan: Sequence[Step]) -> Ending:
        """Make the ending of a plan whose steps are done."""
        told = f"{results_text(plan)}\nAnswer the task from these results, briefly. Call no tools."
        exchange = [*conversation(messages), note(told)]
        answer = result_of(run, plan[0]) if len(plan) == 1 and plan[0].tool is None else None
        while True:
            spent, answer = run.usage.cycles, answer or await self._summary(run, exchange)
            try:
                # The work is done, so a missing summary is no reason to call the run stopped.
                ending = await self.conclude(run, messages, answer or results_text(plan))
                return ending if answer else ending.model_copy(update={"unverified": []})
            except Retry as retry:
                send_back(run, retry.reason, spent)
                exchange, answer = [*exchange, AIMessage(answer or "…"), note(retry.reason)], None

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
        done = [step for step in past if step.status == "done"]
        tools = await self.offered(run, messages)
        for _ in range(PLAN_ATTEMPTS):
            said = text_of(await self.ask_model(run, await self.plan_request(run, messages, tools)))
            try:
                steps = parse_plan(said, first=past[-1].number + 1 if past else 1)
                await run.call(check_plan, steps, done, tools)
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


def conversation(messages: Messages) -> list[BaseMessage]:
    """Requests and answers only: some providers refuse old calls when no tools are listed."""
    return [
        message
        for message in messages
        if is_request(message) or (isinstance(message, AIMessage) and not message.tool_calls)
    ]


def results_text(steps: Sequence[Step]) -> str:
    return "\n".join(
        f"Step {step.number}, {step.text}{' FAILED' * (step.status == 'failed')}: {step.result}"
        for step in steps
        if step.status != "todo"
    )


def call_of(run: Run, step: Step) -> Call | None:
    return run.calls.get(run.state(PlanProgress).calls.get(str(step.number), ""))


def result_of(run: Run, step: Step) -> str:
    """Return a step's whole result. The plan holds only the start of a long one from a tool."""
    return call.result if (call := call_of(run, step)) else step.result or ""


def value_of(run: Run, step: Step) -> str:
    """Return a step's result for use in another. Raise ValueError if loopcap wrote it."""
    code = call.code if (call := call_of(run, step)) else ""
    if code not in ("", "answered", "empty"):
        raise ValueError(
            f"Step {step.number} gave no value to use: {brief(step.result or '', 200)}"
        )
    return "" if code == "empty" else result_of(run, step)


def _signature(tool: Tool) -> str:
    schema = tool.offer["function"]["parameters"]
    parameters = []
    for name, kind in schema.get("properties", {}).items():
        shown = (
            kind["type"]
            if kind.keys() <= {"type", "default"} and "type" in kind
            else json.dumps(kind)
        )
        parameters.append(f"{name}{'?' * (name not in schema.get('required', ()))}: {shown}")
    return f"- {tool.name}({', '.join(parameters)}): {' '.join(tool.description.split())}"


def _plan_schema(tools: Any) -> dict[str, Any]:
    reference = {"type": "string", "pattern": r"^\{\{[0-9]{1,2}\}\}$"}

    def closed(properties: dict[str, Any], required: Sequence[str]) -> dict[str, Any]:
        fixed = {"type": "object", "additionalProperties": False}
        return {**fixed, "properties": properties, "required": list(required)}

    kinds: list[dict[str, Any]] = []
    for tool in tools:
        schema = tool.offer["function"]["parameters"]
        args = {
            name: kind if kind.get("type") == "string" else {"anyOf": [kind, reference]}
            for name, kind in schema.get("properties", {}).items()
        }
        parts = {"tool": {"const": tool.name}, "args": closed(args, schema.get("required", ()))}
        kinds.append(closed(parts, list(parts)))
    step = {"anyOf": [*kinds, {"type": "string", "minLength": 1}]}
    plan = {"type": "array", "items": step, "minItems": 1, "maxItems": MAX_STEPS}
    return closed({"plan": plan}, ["plan"])
