"""The hook that divides the work: the model reads the question, and code gives the answer."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from loopcap import ModelRequest, RunContext, ToolCall
from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.filters import is_akin, pieces
from loopcap.agents.qa.forms import lacks_its_tests, queries
from loopcap.agents.qa.names import words_of
from loopcap.agents.qa.questions import short_request
from loopcap.agents.qa.tools import FIND, NAMES
from loopcap.agents.replies import calling

CANNOT_TELL = (
    "I can't tell that from the test results. Ask about a test, or which tests are flaky, "
    "broken, failing, slow or changed, by branch, environment, suite, error or time."
)
_MAX_CHOICES = 60


@dataclass
class AnswerFromFacts:
    facts: Callable[[], Facts]
    is_default = True  # It comes with the agent, so stored options still rebuild that.

    async def wrap_model_call(self, ctx: RunContext, request: ModelRequest, call_next: Any) -> Any:
        facts = await asyncio.to_thread(self.facts)
        is_ours = all(offer["function"]["name"] in NAMES for offer in request.tools)
        if not (ctx.profile.needs_grounding and is_ours):
            offers = await asyncio.to_thread(lambda: [_offer(o, facts) for o in request.tools])
            return await call_next(replace(request, tools=offers, streams=False))
        if ctx.evidence:
            return _results(ctx)
        for names_tests in (True, False):
            reply = await call_next(short_request(ctx.conversation, names_tests=names_tests))
            if reply.tool_calls:
                return reply
            asked = await asyncio.to_thread(queries, reply.text, ctx.conversation, facts)
            if not lacks_its_tests(asked):
                break
        return calling(((FIND, args) for args in asked), "" if asked else CANNOT_TELL)

    async def wrap_tool_call(self, ctx: RunContext, call: ToolCall, call_next: Any) -> Any:
        if call.tool == FIND:
            call = replace(call, args=only_given(call.args, ctx.conversation))
        return await call_next(call)

    async def review_answer(self, ctx: RunContext, answer: str) -> str:
        """Show the results as they are. The model's words matter only if another tool ran."""
        if all(call.tool in NAMES for call in ctx.evidence):
            return _results(ctx) or CANNOT_TELL
        return f"{_results(ctx)}\n\n{answer}".strip()


def _results(ctx: RunContext) -> str:
    ours = (call for call in ctx.evidence if call.tool in NAMES)
    lines = [call.result.removeprefix("Error: ") for call in ours]
    question = ctx.conversation[-1]
    turn = takewhile(lambda message: message is not question, reversed(ctx.messages))
    if left := sum(m.response_metadata.get("code") == "budget" for m in turn):
        lines.append(
            f"The budget left no room for {left} more {'query' if left == 1 else 'queries'}."
        )
    return "\n".join(dict.fromkeys(lines))


def _offer(offer: dict[str, Any], facts: Facts) -> dict[str, Any]:
    """Return a tool's offer with the history's present values as its choices."""
    if offer["function"]["name"] != FIND:
        return offer
    offer = deepcopy(offer)
    for name, values in facts.choices.items():
        if 0 < len(values) <= _MAX_CHOICES:
            offer["function"]["parameters"]["properties"][name]["enum"] = ["", *values]
    return offer


def only_given(args: Mapping[str, Any], conversation: Sequence[BaseMessage]) -> dict[str, Any]:
    """Drop each filter that does not come from the conversation, and name it under `other`."""
    asked = " ".join(message.text for message in conversation if message.type == "human")
    words = {*pieces(asked), *pieces(words_of(asked))}
    # A test may also be one that an answer has named.
    shown = words.union(*(pieces(words_of(message.text)) for message in conversation))

    def is_said(key: str, among: set[str] = words) -> bool:
        value = str(args.get(key) or "")
        parts = {*pieces(value), *pieces(words_of(value))}
        # What most names and questions hold is no sign that this one was meant.
        parts = parts - {"test", "tests", "error"} or parts
        return any(
            p == w or (min(len(p), len(w)) > 2 and is_akin(p, w)) for p in parts for w in among
        )

    def is_quoted(key: str) -> bool:
        parts = pieces(str(args.get(key) or ""))
        return bool(parts) and words.issuperset(parts)

    def has_day(key: str) -> bool:
        """Whether it is a date whose day the user gave, as in "5 March"."""
        day = re.fullmatch(r"(?:\d{4}-)?\d\d-0?(\d\d?)", str(args.get(key) or ""))
        return bool(day and day[1] in words)

    given = {key: is_said(key) for key in ("branch", "env", "suite", "error", "exclude")}
    given |= {
        key: is_quoted("when") or is_quoted(key) or has_day(key) for key in ("since", "until")
    }
    given["test"] = is_said("test", shown)
    made_up = [key for key, found in given.items() if args.get(key) and not found]
    stray = [] if is_quoted("when") else ["when"]
    stray += [] if is_said("other") else ["other"]
    kept = {key: value for key, value in args.items() if key not in (*made_up, *stray)}
    if made_up:
        dropped = ", ".join(f"{key} {args[key]}" for key in made_up)
        notes = (kept.get("other"), f"{dropped}, which the question does not give")
        kept["other"] = "; ".join(map(str, filter(None, notes)))
    return kept
