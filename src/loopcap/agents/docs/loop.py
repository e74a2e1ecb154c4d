"""The docs agent's turns. For a small model, code looks things up first and chooses the formula."""

import asyncio
import re
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.agents.docs import answers, reading
from loopcap.agents.docs.answers import NO_ANSWER
from loopcap.agents.docs.excerpts import is_about
from loopcap.agents.docs.formulas import Formula
from loopcap.agents.docs.picking import finder
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.routing import asks_for_arithmetic, formula_for
from loopcap.graphs.loop import Loop
from loopcap.graphs.transcript import Messages, calling
from loopcap.hooks import ModelRequest
from loopcap.notes import request_index
from loopcap.outcome import Ending
from loopcap.runtime.run import Run
from loopcap.store.records import Call


@dataclass
class DocsState:
    formula: Any = None  # a Formula, which is stored as a list
    quotes: bool | None = None  # whether the task is one question that a passage answers


@dataclass
class DocsLoop(Loop):
    retriever: Retriever = field(kw_only=True)

    async def decide(self, run: Run, messages: Messages) -> AIMessage | None:
        if not self.model.profile.needs_grounding:
            return None
        question, calls = _question(messages), list(run.calls.values())
        if not calls:
            find = finder(self.retriever)
            run.state(DocsState).formula = await asyncio.to_thread(formula_for, question, find)
        if failed := next((call for call in calls if call.state != "done"), None):
            return AIMessage(failed.result.removeprefix("Error: ") or NO_ANSWER)
        if saved := run.state(DocsState).formula:
            return _follow(Formula(*saved), calls)
        if not calls:
            return calling(("lookup", {"query": question}), thought="I will search the documents.")
        if calls[-1].tool == "calc":
            return AIMessage(
                answers.worked(calls[-1], "%" * bool(re.search("%|percent", question)))
            )
        return None if is_about(question, answers.found_by(calls)) else AIMessage(NO_ANSWER)

    async def ask(self, run: Run, prompt: ModelRequest) -> AIMessage:
        if not self.model.profile.needs_grounding:
            return await super().ask(run, prompt)
        question, found = _question(prompt.messages), answers.found_by(run.calls.values())
        pieces = await asyncio.to_thread(reading.excerpt, question, found)
        if not asks_for_arithmetic(question, pieces):
            return AIMessage(await reading.quote(self, run, question, pieces))
        reply = await super().ask(run, reading.calculating(question, pieces))
        return calling(("calc", {"expression": reply.text.strip()}))

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        reviewed = await super().conclude(run, messages, answer)
        return self._cited(run, messages, reviewed.answer, reviewed.unverified)

    def _cited(self, run: Run, messages: Messages, answer: str, unverified: list[str]) -> Ending:
        question, calls = _question(messages), list(run.calls.values())
        found = answers.found_by(calls)
        is_empty = calls and not found and not any(map(answers.value_of, calls))
        if not self.model.profile.needs_grounding:
            if is_empty and any(call.tool == "lookup" for call in calls):
                return answers.ending(NO_ANSWER, None, [])
            value = answers.value_in(answer, question, calls)
            ending = answers.ending(answer, value, answers.supporting(answer, calls))
            return ending.model_copy(update={"unverified": unverified})
        # Code wrote the answer, or the model could only copy it, so nothing in it is unbacked.
        if any(call.state != "done" for call in calls):
            return answers.ending(answer, None, [])
        is_formula = run.state(DocsState).formula
        if calls[-1].tool == "calc":
            cited = found if is_formula else answers.supporting(answer, calls)
            return answers.ending(answer, answers.value_of(calls[-1]), cited)
        return (
            answers.ending(answer, answer, found)
            if is_formula
            else answers.quoted(answer, question, found)
        )


def _question(messages: Messages) -> str:
    return messages[request_index(messages)].text.strip()


def _follow(formula: Formula, calls: list[Call]) -> AIMessage:
    """Look up a formula's numbers, then calculate, then answer."""
    if formula.queries and not calls:
        lookups = [("lookup", {"query": query, "want": "number"}) for query in formula.queries]
        return calling(*lookups, thought=f"I need to look up: {'; '.join(formula.queries)}")
    if calls and calls[-1].tool == "calc":
        return AIMessage(answers.worked(calls[-1], formula.unit))
    values = [answers.value_of(call) or "" for call in calls]
    if not formula.calculates:
        return AIMessage(formula.answer(values))
    expression = formula.expression(values)
    return calling(("calc", {"expression": expression}), thought="I have the numbers that I need.")
