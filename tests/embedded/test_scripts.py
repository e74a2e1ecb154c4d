"""A whole agent on the embedded model, with llama.cpp's completions scripted."""

import json
import re
from datetime import date
from types import SimpleNamespace
from typing import Literal

import pytest

from loopcap import Agent, Budget, Planner, ToolError, tool
from loopcap.models.local import EmbeddedModel, engine
from loopcap.models.local.scripts import deliberating
from loopcap.models.local.scripts.givens import date_of

HOSTS = [{"id": "h1", "name": "shop", "used": 91}, {"id": "h2", "name": "mail", "used": 42}]
ASKED_FOR = "this action?<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"
IS_DUE = ASKED_FOR.replace("this action?", "wanted now?")
APPROVED, THOUGHT = "Okay,.\n</think>\n", "```python\n"
USUAL = {
    APPROVED: 5,
    "# Uses:": " hosts, purge",
    "Today:": " 2026-12-30",
    "Check:": " Is it so?",
    "It says:": " it is\nSo: yes",
    "Days:": " none\nTimes: none\nNumbers: none",
    "</think>\n": "Answer.",
}
LISTED = "all = hosts()\n#>"


class ScriptedServer:
    """Gives a script's parts in turn, and continues other prompts by the longest known ending."""

    alive, is_crowded = True, False

    def __init__(self, parts, endings):
        self.parts, self.endings, self.requests = list(parts), endings, []

    @property
    def notes(self):
        return self.requests[-1]["prompt"].rpartition("Notes:")[2]

    def ask(self, path, body=None):
        return {
            "tokens": [],
            "default_generation_settings": {"n_ctx": 8192},
            "chat_template": "named SmolLM, with xml_tools",
            "chat_template_caps": {},
        }

    def stream(self, path, body):
        self.requests.append(body)
        known = (end for end in self.endings if body["prompt"].endswith(end))
        text, stop = self.endings.get(max(known, key=len, default=None), ""), ""
        if "#>" in body.get("stop", ()):
            text, stop, _ = (self.parts.pop(0) if self.parts else "").partition("#>")
        elif ends := [end for end in body.get("stop", ()) if end in "(\n" and end in str(text)]:
            text, stop, _ = text.partition(ends[0])
        elif body.get("n_predict") == 1 and (
            first := re.search(r'start: (".+?")', body.get("grammar", ""))
        ):
            text = (isinstance(text, str) and text) or json.loads(first[1])
        odds = text if isinstance(text, int) else 1
        tokens = [{"token": "Yes", "logprob": odds - 20}, {"token": "No", "logprob": -20}]
        yield {
            "content": str(text),
            "stopping_word": stop,
            "completion_probabilities": [{"top_logprobs": tokens}],
            "timings": {"prompt_n": 1},
        }


@pytest.fixture
def ops(tmp_path, monkeypatch, db):
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path))
    monkeypatch.setattr(engine, "_engines", {})
    monkeypatch.setattr(engine.Session, "_recall", lambda *_: None)
    (weights := tmp_path / "smollm3.gguf").touch()
    ops = SimpleNamespace(done=[])

    @tool(read_only=True)
    def hosts() -> list[dict]:
        return HOSTS

    @tool(read_only=True)
    def disk(host_id: str) -> dict:
        if host_id not in ("h1", "h2"):
            raise ToolError("No such host.")
        return {"host_id": host_id, "rack_id": "r7", "free_gb": 5 if host_id == "h1" else 60}

    @tool(read_only=True)
    def status() -> str:
        return "No backup is running, and 12 jobs wait."

    def purge(host_id: str, days: int = 0, depth: Literal["light", "deep"] = "light") -> str:
        ops.done.append(host_id if (days, depth) == (0, "light") else (host_id, days, depth))
        if host_id == "h9":
            raise ToolError("It is locked.")
        return "Purged {{1}}."

    def move(host_id: str, date: str, racks: int) -> str:
        ops.done.append((host_id, date, racks))
        return "Moved."

    def run(message, *parts, said=None, approval=False, cycles=12, kind=Agent, **options):
        ops.server = ScriptedServer(parts, USUAL | {"\nWanted:": f" {message}"} | (said or {}))
        monkeypatch.setattr(engine, "Server", lambda *_: ops.server)
        moves = [move] * ("move" in "".join(parts))
        tools = options.pop("tools", [hosts, disk, status, tool(purge, approval=approval), *moves])
        model, today = EmbeddedModel(str(weights)), "Today is 30 December 2026."
        ops.agent = kind(tools, model=model, db=db, instructions=today, **options)
        return ops.agent.run(message, thread_id="t", budget=Budget(cycles=cycles))

    ops.run = run
    return ops


def made(outcome):
    return [(call.tool, *call.args.values()) for call in outcome.evidence]


