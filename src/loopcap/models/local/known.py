"""What has been said and found for a request, and so which of the model's values are guesses."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from loopcap.evidence import unverified
from loopcap.grounding import invented_ids
from loopcap.models.local import recap
from loopcap.models.local.request import Call, Request

_CODE = re.compile(r"\b(?:[A-Za-z]{1,12}-?\d[\w-]*|\d{4}-\d\d-\d\d)")
_RECORD = re.compile(r"(?m)(?<=^- ).+|(?:[^-\n.]|\.(?! )|(?<!^)-)+")  # a list's line, or a sentence


class Known:
    def __init__(self, request: Request, asked: str) -> None:
        self.told = [*(m.text for m in request.before_work if m.type == "human"), asked]
        self.instructions = request.instructions
        self.found = [request.instructions]  # by the developer and the tools
        self.results: list[tuple[Call, str]] = []
        for call, result in recap.answered(request.before_work):
            if result.status != "error":
                self.add(call, result.text)
        self.at_first = self.all  # all that a plan can know

    @property
    def all(self) -> list[str]:
        return [*self.told, *self.found]

    def add(self, call: Call, result: str) -> None:
        self.results.append((call, result))
        self.found += [json.dumps(call.args, ensure_ascii=False), result]

    def has_field(self, name: str) -> bool:
        return any(f'"{name}":' in result for _, result in self.results)

    def is_guess(self, args: dict[str, Any]) -> bool:
        """Whether an id among them is in no source, or is that of another kind of thing."""
        invented = invented_ids({"name": "", "args": args, "id": None}, self.told, self.found)
        return any(invented) or any(self._is_other_id(*pair) for pair in args.items())

    def records(self, item: Any) -> Iterator[tuple[Call, str, list[str]]]:
        """Yield each record that names the item, newest first, with its call and its fellows."""
        named = re.compile(rf"(?<![\w-]){re.escape(str(item))}(?![\w-])")
        for call, result in reversed(self.results):
            fellows = _RECORD.findall(recap.readable(result))
            yield from ((call, record, fellows) for record in fellows if named.search(record))

    def _is_other_id(self, name: str, value: Any) -> bool:
        if not (name.endswith("_id") and isinstance(value, str)) or value.isdigit():
            return False
        as_field = re.compile(rf'"(\w+)": ?{re.escape(json.dumps(value))}')
        fields = {field for text in self.found for field in as_field.findall(text)}
        return bool(fields) and all(
            field.endswith("_id") and field[:-3] not in name and name[:-3] not in field
            for field in fields
        )


def without_codes(text: str) -> str:
    """The digits of an id or a date are no amount."""
    return _CODE.sub(" ", text)


def is_new(value: Any, sources: Sequence[str]) -> bool:
    """Whether it is a figure, a date or a word that nobody wrote so. Prose is the model's own."""
    if type(value) in (int, float):
        return bool(unverified(f"{abs(value):.15g}", map(without_codes, sources)))
    if not isinstance(value, str) or " " in value.strip():
        return False
    return not any(value.casefold() in source.casefold() for source in sources)
