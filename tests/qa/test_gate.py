"""The gate fails closed: it excuses a known flake, and nothing else."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.agents.qa.errors import same_kind
from tests.qa.helpers import junit, write
from tests.qa.test_readers import FAIL, case, go, marks, message, suite

GATE = ("tests", "triage", "--fail-on", "broken,unsure")
OK = case("ok")
FLAKE = case("flake", '<flakyFailure message="boom"/>')


def trx(summary, outcome="Passed"):
    result = f'<UnitTestResult testName="a" outcome="{outcome}"/>'
    return f"<TestRun><Results>{result}</Results>{summary}</TestRun>"


def run_error(text):
    info = f'<RunInfos><RunInfo outcome="Error"><Text>{text}</Text></RunInfo></RunInfos>'
    return f'<ResultSummary outcome="Failed">{info}</ResultSummary>'


def nunit(attributes, inside=""):
    test = '<test-case fullname="A.a" result="Passed"/>'
    return f"<test-run><test-suite {attributes}>{inside}{test}</test-suite></test-run>"


def xunit(attributes="", inside=""):
    test = '<collection><test name="a" result="Pass"/></collection>'
    return f"<assemblies><assembly {attributes}>{inside}{test}</assembly></assemblies>"


def ng(method, attributes=""):
    passed = '<test-method name="a" status="PASS"/>'
    return f"<testng-results {attributes}><suite>{method}{passed}</suite></testng-results>"


def thrown(error):
    return f'<test-method name="b" status="SKIP"><exception class="{error}"/></test-method>'


def playwright(test=None, **more):
    tests = [{"status": "expected"}, test or {"status": "expected"}]
    specs = [{"title": f"t{n}", "tests": [test]} for n, test in enumerate(tests)]
    return json.dumps({"suites": [{"title": "a.spec.ts", "specs": specs}], **more})


def ctrf(failed=0, **test):
    tests = [{"name": "a", "status": "passed"}, {"name": "b", "status": "passed", **test}]
    return json.dumps({"results": {"summary": {"failed": failed}, "tests": tests}})


def ctest(why):
    skipped = f'<skipped message="{why}"/>'
    return suite(OK, f'<testcase name="a" classname="a" status="notrun">{skipped}</testcase>')


GO = go("run TestA", "pass TestA")
FAILED_RUNS = {
    "junit count with no cases": f'<testsuites>{suite(OK)}<testsuite errors="1"/></testsuites>',
    "junit count at the root": f'<testsuites failures="1">{suite(OK)}</testsuites>',
    "junit count beyond a flake": suite(FLAKE, attributes='failures="2"'),
    "junit error of the suite": suite(OK, '<error message="no database"/>'),
    "junit namesakes": suite(case("[1] FR", FAIL), case("[1] FR")),
    "junit titles": suite(case("adds up", FAIL), case("adds up")),
    "junit display names": suite(case("FR", "<failure>at C.vat(C.java:3)</failure>"), case("FR")),
    "pytest interrupted": suite(OK, '<testcase time="0"/>', attributes='name="pytest"'),
    "ctest not started": ctest("Unable to find executable"),
    "trx crash": trx(run_error("The test host ended.")),
    "trx aborted": trx('<ResultSummary outcome="Aborted"/>'),
    "trx count": trx('<ResultSummary outcome="Completed"><Counters error="1"/></ResultSummary>'),
    "trx unknown outcome": trx("", "Disconnected"),
    "nunit tear-down": nunit('result="Failed" site="TearDown"'),
    "nunit cancelled": nunit('result="Failed" label="Cancelled"'),
    "nunit 2 fixture": nunit('success="False"', "<failure><message>no</message></failure>"),
    "nunit invalid": nunit("", '<test-case name="b" executed="False" result="NotRunnable"/>'),
    "xunit clean-up": xunit(inside='<errors><error type="assembly-cleanup"/></errors>'),
    "xunit count": xunit('errors="1"'),
    "testng set-up": ng('<test-method name="up" is-config="true" status="FAIL"/>'),
    "testng data provider": ng(thrown("java.io.IOException")),
    "testng count": ng("", 'failed="1"'),
    "go main": GO + go("fail"),
    "go main after a flake": go("run T", "fail T", "fail", "run T", "pass T", "fail"),
    "go build": GO + go("pass") + "FAIL\tp/r [build failed]\n",
    "go build event": GO + go("pass", "build-fail"),
    "go cut between tests": GO,
    "playwright error": playwright(errors=[{"message": "SyntaxError"}]),
    "playwright count": playwright(stats={"unexpected": 1}),
    "playwright stop": playwright({"status": "skipped", "results": [{"status": "interrupted"}]}),
    "playwright not run": playwright({"status": "skipped", "expectedStatus": "passed"}),
    "ctrf count": ctrf(failed=1),
    "ctrf unknown status": ctrf(status="exploded"),
    "ctrf raw status": ctrf(status="other", rawStatus="timedOut"),
    "table": "test,status\na,pass\nb,aborted\n",
}
SOUND_RUNS = [
    suite(OK, FLAKE, attributes='failures="1"'),
    suite(case("adds up", "<failure>at C.adds up(C.kt:3)</failure>"), case("adds up")),
    ctest("SKIP_RETURN_CODE=4"),
    trx('<ResultSummary outcome="Completed"><Counters failed="0"/></ResultSummary>'),
    nunit('result="Skipped" label="Ignored"'),
    xunit('errors="0"', "<errors/>"),
    ng(thrown("org.testng.SkipException")),
    GO + go("pass"),
    playwright({"status": "skipped", "expectedStatus": "skipped"}, stats={"unexpected": 0}),
    ctrf(status="pending"),
]


@pytest.fixture
def gate(loopcap, tmp_path):
    """Import a report, and give the status of the gate."""

    def run(report, number, *options):
        path = write(tmp_path / "r.xml", report)
        loopcap("tests", "import", path, "--run", number, "--commit", "c", *options)
        return loopcap(*GATE).status

    return run


@pytest.mark.parametrize("name", FAILED_RUNS)
def test_a_failed_run_stops_the_gate(loopcap, tmp_path, name):
    assert loopcap(*GATE, "--reports", write(tmp_path / "r", FAILED_RUNS[name])).status == 1


@pytest.mark.parametrize("report", SOUND_RUNS, ids=range(len(SOUND_RUNS)))
def test_a_sound_run_passes(loopcap, tmp_path, report):
    ran = loopcap(*GATE, "--reports", write(tmp_path / "r", report))
    assert (ran.status, ran.err) == (0, "")


def test_a_crash_is_seen_beside_a_failed_test():
    assert marks(trx(run_error("[xUnit.net 00:00:01] a [FAIL]"), "Failed")) == {"a": "f"}
    assert "(outside any test)" in marks(trx(run_error("Out of memory."), "Failed"))


def test_a_crash_is_never_a_flake_and_ends_with_its_run(gate, loopcap):
    crash, sound = FAILED_RUNS["trx crash"], trx("")
    assert [gate(report, n) for n, report in enumerate([crash, sound] * 3)] == [1, 0] * 3
    assert "outside" not in loopcap("tests", "triage").out


def test_a_retry_of_the_job_clears_a_crash_and_another_shard_does_not(gate):
    assert gate(suite(OK, attributes='errors="1"'), 1) == 1
    assert gate(suite(case("other")), 1) == 1
    assert gate(suite(OK, case("other")), 1) == 0


@pytest.mark.parametrize("report", ["<testsuites/>", junit(a="s"), junit(a="p")[:-4], ""])
def test_a_run_without_results_is_not_judged_by_the_one_before(gate, report):
    assert gate(junit("2999-01-01T00:00:00", a="p"), 1) == 0
    assert gate(report.replace('""', '"2999-01-02T00:00:00"'), 2) == 2
    assert gate(junit("2999-01-03T00:00:00", a="p"), 3) == 0


def test_a_lost_shard_stops_the_gate(gate, loopcap, tmp_path):
    assert gate(junit(a="p"), 1, tmp_path / "lost.xml") == 2
    assert "lost.xml" in loopcap(*GATE).err


def test_a_branch_without_runs_is_not_judged_by_the_default_branch(gate, loopcap):
    assert gate(junit(a="p"), 1, "--branch", "main") == 0
    assert loopcap(*GATE, "--branch", "mine").status == 2


@pytest.mark.parametrize(
    ("errors", "status"),
    [
        (["TimeoutError: 30 ms", "", "TimeoutError: 41 ms"], 0),
        (["TimeoutError: 30 ms", "", "ImportError: total"], 1),
        (["TimeoutError: 30 ms", "", *["ImportError: total"] * 5], 1),
        (["TimeoutError: 30 ms", "", "KeyError: a", "", "TimeoutError: 41 ms"], 0),
        (["-", "", "ImportError: total"], 1),
        (["-", "", "-"], 0),
    ],
)
@pytest.mark.parametrize("commits", ["aaaaaaaa", "abcdefgh"])
def test_only_a_known_error_is_excused(loopcap, tmp_path, errors, status, commits):
    pairs = zip(["", *errors], commits, strict=False)
    rows = "".join(f"t,{'fail' if error else 'pass'},{c},{error}\n" for error, c in pairs)
    path = write(tmp_path / "h.csv", f"test,status,commit,message\n{rows}")
    ran = loopcap(*GATE, "--reports", path, "--json")
    assert (ran.status, json.loads(ran.out)[0]["excused"]) == (status, not status)


def test_runs_in_no_order_excuse_only_a_known_error(loopcap, tmp_path):
    write(tmp_path / "in" / "a.xml", suite(FLAKE))
    for error, status in [("boom", 0), ("bang", 1)]:
        write(tmp_path / "in" / "b.xml", suite(case("flake", f'<failure message="{error}"/>')))
        assert loopcap(*GATE, "--reports", tmp_path / "in").status == status


def test_a_second_error_of_a_test_is_kept():
    teardown = '<error message="leak"/>'
    assert message(suite(case("a", FAIL + teardown))) == "boom\nleak"
    listed_twice = suite(case("a", FAIL), case("a", teardown), attributes='name="pytest"')
    assert message(listed_twice) == "boom\nleak"


def test_an_empty_shard_beside_others_passes(loopcap, tmp_path):
    write(tmp_path / "in" / "1.json", playwright({"status": "expected", "projectName": "webkit"}))
    write(tmp_path / "in" / "2.json", '{"config": {"rootDir": "."}, "suites": []}')
    loopcap("tests", "import", tmp_path / "in", "--run", 1, "--env", "linux")
    assert loopcap(*GATE).status == 0


def test_the_class_of_an_error_is_kept():
    assert message(suite(case("a", '<error message="x" type="a.IOException"/>'))) == (
        "a.IOException: x"
    )


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("refused by 10.0.0.7:5012 after 3 s", "refused by 10.0.1.9:40911 after 2.5 s", True),
        ("asyncio.exceptions.TimeoutError", "TimeoutError", True),
        ("expected 10, got 9\n\tat A.b(A.java:3)", "expected 10, got 8\n\tat A.b(A.java:9)", True),
        ("order was [1, 3, 2]", "order was [3, 2, 1]", True),
        ("Zeitüberschreitung nach 300 ms", "Zeitüberschreitung nach 412 ms", True),
        ("x_test.go:12: too slow", "x_test.go:14: too slow", True),
        ("expected 10, got 9", "expected 120, got 0", False),
        ("HTTP 503", "HTTP 404", False),
        ("KeyError: 'title'", "KeyError: 'rate'", False),
        ("KeyError: 'title'", "NameError: 'title'", False),
        ("Http2Error: closed", "Base64Error: closed", False),
        ("timed out waiting for #login", "timed out waiting for #pay", False),
        ("连接超时 30 次", "找不到模块 30 次", False),
        ("等待3000毫秒后超时", "第12行找不到模块", False),
        ("boom", "", False),
    ],
)
def test_errors_are_compared_by_structure(one, other, same):
    assert same_kind(one, other) == same_kind(other, one) == same


@given(st.text(), st.integers(1024, 65535), st.integers(1024, 65535))
def test_a_port_never_changes_the_kind(text, one, other):
    assert same_kind(f"port {one} ; {text}", f"port {other} ; {text}")
