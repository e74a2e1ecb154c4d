"""Reading from a result in words the fields that a script takes it to have."""

import re
from contextlib import suppress
from typing import Any

from loopcap.evidence import unverified
from loopcap.expressions.evaluator import compared
from loopcap.expressions.values import MissingFieldError, number
from loopcap.models.local.scripts import primers
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief

_VERDICTS = {"yes": True, "no": False}
_SMALL = [str(small) for small in range(21)]  # These may have been counted, or spelt out.


class Prose(str):
    """A result in words, which may deny a word that it holds."""

    __slots__ = ()


def holds(task: Task, text: str, claim: str) -> bool:
    said = _said(task, text, "Claim", claim).lower()
    if (verdict := compared(said)) is not None and not unverified(said, [text, claim]):
        return verdict
    if said not in _VERDICTS:
        raise MissingFieldError(f"The text does not tell whether {claim}.")
    return _VERDICTS[said]


def field(task: Task, text: str, name: str) -> Any:
    """Return a yes, a no, or a figure or words that the text holds."""
    if (said := _said(task, text, "Field", name)).lower() in _VERDICTS:
        return _VERDICTS[said.lower()]
    if not unverified(said, [text, *_SMALL]):
        with suppress(ValueError):
            return said if re.match(r"0\d", said) else number(said)
        if (
            said
            and said.casefold() in text.casefold()
            and not _is_other_code(task, text, name, said)
        ):
            return said
    raise MissingFieldError(f"The text does not give the {name}.")


def _is_other_code(task: Task, text: str, name: str, said: str) -> bool:
    """Asked for a code, it gives any. The text or its tool must speak of that kind of thing."""
    called = {call.name for call in task.notebook.calls}
    tools = (tool for tool in task.request.allowed if tool["name"] in called)
    about = " ".join(
        [text, *(f"{tool['name']} {tool['description']}" for tool in tools)]
    ).casefold()
    kinds = re.findall(r"[a-z]{4,}", name.casefold())
    is_code = re.fullmatch(r"[A-Za-z]+[-_]?\d+", said)
    return bool(is_code and kinds) and not any(kind[:4] in about for kind in kinds)


def _said(task: Task, text: str, label: str, asked: str) -> str:
    rest = f"Text: {brief(text, 3000)}\n{label}: {brief(asked.replace('_', ' '), 200)}\nIt says:"
    said = task.read(primers.READING, rest, stop="\n\n")
    return said.partition("\nSo:")[2].partition("\n")[0].strip().rstrip(".")
