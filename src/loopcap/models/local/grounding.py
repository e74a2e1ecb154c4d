"""Whether the arguments of a call come from the conversation, or from nowhere."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from loopcap.models.local import cues, relevance
from loopcap.models.local.request import Call, Tool

_PIECE = re.compile(r"\d+|[^\W\d_]+")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+")
_EXAMPLE = re.compile(r"e\.g|example|such as|like", re.IGNORECASE)
_NAME = re.compile(r"(?![A-Z]{4,5}$)[^\W\d][^\d]{3,40}")  # Not a date, a code like "USD", or prose.
_IDENTIFIERS = {"id", "ids", "uuid", "sku"}
_COMPOSED = {"body", "content", "message", "query", "reason", "subject", "summary", "text"}
_SPELT = "zero one two three four five six seven eight nine ten eleven twelve"
_SCALES = (1, 0.01, 1e3, 1e6, 1e9)  # 5% and 5 million are both written with a 5.


class Source:
    """The words and numbers of some text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._plain = _plain(text)
        self._words = set(self._plain.split())
        self._stems = {word[:4] for word in self._words if word.isalpha()}
        numbers = {float(found.replace(",", "")) for found in _NUMBER.findall(text)}
        numbers |= {float(word) for word in self._words if word.isdecimal()}
        numbers |= {n for n, word in enumerate(_SPELT.split()) if word in self._words}
        self._numbers = {f"{number * scale:.9g}" for number in numbers for scale in _SCALES}

    def share(self, value: Any) -> float:
        """How much of the value is here, from 0 to 1, allowing for other forms of a word."""
        return min((self._share(leaf) for leaf in _leaves(value)), default=1)

    def spells_out(self, value: Any) -> bool:
        """Whether the value is here word for word, but for case and punctuation."""
        return all(_plain(str(leaf)) in self._plain for leaf in _leaves(value))

    def rewords(self, value: str) -> bool:
        """Whether some recent words mean the same, as "U.S." and "United States" do."""
        recent = self._text[-2000:].split()[-60:]
        return relevance.means_the_same(value, [*recent, *map(" ".join, pairwise(recent))])

    def _share(self, value: Any) -> float:
        if value is None or isinstance(value, bool):
            return 1
        if not isinstance(value, str):
            return abs(value) < 1e300 and f"{abs(value):.9g}" in self._numbers
        pieces = _PIECE.findall(value.lower())
        known = sum(piece in self._words or piece[:4] in self._stems for piece in pieces)
        return known / max(len(pieces), 1)


def guessed(call: Call, tool: Tool, source: Source) -> bool:
    """Whether a required value was never given. That can be fair, as "USD" for dollars is."""
    return any(source.share(call.args.get(name)) < 0.5 for name in _required(tool))


def missing(call: Call, tool: Tool, source: Source) -> list[str]:
    """The required arguments that cannot have been worked out, only made up."""
    return [name for name in _required(tool) if _made_up(name, call.args.get(name), tool, source)]


def tidied(call: Call, tool: Tool, source: Source) -> Call:
    """The call without the optional arguments that were made up."""
    kept = {
        name: value
        for name, value in call.args.items()
        if name in _required(tool) or not _made_up(name, value, tool, source)
    }
    return Call(call.name, kept)


def _made_up(name: str, value: Any, tool: Tool, source: Source) -> bool:
    parts = set(cues.words(name))
    schema = tool["parameters"].get("properties", {}).get(name)
    if any(key in str(schema) for key in ("'enum'", "'const'", "'$ref'")):
        return False
    if parts & _IDENTIFIERS or (isinstance(value, str) and _ADDRESS.fullmatch(value)):
        return not source.spells_out(value)
    if not isinstance(value, str) or parts & _COMPOSED:
        return False
    if Source(str(schema)).spells_out(value) and not _EXAMPLE.search(str(schema)):
        return False  # One of the choices in its description.
    unheard = _NAME.fullmatch(value) and source.share(value) == 0
    return not value or bool(unheard and not source.rewords(value))


def _plain(text: str) -> str:
    return f" {' '.join(_PIECE.findall(text.lower()))} "


def _required(tool: Tool) -> list[str]:
    return list(tool["parameters"].get("required", []))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
