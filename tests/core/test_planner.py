import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver

from loopcap import Planner, ToolError, tool
from loopcap.errors import UsageError
from loopcap.graphs.planner.steps import parse_plan
from loopcap.testing import call

OK = '{"ok": true}'
REFUNDED = 'Done\n\nActions that ran:\n- refund(order_id="1"): refunded 10 for 1'


def plan(*steps):
    items = [s if isinstance(s, str) else {"tool": s["name"], "args": s["args"]} for s in steps]
    return json.dumps({"plan": items})


@tool(read_only=True)
def price(item: str) -> dict:
    """Look up a price."""
    if item == "unicorn":
        raise ToolError("no such item")
    return {"value": len(item), "currency": "EUR"}


@tool(read_only=True)
def add(a: int, b: int, unit: str = "") -> str:
    """Add two numbers."""
    return f"{a + b} {unit}".strip()


@pytest.fixture
def planner(shop):
    def make(*replies, tools=None, **options):
        tools = tools or [price, add, shop.refund, shop.get_order]
        return shop.agent(*replies, tools=tools, kind=Planner, **options)

    return make


def test_tool_steps_use_earlier_results_and_need_no_model(planner, shop):
    steps = plan(
        call("price", item="tea"),
        call("price", item="coffee"),
        call("add", a="{{1}}", b="{{2}}", unit="in {{1.currency}}"),
    )
    outcome = planner(steps, "9 in all").run("What do tea and coffee cost?")
    assert (outcome.status, outcome.answer, outcome.usage.cycles) == ("answered", "9 in all", 2)
    assert [step.status for step in outcome.plan] == ["done"] * 3
    assert outcome.plan[2].result == "9 in EUR"
    assert "9 in EUR" in shop.told()
    assert outcome.unverified == []


def test_independent_reads_run_together(planner):
    barrier = threading.Barrier(8, timeout=20)

    @tool(read_only=True)
    def meet(n: int) -> int:
        barrier.wait()
        return n

    outcome = planner(plan(*(call("meet", n=n) for n in range(8))), "met", tools=[meet]).run("Go")
    assert [e.ok for e in outcome.evidence] == [True] * 8


def test_a_sentence_sees_earlier_results_and_is_verified(planner, shop):
    steps = plan(call("price", item="tea"), "Check order 7")
    outcome = planner(steps, call("get_order", order_id="7"), "It is shipped", OK, "Done").run("Go")
    assert '"value":3' in shop.told(1)
    assert "It is shipped" in shop.told(3)
    assert [step.status for step in outcome.plan] == ["done", "done"]


@pytest.mark.parametrize(
    "text",
    [
        '{"plan": ["Find it", "Say it"]}',
        'Here you go:\n```json\n{"plan": ["Find it", "Say it"]}\n```',
        '["Find it", "Say it"]',
        "Sure [see below]:\n1. Find it\n2) Say it",
        '{"steps": [{"step": 1, "description": "Find it"}, {"step": "Say it"}]}',
    ],
)
def test_harmless_shapes_are_accepted(text):
    assert [(s.number, s.text) for s in parse_plan(text)] == [(1, "Find it"), (2, "Say it")]


@given(st.text(alphabet='{}[]":,plantoolrgs 12.\n', max_size=60))
def test_any_reply_is_a_plan_or_a_value_error(text):
    try:
        steps = parse_plan(text)
    except ValueError:
        return
    assert [step.number for step in steps] == list(range(1, len(steps) + 1))
    assert all(step.text for step in steps)


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ("{}", "at least one step"),
        ('{"plan": ["Find it", {"tool": "refund", "args": {"order_id": "1', "at least one step"),
        (plan(call("refund", order_id="1"), call("fly")), "calls fly"),
        (plan(call("refund", order_id="1"), call("add", a="x", b="{{1}}")), "a: Input should"),
        (plan(call("refund", order_id="1"), call("add", a=1, b=2, c="{{1}}")), "c: Extra"),
        (plan(call("add", a="{{2}}", b=1), call("add", a="{{1}}", b=1)), "only the results of"),
        (plan(*["Think"] * 21), "may have 20"),
    ],
)
def test_a_bad_plan_runs_nothing_and_is_asked_for_again(planner, shop, bad, complaint):
    outcome = planner(bad, plan(call("price", item="tea")), "3").run("Go")
    assert complaint in shop.told(1)
    assert (outcome.status, shop.refunds) == ("answered", [])


def test_without_a_usable_plan_the_task_is_one_step(planner):
    outcome = planner("{}", "{}", "{}", "Hello", OK).run("Say hello")
    assert (outcome.answer, [step.text for step in outcome.plan]) == ("Hello", ["Say hello"])


