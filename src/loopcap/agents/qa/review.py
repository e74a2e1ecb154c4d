"""Reading which verdicts an answer gives, so that one which contradicts the code is not shown.

It errs toward doubt: a sound answer that is misread is only replaced by another sound one.
"""

import re
from collections.abc import Collection, Mapping, Sequence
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
    rf"(?P<test>\x00\d+\x00|\bthe (?:former|latter)\b)|(?P<both>\bboth\b)|{_CLAIMS.pattern}"
)
_IN_THIS_CLAUSE = r"(?:(?!\b(?:but|because|so|and|while|whereas)\b)[^,;:])*$"
_NEGATION = re.compile(
    r"(?:\b(?:not|no|never|neither|nor|cannot|than|instead of|unlikely|rules? out)|n['\u2019]t)\b"
    rf"(?! only| just){_IN_THIS_CLAUSE}"
)
_DOUBT = re.compile(
    r"\b(?:whether|if|either|until|unsure|unclear|make|to (?:tell|say|know|call|determine))\b"
    + _IN_THIS_CLAUSE
)
_HEDGE = re.compile(rf"\b(?:may|might|could|possibly|perhaps)\b{_IN_THIS_CLAUSE}")
_PRONOUN = re.compile(r"\W*(it|its|this|that|they)\b")
_THE = re.compile(r"\b(the|only) $")
_SO_IS = re.compile(r"\b((so|as) (is|does)|same (\w+ )?(for|of|to)|just like) $")
_IS_TOO = re.compile(r" (is |does )?(too|as well)\b")
_EITHER = re.compile(r"\b(flaky|broken),? (or|from|vs\.?|versus) (\w+ ){0,2}(flaky|broken)\b")
_ASIDE = re.compile(r"\b(unlike|than|compared (to|with)|contrast (to|with)|opposed to) $")
_AND = re.compile(r" ?(,|and|, and|nor|or) ")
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


def claims(answer: str, subjects: Sequence[str], facts: Facts) -> list[Claim]:
    """Each verdict word, with the tests that it is said of."""
    text, named = _masked(answer, subjects, facts)
    groups = {f"\x00{number}\x00": tests for number, tests in enumerate(named)}
    groups |= {"the former": tuple(subjects[:1]), "the latter": tuple(subjects[-1:])}
    found: list[Claim] = []
    about: tuple[str, ...] = ()
    for sentence in _SENTENCE.split(_EITHER.sub("which", text)):
        subject_end = 0 if _PRONOUN.match(sentence) else None
        for token in _TOKENS.finditer(sentence):
            before, after = sentence[: token.start()], sentence[token.end() :]
            if token["both"]:
                if subject_end is None:
                    about, subject_end = tuple(subjects), token.end()
            elif token["test"]:
                if found and (_SO_IS.search(before) or _IS_TOO.match(after)):
                    found.append(found[-1]._replace(tests=groups[token[0]]))
                if not _ASIDE.search(before):
                    joined = subject_end and _AND.fullmatch(before[subject_end:])
                    about, subject_end = (about if joined else ()) + groups[token[0]], token.end()
            elif not _DOUBT.search(before):
                # In "the flaky one is X", the test comes after the word.
                leads = subject_end is None or _THE.search(before)
                later = next((t[0] for t in _TOKENS.finditer(after) if t["test"]), None)
                tests = groups[later] if leads and later else about
                found.append(_claim(token, before, tests, subjects, facts))
    return found


def _claim(
    word: re.Match[str], before: str, tests: tuple[str, ...], subjects: Sequence[str], facts: Facts
) -> Claim:
    verdict = str(word.lastgroup)
    # "There is one flaky test" names none, and is about whichever ones are.
    holders = (t for t in subjects if any(f.verdict == verdict for f in facts.findings[t]))
    return Claim(
        tests or tuple(holders) or tuple(subjects),
        verdict,
        denied=bool(_NEGATION.search(before)),
        hedged=bool(_HEDGE.search(before)),
        past=word[0] == "regression" or bool(re.search(r"\b(was|had been)\b", before)),
    )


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
    text = re.sub(r"[`*\"]|'(?=\x00)|(?<=\x00)'(?!s)", "", _numbered(text, spellings))
    return text, [tuple(tests) for tests in spellings.values()]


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
