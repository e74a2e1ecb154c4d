"""Whatever a model writes, or a tool returns, can be read."""

import ast
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopcap.models.local import grammars, limits, recap, scripts
from loopcap.text import call_text

QUICK = settings(max_examples=150, derandomize=True, deadline=None)
PIECES = ["if ", "for x in ", "each(", "act(", "f'{x}'", "{'a': ", "[", "]", "}", ")", ":\n  "]
PIECES += ["x", "-1", "'t'", ", ", "\n", "not ", "**x", "b''", "..."]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@QUICK
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_a_plan_gives_only_json_values_and_single_lines(pieces):
    for line in scripts.parsed("".join(pieces)):
        for node in (node for node in ast.walk(line) if isinstance(node, ast.expr)):
            assert "\n" not in scripts.in_words(node, {"x": 1})
            value = scripts.literal(node, {"x": 1})
            assert value is scripts.UNKNOWN or json.loads(json.dumps(value)) == value


@QUICK
@given(st.dictionaries(st.from_regex(r"[a-z_]{1,6}", fullmatch=True), VALUES, max_size=3))
def test_a_call_reads_back_as_it_was_written(args):
    assert grammars.read_keywords(f"{call_text('', args)}\n") == args


@QUICK
@given(st.lists(st.integers(-500, 500), min_size=1, max_size=8), st.integers(-500, 500))
def test_a_filter_keeps_exactly_the_records_that_pass(ages, bound):
    rows = [{"id": f"s{at}", "note": "a, b", "age": age} for at, age in enumerate(ages)]
    records = recap.readable(json.dumps(rows)).splitlines()
    passing = limits.filtered(limits.read(f"age >= {bound}"), "s0", records[0], records)
    assert passing == [row["id"] for row in rows if row["age"] >= bound]
