import pytest

from loopcap.agents.docs.facts.picking import find_number
from loopcap.agents.docs.figures import cell_figure, figures
from loopcap.agents.docs.retriever import Retriever
from loopcap.errors import UsageError


def pick(text, query):
    fact = find_number(Retriever().add("notes.md", text), query)
    return fact and fact.figure.value


def test_a_word_that_the_source_does_not_account_for_is_named():
    with pytest.raises(UsageError, match="no word of 'restaurant'"):
        pick(TOWER, "year the Eiffel Tower restaurant was built")
    with pytest.raises(UsageError, match="no word of 'deferred'"):
        pick(RESULTS, "deferred tax rate")


HISTORIES = [
    "The Transformer architecture was introduced in 2017. BERT was released in 2018. "
    "GPT-3 was released in 2020. GPT-4 was released in 2023.",
    "The Transformer appeared in 2017, BERT in 2018, GPT-3 in 2020 and GPT-4 in 2023.",
    "In 2017 Google described the Transformer; in 2018 came BERT; in 2020 OpenAI showed GPT-3; "
    "and in 2023 it launched GPT-4.",
    "In 2017, Google introduced the Transformer. In 2018, BERT built on the Transformer. "
    "In 2020, OpenAI released GPT-3, and in 2023, GPT-4.",
    "GPT-4 (2023) followed GPT-3 (2020), which followed BERT (2018) and the Transformer (2017).",
    "The Transformer, BERT, GPT-3 and GPT-4 were released in 2017, 2018, 2020 and 2023, "
    "respectively.",
    "GPT-4, the successor to GPT-3, was released in March 2023.\n\nGPT-3 has 175 billion "
    "parameters. It was released on 11 June 2020.\n\nBERT, which uses the Transformer "
    "architecture, was introduced in 2018.\n\nThe Transformer dates from 2017.",
    "BERT was released in 2018 and is based on the Transformer architecture.\n\n"
    "The Transformer architecture was introduced by Vaswani et al. in the 2017 paper "
    '"Attention Is All You Need".\n\nGPT-3, a successor to the GPT-2 of 2019, was released by '
    "OpenAI in 2020 with 175 billion parameters.\n\nGPT-4 was released in 2023, three years "
    "after GPT-3.",
    "# Transformer\nIntroduced in 2017.\n# BERT\nReleased in 2018.\n# GPT-3\nReleased in 2020.\n"
    "# GPT-4\nReleased in 2023.",
    "- 2017: the Transformer\n- 2018: BERT\n- 2020: GPT-3\n- 2023: GPT-4",
    "Transformer: 2017\nBERT: 2018\nGPT-3: 2020\nGPT-4: 2023",
    "| Model | Released | Layers |\n|-|-|-|\n| Transformer | 2017 | 12 |\n| BERT | 2018 | 24 |\n"
    "| GPT-3 | June 2020 | 96 |\n| GPT-4 | 2023-03-14 | |",
]


@pytest.mark.parametrize("text", HISTORIES, ids=range(len(HISTORIES)))
def test_dates_however_the_prose_gives_them(text):
    years = {
        "year GPT-3 was released": "2020",
        "year the Transformer was introduced": "2017",
        "year the Transformer": "2017",
        "year GPT-3": "2020",
        "When did BERT come out?": "2018",
        "GPT-4 release year": "2023",
        "year GPT-5 was released": None,
    }
    assert {query: pick(text, query) for query in years} == years


UNITS = (
    "One byte is 8 bits. One kilobyte is 1024 bytes and one megabyte is 1,000 kilobytes.\n\n"
    "There are 60 minutes in an hour and 24 hours in a day. A week has seven days. "
    "A year has 365 days. 1 mile equals 5280 feet."
)
TOWER = (
    "The Eiffel Tower, completed in 1889, is 330 metres tall and weighs 10,100 tonnes. "
    "It has 1,665 steps. The Shard stands 310 m high.\n\n"
    "Einstein was born in 1879 in Ulm, which has 126,000 inhabitants. Curie died in 1934."
)
RESULTS = (
    "Revenue rose $2.5 million to $14.5 million in 2024, compared with $12 million in 2023. "
    "Interest was $0.3 million and $0.4 million in 2024 and 2023, respectively. "
    "The tax rate was 21% on profit of $3 million (see note 7).\n\n"
    "The Basic plan costs $9 per month for 3 users. The Pro plan costs $29.50 for 10 users."
)


