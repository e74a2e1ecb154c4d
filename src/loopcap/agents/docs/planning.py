"""The planner over `lookup` and `calc`. Code plans the brace form, and formulas it can read."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from decimal import Decimal
from functools import cached_property
from string import ascii_uppercase
from typing import Any

from langchain_core.messages import BaseMessage

from loopcap.agents.docs import answers, braces, reading
from loopcap.agents.docs.excerpts import is_about
from loopcap.agents.docs.figures import SCALES
from loopcap.agents.docs.formulas import Formula
from loopcap.agents.docs.loop import DocsState
from loopcap.agents.docs.picking import finder
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.routing import combines_numbers, formula_for, is_one_question
from loopcap.agents.docs.tools import lookup_tool, show
from loopcap.errors import UsageError
from loopcap.graphs.loop import Loop
from loopcap.graphs.planner.planning import Planning, PlanProgress, result_of
from loopcap.graphs.planner.steps import needs, tool_step
from loopcap.graphs.program import Program
from loopcap.graphs.transcript import Messages
from loopcap.notes import request_index
from loopcap.outcome import Ending, Step
from loopcap.planner import PlanProgram
from loopcap.runtime.run import Run
from loopcap.store.records import Call
from loopcap.tools.tool import hints_of


def _lookup(query: str) -> dict[str, Any]:
    return {"tool": "lookup", "args": {"query": query}}


def _calc(expression: str) -> dict[str, Any]:
    return {"tool": "calc", "args": {"expression": expression}}


_WORKED = {
    "Get the depth of Lake Orta and of Lake Como, and subtract the first from the second.": [
        _lookup("depth of Lake Orta"),
        _lookup("depth of Lake Como"),
        _calc("{{2}} - {{1}}"),
    ],
    "What do 7 tickets cost?": [_lookup("price of a ticket"), _calc("7 * {{1}}")],
}


@dataclass
class DocsPlanning(Planning):
    # None when there are no documents, or when the user's tools might do the task instead.
    retriever: Retriever | None = field(default=None, kw_only=True)

    async def first_plan(self, run: Run, messages: Messages) -> list[Step]:
        task, memo = messages[request_index(messages)].text.strip(), run.state(DocsState)
        if braces.has_braces(task):
            # One step past the budget ends the run as surely as thousands would.
            return _brace_steps(braces.parse(task))[: run.budget.tool_calls + 1]
        if self.model.profile.needs_grounding and self.retriever is not None:
            memo.formula = await asyncio.to_thread(formula_for, task, finder(self.retriever))
            if memo.formula:
                return _formula_steps(memo.formula)
            memo.quotes = is_one_question(task)
            if memo.quotes:
                return [tool_step(1, "lookup", {"query": task})]
        steps = await super().first_plan(run, messages)
        if (
            self.model.profile.needs_grounding
            and combines_numbers(task)
            and self._only_finds_numbers(steps)
        ):
            steps.append(await self._last_sum(run, task, steps))
        return self._for_numbers(steps)

    async def new_plan(self, run: Run, messages: Messages, past: Sequence[Step]) -> list[Step]:
        if braces.has_braces(messages[request_index(messages)].text):
            return []
        run.state(DocsState).formula, run.state(DocsState).quotes = None, False
        return self._for_numbers(await super().new_plan(run, messages, past))

    def worked_plans(self) -> dict[str, list[Any]]:
        return _WORKED if self.retriever is not None else super().worked_plans()

    async def report(self, run: Run, messages: Messages, plan: Sequence[Step]) -> Ending:
        task, memo = messages[request_index(messages)].text.strip(), run.state(DocsState)
        calls = [call for call in run.calls.values() if call.state == "done"]
        found = answers.found_by(calls)
        formula = Formula(*memo.formula) if memo.formula else None
        by_number = run.state(PlanProgress).calls
        if braces.has_braces(task):
            made = [run.calls[by_number[str(step.number)]] for step in plan]
            return answers.ending(*_filled(braces.parse(task), made), found)
        if memo.quotes:
            if not is_about(task, found):
                return answers.quoted(answers.NO_ANSWER, task, [])
            pieces = await asyncio.to_thread(reading.excerpt, task, found)
            return answers.quoted(await reading.quote(self, run, task, pieces), task, found)
        if (
            self.model.profile.needs_grounding
            and self.retriever is not None
            and plan[-1].tool == "calc"
        ):
            unit = "" if formula is None or formula.unit in SCALES else formula.unit
            return answers.ending(
                answers.worked(calls[-1], unit), answers.value_of(calls[-1]), found
            )
        if formula:
            value = formula.answer([answers.value_of(c) or "" for c in calls if c.tool == "lookup"])
            return answers.ending(value, value, found)
        if self.model.profile.needs_grounding:
            plan = [
                s.model_copy(update={"result": show(s.tool or "", result_of(run, s))[:600]})
                for s in plan
            ]
        ending = await super().report(run, messages, plan)
        value = answers.value_in(ending.answer, task, calls)
        cited = answers.ending(ending.answer, value, answers.supporting(ending.answer, calls))
        return cited.model_copy(update={"unverified": ending.unverified})

    def _only_finds_numbers(self, steps: list[Step]) -> bool:
        """Whether a plan stops short of its arithmetic, as a small model's often does."""

        def gives_number(name: str | None) -> bool:
            if name is None or name == "calc":
                return False
            tool = self.tools[name]
            is_lookup = name == "lookup" and self._is_ours(name)
            return is_lookup or hints_of(tool.function).get("return") in (int, float, Decimal)

        is_flat = len(steps) > 1 and not any(map(needs, steps))
        return is_flat and self._is_ours("calc") and all(gives_number(s.tool) for s in steps)

    async def _last_sum(self, run: Run, task: str, steps: list[Step]) -> Step:
        named = {
            letter: step.args.get("query", step.text)
            for letter, step in zip(ascii_uppercase, steps, strict=False)
        }
        formula = (await self.ask_model(run, reading.combining(task, named))).text.strip()
        expression = re.sub(
            "[A-Z]", lambda found: _reference(ascii_uppercase.index(found[0])), formula
        )
        return tool_step(len(steps) + 1, "calc", {"expression": expression})

    def _for_numbers(self, steps: list[Step]) -> list[Step]:
        """Have each lookup that a later step uses give a value, as a model may forget to ask."""
        used = {number for step in steps for number in needs(step)}
        for index, step in enumerate(steps):
            args = step.args
            if step.tool == "lookup" and step.number in used and self._is_ours("lookup"):
                args = {**args, "want": "sentence" if args.get("want") == "sentence" else "number"}
            elif step.tool == "calc" and self._is_ours("calc"):
                args = {"expression": _signed(str(args["expression"]))}
            steps[index] = tool_step(step.number, step.tool, args) if step.tool else step
        return steps

    def _is_ours(self, name: str) -> bool:
        return self.tools[name].function.__module__ == lookup_tool.__module__