@pytest.mark.parametrize(
    ("code", "purged"),
    [
        ("for h in all:\n  purge(h['id'])", ["h1", "h2"]),
        ("for h in all:\n  if h.used > 80: continue\n  purge(h)", ["h2"]),
        ("for h in all:\n  purge(h.id)\n  break", ["h1"]),
        ("for h in all:\n  if disk(h.id)['free'] < 10:\n    purge(h.id)", ["h1"]),
        ("purge(min(all, key=lambda h: h['used'])['id'])", ["h2"]),
        ("purge(one(h for h in all if h['name'] == 'MAIL')['id'])", ["h2"]),
        ("a = {}\nfor h in all:\n  a[h.id] = disk(h.id).free\npurge(max(a, key=a.get))", ["h2"]),
        ("for h in all:\n  purge(f'{h.id} - {h.name}')", ["h1", "h2"]),
        ("for h in iter(all):\n  purge(f'x {h.id}'.split()[1])", ["h1", "h2"]),
        ("purge(all[0]['id'])", []),  # That it is first does not choose it.
        ("purge('h2')", []),  # Nor does a look at the list.
        ("for h in all:\n  pass\npurge(h.id)", []),
        ("while True:\n  purge('h1')", []),
        ("purge(all)", []),
        ("purge('h1'", []),
    ],
)
def test_code_picks_the_items(ops, code, purged):
    outcome = ops.run("purge them", LISTED, code)
    assert ops.done == purged
    assert outcome.answer.endswith("Actions taken: none") is not bool(purged)


def test_the_calls_of_a_loop_share_a_turn(ops):
    code = "for h in all:\n  if disk(h.id).free > 1:\n    purge(h.id)"
    assert ops.run("purge them", LISTED, code).usage.cycles == 4


@pytest.mark.parametrize("code", ["purge('h2')", "purge(all[0].id)", "purge(one(all).id)"])
def test_an_item_that_the_request_names_needs_no_test(ops, code):
    ops.run("purge mail", LISTED, code)
    assert ops.done == ["h2"]


@pytest.mark.parametrize("code", ["for h in all:\n  purge(h.id)", "purge(all[1].id)"])
def test_an_item_that_the_request_does_not_name_is_not_taken_for_one_that_it_does(ops, code):
    ops.run("purge shop", LISTED, code)
    assert "h2" not in ops.done


def test_lines_that_guess_at_a_result_are_written_again_with_it_in_sight(ops):
    ops.run("purge h1", "d = disk('h1')\nif d.state == 'full':\n  purge('h1')", "cannot('tell')")
    assert not ops.done
    prompts = [body["prompt"] for body in ops.server.requests if "#>" in body.get("stop", ())]
    assert prompts[1].endswith("""#> {"host_id": "h1", "rack_id": "r7", "free_gb": 5}\n""")


def test_a_missing_field_brings_another_lookup(ops):
    parts = [LISTED, "print(all[1]['free'])", "('h2')\n#>", "print(more3['free'])"]
    outcome = ops.run("know h2's space", *parts, said={"# Uses:": " hosts", "3 =": " disk"})
    assert made(outcome) == [("hosts",), ("disk", "h2")]
    assert "60" in ops.server.notes


def test_a_slip_is_sampled_anew(ops):
    ops.run("purge h1", "purge(nothing)", "purge('h1')")
    heats = [body["temperature"] for body in ops.server.requests if "#>" in body.get("stop", ())]
    assert (heats, ops.done) == ([0, 1], ["h1"])


@pytest.mark.parametrize(
    ("code", "said", "runs"),
    [
        ("if disk('h1').free < 10:", {}, True),
        ("if disk('h1').free > 10:", {}, False),
        ("if disk('h1').free < 10:", {"It says:": " ?\nSo: unknown"}, True),  # Code compared.
        ("if disk('h1').host_id == 'h1':", {"It says:": " ?\nSo: unknown"}, False),
        ("if disk('h1').free < 10:", {IS_DUE: -3}, False),
        ("if status()['backup is running']:", {"It says:": " no\nSo: no"}, False),
        ("if 'backup' in status():", {"It says:": " no\nSo: no"}, False),
        ("if not status()['is idle']:", {"It says:": " ?\nSo: unknown"}, False),
        ("if status()['jobs'] > 10:", {"It says:": " 12\nSo: 12"}, True),
        ("if status()['jobs'] > 10:", {"It says:": " 99\nSo: 99"}, False),  # No text says 99.
        ("if disk('h5').free < 10:", {}, False),
        ("if True:", {"It says:": " ?\nSo: unknown"}, False),
    ],
)
def test_an_action_needs_its_condition_by_two_readings(ops, code, said, runs):
    outcome = ops.run("purge h1 if it is full", f"{code}\n  purge('h1')", said=said)
    assert ops.done == ["h1"] * runs
    assert outcome.answer.endswith('purge(host_id="h1")' if runs else "Actions taken: none")


