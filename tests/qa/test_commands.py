import io
import json
import subprocess
import sys
import zipfile

import pytest

from loopcap.agents.qa.ci import ci_labels
from tests.qa.helpers import junit, write

HOSTILE = "<img src=x onerror=alert(1)> | `a` @team [x](y) \x1b]0;title\x07\u202e"


@pytest.fixture
def add(loopcap, tmp_path):
    """Import one report."""

    def run(*options, **tests):
        assert (
            loopcap("tests", "import", write(tmp_path / "r.xml", junit(**tests)), *options)[0] == 0
        )

    return run


@pytest.fixture
def table(loopcap):
    """One field of each test in the triage."""

    def run(*options, field="history"):
        rows = json.loads(loopcap("tests", "triage", "--json", *options).out)
        return {"@".join(filter(None, (r["test"], r["env"]))): r[field] for r in rows}

    return run


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def test_import_prints_totals(loopcap, tmp_path):
    report = write(tmp_path / "r.csv", "test,status\na,ok\nb,flaky\nc,fail\nd,skip\n")
    totals = {"files": 1, "cases": 4, "passed": 2, "failed": 1, "skipped": 1, "flaky_in_run": 1}
    assert json.loads(loopcap("tests", "import", report, "--json").out) == totals


def test_a_file_counts_once_unless_under_a_new_run_id(add, table):
    for options in ([], [], ["--run", "1"], ["--run", "1"], [], ["--run", "2"]):
        add(*options, a="f")
    assert table() == {"a": "fff"}


def test_disjoint_files_are_shards_and_repeats_are_runs(loopcap, table, tmp_path):
    for number, tests in enumerate([{"a": "p"}, {"b": "p"}, {"a": "p"}, {"b": "f"}], 8):
        write(tmp_path / "in" / f"{number}.xml", junit(**tests))
    for _ in range(2):
        loopcap("tests", "import", tmp_path / "in")
    assert table() == table("--reports", *(tmp_path / "in").iterdir()) == {"a": "pp", "b": "pf"}
    assert "in 2 runs" in loopcap("tests", "triage").out


def test_dates_order_runs_before_names(table, tmp_path):
    write(tmp_path / "a.xml", junit("2026-01-02T10:00:00", t="f"))
    write(tmp_path / "b.xml", junit("2026-01-02T11:00:00+02:00", t="p"))
    assert table("--reports", tmp_path / "*.xml") == {"t": "pf"}


def test_runs_in_no_order_make_no_streak(loopcap, tmp_path):
    for name, mark in zip("abcde", "ppfff", strict=True):
        write(tmp_path / "in" / f"{name}.xml", junit(t=mark))
    ran = loopcap("tests", "triage", "--reports", tmp_path / "in", "--json")
    assert json.loads(ran.out)[0]["verdict"] == "unsure"
    assert "in order" in ran.err


def test_a_later_file_of_the_same_run_is_a_retry(add, table):
    add("--run", "1", a="f", b="p")
    add("--run", "1", a="p")
    assert table() == {"a": "r", "b": "p"}
    assert table(field="message")["a"] == "boom"


@pytest.mark.parametrize("column", ["run", "date"])
def test_a_history_that_has_grown_adds_only_what_is_new(loopcap, table, tmp_path, column):
    rows = f"{column},test,status\n2026-01-01,a,pass\n2026-01-02,a,pass\n"
    for text in (rows, rows + "2026-01-03,a,fail\n"):
        loopcap("tests", "import", write(tmp_path / "h.csv", text))
    assert table() == {"a": "ppf"}


def test_runs_on_one_commit_are_not_taken_for_environments(add, table):
    for number, (env, mark) in enumerate([("x", "p"), ("y", "p"), ("y", "f"), ("y", "f")]):
        add("--commit", "c", "--env", env, time=f"2026-01-0{number + 1}T10:00:00", t=mark)
    assert table(field="verdict") == {"t@x": "stable", "t@y": "unsure"}


def test_bad_files_are_named_and_the_rest_are_kept(loopcap, table, tmp_path):
    inner = zipped({"b.xml": junit(b="f")})
    files = {"a.xml": junit(a="p"), "cut.xml": junit(c="p")[:-4], "pom.xml": "<project/>"}
    (tmp_path / "ci.zip").write_bytes(zipped({**files, "inner.zip": inner}))
    ran = loopcap("tests", "import", tmp_path / "ci.zip", tmp_path / "nowhere")
    assert ran.status == 2
    for cause in ("cut.xml is cut off", "pom.xml is not a test report", "no file at"):
        assert cause in ran.err
    assert table() == {"a": "p", "b": "f"}


