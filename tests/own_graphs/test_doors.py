"""A graph through the command line, a replay, an eval and the server."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt
from typer.testing import CliRunner

from loopcap import catalog, langgraph_json
from loopcap.cli import hosting
from loopcap.cli.app import app
from loopcap.cli.settings import ModelSettings
from loopcap.errors import UsageError
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.testing import assert_replays, evaluate, recording

GRAPH = "from tests.own_graphs.shapes import World\ngraph = World().textbook().compile()\n"


def test_a_replay_follows_commands_and_answers_and_runs_nothing(world, wrap, db, tmp_path):
    @langchain_tool
    def hand_over(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over."""
        return Command(goto="desk", update={"messages": [ToolMessage("Ok", tool_call_id=call_id)]})

    graph = world.textbook(hand_over).add_node("desk", lambda _: {"messages": interrupt("Who?")})
    agent = wrap(graph, approval=True)
    outcome = agent.resume("t", approve=agent.run("pay:1 hand_over:", thread_id="t").pending[0].id)
    agent.resume("t", answers={outcome.pending[0].id: []})
    recording.save(recording.export(Database.open(db), "t"), file := tmp_path / "thread.json")
    asked = len(world.model.prompts)
    assert assert_replays(file, agent)[0].answer == "Done."
    assert (world.paid, len(world.model.prompts)) == (["1"], asked)
    with pytest.raises(AssertionError, match="does not replay"):
        assert_replays(file, wrap(graph))


def test_a_hand_off_does_not_store_the_history_again(world, wrap, db, tmp_path):
    @langchain_tool
    def hand_over(runtime: ToolRuntime) -> Command:
        """Hand over."""
        said = ToolMessage("Ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], said]})

    agent = wrap(world.textbook(hand_over), approval=True)
    waiting = agent.run(f"hand_over:+pay:1 {'long' * 5000}", thread_id="t")
    assert agent.resume("t", approve=waiting.pending[0].id).answer == "Done."
    assert [message.type for message in world.model.prompts[-1]] == ["human", "ai", "tool", "tool"]
    recording.save(recording.export(Database.open(db), "t"), file := tmp_path / "thread.json")
    assert file.stat().st_size < 2 * len("long" * 5000)
    assert assert_replays(file, agent)[0].answer == "Done."


def test_an_eval_holds_actions_back(world, wrap, tmp_path):
    cases = [{"message": "pay:1", "actions": [{"tool": "pay", "args": {"item": "1"}}]}]
    report = evaluate(wrap(world.prebuilt()), [*cases, {"message": "pay:2"}])
    assert ([case.right for case in report.results[0].cases], world.paid) == ([1, 0], [])


def test_the_command_line_runs_and_scores_a_bare_graph(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path))
    (tmp_path / "app.py").write_text(GRAPH)
    command = [
        sys.executable,
        "-m",
        "loopcap",
        "run",
        f"{tmp_path}/app.py:graph",
        "pay:1",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, check=True)
    assert json.loads(done.stdout)["evidence"][0]["result"] == "Paid for 1."
    (tmp_path / "cases.yaml").write_text("- {message: 'pay:1', actions: [pay]}")
    assert (
        CliRunner()
        .invoke(app, ["eval", f"{tmp_path}/app.py:graph", f"{tmp_path}/cases.yaml"])
        .exit_code
        == 0
    )
    with pytest.raises(UsageError, match="choose their own models"):
        catalog.build(Spec(name="", source=f"{tmp_path}/app.py:graph", model="local"), None)


def test_a_project_is_served_from_its_langgraph_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    package = tmp_path / "src" / "listed_project"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(GRAPH)
    (package / "made.py").write_text("from . import graph\ndef make(config):\n    return graph\n")
    graphs = {"by-file": {"path": "./src/listed_project/made.py:make"}, "b": "listed_project:graph"}
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": graphs}), "utf-8-sig")
    served = hosting.programs(ModelSettings(), [], False, [])
    assert [program.name for program in served[:2]] == ["by-file", "b"]
    assert list(catalog.build(served[0].spec, None).loop.tools) == ["look", "pay"]


@pytest.mark.parametrize("text", ["{", "[]", '{"graphs": {}}', '{"graphs": {"a": 1}}'])
def test_a_broken_langgraph_json_is_explained(tmp_path, text):
    (file := tmp_path / "langgraph.json").write_text(text)
    with pytest.raises(UsageError, match="It should be like"):
        langgraph_json.sources(file)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_graphs_survive_kills_in_processes_of_their_own():
    accept("crash-nested", "node_dies_after_its_action", "interrupt_after_an_action")


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_graph_survives_a_kill_on_a_worker(postgres_url, temporal):
    accept("crash-prebuilt", DB=postgres_url, TEMPORAL=temporal.address)


def accept(*cases, **variables):
    command = [sys.executable, Path(__file__).parents[1] / "acceptance" / "own_graphs.py", *cases]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_listed_graph_gets_a_store_and_may_take_json(tmp_path, monkeypatch, db):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "notes.py").write_text(
        "from typing import TypedDict\n"
        "from tests.own_graphs.shapes import one_node\n"
        "def keep(state, store):\n"
        "    store.put(('notes',), state['topic'], {})\n"
        "    return {'topic': str(len(store.search(('notes',))))}\n"
        "graph = one_node(keep, TypedDict('State', {'topic': str}))\n"
    )
    (file := tmp_path / "langgraph.json").write_text('{"graphs": {"a": "./notes.py:graph"}}')
    agent = catalog.load_agent(Spec(name="", source=f"{file}:a"), db)
    with pytest.warns(UserWarning, match="lost when the process ends"):
        assert agent.run('{"topic": "tea"}').answer == '{"topic":"1"}'
    assert "Send a JSON object with any of topic" in agent.run("tea").answer
