"""Conditions and sums over results, in a small part of Python's syntax. Nothing is ever run.

Results are bound as values and never pasted into the text, so they cannot change an expression.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from math import isfinite
from typing import Any

from loopcap.graphs.planner.references import (
    REFERENCE,
    MissingFieldError,
    Results,
    as_text,
    field_of,
    items_of,
    parsed,
    resolve,
)
from loopcap.text import brief

FUNCTIONS = ("len", "sum", "min", "max", "abs", "round", "int", "float", "str", "any", "all")
_ARITHMETIC: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_ORDER: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NODES = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Attribute, ast.Subscript, ast.Call),
    *(ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare, ast.IfExp, ast.ListComp, ast.GeneratorExp),
    *(ast.comprehension, ast.expr_context, ast.boolop, ast.cmpop, ast.Not, ast.USub, ast.UAdd),
    *_ARITHMETIC,
)
_WORDS = {"true": True, "false": False, "null": None}
_SLOT = re.compile(r"_ref(\d+)_")
_NUMBER = re.compile(r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d{1,40})(?:\.\d+)?)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")
_LONGEST = 2000


class UnclearError(ValueError):
    """Code cannot tell, as the values are of other kinds or in other words than was expected."""


def parse(text: str) -> tuple[ast.expr, list[re.Match[str]]]:
    """Return an expression's tree and references. Raise ValueError for what is not allowed."""
    found = list(REFERENCE.finditer(text))
    slots = iter(range(len(found)))
    try:
        if len(text) > _LONGEST or _SLOT.search(text):
            raise SyntaxError
        tree = ast.parse(REFERENCE.sub(lambda _: f"_ref{next(slots)}_", text).strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"{brief(text, 80)!r} is not an expression like {{{{1}}}} < 5.") from None
    nodes = list(ast.walk(tree.body))
    loops = [node for node in nodes if isinstance(node, ast.comprehension)]
    known = {*FUNCTIONS, *_WORDS, *(ast.unparse(loop.target) for loop in loops)}
    for node in nodes:
        if isinstance(node, ast.Name) and not (node.id in known or _SLOT.fullmatch(node.id)):
            raise ValueError(f"{node.id} names nothing. Write a step's result as {{{{1}}}}.")
        is_foreign = isinstance(node, ast.Call) and ast.unparse(node.func) not in FUNCTIONS
        is_foreign |= isinstance(node, ast.Constant) and not _is_scalar(node.value)
        if is_foreign or not isinstance(node, _NODES) or len(loops) > 2:
            raise ValueError(
                f"{brief(text, 80)!r} may only compare, do sums and use {', '.join(FUNCTIONS)}."
            )
    return tree.body, found


def _is_scalar(value: object) -> bool:
    return (
        value is None or isinstance(value, str | int) or (type(value) is float and isfinite(value))
    )


