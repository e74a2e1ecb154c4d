"""A whole agent on the embedded model, with llama.cpp's completions scripted."""

import json
from datetime import date
from types import SimpleNamespace
from typing import Literal

import pytest

from loopcap import Agent, Budget, ToolError, tool
from loopcap.models.local import EmbeddedModel, engine
from loopcap.models.local.givens import date_of

HOSTS = [{"id": "h1", "name": "web", "used": 91}, {"id": "h2", "name": "db", "used": 42}]
USUAL = {
    "\n-": " purge logs => purge",
    "Condition:": " none",
    "Asked for:": " yes",
    "Fits:": " yes",
    "the action is:": " wanted",
    "Needs:": " the hosts",
    ", from": " hosts",
    ">>>": " hosts",
    ">>> hosts": "()\n",
    "Limit:": " none",
    "</think>\n": "Answer.",
    "\n": "Answer:",
}


class ScriptedServer:
    """Continues a prompt by the longest ending that it knows. A list gives its texts in turn."""

    alive, is_crowded = True, False

    def __init__(self, script):
        self.script, self.prompts = script, []

    def ask(self, path, body=None):
        return {
            "tokens": [],
            "default_generation_settings": {"n_ctx": 8192},
            "chat_template": "named SmolLM, with xml_tools",
            "chat_template_caps": {},
        }

    def stream(self, path, body):
        self.prompts.append(body["prompt"])
        endings = (end for end in self.script if body["prompt"].endswith(end))
        text = self.script.get(max(endings, key=len, default=None), "")
        yield {
            "content": text.pop(0) if isinstance(text, list) else text,
            "timings": {"prompt_n": 1},
        }


@pytest.fixture
def ops(tmp_path, monkeypatch, db):
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path))
    monkeypatch.setattr(engine, "_engines", {})
    monkeypatch.setattr(engine.Session, "_recall", lambda *_: None)
    (weights := tmp_path / "smollm3.gguf").touch()
    ops = SimpleNamespace(purged=[], is_down=False)

    @tool(read_only=True)
    def hosts() -> list[dict]:
        if ops.is_down:
            raise ToolError("The inventory is down.")
        return HOSTS

    @tool(read_only=True)
    def disk(host_id: str) -> dict:
        return {"host_id": host_id, "rack_id": "r7"}

    def purge(host_id: str, days: int = 0, depth: Literal["light", "deep"] = "light") -> str:
        ops.purged.append(host_id if (days, depth) == (0, "light") else (host_id, days, depth))
        if host_id == "h9":
            raise ToolError("It is locked.")
        return "Purged."

    def move(host_id: str, date: str, racks: int) -> str:
        ops.purged.append((host_id, date, racks))
        return "Moved."

    def run(message, plan, script=None, approval=False, cycles=12, moves=False):
        ops.server = ScriptedServer(USUAL | {"# Wanted:": f" it\n{plan}"} | (script or {}))
        monkeypatch.setattr(engine, "Server", lambda *_: ops.server)
        tools = [hosts, disk, tool(purge, approval=approval), *[move] * moves]
        model = EmbeddedModel(str(weights))
        ops.agent = Agent(tools, model=model, db=db, instructions="Today is 2026-12-30.")
        return ops.agent.run(message, thread_id="t", budget=Budget(cycles=cycles))

    ops.run = run
    return ops


@pytest.mark.parametrize(
    ("test", "limit", "figure", "verdict", "runs"),
    [
        ("check('Over 80?')", "used > 80", "91", "no", True),
        ("check('Over 80?')", "used > 80", "42%", "yes", False),
        ("not check('Over 80?')", "used > 80", "42", "yes", True),
        ("check('Over 80?')", "used > 80", "99", "yes", False),  # No result says 99.
        ("not check('Over 80?')", "used > 80", "unknown", "no", False),
        ("check('Over 80?')", "it is full", "", "yes", True),
        ("check('Full?')", "", "", "no", False),
        ("not check('Full?')", "", "", "unknown", False),
        ("check('Full?') or check('Over 80?')", "used > 80", "91", "no", True),
        ("check('Full?') and check('Over 80?')", "used > 80", "91", "no", False),
        ("hosts()[0].used > 80", "used > 80", "91", "no", True),
    ],
)
def test_code_decides_a_condition_where_it_can(ops, test, limit, figure, verdict, runs):
    script = {"Limit:": f" {limit}", "used =": f" {figure}", "So:": f" {verdict}"}
    script["the action is:"] = " ruled" if test.startswith("not") else " wanted"
    outcome = ops.run("Purge h1 if it is over 80% full.", f"if {test}:\n  purge('h1')", script)
    assert ops.purged == (["h1"] if runs else [])
    taken = 'purge(host_id="h1")' if runs else "none"
    assert outcome.answer == f"Answer.\n\nActions taken: {taken}"


