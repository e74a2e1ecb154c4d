"""Answering a query: the tests that its filters select, with their figures, in its order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal, NamedTuple

from loopcap.agents.qa import filters
from loopcap.agents.qa.causes import cause_of, headline
from loopcap.agents.qa.errors import same_kind
from loopcap.agents.qa.filters import FilterError, Order, Query
from loopcap.agents.qa.history import History
from loopcap.agents.qa.load import EMPTY, Source
from loopcap.agents.qa.results import FAILED, PASSED, RETRIED, SKIPPED
from loopcap.agents.qa.rules import Verdict
from loopcap.agents.qa.triage import Finding, Triage
from loopcap.errors import UsageError
from loopcap.text import brief

Group = Literal["env", "suite", "error"]
_STARTED, _NEW_AND_FAILING = "started failing", "new, and failing"
_QUICKLY_READ = 200_000  # results, at most


class Failure(NamedTuple):
    place: int  # Of its run.
    message: str


@dataclass(slots=True)
class Row:
    """One test, over the selected runs of the environments in which it fits the query."""

    test: str
    verdict: Verdict  # The most urgent.
    findings: list[Finding] = field(default_factory=list)
    runs: int = 0
    failed: list[Failure] = field(default_factory=list)
    change: str = ""
    milliseconds: list[int] = field(default_factory=list)

    @property
    def envs(self) -> list[str]:
        return [finding.env for finding in self.findings if finding.env]

    @property
    def failures(self) -> int:
        return len(self.failed)

    @property
    def message(self) -> str:
        return next((f.message for f in sorted(self.failed, reverse=True) if f.message), "")

    @property
    def seconds(self) -> float | None:
        return median(self.milliseconds) / 1000 if self.milliseconds else None

    def as_data(self) -> dict[str, Any]:
        names = ("test", "verdict", "envs", "runs", "failures", "seconds", "change", "message")
        return {name: getattr(self, name) for name in names}


@dataclass
class Answer:
    query: Query
    applied: dict[str, str]  # Each filter, and what it was taken to mean.
    runs: int
    tests: int  # That ran in those runs.
    rows: list[Row]
    history: History

    def first(self, limit: int) -> list[Row]:
        """Return the first rows, and a few that a ranking ties with the last of them."""
        key, rows = _ORDERS[self.query.order], self.rows[:limit]
        tied = (row for row in self.rows[limit : limit + 5] if key(row) == key(rows[-1]) != ())
        return [*rows, *tied]

    def failures_by(self, group: Group) -> list[tuple[str, int, int]]:
        """Return each group's name, its failures and how many tests had them, the most first."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        errors: dict[str, str] = {}
        for row in self.rows:
            for place, message in row.failed:
                env = self.history.runs[place].env
                error = errors.setdefault(cause_of(message), headline(message))
                name = {"env": env, "suite": filters.suite_of(row.test), "error": error}[group]
                counts[name][row.test] += 1
        found = ((name, tests.total(), len(tests)) for name, tests in counts.items())
        return sorted(found, key=lambda each: -each[1])


_ORDERS: dict[Order, Callable[[Row], tuple[float, ...]]] = {
    "urgency": lambda _: (),
    "failures": lambda row: (-row.failures,),
    "failure_rate": lambda row: (-row.failures / max(row.runs, 1), -row.runs),
    "slowest": lambda row: (-(row.seconds or 0),),
    "fastest": lambda row: (row.seconds or 0,),
}


def answer(query: Query, source: Source, triage: Triage | None = None) -> Answer:
    """Compute a query. `triage` is the source's own, if it is at hand."""
    # Durations take a second reading, so a named test gets them only from a small history.
    is_small = triage and len(triage.findings) * len(triage.history.runs) <= _QUICKLY_READ
    is_timed = query.is_timed or bool(query.test and is_small)
    if triage is None or is_timed or query.branch:
        history, triage = source.history(query.branch, timed=is_timed), None
    else:
        history = triage.history
    applied: dict[str, str] = {}
    if query.branch:
        applied["branch"] = filters.branch_named(query.branch, history)
        if applied["branch"] != query.branch:
            history = source.history(applied["branch"], timed=is_timed)
    if not history.runs:
        raise UsageError(" ".join(history.notes) or EMPTY)
    if query.env:
        applied["env"] = brief(", ".join(filters.envs_named(query.env, history)), 200)
    envs = filters.envs_named(query.env, history) if query.env else history.results.keys()
    if query.is_timed and not any(history.durations):
        raise FilterError("order", query.order, "the history has no durations")
    tests = {test for env in history.results.values() for test in env}
    members = filters.suite_members(query.suite, tests) if query.suite else tests
    if query.test:
        named = filters.named_tests(query.test, tests)
        members, applied["test"] = members.intersection(named), brief(", ".join(named), 200)
    if query.exclude:
        other_envs, other_tests = filters.excluded(query.exclude, history, tests)
        envs, members = [env for env in envs if env not in other_envs], members - other_tests
        applied["exclude"] = brief(", ".join(other_envs) or repr(query.exclude), 200)
    applied |= {name: repr(text) for name in ("suite", "error") if (text := getattr(query, name))}
    if query.until:  # The verdicts are those of that moment.
        every = range(len(history.runs))
        later, applied["until"] = filters.split_at("until", query.until, history, every)
        if len(later) == len(every):
            raise FilterError("until", query.until, "the history begins after that")
        history, triage = history.only([place for place in every if place not in later]), None
    places = {
        place
        for place, run in enumerate(history.runs)
        if run.env in envs and applied.get("branch", run.branch) == run.branch
    }
    if query.since:
        places, applied["since"] = filters.split_at("since", query.since, history, places)
    triage = triage or Triage(history)
    selection = _Selection(query, history, places, triage.latest)
    rows = selection.rows([f for f in triage.findings if f.test in members])
    runs = len({history.builds[place] for place in places})
    rows.sort(key=_ORDERS[query.order])
    return Answer(query, applied, runs, len(selection.tests), rows, history)


