"""How tools, a request and its results stand in a script's prompt."""

import json
from collections.abc import Iterator
from typing import Any

from loopcap.expressions.values import parsed
from loopcap.models.examples import Example, first_of_each
from loopcap.models.local import recap
from loopcap.models.local.request import Call, Request
from loopcap.models.local.scripts import signatures
from loopcap.text import brief

MARK = "#>"  # opens a result
_RESULT_CHARACTERS = 1600
_EARLIER_CHARACTERS = 400


def app(request: Request) -> str:
    lines = [
        *map(signatures.signature, request.allowed),
        *(f"# {line}" for line in recap.instructions(request)),
        *map(_worked, first_of_each(request.examples)),
    ]
    return "\n".join(lines) + "\n\n"


def opening(request: Request, calendar: str, wanted: str) -> str:
    lines = [*earlier(request), f"Request: {recap.asked(request)}{calendar}", f"Wanted: {wanted}"]
    return "".join(f"# {line}\n" for line in lines)


def value(text: str) -> Any:
    """Return a result as a script has it. Records that are keyed by id become a list."""
    found = parsed(text)
    rows = found.values() if isinstance(found, dict) else ()
    shapes = {(*row,) if isinstance(row, dict) else None for row in rows}
    if len(rows) > 1 and len(shapes) == 1 and None not in shapes:
        return [{"id": key, **row} for key, row in found.items()]
    return found


def result(text: str) -> str:
    """Put a result on one line. Code goes through all of a long one, so its start will do."""
    return brief(json.dumps(value(text), ensure_ascii=False), _RESULT_CHARACTERS)


def gave(call: Call, text: str) -> str:
    return f"{brief(signatures.written(call), 300)} gave {recap.readable(text)[:3000]}"


def earlier(request: Request) -> Iterator[str]:
    for exchange in recap.exchanges(request):
        parts = [brief(exchange[0].text, 500)]
        for call, found in list(recap.answered(exchange))[-2:]:
            # Shown part of a list, the model would pick from that part.
            is_short = len(shown := result(found.text)) <= _EARLIER_CHARACTERS
            parts += [signatures.written(call), *[shown] * is_short]
        parts += recap.answer(exchange)
        yield f"Earlier: {' -> '.join(parts)}"


def _worked(example: Example) -> str:
    asked = " ".join(example.request.split())
    line = signatures.written(Call(example.tool, example.args)) if example.tool else "pass"
    return f"\n# Request: {asked}\n# Wanted: {asked}\n{line}"