@pytest.mark.parametrize("message", ["purge h1 if it is full", "purge h1 unless it is busy"])
def test_a_script_may_not_drop_the_condition(ops, message):
    ops.run(message, "purge('h1')")
    assert not ops.done


@pytest.mark.parametrize("written", ["'db'", "'h55'", "disk('h1')['rack_id']", ""])
def test_an_id_must_be_one_of_its_kind_that_was_given_or_found(ops, written):
    ops.run("purge the db beside h1", f"purge({written})")
    assert not ops.done


@pytest.mark.parametrize(
    ("listed", "moved"),
    [
        (" Friday\nTimes: none\nNumbers: 2", [("h1", "2027-01-01", 2)]),
        (" Friday\nTimes: none\nNumbers: none", []),
        (" none\nTimes: none\nNumbers: none", []),
    ],
)
def test_a_figure_or_a_day_must_come_from_the_request(ops, listed, moved):
    said = {"Days:": listed, "# Uses:": " move", "racks:": " missing"}
    ops.run("move h1 on Friday, a couple", "move('h1', '2027-01-01', 2)", said=said)
    assert ops.done == moved


def test_todays_date_is_not_taken_for_a_day_that_was_not_given(ops):
    ops.run("move h1 by 2 racks", "move('h1', '2026-12-30', 2)", said={"# Uses:": " move"})
    assert not ops.done


@pytest.mark.parametrize(("named", "purged"), [(" deep", ("h1", 0, "deep")), (" missing", "h1")])
def test_an_optional_value_that_nobody_gave_is_left_out(ops, named, purged):
    ops.run("purge h1 thoroughly", "purge('h1', 45, 'deep')", said={"(light, deep):": named})
    assert ops.done == [purged]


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
    ("code", "said"),
    [
        ("purge('h1')", {ASKED_FOR: -4, APPROVED: -7}),
        ("purge('h1')", {ASKED_FOR: -20}),
        ("purge('h1')", {"# Uses:": " none"}),
        ("purge('h1')\nreboot('h1')", {}),
        ("cannot('reboot')", {}),
        ("ask('Which host?')\npurge('h1')", {}),
    ],
)
def test_what_is_left_undone_shows_in_the_answer(ops, code, said):
    assert ops.run("reboot h1", code, said=said).answer.endswith("Actions taken: none")
    assert not ops.done


def test_the_answer_is_written_from_what_code_worked_out(ops):
    said = {"# Uses:": " hosts", "</think>\n": "They use 133."}
    outcome = ops.run(
        "know the sum", LISTED, "total = sum(h.used for h in all)\nprint(total)", said=said
    )
    assert "total = 133" in ops.server.notes
    assert (outcome.answer, outcome.unverified, outcome.usage.cycles) == ("They use 133.", [], 2)


def test_nothing_is_written_twice_over_the_turns_of_a_request(ops):
    ops.run("purge mail", LISTED, "purge('h2')")
    prompts = [body["prompt"] for body in ops.server.requests if "id_slot" in body]
    assert sum(prompt.endswith(("\nWanted:", "# Uses:")) for prompt in prompts) == 2


def test_a_failed_action_ends_the_script(ops):
    assert made(ops.run("purge h9 and look", "purge('h9')\nprint(hosts())")) == [("purge", "h9")]


def test_a_script_is_not_written_anew_from_before_an_action_that_ran(ops):
    code = "if True:\n  done = purge('h1')\n  print(done['cost'])"
    ops.run("purge h1 for 3 days", code, "purge('h1', 3)")
    assert ops.done == ["h1"]


@pytest.mark.parametrize("kind", [Agent, Planner])
@pytest.mark.parametrize("approved", [True, False])
def test_a_script_outlasts_an_approval_and_ends_at_a_rejection(ops, approved, kind):
    waiting = ops.run("purge h1 and look", "purge('h1')\nprint(hosts())", approval=True, kind=kind)
    decision = {"approve" if approved else "reject": [waiting.pending[0].id]}
    outcome = ops.agent.resume("t", **decision)
    assert [e.tool for e in outcome.evidence if e.ok] == (["purge", "hosts"] if approved else [])


@pytest.mark.parametrize("cycles", [2, 12])
def test_the_answer_is_written_with_no_tool_in_sight(ops, cycles):
    assert ops.run("purge h1", "purge('h1')", cycles=cycles).answer.startswith("Answer.")
    assert "<tools>" not in ops.server.requests[-1]["prompt"]
    assert json.dumps("h1") in ops.server.requests[-1]["prompt"]


