"""The hook that makes a plain agent the docs agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from loopcap import Evidence, ModelRequest, RunContext
from loopcap.agents.docs import answers, braces
from loopcap.agents.docs.answers import NO_ANSWER, Answer
from loopcap.agents.docs.guided.turns import Ask, Guide
from loopcap.agents.docs.steps import Steps
from loopcap.agents.replies import calling
from loopcap.text import brief


@dataclass
class DocsState:
    output: dict[str, Any] | None = None  # of an answer that code wrote


class Documents:
    """Looks the question up before the model is asked, and puts sources under the answer."""

    is_default = True

    def check_message(self, text: str) -> None:
        if braces.has_braces(text):
            braces.parse(text)

    async def wrap_model_call(
        self, ctx: RunContext, request: ModelRequest, call_next: Ask
    ) -> AIMessage:
        question, made = ctx.conversation[-1].text.strip(), _calls(ctx)
        ctx.state(DocsState).output = None
        if braces.has_braces(question):
            step = _follow_braces(ctx, braces.parse(question), made)
        elif ctx.profile.needs_grounding and ctx.profile.grammars:
            step = await Guide(ctx, call_next, made).advance()
        elif made or not ctx.budget.tool_calls:
            return await call_next(replace(request, streams=False))
        else:
            step = Steps()
            step.add("lookup", {"query": brief(question, 1000)})
        if isinstance(step, Steps):
            return calling((s.tool or "", s.args) for s in step[: ctx.budget.calls_per_cycle])
        ctx.state(DocsState).output = step.output
        return AIMessage(step.text)

    async def review_answer(self, ctx: RunContext, answer: str) -> str:
        if (output := ctx.state(DocsState).output) is not None:
            ctx.vouched.append(answer)
        else:
            made = _calls(ctx)
            # A follow-up may rest on what an earlier question found.
            has_nothing = made and not answers.found_by(made) and len(ctx.conversation) == 1
            if has_nothing and not any(map(answers.value_of, made)):
                answer, output = NO_ANSWER, Answer(NO_ANSWER).output
            else:
                output = answers.of_model(answer, ctx.conversation[-1].text, made).output
        answers.publish(ctx, output)
        return answer


def _calls(ctx: RunContext) -> list[Evidence]:
    """The calls made for this question. Unlike `ctx.evidence`, they include those refused."""
    ran, request = {call.id: call.result for call in ctx.evidence}, ctx.conversation[-1]
    start = max(at for at, message in enumerate(ctx.messages) if message is request)
    since = ctx.messages[start:]
    asked = {c["id"]: c for message in since for c in getattr(message, "tool_calls", ())}
    return [
        Evidence(
            id=message.tool_call_id,
            tool=asked[message.tool_call_id]["name"],
            args=asked[message.tool_call_id]["args"],
            result=ran.get(message.tool_call_id, message.text),
            ok=message.status != "error",
        )
        for message in since
        if isinstance(message, ToolMessage)
    ]


def _follow_braces(
    ctx: RunContext, program: braces.Program, made: Sequence[Evidence]
) -> Answer | Steps:
    # One step past the budget ends the run as surely as thousands would.
    steps = Steps(braces.steps_of(program)[: ctx.budget.tool_calls + 1])
    had, ready = steps.match(made)
    for number, call in had.items():
        steps[number - 1].status = "done" if call.ok else "failed"
        steps[number - 1].result = brief(call.result, 2000)
    ctx.show_plan(steps)
    if not all(call.ok for call in had.values()):
        ctx.stop("plan_failed")
    if not ready and len(steps) < len(program.calls):
        ctx.stop("tool_calls")
    return Steps(ready) or braces.answer_of(program, list(had.values()))
