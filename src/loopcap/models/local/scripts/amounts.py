"""Whether one figure stands for another, and whether a script's sums use all that were given."""

import ast
import re
from collections.abc import Sequence
from math import isclose

from loopcap.models.local.scripts.known import figures_in
from loopcap.models.local.scripts.task import Task

_UNITS = (1, 7, 12, 24, 60, 100, 1000, 3600, 10**6)  # by which one unit is another
_COUNTED = 3  # A figure up to this often only counts the things that are named.
_TIME = re.compile(r"\d+:\d\d")


def is_same_amount(one: float, other: float) -> bool:
    """Whether they are equal in some units: 2 hours and 120 minutes, or 5% and 0.05."""
    return any(isclose(one * unit, other) or isclose(one, other * unit) for unit in _UNITS)


def stated(text: str) -> set[float]:
    """Return the figures of a person's text, in which a comma may part the thousands."""
    return figures_in(re.sub(r",(?=\d{3})", "", text))


def first_sum(script: Sequence[ast.stmt]) -> ast.stmt | None:
    holds_one = (line for line in script for node in ast.walk(line) if isinstance(node, ast.BinOp))
    return next(holds_one, None)


def unused_figure(task: Task) -> str:
    """Return a figure of the request that neither the script nor a result holds, if any."""
    notebook = task.notebook
    written = figures_in("\n".join(notebook.progress.code))
    written |= {abs(figure - whole) for figure in written for whole in (1, 100)}  # 10% off is 0.9
    found = figures_in(" ".join(map(notebook.text, notebook.calls)))
    unused = (
        figure
        for figure in sorted(stated(_TIME.sub("", task.wanted)) - found)
        if figure > _COUNTED and not any(is_same_amount(figure, each) for each in written)
    )
    return next((f"{figure:.15g}" for figure in unused), "")
