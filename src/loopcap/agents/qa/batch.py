"""Turning a set of files into runs: which are shards of one run, and which came first."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from loopcap.agents.qa.ci import Labels
from loopcap.agents.qa.readers import read_report
from loopcap.agents.qa.results import (
    FAILED,
    FAULTS,
    PASSED,
    RETRIED,
    SKIPPED,
    UNREAD,
    NotAReportError,
    Run,
    clean,
    failure,
)
from loopcap.agents.qa.sources import Paths, natural, open_files
from loopcap.errors import UsageError
from loopcap.text import count

FORMATS = "JUnit, TRX, NUnit, xUnit.net, TestNG, Playwright, `go test -json`, CTRF or CSV"
_NO_LABELS = Labels()
_MAX_NAMED = 10


@dataclass
class _Report:
    name: str
    fingerprint: str
    runs: list[Run]

    @property
    def time(self) -> float:
        return min((run.time or math.inf for run in self.runs), default=math.inf)

    @property
    def is_history(self) -> bool:
        envs = {run.env for run in self.runs}
        return len(envs) < len(self.runs) or any(run.named for run in self.runs)


@dataclass
class Batch:
    """What was read. Each of `parts` is one file's share of a run, oldest first."""

    files: int = 0
    parts: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)

    def totals(self) -> dict[str, int]:
        results = (item for run in merge(self.parts) for item in run.results.items())
        tally = Counter(result.status for test, result in results if not test.endswith(FAULTS))
        return {
            "files": self.files,
            "cases": tally.total(),
            "passed": tally[PASSED] + tally[RETRIED],
            "failed": tally[FAILED],
            "skipped": tally[SKIPPED],
            "flaky_in_run": tally[RETRIED],
        }


def read_batch(paths: Paths, given: Labels = _NO_LABELS, ci: Labels = _NO_LABELS) -> Batch:
    """Read every file that can be read. It is an error if there is none."""
    batch = Batch()
    reports = _read_files(paths, batch)
    if not reports:
        advice = [f"No report was found. loopcap reads {FORMATS}."]
        raise UsageError("\n".join(batch.notes + (batch.damaged or advice)))
    batch.files = len(reports)
    labels = _combined(given, ci)
    plain = []
    for report in reports:
        if report.is_history:  # The job that imports a history did not produce it.
            _label(report, Labels(*map(clean, given)))
            _key_history(report, clean(given.run))
            batch.parts += report.runs
        else:
            _label(report, labels)
            plain.append(report)
    plain.sort(key=lambda report: (report.time, natural(report.name)))
    groups = [plain] if labels.run and plain else _find_runs(plain)
    ordered = _has_order(groups)
    for group in groups:
        for run in (run for report in group for run in report.runs):
            run.key = labels.run or _made_up_key(group[0].fingerprint)
            run.named, run.ordered = bool(labels.run), ordered
            batch.parts.append(run)
    batch.notes += _doubts(groups, ordered)
    return batch


def unread(problems: list[str], given: Labels, ci: Labels) -> list[Run]:
    """Return the part of a run which records that reports were lost, if the run has an id.

    Without it, a later gate would judge the files that were left, or the run before.
    """
    key, commit, branch, env = _combined(given, ci)
    if not (problems and key):
        return []
    result = failure(f"Run {key} is incomplete; import it whole, under a new --run.", *problems[:3])
    files = [_made_up_key(result.message)]
    return [Run(key, env, commit, branch, named=True, results={UNREAD: result}, files=files)]


def _combined(given: Labels, ci: Labels) -> Labels:
    return Labels(*(clean(mine or theirs) for mine, theirs in zip(given, ci, strict=True)))


def merge(parts: list[Run]) -> list[Run]:
    """Join the parts of each run. A test that is in several was retried."""
    shares: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for part in parts:
        shares[part.key, part.env, part.branch].append(part)
    return [group[0] if len(group) == 1 else _joined(group) for group in shares.values()]


def _joined(parts: list[Run]) -> Run:
    first = parts[0]
    run = Run(first.key, first.env, first.commit, first.branch, first.time, first.named)
    run.ordered = first.ordered
    for part in parts:
        run.files += part.files
        for test, result in part.results.items():
            run.results[test] = result.after(run.results.get(test))
    return run


