"""Working out an expression. Results are bound as values, so they cannot change its meaning."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import isfinite
from typing import Any

from loopcap.expressions import functions
from loopcap.expressions.functions import FUNCTIONS, METHODS, RANKINGS, applied, members
from loopcap.expressions.values import (
    MissingFieldError,
    UnclearError,
    as_text,
    combined,
    field_of,
    items_of,
    likeness,
    number,
    ranks,
)
from loopcap.text import brief

WORDS = {"true": True, "false": False, "null": None}
_ORDER: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MOST_CHARACTERS = 10_000_000
_MOST_NODES = 1_000_000  # Loops within loops would otherwise take hours.
_FIGURE = r"-?(?:0|[1-9]\d*)(?:\.\d+)?"
_COMPARISON = re.compile(rf"{_FIGURE} ?(?:[<>]=?|==) ?{_FIGURE}")


class Evaluator:
    """It raises ValueError for whatever it cannot work out. A subclass says where names lead."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self._nodes = 0

    def judge(self, test: ast.expr, error: ValueError) -> bool:
        """Decide a test that code cannot."""
        raise error

    def is_guess(self, side: ast.expr, word: str) -> bool:
        """Whether a tool may well have another word for this one: "late" for "delayed"."""
        return False

    def holds_text(self, whole: Any, part: Any) -> bool:
        raise UnclearError

    def figure(self, node: ast.expr, value: Any) -> Any:
        """Return the value as it is wanted where a number belongs."""
        return value

    def each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(map(work, items))

    def truth(self, node: ast.expr) -> bool:
        match node:
            case ast.BoolOp(op, values):
                return (all if isinstance(op, ast.And) else any)(map(self.truth, values))
            case ast.UnaryOp(ast.Not(), operand):
                return not self.truth(operand)
            case ast.Compare(left, [ast.NotEq() | ast.IsNot() | ast.NotIn() as op], right):
                plain = ast.In() if isinstance(op, ast.NotIn) else ast.Eq()
                return not self.truth(ast.Compare(left, [plain], right))
            case ast.Compare(left, ops, right) if len(ops) > 1:
                pairs = zip([left, *right], ops, right, strict=False)
                return all(self.truth(ast.Compare(a, [op], [b])) for a, op, b in pairs)
        try:
            if isinstance(node, ast.Compare):
                return self._compared(node.left, node.ops[0], node.comparators[0])
            value = self.value(node)
            if value and isinstance(value, str | dict):  # It may say "no", or "not found".
                raise UnclearError(f"{brief(as_text(value), 80)} is neither true nor false.")
            return bool(value)
        except (UnclearError, MissingFieldError) as error:
            return self.judge(node, error)

    def value(self, node: ast.expr) -> Any:  # noqa: C901 - a case for each kind of node
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise ValueError("That takes too many steps.")
        match node:
            case ast.Constant(value) if is_scalar(value):
                return value
            case ast.Name(name) if name in self.names or name in WORDS:
                return self.names.get(name, WORDS.get(name))
            case ast.Name(name):
                raise ValueError(f"{name} is not defined.")
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return _limited(self.each(self.value, items))
            case ast.Dict(keys, values) if all(keys):
                names = [as_text(self.value(key)) for key in keys if key]
                return _limited(dict(zip(names, self.each(self.value, values), strict=True)))
            case ast.FormattedValue(inner):
                return self.value(inner)
            case ast.JoinedStr(parts):
                return _limited("".join(map(as_text, self.each(self.value, parts))))
            case ast.Attribute(record, name):
                return self.item(self.value(record), name)
            case ast.Subscript(record, ast.Slice(lower, upper, None)):
                start, stop = (int(number(self.value(n))) if n else None for n in (lower, upper))
                return type(items := items_of(self.value(record)))(items[start:stop])
            case ast.Subscript(record, key):
                return self.item(self.value(record), as_text(self.value(key)))
            case ast.IfExp(test, body, other):
                return self.value(body if self.truth(test) else other)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return number(self.value(operand)) * (-1 if isinstance(op, ast.USub) else 1)
            case ast.BinOp(left, op, right):
                one, other = self.each(self.value, [left, right])
                if not (isinstance(one, str) and isinstance(other, str) and type(op) is ast.Add):
                    one, other = self.figure(left, one), self.figure(right, other)
                return combined(one, op, other)
            case ast.Call():
                return self.call(node)
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return _limited(self._gathered(item, loops))
            case ast.SetComp(item, loops):
                return FUNCTIONS["set"](self._gathered(item, loops))
            case ast.DictComp(key, item, loops):
                return {as_text(k): v for k, v in self._gathered(ast.Tuple([key, item]), loops)}
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare():
                return self.truth(node)
        raise ValueError(f"{brief(ast.unparse(node), 60)} cannot be worked out.")

    def item(self, record: Any, key: str) -> Any:
        return field_of(record, key)

    def call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name(name), [_, *_]) if name in RANKINGS:
                return self._ranked(name, node)
            case ast.Call(ast.Name(name), args, []) if name in FUNCTIONS:
                return applied(name, FUNCTIONS[name], self.each(self.value, args))
            case ast.Call(ast.Attribute(record, "get"), [key, *_]):
                return self.item(self.value(record), as_text(self.value(key)))
            case ast.Call(ast.Attribute(owner, name), args, []) if name in METHODS:
                return applied(name, METHODS[name], self.each(self.value, [owner, *args]))
        raise ValueError(f"There is no function {brief(ast.unparse(node.func), 60)}.")

    def bind(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.names[name] = value
            case ast.Tuple(parts) if isinstance(value, list) and len(value) == len(parts):
                for part, item in zip(parts, value, strict=True):
                    self.bind(part, item)
            case _:
                raise ValueError(f"{ast.unparse(target)} cannot hold {brief(as_text(value), 80)}")

    @contextmanager
    def _bound(self, target: ast.expr, value: Any) -> Iterator[None]:
        outer, self.names = self.names, dict(self.names)
        try:
            self.bind(target, value)
            yield
        finally:
            self.names = outer

    def _gathered(self, item: ast.expr, loops: list[ast.comprehension]) -> list[Any]:
        if not loops:
            return [self.value(item)]

        def of(member: Any) -> list[Any]:
            with self._bound(loops[0].target, member):
                return self._gathered(item, loops[1:]) if all(map(self.truth, loops[0].ifs)) else []

        return [one for found in self.each(of, members(self.value(loops[0].iter))) for one in found]

    def _ranked(self, name: str, node: ast.Call) -> Any:
        given, options = self.each(self.value, node.args), {k.arg: k.value for k in node.keywords}
        items = given if given[1:] else members(given[0])
        keys = self.each(partial(self.keyed, options["key"]), items) if "key" in options else items
        reverse = "reverse" in options and self.truth(options["reverse"])
        return functions.ranked(name, items, keys, reverse=reverse)

    def keyed(self, function: ast.expr, item: Any) -> Any:
        match function:
            case ast.Lambda(ast.arguments(args=[ast.arg(name)]), body):
                pass
            case _:
                name, body = (
                    " ",
                    ast.copy_location(ast.Call(function, [ast.Name(" ")], []), function),
                )
        with self._bound(ast.Name(name), item):
            return self.value(body)

    def _compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> bool:
        one, other = self.each(self.value, [left, right])
        if type(op) in _ORDER:
            return _ORDER[type(op)](*ranks([self.figure(left, one), self.figure(right, other)]))
        if isinstance(op, ast.In) and not isinstance(other, list):
            return self.holds_text(other, one)
        others = other if isinstance(op, ast.In) else [other]
        if any(likeness(one) == likeness(each) for each in others):
            return True
        sides = ((left, one), *((right, each) for each in others))
        is_unclear = any(
            isinstance(likeness(word), str) and word and self.is_guess(side, word)
            for side, word in sides
        )
        kind = type(likeness(one))
        is_unclear |= one is not None and any(v and type(likeness(v)) is not kind for v in others)
        # Such as "out of stock" == 0.
        is_zero = not any(others) and any(each is not None for each in others)
        if is_unclear or (issubclass(kind, str | dict | list) and one and is_zero):
            raise UnclearError(f"{brief(as_text(one), 80)} is not like {brief(as_text(other), 80)}")
        return False


def _limited(value: Any) -> Any:
    """A value that holds another twice over doubles with each line."""
    if len(as_text(value)) > _MOST_CHARACTERS:
        raise ValueError("The result is too long.")
    return value


def is_scalar(value: object) -> bool:
    return (
        value is None or isinstance(value, str | int) or (type(value) is float and isfinite(value))
    )


def compared(text: str) -> bool | None:
    """Work out "8 > 10", as a model finds figures better than it compares them."""
    if not _COMPARISON.fullmatch(text):
        return None
    return Evaluator().truth(ast.parse(text, mode="eval").body)
