"""Expressions as a small model means them: prose has fields, and a list has the item named."""

import ast
import re
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from loopcap.expressions.evaluator import Evaluator
from loopcap.expressions.functions import Ranking, members
from loopcap.expressions.values import as_text
from loopcap.models.local.scripts import prose
from loopcap.models.local.scripts.errors import HintError, SeveralError
from loopcap.models.local.scripts.items import named_among
from loopcap.models.local.scripts.known import is_code
from loopcap.models.local.scripts.prose import Prose
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief

_NUMBER = re.compile(r"\d+")
_PROSE_WORDS = 12  # A longer field is a sentence too.


class Lenient(Evaluator):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.records: list[Any] = []  # those whose fields were read, in that order
        self.added: list[str] = []  # different fields that were added up
        self.figures: set[str] = set()  # that were worked out on the way
        self.has_compared = False  # figures, which code does better than any reading
        self.limits: list[Any] = []  # that the script wrote for those comparisons

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id not in self.names and self._is_found(node.id):
            return node.id  # It left the quotes off.
        if isinstance(node, ast.Name) and node.id not in self.names:
            node = ast.Name(self._misspelt(node.id))
        match node:
            case ast.BinOp(
                ast.Subscript(_, ast.Constant(str(one))),
                ast.Add(),
                ast.Subscript(_, ast.Constant(str(other))),
            ):
                self.added += [one, other] * (one != other)
        if isinstance(value := super().value(node), Decimal):
            self.figures.add(as_text(value))
        return value

    def _misspelt(self, name: str) -> str:
        """Another number makes another name, but the first of a series has none."""
        first = name.removesuffix("_1")
        alike = [each for each in self.names if _NUMBER.findall(each) == _NUMBER.findall(first)]
        return next(iter(get_close_matches(first, alike, 1, 0.85)), name)

    def _is_found(self, word: str) -> bool:
        notebook = self.task.notebook
        return is_code(word) and any(f'"{word}"' in notebook.text(c) for c in notebook.calls)

    def truth(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BoolOp | ast.UnaryOp):
            return super().truth(node)
        if (verdict := self._read_test(node)) is not None:
            return verdict
        if isinstance(node, ast.Compare):
            if isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                self.has_compared = True
                self.limits += [n.value for n in node.comparators if isinstance(n, ast.Constant)]
            return super().truth(node)
        return bool(self.value(node))  # The model has seen what it is.

    def holds_text(self, whole: Any, part: Any) -> bool:
        if isinstance(whole, dict):
            return as_text(part) in members(whole)
        return as_text(part).casefold() in as_text(whole).casefold()

    def figure(self, node: ast.expr, value: Any) -> Any:
        if not isinstance(value, Prose):
            return value
        return prose.field(self.task, value, f"figure for {ast.unparse(node)}")

    def item(self, record: Any, key: str) -> Any:
        if isinstance(record, Prose):
            return prose.field(self.task, record, key)
        if isinstance(record, list):
            return self._row(record, key)
        if not isinstance(record, dict):
            is_that_field = any(each.get(key) == record for each in self.records)
            return (
                record
                if is_that_field or type(record) in (int, float)
                else super().item(record, key)
            )
        self.records.append(record)
        near = [name for name in record if key in (name, *name.split("_", 1))]  # "area_m2"
        return super().item(record, near[0] if len(near) == 1 else key)

    def call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name("one" | "next"), [items], [ast.keyword("key", test)]):
                among = members(self.value(items))
                return self._only([each for each in among if self.keyed(test, each) is True])
            case ast.Call(ast.Name("one" | "next"), [items, *_]):
                found = self.value(items)
                return self._only(found) if isinstance(found, list) else found
        return super().call(node)

    def _row(self, rows: list[Any], key: str) -> Any:
        if key.lstrip("-").isdigit():
            is_by_chance = key == "0" and rows and isinstance(rows[0], dict)
            return self._only(rows) if is_by_chance else self._at(rows, key)
        if len(rows) == 1 and not (isinstance(rows[0], dict) and key in rows[0].values()):
            return self.item(rows[0], key)
        records = [row for row in rows if isinstance(row, dict)]
        if records and key in records[0]:
            return self.item(self._only(rows), key)
        return self._only([row for row in records if key in row.values()])

    def _at(self, rows: list[Any], place: str) -> Any:
        """It miscounts its way to an item that the request names."""
        row = super().item(rows, place)
        is_listed = isinstance(row, dict) and not isinstance(rows, Ranking)
        if is_listed and (named := named_among(rows, self.task.wanted)) and row not in named:
            raise HintError("Code must pick the item.")
        return row

    def _only(self, items: list[Any]) -> Any:
        if not items:
            raise ValueError("No item fits.")
        if len(items) == 1 or isinstance(items, Ranking):
            return items[0]
        if len(named := named_among(items, self.task.wanted)) == 1:
            return named[0]
        raise SeveralError(
            f"Several fit, so please say which one you mean: {brief(as_text(items), 400)}"
        )

    def _read_test(self, node: ast.expr) -> bool | None:
        """Have the model judge a test of words against prose. Return None for any other."""
        match node:
            case ast.Compare(left, [ast.NotEq() | ast.NotIn() | ast.IsNot() as op], right):
                plain = ast.In() if isinstance(op, ast.NotIn) else ast.Eq()
                verdict = self._read_test(ast.Compare(left, [plain], right))
                return None if verdict is None else not verdict
            case ast.Compare(ast.Constant(str(claim)), [ast.In()], [subject]):
                pass
            case ast.Compare(
                subject, [ast.Eq() | ast.Is()], [ast.Constant(str() | bool() as word)]
            ):
                claim = f"is {word}"
            case _:
                subject, claim = node, ""
        text, field = self._prose_in(subject)
        if text and not (field or claim):
            raise ValueError("Prose is neither true nor false.")
        return prose.holds(self.task, text, f"{field} {claim}".strip()) if text else None

    def _prose_in(self, node: ast.expr) -> tuple[str, str]:
        """Return the prose that the node reads from, if it does, and the field that it names."""
        match node:
            case ast.Call(ast.Attribute(inner, "lower" | "strip"), []):
                return self._prose_in(inner)
            case (
                ast.Subscript(inner, ast.Constant(str(field)))
                | ast.Attribute(inner, field)
                | ast.Call(ast.Attribute(inner, "get"), [ast.Constant(str(field)), *_])
            ):
                text, outer = self._prose_in(inner)
                if text:
                    return text, f"{outer} {field}".strip()
            case ast.Name() | ast.Call():
                pass
            case _:
                return "", ""
        value = self.value(node)
        is_long = isinstance(value, str) and len(value.split()) > _PROSE_WORDS
        return (value if is_long or isinstance(value, Prose) else ""), ""
