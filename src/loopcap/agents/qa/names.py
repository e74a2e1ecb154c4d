"""Finding the tests that a person means: by a short name, a misspelt one, or within a question."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_SEPARATOR = re.compile(r" > | \u203a |::")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")
_IDENTIFIER = re.compile(r"[^\W_][_/]+[^\W_]|\w\w\.\w\w|::|[a-z][A-Z]|\w[\[(]")
_QUOTED = re.compile(r"`([^`]+)`|[\"\u201c]([^\"\u201d]+)[\"\u201d]|(?<!\w)'([^']+)'(?!\w)")
_LONGEST_NAME = 30  # In words.
_LONGEST_QUESTION = 300
_EVERYDAY = """a about actual actually again all also always am an and any anything are as at bad be
    because been between both break breaking broke broken bug build but by can case cases cause
    check ci commit compare compared could did do does doesn error errors explain fail failed
    failing fails failure failures fine fix fixed flake flakes flakiness flaky for from genuine
    genuinely give go going good happened has have history how i if ignore in intermittent is isn
    it its just keep keeps last latest like list look me message more most my need no not now of
    ok on one ones only or other our pass passed passes passing please problem problems quarantine
    real really red regression reliable report rerun result results retry right run runs s say see
    should show so sometimes stable status still suite t tell test tests than that the them there
    these they this those to trust unsure up us versus vs was we went were what when where whether
    which why will with worry wrong you"""
_STOP_WORDS = frozenset(_EVERYDAY.split())


class Match(NamedTuple):
    tests: list[str]
    is_guess: bool = False  # The name was misspelt.
    suggestions: tuple[str, ...] = ()


class Mention(NamedTuple):
    text: str
    is_certain: bool  # It is a whole name, or is written as only names are.


class Names:
    def __init__(self, tests: Iterable[str]) -> None:
        self._keys = {test: _key(test) for test in tests}
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for test in self._keys:
            for key in dict.fromkeys(map(_key, _endings(test))):
                self._by_ending[key].append(test)

    def short(self, test: str) -> str:
        """The shortest ending of a name that means no other test."""
        unique = (
            e for e in _endings(test) if self._by_ending.get(_key(e)) == [test] and test.endswith(e)
        )
        return next((ending for ending in unique if not is_everyday(ending)), test)

    def match(self, name: str) -> Match:
        name = name.strip()
        if name in self._keys:
            return Match([name])
        key = _key(re.sub(r"\.(py|rs|java)::", "::", name))
        if not key:
            return Match([])
        if found := self._by_ending.get(key) or self._by_ending.get(f"test{key}"):
            return Match(found)
        words = f" {words_of(name)} "
        inside = [test for test, whole in self._keys.items() if key in whole]
        if found := [test for test in inside if words in f" {words_of(test)} "]:
            return Match(found)
        if inside and len(key) >= 6:
            return Match(inside)
        return self._nearest(key)

    def mentions(self, question: str) -> list[Mention]:
        """What may be names of tests in a question, in order."""
        found: list[Mention] = []
        for place, piece in enumerate(_QUOTED.split(question[: _LONGEST_QUESTION * 10])):
            if piece and place % 4:
                found.append(Mention(piece, bool(self.match(piece).tests) or " " not in piece))
            elif piece:
                found += self._scan(piece.split()[:_LONGEST_QUESTION])
        return list(dict.fromkeys(found))

    def _scan(self, words: list[str]) -> list[Mention]:
        found: list[Mention] = []
        start, joins = 0, False
        while start < len(words):
            ends = range(min(len(words), start + _LONGEST_NAME), start, -1)
            end = next((e for e in ends if self._is_name(" ".join(words[start:e]))), None)
            text = _trimmed(" ".join(words[start : end or start + 1]))
            is_plain = not (end or _IDENTIFIER.search(text) or is_everyday(text))
            if is_plain and joins:
                found[-1] = Mention(f"{found[-1].text} {text}", False)
            elif end or not is_everyday(text):
                found.append(Mention(text, not is_plain))
            start, joins = end or start + 1, is_plain and words[start][-1].isalnum()
        return found

    def _is_name(self, text: str) -> bool:
        tests = self._by_ending.get(_key(text := _trimmed(text)))
        if tests and is_everyday(text):  # Then only its exact words will do.
            return " " in text and any(leaf(test) == text for test in tests)
        return bool(tests)

    def _nearest(self, key: str) -> Match:
        # "test" is in most names, so it is no evidence of a likeness.
        bare = {ending.removeprefix("test"): ending for ending in self._by_ending}
        key = key.removeprefix("test")[:200]
        close = difflib.get_close_matches(key, bare, n=5, cutoff=0.6)
        scores = [difflib.SequenceMatcher(None, other, key).ratio() for other in close]
        groups = [self._by_ending[bare[other]] for other in close]
        rivals = (s for s, group in zip(scores, groups, strict=True) if group != groups[0])
        # A name that differs in a number is another test, not a slip.
        if (
            close
            and scores[0] >= max(0.85, next(rivals, 0) + 0.04)
            and _digits(key) == _digits(close[0])
        ):
            return Match(groups[0], is_guess=True)
        return Match([], suggestions=tuple(dict.fromkeys(g[0] for g in groups))[:3])


def leaf(test: str) -> str:
    return _endings(test)[0]


def _endings(test: str) -> list[str]:
    """The ways to name a test by its last parts, shortest first, with and without parameters."""
    base = re.split(r"(?<=\w)[\[(]| #\d+$", test, maxsplit=1)[0]
    starts = [0, *(found.end() for found in _SEPARATOR.finditer(base))]
    if " " not in base[starts[-1] :]:
        starts += [
            i + 1
            for i in range(starts[-1], len(base) - 1)
            if base[i] in "./" and base[i + 1].isalpha()
        ]
    return [ending[start:] for start in reversed(starts) for ending in dict.fromkeys((base, test))]


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _digits(key: str) -> list[str]:
    return re.findall(r"\d+", key)


def words_of(name: str) -> str:
    return " ".join(_WORD.findall(name)).casefold()


def _trimmed(text: str) -> str:
    text = re.sub(r"['\u2019]s$", "", text.rstrip("?!.,;:").lstrip("(*").rstrip("*"))
    return text[:-1] if text.endswith(")") and "(" not in text else text


def is_everyday(text: str) -> bool:
    """Whether these words could be part of any question, as a test called "fails" is."""
    words = re.findall(r"\w+", text.casefold())
    return not _IDENTIFIER.search(text) and _STOP_WORDS.issuperset(words)
