import subprocess
import sys

import pytest

from loopcap import Budget
from loopcap.agents import Retriever, docs_agent
from loopcap.errors import UsageError
from loopcap.plan_agent import plan_agent
from loopcap.testing import ScriptedModel, call

BRACES = (
    "calc{ lookup{year GPT-3 was released} "
    "- lookup{year the Transformer architecture was introduced} }"
)
LEDGER = "| | 2023 | 2024 |\n|-|-|-|\n| Fees | 3.2 | 4 |\n| Result | (3) | 5 |"
BOTH = pytest.mark.parametrize("make", [docs_agent, plan_agent])


def places(outcome):
    return sorted((c["file"], c["line"]) for c in outcome.output["citations"])


@BOTH
def test_braces_take_three_calls_and_no_model(make, db):
    outcome = make(sample=True, model=ScriptedModel(), db=db).run(BRACES)
    assert [(e.tool, e.ok) for e in outcome.evidence] == [("lookup", True)] * 2 + [("calc", True)]
    assert (outcome.output["value"], outcome.usage.cycles, len(outcome.plan)) == (3, 0, 3)
    assert places(outcome) == [("language-models.md", 3), ("language-models.md", 8)]


def test_braces_load_neither_model(db):
    script = (
        "import sys; from loopcap.agents import docs_agent\n"
        f"print(docs_agent(sample=True, db={db!r}).run({BRACES!r}).output['value'])\n"
        "print(sorted({'onnxruntime', 'xllamacpp', 'huggingface_hub'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3\n[]\n"


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("calc{ (lookup{fees 2023}) * 2 }", "6.4 ("),
        ("calc{ lookup{result 2023} ** 2 }", "9 ("),
        ("calc{ 1 - lookup{result in calc{2000 + 23}} }", "4 ("),
        ("calc{lookup{fees 2024} * lookup{fees 2024} / 3}", "5.333 ("),
        ("Twice is calc{2 * 2}, thrice is calc{3 * 2}.", "Twice is 4, thrice is 6."),
        ("lookup{fees}", "Fees | 2023: 3.2; 2024: 4\n\n[a.md:3]"),
        ("calc{1 + " * 40 + "1" + "}" * 40, "41 ("),
    ],
    ids=lambda text: text[:30],
)
def test_brace_answers(task, answer, db):
    agent = docs_agent(Retriever().add("a.md", LEDGER), model=ScriptedModel(), db=db)
    assert agent.run(task).answer.startswith(answer)


@BOTH
def test_braces_stay_within_the_budget(make, db):
    agent = make(sample=True, model=ScriptedModel(), budget=Budget(tool_calls=5), db=db)
    outcome = agent.run("calc{1 + " * 3000 + "1" + "}" * 3000)
    assert (outcome.status, outcome.reason, len(outcome.evidence)) == ("stopped", "tool_calls", 5)


@BOTH
def test_a_lookup_that_finds_nothing_stops_the_plan(make, db):
    agent = make(sample=True, model=ScriptedModel(), db=db)
    outcome = agent.run("calc{ lookup{year GPT-9 was released} - 1 }")
    assert (outcome.reason, outcome.output) == ("plan_failed", None)
    assert "Nothing in the documents matches" in outcome.answer
    with pytest.raises(UsageError, match="never closed"):
        agent.run("calc{ 1")


def test_a_hosted_model_starts_with_what_the_question_finds(db):
    with ScriptedModel("Google published it in 2018.") as model:
        outcome = docs_agent(sample=True, model=model, db=db).run("Who published BERT?")
    assert "Google published BERT in 2018." in model.prompts[0][-1].text
    assert outcome.answer.endswith("\n\n[language-models.md:6] Google published BERT in 2018.")
    assert (outcome.output["value"], outcome.unverified) == ("Google published it in 2018.", [])


def test_a_hosted_model_drives_the_tools_itself(db):
    lookups = [call("lookup", query="GPT-3 release"), call("lookup", query="Transformer")]
    with ScriptedModel(
        lookups, call("calc", expression="2020 - 2017"), "3 years, not 77."
    ) as model:
        outcome = docs_agent(sample=True, model=model, db=db).run("How far apart are they?")
    assert (outcome.output["value"], outcome.unverified) == (3, ["77"])
    assert places(outcome) == [("language-models.md", 3), ("language-models.md", 8)]


def test_a_guess_after_an_empty_search_is_not_delivered(db):
    model = ScriptedModel(call("lookup", query="capital of Peru"), "Lima.")
    outcome = docs_agent(sample=True, model=model, db=db).run("What is the capital of Peru?")
    assert outcome.answer == "Nothing in the documents matches that question."


def test_a_models_plan_gets_numbers_from_its_lookups(db):
    plan = """{"plan": [{"tool": "lookup", "args": {"query": "fees 2023"}},
    {"tool": "calc", "args": {"expression": "({{1}}) * 2"}}]}"""
    agent = plan_agent(Retriever().add("a.md", LEDGER), model=ScriptedModel(plan, "6.4"), db=db)
    outcome = agent.run("Double the fees of 2023.")
    assert (outcome.output["value"], places(outcome)) == (6.4, [("a.md", 3)])