def test_instructions_with_no_message_are_answered_without_a_script(ops, tmp_path):
    ops.run("Hello", "pass", said={"# Uses:": " none"})
    model, tools = EmbeddedModel(str(tmp_path / "smollm3.gguf")), [{"name": "purge"}]
    assert model.invoke([("system", "Greet.")], tools=tools, think=True).text == "Answer."


def test_a_planner_lists_the_scripts_calls_as_steps_and_what_it_skipped(ops):
    code = "if disk('h2').free < 10:\n  purge('h2')"
    outcome = ops.run("purge h2 if it has under 10 free", code, kind=Planner, said={IS_DUE: -3})
    assert [(step.text, step.status) for step in outcome.plan] == [('disk(host_id="h2")', "done")]
    assert outcome.answer.endswith(
        "No action ran.\nSkipped:\n- purge, as the condition rules it out"
    )


def test_a_growing_plan_waits_for_review_at_its_start_and_before_each_action(ops):
    code = "for h in all:\n  if disk(h.id).free < 10:\n    purge(h.id)"
    outcome, shown = ops.run("purge them", LISTED, code, kind=Planner, review=True), []
    while outcome.pending:
        assert not ops.done
        shown += outcome.pending[0].args["plan"]
        outcome = ops.agent.resume("t", approve=[outcome.pending[0].id])
    assert shown == ["1. hosts()", '4. purge(host_id="h1")']
    assert outcome.answer.endswith('Actions that ran:\n- purge(host_id="h1"): Purged {{1}}.')


def test_code_says_so_when_no_script_works(ops):
    outcome = ops.run("purge h1", "purge(nothing)")
    assert outcome.answer == "I could not work that out.\n\nActions taken: none"


def test_changing_a_result_is_not_taken_for_an_action(ops):
    ops.run("purge h1", "d = disk('h1')\n#>", "d['free_gb'] = 90\nprint(d)", "('h1')")
    assert ops.done == ["h1"]


def test_a_day_is_counted_from_the_date_that_the_instructions_give(ops):
    said = {"Days:": " tomorrow\nTimes: none\nNumbers: 2", "# Uses:": " move"}
    ops.run("move h1 tomorrow", "move('h1', '2026-12-31', 2)", said=said)
    assert any("(tomorrow is 2026-12-31)" in body["prompt"] for body in ops.server.requests)


def test_a_loop_may_not_take_all_when_the_request_names_a_kind(ops, monkeypatch):
    kinds = [{"id": f"h{n}", "kind": kind} for n, kind in enumerate(["test", "test", "live"], 1)]
    monkeypatch.setattr(f"{__name__}.HOSTS", kinds)
    ops.run("purge the test hosts", LISTED, "for h in all:\n  purge(h.id)")
    assert not ops.done


def test_a_loop_that_was_refused_does_not_come_back_on_a_later_turn(ops, monkeypatch):
    kinds = [{"id": f"h{n}", "kind": kind} for n, kind in enumerate(["test", "live", "live"], 1)]
    monkeypatch.setattr(f"{__name__}.HOSTS", kinds)
    mended = "for h in all:\n  if h.kind == 'test':\n    purge(h.id)"
    ops.run("purge the test hosts", LISTED, "for h in all:\n  purge(h.id)", mended)
    assert ops.done == ["h1"]


@pytest.mark.parametrize(
    ("message", "purged"),
    [
        ("purge the full hosts at the harbour", ["h1"]),
        ("purge the full hosts at the harbour and the airport", ["h1", "h2"]),
        ("purge the full hosts", ["h1", "h2"]),
    ],
)
def test_a_loop_must_heed_a_word_that_the_restating_lost(ops, monkeypatch, message, purged):
    sites = [("Harbour North", 95), ("Airport", 99), ("Harbour South", 10)]
    hosts = [{"id": f"h{n}", "site": at, "used": used} for n, (at, used) in enumerate(sites, 1)]
    monkeypatch.setattr(f"{__name__}.HOSTS", hosts)
    loop = "for h in all:\n  if h.used > 90{}:\n    purge(h.id)".format
    parts = [LISTED, loop(""), loop(" and 'Harbour' in h.site")]
    ops.run(message, *parts, said={"\nWanted:": " purge the full hosts"})
    assert ops.done == purged


def test_words_are_not_taken_for_a_key_before_any_lookup(ops):
    @tool(read_only=True)
    def racks() -> list[dict]:
        return [{"rack": "r7", "place": "back room"}]

    def seal(rack: str) -> str:
        ops.done.append(rack)
        return "Sealed."

    def cool(rack: str) -> str:
        return "Cooled."

    parts = ["seal('back room')", "()\n#>", "seal(more1[0].rack)"]
    said = {"# Uses:": " seal"}
    ops.run("seal the back room", *parts, said=said, tools=[racks, seal, cool])
    assert ops.done == ["r7"]


