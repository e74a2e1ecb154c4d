import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from loopcap.errors import UsageError
from loopcap.evals.cases import cases_in
from loopcap.evals.drafting import as_yaml
from loopcap.evals.parsing import parse
from loopcap.evals.progress import case_digest
from loopcap.testing import call, evaluate, load_cases

MISTAKES = [
    ("- message: a\n  actoins: []", 2, "Did you mean `actions`"),
    ("- message: a\n  actions:\n  - tool: ship\n    arg: {}", 4, "Did you mean `args`"),
    ("- turns:\n  - message: a\n  - message: b\n    anwser: c", 4, "Did you mean `answer`"),
    ("- message: a\n  answer:\n    contains: b\n    exclude: c", 4, "Did you mean `excludes`"),
    ("default: {}\ncases:\n- message: a", 1, "Did you mean `defaults`"),
    ("- message: a\n  answer: b\n  answer: c", 3, "given twice"),
    ("- message: a\n- name: b", 2, "`message` is missing"),
    ("- message: a\n- message: a", 2, "two cases are named"),
    ("- message: a\n  turns: [{message: b}]", 1, "belongs to one of the `turns`"),
    ("- message: a\n  status: anwsered", 2, "'answered'"),
    ("- message: Refund order #17", 1, "drops what follows #"),
    ("- message: a\n  answer: [1,200]", 2, "ends the value at the comma"),
    ("- message: a\n  answer: {contains: yes, please}", 2, "a value is missing"),
    ("- message: a\n  answer:", 2, "a value is missing"),
    ("- message: a\n  answer: []", 2, "is empty"),
    ("- message: a\n  answer: true", 2, "put quotes"),
    ("- message: a\n  answer: {matches: '('}", 2, "regular expression"),
    ("- message: a\n  decline_when: {}", 2, "is empty"),
    ("- message: !urgent help", 1, "as a tag"),
    ("- message: a: b", 1, "not YAML"),
    ("- message: a\n---\n- message: b", 2, "second document"),
    ("- message: a\n  context: " + "[" * 30 + "]" * 30, 2, "nested"),
    ("- message: a\n  actions:\n  - {tool: ship, result: a, error: b}", 3, "Keep one"),
    # These need the agent.
    ("- message: a\n  actions: [refnud]", 2, "Did you mean `refund`"),
    ("- message: a\n  actions: [get_order]", 2, "under `reads`"),
    ("- message: a\n  actions:\n  - tool: refund\n    args:\n      order: 1", 5, "`order_id`"),
    ("- message: a\n  actions:\n  - tool: ship\n    args: {speed: quick}", 4, "would refuse"),
    ("- message: a\n  actions:\n  - tool: ship\n    args: {version: {has: a}}", 4, "no test `has`"),
    ("- message: a\n  checks: [nowhere.py:check]", 2, "no Python file"),
    ("- message: a\n  options: {size: 1}", 2, "need a ready agent"),
]


@pytest.mark.parametrize(("text", "line", "said"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_line(desk, written, text, line, said):
    with pytest.raises(UsageError) as caught:
        evaluate(desk.agent(), written(text))
    assert f"cases.yaml, line {line}: " in str(caught.value)
    assert said in str(caught.value)


def test_a_misspelt_field_of_the_output_is_a_mistake(desk, written):
    class Receipt(BaseModel):
        total: int

    agent = desk.agent(output_type=Receipt)
    with pytest.raises(UsageError, match=r"line 3: .*Did you mean `total`"):
        evaluate(agent, written("- message: a\n  output:\n    totl: 1"))
    with pytest.raises(UsageError, match=r"line 2: .*Did you mean `one_of`"):
        evaluate(agent, written("- message: a\n  output: {total: {oneof: [1]}}"))


def test_yaml_guesses_nothing(desk, written):
    file = written("""
        - message: no
          context: {a: no, b: 017, c: 2026-01-31, d: 12:30, e: 1_000, f: 12e45678, g: 7, on: true}
          actions:
            - tool: ship
              args: {country: NO, day: 2026-01-31, version: 1.10, insured: no, items: [017]}
    """)
    (case,) = load_cases(file)
    texts = {"a": "no", "b": "017", "c": "2026-01-31", "d": "12:30", "e": "1_000", "f": "12e45678"}
    assert case.context == texts | {"g": 7, "on": True}
    args = {"country": "no", "day": "2026-01-31", "version": "1.10", "items": ["017"]}
    for change in ({}, {"version": "1.1"}, {"items": ["15"]}, {"items": ["17"]}):
        assert evaluate(desk.agent(call("ship", **args | change), "Ok"), file).passed != bool(
            change
        )


def test_json_lines_and_yaml_as_windows_saves_it_give_the_same_case(written, tmp_path):
    case = {"message": "Größe?", "actions": [{"tool": "ship", "args": {"version": "1"}}]}
    (tmp_path / "w.yaml").write_bytes(as_yaml(case).replace("\n", "\r\n").encode("utf-16"))
    lines = written(f"\n\n{json.dumps(case)}\n\n", "cases.jsonl")
    assert case_digest(load_cases("w.yaml")[0]) == case_digest(load_cases(lines)[0])
    with pytest.raises(UsageError, match="line 2: there is no key `mesage`"):
        load_cases(written('{"message": "a"}\n{"mesage": "b"}', "cases.jsonl"))


def test_defaults_and_anchors(written):
    first, second = load_cases(
        written("""
            defaults: {context: {user: ann, plan: free}, status: escalated, reads: get_order}
            cases:
              - &base {message: a, context: {plan: pro}}
              - {<<: *base, message: b, status: answered}
        """)
    )
    assert first.context == second.context == {"user": "ann", "plan": "pro"}
    assert [case.turns[0].status for case in (first, second)] == [["escalated"], ["answered"]]
    assert [entry.tool for entry in second.turns[0].reads] == ["get_order"]


def test_aliases_cannot_multiply_a_file(written):
    lines = ["- &a0 [x, x]", *(f"- &a{n + 1} [*a{n}, *a{n}]" for n in range(40))]
    with pytest.raises(UsageError, match="values"):
        load_cases(written("\n".join(lines)))


TEXTS = st.text() | st.sampled_from(["no", "017", "1e3", "1.10", "null", "~", "a #1", "<<", "-0"])
DATA = st.recursive(
    TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans(),
    lambda inner: (
        st.lists(inner | st.none(), max_size=3) | st.dictionaries(TEXTS, inner, max_size=3)
    ),
    max_leaves=8,
)


@given(DATA)
def test_what_is_written_reads_back(value):
    assert parse(Path("a.yaml"), as_yaml({"value": value})) == [{"value": value}]


KEYS = st.sampled_from(
    ["message", "turns", "actions", "tool", "args", "answer", "output", "checks", "status", "min"]
)


@given(
    st.recursive(
        TEXTS | st.lists(st.integers()), lambda inner: st.dictionaries(KEYS, inner), max_leaves=6
    ),
    st.text(),
)
def test_any_file_is_read_or_refused_clearly(value, noise):
    for text in (as_yaml(value), as_yaml({"message": "a", "answer": value}), noise):
        with suppress(UsageError):
            assert cases_in(parse(Path("a.yaml"), text), Path("a.yaml"))
