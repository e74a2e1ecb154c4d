"""A small model writes one call, and code checks it, runs it and words the answer."""

import importlib
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace as Hook

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from loopcap import Retry
from loopcap.agents import Retriever, docs_agent
from loopcap.agents.docs.guided import forms, results
from loopcap.agents.docs.guided.results import in_points
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.tables.outlines import TableOutline
from loopcap.agents.docs.tables.sql import compile_sql
from loopcap.errors import UsageError
from loopcap.testing import ScriptedModel
from tests.profiles import WEAK

FILES = {
    "orders.csv": """id,day,client,qty,price
1,25/01/2026,O'Hare,2,5.50
2,03/02/2026,Birch,1,40.00
3,14/02/2026,O'Hare,10,3.00
4,20/02/2026,Cole,3,1.00
""",
    "rules.md": """# Rules
## Meals
Meals are paid at $45 per day. Wine is never paid for.
## Suppliers
We buy paper from:
- Alder
- Brook
- Crane
## Rent
Rent was $2.5 million in 2024 and $2 million in 2023. The lease is worth $1 billion.
""",
    "accounts.md": "| | 2023 | 2024 |\n|-|-|-|\n| Fees | 80 | 100 |\n| Result | (30) | 50 |",
}
ORDERS = 'FROM "orders.csv"'