def test_a_condition_with_no_result_behind_it_is_not_met(ops):
    ops.is_down = True
    script = {"So:": " yes", ">>>": " hosts", ">>> disk": '(host_id="h5")\n'}
    ops.run("Purge h1 if full.", "if check('Full?'):\n  purge('h1')", script)
    assert not ops.purged


def test_a_condition_that_the_plan_dropped_is_put_back(ops):
    ops.run("Purge h1 if full.", "purge('h1')", {"Condition:": " Is h1 full?", "So:": " no"})
    assert not ops.purged


def test_an_unsettled_early_exit_ends_the_plan(ops):
    ops.run("Purge h1.", "if check('Busy?'):\n  return\npurge('h1')", {"So:": " unknown"})
    assert not ops.purged


@pytest.mark.parametrize(
    ("plan", "script", "purged"),
    [
        ("for h in each('host'):\n  purge(h)", {}, ["h1", "h2"]),
        ("purge(each('host'))", {}, ["h1", "h2"]),
        ("for h in each('host'):\n  purge(h)\n  break", {}, ["h1"]),
        ("for h in each('host'):\n  purge(h)", {"Fits:": [" no", " yes"]}, ["h2"]),
        ("for h in each('host'):\n  purge(h)", {"They are": ' ["h1", "h'}, []),
        ("purge(each('host under 80'))", {"Filter:": " used < 80", "They are": ' ["h1"]'}, ["h2"]),
        ("purge(each('db over 9'))", {"Filter:": ' name == "DB", used > 9'}, ["h2"]),
        ("purge(each('host under 80'))", {"Filter:": " size < 80", "They are": ' ["h1"]'}, ["h1"]),
    ],
)
def test_a_loop_goes_over_the_items_that_a_result_names(ops, plan, script, purged):
    outcome = ops.run("Purge them.", plan, {"They are": ' ["h1", "h7", "h2", "h1"]'} | script)
    assert ops.purged == purged
    assert outcome.usage.cycles == 2 + bool(purged)


FINDS = {"Answer:": " The", 'The host_id is "': 'h2"'}


@pytest.mark.parametrize("written", ["find('the db')", "'db'", "'h55'", "hosts()[1].id", ""])
def test_an_id_that_the_user_did_not_give_is_looked_up(ops, written):
    ops.run("Purge the db.", f"purge({written})", FINDS)
    assert ops.purged == ["h2"]


@pytest.mark.parametrize("found", [{"Answer:": " Unk"}, {'The host_id is "': 'h55"'}])
def test_an_id_that_no_result_holds_is_asked_for(ops, found):
    ops.run("Purge the db.", "purge(find('the db'))", FINDS | found)
    assert not ops.purged
    assert "Which host id" in ops.server.prompts[-1]


def test_the_id_of_another_kind_of_thing_is_refused(ops):
    script = {", from": " disk", ">>> disk": '(host_id="h1")\n', 'The host_id is "': 'r7"'}
    ops.run("Purge the host beside h1.", "purge(find('it'))", FINDS | script)
    assert not ops.purged


@pytest.mark.parametrize(
    ("listed", "moved"),
    [
        (" Friday\nTimes: none\nNumbers: 2", [("h1", "2027-01-01", 2)]),
        (" Friday\nTimes: none\nNumbers: none", []),
        (" none\nTimes: none\nNumbers: none", []),
    ],
)
def test_a_figure_or_a_day_must_come_from_the_request(ops, listed, moved):
    script = {"Days:": listed, "\n-": " move it => move"}
    ops.run("Move h1 on Friday, a couple.", "move('h1', '2027-01-01', 2)", script, moves=True)
    assert ops.purged == moved


@pytest.mark.parametrize(("named", "purged"), [(" deep", ("h1", 0, "deep")), (" missing", "h1")])
def test_an_optional_value_that_nobody_gave_is_left_out(ops, named, purged):
    ops.run("Purge h1 thoroughly.", "purge('h1', 30, 'deep')", {"(light, deep):": named})
    assert ops.purged == [purged]


@pytest.mark.parametrize(
    ("day", "on"),
    [
        ("tomorrow", "2026-12-31"),
        ("Wednesday", "2027-01-06"),
        ("Monday Jan 4", "2027-01-04"),
        ("24 December", "2026-12-24"),
        ("May 3 2020", None),
        ("February 30", None),
        ("some day", None),
    ],
)
def test_code_works_out_which_date_a_day_is(day, on):
    assert date_of(day, date(2026, 12, 30)) == (on and date.fromisoformat(on))


