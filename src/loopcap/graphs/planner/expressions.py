"""The conditions and sums of a plan's steps, in which references stand for results."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from loopcap.expressions.evaluator import WORDS, Evaluator, is_scalar
from loopcap.expressions.values import (
    ARITHMETIC,
    MissingFieldError,
    as_text,
    field_of,
    parsed,
    plain,
)
from loopcap.graphs.planner.references import REFERENCE, Results, resolve
from loopcap.text import brief

FUNCTIONS = ("len", "sum", "min", "max", "abs", "round", "int", "float", "str", "any", "all")
_NODES = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Attribute, ast.Subscript, ast.Call),
    *(ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare, ast.IfExp, ast.ListComp, ast.GeneratorExp),
    *(ast.comprehension, ast.expr_context, ast.boolop, ast.cmpop, ast.Not, ast.USub, ast.UAdd),
    *(ARITHMETIC.keys() - {ast.Pow}),
)
_SLOT = re.compile(r"_ref(\d+)_")
_LONGEST = 2000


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
    known = {*FUNCTIONS, *WORDS, *(ast.unparse(loop.target) for loop in loops)}
    for node in nodes:
        if isinstance(node, ast.Name) and not (node.id in known or _SLOT.fullmatch(node.id)):
            raise ValueError(f"{node.id} names nothing. Write a step's result as {{{{1}}}}.")
        is_foreign = isinstance(node, ast.Call) and ast.unparse(node.func) not in FUNCTIONS
        is_foreign |= isinstance(node, ast.Constant) and not is_scalar(node.value)
        if is_foreign or not isinstance(node, _NODES) or len(loops) > 2:
            raise ValueError(
                f"{brief(text, 80)!r} may only compare, do sums and use {', '.join(FUNCTIONS)}."
            )
    return tree.body, found


class StepEvaluator(Evaluator):
    """`ask` gets each test that code cannot decide, with its facts.

    `is_term` says whether the tools are known to use a word for a value.
    """

    def __init__(
        self,
        results: Results,
        ask: Callable[[str, dict[str, Any]], bool],
        is_term: Callable[[str], bool],
    ) -> None:
        super().__init__()
        self.results, self._ask, self._is_term = results, ask, is_term
        self._references: list[re.Match[str]] = []

    def holds(self, text: str) -> bool:
        tree, self._references = parse(text)
        return self.truth(tree)

    def compute(self, text: str) -> Any:
        tree, self._references = parse(text)
        return plain(self.value(tree))

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return _SLOT.sub(lambda slot: as_text(self._resolved(slot)), text)
            case ast.Name(name) if slot := _SLOT.fullmatch(name):
                return self._resolved(slot)
        return super().value(node)

    def judge(self, test: ast.expr, error: ValueError) -> bool:
        return self._ask(*self._question(test))

    def is_guess(self, side: ast.expr, word: str) -> bool:
        has_name = any(isinstance(part, ast.Name) for part in ast.walk(side))
        return not (has_name or _SLOT.search(ast.unparse(side)) or self._is_term(word))

    def _resolved(self, slot: re.Match[str]) -> Any:
        return resolve(self._references[int(slot[1])], self.results)

    def _question(self, node: ast.expr) -> tuple[str, dict[str, Any]]:
        """Write a test with names, and give each name the nearest value that exists."""
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        facts = {name: plain(self.names[name]) for name in names if name in self.names}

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
