"""The docs agent's turns. For a small model, code looks things up first and chooses the formula."""

import asyncio
import functools
import re
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage

from loopcap.agents.docs import answers, reading
from loopcap.agents.docs.excerpts import best_sentences, is_about
from loopcap.agents.docs.formulas import Formula, asks_for_arithmetic, formula_for
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.picking import find_facts
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.tools import NOTHING
from loopcap.graphs.loop import Loop, Messages, calling
from loopcap.models.caller import Prompt
from loopcap.notes import request_index
from loopcap.outcome import Ending
from loopcap.run import Run
from loopcap.store.records import Call

NO_ANSWER = f"{NOTHING} that question."


@dataclass
class DocsLoop(Loop):
    retriever: Retriever = field(kw_only=True)

    async def decide(self, run: Run, messages: Messages) -> AIMessage | None:
        if not self.caller.small:
            return None
        question, calls = _question(messages), list(run.calls.values())
        if not calls:
            find = functools.cache(functools.partial(find_facts, self.retriever))
            run.progress.memo["formula"] = await asyncio.to_thread(formula_for, question, find)
        if failed := next((call for call in calls if call.state != "done"), None):
            return AIMessage(failed.result.removeprefix("Error: ") or NO_ANSWER)
        if formula := _formula(run):
            return _follow(formula, calls)
        if not calls:
            return calling(("lookup", {"query": question}), thought="I will search the documents.")
        if calls[-1].tool == "calc":
            return AIMessage(_worked(calls[-1], "%" * bool(re.search("%|percent", question))))
        return None if is_about(question, answers.found_by(calls)) else AIMessage(NO_ANSWER)

    async def ask(self, run: Run, prompt: Prompt) -> AIMessage:
        if not self.caller.small:
            return await super().ask(run, prompt)
        question, found = _question(prompt.messages), answers.found_by(run.calls.values())
        pieces = reading.excerpt(question, found)
        if asks_for_arithmetic(question, pieces):
            reply = await super().ask(run, reading.calculating(question, pieces))
            asked = calling(("calc", {"expression": reply.text.strip()}))
            return reply.model_copy(update={"content": "", "tool_calls": asked.tool_calls})
        reply = await super().ask(run, reading.quoting(question, pieces))
        return AIMessage(NO_ANSWER) if reply.text.strip() in ("", reading.NOT_STATED) else reply

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        question = _question(messages)
        calls = [call for call in run.calls.values() if call.tool in ("lookup", "calc")]
        found = answers.found_by(calls)
        value: str | None
        cited: list[Passage] = []
        if answer == NO_ANSWER or (calls and not found and not any(map(answers.value_of, calls))):
            answer, value = answer if self.caller.small else NO_ANSWER, None
        elif not self.caller.small:
            value, cited = (
                answers.value_in(answer, question, calls),
                answers.supporting(answer, calls),
            )
        elif any(call.state != "done" for call in calls):
            value = None
        elif calls[-1].tool == "calc":
            value = answers.value_of(calls[-1])
            cited = found if _formula(run) else answers.supporting(answer, calls)
        elif _formula(run):
            value, cited = answer, found
        else:
            pieces = best_sentences(question, found)
            value, cited = answer, [p for p in pieces if answer in " ".join(p.text.split())][:1]
        # The 100 of a percentage, in working that code wrote, is not a claim.
        claim = answer.partition(" (")[0] if _formula(run) else answer
        return Ending(
            status="answered",
            answer=answers.with_sources(answer, cited),
            output=answers.output(value, cited),
            unverified=self.unverified(run, messages, claim),
        )


def _question(messages: Messages) -> str:
    return messages[request_index(messages)].text.strip()


def _formula(run: Run) -> Formula | None:
    saved = run.progress.memo.get("formula")
    return Formula(*saved) if saved else None


def _follow(formula: Formula, calls: list[Call]) -> AIMessage:
    """Look up a formula's numbers, then calculate, then answer."""
    if formula.queries and not calls:
        lookups = [("lookup", {"query": query, "want": "number"}) for query in formula.queries]
        return calling(*lookups, thought=f"I need to look up: {'; '.join(formula.queries)}")
    if calls and calls[-1].tool == "calc":
        return AIMessage(_worked(calls[-1], formula.unit))
    values = [answers.value_of(call) or "" for call in calls]
    if answer := formula.answer(values):
        return AIMessage(answer)
    expression = formula.expression(values)
    return calling(("calc", {"expression": expression}), thought="I have the numbers that I need.")


def _worked(call: Call, unit: str) -> str:
    result = answers.rounded(answers.value_of(call) or "")
    return f"{result}{unit if unit == '%' else f' {unit}'.rstrip()} ({call.args['expression']})"
