import pytest

from loopcap.agents import Retriever, docs_agent
from tests.docs.test_agent import Small

DOCUMENTS = {
    "sales.md": """
| Region | Q1 2025 | Q2 2025 | Q3 2025 |
|-|-|-|-|
| North | 120 | 135 | 110 |
| South | 90 | 95 | 160 |
| West | 40 | 38 | 50 |
""",
    "cafes.md": """
| Cafe | Seats | Margin |
|-|-|-|
| Leeds | 30 | 10% |
| York | 50 | 20% |
| Total | 85 | 15% |
""",
    "accounts.md": "| | 2024 | 2023 |\n|-|-|-|\n| Rent | 84 | 70 |\n| Marketing | 6 | 7 |",
    "budget.md": "| Team | 2023 | 2024 |\n|-|-|-|\n| Research | 9 | 52 |\n| Teaching | 30 | 26 |",
    "rules.md": "Meals are paid at $45 per day. Headcount rose from 410 in 2023 to 492 in 2024.",
}


def ask(question, db, *replies):
    notes = Retriever()
    for name, text in DOCUMENTS.items():
        notes.add(name, text)
    with Small(*replies) as model:
        return docs_agent(notes, model=model, db=db).run(question).output["value"]


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("What were total sales in Q1 2025?", 250),
        ("What were the average sales in Q2 2025?", 268 / 3),
        ("What were South's total sales in 2025?", 345),
        ("What is the sum of West's sales across all three quarters?", 128),
        ("Which region sold most in Q3 2025?", "South"),
        ("Which region had the lowest sales in Q1 2025?", "West"),
        ("What were South's total sales in Q2 2025?", 95),
        ("What is the total number of seats?", 85),
        ("What was the total rent in 2024?", 84),
        ("What was the total budget in 2024?", 78),
        ("Which team had the smallest budget in 2023?", "Research"),
        ("What do meals cost for 4 days?", 180),
        ("What was the percentage increase in headcount?", 20),
    ],
)
def test_code_reads_whole_rows_columns_and_rates(question, value, db):
    assert ask(question, db) == pytest.approx(value)


@pytest.mark.parametrize(
    "question",
    [
        "What was the gross profit in the accounts for 2024?",
        "What was the total travel budget in 2024?",
    ],
)
def test_a_row_on_another_subject_is_not_used(question, db):
    assert ask(question, db) is None
