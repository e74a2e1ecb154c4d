"""Reading which verdicts an answer gives, so that one which contradicts the code is not shown.

It errs toward doubt: a sound answer that is misread is only replaced by another sound one.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.names import leaf

_CLAIMS = re.compile(
    r"\b(?:(?P<flaky>flak(?:y|ey|es?|iness)|intermittent(?:ly)?|non-?deterministic|sporadic\w*)"
    r"|(?P<broken>broken|(?:real|genuine|true|actual) (?:bug|failure|defect)|regression"
    r"|(?:always|consistently) fail\w*|fail\w* (?:consistently|every (?:time|run)))"
    r"|(?P<stable>stable|reliable|healthy|(?:is|are|looks) fine|never fail\w*"
    r"|(?:always|consistently) pass\w*|pass\w* (?:consistently|every (?:time|run)))"
    r"|(?P<fixed>(?:is|are|was|were|been|now) fixed))\b"
)
_TOKENS = re.compile(
    rf"\x00(?P<test>\d+)\x00|\b(?P<ordinal>the (?:former|latter)|both)\b|{_CLAIMS.pattern}"
)
_NEGATION = re.compile(
    r"(?:\b(?:not|no|never|neither|nor|cannot|than|instead of|unlikely|rules? out)|n['\u2019]t)\b"
    r"(?! only| just)(?:(?!\bbut\b|\bbecause\b|\bso\b|\band\b)[^,;:])*$"
)
_DOUBT = re.compile(r"\b(whether|if|either|unsure|unclear|to (tell|say|know|determine))\b[^,;:]*$")
_HEDGE = re.compile(r"\b(may|might|could|possibly|perhaps)\b[^,;:]*$")
_EITHER = re.compile(r"\b(flaky|broken),? (or|from|vs\.?|versus) (\w+ ){0,2}(flaky|broken)\b")
_ASIDE = re.compile(r"\b(unlike|than|compared (to|with)|contrast (to|with)|opposed to) $")
_AND = re.compile(r"[\s`*\"']*(,|and|, and|nor|or)[\s`*\"']*")
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")


class Claim(NamedTuple):
    tests: tuple[str, ...]
    verdict: str
    denied: bool = False
    hedged: bool = False
    past: bool = False


def contradicts(answer: str, question: str, subjects: Sequence[str], facts: Facts) -> bool:
    """`subjects` are the tests that were asked about, in order."""
    for claim in [*_yes_or_no(answer, question, subjects, facts), *claims(answer, subjects, facts)]:
        held = [{finding.verdict for finding in facts.findings[test]} for test in claim.tests]
        if any(_is_false(claim, verdicts) for verdicts in held):
            return True
    return False


def _is_false(claim: Claim, verdicts: Collection[str]) -> bool:
    if claim.denied:
        return set(verdicts) == {claim.verdict}
    return not (
        claim.verdict in verdicts
        or (claim.hedged and "unsure" in verdicts)
        or ("fixed" in verdicts and (claim.past or claim.verdict == "stable"))
    )


def claims(answer: str, subjects: Sequence[str], facts: Facts) -> Iterator[Claim]:
    """Each verdict word, with the tests that it is said of."""
    text, named = _masked(answer, subjects, facts)
    about = tuple(subjects)
    for sentence in _SENTENCE.split(_EITHER.sub("which", text)):
        tokens = list(_TOKENS.finditer(sentence))
        end, has_subject = 0, bool(re.match(r"\W*(it|its|this|that|they)\b", sentence))
        for index, token in enumerate(tokens):
            before = sentence[: token.start()]
            if token["test"] and not _ASIDE.search(before.rstrip("`*\"'")):
                joined = index and tokens[index - 1]["test"] and _AND.fullmatch(before[end:])
                about, has_subject = (about if joined else ()) + named[int(token["test"])], True
            elif token["ordinal"] and not has_subject:
                place = {"the former": slice(1), "the latter": slice(-1, None)}
                about = tuple(subjects[place.get(token["ordinal"], slice(None))])
                has_subject = True
            elif not (token["test"] or token["ordinal"] or _DOUBT.search(before)):
                # In "the flaky one is X", the test comes after the word.
                after = next((named[int(t["test"])] for t in tokens[index:] if t["test"]), about)
                leads = not has_subject or re.search(r"\b(the|only)\W*$", before)
                yield Claim(
                    after if leads else about,
                    str(token.lastgroup),
                    denied=bool(_NEGATION.search(before[end if token["test"] else 0 :])),
                    hedged=bool(_HEDGE.search(before)),
                    past=token[0] == "regression" or bool(re.search(r"\b(was|had been)\b", before)),
                )
            end = token.end()


def _masked(
    answer: str, subjects: Sequence[str], facts: Facts
) -> tuple[str, list[tuple[str, ...]]]:
    """Swap names for numbers, and drop quoted errors: either can hold a word like "flaky"."""
    spellings: dict[str, list[str]] = {}
    for test in subjects:
        short = leaf(test)
        for spelling in {test, facts.names.short(test), short, short.replace("_", " ")}:
            if not _CLAIMS.fullmatch(spelling.lower()):
                spellings.setdefault(spelling.lower(), []).append(test)
    for mention in facts.names.mentions(answer):
        if mention.is_certain and (tests := facts.meant(mention.text)):
            spellings.setdefault(mention.text.lower(), [t for t in tests if t in subjects] or tests)
    text = answer.replace("\x00", "").lower()
    for test in subjects:
        for found in re.finditer(rf"{_CLAIMS.pattern}\W+\w\w\w+", facts.error(test).lower()):
            text = text.replace(found[0], "error")
    return _numbered(text, spellings), [tuple(tests) for tests in spellings.values()]


def _numbered(text: str, spellings: Mapping[str, object]) -> str:
    if not spellings:
        return text
    numbers = {spelling: number for number, spelling in enumerate(spellings)}
    names = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda found: f"\x00{numbers[found[0]]}\x00", text)


def _yes_or_no(answer: str, question: str, subjects: Sequence[str], facts: Facts) -> list[Claim]:
    """The claim in a bare yes or no, when the question offers one verdict for one test."""
    reply = re.match(r"\W*(yes|no)\s*(?:[,.!:;\u2014-]|$)", answer.lower())
    asked = list(_CLAIMS.finditer(_masked(question, subjects, facts)[0]))
    if not (reply and len(asked) == len(subjects) == 1):
        return []
    return [Claim(tuple(subjects), str(asked[0].lastgroup), denied=reply[1] == "no")]
