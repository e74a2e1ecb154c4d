"""What a question is about, where code can tell."""

import re
from collections.abc import Sequence
from typing import Any

from loopcap.agents.qa.facts import MAX_TESTS, Facts, Kind
from loopcap.agents.qa.names import is_everyday
from loopcap.agents.qa.rules import traits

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
# All that a plain list accounts for. Any other word may be a filter or a ranking.
_LIST_WORDS = """a about all an any anything are be broke broken build can ci currently did do does
    everything fail failing failures flake flakes flaky give have how i intermittent is it list
    many me my now of ok ones or our overview please problem problems red regress regressed
    regressions right s should show something status suite summarise summarize summary test
    tests the there we what which worry wrong you"""
_NARROWS = re.compile(r"\b(between|commit|fixed|from|latest|most|only|suite|when)\b", re.IGNORECASE)


def obvious_calls(
    question: str, earlier: Sequence[str], facts: Facts
) -> list[tuple[str, dict[str, Any]]]:
    """The calls that a question surely needs. `earlier` are the names last looked up."""
    names = _names_in(question, facts)
    wants_list = _FOR_A_LIST.search(question)
    if not (names or wants_list) and _OF_THE_SAME.search(question):
        names = list(filter(None, earlier))
    kinds = [kind for kind, words in _KINDS.items() if re.search(words, question.lower())]
    is_of_suite = wants_list or kinds or _OF_THE_SUITE.search(question)
    if facts.findings and not _is_accounted_for(question, names, facts):
        return []
    if not facts.findings or (not names and is_of_suite):
        return [(LIST, {"kind": kinds[0] if len(kinds) == 1 else "all"})]
    failed = [name for name in names if any(map(facts.has_failed, _few_meant(name, facts)))]
    return [(HISTORY, {"test": name}) for name in names] + [(ERROR, {"test": n}) for n in failed]


def _is_accounted_for(question: str, names: Sequence[str], facts: Facts) -> bool:
    """Say whether looking up these tests, or else a plain list, answers the whole question."""
    rest = question
    for name in sorted(names, key=len, reverse=True):
        # After such a word, what reads like a name is a place, a time or an error.
        places = "on|in|since|from" if "compar" in question.lower() else "on|in|since|from|with"
        is_a_filter = re.search(rf"\b({places}) (the )?\W?{re.escape(name)}", rest, re.IGNORECASE)
        tests = facts.meant(name)
        if is_a_filter and not any(
            facts.names.short(test) == name or test == name for test in tests
        ):
            return False
        rest = rest.replace(name, " ")
    words = set(re.findall(r"\w+", rest.casefold()))
    labels = (*facts.choices["branch"], *facts.choices["env"])
    if any(words.issuperset(traits(label)) for label in labels):
        return False
    if not names:
        return words.issubset(_LIST_WORDS.split())
    return is_everyday(rest) and not _NARROWS.search(rest)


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
