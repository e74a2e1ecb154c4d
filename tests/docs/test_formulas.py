import functools

import pytest

from loopcap.agents.docs.arithmetic import calc
from loopcap.agents.docs.picking import find_facts
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.routing import formula_for

TEXT = """
| (in thousands) | 2024 | 2023 | 2022 |
|-|-|-|-|
| Tea sales | 150 | 120 | 90 |
| Coffee sales | 450 | 280 | 110 |
| Total sales | 600 | 400 | 200 |
| Rent | 30 | 40 | 50 |
| Average order value | 12 | 10 | 8 |

| Shop | Staff | Seats |
|-|-|-|
| Leeds | 4 | 30 |
| York | 10 | 50 |

The Orion engine was introduced in 1998. Vega followed in 2011.
Orion has 4 cylinders. Vega has 12 cylinders.

The Nile is 6,650 km long. The Thames is 346 km long.
"""


@pytest.fixture(scope="module")
def find():
    return functools.partial(find_facts, Retriever().add("cafe.md", TEXT))


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What was the change in tea sales from 2023 to 2024?", "30"),
        ("What was the change in rent in 2024 from 2022?", "-20"),
        ("What is the increase / (decrease) in rent from 2023 to 2024?", "-10"),
        ("By how much did rent fall between 2022 and 2023?", "10"),
        ("How did tea sales change in 2023?", "30"),
        ("What is the change in coffee sales?", "170"),
        ("What is the 2024 year-on-year percentage change in tea sales?", "25"),
        ("By what percent did total sales grow from FY22 to FY24?", "200"),
        ("What was the growth rate of total sales in 2024?", "50"),
        ("What was the change in the average order value between 2023 and 2024?", "2"),
        ("What was the average rent in 2022 and 2023?", "45"),
        ("What were average tea sales for 2022-2024?", "120"),
        ("What were the average total sales for 2022, 2023 and 2024?", "400"),
        ("What is the average rent over the three years?", "40"),
        ("What is the average rent over the last 2 years?", "35"),
        ("What is the total rent for 2023 and 2024?", "70"),
        ("What is the total rent from 2022 to 2024?", "120"),
        ("What is the sum of rent and tea sales in 2023?", "160"),
        ("What is the total of tea sales, coffee sales and rent in 2022?", "250"),
        ("What is the total rent and tea sales in 2023?", "160"),
        ("What is the proportion of rent as a percentage of total sales in 2023?", "10"),
        ("How many seats do Leeds and York have in total?", "80"),
        ("What is the average number of staff in Leeds and York?", "7"),
        ("What were tea sales as a percentage of total sales in 2023?", "30"),
        ("What percentage of total sales came from coffee in 2024?", "75"),
        ("In 2024, what percentage of total sales were tea sales?", "25"),
        ("What is the proportion of tea sales in total sales in 2024?", "0.25"),
        ("What is the ratio of coffee sales to tea sales in 2024?", "3"),
        ("What is the ratio of total sales in 2024 to 2022?", "3"),
        ("What is the difference between coffee sales and tea sales in 2023?", "160"),
        ("What is the difference between tea sales in 2024 and coffee sales in 2022?", "40"),
        ("What is the difference in staff between York and Leeds?", "6"),
        ("How many more seats does York have than Leeds?", "20"),
        ("How much higher were tea sales in 2024 than in 2022?", "60"),
        ("How many times more cylinders does Vega have than Orion?", "3"),
        ("How much longer is the Nile than the Thames?", "6304"),
        ("How many years passed between Orion and Vega?", "13"),
        ("How many years after Orion was Vega released?", "13"),
        ("How many years before Vega was Orion introduced?", "13"),
        ("How long after the Orion engine was introduced did Vega come out?", "13"),
        ("How many years are there between Vega and 2020?", "9"),
        ("What was the average order value in 2023?", None),
        ("What were total sales in 2023?", None),
        ("Why did rent change?", None),
        ("What caused the change in tea sales from 2023 to 2024?", None),
        ("What is the change in total tea sales from 2023 to 2024, times 3?", None),
        ("What is 15% of the change in tea sales from 2023 to 2024?", None),
        ("What was the change in rent from 2019 to 2020?", None),
        ("What was the change in juice exports from 2023 to 2024?", None),
        ("What was the change in juice sales from 2023 to 2024?", None),
        ("How many years passed between Orion and Sirius?", None),
    ],
)
def test_wording_gives_the_formula(find, question, answer):
    formula = formula_for(question, find)
    formula = formula if formula and formula.calculates else None
    values = [find(query)[0].figure.value for query in formula.queries] if formula else []
    assert (formula and str(calc(formula.template.format(*values)))) == answer
