"""What code decides for the QA agent: the obvious calls, and whether an answer may be shown."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.agents.qa import review
from loopcap.agents.qa.facts import MAX_TESTS, Facts, Kind
from loopcap.agents.qa.wording import wording_prompt
from loopcap.events import Notice
from loopcap.graphs.loop import Loop, Messages, calling
from loopcap.models import replies
from loopcap.models.caller import Prompt
from loopcap.notes import request_index
from loopcap.outcome import Ending
from loopcap.run import Run
from loopcap.store.records import Call

_HISTORY, _ERROR, _LIST = "get_test_history", "get_last_error", "list_problem_tests"
_KINDS: dict[Kind, str] = {
    "flaky": r"flak|intermitt",
    "broken": r"broke|regress",
    "failing": r"fail|\bred\b",
}
_OF_ALL = re.compile(
    r"\b(which|list|any(thing)?|how many|all|everything|overview|summar\w+|worst|most|first"
    r"|tests|suite|build|ci|flakes|flakiest|failures|what('s| is) (flaky|broken|failing|wrong))\b"
)
_OF_THE_SAME = re.compile(r"\b(it|its|that|this|they|them|why|error)\b")


@dataclass
class QaLoop(Loop):
    facts: Callable[[], Facts] = field(kw_only=True)

    async def decide(self, run: Run, messages: Messages) -> AIMessage | None:
        if not self.caller.small:
            return None
        facts = await asyncio.to_thread(self.facts)
        if not run.calls:
            calls = await asyncio.to_thread(_obvious_calls, messages, facts)
            return calling(*calls[: run.budget.tool_calls]) if calls else None
        # A long list, or a question back, needs no wording.
        is_plain = not 0 < len(_looked_up(run, facts)) <= MAX_TESTS
        if _ran(run) and (is_plain or any(call.state == "failed" for call in _ran(run))):
            return AIMessage(_conclusions(run))
        return None

    async def ask(self, run: Run, prompt: Prompt) -> AIMessage:
        if not (self.caller.small and _ran(run)):
            return await super().ask(run, prompt)
        facts = await asyncio.to_thread(self.facts)
        wording = wording_prompt(_question(prompt.messages), _looked_up(run, facts), facts)
        reply = await super().ask(run, wording)
        # Asking again would give the same reply, so one that is cut off gives way to code's.
        return AIMessage(_conclusions(run)) if replies.mistake_in(reply, ()) else reply

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        facts, question = await asyncio.to_thread(self.facts), _question(messages)
        asked_about = await asyncio.to_thread(_named_tests, question, facts)
        subjects = list(dict.fromkeys([*asked_about, *_looked_up(run, facts)]))
        ending = await super().conclude(run, messages, answer)
        if answer == _conclusions(run):
            return ending
        is_wrong = await asyncio.to_thread(review.contradicts, answer, question, subjects, facts)
        if is_wrong or (self.caller.small and subjects and ending.unverified):
            run.emit(
                Notice(text="The model's answer did not fit the facts, so code wrote this one.")
            )
            said = _conclusions(run) if set(asked_about) <= set(_looked_up(run, facts)) else ""
            said = said or " ".join(map(facts.conclusion, subjects[:MAX_TESTS]))
            return Ending(
                status="answered", answer=said or facts.problems("all").partition("\n")[0]
            )
        return ending


def _obvious_calls(messages: Messages, facts: Facts) -> list[tuple[str, dict[str, Any]]]:
    question = _question(messages).lower()
    if not facts.findings:
        return [(_LIST, {})]
    names = _names_in(_question(messages), facts)
    if not names and _OF_ALL.search(question):
        kinds = [kind for kind, words in _KINDS.items() if re.search(words, question)]
        return [(_LIST, {"kind": kinds[0] if len(kinds) == 1 else "all"})]
    if not names and _OF_THE_SAME.search(question):
        earlier = (m.tool_calls for m in reversed(messages) if isinstance(m, AIMessage))
        calls = next(filter(None, earlier), [])
        names = list(dict.fromkeys(str(c["args"]["test"]) for c in calls if "test" in c["args"]))
    failed = [
        n
        for n in names
        if len(tests := facts.meant(n)) <= MAX_TESTS and any(map(facts.has_failed, tests))
    ]
    return [(_HISTORY, {"test": name}) for name in names] + [(_ERROR, {"test": n}) for n in failed]


def _names_in(question: str, facts: Facts) -> list[str]:
    """Plain words count as a name only if the question names nothing more clearly."""
    mentions = facts.names.mentions(question)[:20]
    names = [mention.text for mention in mentions if mention.is_certain]
    if not any(map(facts.meant, names)) and not _OF_ALL.search(question.lower()):
        names += [m.text for m in mentions if not m.is_certain and facts.meant(m.text)]
    return names[:8]


def _named_tests(question: str, facts: Facts) -> list[str]:
    groups = map(facts.meant, _names_in(question, facts))
    return [test for tests in groups if len(tests) <= MAX_TESTS for test in tests]


def _looked_up(run: Run, facts: Facts) -> list[str]:
    tests: list[str] = []
    for call in run.calls.values():
        if call.state == "done" and call.tool in (_HISTORY, _ERROR):
            tests += facts.meant(str(call.args["test"]))
        elif call.state == "done" and call.tool == _LIST:
            tests += [finding.test for finding in facts.listed(call.args.get("kind", "all"))[:20]]
    return list(dict.fromkeys(tests))


def _ran(run: Run) -> list[Call]:
    ours = (call for call in run.calls.values() if call.tool in (_HISTORY, _ERROR, _LIST))
    return [call for call in ours if call.state in ("done", "failed")]


def _conclusions(run: Run) -> str:
    lines = (call.result.partition("\n")[0].removeprefix("Error: ") for call in _ran(run))
    return " ".join(
        line if line.endswith((".", "?")) else f"{line}." for line in dict.fromkeys(lines)
    )


def _question(messages: Messages) -> str:
    return messages[request_index(messages)].text
