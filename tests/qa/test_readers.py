import json
import unicodedata
from contextlib import suppress
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.triage import misread_reports
from loopcap.agents.qa.results import NotAReportError
from loopcap.errors import UsageError
from tests.qa.helpers import junit, marks, read

FAIL = '<failure message="boom"/>'


def case(name, body="", group="C"):
    return f'<testcase classname="{group}" name="{name}">{body}</testcase>'


def suite(*cases, attributes=""):
    return f"<testsuite {attributes}>{''.join(cases)}</testsuite>"


def go(*events):
    fields = ("Action", "Test", "Output")
    lines = ({"Package": "p/q", **dict(zip(fields, e.split(" ", 2), strict=False))} for e in events)
    return "".join(json.dumps(line) + "\n" for line in lines)


def message(content):
    (result,) = read(content)[0].results.values()
    return result.message


TRX = """<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
<UnitTestResult testId="1" testName="Adds" outcome="Failed"><InnerResults>
<UnitTestResult testName="Adds (1)" outcome="Passed"/><UnitTestResult testName="Adds (2)"
outcome="Timeout"/></InnerResults></UnitTestResult>
<UnitTestResult testId="2" testName="Adds" outcome="NotExecuted"/></Results><TestDefinitions>
<UnitTest id="1"><TestMethod className="A, Version=1"/></UnitTest>
<UnitTest id="2"><TestMethod className="B"/></UnitTest></TestDefinitions></TestRun>"""
NUNIT2 = """<test-results><test-suite><results><test-case name="A.a" success="True"/>
<test-case name="A.b" result="Error"/><test-case name="A.c" executed="False"/></results>
</test-suite></test-results>"""
NUNIT3 = """<test-run><test-suite><failure/><test-case fullname="A.a" result="Passed"/>
<test-case fullname="A.b" result="Failed"/><test-case fullname="A.c" result="Inconclusive"/>
</test-suite></test-run>"""
XUNIT = """<assemblies><assembly><collection><test type="A" name="A.a" result="Pass"/>
<test type="A" name="b" result="Fail"/><test type="A" name="A.c" result="Skip"/></collection>
</assembly></assemblies>"""
TESTNG = """<testng-results><suite name="S"><test name="T"><class name="C">
<test-method name="up" is-config="true" status="FAIL"/>
<test-method name="m" status="PASS" started-at="2"><params><param><value>b</value></param></params>
</test-method><test-method name="m" status="SKIP" retried="true" started-at="1"><params><param>
<value>a</value></param></params></test-method>
<test-method name="n" status="SKIP"><params><param><value>U@1a2b3c</value></param></params>
</test-method></class></test></suite></testng-results>"""
PLAYWRIGHT = json.dumps(
    {
        "suites": [
            {
                "specs": [
                    {
                        "title": "t",
                        "tests": [
                            {"projectName": "webkit", "status": "flaky"},
                            {"projectName": "firefox", "status": "unexpected"},
                        ],
                    }
                ],
                "title": "a.spec.ts",
            }
        ]
    }
)
CTRF = json.dumps(
    {
        "results": {
            "tests": [
                {"name": "a", "suite": ["S", "T"], "status": "passed", "flaky": True},
                {"name": "b", "status": "other"},
            ]
        }
    }
)
GO = go("run TestA", "fail TestA", "fail", "run TestA", "pass TestA", "pass")
FORMATS = [
    (junit(a="p", b="f", c="s"), {"a": "p", "b": "f", "c": "s"}),
    (TRX, {"A > Adds (1)": "p", "A > Adds (2)": "f", "B.Adds": "s"}),
    (NUNIT2, {"A.a": "p", "A.b": "f", "A.c": "s"}),
    (NUNIT3, {"A.a": "p", "A.b": "f", "A.c": "s"}),
    (XUNIT, {"A.a": "p", "A.b": "f", "A.c": "s"}),
    (TESTNG, {"S.T.C.m(b)": "r", "S.T.C.n(U)": "s", "S.T.C.up (outside any test)": "f"}),
    (PLAYWRIGHT, {"a.spec.ts > t [webkit]": "r", "a.spec.ts > t [firefox]": "f"}),
    (CTRF, {"S > T > a": "r", "b": "s"}),
    (GO, {"p/q > TestA": "r"}),
    ("test,status\na,pass\na,fail\n", {"a": "pf"}),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("content", "expected"), FORMATS, ids=range(len(FORMATS)))
def test_each_format_is_recognised_by_content(content, expected, encoding):
    assert marks(f"\r\n{content}".encode(encoding)) == expected


def test_real_reports_are_counted_right(data):
    assert misread_reports(data / "test-reports") == (49, [])


def test_pytest_reruns_are_read_as_far_as_the_file_allows(data):
    old, new = sorted((data / "test-reports-rerun").glob("*.xml"))
    assert "".join(marks(old.read_bytes()).values()) == "ppf"
    assert "".join(marks(new.read_bytes()).values()) == "prf"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (suite(case("a"), case("a"), attributes='name="pytest"'), {"C.a": "r"}),
        (suite(case("a"), case("a", FAIL), attributes='name="pytest"'), {"C.a": "f"}),
        (suite(case("a", FAIL), case("a")), {"C.a": "r"}),
        (suite(case("a", "<flakyError/>")), {"C.a": "r"}),
        (suite(case("a", FAIL + "<rerunFailure/>")), {"C.a": "f"}),
        (suite(case("a"), case("a", FAIL)), {"C.a": "p", "C.a #2": "f"}),
        (suite(case("a", FAIL), case("a", group="D")), {"C.a": "f", "D.a": "p"}),
        (suite(case("a[1]", FAIL), case("a[2]")), {"C.a[1]": "f", "C.a[2]": "p"}),
        (suite('<testcase name="a" status="notrun"/>'), {"a": "s"}),
        (suite(case("a"), attributes='hostname="runner-17"'), {"C.a": "p"}),
        (
            f'<testsuites name="Mocha Tests">{suite(case("a", FAIL), case("a"))}</testsuites>',
            {"C.a": "f", "C.a #2": "p"},
        ),
        (
            suite(case("a", group="x.spec.ts"), attributes='name="x.spec.ts" hostname="webkit"'),
            {"x.spec.ts > a [webkit]": "p"},
        ),
    ],
)
def test_junit_tells_retries_from_namesakes(content, expected):
    assert marks(content) == expected


