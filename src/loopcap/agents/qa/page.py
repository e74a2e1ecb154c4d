"""A page of the console's heat map."""

from datetime import UTC, datetime
from typing import Any

from loopcap.agents.qa import render
from loopcap.agents.qa.results import MARKS
from loopcap.agents.qa.rules import short
from loopcap.agents.qa.triage import STRIP, Finding, Triage


def page(triage: Triage, words: str, verdict: str, offset: int, limit: int) -> dict[str, Any]:
    """Find tests by name, environment or error.

    A test's `cells` are its own latest results: in a large history, most runs hold few tests.
    """
    wanted = words.casefold().split()

    def matches(finding: Finding) -> bool:
        text = f"{finding.test} {finding.env} {finding.message}".casefold()
        return verdict in ("", finding.verdict) and all(word in text for word in wanted)

    def cell(code: int) -> dict[str, str]:
        run = triage.runs[code >> 2]
        time = run.time and f"{datetime.fromtimestamp(run.time, UTC):%Y-%m-%d %H:%M} UTC"
        about = (run.key if run.named else "", short(run.commit), time)
        return {"mark": MARKS[code & 3], "run": " · ".join(str(part) for part in about if part)}

    found = [finding for finding in triage.findings if matches(finding)]
    shown = found[offset : offset + limit]
    data = render.as_data(triage, limit, shown)
    for test, finding in zip(data["tests"], shown, strict=True):
        test["cells"] = [cell(code) for code in finding.codes[-STRIP:]]
    return data | {"found": len(found), "omitted": len(found[offset + limit :])}