@pytest.mark.parametrize(
    ("first", "total"), [("d.free_gb * 3", 120), ("24 * d.free_gb * 0.9", 108)]
)
def test_a_sum_must_use_the_figures_that_the_request_gives(ops, first, total):
    parts = ["d = disk('h1')\n#>", f"print({first})", "print(24 * d.free_gb * 10 / 10)"]
    ops.run("know the space of 24 like h1, less 10%", *parts, said={"# Uses:": " disk"})
    assert f"= {total}" in ops.server.notes


def test_code_answers_when_the_only_action_is_in_doubt(ops):
    code = "if disk('h1').free < 10:\n  purge('h1')"
    outcome = ops.run("purge h1 if it is full", code, said={ASKED_FOR: -20})
    assert outcome.answer.startswith("I cannot be sure")


def test_an_action_that_nobody_asked_for_does_not_cost_the_result(ops):
    code = "print(disk('h1').free * 2)\npurge('h1')"
    outcome = ops.run("double the space of h1", code, said={ASKED_FOR: -20})
    assert "= 10\nI cannot be sure that you want purge" in outcome.answer
    assert not ops.done


def thoughts(ops):
    return sum(body["prompt"].endswith("<think>\nOkay,") for body in ops.server.requests)


def test_a_search_for_the_item_that_is_named_is_no_pick(ops):
    code = "for h in all:\n  if h.id == 'h1' and h.used > 80:\n    purge(h.id)"
    ops.run("purge h1 if it is over 80", LISTED, code)
    assert (ops.done, thoughts(ops)) == (["h1"], 0)


def test_code_answers_when_one_of_two_actions_is_in_doubt(ops):
    said = {"# Uses:": " purge, move", "Days:": " Friday\nTimes: none\nNumbers: 2"}
    said |= {ASKED_FOR: 1, APPROVED: -7}
    outcome = ops.run(
        "purge h1, and 2 racks on Friday", "purge('h1')\nmove('h1', '2027-01-01', 2)", said=said
    )
    assert ops.done == ["h1"]
    assert outcome.answer.startswith("I cannot be sure that you want move")


def test_a_figure_that_code_reached_on_the_way_is_backed(ops):
    said = {"# Uses:": " disk", "</think>\n": "That is 120 and 5, so 125."}
    code = "print(disk('h2').free * 2 + disk('h1').free)"
    outcome = ops.run("know twice h2's space and h1's", code, said=said)
    assert (outcome.answer, outcome.unverified) == ("That is 120 and 5, so 125.", [])


def test_an_action_outside_its_test_needs_the_condition_even_if_a_thought_agrees(ops):
    code = "if disk('h2').free < 10:\n  print('full')\npurge('h2')"
    said = {IS_DUE: -3, THOUGHT: "purge('h2')"}
    outcome = ops.run("purge h2 if it has under 10", code, said=said)
    assert not ops.done
    assert outcome.answer.startswith("I cannot be sure")


def test_a_thought_draws_no_answer_from_failed_lookups_alone(ops, monkeypatch):
    monkeypatch.setattr(deliberating, "unread", lambda *_: [])
    said = {"# Uses:": " disk", APPROVED: "Answer", "Answer:": " It has none."}
    outcome = ops.run("know h5's space", "print(disk('h5'))", said=said)
    assert outcome.answer.endswith('disk(host_id="h5") fails: No such host.')


def test_what_was_found_is_not_taken_for_an_id_that_no_lookup_met(ops):
    ops.run("purge the host that is in the rack of h7", "purge(one(hosts()[:1]).id)")
    assert not ops.done


def test_a_key_that_one_lookup_refuses_is_tried_on_the_others(ops):
    @tool(read_only=True)
    def owner(name: str) -> int:
        raise ToolError("No such owner.")

    @tool(read_only=True)
    def boat(boat_name: str) -> int:
        return 12

    parts = ["print(owner('Gull'))", "x", "print(the_boat)"]
    outcome = ops.run("know Gull's length", *parts, said={"# Uses:": " owner"}, tools=[owner, boat])
    assert made(outcome) == [("owner", "Gull"), ("boat", "Gull")]
    assert thoughts(ops) == 0


@pytest.fixture
def jobs(ops):
    @tool(read_only=True)
    def job(job_id: str) -> dict:
        return {"worker": {"J1": "Ana", "J2": "Bo"}[job_id]}

    def assign(job_id: str, worker: str) -> str:
        ops.done.append((job_id, worker))
        return "Assigned."

    return [job, assign]