def test_a_failure_leads_to_a_new_plan_and_finished_steps_stay_finished(planner, shop):
    first = plan(call("refund", order_id="1"), call("price", item="unicorn"), "Never reached")
    second = plan(call("refund", order_id="1"), call("price", item="horse"))
    outcome = planner(first, second, "5").run("Go")
    assert shop.refunds == [("1", 10)]
    assert [step.status for step in outcome.plan] == ["done", "failed", "done", "done"]
    assert "no such item" in shop.told(1)


def test_an_action_does_not_run_after_an_earlier_step_fails(planner, shop):
    failing = plan(call("price", item="unicorn"), call("refund", order_id="1"))
    outcome = planner(failing, failing, failing).run("Go")
    assert (outcome.status, outcome.reason, shop.refunds) == ("stopped", "plan_failed", [])
    assert 'refund(order_id="1")' in outcome.answer


def test_the_verifier_can_fail_a_sentence(planner):
    no = '{"ok": false, "reason": "it gives no price"}'
    outcome = planner(plan("Price tea"), "Dunno", no, plan(call("price", item="tea")), "3").run(
        "Go"
    )
    assert [step.status for step in outcome.plan] == ["failed", "done"]
    assert "it gives no price" in outcome.plan[0].result


def test_a_missing_field_fails_its_step(planner, shop):
    steps = plan(call("price", item="tea"), call("add", a="{{1.cost}}", b=1))
    outcome = planner(steps, plan(call("add", a="{{1}}", b=1)), "4").run("Go")
    assert "{{1.cost}} is not in that result" in shop.told(1)
    assert outcome.plan[-1].result == "4"


def test_one_budget_covers_the_plan(planner):
    steps = plan(*(call("price", item="x" * n) for n in range(1, 6)))
    outcome = planner(steps, budget={"tool_calls": 3}).run("Go")
    assert (outcome.reason, len(outcome.evidence)) == ("tool_calls", 3)
    outcome = planner(plan("One", "Two"), "first", OK, budget={"cycles": 3}).run("Go")
    assert (outcome.reason, outcome.usage.cycles) == ("cycles", 3)
    assert "One: first" in outcome.answer


def test_finished_work_is_an_answer_when_no_cycle_is_left_for_a_summary(planner):
    outcome = planner(plan(call("add", a=2, b=3)), budget={"cycles": 1}).run("Go")
    assert (outcome.status, outcome.answer) == ("answered", "Step 1, add(a=2, b=3): 5")


@pytest.mark.parametrize("in_a_sentence", [False, True])
def test_actions_wait_for_approval_in_mid_plan(planner, shop, in_a_sentence):
    refund = call("refund", order_id="1")
    middle = [plan(call("get_order", order_id="1"), "Refund it"), refund, "Refunded", OK]
    replies = middle if in_a_sentence else [plan(call("get_order", order_id="1"), refund)]
    agent = planner(*replies, "Done", tools=[shop.get_order, tool(shop.refund, approval=True)])
    waiting = agent.run("Go", thread_id="t")
    assert (waiting.status, shop.refunds) == ("waiting", [])
    outcome = agent.resume("t", approve=waiting.pending[0].id)
    assert (outcome.answer, shop.reads, shop.refunds) == (REFUNDED, ["1"], [("1", 10)])


def test_review_holds_the_plan(planner, shop):
    agent = planner(*[plan(call("refund", order_id="1"))] * 2, "Done", review=True)
    waiting = agent.run("Go", thread_id="a")
    assert waiting.pending[0].args == {"plan": ['1. refund(order_id="1")']}
    assert agent.resume("a", reject=waiting.pending[0].id).reason == "rejected"
    waiting = agent.run("Go", thread_id="b")
    assert shop.refunds == []
    outcome = agent.resume("b", approve=waiting.pending[0].id)
    assert ([e.tool for e in outcome.evidence], shop.refunds) == (["refund"], [("1", 10)])
    with pytest.raises(UsageError, match="review"):
        agent.compile()


def test_the_compiled_graph_goes_on_from_a_saver(planner, shop):
    steps = plan(call("refund", order_id="1"), call("get_order", order_id="1"))
    graph = planner(steps, "Done", plan(call("add", a=1, b=1)), "2").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    paused = graph.invoke({"task": "Go"}, config, interrupt_after=["verify"])
    assert (paused["task"], paused["current_step"], shop.reads) == ("Go", 1, [])
    final = graph.invoke(None, config)
    assert final["results"] == {1: "refunded 10 for 1", 2: "order 1 is shipped"}
    assert (final["messages"][-1].text, shop.refunds) == (REFUNDED, [("1", 10)])
    again = graph.invoke({"messages": [("user", "Add")]}, config)
    assert (again["task"], again["plan"], again["results"]) == ("Add", ["add(a=1, b=1)"], {1: "2"})
