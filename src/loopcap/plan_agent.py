"""The planner of `loopcap plan`: it has `calc`, `lookup`, and the tools in the user's files."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from langchain_core.tools import BaseTool

from loopcap import user_code
from loopcap.agents.docs import answers, braces
from loopcap.agents.docs.agent import remembered, retriever_of
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.steps import signed
from loopcap.agents.docs.tools import Paths, calc_tool, full_paths, lookup_tool
from loopcap.errors import UsageError
from loopcap.graphs.planner.planning import Planning
from loopcap.graphs.planner.progress import Growth, PlanProgress
from loopcap.graphs.planner.references import needs
from loopcap.graphs.planner.steps import new_step
from loopcap.graphs.transcript import Messages
from loopcap.grounding import GroundingState
from loopcap.hooks import RunContext
from loopcap.notes import request_index
from loopcap.outcome import Ending, Step
from loopcap.planner import Planner, PlanProgram
from loopcap.runtime.run import Run
from loopcap.specialising import AgentOptions, specialised
from loopcap.tools.declare import by_name

INSTRUCTIONS = "Use a tool for every fact and for all arithmetic. Never guess."
EXAMPLE_TASKS = [
    "calc{ lookup{bytes in a kilobyte} * lookup{kilobytes in a megabyte} }",
    "What was the percentage change in total sales from 2024 to 2025?",
    "Find how many layers GPT-3 has and how many layers BERT has, then add them.",
]


def plan_agent(
    paths: Paths | Retriever = (),
    *,
    sample: bool = False,
    tools: Paths = (),
    review: bool = False,
    **options: Unpack[AgentOptions],
) -> Planner:
    """A planner with `calc`, `lookup` if there are documents, and the tools in Python files."""
    files, retriever = full_paths(tools), retriever_of(paths, sample)
    own = by_name([tool for file in files for tool in _tools_in(file)])
    given: list[BaseTool] = [] if "calc" in own else [calc_tool]
    if retriever is not None:
        given.insert(0, lookup_tool(retriever))
    options["hooks"] = [_Citations(has_lookup=retriever is not None), *options.get("hooks", ())]
    planner = Planner([*given, *own.values()], instructions=INSTRUCTIONS, **options)
    loop = partial(DocsPlanning, review=review)
    kept = {**remembered(retriever), "tools": files, "review": review}
    return specialised(planner, "plan", kept, loop=loop, program=PlanProgram)


@dataclass(frozen=True)
class _Citations:
    has_lookup: bool
    is_default = True

    def check_message(self, text: str) -> None:
        calls = braces.parse(text).calls if braces.has_braces(text) else []
        if not self.has_lookup and any(call.tool == "lookup" for call in calls):
            raise UsageError("lookup{...} needs documents. Give --from PATH or --sample.")

    async def review_answer(self, ctx: RunContext, answer: str) -> str:
        if not braces.has_braces(task := ctx.conversation[-1].text):
            found = answers.of_model(answer, task, ctx.evidence)
            value = ctx.state(GroundingState).figure or found.value
            answers.publish(ctx, found._replace(value=value).output)
        return answer


@dataclass
class DocsPlanning(Planning):
    """Plans the brace form in code, and has the lookups of a model's plan give numbers."""

    async def first_plan(self, run: Run, messages: Messages) -> list[Step]:
        if program := _braces_in(messages):
            # One step past the budget ends the run as surely as thousands would.
            return braces.steps_of(program)[: run.budget.tool_calls + 1]
        steps = await super().first_plan(run, messages)
        return steps if run.state(Growth).turns else self._for_numbers(steps)

    async def new_plan(self, run: Run, messages: Messages, past: Sequence[Step]) -> list[Step]:
        if _braces_in(messages):
            return []
        return self._for_numbers(await super().new_plan(run, messages, past))

    async def report(self, run: Run, messages: Messages, plan: Sequence[Step]) -> Ending:
        if program := _braces_in(messages):
            ids = run.state(PlanProgress).calls
            made = [run.calls[ids[str(step.number)]].evidence() for step in plan]
            answer, ctx = braces.answer_of(program, made), await self.context(run, messages)
            answers.publish(ctx, answer.output)
            text = "\n".join([answer.text, "", *ctx.footnotes]).strip()
            return Ending(status="answered", answer=text, output=ctx.output)
        return await super().report(run, messages, plan)

    def _for_numbers(self, steps: list[Step]) -> list[Step]:
        """Have each lookup that a later step uses give a value, as a model may forget to ask."""
        used = {number for step in steps for number in needs(step)}
        for index, step in enumerate(steps):
            args = step.args
            if step.tool == "lookup" and step.number in used and self._is_ours("lookup"):
                args = {**args, "want": "sentence" if args.get("want") == "sentence" else "number"}
            elif step.tool == "calc" and self._is_ours("calc"):
                args = {"expression": signed(str(args["expression"]))}
            if step.tool:
                kept = {"condition": step.condition, "for_each": step.for_each}
                steps[index] = new_step(step.number, step.tool, args, **kept)
        return steps

    def _is_ours(self, name: str | None) -> bool:
        tool = self.tools.get(name or "")
        return tool is not None and tool.function.__module__ == lookup_tool.__module__


def _braces_in(messages: Messages) -> braces.Program | None:
    task = messages[request_index(messages)].text.strip()
    return braces.parse(task) if braces.has_braces(task) else None


def _tools_in(file: str) -> list[Any]:
    """A file's list `tools`; or else its declared tools and its own public functions."""
    module = user_code.load_file(file)
    if isinstance(listed := getattr(module, "tools", None), list | tuple):
        return list(listed)
    public = {id(v): v for name, v in vars(module).items() if not name.startswith("_")}.values()
    declared = [value for value in public if isinstance(value, BaseTool)]
    taken = {tool.name for tool in declared}
    own = [v for v in public if inspect.isfunction(v) and v.__module__ == module.__name__]
    # Beside declared tools, a function with no docstring is a helper.
    plain = [f for f in own if f.__name__ not in taken and (f.__doc__ or not declared)]
    if not declared and not plain:
        raise UsageError(f"{file} has no tools. Define functions in it, or mark them with @tool.")
    return [*declared, *plain]
