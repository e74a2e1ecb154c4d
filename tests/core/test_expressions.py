"""The small part of Python in which plans and scripts are written."""

import ast
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopcap.expressions.evaluator import Evaluator
from loopcap.expressions.values import plain

QUICK = settings(max_examples=400, derandomize=True, deadline=None)
ROWS = [
    {"id": "a", "at": "9:40", "day": "2026-03-01", "cost": 0.1},
    {"id": "b", "at": "13:05", "day": "2026-02-27", "cost": 0.2},
]
LEAVES = st.sampled_from(
    ["rows", "r", "0", "-2.5", "'cost'", "'2026-01-31'", "None", "[]", "1e308"]
)
FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} ** {})", "({} % {})", "({} < {})", "({} in {})"),
    *("{}[{}]", "({})[:{}]", "[{}, {}]", "{{{}: {}}}", "[{} for r in {}]", "({}).get({})"),
    *("max({}, key=lambda r: {})", "sorted({}, key={})", "round({}, {})", "sum({}, {})"),
    *("({}).join({})", "zip({}, {})", "({}).startswith({})", "(({}).items() or {})"),
]
EXPRESSIONS = st.recursive(
    LEAVES, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=6
)


def worked_out(text):
    evaluator = Evaluator()
    evaluator.names["rows"] = ROWS
    return plain(evaluator.value(ast.parse(text, mode="eval").body))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("sum(r['cost'] for r in rows)", 0.3),
        ("min(rows, key=lambda r: r.day).id", "b"),
        ("max(rows, key=lambda r: r.at).id", "b"),
        ("[r.id for r in sorted(rows, key=lambda r: r.cost, reverse=True)[:1]]", ["b"]),
        ("rows[0].day - rows[1].day", 2),
        ("rows[1].day + 2", "2026-03-01"),
        ("{r.id: r.cost * 10 for r in rows if r.id != 'A'}", {"b": 2}),
        ("f'{len(rows)} rows'", "2 rows"),
    ],
)
def test_code_picks_compares_and_adds(text, value):
    assert worked_out(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "rows.__class__",
        "open('x')",
        "9 ** 9 ** 9",
        "[1] * 10 ** 9",
        "(lambda: 1)()",
        "[a " + " ".join(f"for {name} in [0,1,2,3,4,5,6,7,8,9]" for name in "abcdefghi") + "]",
    ],
)
def test_nothing_is_run_and_nothing_runs_away(text):
    with pytest.raises(ValueError, match=r"\w"):
        worked_out(text)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@QUICK
@given(EXPRESSIONS)
def test_any_expression_gives_json_or_a_value_error(text):
    with suppress(ValueError):
        value = worked_out(text)
        assert json.loads(json.dumps(value)) == value