def test_a_record_has_the_id_by_which_it_was_looked_up(ops, jobs):
    parts = ["found = job('J1')\n#>", "assign(found['id'], 'Cy')"]
    ops.run("assign J1 to Cy", *parts, said={"# Uses:": " job, assign"}, tools=jobs)
    assert ops.done == [("J1", "Cy")]


@pytest.mark.parametrize(("worker", "done"), [("Ana", []), ("Cy", [("J1", "Cy")])])
def test_a_thought_alone_may_not_choose_between_two_records(ops, jobs, worker, done):
    said = {"# Uses:": " job, assign", THOUGHT: f"assign('J1', '{worker}')"}
    parts = ["a = job('J1')\nb = job('J2')\n#>", "x", "y"]
    ops.run("assign J1 to Cy, or to the worker of J2", *parts, said=said, tools=jobs)
    assert ops.done == done


def test_a_plain_and_sure_action_costs_no_thought(ops):
    ops.run("purge h1", "purge('h1')")
    assert (ops.done, thoughts(ops)) == (["h1"], 0)


@pytest.mark.parametrize(("approval", "purged"), [(3, ["h1"]), (-1, [])])
def test_a_thought_decides_when_the_quick_opinion_is_unsure(ops, approval, purged):
    ops.run("clear h1", "purge('h1')", said={ASKED_FOR: -3, APPROVED: approval})
    assert (ops.done, thoughts(ops)) == (purged, 1)


@pytest.mark.parametrize(("approval", "purged"), [(-1, ["h1"]), (-7, [])])
def test_under_a_condition_the_thought_weighs_only_the_tool(ops, approval, purged):
    code = "if disk('h1').free < 10:\n  purge('h1')"
    ops.run("clear h1 if it has under 10", code, said={ASKED_FOR: -3, APPROVED: approval})
    assert ops.done == purged


@pytest.mark.parametrize("kind", [Agent, Planner])
def test_code_gives_its_own_sum_once_the_model_has_miscalculated(ops, kind):
    said = {"# Uses:": " disk", "</think>\n": "It is 777."}
    outcome = ops.run("know twice h2's space", "print(disk('h2').free * 2)", said=said, kind=kind)
    assert outcome.answer.endswith("* 2 = 120")
    assert not outcome.unverified


@pytest.mark.parametrize(
    ("thought", "approval", "purged"),
    [
        ("purge('h1')", -9, ["h1"]),
        ("purge('h1', 0.0)", -9, ["h1"]),
        ("purge('h2')", 9, []),
        ("purge('h1')\npurge('h2')", 9, []),
        ("pass", 1, []),
        ("pass", 9, ["h1"]),
        ("purge('h77')", 9, ["h1"]),  # A guess is no rival.
    ],
)
def test_a_pick_needs_a_thought_that_comes_to_the_same_item(ops, thought, approval, purged):
    code = "purge(max(all, key=lambda h: h.used).id)"
    outcome = ops.run(
        "purge the fullest", LISTED, code, said={THOUGHT: thought, APPROVED: approval}
    )
    assert ops.done == purged
    assert ("cannot be sure which" in outcome.answer) is ("h2" in thought)


@pytest.mark.parametrize(
    ("thought", "approval", "purged"),
    [("purge('h1')", 3, ["h1"]), ("purge('h1')", -3, []), ("purge('h7')", 3, []), ("(", 3, [])],
)
def test_a_thought_takes_over_from_a_script_that_keeps_failing(ops, thought, approval, purged):
    said = {THOUGHT: thought, APPROVED: approval}
    assert ops.run("purge h1", "purge(x)", "purge(y)", said=said).status == "answered"
    assert ops.done == purged


def test_a_new_script_opens_with_what_a_thought_looked_up(ops):
    said = {"# Uses:": " disk", APPROVED: "Call", "Call:": " disk('h2')"}
    ops.run("know h2's space", "x", "y", "x", "y", "print(the_disk['free'] + 1)", said=said)
    assert "61" in ops.server.notes


@pytest.mark.parametrize(("figure", "unverified"), [(133, []), (777, ["777"])])
def test_a_thought_answers_a_question_that_no_script_can(ops, figure, unverified):
    said = {"# Uses:": " hosts", APPROVED: "Answer", "Answer:": f" They use {figure}."}
    outcome = ops.run("know the sum", said=said | {"</think>\n": f"{figure} in all."})
    assert f"They use {figure}." in ops.server.notes
    assert outcome.unverified == unverified


@pytest.mark.parametrize(("picks", "purged"), [(1, ["h1"]), (5, ["h1", "h2"])])
def test_a_call_that_one_thought_leaves_out_needs_another_to_be_sure_of_it(ops, picks, purged):
    code, said = "for h in all:\n  purge(h.id)", {THOUGHT: "purge('h1')", APPROVED: picks}
    outcome = ops.run("purge the full ones", LISTED, code, said=said)
    assert ops.done == purged
    assert ('Not done: purge(host_id="h2")' in outcome.answer) is ("h2" not in purged)


