import random
from itertools import product
from xml.etree import ElementTree

import pytest

from loopcap import Agent
from loopcap.errors import UsageError
from loopcap.evals.statistics import chance_of_fall, wilson_interval
from loopcap.testing import call, evaluate
from tests.evals.desk import answering

CASES = [{"message": f"q{number}", "answer": "good"} for number in range(6)]


def run(reply, cases=CASES, tools=(), **options):
    return evaluate(Agent(tools, model=answering(reply)), cases, **options)


def missing(*messages):
    return lambda message: "bad" if message in messages else "good"


def missing_once(*messages):
    left = set(messages)
    return lambda message: left.remove(message) or "bad" if message in left else "good"


@pytest.fixture
def baseline(tmp_path):
    run(missing("q0")).save_baseline(tmp_path / "baseline.json")
    return tmp_path / "baseline.json"


def test_a_known_miss_and_bad_luck_pass(baseline):
    report = run(missing_once("q0", "q1"), baseline=baseline)
    assert report.passed
    assert report.results[0].pass_rate == 4 / 6
    assert 'Worse, but within chance: "q1".' in str(report)


def test_one_broken_case_fails_though_the_rate_is_the_same(baseline):
    report = run(missing("q1"), baseline=baseline)
    assert report.failures == ['"q1" was always right, and now missed 8 times.']


def test_a_wide_fall_fails_though_no_case_is_broken(baseline):
    (failure,) = run(missing_once(*(f"q{n}" for n in range(6))), baseline=baseline).failures
    assert "fell from 83% to 0%" in failure


def test_any_new_wrong_action_fails_and_a_known_one_does_not(desk, baseline):
    def shipping(version):
        return lambda message: call("ship", version=version) if message == "q0" else "good"

    first = run(shipping("a"), tools=desk.tools, baseline=baseline)
    assert first.failures == ['A new wrong action in "q0": ship(version="a").']
    assert not run(shipping("a"), tools=desk.tools, min_pass=0.5).passed
    first.save_baseline(baseline)
    assert run(shipping("a"), tools=desk.tools, baseline=baseline).passed
    assert not run(shipping("b"), tools=desk.tools, baseline=baseline).passed


def test_a_changed_case_is_not_compared(baseline):
    changed = {"message": "q1", "answer": "better"}
    assert run(missing(), [changed, CASES[2] | {"note": "a"}], baseline=baseline).passed
    with pytest.raises(UsageError, match="none of these cases"):
        run(missing(), changed, baseline=baseline)


def test_a_least_pass_rate():
    assert [run(missing("q0"), CASES[:2], min_pass=p).passed for p in (0.5, 0.6)] == [True, False]


def test_other_files_are_not_overwritten(written):
    report, cases = run(missing(), CASES[0]), written("- message: a")
    for save in (report.save_baseline, report.save_junit):
        with pytest.raises(UsageError, match="exists and is not"):
            save(cases)
    with pytest.raises(UsageError, match="not a baseline"):
        run(missing(), baseline=cases)
    assert cases.read_text() == "- message: a"


def test_junit_is_red_only_where_the_gate_is(baseline):
    run(missing("q0", "q1"), baseline=baseline).save_junit("junit.xml")
    root = ElementTree.parse("junit.xml").getroot()
    marks = [[child.tag for child in case] for case in root.iter("testcase")]
    assert marks == [["skipped"], ["failure"], [], [], [], [], ["failure"]]
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["7", "2", "1"]


def test_users_text_stays_text():
    text = "\x1b[2J</failure>]]>&\x00\ufffe\u202e\r\nPassed."
    report = run(lambda _: text, {"name": text, "tags": text, "message": text, "answer": "good"})
    assert not {*"\x1b\x00\u202e\r"} & {*str(report)}
    assert "Passed." not in str(report).splitlines()
    report.save_junit("junit.xml")
    assert "\\x1b[2J</failure>]]>&" in ElementTree.parse("junit.xml").find(".//failure").text


def test_the_interval_is_wilsons():
    assert wilson_interval(0.75, 40) == pytest.approx((0.5981, 0.8581), abs=1e-4)


def test_the_chance_of_a_fall_is_exact():
    fell, rose, same = ((1, 1), (0, 1)), ((0, 1), (1, 1)), ((1, 1), (1, 1))
    assert chance_of_fall([fell] * 5 + [same] * 50) == pytest.approx(1 / 32)
    assert chance_of_fall([fell] * 5 + [rose]) == pytest.approx(7 / 64)
    assert chance_of_fall([((3, 4), (1, 4))]) == pytest.approx(17 / 70)  # Fisher's tea tasting


def test_noise_alone_seldom_counts_as_a_fall():
    luck, alarms = random.Random(1), 0

    def tally(rate):
        return sum(luck.random() < rate for _ in range(3)), 3

    for _ in range(400):
        rates = [rate for rate, _ in product((0.3, 0.6, 0.9), range(10))]
        alarms += chance_of_fall((tally(rate), tally(rate)) for rate in rates) < 0.05
    assert 0 < alarms <= 20
