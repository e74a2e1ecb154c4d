import operator
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.agents import calc


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 ** 10", "1024"),
        ("0.1 + 0.2", "0.3"),
        ("1 / 3 * 3", "1"),
        ("2 / 3", "0.6666666666666666666666666667"),
        ("-2 ** 2", "-4"),
        ("2 ** -2", "0.25"),
        ("2 ^ 3 ^ 2", "512"),
        ("16 ** 0.5", "4"),
        ("7 // 2 + 7 % 2", "4"),
        ("1,024 * $5", "5120"),
        ("(3.2)", "-3.2"),
        ("10 + (3.2)", "6.8"),
        ("$(1,200) - ($200)", "-1000"),
        ("(116)", "-116"),
        ("2 * (3)", "6"),
        ("((-11.4) + (-8.5)) / 2", "-9.95"),
        ("15% * 200", "30"),
        ("1.5 billion / 3 million", "500"),
        ("6 \u00d7 2 \u2212 1e1", "2"),
        ("10 ** 40 + 1", "1" + "0" * 39 + "1"),
        ("(" * 50 + "1 + 1" + ")" * 50, "2"),
        ("+".join(["1"] * 4000), "4000"),
    ],
    ids=lambda text: text[:24],
)
def test_values(expression, value):
    assert f"{calc(expression):f}" == value


def test_a_long_power_is_rounded_and_not_refused():
    assert round(calc("1000 * (1 + 0.05 / 365) ** 3650"), 2) == Decimal("1648.66")


@pytest.mark.parametrize(
    "expression",
    [
        *[
            "",
            "1 +",
            "(1",
            "1)",
            "1 2",
            "1,23",
            "1.2.3",
            "x",
            "True",
            "1 < 2",
            "[1]",
            "0x10",
            "nan",
        ],
        *["__import__('os')", "(1).real", "1 / 0", "1 % 0", "0 ** -1", "0 ** -0.5", "(-8) ** 0.5"],
        *["9**9**9", "9**9**9**9", "0.1 ** 99999", "1e999999999", "9" * 5000, "1e999 * 1e999"],
        *["(" * 5000 + "1" + ")" * 5000, "(" * 200 + "1" + ")" * 200, "-" * 5000 + "1", None],
    ],
    ids=lambda text: str(text)[:24],
)
def test_anything_else_is_a_value_error(expression):
    with pytest.raises(ValueError, match=r"\w"):
        calc(expression)


SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
TREES = st.recursive(
    st.decimals(-1000, 1000, places=2).map(lambda number: (f"{number}", Fraction(number))),
    lambda trees: st.tuples(trees, st.sampled_from(list(SIGNS)), trees).map(
        lambda t: (f"({t[0][0]} {t[1]} {t[2][0]})", SIGNS[t[1]](t[0][1], t[2][1]))
    ),
    max_leaves=20,
)


@given(TREES)
def test_arithmetic_is_exact(tree):
    assert Fraction(calc(tree[0])) == tree[1]


@given(st.text("0123456789.,+-*/%^()$e ", max_size=20))
def test_no_other_error_escapes(text):
    try:
        assert calc(text).is_finite()
    except ValueError as error:
        assert str(error)
