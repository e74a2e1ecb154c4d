"""Whether a thought's conclusion holds what a script has worked out."""

import ast
from contextlib import suppress
from decimal import Decimal
from typing import Any

from loopcap.evidence import unverified
from loopcap.expressions.functions import RANKINGS
from loopcap.expressions.values import as_text
from loopcap.models.local.scripts import prose
from loopcap.models.local.scripts.amounts import stated
from loopcap.models.local.scripts.interpreter import Interpreter
from loopcap.models.local.scripts.items import named_among, spaced
from loopcap.models.local.scripts.known import is_code
from loopcap.models.local.scripts.task import Task


def works_out(script: list[ast.stmt]) -> bool:
    """Whether it adds, counts, filters or ranks. It seldom errs in only reading a field."""
    return any(
        isinstance(node, ast.BinOp | ast.For | ast.ListComp)
        or getattr(node, "id", "") in ("len", "sum", *RANKINGS)
        for line in script
        for node in ast.walk(line)
    )


def are_in(task: Task, done: Interpreter, conclusion: str) -> bool:
    """Only the last value counts, since a conclusion leaves out the steps."""
    found = done.findings[-1]
    each = found if isinstance(found, list) else [found]
    return all(_is_in(task, done, value, conclusion) for value in each)


def _is_in(task: Task, done: Interpreter, value: Any, conclusion: str) -> bool:
    if type(value) in (int, float, Decimal):
        return _has_figure(task, value, conclusion)
    if not isinstance(value, str | dict) or spaced(as_text(value)) in spaced(conclusion):
        return True
    # One may give a thing's id, and the other its name.
    records = [*{as_text(record): record for record in done.records}.values()]
    own = [as_text(each) for each in records if value == each or value in each.values()]
    named = named_among(records, conclusion)
    if own and named:
        codes = {code for record in named for code in record.values() if is_code(code)}
        return any(as_text(r) in own for r in named) or any(c in " ".join(own) for c in codes)
    if isinstance(value, dict):
        return True
    new = stated(value) - stated(task.wanted)  # It is a sentence of the script's own.
    return all(_has_figure(task, figure, conclusion) for figure in new)


def _has_figure(task: Task, value: Any, conclusion: str) -> bool:
    """The conclusion may round it, or spell out a small count."""
    said = stated(conclusion)
    if any(not unverified(f"{figure:.15g}", [as_text(abs(value))]) for figure in said):
        return True
    with suppress(ValueError):
        return bool(prose.field(task, conclusion, "the number that it finds") == value)
    return False
