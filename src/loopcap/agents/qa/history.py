"""Every test's results in order, laid out so that a million of them are quick to judge."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import copy

from loopcap.agents.qa.results import FAILED, FAULTS, SKIPPED, UNREAD, Run
from loopcap.text import brief

_USUAL_DEFAULTS = ({"main", "master"}, {"trunk"}, {"develop"})


class History:
    """Runs, oldest first. A result is coded as its run's place times four, plus its status."""

    def __init__(self, runs: list[Run], branch: str = "", default_branch: str = "") -> None:
        self.runs = _choose(runs, branch, default_branch)
        self.notes = _branch_notes(runs, self.runs)
        self.builds = _number_builds(self.runs)  # For each run, the matrix build that it is in.
        self.results: dict[str, dict[str, list[int]]] = {}  # Env, test, its coded results.
        self.messages: list[dict[str, str]] = [{} for _ in self.runs]  # Run, test, its error.
        self.faults: list[dict[str, str]] = [{} for _ in self.runs]  # The same, outside tests.
        self.durations: list[dict[str, int]] = [{} for _ in self.runs]  # In ms, if asked for.
        self.branch = branch
        self.branches = sorted({run.branch for run in runs} - {""})  # Also those not read.

    @classmethod
    def of(
        cls, runs: list[Run], branch: str = "", default_branch: str = "", *, timed: bool = False
    ) -> "History":
        """Lay out these runs, emptying each to save memory."""
        history = cls(runs, branch, default_branch)
        for place, run in enumerate(history.runs):
            results, run.results = run.results, {}
            history.messages[place] = {t: r.message for t, r in results.items() if r.message}
            history.add(place, ((test, result.status) for test, result in results.items()))
            if timed:
                times = ((test, result.milliseconds) for test, result in results.items())
                history.durations[place] = {test: ms for test, ms in times if ms is not None}
        return history

    def only(self, places: list[int]) -> "History":
        """Return the history of some of the runs."""
        part, moved = copy(self), {old: new for new, old in enumerate(places)}
        for name in ("runs", "builds", "messages", "faults", "durations"):
            setattr(part, name, [getattr(self, name)[place] for place in places])
        part.results = {run.env: {} for run in part.runs}
        for env, tests in part.results.items():
            for test, codes in self.results[env].items():
                if kept := [moved[c >> 2] * 4 + (c & 3) for c in codes if c >> 2 in moved]:
                    tests[test] = kept
        return part

    def add(self, place: int, statuses: Iterable[tuple[str, int]]) -> None:
        """Add a run's results. Runs must be added in order, each after its messages."""
        tests = self.results.setdefault(self.runs[place].env, defaultdict(list))
        codes = [place * 4 + status for status in range(4)]
        for test, status in statuses:
            if status == FAILED and test.endswith(FAULTS):
                self.faults[place][test] = self.messages[place].pop(test, "")
            else:
                tests[test].append(codes[status])

    def gaps(self, latest: set[int]) -> list[str]:
        """Say why the latest run may not be the whole of what a gate is asked about."""
        found = [self.faults[place][UNREAD] for place in latest if UNREAD in self.faults[place]]
        envs = {self.runs[place].env for place in latest}
        heard: set[str] = set()
        executed = False
        for env in envs:
            for codes in self.results[env].values():
                if codes[-1] >> 2 in latest:
                    heard |= {env, env.rpartition("/")[0], ""}  # An empty shard names no browser.
                    if executed := executed or codes[-1] & 3 != SKIPPED:
                        break
        if (silent := envs - heard) or (latest and not executed):
            where = f" in {max(silent)}" if any(silent) else ""
            found.append(f"No test ran in the latest run{where}.")
        if self.branch and self.branches and self.branch not in self.branches:
            found.append(
                f"There are no runs on {self.branch}, so this is the default branch alone."
            )
        return found

    def latest(self) -> set[int]:
        """The places of the latest run: all its environments, and shards imported one by one."""
        if not self.runs:
            return set()
        newest = self.runs[-1]
        # Going back, the latest run has ended once any test comes a second time.
        series = (codes for tests in self.results.values() for codes in tests.values())
        repeat = max((codes[-2] >> 2 for codes in series if len(codes) > 1), default=-1)
        found = {p for p, run in enumerate(self.runs) if _same_run(run, newest)}
        envs = {self.runs[place].env for place in found}
        for place in reversed(range(len(self.runs))):
            run = self.runs[place]
            beside = place > repeat and not (run.named and run.env in envs)
            if (run.commit, run.branch) == (newest.commit, newest.branch) and (
                beside or not (run.ordered or newest.ordered)
            ):
                found.add(place)
            elif place not in found:
                break
        return found


def _number_builds(runs: list[Run]) -> list[int]:
    """Runs in different environments are one build if they share a run id, or else a commit."""
    envs = Counter(run.key for run in runs)
    seen: Counter[tuple[str, str]] = Counter()
    builds: list[object] = []
    for run in reversed(runs):
        seen[run.commit, run.env] += 1
        by_key = envs[run.key] > 1 or not run.commit
        builds.append(run.key if by_key else (run.commit, seen[run.commit, run.env]))
    numbers: dict[object, int] = {}
    return [numbers.setdefault(build, len(numbers)) for build in reversed(builds)]


def _same_run(one: Run, other: Run) -> bool:
    return (one.key, one.branch) == (other.key, other.branch)


def _choose(runs: list[Run], branch: str, default_branch: str) -> list[Run]:
    """The default branch's runs and then the branch's, each oldest first.

    Interleaved by time, a branch that always fails would seem to flip against a sound default.
    """
    present = {run.branch for run in runs}
    usual = next((names for names in _USUAL_DEFAULTS if names & present), set())
    default = {""} | ({default_branch} if default_branch else usual)
    chosen = [run for run in runs if run.branch in default or run.branch == branch]
    return sorted(chosen, key=lambda run: (run.branch not in default, run.time or math.inf))


def _branch_notes(runs: list[Run], chosen: list[Run]) -> list[str]:
    present = {run.branch for run in runs}
    if runs and not chosen:
        names = brief(", ".join(sorted(present)), 200)
        return [f"There are runs only on {names}. Give --branch or --default-branch."]
    return []
