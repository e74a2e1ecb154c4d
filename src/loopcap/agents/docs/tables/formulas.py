"""Columns that are worked out from others: `"qty" * "price"`, `MONTH("date")`, `YEAR("date")`."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from decimal import Context, Decimal

from loopcap.agents.docs.tables.columns import Column
from loopcap.errors import UsageError
from loopcap.text import brief

_NAME = re.compile(r'"([^"]+)"')
_PERIOD = re.compile(rf"(MONTH|YEAR)\({_NAME.pattern}\)", re.IGNORECASE)
_MAX_SIGNS = 200
_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Context(prec=28).divide,
}


def is_formula(text: str) -> bool:
    return bool(_NAME.search(text))


def cells(
    formula: str,
    column: Callable[[str], Column],
    rows: Sequence[int],
    size: int,
    day_first: bool | None,
) -> list[str]:
    """Work out the cells of some rows. A blank among a row's figures leaves its cell blank."""
    if period := _PERIOD.fullmatch(formula):
        dated, end = column(period[2]), 7 if period[1].upper() == "MONTH" else 4
        labels = {cell: day.isoformat()[:end] for cell, day in dated.dates(day_first).items()}
        return [labels.get(cell, "") for cell in dated.cells]
    used = {name: column(name) for name in _NAME.findall(formula)}
    numbers = {name: each.numbers(rows)[0] for name, each in used.items()}
    whole = [row for row in rows if all(used[name].cells[row] in numbers[name] for name in used)]
    source = _NAME.sub(lambda name: f"c{[*used].index(name[1])}", formula).strip()
    values = {
        f"c{index}": [numbers[name][each.cells[row]] for row in whole]
        for index, (name, each) in enumerate(used.items())
    }

    def evaluate(node: ast.expr) -> list[Decimal]:
        match node:
            case ast.Name(name) if name in values:
                return values[name]
            case ast.Constant(int() | float()):
                return [Decimal(source[node.col_offset : node.end_col_offset])] * len(whole)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return list(map(_OPERATORS[type(sign)], evaluate(left), evaluate(right)))
        raise SyntaxError

    try:
        if len(source) > _MAX_SIGNS or not re.fullmatch(r"[-+*/(). c0-9]+", source):
            raise SyntaxError
        found = dict(zip(whole, evaluate(ast.parse(source, mode="eval").body), strict=True))
    except SyntaxError:
        cure = "Use quoted columns, numbers, + - * / and brackets."
        raise UsageError(f"{brief(formula, 80)!r} is not a formula. {cure}") from None
    except ArithmeticError:
        raise UsageError(f"{brief(formula, 80)} divides by zero in some row.") from None
    return [f"{found[row]:f}" if row in found else "" for row in range(size)]
