"""An action's arguments: the plan's own if the user gave them, or else ones from the results."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator

from loopcap.grounding import is_id_name
from loopcap.models.local import checks, grammars, scripts, signatures
from loopcap.models.local.givens import DAY, Givens
from loopcap.models.local.inquiry import Inquiry
from loopcap.models.local.known import is_new
from loopcap.models.local.request import Tool
from loopcap.models.local.scripts import UNKNOWN, Items


class Arguments:
    def __init__(
        self, lookups: Sequence[Tool], inquiry: Inquiry, givens: Givens, wanted: str
    ) -> None:
        self._inquiry, self._known, self._givens = inquiry, inquiry.known, givens
        self._keys = {name for tool in lookups for name in signatures.fields(tool)}
        self._has_lookups, self._wanted = bool(lookups), wanted

    def of(
        self, tool: Tool, given: Mapping[str, ast.expr], items: Items
    ) -> Iterator[tuple[str, Any]]:
        """Yield each name and value. One that is needed and that nobody knows is UNKNOWN."""
        for name in signatures.fields(tool):
            is_required = name in signatures.required(tool)
            if is_required or (name in given and scripts.literal(given[name], items) is not None):
                value = self._value(tool, name, given.get(name), items)
                if is_required or value is not UNKNOWN:
                    yield name, value

    def _value(self, tool: Tool, name: str, node: ast.expr | None, items: Items) -> Any:
        if scripts.called(node) == "ask":
            return UNKNOWN
        value, sources = scripts.literal(node, items), self._known.at_first
        schema = grammars.of_field(tool["parameters"], name)
        if is_item := isinstance(node, ast.Name) and node.id in items:
            sources = self._known.all
            as_declared = {"integer": int, "string": str}.get(schema.get("type", ""), type(value))
            with suppress(ValueError):  # A list holds its numbers as text, or its texts as numbers.
                value = as_declared(value)
        is_usable = value is not UNKNOWN and Draft202012Validator(schema).is_valid(value)
        is_guess = is_usable and self._known.is_guess({name: value})
        if is_guess or not is_usable or (not is_item and self._is_name_for_id(name, value)):
            what = "" if node is None or is_guess else scripts.in_words(node, items)
            value = self._inquiry.find(tool, name, what)
            sources = self._known.all
        if isinstance(value, str) and DAY.match(value):  # That today has a date does not choose it.
            sources = [source for source in sources if source != self._known.instructions]
        if value is UNKNOWN or not is_new(value, sources):
            return value
        return value if self._givens.has(tool, name, value, self._wanted) else UNKNOWN

    def _is_name_for_id(self, name: str, value: Any) -> bool:
        """A `from_account` takes an id if a lookup takes an `account_id`."""
        takes_id = is_id_name(name) or f"{name.rpartition('_')[2]}_id" in self._keys
        return self._has_lookups and takes_id and checks.is_words(str(value))
