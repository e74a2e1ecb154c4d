"""A triage as a table, as Markdown, as plain data and as a page. Names and errors stay text."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from loopcap.agents.qa.causes import headline
from loopcap.agents.qa.load import EMPTY
from loopcap.agents.qa.query import Answer, Row
from loopcap.agents.qa.results import MARKS, Run
from loopcap.agents.qa.rules import short
from loopcap.agents.qa.triage import Finding, Triage, interval
from loopcap.text import brief, count, flat, printable

_COLUMNS = 40
PAGE_ROWS = 1000
_CAUSES = 10
_COMMENT_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536.
_PLAIN = str.maketrans(MARKS, ".Frs")
_SQUARES = str.maketrans(MARKS, "🟩🟥🟨⬜")
_SHOWN = {
    "all": "",
    "problems": " broken, flaky or in doubt",
    "failing": " failing in the latest run",
    "failed": " with a failure",
    "newly_failing": " newly failing",
    "changed": " changed",
}
_RANKED = {
    "urgency": "",
    "failures": ", most failures first",
    "failure_rate": ", highest failure rate first",
    "slowest": ", slowest first",
    "fastest": ", fastest first",
}


def summary(triage: Triage) -> str:
    verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in triage.counts().items())
    runs = count(len(set(triage.builds)), "run")
    if skipped := sum(not finding.runs for finding in triage.findings):
        verdicts = verdicts.replace("unsure", f"unsure ({skipped:,} only ever skipped)")
    failing = sum(finding.failing for finding in triage.findings)
    return f"{verdicts} in {runs}; {failing:,} failing in the latest."


def rate(finding: Finding) -> str:
    low, high = interval(finding.failures, finding.runs)
    return f"{finding.failures}/{finding.runs} ({low:.0%}-{high:.0%})" if finding.runs else "-"


def as_text(triage: Triage, limit: int | None) -> str:
    if not triage.findings:
        return EMPTY
    shown = triage.findings[:limit]
    rows = [("VERDICT", "HISTORY", "FAILED (95% CI)", "TEST")]
    rows += [(f.verdict, f.history[-20:].translate(_PLAIN), rate(f), _title(f)) for f in shown]
    verdicts, strips, rates = (max(len(row[i]) for row in rows) for i in range(3))
    lines = []
    for (verdict, strip, failed, test), finding in zip(rows, [None, *shown], strict=True):
        lines.append(f"{verdict:{verdicts}}  {strip:>{strips}}  {failed:{rates}}  {test}")
        if finding and finding.failures:
            error = brief(headline(finding.message), 120)
            details = filter(None, (finding.reason, error and f"> {error}"))
            lines += [" " * (verdicts + 2) + flat(detail) for detail in details]
    if len(shown) < len(triage.findings):
        lines.append(f"and {len(triage.findings) - len(shown):,} more; --limit 0 shows all.")
    if triage.causes:
        lines += ["", "Shared causes:"]
        lines += [f"  {_size(c.findings)}: {flat(c.message)}" for c in triage.causes[:_CAUSES]]
    legend = "History is oldest first: . passed, F failed, r passed on retry, s skipped."
    return "\n".join([*lines, "", legend, summary(triage)])


def as_markdown(triage: Triage, limit: int | None) -> str:
    lines = ["### Test triage", "", summary(triage) if triage.findings else EMPTY]
    if triage.causes:
        lines += ["", "**Shared causes**", ""]
        lines += [f"- {_size(c.findings)}: {_code(c.message)}" for c in triage.causes[:_CAUSES]]
    troubled = [f for f in triage.findings if f.failures and f.verdict != "stable"]
    if troubled:
        lines += ["", "| Verdict | Test | History | Failed (95% CI) | Why |", "|---" * 5 + "|"]
    room, shown = _COMMENT_CHARACTERS - sum(map(len, lines)), 0
    for finding in troubled[:limit]:
        verdict = f"**{finding.verdict}**" if finding.failing else finding.verdict
        test = " ".join(_code(part) for part in (finding.test, finding.env) if part)
        error = f" {_code(brief(headline(finding.message), 120))}" if finding.message else ""
        strip = finding.history[-10:].translate(_SQUARES)
        cells = (verdict, test, strip, rate(finding), _prose(finding.reason) + error)
        row = "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        if (room := room - len(row.encode())) < 0:
            break
        lines.append(row)
        shown += 1
    if shown < len(troubled):
        lines += ["", f"And {len(troubled) - shown:,} more."]
    if troubled:
        lines += ["", "Bold: failing in the latest run. 🟨 passed on retry, ⬜ skipped."]
    return "\n".join(lines)


def as_data(
    triage: Triage, limit: int | None = PAGE_ROWS, chosen: list[Finding] | None = None
) -> dict[str, Any]:
    """The heat map as JSON values. A test's `strip` has a mark for each of `runs`; - is absent."""
    builds = dict(zip(triage.builds, triage.runs, strict=True))
    runs, first = list(builds.values())[-_COLUMNS:], max(len(builds) - _COLUMNS, 0)

    shown = triage.findings[:limit] if chosen is None else chosen

    def strip(finding: Finding) -> str:
        cells = {triage.builds[code >> 2] - first: MARKS[code & 3] for code in finding.codes}
        return "".join(cells.get(column, "-") for column in range(len(runs)))

    return {
        "summary": summary(triage) if triage.findings else EMPTY,
        "counts": triage.counts(),
        "runs": [_run_data(run) for run in runs],
        "tests": [{**f.as_data(), "strip": strip(f)} for f in shown],
        "omitted": len(triage.findings[limit:]) if limit else 0,
        "causes": [
            {"cause": c.number, "message": c.message, "tests": len({f.test for f in c.findings})}
            for c in triage.causes[:_CAUSES]
        ],
    }


