"""What a question is about, where code can tell."""

import re
from collections.abc import Sequence
from typing import Any

from loopcap.agents.qa.facts import MAX_TESTS, Facts, Kind

HISTORY, ERROR, LIST = "get_test_history", "get_last_error", "list_problem_tests"

_MAX_NAMES = 8
_KINDS: dict[Kind, str] = {
    "flaky": r"flak|intermitt",
    "broken": r"broke|regress",
    "failing": r"fail|\bred\b",
}
_FOR_A_LIST = re.compile(r"\b(which|list|any(thing)?|how many)\b", re.IGNORECASE)
_OF_THE_SUITE = re.compile(
    r"\b(all|everything|overview|summar\w+|worst|most|first|tests|suite|build|ci"
    r"|what('s| is) wrong)\b",
    re.IGNORECASE,
)
_OF_THE_SAME = re.compile(r"\b(it|its|that|this|they|them|why|error)\b", re.IGNORECASE)
_BEFORE_A_NAME = r"\b(is|and|with|to|vs\.?|versus|compare) (the )?"


def obvious_calls(
    question: str, earlier: Sequence[str], facts: Facts
) -> list[tuple[str, dict[str, Any]]]:
    """The calls that a question surely needs. `earlier` are the names last looked up."""
    names = _names_in(question, facts)
    wants_list = _FOR_A_LIST.search(question)
    if not (names or wants_list) and _OF_THE_SAME.search(question):
        names = list(earlier)
    kinds = [kind for kind, words in _KINDS.items() if re.search(words, question.lower())]
    is_of_suite = wants_list or kinds or _OF_THE_SUITE.search(question)
    if not facts.findings or (not names and is_of_suite):
        return [(LIST, {"kind": kinds[0] if len(kinds) == 1 else "all"})]
    failed = [name for name in names if any(map(facts.has_failed, _few_meant(name, facts)))]
    return [(HISTORY, {"test": name}) for name in names] + [(ERROR, {"test": n}) for n in failed]


def named_tests(question: str, facts: Facts) -> list[str]:
    return [test for name in _names_in(question, facts) for test in _few_meant(name, facts)]


def _few_meant(name: str, facts: Facts) -> list[str]:
    tests = facts.meant(name)
    return tests if len(tests) <= MAX_TESTS else []


def _names_in(question: str, facts: Facts) -> list[str]:
    """Beside a clear name, plain words count as another only where a name would stand."""
    mentions = facts.names.mentions(question)[: _MAX_NAMES * 2]
    has_name = any(mention.is_certain and facts.meant(mention.text) for mention in mentions)

    def could_be_name(text: str) -> bool:
        if has_name or _FOR_A_LIST.search(question):
            placed = re.search(_BEFORE_A_NAME + re.escape(text), question, re.IGNORECASE)
            return bool(placed) and len(facts.meant(text)) == 1
        return bool(facts.meant(text))

    return [m.text for m in mentions if m.is_certain or could_be_name(m.text)][:_MAX_NAMES]
