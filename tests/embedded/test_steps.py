import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopcap.models.local.steps import Step, read_steps

TOOLS = {"look": "look", "act": "act"}


def actions(code):
    return [(s.code, *s.conditions) for s in read_steps(code, TOOLS) if s.tool == "act"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if a: act(1)\nelif b: act(2)", [("act(1)", "a"), ("act(2)", "not a", "b")]),
        ("act(1) if a else act(2)", [("act(1)", "a"), ("act(2)", "not a")]),
        ("a and act(1)\nb or act(2)", [("act(1)", "a"), ("act(2)", "not b")]),
        ("if a:\n  return\nact(1)", [("act(1)", "not a")]),
        ("if a:\n  pass\nelse:\n  return\nact(1)", [("act(1)", "a")]),
        ("if a:\n  if b:\n    return\nact(1)", [("act(1)", "not (a and b)")]),
        ("if a:\n  pass\nelif b:\n  return\nact(1)", [("act(1)", "not (not a and b)")]),
        ("return\nact(1)", []),
        ("[act(x) for x in xs if x.due]", [("act(_0)", "_0.due")]),
        ("for x in xs:\n  if x.paid: continue\n  act(x)", [("act(_0)", "not _0.paid")]),
        ("def f(): act(1)\ntry: pass\nexcept E: act(2)", []),
        ("act(1)\nif a:\n  act(2, 'cut o", [("act(1)",)]),
        ("n = look(1)\nif n > 2: act(n)", [("act(look(1))", "look(1) > 2")]),
        ("n = 1\nif a: n = 2\nact(n)", [("act(n)",)]),
        ("n = 0\nfor x in xs: n += x\nact(n)", [("act(n)",)]),
        ("low = []\nlow.append(1)\nif not low: act(1)", [("act(1)", "not low")]),
    ],
)
def test_an_action_keeps_the_conditions_under_which_it_would_run(code, expected):
    assert actions(code) == expected


def test_inner_calls_come_first():
    assert [step.tool for step in read_steps("act(look(1).id)", TOOLS)] == ["look", "act"]


def test_an_item_takes_the_place_of_its_variable():
    [step] = read_steps("for a in ['x']:\n  for b in a.parts:\n    if b.n: act(a, to=b)", TOOLS)
    assert step.for_item("x").loops == [("_1", "'x'.parts")]
    inner = step.for_item("x").for_item(7)
    assert (inner.literal_args(["of"]), inner.conditions) == ({"of": "x", "to": 7}, ["7 .n"])


@pytest.mark.parametrize("code", ["act(x)", "act(1, 2)", "act(1, a=2)", "act(*[1])"])
def test_arguments_that_cannot_be_copied(code):
    assert Step("act", code).literal_args(["a"]) is None


def test_inlining_does_not_double_a_step_with_each_line():
    [(code,)] = actions("a = 1\n" + "a = [a, a]\n" * 60 + "act(a)")
    assert len(code) < 200


PIECES = [
    "act(",
    "look(",
    ")",
    "x",
    " = ",
    "\n",
    "\n  ",
    "if ",
    "for ",
    " in ",
    ":",
    "*",
    "\0",
    ",",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_steps_that_can_be_followed(code):
    for step in read_steps(code, TOOLS):
        assert step.code.startswith(f"{step.tool}(")
        (step.for_item("a") if step.loops else step).literal_args(["a"])