class Small(ScriptedModel):
    agrees: bool = True  # when it is asked to confirm an answer

    def describe(self):
        return WEAK

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if options.get("grammar") == forms.YES_OR_NO and self.agrees:
            return ChatResult(generations=[ChatGeneration(message=AIMessage("Yes"))])
        return super()._generate(messages, stop, run_manager, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def ask(folder, db):
    def ask(question, *calls, notes="none", **options):
        with Small(*(f"Notes: {notes}\n{call}" for call in calls)) as ask.model:
            outcome = docs_agent(folder, model=ask.model, db=db, **options).run(question)
        assert (outcome.status, outcome.unverified) == ("answered", [])
        return outcome

    return ask


@pytest.mark.parametrize(
    ("question", "sql", "answer"),
    [
        ("qty of O'Hare", """SELECT SUM("qty") {} WHERE "client" = 'O''Hare'""", "12"),
        ("order value", 'SELECT SUM("qty" * "price") AS "all" {};', "84.00"),
        ("median qty", 'SELECT MEDIAN("qty") {}', "2.5"),
        ("range of qty", 'SELECT MAX("qty") - MIN("qty") {}', "9 (10 - 1)"),
        ("last order day", 'SELECT MAX("day") {}', "20/02/2026 (4)"),
        ("top price client", 'SELECT "client", MAX("price") {}', "Birch (40.00)"),
        ("clients", 'SELECT DISTINCT "client" {}', "O'Hare; Birch; Cole"),
        ("clients", 'SELECT COUNT(DISTINCT "client") {}', "3"),
        (
            "top client",
            'SELECT "client" {} GROUP BY "client" ORDER BY SUM("qty") DESC LIMIT 1',
            "O'Hare (12)",
        ),
        (
            "orders by month",
            'SELECT MONTH("day"), COUNT(*) {} GROUP BY MONTH("day")',
            "2026-01 (1); 2026-02 (3)",
        ),
        ("February orders", """SELECT COUNT(*) {} WHERE "day" LIKE '2026-02%'""", "3"),
        ("February orders", 'SELECT COUNT(*) {} WHERE MONTH("day") = 2', "3"),
        ("qty 2 to 3", 'SELECT "id" {} WHERE "qty" BETWEEN 2 AND 3', "1; 4"),
        ("qty over price", 'SELECT "id" {} WHERE "qty" > "price"', "3; 4"),
        ("qty over the mean", 'SELECT "id" {0} WHERE "qty" > (SELECT AVG("qty") {0})', "3"),
        (
            "Birch or Cole",
            """SELECT SUM("qty") {} WHERE "client" = 'Birch' OR "client" = 'Cole'""",
            "4",
        ),
        ("any qty over 10?", '(SELECT COUNT(*) {} WHERE "qty" > 10) > 0', "No (0 equals 0)"),
        (
            "Cole's share",
            """(SELECT COUNT(*) {0} WHERE "client" = 'Cole') / (SELECT COUNT(*) {0}) * 100""",
            "25% (1 / 4 * 100)",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_queries(ask, question, sql, answer):
    outcome = ask(question, f"SQL: {sql.format(ORDERS)}")
    said, sources = outcome.answer.split("\n\n")
    assert said == answer and "of 4 rows" in sources


def test_a_ranking_that_totals_would_change_is_given_both_ways(ask):
    sql = f'SQL: SELECT "client" {ORDERS} ORDER BY "qty" * "price" DESC LIMIT 1'
    answer = ask("Which client spent most?", sql).answer
    assert answer.startswith("By single row: Birch (40.00)\nBy total: O'Hare (41.00)\n\n")


def test_a_table_is_outlined_and_its_rows_are_not_shown(ask):
    outcome = ask(
        "What qty did Birch order?", f"""SQL: SELECT "qty" {ORDERS} WHERE "client" = 'Birch'"""
    )
    shown = ask.model.prompts[0][-1].text
    assert """"day" date 2026-01-25 to 2026-02-20; "client" 'O''Hare', 'Birch', 'Cole'""" in shown
    assert "40.00" not in shown
    assert outcome.output["value"] == 1 and "where client = Birch" in outcome.answer


@pytest.mark.parametrize(
    ("question", "call", "answer", "value", "lines"),
    [
        ("What is never paid for?", "Answer: Wine", "Wine", "Wine", [3]),
        (
            "Who do we buy paper from?",
            "Answer: Alder, Brook, Crane",
            "Alder, Brook, Crane",
            "Alder, Brook, Crane",
            [6, 7, 8],
        ),
        ("What do meals cost for 4 days?", "Calc: 4 * 45", "180 (4 * 45)", 180, [3]),
        ("How did rent change?", "Calc: 2.5 - 2", "0.5 million (2.5 - 2)", 0.5, [10]),
        (
            "How many rents is the lease?",
            "Calc: 1 / 2.5",
            "400 (1 billion / 2.5 million)",
            400,
            [10, 10],
        ),
        (
            "How did fees grow?",
            "Calc: (100 - 80) / 80 * 100",
            "25% ((100 - 80) / 80 * 100)",
            25,
            [3],
        ),
        ("What is 2 ** 10?", "Calc: 2 ** 10", "1024 (2 ** 10)", 1024, []),
    ],
    ids=lambda text: str(text)[:20],
)
def test_answers_from_the_text(ask, question, call, answer, value, lines):
    outcome = ask(question, call)
    assert (outcome.answer.split("\n\n")[0], outcome.output["value"]) == (answer, value)
    assert [citation["line"] for citation in outcome.output["citations"]] == lines


def test_code_compares_and_the_model_says_what_that_means(ask):
    outcome = ask("Is $50 for meals within the limit?", "Calc: 50 > 45", "Answer: No")
    assert ask.model.prompts[1][-1].text.startswith("50 is more than 45.")
    assert outcome.answer.startswith("No (50 is more than 45)\n\n[rules.md:3]")


def test_a_loss_is_shown_with_its_sign(ask):
    assert ask("How did the result change?", "Calc: 50 - -30").output["value"] == 80
    assert "Result | 2023: -30; 2024: 50" in ask.model.prompts[0][-1].text


def test_a_yes_or_no_must_rest_on_the_text(ask):
    outcome = ask("Is wine paid for?", "Answer: No", notes="Wine is never paid for")
    assert outcome.answer == "No\n\n[rules.md:3] Wine is never paid for."
    guess = ask("Are meals at sea paid for?", *["Answer: No"] * 2, notes="the text omits ships")
    assert guess.output == {"value": None, "citations": []}


@pytest.mark.parametrize(
    ("question", "call", "objection"),
    [
        ("What do meals cost for 4 days?", "Answer: $180", "does not hold 180"),
        ("Who pays for meals?", "Answer: the finance team", "does not say that"),
        ("What do meals cost with tax?", "Calc: 45 * 1.2", "does not hold 1.2"),
        ("How did the cost of meals change?", "Calc: 60 - 45", "does not hold 60"),
        ("What do meals cost for 17 days?", "Calc: 45 * 1", "gives 17"),
        ("What qty did Birch order?", f'SQL: SELECT SUM("qty") {ORDERS}', "about 'Birch'"),
        ("How many orders cost over 4?", f"SQL: SELECT COUNT(*) {ORDERS}", "gives 4"),
        ("Tax on orders?", f'SQL: SELECT SUM("price" * 0.2) {ORDERS}', "does not hold 0.2"),
        ("Orders in 2025?", f"SQL: SELECT COUNT(*) {ORDERS}", "gives 2025"),
        ("Orders?", f'SQL: SELECT "id" {ORDERS} WHERE "qty" = 1 OR "price" = 1', "one column"),
        ("Orders?", f'SQL: SELECT "id" {ORDERS} GROUP BY "id" HAVING "qty" > 1', "A query can"),
        ("What do meals cost?", "It is 45.", "not complete"),
    ],
    ids=lambda text: text[:24],
)
def test_a_call_that_does_not_fit_is_sent_back_once_and_then_declined(
    ask, question, call, objection
):
    outcome = ask(question, call, call)
    assert objection in ask.model.prompts[1][-1].text and objection in outcome.answer
    assert (outcome.output["value"], len(outcome.evidence)) == (None, 1)


def test_a_filter_that_nobody_asked_for_is_sent_back(ask):
    whole = f'SQL: SELECT SUM("qty") {ORDERS}'
    assert (
        ask("What is the total qty?", f"""{whole} WHERE "client" = 'Cole'""", whole).output["value"]
        == 16
    )


@pytest.mark.parametrize(
    ("question", "call", "reason"),
    [
        ("What is the capital of Peru?", "Not stated", "Nothing in the documents matches"),
        ("What was the rent in 2019?", "Answer: $2 million", "does not mention 2019"),
        ("What is the rent at Zenith?", "Answer: $2 million", "does not mention Zenith"),
        (
            "qty of Dale",
            f"""SQL: SELECT SUM("qty") {ORDERS} WHERE "client" = 'Dale'""",
            "'Dale' is not",
        ),
        ("tax on orders", f'SQL: SELECT SUM("tax") {ORDERS}', "'tax' is not a column"),
    ],
    ids=lambda text: text[:24],
)
def test_what_the_files_do_not_hold_is_declined_at_once(ask, question, call, reason):
    outcome = ask(question, call)
    assert outcome.output == {"value": None, "citations": []} and reason in outcome.answer


@pytest.mark.parametrize(
    ("restated", "query"),
    [
        ("What were fees in 2024?", "What were fees in 2024?"),
        ("What were fees?", "What were fees in 2023? and in 2024?"),
    ],
)
def test_a_follow_up_is_restated_before_it_is_looked_up(folder, db, restated, query):
    replies = "Notes: a\nAnswer: 80", f"Question: {restated}", "Notes: b\nAnswer: 100"
    with Small(*replies) as model:
        agent = docs_agent(folder, model=model, db=db)
        agent.run("What were fees in 2023?", thread_id="t")
        outcome = agent.run("and in 2024?", thread_id="t")
    assert (outcome.evidence[0].args["query"], outcome.output["value"]) == (query, 100)


def test_a_summary_reads_the_whole_file_and_keeps_no_invented_figure(folder, db):
    with Small("Notes: a\nSummary", "Meals are paid at $45 a day. Taxis cost $99.") as model:
        outcome = docs_agent(folder, model=model, db=db).run("Summarise the rules")
    assert all(word in model.prompts[1][-1].text for word in ("Wine", "Crane", "lease"))
    assert outcome.output["value"] == "Meals are paid at $45 a day."
    assert outcome.output["citations"][0]["line"] == 3


def test_a_users_review_reaches_the_model(ask):
    hook = Hook(review_answer=lambda ctx, answer: answer if "day" in answer else Retry("Per what?"))
    outcome = ask("What are meals paid at?", "Answer: $45", "Answer: $45 per day", hooks=[hook])
    assert outcome.output["value"] == "$45 per day"
    assert ask.model.prompts[1][-1].text.startswith("Per what?")


_PIECES = """SELECT ~"a"~ FROM "t"~ WHERE ~(~)~SUM(~*~ = ~'x'~ AND ~ OR ~ GROUP BY ~ ORDER BY ~1"""


@given(st.lists(st.sampled_from(_PIECES.split("~")), max_size=14))
def test_any_text_is_refused_or_becomes_calls(pieces):
    for start in ("", 'SELECT "a" FROM "t" WHERE '):
        with suppress(UsageError):
            program = compile_sql(
                start + "".join(pieces), [TableOutline(name="t", about="", columns=[])]
            )
            assert {program.steps[number - 1].tool for number in program.shown} <= {"query", "calc"}


@pytest.mark.slow
def test_real_inference_keeps_to_the_grammar(db):
    # On Python 3.11, pytest's rewriting of an import can fail if it happens in a second thread.
    importlib.import_module("huggingface_hub.file_download")
    notes = Retriever().add("a.md", 'Åse \\ Co runs the ferry.\n\nFerry | "Seats"\n-|-\nZ | 1,240')
    agent = docs_agent(notes, model="local:HuggingFaceTB/SmolLM2-135M-Instruct", db=db)
    events = list(agent.stream("Who runs the ferry, and how many seats has it?"))
    assert events[-1].outcome.status == "answered"
    assert any(e.type == "notice" and e.text.startswith("The model wrote: Notes: ") for e in events)


def test_a_comparison_may_be_answered_with_one_of_the_things_compared(ask):
    outcome = ask("Were Fees or the Result more in 2024?", "Calc: 100 > 50", "Answer: Fees")
    assert outcome.output["value"] == "Fees"


@pytest.mark.parametrize(
    ("expression", "points"),
    [
        ("5.35% - 4.15%", "5.35 - 4.15"),
        ("(5% + 4%) / 2", "(5 + 4) / 2"),
        ("200 * 5%", ""),
        ("80 + 5%", ""),
    ],
)
def test_a_difference_of_percentages_is_in_points(expression, points):
    assert in_points(expression) == points


def test_a_month_that_the_text_does_not_name_gets_no_figure(tmp_path, db):
    (tmp_path / "sales.md").write_text("Revenue in October was $25,000.")
    model = Small("Notes: revenue\nAnswer: $25,000")
    outcome = docs_agent(tmp_path, model=model, db=db).run("What was revenue in September?")
    assert outcome.output["value"] is None


@pytest.mark.parametrize(
    ("question", "call"),
    [
        ("How did Fees change in 2024?", "Calc: 100 - 100"),
        ("How many Fees are there?", "Calc: 12"),
    ],
)
def test_a_sum_that_needs_no_files_is_no_answer(ask, question, call):
    assert ask(question, call, call).output["value"] is None


def test_rows_that_all_differ_are_not_ranked_by_their_count(tmp_path, db):
    (tmp_path / "club.csv").write_text("runner,races\nAda,3\nBo,9\n")
    ranked = 'Notes: most\nSQL: SELECT "runner" FROM "club.csv" {} DESC LIMIT 1'
    model = Small(*map(ranked.format, ['GROUP BY "runner" ORDER BY COUNT(*)', 'ORDER BY "races"']))
    outcome = docs_agent(tmp_path, model=model, db=db).run("Which runner has most races?")
    assert outcome.output["value"] == "Bo"


@pytest.mark.parametrize(("header", "asked"), [("FY19,FY18", "2019"), ("2019,2018", "FY19")])
def test_a_fiscal_year_is_the_same_year_however_it_is_written(tmp_path, db, header, asked):
    (tmp_path / "fees.csv").write_text(f"Item,{header}\nFees,130,80\nRent,7,5\n")
    model = Small("Notes: Fees\nCalc: 130 - 80")
    outcome = docs_agent(tmp_path, model=model, db=db).run(f"How much did Fees rise in {asked}?")
    assert outcome.output["value"] == 50


def test_an_answer_that_a_second_look_doubts_is_declined(folder, db):
    model = Small("Notes: meals\nAnswer: $45", "No", "Notes: none\nNot stated")
    model.agrees = False
    outcome = docs_agent(folder, model=model, db=db).run("What is paid per day for hotel meals?")
    assert outcome.output["value"] is None
    assert "Source: (Rules > Meals) Meals are paid at $45 per day." in model.prompts[1][-1].text


@pytest.mark.parametrize(
    ("said", "kept"),
    [("19", "nineteen"), ("She translated patents", "translating patents"), ("a; b", "a; b")],
)
def test_an_answer_is_given_in_its_sources_words(said, kept):
    source = Passage("a.md", "For nineteen years she lived by translating patents.")
    assert results.in_its_words(said, [source]) == kept


def test_a_bare_list_of_figures_is_sent_back_once(ask):
    rows, total = (f"""SQL: SELECT {what} {ORDERS}""" for what in ('"qty"', 'SUM("qty")'))
    assert ask("What qty was ordered?", rows, total).output["value"] == 16
    assert ask("What qty was ordered?", rows, rows).output["value"] == "2; 1; 10; 3"


class Thinking(ScriptedModel):
    def describe(self):
        return replace(WEAK, thinking=True)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = super()._generate(messages, stop, run_manager, **options)
        thinks = reply.generations[0].text.startswith("(thinks) ")
        assert thinks is bool(options.get("thought_tokens"))
        text = reply.generations[0].text.removeprefix("(thinks) ")
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])


BIRCH = f"""Notes: qty\nSQL: SELECT SUM("qty") {ORDERS} WHERE "client" = 'Birch'"""


@pytest.mark.parametrize(
    "replies",
    [
        [BIRCH, "Yes"],
        [BIRCH, "No", "(thinks) Yes"],
        [BIRCH, "No", "(thinks) No", f"(thinks) {BIRCH}"],
        ["Notes: none\nNot stated", f"(thinks) {BIRCH}", "Yes"],
    ],
)
def test_a_model_that_can_think_does_so_only_after_a_doubt(folder, db, replies):
    with Thinking(*replies) as model:
        outcome = docs_agent(folder, model=model, db=db).run("What qty did Birch order?")
    assert outcome.output["value"] == 1


def test_groups_come_with_the_largest_first(ask):
    outcome = ask("qty by client", f'SQL: SELECT SUM("qty") {ORDERS} GROUP BY "client"')
    assert outcome.answer.startswith("O'Hare (12); Cole (3); Birch (1)")


def test_a_follow_up_need_not_use_the_figure_that_it_refers_to(folder, db):
    total = f'Notes: qty\nSQL: SELECT SUM("qty") {ORDERS}'
    with Small(total, "Question: How much of the 16 qty did Birch order?", BIRCH) as model:
        agent = docs_agent(folder, model=model, db=db)
        agent.run("What qty was ordered?", thread_id="t")
        assert agent.run("How much of that by Birch?", thread_id="t").output["value"] == 1