def test_a_thought_that_judges_a_loop_sees_all_its_calls(ops):
    ops.run("purge the hosts", LISTED, "for h in all:\n  purge(h.id)", said={THOUGHT: "pass"})
    shown = 'Proposed call: purge(host_id="h1"); purge(host_id="h2")'
    assert any(shown in body["prompt"] for body in ops.server.requests)


FULLEST = "max({0}, key=lambda h: h.used)"


@pytest.mark.parametrize("kind", [Agent, Planner])
@pytest.mark.parametrize(
    ("found", "conclusion", "agrees"),
    [
        ("sum(h.used for h in {0})", "They use 133.", True),
        ("sum(h.used for h in {0})", "They use 91.", False),
        ("sum(h.used for h in {0}) / 3", "That is about 44.3 each.", True),
        ("sum(h.used for h in {0}) * 100", "It is 13,300.", True),
        ("len({0})", "There are two.", True),
        ("len({0}) + 1", "There are two.", False),
        (FULLEST + ".name", "It is h1.", True),
        (FULLEST + ".name", "It is mail.", False),
        (FULLEST, "It is h1.", True),
        (FULLEST, "It is h2.", False),
        ("[h.name for h in {0} if h.used > 40]", "They are mail and shop.", True),
        ("[h.name for h in {0} if h.used > 40]", "It is only shop.", False),
    ],
)
def test_what_a_script_works_out_needs_a_thought_that_comes_to_it(
    ops, kind, found, conclusion, agrees
):
    said = {"# Uses:": " hosts", "Answer:": conclusion, "It says:": " two\nSo: 2"}
    parts = [f"print({found.format(name)})" for name in ("all", "the_hosts")]
    outcome = ops.run("know about the hosts", LISTED, *parts, said=said, kind=kind)
    assert outcome.answer.startswith("Answer." if agrees else "I cannot be sure")
    assert thoughts(ops) == 1


def test_a_second_script_may_side_with_the_thought(ops):
    parts = ["print(sum(h.used for h in all))", "print(max(h.used for h in the_hosts))"]
    ops.run("know the peak", LISTED, *parts, said={"# Uses:": " hosts", "Answer:": " It is 91."})
    assert "= 91\nIt is 91." in ops.server.notes
    assert "133" not in ops.server.notes


def test_a_thought_does_not_win_a_dispute_because_the_next_script_fails(ops):
    said = {"# Uses:": " hosts", "Answer:": " It is 91."}
    outcome = ops.run("know the sum", LISTED, "print(sum(h.used for h in all))", said=said)
    assert outcome.answer.startswith("I cannot be sure")


@pytest.mark.parametrize(("name", "shown"), [("disk_a_1", "= 10"), ("disk_a_3", "")])
def test_a_misspelt_name_is_never_taken_for_another_of_its_series(ops, name, shown):
    parts = ["disk_a = disk('h1')\ndisk_a_2 = disk('h2')\n#>", f"print({name}.free_gb * 2)"]
    ops.run("know the space of h1 and h2", *parts, said={"# Uses:": " disk"})
    assert shown in ops.server.notes
    assert "= 120" not in ops.server.notes


def test_after_a_stray_lookup_fails_the_script_goes_on_with_one_that_was_meant(ops):
    parts = ["d = disk('h7')\n#>", "()\n#>"]
    ops.run("know about h7", *parts, said={"# Uses:": " status"})
    assert any(body["prompt"].endswith("more1 = status") for body in ops.server.requests)


def test_the_second_part_of_a_question_is_looked_up_with_the_first(ops):
    said = {"disk('h1')\n": "print(", "print(d)\n": "s = status(", "s = status": "()\n"}
    outcome = ops.run("know h1's space and the status", "d = disk('h1')\n#>", said=said)
    assert made(outcome)[:2] == [("disk", "h1"), ("status",)]


def test_an_id_in_a_branch_that_is_not_taken_needs_no_lookup(ops, jobs):
    code = "if a.worker == 'Bo':\n  assign('J7', 'Cy')\nelse:\n  assign('J2', a.worker)"
    asked = "assign J7 to Cy if Bo has J1, or else J2 to its worker"
    ops.run(asked, "a = job('J1')\n#>", code, said={"# Uses:": " job, assign"}, tools=jobs)
    assert ops.done == [("J2", "Ana")]


