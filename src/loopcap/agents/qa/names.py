"""Finding the tests that a person means: by a short name, or a misspelt one."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_SEPARATOR = re.compile(r" > | \u203a |::")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")


class Match(NamedTuple):
    tests: list[str]
    is_guess: bool = False  # The name was misspelt.
    suggestions: tuple[str, ...] = ()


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
        return next(unique, test)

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

    def is_name(self, text: str) -> bool:
        """Say whether this is a test's whole name, or its last parts."""
        return _key(text) in self._by_ending or f"test{_key(text)}" in self._by_ending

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
