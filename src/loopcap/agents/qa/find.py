"""The query as the agent's tool: the choices that it offers, and what it says."""

import asyncio
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.filters import MOMENTS, Order, Query, Show
from loopcap.agents.qa.names import is_everyday
from loopcap.agents.qa.query import answer
from loopcap.agents.qa.render import answer_heading, figures, filters_applied
from loopcap.errors import ToolError, UsageError
from loopcap.hooks import Handler, ModelRequest, RunContext, ToolCall
from loopcap.notes import is_request
from loopcap.text import brief

FIND = "find_tests"
_MAX_CHOICES = 60
_NAMED = ("test", "branch", "env", "suite", "error")


def query_tool(facts: Callable[[], Facts]) -> Callable[..., str]:
    def find_tests(
        show: Show = "all",
        order: Order = "urgency",
        test: str = "",
        branch: str = "",
        env: str = "",
        suite: str = "",
        error: Annotated[str, Field(description="Text in the error message.")] = "",
        since: Annotated[str, Field(description=MOMENTS)] = "",
        until: str = "",
        limit: Annotated[int, Field(ge=1, le=50)] = 8,
        other: Annotated[str, Field(description="A condition that fits no other argument.")] = "",
    ) -> str:
        """Filter and rank tests. Give only the filters that the user asked for.

        `failing` means in the latest run, and `failed` in any run.
        """
        known = facts()
        assert known.source
        query = Query(show, order, branch, env, suite, error, since, until, test)
        try:
            found = answer(query, known.source, known.triage)
        except UsageError as refusal:
            raise ToolError(str(refusal)) from None
        rows = found.rows[:limit]
        listed = "; ".join(f"{known.names.short(row.test)} ({figures(row)})" for row in rows)
        more = f"; and {len(found.rows) - limit:,} more" if len(found.rows) > limit else ""
        head = f"{answer_heading(found)}{listed and ': '}{listed}{more}. {filters_applied(found)}"
        return head + (f" Not applied: {brief(other, 200).rstrip('.')}." if other else "")

    return find_tests


@dataclass
class RealFilters:
    """A hook that offers the history's own values, and applies only filters that the user gave."""

    facts: Callable[[], Facts]
    is_default = True  # It comes with the agent, so stored options still rebuild that.

    async def wrap_model_call(
        self, _ctx: RunContext, request: ModelRequest, call_next: Handler
    ) -> Any:
        tools = await asyncio.to_thread(
            lambda: [with_choices(offer, self.facts()) for offer in request.tools]
        )
        return await call_next(replace(request, tools=tools))

    async def wrap_tool_call(self, ctx: RunContext, call: ToolCall, call_next: Handler) -> Any:
        if call.tool == FIND:
            said = " ".join(message.text for message in ctx.messages if is_request(message))
            call = replace(call, args=only_given(call.args, said))
        return await call_next(call)


def with_choices(offer: dict[str, Any], facts: Facts) -> dict[str, Any]:
    """Return a tool's offer with the history's present values as its choices."""
    if offer["function"]["name"] != FIND:
        return offer
    offer = deepcopy(offer)
    for name, values in facts.choices.items():
        if 0 < len(values) <= _MAX_CHOICES:
            offer["function"]["parameters"]["properties"][name]["enum"] = ["", *values]
    return offer


def only_given(args: Mapping[str, Any], said: str) -> dict[str, Any]:
    """Drop the filters that a model made up, and name them. `said` is all that the user wrote."""
    words = _words(said)
    given = {name: str(args[name]) for name in (*_NAMED, "since", "until") if args.get(name)}
    sources = {name: _sources(given[name], words) for name in _NAMED if name in given}
    # A time can be put in any words, but in some: there must be one that nothing else explains.
    spare = words.difference(*sources.values())
    has_time = any(not is_everyday(word) for word in spare)
    made_up = [name for name in given if not sources.get(name, has_time)]
    kept = {name: value for name, value in args.items() if name not in made_up}
    if not _sources(str(kept.get("other", "")), words):
        kept.pop("other", None)
    if made_up:
        dropped = ", ".join(f"{name} {given[name]}" for name in made_up)
        notes = (kept.get("other"), f"{dropped}, which the question does not give")
        kept["other"] = "; ".join(filter(None, notes))
    return kept


def _sources(value: str, words: set[str]) -> set[str]:
    """Return the user's words that a value could come from, such as mac for macos-14."""
    parts = _words(value)
    parts = {part for part in parts if not is_everyday(part)} or parts
    return {word for word in words for part in parts if _is_akin(word, part)}


def _is_akin(word: str, part: str) -> bool:
    shorter, longer = sorted((word, part), key=len)
    return word == part or (len(shorter) >= 3 and shorter in longer and not is_everyday(word))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", text.casefold()))
