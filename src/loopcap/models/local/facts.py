"""Working out a plan's conditions and loops from the results so far.

A plan is written before any result is seen, so its field names are guesses, and a result may be
prose. The model therefore reads each value out of the results, and code does the logic.
"""

import ast
import json
import operator
import re
from collections.abc import Callable
from typing import Any

from loopcap.evidence import unverified
from loopcap.models.local import grammars, primers, recap
from loopcap.models.local.engine import CHECKING, Session
from loopcap.models.local.request import Request
from loopcap.models.local.steps import parsed

_VALUE_TOKENS, _LIST_TOKENS = 24, 200
_RESULT_CHARACTERS = 2000
_SMALL = range(21)  # Such a number may have been counted, or written as a word.
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:]+)?|\d\d:\d\d")
_WITH_UNIT = re.compile(r"""['"]?[$€£]?(-?\d+(?:,\d{3})*(?:\.\d+)?) ?[^\d'"]{0,12}['"]?""")
_ITEM = re.compile(r"""(?:^\[|, )("(?:[^"\\]|\\.)*"|-?\d+)(?=[,\]])""")
_ORDERS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
}
_SUMS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
# The model is asked only positive questions.
_OPPOSITES: dict[type, ast.cmpop] = {ast.NotEq: ast.Eq(), ast.NotIn: ast.In(), ast.IsNot: ast.Is()}
_VERDICTS = {"True": True, "False": False, "Unknown": None}
_ITEMS = {"type": "array", "items": {"type": ["string", "integer"]}, "maxItems": 64}


class _UnsettledError(Exception):
    """The results lack a figure that a comparison needs."""


class Facts:
    """`known` keeps the model's readings, so that a condition cannot change within a plan."""

    def __init__(self, session: Session, request: Request, known: dict[str, str]) -> None:
        self._session, self._request, self._known = session, request, known
        self._said = [request.instructions, *(message.text for message in request.messages)]
        self._found = [
            request.instructions,
            *(m.text for m in request.messages if m.type == "tool"),
        ]
        self._prompt = ""

    def items(self, source: str) -> list[Any] | None:
        """Return the id or name of each item that a loop goes over, or None if that is unknown."""
        items = _literal(parsed(source))
        if not isinstance(items, list | tuple):
            written = self._ask(
                f"ids({source})", _LIST_TOKENS, grammar=grammars.exactly(_ITEMS), until=_repeats
            )
            if not (written.endswith("]") or _repeats(written)):
                return None
            said = "\n".join(self._said).casefold()
            items = [
                item for item in dict.fromkeys(_listed(written)) if str(item).casefold() in said
            ]
        return list(items)

    def holds(self, condition: str) -> bool | None:
        """Return whether the condition is true, or None if the results do not settle it."""
        return self._truth(parsed(condition))

    def _truth(self, node: ast.expr) -> bool | None:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return _opposite(self._truth(operand))
            case ast.BoolOp(op, values):
                decisive, verdicts = isinstance(op, ast.Or), []
                for value in values:
                    verdicts.append(self._truth(value))
                    if verdicts[-1] is decisive:
                        return decisive
                return None if None in verdicts else not decisive
            case ast.Compare(left, [first, *ops], [middle, *rest]) if ops:
                pair = ast.Compare(left, [first], [middle]), ast.Compare(middle, ops, rest)
                return self._truth(ast.BoolOp(ast.And(), list(pair)))
            case ast.Compare(left, [op], right) if type(op) in _OPPOSITES:
                return _opposite(self._truth(ast.Compare(left, [_OPPOSITES[type(op)]], right)))
            case ast.Compare(left, [op], [right]):
                try:
                    if (verdict := self._compared(left, op, right)) is not None:
                        return verdict
                except (_UnsettledError, ArithmeticError):
                    return None
        grammar = grammars.one_of(_VERDICTS)
        return _VERDICTS.get(self._ask(f"bool({ast.unparse(node)})", 4, grammar=grammar))

    def _compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> bool | None:
        """Compare numbers and dates, which the model does badly. Leave meanings to it."""
        one, other = _literal(left), _literal(right)
        if isinstance(op, ast.In) and one is not None and isinstance(other, list | tuple):
            return str(one).casefold() in [str(item).casefold() for item in other]
        if type(op) not in _ORDERS:
            return None
        if isinstance(op, ast.Eq) and None not in (one, other):
            return str(one).casefold() == str(other).casefold()
        values = [self._value(left), self._value(right)]
        if all(map(_is_number, values)):
            # A limit that nobody gave may be in another unit, as 0.8 is for 80%.
            limits = [limit for limit in (one, other) if _is_number(limit)]
            if all(limit in _SMALL or _is_in(limit, self._said) for limit in limits):
                return _ORDERS[type(op)](*values)
        elif all(isinstance(value, str) and _MOMENT.fullmatch(value) for value in values):
            shared = min(map(len, values))  # A day is compared with the day of a timestamp.
            return _ORDERS[type(op)](*(value.replace("T", " ")[:shared] for value in values))
        elif not isinstance(op, ast.Eq):
            raise _UnsettledError
        elif None not in values and str(values[0]).casefold() == str(values[1]).casefold():
            return True
        return None

    def _value(self, node: ast.expr) -> Any:
        if (value := _literal(node)) is not None:
            return value
        if isinstance(node, ast.BinOp) and type(node.op) in _SUMS:
            parts = [self._value(node.left), self._value(node.right)]
            if all(map(_is_number, parts)):
                return _SUMS[type(node.op)](*parts)
        expression = ast.unparse(node)
        value = _read(self._ask(expression, _VALUE_TOKENS).strip())
        is_count = expression.startswith(("len(", "sum(")) and value in _SMALL
        is_figure = _is_number(value) or (isinstance(value, str) and _MOMENT.fullmatch(value))
        if is_figure and not is_count and not _is_in(value, self._found):
            raise _UnsettledError
        return value

    def _ask(self, expression: str, tokens: int, **options: Any) -> str:
        if expression not in self._known:
            self._prompt = self._prompt or self._opening()
            self._prompt += self._session.defused(f">>> {expression}\n")
            done = self._session.complete(
                CHECKING, self._prompt, n_predict=tokens, stop=["\n"], **options
            )
            self._session.written += done.tokens
            self._prompt = "" if done.cut else f"{self._prompt}{done.text}\n"
            self._known[expression] = done.text
        return self._known[expression]

    def _opening(self) -> str:
        request = self._request
        results = recap.results(request.since_request, _RESULT_CHARACTERS)
        before = [] if results else recap.earlier(request, with_results=True)
        lines = [*(f"Earlier: {line}" for line in before), f"Request: {recap.asked(request)}"]
        told = "".join(f"# {line}\n" for line in (*lines, *results))
        return self._session.begin_text(CHECKING, primers.READING, "", told)


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _read(written: str) -> Any:
    if found := _WITH_UNIT.fullmatch(written):
        return float(found[1].replace(",", ""))
    try:
        return _literal(parsed(written))
    except (SyntaxError, ValueError):
        return None


def _listed(written: str) -> list[Any]:
    """Return the whole items of a JSON list that may be cut off."""
    return [json.loads(item) for item in _ITEM.findall(written)]


def _repeats(written: str) -> bool:
    """With nothing left to name, the model may begin again instead of ending the list."""
    return len(set(items := _listed(written))) < len(items)


def _is_in(figure: float | str, sources: list[str]) -> bool:
    return not unverified(figure if isinstance(figure, str) else f"{abs(figure):.15g}", sources)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _opposite(verdict: bool | None) -> bool | None:
    return None if verdict is None else not verdict