@pytest.mark.parametrize(
    ("plan", "script"),
    [
        ("purge('h1')", {"Asked for:": " no", "\n-": " reboot => impossible"}),
        ("reboot('h1')", {}),
        ("cannot('reboot')", {}),
        ("ask('Which host?')\npurge('h1')", {}),
        ("while True:\n  purge('h1')", {}),
        ("purge('h1')\nreboot('h1')", {"\n-": " reboot => impossible"}),
        ("move('h1', '2026-12-30', 1)", {}),  # It was not among the actions chosen.
    ],
)
def test_what_is_left_undone_shows_in_the_answer(ops, plan, script):
    assert ops.run("Reboot h1.", plan, script, moves=True).answer.endswith("Actions taken: none")
    assert not ops.purged


def test_a_question_is_not_answered_before_the_lookup_that_it_needs(ops):
    script = {", from": " disk", ">>> disk": ['(host_id="web")\n', '(host_id="h1")\n']}
    script[">>>"] = [" hosts", " disk"]
    outcome = ops.run("Which rack is web in?", "tell('Which rack?')", script)
    assert [(e.tool, e.args) for e in outcome.evidence] == [
        ("hosts", {}),
        ("disk", {"host_id": "h1"}),
    ]
    assert outcome.answer == "Answer."
    assert "- id: h2, name: db, used: 42\n" in ops.server.prompts[-1]


def test_nothing_is_written_twice_over_the_turns_of_a_request(ops):
    ops.run("Purge the db.", "purge(find('the db'))", FINDS)
    assert sum(prompt.endswith(("# Wanted:", "Needs:")) for prompt in ops.server.prompts) == 2


def test_a_failed_action_ends_the_plan(ops):
    outcome = ops.run("Purge h9 and look.", "purge('h9')\ntell('And now?')")
    assert [(e.tool, e.ok) for e in outcome.evidence] == [("purge", False)]


@pytest.mark.parametrize("approved", [True, False])
def test_a_plan_outlasts_an_approval_and_ends_at_a_rejection(ops, approved):
    waiting = ops.run("Purge h1 and look.", "purge('h1')\ntell('And now?')", approval=True)
    decision = {"approve" if approved else "reject": [waiting.pending[0].id]}
    outcome = ops.agent.resume("t", **decision)
    assert [e.tool for e in outcome.evidence if e.ok] == (["purge", "hosts"] if approved else [])


@pytest.mark.parametrize("cycles", [2, 12])
def test_the_answer_is_written_with_no_tool_in_sight(ops, cycles):
    assert ops.run("Purge h1.", "purge('h1')", cycles=cycles).answer.startswith("Answer.")
    assert "<tools>" not in ops.server.prompts[-1]
    assert json.dumps("h1") in ops.server.prompts[-1]


@pytest.mark.parametrize(
    ("fits", "purged"), [([" no", " yes", " no"], ["h1"]), ([" no", " no", " no"], [])]
)
def test_an_item_that_does_not_fit_gives_way_to_the_one_that_does(ops, fits, purged):
    ops.run("Purge the web host.", "purge(find('the web host'))", FINDS | {"Fits:": fits})
    assert ops.purged == purged


def test_an_action_beside_an_idle_branch_still_gets_the_condition(ops):
    plan = "if check('Full?'):\n  tell('How full?')\npurge('h1')"
    ops.run("Purge h1 if full.", plan, {"Condition:": " Is h1 full?", "So:": " no"})
    assert not ops.purged


def test_todays_date_is_not_taken_for_a_day_that_was_not_given(ops):
    script = {"Days:": " none\nTimes: none\nNumbers: 2", "\n-": " move it => move"}
    ops.run("Move h1 by 2 racks.", "move('h1', '2026-12-30', 2)", script, moves=True)
    assert not ops.purged


def test_a_condition_that_two_readings_take_opposite_ways_is_not_met(ops):
    script = {"So:": " yes", "the action is:": " ruled"}
    ops.run("Purge h1 unless it is busy.", "if check('Is h1 busy?'):\n  purge('h1')", script)
    assert not ops.purged


def test_instructions_with_no_message_are_answered_without_a_plan(ops, tmp_path):
    ops.run("Hello", "pass")
    model, tools = EmbeddedModel(str(tmp_path / "smollm3.gguf")), [{"name": "purge"}]
    assert model.invoke([("system", "Greet.")], tools=tools, think=True).text == "Answer."
