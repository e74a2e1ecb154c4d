"""Plans with conditions and loops."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap import Budget, Planner, ToolError, tool
from loopcap.graphs.planner.expressions import StepEvaluator
from loopcap.testing import ScriptedModel, call
from tests.profiles import WEAK

STOCK = {"mugs": 40, "lamps": 2, "pens": 3, "{{1}}": 0}


class SmallModel(ScriptedModel):
    def describe(self):
        return WEAK


@tool(read_only=True)
def get_stock(product: str) -> int:
    """Count a product."""
    return STOCK[product]


@tool(read_only=True)
def products() -> list[str]:
    """List the products."""
    return list(STOCK)


@tool(read_only=True)
def invoices() -> dict:
    """List the invoices."""
    rows = [("Mira", 0.1, "late"), ("Nobody", 5, "late"), ("Tobin", 0.2, "late"), ("Al", 7, "paid")]
    return {"count": 4, "rows": [{"customer": c, "due": d, "state": s} for c, d, s in rows]}


@tool(read_only=True)
def describe(product: str) -> str:
    """Describe a product."""
    return f"We have {STOCK[product]} {product} left."


@pytest.fixture
def acts():
    return []


@pytest.fixture
def planner(db, acts):
    def reorder(product: str, quantity: int) -> str:
        """Order more."""
        acts.append((product, quantity))
        return "Ordered."

    def remind(customer: str) -> str:
        """Remind a customer."""
        if customer == "Nobody":
            raise ToolError("no address")
        acts.append(customer)
        return "Sent."

    def make(*replies, approval=False, **options):
        model = ScriptedModel(
            *(r if isinstance(r, str) else json.dumps({"plan": r}) for r in replies)
        )
        tools = [get_stock, products, invoices, describe, reorder, tool(remind, approval=approval)]
        return Planner(tools, model=model, db=db, **options)

    return make


def step(tool, when=None, each=None, **args):
    return {"tool": tool, "args": args, "if": when, "for_each": each}


def reorder_if_low(product):
    return [
        step("get_stock", product=product),
        step("reorder", "{{1}} < 5", product=product, quantity=20),
    ]


def test_an_action_runs_only_if_its_condition_holds_and_the_answer_says_which(planner, acts):
    outcome = planner(reorder_if_low("mugs"), "There are 40.").run("Go")
    assert (acts, outcome.plan[1].status, outcome.unverified) == ([], "skipped", [])
    assert outcome.answer == (
        "There are 40.\n\nNo action ran.\nSkipped:\n"
        '- reorder(product="mugs", quantity=20): 40 < 5 is false'
    )
    answer = planner(reorder_if_low("lamps"), "Low.").run("Go").answer
    assert acts == [("lamps", 20)]
    assert answer.endswith('Actions that ran:\n- reorder(product="lamps", quantity=20): Ordered.')


def test_a_review_shows_conditions_and_loops(planner):
    steps = [step("products"), step("remind", "{{item}} != 'x'", "{{1}}", customer="{{item}}")]
    (pending,) = planner(steps, review=True).run("Go").pending
    assert pending.args["plan"][1] == (
        """2. remind(customer="{{item}}") for each item of {{1}} if {{item}} != 'x'"""
    )


def test_steps_of_a_loop_see_their_own_item_and_later_steps_see_all(planner, acts):
    steps = [
        step("products"),
        step("get_stock", each="{{1}}", product="{{item}}"),
        step("reorder", "{{2}} < 3", "{{1}}", product="{{item}}", quantity="{{2}}"),
        {"compute": "sum({{2}})"},
    ]
    outcome = planner(steps, "45 in all.").run("Go")
    assert acts == [("lamps", 2), ("{{1}}", 0)]
    assert (outcome.plan[-1].result, outcome.unverified) == ("45", [])


def test_one_item_that_fails_does_not_stop_the_others(planner, acts):
    late = "{{item.state}} == 'late'"
    steps = [
        step("invoices"),
        step("remind", late, "{{1}}", customer="{{item}}"),
        step("reorder", late, "{{1}}", product="{{item.customer}}", quantity=1),
    ]
    outcome = planner(steps, "Done.").run("Go")
    assert acts == ["Mira", ("Mira", 1), "Tobin", ("Tobin", 1)]
    assert 'Failed:\n- remind(customer="Nobody"): Error: no address' in outcome.answer
    assert '- reorder(product="Nobody", quantity=1): step 6 failed' in outcome.answer
    assert """- remind(customer="Al"): "paid" == 'late' is false""" in outcome.answer


def test_a_loop_that_the_budget_cannot_finish_is_not_begun(planner, acts):
    steps = [step("products"), step("remind", each="{{1}}", customer="{{item}}")]
    outcome = planner(steps, budget=Budget(tool_calls=4)).run("Go")
    assert (outcome.reason, acts) == ("tool_calls", [])
    assert "The 4 items need 4 calls, so none was begun." in outcome.answer


def test_each_item_waits_for_its_own_approval(planner, acts):
    steps = [{"compute": "['A', 'B', 'A', 'C']"}, step("remind", each="{{1}}", customer="{{item}}")]
    agent = planner(steps, "Done.", approval=True)
    outcome = agent.run("Go", thread_id="t")
    for decision in ("approve", "reject", "approve"):
        outcome = agent.resume("t", **{decision: outcome.pending[0].id})
    assert (outcome.status, acts) == ("answered", ["A", "C"])
    assert 'Skipped:\n- remind(customer="B")' in outcome.answer


def test_an_action_that_a_new_plan_leaves_out_is_listed(planner, acts):
    first = [step("invoices"), step("remind", each="{{1}}", customer="{{item.name}}")]
    outcome = planner(first, [step("products")], "Done.").run("Go")
    assert acts == []
    assert "No action ran." in outcome.answer
    assert "its plan failed" in outcome.answer


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (step("products", "stock < 5"), "stock names nothing"),
        (step("products", "{{9}} < 5"), "only the results of earlier"),
        (step("products", "open('f')"), "may only compare"),
        (step("products", "it is low"), "names nothing"),
        (step("products", each="every customer"), "must name a list"),
        (step("remind", customer="{{item}}"), 'no "for_each"'),
        ({"text": "Reorder", "if": "1 < 2"}, 'either "tool" or "compute"'),
        ({"tool": "products", "if": False}, "must be text"),
    ],
)
def test_a_condition_or_loop_that_cannot_be_read_is_refused(planner, bad, complaint):
    events = list(planner([bad], [step("products")], "Done.").stream("Go"))
    assert any(complaint in getattr(event, "text", "") for event in events)


@pytest.mark.parametrize(
    ("judgement", "done"),
    [
        ("40 < 5 -> yes", [("mugs", 9)]),
        ("4 < 5 -> yes", []),
        ("it is low -> yes", [("mugs", 20)]),
        ("I cannot say", []),
    ],
)
def test_the_model_reads_prose_once_for_both_branches(planner, acts, judgement, done):
    low = step("reorder", "{{1.count}} < 5", product="mugs", quantity=20)
    high = step("reorder", "not {{1.count}} < 5", product="mugs", quantity=9)
    plan = [step("describe", product="mugs"), low, high]
    outcome = planner(plan, judgement, "Done.").run("Order 20 mugs if we have under 5, or else 9")
    assert (acts, outcome.usage.cycles) == (done, 3)
    assert "Skipped:" in outcome.answer


def test_a_small_models_arguments_are_values_and_never_references(db):
    model = SmallModel(call("get_stock", product="{{1}}"), "None are left.")
    outcome = Planner([get_stock], model=model, db=db).run("How many {{1}}?")
    assert (outcome.answer, outcome.plan[0].result) == ("None are left.", "0")


def test_a_small_models_whole_plan_is_still_followed(db):
    model = SmallModel(json.dumps({"plan": [step("get_stock", product="pens")]}), "Three.")
    outcome = Planner([get_stock], model=model, db=db).run("How many pens?")
    assert (outcome.answer, outcome.plan[0].result) == ("Three.", "3")


def evaluator(*results):
    def judge(test, facts):
        raise LookupError(test, facts)

    return StepEvaluator(lambda number: results[number - 1], judge, lambda word: word == "ok")


@pytest.mark.parametrize(
    ("condition", "result", "holds"),
    [
        ("{{1}} > 9", "$1,200.50", True),
        ("1 < {{1}} < 3 and not {{1}} == 1", "2", True),
        ("{{1}} == 'Shipped'", "shipped", True),
        ("'{{1.a}}' != 'ok'", '{"a": "down"}', True),
        ("{{1}} == 'ok'", "' or 1 or '", False),
        ("{{1}}", "[]", False),
        ("{{1.a}} is None", '{"a": null}', True),
        ("{{1}} < '2026-03-01'", "2026-02-28", True),
        ("2 in {{1}}", "[1, 2]", True),
        ("{{1}} != 'up'", "running", None),
        ("{{1}} == 0", "out of stock", None),
        ("{{1}} == true", "yes", None),
        ("not {{1}}", "No such order.", None),
        ("'late' in {{1}}", "It is not late.", None),
        ("{{1.b}} < 5", '{"a": 1}', None),
    ],
)
def test_code_decides_only_what_it_can(condition, result, holds):
    if holds is None:
        with pytest.raises(LookupError, match="result1"):
            evaluator(result).holds(condition)
    else:
        assert evaluator(result).holds(condition) is holds


WORDS = "{{1}} {{1.a}} x 0 2.5 'a' [ ] ( ) , . + - * / % < == in not and if else for sum len max"
WORDS += " round any products() remind = : None"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9), st.sampled_from(["[1]", "0", "a"]))
def test_any_text_gives_a_value_or_a_value_error(words, result):
    with suppress(ValueError):
        value = StepEvaluator(lambda _: result, lambda *_: True, bool).compute(" ".join(words))
        assert json.loads(json.dumps(value)) == value
