import json
import sys

import pytest

from loopcap.cli import main
from loopcap.testing import ScriptedModel
from tests.profiles import WEAK


@pytest.fixture
def loopcap(monkeypatch, capfd, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["loopcap", *args])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capfd.readouterr()

    return run


def use(monkeypatch, model):
    monkeypatch.setattr("loopcap.models.guard.load_model", lambda *args, **kwargs: model)


def test_docs_takes_several_paths_and_names_what_it_skips(loopcap, tmp_path):
    (tmp_path / "a.md").write_text("The shelf holds 12 jars.")
    (tmp_path / "b.txt").write_text("A jar weighs 3 kg.")
    (tmp_path / "c.pdf").write_text("no")
    question = "calc{lookup{jars on the shelf} * lookup{weight of a jar}}"
    status, out, err = loopcap("docs", "--from", "a.md", "b.txt", "c.pdf", question)
    assert (status, out.splitlines()[0]) == (0, "36 (12 * 3)")
    assert "Skipped: c.pdf" in err
    assert "Observation: 12 [a.md:1] The shelf holds 12 jars." in err


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["docs", "Why?"], "--from"),
        (["docs", "Why?", "--from", "gone"], "gone"),
        (["docs", "Why is that?", "--from", ".", "gone"], "gone"),
        (["docs", "Why?", "--from", "."], "nothing to read"),
        (["plan", "lookup{tea}"], "needs documents"),
        (["plan", "Go", "--tools", "gone.py"], "gone.py"),
    ],
)
def test_bad_usage_exits_with_2(loopcap, args, cause):
    status, _, err = loopcap(*args)
    assert status == 2
    assert cause in err


def test_indexing_shows_progress(loopcap, tmp_path):
    for number in range(201):
        (tmp_path / f"{number}.txt").write_text("Tea.")
    status, _, err = loopcap("docs", "--from", ".", "--index")
    assert status == 0
    assert "Reading files: 201 of 201" in err
    assert "Embedding passages: 201 of 201" in err


def test_a_reviewed_plan_with_the_users_tools_resumes_from_anywhere(loopcap, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text('print("hi")\ndef stock(item: str) -> int:\n    return 21\n')
    steps = [
        {"tool": "stock", "args": {"item": "tea"}},
        {"tool": "calc", "args": {"expression": "{{1}} * 2"}},
    ]
    use(monkeypatch, ScriptedModel(json.dumps({"plan": steps}), "It is 42."))
    status, out, _ = loopcap("plan", "Double the tea", "--tools", "mine.py", "--review", "--json")
    waiting = json.loads(out)
    assert (status, waiting["evidence"]) == (3, [])
    monkeypatch.chdir(tmp_path.parent)
    status, out, _ = loopcap(
        "resume", waiting["thread_id"], "--approve", waiting["pending"][0]["id"], "--json"
    )
    assert (status, json.loads(out)["output"]["value"]) == (0, 42)


def test_the_sample_runs_three_tasks(loopcap, monkeypatch):
    class Small(ScriptedModel):
        def describe(self):
            return WEAK

    def plan(expression, *queries):
        steps = [{"tool": "lookup", "args": {"query": query}} for query in queries]
        return json.dumps({"plan": [*steps, {"tool": "calc", "args": {"expression": expression}}]})

    sales = plan("({{2}} - {{1}}) / {{1}} * 100", "total sales 2024", "total sales 2025")
    layers = plan("{{1}} + {{2}}", "GPT-3 layers", "BERT layers")
    use(monkeypatch, Small(sales, "20%", layers, "120"))
    status, out, err = loopcap("plan", "--sample", "--json")
    assert [outcome["output"]["value"] for outcome in json.loads(out)] == [1024 * 1024, 20, 120]
    assert (status, err.count("Task: "), err.count("Step 3 done")) == (0, 3, 3)