def test_hosts_that_repeat_a_test_are_environments():
    one = suite(case("a", FAIL), attributes='hostname="one"')
    two = suite(case("a"), attributes='hostname="two"')
    assert marks(f"<testsuites>{one}{two}</testsuites>") == {"C.a [one]": "f", "C.a [two]": "p"}


def test_a_failed_attempt_keeps_its_message():
    assert message(suite(case("a", FAIL), case("a"))) == "boom"
    retried = go("run T", "output T x.go:1: no", "fail T", "run T", "pass T", "pass")
    assert message(retried) == "x.go:1: no"


def test_control_characters_that_xml_forbids_are_tolerated():
    body = "<failure>\x1b[31mred&#27;[0m and&#x1B;[1m bold\x07</failure>"
    assert message(suite(case("a", body))) == "red and bold\ufffd"


def test_a_reference_across_two_reads_is_still_tolerated():
    start = '<testsuite><testcase name="a"><failure>'
    padding = " " * (256 * 1024 - len(start) - 2)
    assert message(f"{start}{padding}&#27;[1mx</failure></testcase></testsuite>") == "x"


def test_half_an_emoji_in_json_is_tolerated():
    test = {"name": "a", "status": "failed", "message": "\U0001f600 \\ud800 \udc00 \ud83d"}
    assert message(json.dumps({"results": {"tests": [test]}})) == "\U0001f600 \\ud800 \ufffd \ufffd"


def test_a_date_from_a_tool_with_no_clock_is_no_date():
    assert read("test,status,date\na,ok,0001-01-01T00:00+05:00\n")[0].time is None


def test_a_go_timeout_fails_the_running_test_and_a_benchmark_passes():
    assert marks(go("run TestA", "fail")) == {"p/q > TestA": "f"}
    assert marks("# compiling\n" + go("run BenchmarkA", "pass")) == {"p/q > BenchmarkA": "p"}


def test_csv_as_a_spreadsheet_saves_it():
    text = "Nightly;;\r\n;;\r\nTest Name;STATUS;Date\r\né;failure;25.03.2026\r\né;OK;02.03.2026\r\n"
    assert marks(text.encode("cp1252")) == {"é": "pf"}


def test_csv_rows_of_one_run_are_attempts_in_time_order():
    text = "run,test,status,timestamp\n1,a,pass,2026-01-01T10:05\n1,a,fail,2026-01-01T10:00\n"
    assert marks(text) == {"a": "r"}


def test_csv_with_no_run_ids_puts_each_last_row_in_the_latest_run():
    runs = read("test,status\na,pass\na,pass\nb,fail\na,pass\n")
    assert [sorted(run.results) for run in runs] == [["a"], ["a"], ["a", "b"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (junit(a="p")[:-5], "cut off"),
        (PLAYWRIGHT[:-20], "cut off"),
        (GO[:-9], "cut off"),
        (go("run TestA"), "cut off in TestA"),
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite>&a;</testsuite>', "entities"),
        ("<testsuite>" * 200, "nested"),
        ('{"a":' + "[" * 100_000, "nested"),
        ('{"suites": [{"specs": [1]}]}', "malformed"),
        ("test,status\na,maybe\n", "line 2: 'maybe' is not a status"),
        ("test,status,date\na,ok,01/02/2026\n", "day or the month"),
    ],
    ids=range(10),
)
def test_a_damaged_report_is_named_with_the_cause(content, cause):
    with pytest.raises(UsageError, match=f"^night.*{cause}") as caught:
        read(content, "night")
    assert not isinstance(caught.value, NotAReportError)


@pytest.mark.parametrize(
    "content",
    ["<coverage/>", "<!DOCTYPE html><p>", '{"a": 1}', 'a,"log\n', b"\x89PNG\0\0\0\r\1\2\3"],
)
def test_a_foreign_file_is_not_a_report(content):
    with pytest.raises(NotAReportError):
        read(content)


@given(st.sampled_from(FORMATS), st.integers(0, 600), st.integers(0, 40), st.binary(max_size=4))
def test_any_damage_is_read_or_refused_clearly(sample, start, length, patch):
    content = sample[0].encode()
    start %= len(content)
    with suppress(UsageError):
        for run in read(content[:start] + patch + content[start + length :]):
            assert all(test.encode() and "\0" not in test for test in run.results)


NAMES = st.text(st.characters(categories=("L", "P", "S")), min_size=1)


@given(st.lists(NAMES.map(lambda name: unicodedata.normalize("NFC", name)), unique=True))
def test_any_names_come_back_as_they_were(names):
    content = suite(*(f"<testcase name={quoteattr(name)}/>" for name in names))
    assert list(marks(content)) == names


def test_long_names_stay_distinct_and_fit_an_index():
    found = marks(suite(case("x" * 5000 + "a"), case("x" * 5000 + "b")))
    assert [len(name) for name in found] == [500, 500]