@pytest.mark.parametrize(
    ("text", "query", "value"),
    [
        (UNITS, "bytes in a kilobyte", "1024"),
        (UNITS, "how many bytes are in one kilobyte", "1024"),
        (UNITS, "kilobyte", "1024"),
        (UNITS, "kilobytes in a megabyte", "1000"),
        (UNITS, "bits per byte", "8"),
        (UNITS, "minutes in an hour", "60"),
        (UNITS, "hours in a day", "24"),
        (UNITS, "number of days in a week", "7"),
        (UNITS, "days in a year", "365"),
        (UNITS, "feet in 1 mile", "5280"),
        (UNITS, "bytes in a gigabyte", None),
        (UNITS, "seconds in a minute", None),
        (TOWER, "height of the Eiffel Tower", "330"),
        (TOWER, "height of the Eiffel Tower in metres", "330"),
        (TOWER, "Eiffel Tower weight", "10100"),
        (TOWER, "steps of the Eiffel Tower", "1665"),
        (TOWER, "how tall is the Shard", "310"),
        (TOWER, "year the Eiffel Tower was built", "1889"),
        (TOWER, "population of Ulm", "126000"),
        (TOWER, "Einstein's birth year", "1879"),
        (TOWER, "year Einstein died", None),
        (TOWER, "price of the Eiffel Tower", None),
        (TOWER, "steps of the Shard", None),
        (TOWER, "population of Paris", None),
        (RESULTS, "revenue in 2024", "14.5 million"),
        (RESULTS, "2023 revenue", "12 million"),
        (RESULTS, "revenue in 2023 in thousands", "12000"),
        (RESULTS, "increase in revenue", "2.5 million"),
        (RESULTS, "revenue in 2022", None),
        (RESULTS, "interest in 2023", "0.4 million"),
        (RESULTS, "tax rate", "21"),
        (RESULTS, "profit", "3 million"),
        (RESULTS, "price of the Pro plan", "29.50"),
        (RESULTS, "users on the Basic plan", "3"),
        ("GPT-3 has 96 layers and 175B parameters.", "GPT-3 parameters", "175 billion"),
        ("GPT-3 has 96 layers and 175B parameters.", "number of layers in GPT-3", "96"),
        ("The hall seats 2000 people.", "seats in the hall", "2000"),
        ("Water boils at 100 degrees. Mercury freezes at -39.", "mercury freezes", "-39"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_number_that_was_asked_for(text, query, value):
    assert pick(text, query) == value


ACCOUNTS = """
| | Year ended June 30, | | |
|-|-|-|-|
| (in thousands) | 2023 | 2024 | Change |
| Current: | | | |
| Federal | $ 26 | $ 764 | 738 |
| Total current | 102 | 813 | 711 |
| Deferred: | | | |
| Federal | (35) | 1,239 | 1,274 |
| Federal credits | 4 | 5 | 1 |
| | 71 | 2,057 | 1,986 |
"""
STAFF = "| Id | Name | Year | Salary |\n|-|-|-|-|\n| 1 | Ada | 2023 | 50 |\n| 2 | Ada | 2024 | 55 |"


@pytest.mark.parametrize(
    ("text", "query", "value"),
    [
        (ACCOUNTS, "current federal 2023", "26"),
        (ACCOUNTS, "deferred federal 2023", "-35"),
        (ACCOUNTS, "deferred federal FY24", "1239"),
        (ACCOUNTS, "total current", "813"),
        (ACCOUNTS, "change in total current", "711"),
        (ACCOUNTS, "federal credits 2022", None),
        (ACCOUNTS, "goodwill 2023", None),
        (STAFF, "Ada's salary in 2023", "50"),
        (STAFF, "salary of Grace", None),
        (STAFF.replace("50", "#DIV/0!"), "Ada's salary in 2023", None),
        (STAFF.replace("50", "\uff15\uff10"), "Ada's salary in 2023", "50"),
        ("Year | Model\n-|-\n2018 | BERT\n2020 | GPT-3", "year GPT-3 was released", "2020"),
        ("Dish | Added\n-|-\nCre\u0300me | 14.03.2021", "year Crème was added", "2021"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_cells_are_found_by_row_and_column(text, query, value):
    assert pick(text, query) == value


def test_parts_of_names_and_dates_are_not_figures():
    text = "GPT-3, H2O, 3D, v1.2.3, the 1990s, 4th, May 5, [12], 10-12 and twenty-one"
    assert [figure.value for figure in figures(text)] == ["10", "12", "21"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$(128,333)", "-128333"),
        ("(12.9)%", "-12.9"),
        ("\u2212184", "-184"),
        ("$1,025,659(1)", "1025659"),
        ("1 234", "1234"),
        ("12.50-", "-12.50"),
        ("GPT-3", None),
        ("2020-06-11", None),
    ],
)
def test_cell_figures(cell, value):
    figure = cell_figure(cell)
    assert (figure and figure.value) == value
