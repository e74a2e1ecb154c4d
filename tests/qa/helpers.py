import io

from loopcap.agents.qa.history import History
from loopcap.agents.qa.readers import read_report
from loopcap.agents.qa.results import MARKS, Result, Run
from loopcap.agents.qa.triage import Triage
from loopcap.testing import ScriptedModel
from tests.profiles import WEAK

CASES = {"p": "", "f": '<failure message="boom"/>', "s": "<skipped/>"}


class SmallModel(ScriptedModel):
    def describe(self):
        return WEAK


def form(listed, names="none", error="none", time="none"):
    return f"Names: {names}\nError: {error}\nTime: {time}\nWants: it\nList: {listed}\n\n"


def junit(time="", **tests):
    cases = "".join(f'<testcase name="{name}">{CASES[m]}</testcase>' for name, m in tests.items())
    return f'<testsuite timestamp="{time}">{cases}</testsuite>'


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read(content, name="report"):
    """The runs of a report."""
    return read_report(io.BytesIO(content.encode() if isinstance(content, str) else content), name)[
        0
    ]


def marks(content):
    """Each test's results in a report, as letters."""
    found = {}
    for run in read(content):
        for test, result in run.results.items():
            key = f"{test} [{run.env}]" if run.env else test
            found[key] = found.get(key, "") + MARKS[result.status]
    return found


def triage(histories, commits="", message=lambda test: f"error in {test}"):
    """Triage {"test" or "test@env": "ppf"}. A letter of `commits` is each run's commit."""
    runs = {}
    for place in range(max(map(len, histories.values()))):
        for key, strip in histories.items():
            test, _, env = key.partition("@")
            if strip[place : place + 1].strip("-"):
                commit = commits[place : place + 1]
                run = runs.setdefault((place, env), Run(str(place), env, commit, named=True))
                mark = strip[place]
                run.results[test] = Result(MARKS.index(mark), message(test) if mark in "fr" else "")
    return Triage(History.of(list(runs.values())))


def verdicts(found):
    return {f"{f.test}@{f.env}" if f.env else f.test: f.verdict for f in found.findings}
