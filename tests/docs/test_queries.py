import random
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.agents import Retriever, docs_agent
from loopcap.agents.docs.passages import Passage, Table
from loopcap.agents.docs.readers import grids
from loopcap.agents.docs.tables.queries import Query, run_query
from loopcap.agents.docs.tables.tool import query_tools
from loopcap.errors import ToolError
from loopcap.testing import ScriptedModel, call

SPEND = """Year,Country,Spent,Day
2019,Norway,400,25/03/2019
2019,Chile,250,01/04/2019
2020,Norway,900,02/01/2020
2020,Chile,300,03/02/2020
2020,Peru,300,30/06/2020
"""
TIPS = "bill,tip,day\n" + "".join(f"{20 + n}.00,{2 + n}.00,Fri\n" for n in range(13)) + "18,1,Sat"


def where(column, *values, test="="):
    return [{"column": column, "test": test, "values": list(values)}]


@pytest.fixture
def ask(tmp_path):
    def ask(text, operation, column=None, name="a.csv", **rest):
        if text:
            (tmp_path / name).write_text(text)
        (tool,) = query_tools(Retriever(tmp_path / name))
        args = {"table": name, "operation": operation, "column": column, **rest}
        return tool(**tool.check(args))

    return ask


@pytest.mark.parametrize(
    ("operation", "column", "rest", "value"),
    [
        ("sum", "Spent", {"where": where("Year", 2020)}, "1500"),
        ("mean", "spent", {"where": where("Country", "norway", "Peru")}, "533." + "3" * 25),
        ("max", "Spent", {"where": where("Country", "Norway", test="!=")}, "300"),
        ("min", "Spent", {"where": where("Country", "or", test="contains")}, "400"),
        ("count", None, {"where": where("Spent", "300.0")}, "2"),
        ("count", None, {"where": where("Spent", 900, test=">")}, "0"),
        ("count_distinct", "Country", {}, "3"),
        ("sum", "Spent", {"where": where("Day", "2020-02-01", test=">=")}, "600"),
        ("sum", "Spent", {"where": where("Day", "2019-04-01")}, "250"),
        ("sum", "Spent", {"group_by": "Country", "compare": ["Chile", "Norway"]}, "-750"),
    ],
)
def test_figures(ask, operation, column, rest, value):
    assert ask(SPEND, operation, column, **rest)["value"] == value


def test_the_result_says_which_rows_and_which_filter(ask):
    (source,) = ask(TIPS, "sum", "tip", where=where("day", "Fri"))["passages"]
    text = "sum of tip where day = Fri: 104.00, from 13 of 14 rows: lines 2-14."
    assert source == {"file": "a.csv", "line": 2, "text": text}


def test_rankings_keep_ties(ask):
    groups = ask(SPEND, "sum", "Spent", group_by="Country", order="highest", limit=2)["groups"]
    assert [(g["group"], g["value"]) for g in groups] == [("Norway", "1300"), ("Chile", "550")]
    rows = ask(SPEND, "rows", "Spent", where=where("Year", 2020), order="lowest", limit=1)["rows"]
    assert [row["Country"] for row in rows] == ["Chile", "Peru"]
    assert ask(SPEND, "rows", "Day", order="highest", limit=1)["rows"][0]["Country"] == "Peru"


@pytest.mark.parametrize(
    ("text", "rest", "value", "note"),
    [
        ("k;n\na;1.200,50\nb;0,25", {}, "1200.75", ""),
        ('k,n\na,"$1,200.50"\nb,(0.50)\nc,n/a', {}, "1200.00", "1 row with no n (line 4)"),
        ('k,n\na,"1,200"\nb,5', {"decimal_mark": "."}, "1205", ""),
        ("k,n\na,1\n\nk,n\nb,2\nk,n\nc,4", {}, "7", ""),
        ("k,n,m\na,1,x\n,,y\nb,2,z", {}, "3", "line 3"),
        ("k,n\na,1\nb,2\nTotal,3", {}, "3", "own totals (line 4)"),
        ("k,n\na,1\nb,2\nSumme,3", {"doubtful_rows": "skip"}, "3", "line 4"),
        ("k,n\na,1\nTotal Oil,5", {"doubtful_rows": "keep"}, "6", ""),
        ("k,n\na,1\nb,2\nTotal,3", {"where": where("k", "Total")}, "3", "1 of 3 rows"),
        ("n\n1\n2\n3", {}, "6", ""),
        (f"k,n\na,{10**30}\nb,0.01", {}, f"{10**30}.01", ""),
    ],
)
def test_sums_of_tables_as_people_keep_them(ask, text, rest, value, note):
    result = ask(text, "sum", "n", **rest)
    assert result["value"] == value
    assert note in result["passages"][0]["text"]


