"""Telling whether two error messages are of one kind, by their structure.

The pytest quarantine carries a copy of this file, so it imports only the standard library.
"""

import re
from functools import lru_cache

_FRAME = re.compile(
    r"\n *\t*(?:at |File \"|(?:async )?def |@|Call log:|goroutine \d|>? *\d+ \||\S+:\d+: in )"
    r"|\n\w+ = "  # pytest lists the test's arguments above its source.
)
_PACKAGE = re.compile(r"^(?:[a-z_]\w*\.)+(?=[A-Z])")
_COLLECTION = re.compile(r"\[[^][]*,[^][]*\]|\{[^{}]*,[^{}]*\}")
_MEASURE = re.compile(r"(?<![\d.])\d[\d.]* ?(?:[mn]?s|(?:milli)?sec\w*)\b|(?<=/tmp/)\S+")
_TOKEN = re.compile(r"\w+(?:[-.:]\w+)*|[=!<>]=|[<>]")
_ID = re.compile(r"\b[A-Za-z_]*\d\w*", re.ASCII)
_VALUE = re.compile(r"\d{1,3}(?:\.\d\d?)?")
_TOKENS = 24  # Fewer than fit where tools cut their messages short.


def without_stack(message: str) -> str:
    """Return what a message says above its stack."""
    if message.startswith("Traceback"):  # Python puts the error last.
        message = next((s for s in message.splitlines()[1:] if s[:1].strip()), message)
    return _FRAME.split(message, 1)[0]


def same_kind(one: str, other: str) -> bool:
    """Say whether two errors have the same type and words, and agree on some small number.

    One side of a comparison may vary, as in `9 != 10` and `8 != 10`. `HTTP 503` is not `HTTP 404`.
    """
    (words, values), (other_words, other_values) = _shape(one), _shape(other)
    return words == other_words and (not values or any(map(str.__eq__, values, other_values)))


@lru_cache(4096)
def _shape(message: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split a message into its words and its small numbers. Ids, ports and times become #."""
    text = _MEASURE.sub("0000", _PACKAGE.sub("", without_stack(message).strip()))
    tokens = _TOKEN.findall(_COLLECTION.sub(" 0000 ", text))[:_TOKENS]
    words = tuple("0" if _VALUE.fullmatch(t) else _masked(t) for t in tokens)
    return words, tuple(filter(_VALUE.fullmatch, tokens))


def _masked(token: str) -> str:
    if token[0].isupper() and len(re.findall("[a-z]", token)) > 5:  # A type, such as Http2Error.
        return re.sub(r"\d+", "#", token)
    # Any group of a UUID or an address may happen to be all letters.
    return re.sub(r"#(?:[-.:](?:#|[a-f]{4}\b))+", "#", _ID.sub("#", token))
