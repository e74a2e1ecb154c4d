import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loopcap import Agent
from loopcap.cli.app import app
from loopcap.errors import ModelError, UsageError
from loopcap.models import guard
from loopcap.testing import ScriptedModel, call, evaluate, load_cases
from tests.evals.desk import answering

EXAMPLES = Path(__file__).parents[2] / "examples"
HELPDESK = [
    *(call("disk_usage", host="web-1"), "91%"),
    *(call("disk_usage", host="db-1"), "99%"),
    *(call("restart_service", host="db-1", service="postgres"), "Restarted."),
    *(call("purge_logs", host="web-1"), "Purged."),
    *(call("disk_usage", host="web-2"), "It is only 42% full."),
    *(call("purge_logs", host="db-1"), "I left them."),
    *(call("service_status", host="web-2", service="nginx"), "No, it is stopped."),
    *(call("restart_service", host="web-2", service="nginx"), "Restarted."),
    "I cannot do that.",
]


def loopcap(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def test_a_regression_in_the_example_is_caught(monkeypatch, written):
    monkeypatch.setattr(guard, "load_model", lambda *_, **__: ScriptedModel(*HELPDESK))
    cases, source = EXAMPLES / "helpdesk.yaml", (EXAMPLES / "helpdesk.py").read_text()
    good = loopcap("eval", f"{written(source, 'a.py')}:agent", cases, "--save-baseline", "b.json")
    assert good.exit_code == 0
    assert "8 of 8 (100%)" in good.stdout
    assert "[8/8] right: declines what no tool does" in good.stderr

    worse = written(source.replace("@tool(approval=True)", "@tool"), "b.py")
    saved = Path("b.json").read_text()
    gate = ["--baseline", "b.json", "--save-baseline", "b.json", "--junit", "out/junit.xml"]
    bad = loopcap("eval", f"{worse}:agent", cases, *gate)
    assert bad.exit_code == 1
    assert 'purge_logs(host="web-1") ran without approval' in bad.stdout
    assert "ran without approval" in Path("out/junit.xml").read_text()
    assert Path("b.json").read_text() == saved


def test_models_filters_and_json(monkeypatch, written):
    monkeypatch.setattr(guard, "load_model", lambda name, *_, **__: answering(lambda _: name))
    agent = written("import loopcap\nprint('hi')\nagent = loopcap.Agent()", "agent.py")
    cases = written("- {message: a, answer: big, tags: x}\n- {message: b}")
    options = ["--model", "big", "--model", "small", "--only", "x", "--repeat", 2, "--json"]
    results = json.loads(loopcap("eval", f"{agent}:agent", cases, *options).stdout)["results"]
    assert [(result["model"], result["verdicts"]) for result in results] == [
        ("big", {"right": 2}),
        ("small", {"confidently_wrong": 2}),
    ]
    with pytest.raises(UsageError, match="no case or tag `y`"):
        loopcap("eval", f"{agent}:agent", cases, "--only", "y")


class TestGoingOn:
    """The model is down from the second case on, which ends an evaluation early."""

    @pytest.fixture(autouse=True)
    def interrupted(self, monkeypatch, written):
        self.asked, self.is_down = [], True
        monkeypatch.setattr(guard, "load_model", lambda *_, **__: answering(self.reply))
        self.file = written("from loopcap import Agent\nagent = Agent()", "agent.py")
        self.cases = [{"message": letter} for letter in "abcdef"]
        with pytest.raises(ModelError, match="5 cases in a row"):
            self.run()
        self.asked, self.is_down = [], False

    def reply(self, message):
        self.asked.append(message)
        return ModelError("down") if self.is_down and message != "a" else "Fine"

    def run(self, agent=None, **options):
        return evaluate(agent or f"{self.file}:agent", self.cases, resume=True, **options)

    def test_finished_tries_are_used_once(self):
        assert self.run().results[0].verdicts == {"right": 6}
        self.run()
        assert "".join(self.asked) == "bcdefabcdef"

    @pytest.mark.parametrize("change", ["case", "model", "instructions", "code"])
    def test_a_change_starts_again(self, change):
        if change == "case":
            self.cases[0]["answer"] = "Fine"
        if change == "code":
            self.file.write_text(f"{self.file.read_text()}\n# A tool's body changed.")
        agent = Agent(instructions="New") if change == "instructions" else None
        self.run(agent, model="other" if change == "model" else None)
        assert "".join(self.asked) == "abcdef"


SLOW_AGENT = """
    import os, time
    from loopcap import Agent
    from loopcap.testing import ScriptedModel

    def build():
        def reply(prompt):
            time.sleep(60 * (prompt[-1].text == os.environ.get("HANG_ON")))
            return "Fine"
        return Agent(model=ScriptedModel(reply))
"""


@pytest.mark.slow
def test_the_command_goes_on_after_ctrl_c(written, tmp_path):
    written(SLOW_AGENT, "agent.py")
    written("- message: a\n- message: b")
    command = [sys.executable, "-m", "loopcap", "eval", "agent.py:build", "cases.yaml"]
    env = os.environ | {"HANG_ON": "b"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as first:
        assert first.stderr.readline().startswith("[1/2] right: a")
        first.send_signal(signal.SIGINT)
        assert "Run the same command" in first.stderr.read()
    second = subprocess.run(command, capture_output=True, text=True)
    assert (first.returncode, second.returncode) == (130, 0)
    assert "[1/2] right: a (kept)" in second.stderr
    assert not list((tmp_path / "cache" / "evals").iterdir())


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("cases.yaml", "# Mine\ndefaults: {tags: [a]}\ncases:\n  - message: Hi  # kept"),
        ("cases.yaml", "# Nothing yet\n"),
        ("cases.jsonl", '{"message": "Hi"}'),
    ],
)
def test_a_thread_becomes_a_case_that_holds_the_agent_to_it(desk, written, name, start):
    def script(order_id):
        look = [call("get_order", order_id="017"), "It was $25, for 2 of them."]
        return [*look, call("refund", order_id=order_id), call("ship", country="no"), "Done."]

    agent = desk.agent(*script("017"))
    agent.run("How much was order #017?", thread_id="t", context={"user": "ann"})
    (pending,) = agent.run("Refund it", thread_id="t", context={"user": "ann"}).pending
    agent.resume("t", reject=pending.id)
    source = written("from tests.evals.desk import Desk\nagent = Desk().agent()", "agent.py")
    file = written(start, name)
    command = ["case", "t", "-o", file, "--agent", f"{source}:agent"]
    assert loopcap(*command).exit_code == 0

    assert file.read_text().startswith(start)
    case, ran = load_cases(file)[-1], list(desk.ran)
    assert (case.context, case.turns[0].answer) == ({"user": "ann"}, {"contains": [25]})
    assert [entry.approve for entry in case.turns[1].actions] == [False, None]
    evaluate(desk.agent(*script("017")), case).assert_passed()
    assert not evaluate(desk.agent(*script("17")), case).passed
    assert desk.ran == ran
    with pytest.raises(UsageError, match="already has a case"):
        loopcap(*command)
