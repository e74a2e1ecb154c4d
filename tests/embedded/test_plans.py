"""A whole agent on the embedded model, with llama.cpp's completions scripted."""

from types import SimpleNamespace

import pytest

from loopcap import Agent, Budget, ToolError, tool
from loopcap.models.local import EmbeddedModel, engine

APPROVES = {"Asked for:": " yes"}


class ScriptedServer:
    """Continues a prompt by how it ends. A list gives its texts in turn."""

    alive, is_crowded = True, False

    def __init__(self, script):
        self.script, self.prompts = {"</think>\n": "Answer."} | script, []

    def ask(self, path, body=None):
        return {
            "tokens": [],
            "default_generation_settings": {"n_ctx": 8192},
            "chat_template": "named SmolLM, with xml_tools",
            "chat_template_caps": {},
        }

    def stream(self, path, body):
        self.prompts.append(body["prompt"])
        text = next((t for end, t in self.script.items() if body["prompt"].endswith(end)), "")
        yield {
            "content": text.pop(0) if isinstance(text, list) else text,
            "timings": {"prompt_n": 1},
        }


@pytest.fixture
def ops(tmp_path, monkeypatch, db):
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path))
    monkeypatch.setattr(engine, "_engines", {})
    (weights := tmp_path / "smollm3.gguf").touch()
    ops = SimpleNamespace(purged=[])

    @tool(read_only=True)
    def hosts() -> str:
        return "web-1, web-2"

    @tool(read_only=True)
    def disk(host: str) -> str:
        if host not in ("web-1", "web-2"):
            raise ToolError("No such host.")
        return "91% full on 2026-01-31" if host == "web-1" else "42% full"

    def purge(host: str, days: int = 0) -> str:
        ops.purged.append(host)
        return "Purged."

    def run(message, plan, script=APPROVES, approval=False, cycles=12):
        plans = [f" it\n{each}" for each in plan] if isinstance(plan, list) else f" it\n{plan}"
        ops.server = ScriptedServer({"# To do:": plans} | script)
        monkeypatch.setattr(engine, "Server", lambda *_: ops.server)
        tools = [hosts, disk, tool(purge, approval=approval)]
        ops.agent = Agent(tools, model=EmbeddedModel(str(weights)), db=db)
        return ops.agent.run(message, thread_id="t", budget=Budget(cycles=cycles))

    ops.run = run
    return ops


@pytest.mark.parametrize(
    ("condition", "value", "verdict", "runs"),
    [
        ("used > 80", "91", "False", True),
        ("used < 80", "91", "True", False),
        ("used * 2 - 80 > 91", "91", "False", True),
        ("not used > 80", "91", "True", False),
        ("80 < used <= 91", "91", "False", True),
        ("used > 80 or used < 5", "91", "False", True),
        ("used > 80 and used < 5", "91", "True", False),
        ("used > 0.8", "91", "False", False),  # Nobody said 0.8, so code leaves it to the model.
        ("used > 80", "99", "True", False),  # No result says 99.
        ("used == 'Full'", "'full'", "False", True),
        ("used != 'full'", "'filled'", "True", False),
        ("used != 'full'", "'empty'", "False", True),
        ("used > 80", "'91%'", "False", True),
        ("used < 80", "5", "True", False),  # nor 5
        ("used > 80", "None", "True", False),
        ("used < '2026-02-01'", "'2026-01-31'", "False", True),
        ("used < '2026-02-01'", "'2025-01-01'", "True", False),
        ("not used", "", "Unknown", False),
    ],
)
def test_code_decides_a_condition_where_it_can(ops, condition, value, verdict, runs):
    plan = f"used = disk('web-1').used\nif {condition}:\n  purge('web-1')"
    script = APPROVES | {">>> disk('web-1').used\n": value, ")\n": verdict}
    outcome = ops.run("Purge web-1 if it is over 80% full.", plan, script)
    assert ops.purged == (["web-1"] if runs else [])
    taken = 'purge(host="web-1")' if runs else "none"
    assert outcome.answer == f"Answer.\n\nActions taken: {taken}"


