"""What the agent's tools say. The first line of each can stand as an answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from loopcap.agents.qa.causes import headline
from loopcap.agents.qa.filters import suite_of
from loopcap.agents.qa.load import EMPTY, Source
from loopcap.agents.qa.names import Names
from loopcap.agents.qa.render import summary
from loopcap.agents.qa.rules import traits
from loopcap.agents.qa.triage import Finding, Triage, interval
from loopcap.errors import ToolError
from loopcap.text import brief, count

Kind = Literal["all", "flaky", "broken", "failing"]

MAX_TESTS = 3
_LISTED = 20
_WORDS = {"p": "pass", "f": "fail", "r": "pass on retry", "s": "skip"}


class Facts:
    def __init__(self, triage: Triage, source: Source | None = None) -> None:
        self.triage, self.source = triage, source
        self.findings: dict[str, list[Finding]] = defaultdict(list)
        for finding in triage.findings:
            self.findings[finding.test].append(finding)
        self.names = Names(self.findings)

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        """The values that each filter can take. A trait that environments share is one too."""
        envs = sorted(filter(None, self.triage.history.results))
        shared = Counter(trait for env in envs for trait in set(traits(env)))
        envs += sorted(
            t for t, number in shared.items() if 1 < number < len(envs) and t not in envs
        )
        suites = sorted({suite_of(test) for test in self.findings} - {""})
        groups = {re.sub(r"(\.|/| > |::)[^./>:]*$", "", suite) for suite in suites}
        suites += sorted(groups.difference(suites)) if len(groups) > 1 else []
        return {"branch": self.triage.history.branches, "env": envs, "suite": suites}

    def meant(self, name: str) -> list[str]:
        """The tests that a name means. Of many, the few that have failed."""
        tests = self.names.match(name).tests
        failed = [test for test in tests if self.has_failed(test)]
        return failed if len(tests) > MAX_TESTS >= len(failed) > 0 else tests

    def has_failed(self, test: str) -> bool:
        return any(finding.failures for finding in self.findings[test])

    def history(self, name: str) -> str:
        tests = self._resolve(name)
        lines = [" ".join(map(self.conclusion, tests))]
        if self.names.match(name).is_guess:
            lines.append(f"No test is called {brief(name, 80)}; this is the closest name.")
        for finding in (f for test in tests for f in self.findings[test][:_LISTED]):
            low, high = interval(finding.failures, finding.runs)
            lines.append(
                f"{_titled(finding.test, finding.env)}: {finding.verdict}; failed "
                f"{finding.failures} of {finding.runs} (95% interval {low:.0%} to {high:.0%}); "
                f"oldest first: {', '.join(_WORDS[mark] for mark in finding.history[-12:])}."
            )
        return "\n".join(lines)

    def last_error(self, name: str) -> str:
        heads, details = [], []
        for test in self._resolve(name):
            short = self.names.short(test)
            if message := next((f.message for f in self.findings[test] if f.message), ""):
                heads.append(f"The last error of {short} was: {self.error(test)}")
                details += [message] if message != self.error(test) else []
            elif self.has_failed(test):
                heads.append(f"{short} failed without an error message.")
            else:
                heads.append(f"{short} has no recent failure.")
        return "\n".join([" ".join(heads), *details])

    def error(self, test: str) -> str:
        return brief(headline(next((f.message for f in self.findings[test] if f.message), "")), 130)

    def listed(self, kind: Kind) -> list[Finding]:
        """The findings of a kind, one for each test."""
        chosen = {
            "all": lambda f: f.failures and f.verdict in ("broken", "unsure", "flaky"),
            "failing": lambda f: f.history.rstrip("s").endswith("f"),
        }.get(kind, lambda f: f.verdict == kind)
        first: dict[str, Finding] = {}
        for finding in filter(chosen, self.triage.findings):
            first.setdefault(finding.test, finding)
        return list(first.values())

    def problems(self, kind: Kind) -> str:
        if not self.findings:
            raise ToolError(EMPTY)
        found = self.listed(kind)
        groups: dict[str, list[str]] = defaultdict(list)
        for finding in found:
            groups[finding.verdict].append(self.names.short(finding.test))
        head = " ".join(_group(verdict, names) for verdict, names in groups.items())
        lines = [head or f"No test is {'failing or flaky' if kind == 'all' else kind}."]
        if len(found) <= MAX_TESTS and found:
            lines = [" ".join(self.conclusion(finding.test) for finding in found)]
        lines += [f"{_titled(f.test, f.env)}: {f.verdict}. {f.reason}" for f in found[:_LISTED]]
        lines += [f"Shared cause of {len(c.findings)}: {c.message}" for c in self.triage.causes[:3]]
        return "\n".join([*lines, f"In all: {summary(self.triage)}"])

    def conclusion(self, test: str) -> str:
        return " ".join(f"{verdict}: {reason}" for verdict, reason in self.verdicts(test))

    def verdicts(self, test: str) -> Iterator[tuple[str, str]]:
        """Each verdict that the test has in some environment, as a clause, and its reason."""
        groups: dict[str, list[Finding]] = defaultdict(list)
        for finding in self.findings[test]:
            groups[finding.verdict].append(finding)
        for verdict, (first, *others) in groups.items():
            envs = brief(", ".join(f.env or "no named environment" for f in (first, *others)), 80)
            where = f" in {envs}" if len(groups) > 1 else ""
            subject = "The verdict on " if verdict == "unsure" else ""
            yield f"{subject}{self.names.short(test)} is {verdict}{where}", _as_clause(first)

    def _resolve(self, name: str) -> list[str]:
        if not self.findings:
            raise ToolError(EMPTY)
        tests, asked = self.meant(name), brief(name, 80)
        if len(tests) > MAX_TESTS:
            some = ", ".join(map(self.names.short, tests[:5]))
            raise ToolError(f"{len(tests)} tests match {asked}, such as {some}. Which do you mean?")
        if not tests:
            close = " or ".join(map(self.names.short, self.names.match(name).suggestions))
            advice = f"Did you mean {close}?" if close else "Ask which tests are failing or flaky."
            raise ToolError(f"No test is called {asked}. {advice}")
        return tests


def _as_clause(finding: Finding) -> str:
    reason = finding.reason[0].lower() + finding.reason[1:]
    if finding.verdict == "flaky" and finding.runs > 1 and "isolated" not in reason:
        first, stop, rest = f"{reason} ".partition(". ")
        tally = f"with {count(finding.failures, 'failure')} in {finding.runs} runs"
        reason = f"{first}, {tally}{stop}{rest}".rstrip()
    subjects = {"in": "", "no": "it had ", "skipped": "it was "}
    return subjects.get(reason.partition(" ")[0], "it ") + reason


def _titled(test: str, env: str) -> str:
    return f"{test} in {env}" if env else test


def _group(verdict: str, names: list[str]) -> str:
    state = "failed too few times to tell" if verdict == "unsure" else verdict
    verb = "" if verdict == "unsure" else "is " if len(names) == 1 else "are "
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return f"{count(len(names), 'test')} {verb}{state}: {', '.join(names[:8])}{more}."