@dataclass
class Evaluator:
    """Works out one expression. `judge` gets each test that code cannot decide, with its facts."""

    results: Results
    judge: Callable[[str, dict[str, Any]], bool]
    is_term: Callable[[str], bool]  # Whether the tools are known to use this word for a value.
    _references: list[re.Match[str]] = field(default_factory=list)
    _items: dict[str, Any] = field(default_factory=dict)

    def holds(self, text: str) -> bool:
        tree, self._references = parse(text)
        return self._truth(tree)

    def compute(self, text: str) -> Any:
        tree, self._references = parse(text)
        return _plain(self._value(tree))

    def _truth(self, node: ast.expr) -> bool:
        match node:
            case ast.BoolOp(op, values):
                return (all if isinstance(op, ast.And) else any)(map(self._truth, values))
            case ast.UnaryOp(ast.Not(), operand):
                return not self._truth(operand)
            case ast.Compare(left, [ast.NotEq() | ast.IsNot() | ast.NotIn() as op], right):
                plain = ast.In() if isinstance(op, ast.NotIn) else ast.Eq()
                return not self._truth(ast.Compare(left, [plain], right))
            case ast.Compare(left, ops, right) if len(ops) > 1:
                pairs = zip([left, *right], ops, right, strict=False)
                return all(self._truth(ast.Compare(a, [op], [b])) for a, op, b in pairs)
        try:
            if isinstance(node, ast.Compare):
                return self._compared(node.left, node.ops[0], node.comparators[0])
            value = self._value(node)
            if value and isinstance(value, str | dict):  # It may say "no", or "not found".
                raise UnclearError
            return bool(value)
        except (UnclearError, MissingFieldError):
            return self.judge(*self._question(node))

    def _compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> bool:
        one, other = self._value(left), self._value(right)
        if type(op) in _ORDER:
            is_dated = all(isinstance(v, str) and _DATE.fullmatch(v) for v in (one, other))
            return _ORDER[type(op)](*(v if is_dated else _number(v) for v in (one, other)))
        if isinstance(op, ast.In) and not isinstance(other, list):
            raise UnclearError
        others = other if isinstance(op, ast.In) else [other]
        if any(_key(one) == _key(each) for each in others):
            return True
        # The plan was written before the results: its "late" may be their "delayed".
        sides = ((left, [one]), (right, others))
        guesses = [v for side, values in sides if not self._is_fact(side) for v in values]
        if any(isinstance(_key(v), str) and v and not self.is_term(v) for v in guesses):
            raise UnclearError
        if one is not None and any(v and type(_key(v)) is not type(_key(one)) for v in others):
            raise UnclearError
        if isinstance(_key(one), str | dict | list) and one and not any(others):
            raise UnclearError  # Such as "out of stock" == 0.
        return False

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return _SLOT.sub(lambda slot: as_text(self._resolved(slot)), text)
            case ast.Constant(int() | float() | None as value):
                return value
            case ast.Name(name):
                slot = _SLOT.fullmatch(name)
                return self._resolved(slot) if slot else self._items.get(name, _WORDS.get(name))
            case ast.List(items) | ast.Tuple(items):
                return list(map(self._value, items))
            case ast.Attribute(record, name):
                return field_of(self._value(record), name)
            case ast.Subscript(record, key):
                return field_of(self._value(record), as_text(_plain(self._value(key))))
            case ast.IfExp(test, body, other):
                return self._value(body if self._truth(test) else other)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return _number(self._value(operand)) * (-1 if isinstance(op, ast.USub) else 1)
            case ast.BinOp(left, op, right):
                return _combined(self._value(left), op, self._value(right))
            case ast.Call(ast.Name(name), args):
                return _called(name, list(map(self._value, args)))
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return [inner._value(item) for inner in self._rounds(loops)]
        return self._truth(node)

    def _rounds(self, loops: list[ast.comprehension]) -> Iterator["Evaluator"]:
        if not loops:
            yield self
            return
        for item in items_of(self._value(loops[0].iter)):
            inner = replace(self, _items={**self._items, ast.unparse(loops[0].target): item})
            if all(map(inner._truth, loops[0].ifs)):
                yield from inner._rounds(loops[1:])

    def _resolved(self, slot: re.Match[str]) -> Any:
        return resolve(self._references[int(slot[1])], self.results)

    def _is_fact(self, node: ast.expr) -> bool:
        has_name = any(isinstance(part, ast.Name) for part in ast.walk(node))
        return has_name or bool(_SLOT.search(ast.unparse(node)))

    def _question(self, node: ast.expr) -> tuple[str, dict[str, Any]]:
        """Write a test with names, and give each name the nearest value that exists."""
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        facts = {name: _plain(self._items[name]) for name in names if name in self._items}

        def named(slot: re.Match[str]) -> str:
            found = self._references[int(slot[1])]
            value, name = parsed(self.results(int(found[1]))), f"result{found[1]}"
            path = found[2].split(".")[1:]
            with suppress(MissingFieldError):
                while path:
                    value, key = field_of(value, path[0]), path.pop(0)
                    name = key if key.isidentifier() else "item"
            while facts.setdefault(name, value) != value:
                name += "_"
            return ".".join([name, *path])

        return _SLOT.sub(named, ast.unparse(node)), facts


def _number(value: Any) -> Decimal:
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return Decimal(str(value))
    if isinstance(value, str) and (found := _NUMBER.fullmatch(value.strip())):
        return Decimal(found[1].replace(",", ""))
    raise UnclearError(f"{brief(as_text(_plain(value)), 200)} is not a number.")


def _key(value: Any) -> Any:
    """Return what equal values have in common."""
    try:
        return _number(value)
    except UnclearError:
        return value.strip().casefold() if isinstance(value, str) else value


def _combined(one: Any, op: ast.operator, other: Any) -> Any:
    if isinstance(op, ast.Add) and isinstance(one, list) and isinstance(other, list):
        return one + other
    try:
        return _ARITHMETIC[type(op)](_number(one), _number(other))
    except ArithmeticError:
        raise ValueError("The sum divides by zero, or is too large.") from None


def _called(name: str, args: list[Any]) -> Any:
    try:
        if name == "str":
            return as_text(_plain(args[0]))
        if name in ("abs", "float", "int", "round"):
            number, places = _number(args[0]), int(_number([*args, 0][1]))
            rounded = number.quantize(Decimal(1).scaleb(-places), "ROUND_HALF_UP")
            return {"abs": abs(number), "float": number, "int": int(number)}.get(name, rounded)
        items = args if len(args) > 1 else items_of(args[0])
    except (ArithmeticError, IndexError, ValueError) as error:
        raise UnclearError(f"{name} cannot take that. {error}") from None
    if name == "len":
        return len(items)
    if name in ("any", "all") and all(isinstance(item, bool) for item in items):
        return any(items) if name == "any" else all(items)
    if name in ("min", "max") and items:
        return (min if name == "min" else max)(map(_number, items))
    if name == "sum":
        return sum(int(item) if isinstance(item, bool) else _number(item) for item in items)
    raise UnclearError(f"{name} cannot take {brief(as_text(_plain(items)), 200)}")


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return list(map(_plain, value)) if isinstance(value, list) else value
