"""Whether a step's condition holds. Code decides, and the model only reads what code cannot."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.messages import HumanMessage

from loopcap.evidence import unverified
from loopcap.expressions.evaluator import compared
from loopcap.graphs.loop import Loop
from loopcap.graphs.planner import prompts
from loopcap.graphs.planner.expressions import StepEvaluator
from loopcap.graphs.planner.progress import PlanProgress, results_in
from loopcap.graphs.planner.references import SkippedError
from loopcap.hooks import ModelRequest
from loopcap.models.replies import text_of
from loopcap.runtime.run import Run
from loopcap.text import brief

T = TypeVar("T")


class _UnjudgedError(Exception):
    """The model has yet to be asked this."""


async def evaluated(loop: Loop, run: Run, work: Callable[[StepEvaluator], T]) -> T:
    """Work out an expression. The model's word is kept, so an `if` and its `else` agree."""
    judged = run.state(PlanProgress).judged

    def judge(test: str, facts: dict[str, Any]) -> bool:
        known = (f"{name} = {json.dumps(v, ensure_ascii=False)}" for name, v in facts.items())
        question = f"Facts: {brief('; '.join(known), 4000)}\nCondition: {test}"
        if question not in judged:
            raise _UnjudgedError(question)
        if judged[question] == "unknown":
            raise SkippedError(f"the results do not tell whether {test}")
        return judged[question] == "yes"

    def is_term(word: str) -> bool:
        quoted = json.dumps(word, ensure_ascii=False).casefold()
        calls = [call for call in run.calls.values() if call.state == "done"]
        tools = (loop.tools[name] for name in {call.tool for call in calls} & loop.tools.keys())
        texts = [*(call.result for call in calls), *map(prompts.signature, tools)]
        return any(quoted in text.casefold() for text in texts)

    while True:
        try:
            return work(StepEvaluator(results_in(run), judge, is_term))
        except _UnjudgedError as asked:
            judged[str(asked)] = await _judgement(loop, run, str(asked))


async def _judgement(loop: Loop, run: Run, question: str) -> str:
    request = ModelRequest(prompts.JUDGE, [HumanMessage(question)])
    filled, _, word = text_of(await loop.ask_model(run, request)).rpartition("->")
    if (verdict := compared(filled.strip())) is not None:
        return "unknown" if unverified(filled, [question]) else "yes" if verdict else "no"
    word = word.strip(" .*`").lower()
    return word if word in ("yes", "no") else "unknown"
