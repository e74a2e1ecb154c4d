import pytest

from loopcap.evals.matching import fits


@pytest.mark.parametrize(
    ("stated", "fitting", "others"),
    [
        (5, [5, 5.0, "5"], [True, "5.0", 50, None, [5]]),
        ("5", [5, 5.0, "5"], ["05"]),
        (True, [True], [1, "True"]),
        (None, [None], [0, "", "None"]),
        ("Ann", ["Ann"], ["ann", "Anne"]),
        ({"a": 1}, [{"a": 1, "b": 2}], [{"b": 2}, {"a": 2}, 1]),
        ({"equals": {"min": 1}}, [{"min": 1}], [{"min": 1, "b": 2}, 1]),
        ([1, {"min": 2}], [[1, 3]], [[3, 1], [1], [1, 3, 3]]),
        ({"any_order": [{"min": 1}, 2]}, [[2, 1], [2, 2]], [[1, 1], [2], [1, 2, 3]]),
        ({"one_of": ["a", {"min": 3}]}, ["a", 4], ["b", 2]),
        ({"min": 1, "max": 2}, [1, 2, "1.5"], [0, 3, "many", None, True]),
        ({"contains": 5}, ["It is 5.", "$5.00", "4-5", "共5个", [5]], ["15", "5.5", "-5", "1.5"]),
        ({"contains": 1200}, ["1,200", "1200.0"], ["1,200,000", "11200"]),
        ({"contains": -3}, ["at -3 degrees"], ["at 3 degrees"]),
        ({"contains": "web-1"}, ["WEB-1."], ["web-12"]),
        ({"contains": "017"}, ["order 017"], ["order 17"]),
        ({"contains": ["STRASSE", "a b"]}, ["Straße, a\n b"], ["Straße", None]),
        ({"contains_any": ["a", "b"]}, ["b"], ["c"]),
        ({"excludes": ["a", 5]}, ["b 15", None, ["b"]], ["A", "5", ["a"], {"a": 1}]),
        ({"matches": "^a+$"}, ["aa"], ["ab", None]),
    ],
    ids=repr,
)
def test_what_fits(stated, fitting, others):
    assert [value for value in [*fitting, *others] if fits(stated, value)] == fitting
    assert not any(fits(stated, value) for value in others)