def _read_files(paths: Paths, batch: Batch) -> list[_Report]:
    reports: list[_Report] = []
    foreign: list[str] = []
    copies: Counter[str] = Counter()

    def complain(error: UsageError) -> None:
        (foreign if isinstance(error, NotAReportError) else batch.damaged).append(str(error))

    for name, stream in open_files(paths, complain):
        try:
            runs, notes = read_report(stream, name)
        except UsageError as error:
            complain(error)
            continue
        stream.seek(0)
        digest = hashlib.sha256()
        while chunk := stream.read(1024**2):
            digest.update(chunk)
        # Two runs can write the same bytes, so the second such file is not the first again.
        content = digest.hexdigest()[:32]
        copies[content] += 1
        reports.append(_Report(name, f"{content}-{copies[content]}", runs))
        batch.notes += notes
    batch.notes += foreign[:_MAX_NAMED]
    if len(foreign) > _MAX_NAMED:
        batch.notes.append(f"Skipped {count(len(foreign) - _MAX_NAMED, 'more such file')}.")
    return reports


def _label(report: _Report, labels: Labels) -> None:
    is_history = report.is_history
    for run in report.runs:
        if is_history:
            run.env = run.env or labels.env
        else:  # The file's own environment is a browser or a device within the given one.
            run.env = clean("/".join(dict.fromkeys(filter(None, (labels.env, run.env)))))
        run.commit = run.commit or labels.commit
        run.branch = run.branch or labels.branch
        run.files = [report.fingerprint]


def _key_history(report: _Report, run_id: str) -> None:
    """Key a dated run by its date, so that a history which has grown adds only what is new."""
    seen: Counter[tuple[str, str]] = Counter()
    for run in report.runs:
        if not run.key:
            base = run_id or (f"{run.time} {run.commit}" if run.time else report.fingerprint)
            seen[base, run.env] += 1
            key = f"{base}.{seen[base, run.env]}"
            run.key, run.named = (key, True) if run_id else (_made_up_key(key), False)
            if run.time and not run_id:
                run.files = [run.key]
            else:
                run.files = [f"{report.fingerprint}.{seen[base, run.env]}"]


def _made_up_key(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()[:16]


def _find_runs(reports: list[_Report]) -> list[list[_Report]]:
    """Files in one folder are shards of one run, until one of them repeats a test."""
    folders: dict[str, list[_Report]] = defaultdict(list)
    for report in reports:
        folders[report.name.rpartition("/")[0]].append(report)
    found: list[list[_Report]] = []
    for files in folders.values():
        groups: list[list[_Report]] = []
        latest: dict[str, dict[str, int]] = defaultdict(dict)  # Env, test, its last group.
        for report in files:
            earlier = (latest[run.env].get(test, -1) for run in report.runs for test in run.results)
            place = max(earlier, default=-1) + 1
            if report.time < math.inf:  # A dated file cannot belong to a run that is over.
                place = max(place, len(groups) - 1)
            if place == len(groups):
                groups.append([])
            groups[place].append(report)
            for run in report.runs if report is not files[-1] else ():
                latest[run.env].update(dict.fromkeys(run.results, place))
        found += groups
    return sorted(found, key=lambda group: (group[0].time, natural(group[0].name)))


def _has_order(groups: list[list[_Report]]) -> bool:
    """Whether dates, or names that differ only in their numbers, say which run came first."""
    times = {group[0].time for group in groups} - {math.inf}
    shapes = {re.sub(r"\d+", "", group[0].name) for group in groups}
    return len(times) == len(groups) or len(shapes) <= 1


def _doubts(groups: list[list[_Report]], ordered: bool) -> list[str]:
    if not ordered:
        return [
            f"No dates or numbered names put these {len(groups)} runs in order, so no verdict "
            "rests on their order. Number the files, or import them one at a time."
        ]
    if len(groups) == 1 and len(groups[0]) > 1:
        parts = [run for report in groups[0] for run in report.runs]
        if repeats := sum(len(p.results) for p in parts) - sum(
            len(r.results) for r in merge(parts)
        ):
            return [
                f"Read {count(repeats, 'repeated result')} as retries within the run. If the "
                "files come from different environments, import each with its own --env."
            ]
    return []
