"""A query's result in sentences. These are the agent's answers, so no model words a verdict."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from loopcap.agents.qa.causes import headline
from loopcap.agents.qa.names import Names
from loopcap.agents.qa.query import Answer, Group, Row
from loopcap.agents.qa.render import answer_heading, figures, filters_applied
from loopcap.agents.qa.results import Run
from loopcap.agents.qa.rules import short
from loopcap.agents.qa.triage import Finding
from loopcap.text import brief, count

FEW = 3  # So many tests are described one by one.


def written(found: Answer, names: Names, limit: int, group: Group | None = None) -> str:
    if not found.runs:
        latest = _dated(found.history.runs[-1])
        latest = latest and f" The latest was{latest}."
        return f"No run fits these filters.{latest} {filters_applied(found)}"
    if group and (groups := found.failures_by(group)):
        limit += sum(failures == groups[limit - 1][1] for _, failures, _ in groups[limit:][:5])
        lines = [f"Failures by {group}, most first:"]
        lines += [
            f"- {name or 'not recorded'}: {count(failures, 'failure')} of {count(tests, 'test')}"
            for name, failures, tests in groups[:limit]
        ]
        return "\n".join([*lines, *_more(len(groups) - limit), filters_applied(found)])
    if found.query.test and 0 < len(found.rows) <= FEW:
        lines = [" ".join(_described(row, found, names)) for row in found.rows]
        if not names.is_name(found.query.test) or found.applied.keys() != {"test"}:
            lines.append(filters_applied(found))
        return "\n".join(lines)
    rows = found.first(limit)
    lines = [answer_heading(found) + (":" if rows else ".")]
    for row in rows:
        has_error = row.message and not found.query.is_timed
        error = f"; {brief(headline(row.message), 100)}" if has_error else ""
        lines.append(f"- {names.short(row.test)}: {figures(row)}{error}")
    lines += [*_more(len(found.rows) - len(rows)), filters_applied(found)]
    if found.query.show == "problems":  # This is what a question that fits no query tends to get.
        lines.append("I can't tell more than the results hold: outcomes, errors and durations.")
    return "\n".join(lines)


def _described(row: Row, found: Answer, names: Names) -> Iterator[str]:
    groups: dict[str, list[Finding]] = defaultdict(list)
    for finding in row.findings:
        groups[finding.verdict].append(finding)
    for verdict, (first, *others) in groups.items():
        envs = brief(", ".join(f.env or "no named environment" for f in (first, *others)), 80)
        where = f" in {envs}" if len(groups) > 1 else ""
        subject = f"{'The verdict on ' * (verdict == 'unsure')}{names.short(row.test)}"
        yield f"{subject} is {verdict}{where}."
        if len(groups) == 1 or verdict != "stable":
            yield first.reason
        if verdict == "broken" and (start := _dated(_streak_start(first, found))):
            yield f"It began to fail{start}."
    if row.seconds is not None:
        yield f"It takes {row.seconds:g} s (median)."
    tally = f"It failed {row.failures:,} of {count(row.runs, 'run')}"
    if row.failed:
        last = _dated(found.history.runs[max(row.failed).place])
        yield f"{tally} ({row.failures / row.runs:.0%}){last and f', last{last}'}."
        yield f"Last error: {headline(row.message) or 'none was recorded.'}"
    elif found.query.since:
        yield f"{tally}."


def _streak_start(finding: Finding, found: Answer) -> Run:
    _, first = finding.turning_point
    return found.history.runs[finding.codes[-1] >> 2 if first is None else first]


def _dated(run: Run) -> str:
    day = f" on {datetime.fromtimestamp(run.time, UTC):%Y-%m-%d}" if run.time else ""
    return day + (f" at commit {short(run.commit)}" if run.commit else "")


def _more(number: int) -> list[str]:
    return [f"And {number:,} more."] if number > 0 else []
