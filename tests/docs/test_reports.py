"""Arithmetic over a report's rows: the right row, the right year and the right way round."""

import pytest

from loopcap.agents import Retriever, docs_agent
from loopcap.agents.docs.guided import doubts, results
from loopcap.agents.docs.passages import Passage
from tests.docs.test_guided import Small, Thinking

REPORT = """| | 2024 | 2023 |
|-|-|-|
| Fees | 60 | 80 |
| Late fees | 7 | 9 |
| Result | (30) | 50 |
"""
ROWS = [
    Passage("a.md", "Fees | 2024: 60; 2023: 80"),
    Passage("a.md", "Late fees | 2024: 7; 2023: 9"),
    Passage("a.md", "Result | 2024: (30); 2023: 50"),
]


@pytest.fixture
def ask(db):
    def ask(question, model, text=REPORT):
        with model:
            outcome = docs_agent(Retriever().add("a.md", text), model=model, db=db).run(question)
        return outcome.output["value"]

    return ask


@pytest.mark.parametrize(
    ("question", "call", "doubt"),
    [
        ("Average fees?", "(7 + 9) / 2", "names this row: Fees |"),
        ("Fees in 2023?", "60", "about 2023"),
        ("Average fees of 2023 and 2024?", "(60 + 60) / 2", "about 2023 and 2024"),
        ("Change in fees?", "7 - 80", "one row"),
        ("Average fees?", "60 + 80 / 2", "brackets"),
    ],
)
def test_a_likely_slip_is_doubted(question, call, doubt):
    assert doubt in doubts.about(call, question, ROWS)


@pytest.mark.parametrize(
    ("question", "call"),
    [
        ("Average fees?", "(60 + 80) / 2"),
        ("Late fees in 2023?", "9"),
        ("Fees in 2023? and in 2024?", "60"),
        ("Late fees as a share of fees in 2024?", "7 / 60 * 100"),
        ("Fees, and half of the late fees, in 2025?", "60 + 7 * 0.5"),
        ("What does a crate cost?", "4"),
    ],
)
def test_a_sound_call_is_not(question, call):
    assert doubts.about(call, question, ROWS) is None


def test_a_doubt_is_thought_over_once_and_then_the_model_is_believed(ask):
    slip, sound = "Notes: a\nCalc: 60 + 80 / 2", "Notes: b\nCalc: (60 + 80) / 2"
    assert ask("Average fees?", model := Thinking(slip, f"(thinks) {sound}")) == 70
    assert "needs brackets" in model.prompts[1][-1].text
    assert ask("Average fees?", Thinking(slip, f"(thinks) {slip}")) == 100


@pytest.mark.parametrize(
    ("call", "change"),
    [
        ("80 - 60", "60 - 80"),
        ("50 - (-30)", "(-30) - 50"),
        ("((80 - 60) / 60) * 100", "(60 - 80) / 80 * 100"),
        ("60 - 80", ""),
        ("80 - 9", ""),
        ("80 - 60 + 7", ""),
        ("(80 - 60) / 2", ""),
    ],
)
def test_a_difference_against_time_can_be_turned_round(call, change):
    assert doubts.forwards(call, ROWS) == change


@pytest.mark.parametrize(("asked", "value"), [("Change", -20), ("Size", 20)])
def test_the_model_says_whether_the_sign_is_wanted(ask, asked, value):
    assert ask("What of fees?", Small("Notes: a\nCalc: 80 - 60", asked)) == value


@pytest.mark.parametrize("call", ["Answer: $60 + $80 = $150", "SQL: 60 + 80"])
def test_arithmetic_under_another_name_is_worked_out_by_code(ask, call):
    assert ask("Fees in all?", Small(f"Notes: a\n{call}")) == 140


@pytest.mark.parametrize("call", ["$60 + $80 = $70", "60 / 0 = 7"])
def test_working_that_is_far_from_its_result_is_not_trusted(ask, call):
    assert ask("Average fees?", Small(*[f"Notes: a\nAnswer: {call}"] * 2)) is None


def test_the_names_of_columns_are_no_figures(ask):
    reply = "Notes: a\nCalc: 2024 - 2023"
    assert ask("How did fees change from 2023 to 2024?", Small(reply, reply)) is None


@pytest.mark.parametrize("year", ["2019", "FY2019"])
def test_text_without_a_year_may_be_about_any(ask, year):
    assert ask(f"The rent in {year}?", Small("Notes: a\nAnswer: $70"), "The rent was $70.") == 70


def test_per_cent_is_a_percentage(ask):
    model = Small("Notes: a\nAnswer: 29%")
    assert ask("How far did waste fall?", model, "Waste fell by 29 per cent.") == "29 per cent"


@pytest.mark.parametrize(
    ("said", "source"),
    [
        ("80; 60", "Fees | 2024: 60; 2023: 80"),
        ("80; 60", "Fees were 60 and 80."),
        ("Harbour Fund (HF) or the Fund", "It is the Harbour Fund (HF or the Fund)."),
    ],
)
def test_the_sources_words_never_garble_an_answer(said, source):
    assert results.in_its_words(said, [Passage("a.md", source)]) == said


@pytest.mark.parametrize(
    "rows",
    [
        "|| Year 2024 |\n|| Cost | Value\n| Bonds | 1 | 2\n| Cash | 5 | 5\n"
        "|| Year 2023 |\n|| Cost | Value\n| Bonds | 3 | 4\n| Cash | 6 | 6",
        "| Fund | Cost | 2024\n| Bonds | 1 | 2\n| Cash | 5 | 5\n"
        "| Fund | Cost | 2023\n| Bonds | 3 | 4\n| Cash | 6 | 6",
    ],
)
def test_a_table_under_another_has_its_own_headings(rows):
    notes = Retriever().add("a.md", rows.replace("\n", "|\n|-|-|-|\n", 1))
    found = [row.text for row in notes.search("Bonds", 4, semantic=False)]
    years = {text[-1]: ("2023" in text, "2024" in text) for text in found}
    assert years == {"2": (False, True), "4": (True, False)}
