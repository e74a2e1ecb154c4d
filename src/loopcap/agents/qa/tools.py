"""The agent's tools. Each is a query, and its result can stand as the answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from loopcap import ToolError
from loopcap.agents.qa.answers import FEW, written
from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.filters import MOMENTS, Order, Query, Show
from loopcap.agents.qa.query import Answer, Group, answer
from loopcap.errors import UsageError
from loopcap.text import brief

FIND = "find_tests"
NAMES = ("get_test_history", "get_last_error", "list_problem_tests", FIND)
_LISTED = 10


@dataclass
class Tools:
    facts: Callable[[], Facts]

    def get_test_history(self, test: str) -> str:
        """Say whether a test is flaky, broken, fixed or stable, and why."""
        return self.find_tests(test=test)

    def get_last_error(self, test: str) -> str:
        """Give the message of a test's last failure."""
        rows, names = self._answer(Query(test=test)).rows, self.facts().names
        return "\n".join(
            f"The last error of {names.short(row.test)} was: {row.message or 'not recorded.'}"
            if row.failed
            else f"{names.short(row.test)} has not failed."
            for row in rows[:_LISTED]
        )

    def list_problem_tests(self, kind: Literal["all", "flaky", "broken", "failing"] = "all") -> str:
        """List the failing and flaky tests, most urgent first."""
        return self.find_tests("problems" if kind == "all" else kind, limit=20)

    def find_tests(
        self,
        show: Show = "all",
        order: Order = "urgency",
        test: str = "",
        branch: str = "",
        env: str = "",
        suite: str = "",
        exclude: Annotated[str, Field(description="An environment, suite or test.")] = "",
        error: Annotated[str, Field(description="Text in the message, or a|b for either.")] = "",
        when: Annotated[str, Field(description="The user's own words for since and until.")] = "",
        since: Annotated[str, Field(description=MOMENTS)] = "",
        until: str = "",
        by: Annotated[Group | None, Field(description="Count the failures by this.")] = None,
        limit: Annotated[int, Field(ge=1, le=50)] = _LISTED,
        other: Annotated[str, Field(description="A condition that fits no other argument.")] = "",
    ) -> str:
        """Filter and rank tests. Give only the filters that the user asked for.

        `failing` means in the latest run, and `failed` in any run.
        """
        query = Query(show, order, branch, env, suite, error, since, until, test, exclude)
        names = self.facts().names
        if test and len(names.match(test).tests) <= FEW:  # "No test is flaky" would not answer it.
            query = replace(query, show="all", order=order if query.is_timed else "urgency")
        left = "; ".join(filter(None, (other, "" if since or until else when)))
        warning = f"Not applied: {brief(left, 200)}. Without that:\n" if left else ""
        return warning + written(self._answer(query), names, limit, by)

    def _answer(self, query: Query) -> Answer:
        facts = self.facts()
        try:
            return answer(query, facts.source, facts.triage)
        except UsageError as refusal:
            raise ToolError(str(refusal)) from None