def as_html(triage: Triage, limit: int | None = PAGE_ROWS) -> str:
    """One page that needs no script and no other file."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )
    template = Path(__file__).with_name("heat_map.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(as_data(triage, limit))


def answer_heading(answer: Answer) -> str:
    query, found = answer.query, len(answer.rows)
    show = "failed" if query.show == "all" and query.order.startswith("failure") else query.show
    tests = count(found, "test") if found else "No test"
    ranked = _RANKED[query.order] if found > 1 else ""
    return f"{tests}{_SHOWN.get(show, f' {show}')}{ranked}"


def filters_applied(answer: Answer) -> str:
    applied = "; ".join(f"{name} {value}" for name, value in answer.applied.items())
    selected = f"{count(answer.runs, 'run')} of {count(answer.tests, 'test')}"
    return flat(f"Filters: {applied or 'none'}. Selected {selected}.")


def figures(row: Row) -> str:
    time = "" if row.seconds is None else f"median {row.seconds:g} s"
    failed = f"failed {row.failures:,} of {row.runs:,}" if row.runs else ""
    failed += f" ({row.failures / row.runs:.0%})" if row.failures else ""
    where = f"in {brief(', '.join(row.envs), 60)}" if row.envs else ""
    return flat(", ".join(filter(None, (time, row.change, row.verdict, failed, where))))


def answer_as_text(answer: Answer, limit: int | None) -> str:
    lines = [f"{answer_heading(answer)}. {filters_applied(answer)}"]
    for row in answer.rows[:limit]:
        lines.append(f"{flat(row.test)}: {figures(row)}")
        lines += [f"  > {flat(brief(headline(row.message), 120))}"] if row.message else []
    if limit and len(answer.rows) > limit:
        lines.append(f"and {len(answer.rows) - limit:,} more; --limit 0 shows all.")
    return "\n".join(lines)


def _run_data(run: Run) -> dict[str, str | None]:
    time = datetime.fromtimestamp(run.time, UTC).isoformat(timespec="seconds") if run.time else None
    name = run.key if run.named else None
    return {"run": name, "commit": short(run.commit), "branch": run.branch, "time": time}


def _title(finding: Finding) -> str:
    return flat(f"{finding.test} [{finding.env}]" if finding.env else finding.test)


def _size(findings: list[Finding]) -> str:
    return count(len({finding.test for finding in findings}), "test")


def _code(text: str) -> str:
    """A code span, in which nothing is a link, a mention or a tag."""
    # A backslash would undo the escape of a pipe after it, and so end the table cell.
    text = flat(text).replace("\\|", "\\ |")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _prose(reason: str) -> str:
    """Our own sentence, in which a commit or an environment is somebody else's text."""
    plain = re.fullmatch(r"[\w ,.:;()/-]*", reason) and not re.search(r"www\.|\b_|:\S", reason)
    return reason if plain else _code(reason)