def test_a_thought_may_choose_between_records_if_a_script_came_to_the_same(ops, jobs):
    said = {"# Uses:": " job, assign", THOUGHT: "assign('J1', 'Bo')"}
    parts = ["a = job('J1')\nb = job('J2')\n#>", *["assign('J1', b.worker)\nx"] * 2]
    ops.run("assign J1 to the worker of J2", *parts, said=said, tools=jobs)
    assert ops.done == [("J1", "Bo")]


def test_a_restating_that_loses_a_not_cannot_outweigh_the_users_own_words(ops):
    said = {"\nWanted:": " purge h1", ASKED_FOR: -1, APPROVED: -9}
    said |= {ASKED_FOR.replace("this action?", "be used?"): 9}
    ops.run("Move h1, and don't purge it", "print(disk('h1').free)\npurge('h1')", said=said)
    assert not ops.done
    assert "don't purge it\nFunction: purge" in "".join(b["prompt"] for b in ops.server.requests)


def test_a_place_in_a_list_must_be_that_of_the_item_that_is_named(ops):
    parts = ["print(all[-1].used)", "print(one(h for h in all if h.name == 'shop').used)"]
    ops.run("know what shop uses", LISTED, *parts, said={"# Uses:": " hosts"})
    assert "# Code must pick the item.\n" in "".join(b["prompt"] for b in ops.server.requests)


@pytest.mark.parametrize(("given", "purged"), [("INC-7", ["h2"]), ("h1", ["h1"])])
def test_an_id_that_another_lookup_takes_is_not_the_actions(ops, given, purged):
    @tool(read_only=True)
    def incident(incident_id: str) -> dict:
        if incident_id != "INC-7":
            raise ToolError("No such incident.")
        return {"host_id": "h2"}

    def purge_host(host_id: str) -> str:
        ops.done.append(host_id)
        return "Purged."

    parts = [f"purge_host('{given}')", "purge_host(incident('INC-7').host_id)"]
    said = {"# Uses:": " purge_host", THOUGHT: "purge_host('h2')"}
    ops.run(f"purge the host of {given}", *parts, said=said, tools=[incident, purge_host])
    assert ops.done == purged
    assert "No such incident" not in ops.server.notes


def test_reading_a_field_costs_no_thought(ops):
    ops.run("know h1's space", "print(disk('h1').free_gb)", said={"# Uses:": " disk"})
    assert "= 5" in ops.server.notes
    assert thoughts(ops) == 0


@pytest.mark.parametrize(("call", "calls"), [("disk('h2')", 2), ("disk('h1')", 1)])
def test_a_thought_may_find_a_lookup_missing_but_not_ask_for_one_again(ops, call, calls):
    said = {"# Uses:": " disk", APPROVED: "Call", "Call:": call, "Answer:": " It is 10."}
    parts = ["print(disk('h1').free * 2)", "print(the_disk.free * 2)"]
    outcome = ops.run("know twice the space of h1, or h2", *parts, said=said)
    assert len(outcome.evidence) == calls
    assert "It is 10." in ops.server.notes


def test_a_lookup_that_was_meant_and_never_made_is_shown_for_one_item(ops, monkeypatch):
    monkeypatch.setattr(f"{__name__}.HOSTS", [{"host_id": "h1"}, {"host_id": "h2"}])
    parts = ["print(len(all))", "print(sum(disk(h.host_id).free for h in the_hosts))"]
    outcome = ops.run("know all the space", LISTED, *parts, said={"# Uses:": " hosts, disk"})
    assert made(outcome) == [("hosts",), ("disk", "h1"), ("disk", "h2")]
    assert "= 65" in ops.server.notes


def test_an_untried_lookup_on_its_subject_comes_before_a_conditional_action(ops):
    parts = ["purge('h1')", "if the_disk.free < 10:\n  purge('h1')"]
    outcome = ops.run("purge h1 if it has under 10 free", *parts)
    assert made(outcome) == [("hosts",), ("disk", "h1"), ("status",), ("purge", "h1")]


def test_a_thought_cannot_take_an_action_again_in_other_words(ops):
    code = "if True:\n  done = purge('h1')\n  print(done['cost'])"
    ops.run("purge h1 for 3 days", code, said={THOUGHT: "purge('h1', 3)"})
    assert ops.done == ["h1"]


def test_no_thought_picks_from_results_that_it_cannot_see_whole(ops, monkeypatch):
    monkeypatch.setattr(f"{__name__}.HOSTS", [{"id": f"h{n}", "used": n} for n in range(200)])
    code = "purge(max(all, key=lambda h: h.used).id)"
    ops.run("purge the fullest", LISTED, code, said={THOUGHT: "purge('h1')"})
    assert (ops.done, thoughts(ops)) == (["h199"], 0)


def test_a_thought_alone_may_not_pick_several_items(ops):
    ops.run("purge the full ones", LISTED, said={THOUGHT: "purge('h1')\npurge('h2')"})
    assert not ops.done
