import json
import os
import subprocess
import sys

import pytest

from loopcap.agents.qa.quarantine import quarantine, written
from tests.qa.helpers import triage, write

TESTS = """
import os, pytest

def fail(name):
    if error := os.environ.get(name):
        raise TimeoutError(f"port {os.getpid() + 2000}") if error == "slow" else KeyError(1)

@pytest.fixture
def server():
    fail("SETUP")

class TestShop:
    @pytest.mark.parametrize("path", ["a/b.py", "c"])
    def test_pay(self, server, tmp_path, path):
        fail("FLAKE" if path != "c" else "SIBLING")
"""


def test_only_known_flakes_are_listed_each_with_a_way_out():
    histories = {"flake": "prppp", "new": "ppppf", "broken": "ppfff", "fixed": "pffpp"}
    histories |= {"half@a": "prppp", "half@b": "ppfff", "blips": "pfpfp"}
    entries = {e.test: e for e in quarantine(triage(histories, "abcde"))}
    assert entries.keys() == {"flake", "blips"}
    assert "retry" in entries["flake"].reason
    assert "after 47 more passing runs" in entries["flake"].way_out
    assert entries["blips"].errors == ["error in blips"]
    assert not quarantine(triage({"flake": "r" + "p" * 50}))


def test_an_error_that_a_commit_fixed_is_not_known(loopcap, tmp_path):
    rows = "t,fail,a,slow\nt,pass,a,\nt,fail,b,KeyError\nt,pass,c,\n"
    path = write(tmp_path / "h.csv", f"test,status,commit,message\n{rows}")
    (entry,) = json.loads(loopcap("tests", "quarantine", "--json", "--reports", path).out)
    assert entry["errors"] == ["slow"]


@pytest.mark.parametrize(
    ("form", "flaky", "sound", "selectors", "left_out"),
    [
        ("text", ["a\nb"], [], ["a b"], []),
        ("surefire", ["a.BTest.c", "a.BTest.d(int)[1]"], [], ["a/BTest#c"], ["a.BTest.d(int)[1]"]),
        ("playwright", ["a.spec.ts > b > c", "x"], [], ["a.spec.ts > b > c"], ["x"]),
        ("playwright", ["a.spec.ts > b"], ["a.spec.ts > b > c"], [], ["a.spec.ts > b"]),
        ("go", ["p > TestA", "p > TestA/1+1"], ["p > TestA/x"], [r"^TestA$/^1\+1$"], []),
        ("go", ["p > TestA"], ["q > TestA"], ["^$"], ["p > TestA"]),
    ],
)
def test_a_format_selects_no_other_test(form, flaky, sound, selectors, left_out):
    entries = quarantine(triage(dict.fromkeys(flaky, "rp")))
    text, left = written(entries, form, flaky + sound)
    assert [line for line in text.splitlines() if line[:1] not in ("", "#")] == selectors
    assert [entry.test for entry in left] == left_out


@pytest.mark.slow
def test_pytest_excuses_a_known_flake_and_nothing_else(loopcap, tmp_path):
    project = write(tmp_path / "project" / "web-tests" / "test_shop.py", TESTS).parents[1]

    def run(*options, **variables):
        command = [sys.executable, "-m", "pytest", "--junitxml=r.xml", *options]
        env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)

    for number, variables in enumerate([{"FLAKE": "slow"}, {}, {"SETUP": "slow"}, {}]):
        run(**variables)
        loopcap("tests", "import", project / "r.xml", "--run", number, "--commit", "c")
    write(project / "quarantine.py", loopcap("tests", "quarantine", "--format", "pytest").out)

    excused = run("-p", "quarantine", FLAKE="slow")
    assert excused.returncode == 0
    assert "It leaves the list after" in excused.stdout
    assert "<failure" in (project / "r.xml").read_text(encoding="utf-8")
    assert run("-p", "quarantine", SETUP="slow").returncode == 0
    assert run("-p", "quarantine", FLAKE="other").returncode == 1
    assert run("-p", "quarantine", FLAKE="slow", SIBLING="slow").returncode == 1
    assert run("-p", "quarantine", "-x", FLAKE="slow").returncode == 1