class _Selection:
    """The selected runs, and for each environment the runs that count as now and as new."""

    def __init__(self, query: Query, history: History, places: set[int], latest: set[int]) -> None:
        self.query, self.history, self.places = query, history, places
        self.tests: set[str] = set()
        by_env: dict[str, list[int]] = defaultdict(list)
        for place, run in enumerate(history.runs):
            by_env[run.env].append(place)
        self.now: dict[str, int] = {}
        self.new: dict[str, int] = {}
        self.previous: dict[str, int] = {}  # The last run before the new ones.
        for env, every in by_env.items():
            if chosen := [place for place in every if place in places]:
                now = self.now[env] = min(latest.intersection(chosen), default=chosen[-1])
                start = chosen[0] if chosen[0] != every[0] else now
                if query.since and chosen[0] == every[0]:  # Compare with the first run of all.
                    start = min([*chosen[1:2], now])
                self.new[env] = start
                self.previous[env] = max((p for p in every if p < start), default=-1)

    def rows(self, findings: Sequence[Finding]) -> list[Row]:
        rows: dict[str, Row] = {}
        for finding in findings:
            if finding.env in self.now:
                self._add(finding, rows)
        if self.query.show == "stable":  # It must be so in every environment.
            for finding in findings:
                if finding.env in self.now and finding.runs and finding.verdict != "stable":
                    rows.pop(finding.test, None)
        if self.query.is_timed:
            return [row for row in rows.values() if row.milliseconds]
        if self.query.order != "urgency" and self.query.show == "all":
            return [row for row in rows.values() if row.failures]
        return list(rows.values())

    def _add(self, finding: Finding, rows: dict[str, Row]) -> None:
        query, test = self.query, finding.test
        codes = [code for code in finding.codes if code >> 2 in self.places]
        self.tests.update([test] if codes else [])
        ran = [code for code in codes if code & 3 != SKIPPED]
        bad = [code for code in ran if code & 3 != PASSED]
        if query.error:
            bad = [code for code in bad if filters.mentions(self._error(test, code), query.error)]
        change = self._change(finding, codes) if query.show in ("changed", "newly_failing") else ""
        is_failing = bool(bad) and bad[-1] == ran[-1] and bad[-1] & 3 == FAILED
        is_failing = is_failing and bad[-1] >> 2 >= self.now[finding.env]
        fits = {
            "all": codes,
            "problems": bad and finding.verdict in ("broken", "unsure", "flaky"),
            "skipped": codes and codes[-1] & 3 == SKIPPED,
            "failed": bad,
            "failing": is_failing,
            "newly_failing": is_failing and change in (_STARTED, _NEW_AND_FAILING),
            "changed": change,
        }.get(query.show, codes and finding.verdict == query.show)
        if not fits or (query.error and not bad):
            return
        row = rows.setdefault(test, Row(test, finding.verdict, change=change))
        row.findings.append(finding)
        row.runs += len(ran)
        row.failed += [Failure(code >> 2, self._error(test, code)) for code in bad]
        if query.is_timed or query.test:
            times = (self.history.durations[code >> 2].get(test) for code in ran)
            row.milliseconds += [time for time in times if time is not None]

    def _change(self, finding: Finding, selected: list[int]) -> str:
        """Say how a test's latest result differs from its last one before the new runs."""
        start, previous = self.new[finding.env], self.previous[finding.env]
        before = [code for code in finding.codes if code >> 2 < start]
        after = [code for code in selected if code >> 2 >= start]
        if not after or after[-1] >> 2 < self.now[finding.env]:
            was_there = after or (before and before[-1] >> 2 == previous)
            return "no longer runs" if was_there else ""
        now = after[-1] & 3
        if not before:
            return _NEW_AND_FAILING if now == FAILED else "new" if previous >= 0 else ""
        if now == SKIPPED:
            return "now skipped" if before[-1] & 3 != SKIPPED else ""
        then = next((code for code in reversed(before) if code & 3 != SKIPPED), before[-1])
        if now != FAILED:
            return "passes again" if then & 3 == FAILED else ""
        if then & 3 != FAILED or any(code & 3 in (PASSED, RETRIED) for code in after):
            return _STARTED
        errors = (self._error(finding.test, code) for code in (then, after[-1]))
        return "" if same_kind(*errors) else "fails with another error"

    def _error(self, test: str, code: int) -> str:
        place = code >> 2
        return self.history.messages[place].get(test) or self.history.faults[place].get(test, "")
