"""Whether the arguments of a call come from the conversation, or from nowhere."""

import re
from collections.abc import Iterator
from typing import Any

from loopcap.models.embedded.request import Call, Request, Tool

_PIECE = re.compile(r"\d+|[^\W\d_]+")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_IDENTIFIER = re.compile(r"(?:^|_)(?:id|ID|uuid|sku|email)s?$|[a-z](?:Id|ID)s?$")
_SPELT = "zero one two three four five six seven eight nine ten eleven twelve"
_SCALES = (1, 0.01, 1e3, 1e6, 1e9)  # 5% and 5 million are both written with a 5.


class Source:
    """The words and numbers of some text."""

    def __init__(self, text: str) -> None:
        self.words = set(_PIECE.findall(text.lower()))
        self._stems = {word[:4] for word in self.words if word.isalpha()}
        self.figures = {float(found.replace(",", "")) for found in _NUMBER.findall(text)}
        spelt = {n for n, word in enumerate(_SPELT.split()) if word in self.words}
        numbers = self.figures | spelt | {float(w) for w in self.words if w.isdecimal()}
        self._numbers = {f"{number * scale:.9g}" for number in numbers for scale in _SCALES}

    @classmethod
    def of(cls, request: Request) -> "Source":
        return cls("\n".join(message.text for message in request.messages))

    def has(self, value: Any) -> bool:
        return all(self._has(leaf) for leaf in leaves(value))

    def spells_out(self, value: Any) -> bool:
        pieces = _PIECE.findall(" ".join(map(str, leaves(value))).lower())
        return bool(pieces) and self.words.issuperset(pieces)

    def _has(self, value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return True
        if not isinstance(value, str):
            return abs(value) < 1e300 and f"{abs(value):.9g}" in self._numbers
        pieces = _PIECE.findall(value.lower())
        known = [piece in self.words or piece[:4] in self._stems for piece in pieces]
        return bool(known) and sum(known) * 2 >= len(known)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def guessed(call: Call, tool: Tool, source: Source) -> list[str]:
    """The required arguments whose values nobody gave. Some are fair, as "USD" for dollars is."""
    required = tool["parameters"].get("required", [])
    return [name for name in required if not source.has(call.args.get(name))]


def invented_ids(call: Call, tool: Tool, source: Source) -> list[str]:
    """The required identifiers that nobody gave. These cannot be worked out, only made up."""
    return [
        name
        for name in tool["parameters"].get("required", [])
        if _IDENTIFIER.search(name) and not source.spells_out(call.args.get(name))
    ]
