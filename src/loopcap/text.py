"""Making other people's text safe to store and to print."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Replace what a database refuses: NUL and lone surrogates."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def brief(text: str, limit: int) -> str:
    """Return the text on one line of at most `limit` characters."""
    line = " ".join(text[: limit * 8].split())
    fits = len(line) <= limit and len(text) <= limit * 8
    return line if fits else line[: limit - 1].rstrip() + "…"


def count(number: int, noun: str) -> str:
    """Return "1 run" or "2 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