def _signed(expression: str) -> str:
    """Keep a value's sign: (3.2) would be read as a loss, and -3 ** 2 as -9."""
    reference = r"\{\{[^{}]+\}\}"
    expression = re.sub(rf"\(\s*({reference})\s*\)", r"(+\1)", expression)
    return re.sub(rf"({reference})(?=\s*(?:\*\*|\^))", r"(+\1)", expression)


def _reference(index: int) -> str:
    return f"{{{{{index + 1}}}}}"


def _brace_steps(program: braces.Program) -> list[Step]:
    used = {part for call in program.calls for part in call.parts if isinstance(part, int)}
    steps = []
    for index, (tool, parts) in enumerate(program.calls):
        text = braces.fill(parts, _reference)
        want = "number" if index in used else "sentence"
        args = {"expression": _signed(text)} if tool == "calc" else {"query": text, "want": want}
        steps.append(tool_step(index + 1, tool, args))
    return steps


def _formula_steps(formula: Formula) -> list[Step]:
    calls = [("lookup", {"query": query, "want": "number"}) for query in formula.queries]
    if formula.calculates:
        references = [_reference(index) for index in range(len(calls))]
        calls.append(("calc", {"expression": formula.expression(references)}))
    return [tool_step(number, *call) for number, call in enumerate(calls, 1)]


def _filled(program: braces.Program, calls: Sequence[Call]) -> tuple[str, str | None]:
    """The answer and its value: one call's result, or the task with each result in its place."""
    outer = [calls[part] for part in program.task if isinstance(part, int)]
    value = answers.value_of(outer[-1])
    if len(outer) > 1:
        return braces.fill(
            program.task, lambda i: answers.rounded(answers.value_of(calls[i]) or "")
        ), value
    return answers.worked(outer[0]) if outer[0].tool == "calc" else value or "", value


class _ChecksBraces(Program):
    def check_message(self, text: str) -> None:
        calls = braces.parse(text).calls if braces.has_braces(text) else []
        if any(call.tool not in self.loop.tools for call in calls):
            raise UsageError("lookup{...} needs documents. Give --from PATH or --sample.")


class DocsPlanProgram(_ChecksBraces, PlanProgram):
    pass


class DocsProgram(_ChecksBraces):
    """The docs agent's loop, which hands the brace form to the planner's executor."""

    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        if braces.has_braces(messages[request_index(messages)].text):
            return await self._planned.execute(run, messages)
        return await super().execute(run, messages)

    @cached_property
    def _planned(self) -> PlanProgram:
        parts = {part.name: getattr(self.loop, part.name) for part in fields(Loop)}
        return PlanProgram(DocsPlanning(**parts), self.name)