LOOP = APPROVES | {
    "ids(hosts())\n": '["web-1", "web-9", "web-2", "web-1", "we',
    "disk('web-1').used\n": "91",
    "disk('web-2').used\n": "42",
}


@pytest.mark.parametrize(
    ("body", "purged"),
    [
        ("purge(h)", ["web-1", "web-2"]),
        ("purge(h); break", ["web-1"]),
        ("if h != 'web-1': purge(h)", ["web-2"]),
        ("if disk(h).used < 80: purge(h)", ["web-2"]),
    ],
)
def test_a_loop_goes_over_the_items_that_a_result_names(ops, body, purged):
    ops.run("Purge those under 80.", f"for h in hosts():\n  {body}", LOOP)
    assert ops.purged == purged


def test_lookups_that_need_no_result_share_a_turn(ops):
    outcome = ops.run("Compare them.", "disk('web-1')\ndisk('web-2')")
    assert (len(outcome.evidence), outcome.usage.cycles, outcome.answer) == (2, 2, "Answer.")


def test_an_argument_that_needs_a_result_is_written_after_it(ops):
    script = APPROVES | {'{"host":': ' "web-2"}}\n'}
    ops.run("Purge the last host.", "purge(hosts()[-1])", script)
    [prompt] = [p for p in ops.server.prompts if p.endswith('{"host":')]
    assert "web-1, web-2" in prompt
    assert ops.purged == ["web-2"]


@pytest.mark.parametrize(
    ("plan", "script"),
    [
        ("purge('web-1')", {"Asked for:": " no"}),
        ("purge('web-1', 30)", APPROVES | {"comes from:": " nowhere"}),
        ("purge('db')", APPROVES | {"comes from:": " nowhere"}),
        ("reboot('web-1')", APPROVES),
        ("pass  # I cannot reboot.", APPROVES),
    ],
)
def test_what_is_left_undone_shows_in_the_answer(ops, plan, script):
    assert ops.run("Reboot web-1.", plan, script).answer.endswith("Actions taken: none")
    assert not ops.purged


def test_an_action_outside_the_plan_does_not_run(ops):
    script = APPROVES | {
        "</think>\n": ["<tool_call>", "Answer."],
        '{"name": "': 'purge",',
        '{"host":': ' "web-1"}}\n',
    }
    assert ops.run("How full is web-1?", "disk('web-1')", script).status == "answered"
    assert not ops.purged


def test_a_failure_ends_the_plan_and_a_new_one_is_written(ops):
    ops.run("Purge web-2.", ["disk('web')\npurge('web')", "disk('web-2')\npurge('web-2')"])
    assert ops.purged == ["web-2"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_plan_outlasts_an_approval_and_ends_at_a_rejection(ops, approved):
    waiting = ops.run("Purge web-1 and look.", "purge('web-1')\ndisk('web-1')", approval=True)
    decision = {"approve" if approved else "reject": [waiting.pending[0].id]}
    outcome = ops.agent.resume("t", **decision)
    assert [e.tool for e in outcome.evidence if e.ok] == (["purge", "disk"] if approved else [])


@pytest.mark.parametrize(
    ("revised", "purged"),
    [("if disk('web-1').used > 80: purge('web-1')", ["web-1"]), ("purge('web-1')", [])],
)
def test_an_unsettled_plan_is_revised_but_keeps_a_condition(ops, revised, purged):
    ops.run("Purge web-1 if over 80.", ["if hosts().used > 80: purge('web-1')", revised], LOOP)
    assert ops.purged == purged


def test_a_new_plan_does_not_repeat_an_action_in_other_words(ops):
    ops.run("Purge web-1, look.", ["purge('web-1')\ndisk('web')", "purge('web-1', 1)\nhosts()"])
    assert ops.purged == ["web-1"]


@pytest.mark.parametrize("cycles", [2, 12])
def test_a_model_that_would_go_on_calling_answers_without_its_tools(ops, cycles):
    script = APPROVES | {"</think>\n": ['{"name', "Purged."]}
    assert ops.run("Purge web-1.", "purge('web-1')", script, cycles=cycles).answer[:7] == "Purged."
    assert "<tools>" not in ops.server.prompts[-1]
