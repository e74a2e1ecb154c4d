import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.triage import score, shares
from loopcap.agents.qa.triage import interval
from tests.qa.helpers import triage, verdicts

NEW = "abcdefghijklmnop"
ONE = "a" * 200


@pytest.mark.parametrize(
    ("strip", "commits", "verdict", "reason"),
    [
        ("pppppp", NEW, "stable", "No failures in 6 runs"),
        ("psspsp", NEW, "stable", "No failures in 3 runs"),
        ("sss", NEW, "unsure", "Skipped"),
        ("f", NEW, "unsure", "Rerun commit a"),
        ("ppppf", NEW, "unsure", "Rerun commit e"),
        ("ppppf", ONE, "unsure", "Rerun"),
        ("pppff", "", "unsure", "Rerun"),
        ("ppfpp", "", "unsure", "unknown commit"),
        ("pffppf", NEW, "unsure", "Rerun"),
        ("ppfff", NEW, "broken", "Last good commit b, first bad c"),
        ("pfsfsf", NEW, "broken", "last 3 runs"),
        ("ppfff", ONE, "broken", "dependency or the environment"),
        ("fpffffff", ONE, "broken", "last 6 runs"),
        ("pfpfpfff", NEW, "broken", "last 3 runs"),
        ("pffp", NEW, "fixed", "commit d"),
        ("pfffppfffpp", NEW, "fixed", "commit j"),
        ("pfffpp", "", "fixed", "a fix is assumed"),
        ("pffffffp", ONE, "fixed", "no new commit"),
        ("pfp", "abb", "flaky", "same commit (b)"),
        ("pfp" + "p" * 20 + "fff", ONE, "unsure", "3 more failures"),
        ("fpffpfpfff", ONE, "flaky", "same commit"),
        ("ppr", NEW, "flaky", "retry"),
        ("prpf", NEW, "flaky", "retry"),
        ("pfppfp", NEW, "flaky", "new commit; assumed"),
        ("pfppfp", "", "flaky", "No commit is known; assumed"),
        ("pfppf", NEW, "flaky", "isolated"),
        ("fp" + "p" * 60, ONE, "stable", "No failures in the last 61 runs"),
        ("fp" + "p" * 120, ONE, "stable", "No failures in the last 100 runs"),
        ("fp" + "p" * 120 + "f", ONE, "unsure", "Rerun"),
    ],
)
def test_verdict(strip, commits, verdict, reason):
    (finding,) = triage({"t": strip}, commits).findings
    assert finding.verdict == verdict
    assert reason in finding.reason


@pytest.mark.parametrize(
    ("strips", "expected"),
    [
        (["ffff", "pppp"], "broken stable"),
        (["pppf", "pppp"], "unsure stable"),
        (["pppf", "pppf"], "broken broken"),
        (["pppf", "prpp"], "flaky flaky"),
        (["--ff", "prpp"], "unsure flaky"),
        (["prpf", "pppf", "pppf"], "broken broken broken"),
        (["rpppppppppppppf", "ppppppppppppppf"], "flaky flaky"),
        (["r" + "p" * 40 + "f", "p" * 41 + "f"], "unsure unsure"),
        (["rrpf", "rprf", "prrf"], "unsure unsure unsure"),
        (["pfppfp", "pfppfp"], "fixed fixed"),
    ],
)
def test_each_environment_has_its_own_verdict(strips, expected):
    found = verdicts(triage({f"t@{env}": strip for env, strip in enumerate(strips)}, NEW))
    assert " ".join(found[key] for key in sorted(found)) == expected


@pytest.mark.parametrize(
    ("others", "verdict"),
    [
        ({"win-3.11": "pp", "linux-3.12": "pp"}, "flaky"),
        ({"mac-3.12": "pp", "linux-3.12": "pp"}, "unsure"),
        ({"win-3.11": "p-", "linux-3.12": "pp"}, "unsure"),
        ({"win-3.11": "pf", "linux-3.12": "pp", "linux-3.11": "pp"}, "broken"),
        ({"win-3.11": "pp", "linux-3.12": "pp", "linux-3.11": "pf"}, "unsure"),
        ({"win-3.11": "pf", "linux-3.12": "pp", "linux-3.11": "pp", "mac-3.12": "pp"}, "unsure"),
    ],
)
def test_a_first_failure_with_no_trait_to_blame_is_flaky_but_not_excused(others, verdict):
    found = triage({f"t@{env}": strip for env, strip in {"win-3.12": "pf", **others}.items()}, NEW)
    (finding,) = (f for f in found.findings if f.env == "win-3.12")
    assert finding.verdict == verdict
    assert finding.blocks({"broken", "unsure"})
    assert verdict == "broken" or finding.rerun.startswith("Rerun commit b in win-3.12: ")


def test_the_first_bad_commit_is_found_behind_a_very_long_streak():
    (finding,) = triage({"t": "p" + "f" * 150}, "ab" + "c" * 149).findings
    assert (finding.last_good_commit, finding.first_bad_commit) == ("a", "b")


def test_an_outage_is_one_cause_and_makes_no_test_flaky():
    outage = {f"t{n}": "ppfp" for n in range(12)}
    found = triage(outage, ONE, lambda test: f"connection refused on port 50{test[1:]}")
    assert set(verdicts(found).values()) == {"fixed"}
    assert [len(cause.findings) for cause in found.causes] == [12]


def test_assertions_on_different_values_are_different_causes():
    assert not triage({"1": "f", "2": "f"}, message=lambda test: f"assert {test} == 0").causes


def test_only_a_failure_in_the_latest_run_is_failing():
    found = triage({"gone": "fff-", "skipped": "fffs", "now": "pppf", "t@old": "ff--"}, NEW)
    assert [finding.test for finding in found.findings if finding.failing] == ["now"]


def test_the_interval_is_wilsons():
    assert interval(2, 6) == pytest.approx((0.0968, 0.7000), abs=1e-4)


@given(st.lists(st.text("pfrs-", min_size=1), min_size=1, max_size=3), st.text("ab", max_size=30))
def test_any_history_gets_a_verdict_that_fits_it(strips, commits):
    histories = {f"t@{env}": strip for env, strip in enumerate(strips)}
    findings = triage(histories, commits).findings
    assert len(findings) == sum(bool(strip.strip("-")) for strip in strips)
    for finding in findings:
        seen = histories[f"t@{finding.env}"].replace("-", "").replace("s", "")
        assert finding.verdict != "broken" or seen.endswith("f")
        assert finding.verdict not in ("fixed", "stable") or seen.endswith("p")
        assert finding.verdict != "unsure" or finding.rerun in finding.reason
        assert finding.verdict != "flaky" or (seen.strip("f") and seen.strip("p"))


@pytest.mark.slow
def test_real_failures_are_judged_well(data):
    unsure, right, missed = (a / b for a, b in shares(score(data / "test-history")["loopcap"]))
    assert unsure <= 0.20
    assert right >= 0.92
    assert missed <= 0.08


@pytest.mark.parametrize(("strip", "verdict"), [("ppppf", "flaky"), ("pppff", "unsure")])
def test_flakes_in_another_environment_explain_one_failure_only(strip, verdict):
    found = triage({"t@mac": strip, "t@linux": "prppp"})
    assert [f.verdict for f in found.findings if f.env == "mac"] == [verdict]
