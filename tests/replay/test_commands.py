import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from loopcap import catalog
from loopcap.blocking import blocking
from loopcap.cli.app import app
from loopcap.errors import UsageError
from loopcap.runtime import foreground
from loopcap.runtime.runner import Host
from loopcap.store.database import Database
from loopcap.store.inbox import Message
from loopcap.store.records import Spec
from loopcap.testing import assert_replays, call, recording

AGENT = '''
from loopcap import Agent, tool

@tool(approval={approval})
def refund(order_id: str) -> str:
    """Refund an order."""
    return "refunded"

agent = Agent([refund])
'''


def loopcap(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def project(tmp_path, provider, db, monkeypatch):
    """A folder with an agent, and a recording of it that stopped at --max-cycles 3."""
    (folder := tmp_path / "project").mkdir()
    (folder / "shop.py").write_text(AGENT.format(approval=False))
    model = {"model": "openai:endless:refund", "base_url": f"{provider.url}/v1"}
    spec = Spec(name="", source=f"{folder}/shop.py:agent", budget={"cycles": 3}, **model)
    program = catalog.build(spec, db)
    host = Host(Database.open(db), lambda _: program)
    blocking(foreground.send(host, program, Message("../t", "Go")))
    monkeypatch.chdir(folder)
    assert loopcap("export", "../t", "--db", db).stdout == "___t.replay.json\n"
    return (folder / "___t.replay.json").rename(folder / "t.json").parent


def test_a_recording_keeps_its_options_and_follows_its_project(project, tmp_path, provider):
    assert loopcap("replay", "t.json").stdout == "No difference in 1 run.\n"
    assert provider.url not in (project / "t.json").read_text()
    assert not (tmp_path / "default.db").exists()

    fixed = shutil.copytree(project, tmp_path / "fixed")
    (fixed / "shop.py").write_text(AGENT.format(approval=True))
    done = loopcap("replay", fixed / "t.json", "--json")
    assert (done.exit_code, json.loads(done.stdout)["difference"]["step"]) == (1, 2)
    assert loopcap("replay", fixed / "t.json", "--agent", "shop.py:agent").exit_code == 0

    assert loopcap("replay", fixed / "t.json", "--update").exit_code == 0
    assert [outcome.status for outcome in assert_replays(fixed / "t.json")] == ["waiting"]
    with pytest.raises(UsageError, match="is unchanged"):
        loopcap("replay", fixed / "t.json", "--agent", "shop.py:agent", "--update")


def test_export_overwrites_only_recordings(project, db):
    assert loopcap("export", "../t", "--db", db, "-o", "t.json").exit_code == 0
    with pytest.raises(UsageError, match="is not a recording"):
        loopcap("export", "../t", "--db", db, "-o", "shop.py")
    printed = loopcap("export", "../t", "--db", db, "--json").stdout
    (project / "saved.json").write_text(printed, "utf-16", newline="\r\n")
    assert loopcap("replay", "saved.json").exit_code == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("t.replay.json", "is not a recording"),
        ("[" * 100_000, "is not a recording"),
        ('{"format": "loopcap-recording", "version": 2}', "Upgrade loopcap"),
        ('{"format": "loopcap-recording", "version": 1, "thread_id": "t"}', "damaged at runs"),
    ],
    ids=["text", "nested", "newer", "damaged"],
)
def test_a_wrong_file_is_explained(tmp_path, text, said):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(UsageError, match=said):
        assert_replays(tmp_path / "t.json")


def places(value):
    for key in range(len(value)) if isinstance(value, list) else list(value):
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.integers(0, 999), st.sampled_from([None, -1, 99, "", "x", [], {}, [{}], {"x": 1}]))
def test_a_damaged_recording_differs_or_is_refused(shop, exported, tmp_path, place, value):
    agent = shop.agent(call("refund", order_id="1"), "Done.")
    if not shop.refunds:
        agent.run("Go", thread_id="t")
    data = json.loads(exported().read_text())
    parent, key = (found := list(places(data)))[place % len(found)]
    parent[key] = value
    (tmp_path / "damaged.json").write_text(json.dumps(data))
    with suppress(UsageError):
        recording.load(tmp_path / "damaged.json")
        try:
            assert_replays(tmp_path / "damaged.json", agent)
        except AssertionError as error:
            assert "does not replay" in str(error)
    assert len(shop.refunds) == 1


@pytest.mark.slow
@pytest.mark.parametrize("behaviour", ["steps-3:fatal", "missing-ids:second_fatal"])
def test_a_crash_replays_before_and_after_its_recovery(behaviour, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER", str(ledger := tmp_path / "ledger"))
    subject = Path(__file__).parents[1] / "acceptance" / "subject.py"
    model = ["--model", f"openai:{behaviour}@{tmp_path.name}", "--base-url", f"{provider.url}/v1"]

    def spawn(*args):
        return subprocess.run([sys.executable, "-m", "loopcap", *args], capture_output=True)

    def replayed():
        refunds = ledger.read_text()
        loopcap("export", "t", "-o", tmp_path / "t.json")
        (outcome,) = assert_replays(tmp_path / "t.json")
        assert ledger.read_text() == refunds
        return outcome

    assert spawn("run", f"{subject}:agent", "Go", "--thread", "t", *model).returncode == -9
    assert [call.args for call in replayed().pending] == [{"order_id": "item-2"}]
    (pending,) = json.loads(spawn("resume", "t", "--json").stdout)["pending"]
    spawn("resume", "t", "--done", pending["id"])
    assert replayed().status == "answered"
