"""Asking a small model for a script, and the checks that only its plans need."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from langchain_core.messages import HumanMessage

from loopcap.evidence import unverified
from loopcap.graphs.loop import Loop
from loopcap.graphs.planner import prompts
from loopcap.graphs.planner.progress import call_of
from loopcap.graphs.planner.references import REFERENCE, as_text
from loopcap.graphs.planner.steps import only_reads
from loopcap.grounding import invented_ids
from loopcap.hooks import ModelRequest, RunContext
from loopcap.outcome import Step
from loopcap.runtime.run import Run
from loopcap.text import brief, call_text
from loopcap.tools.tool import Tool

_SHOWN_CALLS = 6
_ENDS = ["\n# Task", "\n# App", "\n# Earlier", "\n\ndef ", "\n```", "\n\n\n"]


def script_request(
    run: Run, ctx: RunContext, past: Sequence[Step], tools: Mapping[str, Tool]
) -> ModelRequest:
    fixed = list(map(prompts.definition, tools.values()))
    fixed += [f"# {' '.join(ctx.instructions.split())}"] if ctx.instructions else []
    lines = [*_earlier(ctx), f"Task: {_task(ctx)}"]
    for step in past[-_SHOWN_CALLS:]:
        if call := call_of(run, step):
            lines.append(f"Called: {call_text(call.tool, call.args)} -> {brief(call.result, 400)}")
        elif step.status == "failed":
            lines.append(f"The last script failed. {brief(step.result or '', 100)}")
    asked = HumanMessage("\n".join(f"# {line}" for line in lines))
    options = {"primer": prompts.SCRIPTS, "stop": _ENDS, "max_tokens": 300}
    return ModelRequest(prompts.SCRIPTS + "\n".join(fixed), [asked], options=options)


def check_script(
    steps: Sequence[Step], before: Sequence[Step], tools: Mapping[str, Tool], known: Sequence[str]
) -> None:
    """Raise ValueError for an action with a made-up name or figure, or one that lost its `if`."""
    guarded = {step.tool for step in before if step.condition}
    for step in steps:
        if step.tool is None or only_reads(step, tools):
            continue
        if step.tool in guarded and not step.condition:
            raise ValueError(f"{step.tool} had a condition, and now has none.")
        given = {name: arg for name, arg in step.args.items() if not REFERENCE.search(as_text(arg))}
        figures = " ".join(str(arg) for arg in given.values() if type(arg) in (int, float))
        ids = invented_ids({"name": step.tool, "args": given, "id": None}, known)
        said = " ".join([*known, prompts.definition(tools[step.tool])]).casefold()
        # One word is a name or a choice. A longer text, such as a message, is the model's to write.
        words = (arg for arg in given.values() if isinstance(arg, str) and arg.isalpha())
        names = (word for word in words if word.casefold().removesuffix("s") not in said)
        if invented := [*ids, *names, *unverified(figures, known)]:
            raise ValueError(f"Nobody gave {', '.join(invented)}.")


async def review_actions(
    loop: Loop, run: Run, ctx: RunContext, steps: Sequence[Step], tools: Mapping[str, Tool]
) -> None:
    """Raise ValueError unless a second reading of the task names each of the plan's actions."""
    from loopcap.models.local import primers

    if not (planned := {step.tool for step in steps if step.tool and not only_reads(step, tools)}):
        return
    listed = primers.actions(
        (n, tool.description) for n, tool in tools.items() if not tool.read_only
    )
    asked = HumanMessage("\n".join([*_earlier(ctx), f"Message: {_task(ctx)}"]))
    options = {"primer": primers.CHOOSING, "stop": ["\n\n"], "max_tokens": 120}
    reply = await loop.ask_model(
        run, ModelRequest(primers.CHOOSING + listed, [asked], options=options)
    )
    if unasked := planned - set(re.findall(r"[\w-]+", reply.text)):
        raise ValueError(f"The task does not ask for {min(unasked)}.")


def _task(ctx: RunContext) -> str:
    return " ".join(ctx.conversation[-1].text.split())


def _earlier(ctx: RunContext) -> list[str]:
    exchanges = (pair for pair in pairwise(ctx.conversation[-5:-1]) if pair[1].type == "ai")
    return [f"Earlier: {brief(q.text, 200)} -> {brief(a.text, 300)}" for q, a in exchanges]
