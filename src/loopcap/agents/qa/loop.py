"""What code decides for the QA agent: the obvious calls, and whether an answer may be shown."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage

from loopcap.agents.qa import review
from loopcap.agents.qa.facts import MAX_TESTS, Facts
from loopcap.agents.qa.find import FIND
from loopcap.agents.qa.questions import ERROR, HISTORY, LIST, named_tests, obvious_calls
from loopcap.agents.qa.wording import wording_prompt
from loopcap.events import Notice
from loopcap.graphs.loop import Loop
from loopcap.graphs.transcript import Messages, calling
from loopcap.hooks import ModelRequest
from loopcap.models import replies
from loopcap.notes import request_index
from loopcap.outcome import Ending
from loopcap.runtime.run import Run
from loopcap.store.records import Call

_REPLACED = "The model's answer did not fit the facts, so code wrote this one."
_OVERVIEW = "I answer from your test results. {} Name a test to hear more."


@dataclass
class QaLoop(Loop):
    facts: Callable[[], Facts] = field(kw_only=True)

    async def decide(self, run: Run, messages: Messages) -> AIMessage | None:
        if not self.model.profile.needs_grounding:
            return None
        facts = await asyncio.to_thread(self.facts)
        if not run.calls:
            question, earlier = _question(messages), _last_names(messages)
            calls = await asyncio.to_thread(obvious_calls, question, earlier, facts)
            return calling(*calls[: run.budget.tool_calls]) if calls else None
        # A long list, or a question back, needs no wording.
        is_plain = not 0 < len(_looked_up(run, facts)) <= MAX_TESTS
        is_plain |= any(call.tool == FIND for call in _ran(run))
        if _ran(run) and (is_plain or any(call.state == "failed" for call in _ran(run))):
            return AIMessage(_conclusions(run))
        return None

    async def ask(self, run: Run, prompt: ModelRequest) -> AIMessage:
        if not (self.model.profile.needs_grounding and _ran(run)):
            return await super().ask(run, prompt)
        facts = await asyncio.to_thread(self.facts)
        wording = wording_prompt(_question(prompt.messages), _looked_up(run, facts), facts)
        reply = await super().ask(run, wording)
        # Asking again would give the same reply, so one that is cut off gives way to code's.
        return AIMessage(_conclusions(run)) if replies.mistake_in(reply, ()) else reply

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        facts, question = await asyncio.to_thread(self.facts), _question(messages)
        asked_about = await asyncio.to_thread(named_tests, question, facts)
        subjects = list(dict.fromkeys([*asked_about, *_looked_up(run, facts)]))
        ending = await super().conclude(run, messages, answer)
        if answer == _conclusions(run):
            return ending
        if (
            self.model.profile.needs_grounding and not run.calls
        ):  # With nothing looked up, it can only invent.
            return Ending(status="answered", answer=_OVERVIEW.format(_overview(facts)))
        is_wrong = await asyncio.to_thread(review.contradicts, answer, question, subjects, facts)
        if is_wrong or (self.model.profile.needs_grounding and subjects and ending.unverified):
            run.emit(Notice(text=_REPLACED))
            said = _conclusions(run) if set(asked_about) <= set(_looked_up(run, facts)) else ""
            said = said or " ".join(map(facts.conclusion, subjects[:MAX_TESTS]))
            return Ending(status="answered", answer=said or _overview(facts))
        return ending


def _overview(facts: Facts) -> str:
    return facts.problems("all").partition("\n")[0]


def _last_names(messages: Messages) -> list[str]:
    turns = (message.tool_calls for message in reversed(messages) if isinstance(message, AIMessage))
    calls = next(filter(None, turns), [])
    return list(
        dict.fromkeys(str(call["args"]["test"]) for call in calls if "test" in call["args"])
    )


def _looked_up(run: Run, facts: Facts) -> list[str]:
    tests: list[str] = []
    for call in run.calls.values():
        if call.state == "done" and call.tool in (HISTORY, ERROR):
            tests += facts.meant(str(call.args["test"]))
        elif call.state == "done" and call.tool == LIST:
            tests += [finding.test for finding in facts.listed(call.args.get("kind", "all"))[:20]]
    return list(dict.fromkeys(tests))


def _ran(run: Run) -> list[Call]:
    ours = (call for call in run.calls.values() if call.tool in (HISTORY, ERROR, LIST, FIND))
    return [call for call in ours if call.state in ("done", "failed")]


def _conclusions(run: Run) -> str:
    lines = (call.result.partition("\n")[0].removeprefix("Error: ") for call in _ran(run))
    return " ".join(
        line if line.endswith((".", "?")) else f"{line}." for line in dict.fromkeys(lines)
    )


def _question(messages: Messages) -> str:
    return messages[request_index(messages)].text
