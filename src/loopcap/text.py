"""Making other people's text safe to store and to print."""

import json
import keyword
import os
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from math import isfinite
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_SECRET_NAME = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$")
_KEY_SHAPE = re.compile(r"\b(sk-|gsk_)[\w*-]{16,}")


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Spell out line breaks too, so that a name or an id cannot start a line of its own."""
    return printable(text).replace("\n", "\\n")


def with_margin(text: str, margin: str = "  | ") -> str:
    """Make text printable, and mark its later lines so that none can pass for one of ours."""
    return printable(text).replace("\n", f"\n{margin}")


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


def redact(text: str, *secrets: str | None) -> str:
    """Blank out keys: the given ones, those in the environment, and anything shaped like one."""
    named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    for secret in (*secrets, *(value for value in named if len(value) >= 8)):
        if secret:
            text = text.replace(secret, "[key]")
    return _KEY_SHAPE.sub("[key]", text)


def error_text(error: BaseException, limit: int = 500) -> str:
    """Write an exception's type and message on one line, with keys blanked out."""
    return brief(redact(f"{type(error).__name__}: {error}"), limit)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Copy nested dicts and lists, and pass every other value in them through `change`."""
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(change, item) for item in value]
    return change(value)


def storable_json(value: Any, depth: int = 32) -> Any:
    """Copy plain JSON data with its text made storable. Raise ValueError for anything else."""
    if depth == 0:
        raise ValueError("it is nested more than 32 deep")
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, Mapping):
        return {storable(str(k)): storable_json(v, depth - 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [storable_json(item, depth - 1) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        return value
    raise ValueError(f"{brief(repr(value), 40)} is not JSON data")


def call_text(tool: str, args: Mapping[str, Any]) -> str:
    """Write a call as Python would: refund(order_id="17")."""
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in args.items())
    return f"{tool}({', '.join(pairs)})"


def identifier(name: str) -> str:
    """Return a tool's name as Python could have it."""
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def grammar_literal(text: str) -> str:
    """Quote text for a GBNF grammar, which has no escapes for some control characters."""
    return json.dumps(re.sub(r"[\x00-\x1f]", " ", text), ensure_ascii=False)


def ranges(numbers: Iterable[int]) -> str:
    """Write numbers in order, and each run of them as its ends: "2-4, 7"."""
    pairs = enumerate(sorted(set(numbers)))
    runs = ([n for _, n in run] for _, run in groupby(pairs, lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def file_stem(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[:60]


def flat(text: str) -> str:
    """Printable text on one line, with single spaces."""
    return " ".join(printable(text).split())
