import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ACCEPTANCE = ROOT / "tests" / "acceptance"
AGENT = """
import os, pathlib, time
from loopcap import Agent, tool
LOG = pathlib.Path(__file__).with_name("log")

def log(line):
    with LOG.open("a") as file:
        file.write(line + "\\n")

@tool(approval=True)
def guarded(order_id: str) -> str:
    print("chatter")
    log(order_id)
    return "refunded \\x1b[2J"

@tool(read_only=True)
def stall(order_id: str) -> None:
    log("started")
    time.sleep(600)

def gated(order_id: str) -> None:
    log(order_id)
    while not LOG.with_name("gate").exists():
        time.sleep(0.05)

agent = Agent([guarded, stall, gated])
"""


class Cli:
    def __init__(self, folder, db, provider):
        self.folder, self.db, self.provider = folder, db, provider
        self.started = []
        (folder / "mine.py").write_text(AGENT)

    def start(self, *args, cwd=None):
        command = [sys.executable, "-m", "loopcap", *args, "--db", self.db]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.started.append(subprocess.Popen(command, cwd=cwd or self.folder, text=True, **pipes))
        return self.started[-1]

    def __call__(self, *args, typed="", cwd=None):
        process = self.start(*args, cwd=cwd)
        out, err = process.communicate(typed, timeout=120)
        assert "Traceback" not in err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def agent(self, behaviour):
        model = ["--model", f"openai:{behaviour}@{uuid.uuid4().hex}"]
        return [
            "run",
            "mine.py:agent",
            *model,
            "--base-url",
            f"{self.provider.url}/v1",
            "--thread",
            "t",
        ]

    def logged(self, wait=False):
        log, deadline = self.folder / "log", time.monotonic() + 60
        while wait and not log.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return log.read_text().split() if log.exists() else []


@pytest.fixture
def cli(tmp_path, db, provider):
    made = Cli(tmp_path, db, provider)
    yield made
    for process in made.started:
        process.kill()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "loopcap", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"langgraph", "langchain_core", "sqlalchemy", "pydantic", "rich", "numpy"}


def test_run_resume_show_threads_and_prune(cli):
    waiting = cli(*cli.agent("steps-1:guarded"), "Refund it", "--json")
    [pending] = json.loads(waiting.stdout)["pending"]
    assert waiting.returncode == 3
    assert "loopcap resume t --db " in waiting.stderr
    assert f"--approve {pending['id']}" in waiting.stderr

    done = cli("resume", "t", "--approve", pending["id"], cwd=cli.folder.parent)
    assert (done.returncode, done.stdout, cli.logged()) == (0, "All done.\n", ["item-1"])
    assert "Model: openai:steps-1" in done.stderr

    shown = cli("show", "t").stdout
    assert 'Action: guarded(order_id="item-1")\nObservation: refunded \\x1b[2J' in shown
    assert "\x1b" not in shown + done.stderr
    assert cli("threads").stdout.splitlines()[1].split()[:3] == ["t", "agent", "answered"]
    assert cli("prune", "--older-than", "0s").stdout == "Deleted 1 thread.\n"


def test_a_chat_asks_for_approval_on_the_spot(cli):
    done = cli(*cli.agent("steps-1:guarded"), typed="Refund it\nmaybe\nY\nThanks\n")
    assert (done.returncode, cli.logged()) == (0, ["item-1"])
    assert done.stdout.count("All done.") == 2


def test_each_way_to_decide_is_a_command_that_can_be_pasted(cli):
    said = cli(*cli.agent("steps-1:guarded"), "Refund it").stderr.splitlines()
    approve, reject = (line.split() for line in said if "loopcap resume" in line)
    assert (approve[-2], reject[-2], "|" in approve) == ("--approve", "--reject", False)
    assert (cli("resume", "t", *approve[-2:]).returncode, cli.logged()) == (0, ["item-1"])


def test_dotenv_is_read_as_windows_saves_it(cli):
    (cli.folder / ".env").write_text("LOOPCAP_MODEL=nonsense\r\n", encoding="utf-16")
    done = cli("run", "mine.py:agent", "Go")
    assert (done.returncode, "'nonsense' is not a model name" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run", "mine.py", "Go"], "FILE.py:NAME"),
        (["run", "mine.py:LOG", "Go"], "must be a loopcap Agent"),
        (["show", "nope"], "loopcap threads"),
        (["prune", "--older-than", "30"], "30d"),
    ],
)
def test_bad_usage_names_the_cure(cli, args, cause):
    done = cli(*args)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_graphs_are_drawn_offline(cli):
    assert "agent ..> tools" in cli("graph", "mine.py:agent").stdout
    assert "verify -.-> replan" in cli("graph", "plan", "--format", "mermaid").stdout
    cli("graph", "mine.py:agent", "-o", "graph.png")
    assert (cli.folder / "graph.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "cancel"])
def test_a_cancel_leaves_a_thread_that_takes_the_next_message(cli, how):
    process = cli.start(*cli.agent("steps-1:stall"), "Go", "--json")
    assert cli.logged(wait=True) == ["started"]
    if how == "cancel":
        assert cli("cancel", "t").returncode == 0
    else:
        process.send_signal(getattr(signal, how))
    out, _ = process.communicate(timeout=60)
    assert (process.returncode, json.loads(out)["status"]) == (130, "cancelled")
    assert cli(*cli.agent("answer"), "Again").stdout == "All done.\n"


@pytest.mark.slow
def test_a_process_frozen_past_its_lease_does_nothing_when_it_wakes(cli):
    frozen = cli.start(*cli.agent("missing-ids:gated"), "Go", "--json")
    assert cli.logged(wait=True) == ["item-1"]
    frozen.send_signal(signal.SIGSTOP)
    [pending] = json.loads(cli("resume", "t", "--json").stdout)["pending"]
    before = cli("show", "t", "--json").stdout

    (cli.folder / "gate").touch()
    frozen.send_signal(signal.SIGCONT)
    out, _ = frozen.communicate(timeout=60)
    assert json.loads(out)["pending"] == [pending]
    assert (cli.logged(), cli("show", "t", "--json").stdout) == (["item-1"], before)
    assert cli("resume", "t", "--done", pending["id"]).returncode == 0
    assert cli.logged() == ["item-1", "item-2"]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("group", ["loop", "durable"])
def test_the_gauntlet(group, db):
    command = [sys.executable, "gauntlet.py", "--command", f"{sys.executable} -m loopcap", group]
    done = subprocess.run([*command, "--db", db], cwd=ACCEPTANCE, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("how", ["--boundaries=agent", "--boundaries=graph", "--kills=45"])
def test_kills_repeat_no_action_and_lose_no_message(how):
    command = [sys.executable, "-m", "benchmarks.kills", how]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split(" kills")[0].split()[-1]) >= 30
