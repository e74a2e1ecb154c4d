"""Cutting text into terms. It is done here so that SQLite and Postgres find the same threads."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator

TEXT_CHARS = 20_000  # of each message
SHOWN, HIDDEN = "s", "h"  # begin a term: whether the thread's owner can read its text

_SHORTEST_START, _LONGEST_START, _LONGEST_CODE = 3, 12, 64
_ACCENTS = re.compile("[\u0300-\u036f]")
# Thai, Lao, Myanmar, Khmer, kana and Han, which are written without spaces
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")


def folded(text: str) -> str:
    """Drop case and accents."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", parts))


def stored(text: str) -> set[str]:
    """Return all that finds a text. A word is found by its start, and a number only whole."""
    terms: set[str] = set()
    for unspaced, word in set(_WORD.findall(folded(text[:TEXT_CHARS]))):
        terms.update(unspaced, _pairs(unspaced))
        if word.isalpha():
            ends = range(_SHORTEST_START, min(len(word), _LONGEST_START))
            terms.update(word[:end] for end in ends)
        if word:
            terms.add(_clipped(word))
    return terms


def asked(query: str) -> list[str]:
    """Return the terms that a text must all have."""
    terms: list[str] = []
    for unspaced, word in _WORD.findall(folded(query)):
        terms += [_clipped(word)] if word else [*_pairs(unspaced)] or [unspaced]
    return list(dict.fromkeys(terms))


def facet(name: str, value: object) -> str:
    """Make a term of a fact, so that one index serves words and filters together."""
    return "f" + hashlib.blake2s(ascii((name, value)).encode(), digest_size=8).hexdigest()


def _clipped(word: str) -> str:
    return word[: _LONGEST_START if word.isalpha() else _LONGEST_CODE]


def _pairs(text: str) -> Iterator[str]:
    return (text[start : start + 2] for start in range(len(text) - 1))
