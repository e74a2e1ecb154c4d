import subprocess
import sys

import pytest

from loopcap import Budget
from loopcap.agents import Retriever, docs_agent
from loopcap.agents.docs.agent import plan_agent
from loopcap.errors import UsageError
from loopcap.testing import ScriptedModel, call
from tests.profiles import WEAK

BRACES = (
    "calc{ lookup{year GPT-3 was released} "
    "- lookup{year the Transformer architecture was introduced} }"
)
LEDGER = "| | 2023 | 2024 |\n|-|-|-|\n| Fees | 3.2 | 4 |\n| Result | (3) | 5 |"
BOTH = pytest.mark.parametrize("make", [docs_agent, plan_agent])


class Small(ScriptedModel):
    def describe(self):
        return WEAK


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


@BOTH
@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("How many years passed between the Transformer and GPT-3?", 3),
        ("What was the percentage change in total sales from 2024 to 2025?", 20),
        ("What was the change in operating profit from 2023 to 2024?", 9600),
        ("What were cake sales in 2024?", 33500),
        ("What were cake sales in 2023 and 2024?", "2023: 36000; 2024: 33500"),
        ("In which year were cake sales lowest?", 2024),
        ("What is 2 ** 10?", 1024),
        ("When was GPT-5 released?", None),
        ("What is the capital of Peru?", None),
    ],
)
def test_code_answers_for_a_small_model_when_it_can(make, question, value, db):
    outcome = make(sample=True, model=Small(), db=db).run(question)
    assert (outcome.status, outcome.output["value"], outcome.unverified) == ("answered", value, [])


def test_figures_in_prose_keep_their_scale(db):
    notes = Retriever().add("a.md", "Rent was $2.5 million in 2024 and $2 million in 2023.")
    outcome = docs_agent(notes, model=Small(), db=db).run(
        "What was the change in rent from 2023 to 2024?"
    )
    assert outcome.answer.startswith("0.5 million (2.5 - 2)")


@BOTH
def test_a_small_model_quotes_from_a_short_excerpt(make, db):
    with Small("Google") as model:
        outcome = make(sample=True, model=model, db=db).run("Who published BERT?")
    assert outcome.answer == "Google\n\n[language-models.md:6] Google published BERT in 2018."
    assert "kilobyte" not in model.prompts[0][-1].text


def test_a_small_model_writes_a_formula_that_code_does_not_know(db):
    with Small("4 * 1024") as model:
        outcome = docs_agent(sample=True, model=model, db=db).run(
            "How many bytes are in 4 kilobytes?"
        )
    assert (outcome.output["value"], places(outcome)) == (4096, [("units.txt", 3)])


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


def test_real_inference_can_only_copy_from_the_documents(db):
    text = 'The "Zephyr" ferry (a catamaran) is run by Åse Lund \\ Co; it seats 1,240.'
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    agent = docs_agent(Retriever().add("a.txt", text), model=model, db=db)
    outcomes = [
        agent.run(q) for q in ("Who runs the Zephyr ferry?", "How many does the ferry seat?")
    ]
    assert [(o.status, o.usage.cycles) for o in outcomes] == [("answered", 1)] * 2
    assert outcomes[0].output["value"] in text
    assert "1240" in str(outcomes[1].output["value"]).replace(",", "")
