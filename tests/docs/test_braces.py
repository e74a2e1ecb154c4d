import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.agents.docs.braces import Call, parse
from loopcap.errors import UsageError


def test_calls_come_after_what_they_need():
    program = parse("Work out {this}: calc{ lookup{a}\n - lookup{b in lookup{c}} } please")
    assert program.calls == [
        Call("lookup", ("a",)),
        Call("lookup", ("c",)),
        Call("lookup", ("b in ", 1)),
        Call("calc", (0, " - ", 2)),
    ]
    assert program.task == ("Work out {this}: ", 3, " please")


def test_a_repeated_call_is_made_once():
    assert parse("calc{lookup{a} * lookup{ a }}").calls[-1] == Call("calc", (0, " * ", 0))


def test_nesting_has_no_limit_of_its_own():
    assert len(parse("calc{1 + " * 5000 + "1" + "}" * 5000).calls) == 5000


@pytest.mark.parametrize(
    ("task", "problem"),
    [
        ("calc{ lookup{a} - 1", "character 1.*never closed"),
        ("calc{1 + lookup{ }}", "character 10.*empty"),
        ("calc{ {1 + 2} * 3 }", "character 7.*must follow"),
        ("calc{1}" + " " * 100_000, "over 100,000"),
    ],
    ids=["open", "empty", "stray", "long"],
)
def test_faults_are_located(task, problem):
    with pytest.raises(UsageError, match=problem):
        parse(task)


@given(st.lists(st.sampled_from(["calc{", "lookup{", "}", "}", "{", "1", " a"]), max_size=12))
def test_any_text_is_refused_or_refers_only_backwards(pieces):
    try:
        calls = parse("".join(pieces)).calls
    except UsageError as error:
        assert "At character" in str(error)
    else:
        assert all(p < i for i, call in enumerate(calls) for p in call.parts if isinstance(p, int))