def test_zip_bombs_and_huge_files_are_refused(loopcap, tmp_path):
    bomb = zipped({"a.xml": " " * 7_000_000})
    (tmp_path / "flat.zip").write_bytes(zipped({"a.xml": " " * 10_000_000}))
    (tmp_path / "nested.zip").write_bytes(zipped({f"{n}.zip": bomb for n in range(3)}))
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(1024**3 + 1)
    for name in ("flat.zip", "nested.zip", "huge.xml"):
        ran = loopcap("tests", "import", tmp_path / name)
        assert ran.status == 2
        assert "limit" in ran.err


def test_the_gate_passes_a_known_flake_and_stops_a_regression(add, loopcap):
    def gate():
        return loopcap("tests", "triage", "--fail-on", "broken,unsure").status

    for run, mark in enumerate("fpf"):
        add("--run", run, "--commit", "c", flake=mark, sound="p")
    assert gate() == 0
    add("--run", "4", "--commit", "d", flake="p", sound="f")
    assert gate() == 1
    assert loopcap("tests", "triage", "--fail-on", "broken").status == 0
    assert loopcap("tests", "triage", "--fail-on", "borken").status == 2


def test_the_gate_sees_shards_and_environments_imported_one_by_one(add, table):
    add("--env", "x", a="f")
    add("--env", "x", b="p")
    add("--env", "y", a="p", b="p")
    assert table(field="failing")["a@x"]


def test_the_gate_does_not_pass_on_missing_results(loopcap, tmp_path):
    assert loopcap("tests", "triage", "--fail-on", "broken").status == 2
    reports = write(tmp_path / "a.xml", junit(a="p")), write(tmp_path / "b.xml", "<testsuite>")
    assert loopcap("tests", "triage", "--reports", *reports, "--fail-on", "broken").status == 2


def test_a_branch_is_read_after_the_default_branch_and_only_when_asked(add, table):
    for run, branch in enumerate(["main", "mine", "main", "other", "mine", "main", "mine"]):
        add("--run", run, "--branch", branch, t="p" if branch == "main" else "f")
    assert table() == {"t": "ppp"}
    assert table("--branch", "mine", field="verdict") == {"t": "broken"}
    assert table("--default-branch", "other") == {"t": "f"}


def test_keep_forgets_the_oldest_runs(add, table):
    for run, mark in enumerate("fpp"):
        add("--run", run, "--keep", "2", t=mark)
    assert table() == {"t": "pp"}


@pytest.mark.parametrize(
    "variables",
    [
        "GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=2 GITHUB_SHA=c GITHUB_HEAD_REF=b GITHUB_REF_NAME=1",
        "CI_PIPELINE_ID=7.2 CI_COMMIT_SHA=c CI_COMMIT_REF_NAME=b",
        "BUILD_NUMBER=7.2 GIT_COMMIT=c GIT_BRANCH=origin/b",
    ],
)
def test_labels_come_from_ci(monkeypatch, variables):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert ci_labels()[:3] == ("7.2", "c", "b")


def test_a_history_does_not_take_the_labels_of_the_job_that_imports_it(
    loopcap, table, tmp_path, monkeypatch
):
    monkeypatch.setenv("GITHUB_SHA", "c")
    monkeypatch.setenv("GITHUB_RUN_ID", "1")
    loopcap("tests", "import", write(tmp_path / "h.csv", "test,status\na,f\na,f\na,p\n"))
    assert table(field="verdict") == {"a": "fixed"}


def test_names_and_messages_stay_text_in_every_format(loopcap, table, tmp_path):
    report = write(tmp_path / "r.csv", f"test,status,message\n{HOSTILE},fail,{HOSTILE}\n")
    text, markdown, page, data = (
        loopcap("tests", "triage", "--reports", report, *flag).out
        for flag in ([], ["--markdown"], ["--html"], ["--json"])
    )
    assert not set("\x1b\x07\u202e") & set(text + markdown + page + data)
    assert "<img" not in page
    assert "&lt;img" in page
    assert "`` <img src=x onerror=alert(1)> \\| `a` @team [x](y) " in markdown
    assert json.loads(data)[0]["test"] == HOSTILE


def test_html_goes_to_a_file_beside_the_table(loopcap, tmp_path):
    ran = loopcap("tests", "triage", "--sample", "--html", tmp_path / "out" / "map.html")
    assert "1 broken, 1 flaky, 1 stable" in ran.out
    assert "login_redirect" in (tmp_path / "out" / "map.html").read_text(encoding="utf-8")


def test_triage_does_not_import_langgraph():
    command = [sys.executable, "-X", "importtime", "-m", "loopcap", "tests", "triage", "--sample"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "checkout_pay" in ran.stdout
    assert "langgraph" not in ran.stderr
