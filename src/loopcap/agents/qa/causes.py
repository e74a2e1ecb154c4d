"""Telling that failures share a cause, and that a run had a mass failure."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from loopcap.agents.qa.errors import without_stack
from loopcap.agents.qa.history import History
from loopcap.text import brief

MASS = 10
_ASSERTION = re.compile(r"assert|expect(ed)?\b", re.IGNORECASE)
_IDS = re.compile(
    r"0x[0-9a-f]+|\b(?=[a-f-]*\d)[0-9a-f-]{7,}\b|[\d.]+ ?m?s\b|(?<=/tmp/)\S+", re.IGNORECASE
)


def headline(message: str) -> str:
    """The message on one line, without its stack."""
    return brief(without_stack(message), 200)


@lru_cache(4096)
def cause_of(message: str) -> str:
    """What messages have in common when they differ only in ids, durations and stacks."""
    line = _IDS.sub("#", headline(message)[:160])
    # In an assertion the numbers are the point; elsewhere they are ports, times and counts.
    return line if _ASSERTION.search(line) else re.sub(r"\d+", "#", line)


def mass_failures(history: History) -> dict[int, set[str]]:
    """For each run, the causes that hit ten or more tests, and five times as many as usual."""
    counts: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for place, messages in enumerate(history.messages):
        if len(messages) >= MASS:
            for cause, tests in Counter(map(cause_of, messages.values())).items():
                counts[history.runs[place].env, cause][place] = tests
    runs_in = Counter(run.env for run in history.runs)
    found: dict[int, set[str]] = defaultdict(set)
    for (env, cause), hits in counts.items():
        ranked = sorted(hits.values(), reverse=True)
        middle = runs_in[env] // 2
        usual = ranked[middle] if middle < len(ranked) else 0
        for place, tests in hits.items():
            if tests >= max(MASS, 5 * usual):
                found[place].add(cause)
    return dict(found)