@pytest.mark.parametrize(
    ("text", "rest", "message"),
    [
        ("k,n\nFri,1\nSat,2", {"where": where("k", "Friday")}, "Choose from: 'Fri', 'Sat'"),
        ("k,n\na,1\nb,2", {"where": where("k", "c", test="!=")}, "not a value of k"),
        ("k,m\na,1\nb,2", {}, "'n' is not a column"),
        ("k,n\na,1\nb,about 2", {}, "a.csv:3, n: 'about 2' is not a number"),
        ('k,n\na,"1,200"\nb,5', {}, "could be 1.200 or 1200"),
        ("k,n\na,$1\nb,€2", {}, "mixes units"),
        ("k,n\na,5%\nb,0.5", {}, "mixes units"),
        ("k,n\na,1 kg\nb,500 g", {}, "mixes units"),
        ("k,n\na,1\nb,2\nSumme,3", {}, "may be totals"),
        ("k,n\na,1\nb,2\n,3\nc,9", {}, "may be totals"),
        ("k,n\na,1\nNorth total,1\nb,5", {}, "may be totals"),
        ("k,n\na,1\nb,2,50\nc,4", {}, "a.csv:3 has more cells"),
        ("d,n\n01/02/2026,1\n02/02/2026,2", {"where": where("d", "2026-02-01")}, "day_first"),
        ("k,n\na,1\nb,2", {"where": where("n", 5, test=">")}, "No row is left"),
    ],
)
def test_what_is_ambiguous_is_refused(ask, text, rest, message):
    with pytest.raises(ToolError, match=message):
        ask(text, "sum", "n", **rest)


def test_a_merged_figure_counts_once_and_is_never_shared_out(ask, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Order", "Item", "Post"], [1, "Mug", 1.125], [None, "Pot"], [2, "Mug", 4]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "a.xlsx")
    assert ask("", "sum", "Post", "a.xlsx")["value"] == "5.125"
    assert ask("", "count", None, "a.xlsx", where=where("Order", 1))["value"] == "2"
    with pytest.raises(ToolError, match="is merged"):
        ask("", "sum", "Post", "a.xlsx", where=where("Item", "Pot"))


def test_a_table_too_long_to_search_is_still_queried_whole(ask, tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "MAX_SEARCHED_ROWS", 100)
    cents = random.Random(1).choices(range(10**6), k=3000)
    text = "id,n\n" + "".join(f"{i},{Decimal(c) / 100}\n" for i, c in enumerate(cents))
    assert Decimal(ask(text, "sum", "n")["value"]) * 100 == sum(cents)
    assert "queried but not searched" in Retriever(tmp_path / "a.csv").warnings[0]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.decimals(-999, 999, places=2)), min_size=1))
def test_groups_add_up(rows):
    lines = [(n, [key, f"{value}"]) for n, (key, value) in enumerate(rows, 2)]
    table = Table.of(Passage("a.csv", "", 1), ["k", "n"], lines, ".")
    query = Query(operation="sum", column="n", group_by="k", doubtful_rows="keep")
    assert {g["group"]: Decimal(g["value"]) for g in run_query(table, query).fields["groups"]} == {
        key: sum(value for own, value in rows if own == key) for key, _ in rows
    }


def test_the_schema_offers_the_tables_own_columns():
    notes = Retriever().add("a.md", "k|n\n-|-\na|1\n\n# Costs\n\nk|m\n-|-\nb|2")
    (tool,) = query_tools(notes)
    offered = tool.offer["function"]
    assert tool.read_only
    assert "- a.md#2 (Costs): k | m" in offered["description"]
    assert offered["parameters"]["properties"]["table"]["enum"] == ["a.md#1", "a.md#2"]
    assert str(offered["parameters"]["properties"]["where"]).count("['k', 'n', 'm']") == 1
    assert query_tools(Retriever().add("a.md", "No table here.")) == []


def test_a_hosted_model_queries_and_the_answer_cites_the_rows(tmp_path, db):
    (tmp_path / "tips.csv").write_text(TIPS)
    asked = {"table": "tips.csv", "operation": "mean", "column": "tip"}
    model = ScriptedModel(call("query", **asked), "The 14 tips average 7.5.")
    outcome = docs_agent(tmp_path / "tips.csv", model=model, db=db).run("What is the mean tip?")
    assert (outcome.output["value"], outcome.unverified) == (7.5, [])
    assert "[tips.csv:2] mean of tip: 7.50, from 14 of 14 rows" in outcome.answer


@pytest.mark.parametrize(
    ("text", "query"),
    [(TIPS, "total tip on Fri"), (TIPS, "tip"), (SPEND, "Spent in 2020")],
    ids=lambda value: value[:26],
)
def test_a_lookup_gives_no_figure_from_part_of_a_table(tmp_path, db, text, query):
    (tmp_path / "fri.csv").write_text(text)  # By its name, every row seems to be about Fri.
    agent = docs_agent(tmp_path / "fri.csv", model=ScriptedModel(), db=db)
    outcome = agent.run(f"calc{{ lookup{{{query}}} }}")
    assert outcome.output is None and "several rows" in outcome.evidence[0].result


@pytest.mark.parametrize(
    ("formula", "cause"),
    [('"Spent" ** 9', "not a formula"), ('len("Spent")', "not a formula"), ('"Spent" / 0', "zero")],
)
def test_a_formula_is_only_arithmetic(ask, formula, cause):
    with pytest.raises(ToolError, match=cause):
        ask(SPEND, "sum", formula)
