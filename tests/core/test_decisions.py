import time

import pytest

from loopcap import ToolContext, tool
from loopcap.errors import NotFoundError, UsageError
from loopcap.testing import call


def refund(order_id, **args):
    return call("refund", order_id=order_id, **args)


@pytest.fixture
def guarded(shop):
    def make(*replies, approval=True, **options):
        tools = [shop.get_order, tool(shop.refund, approval=approval)]
        return shop.agent(*replies, tools=tools, **options)

    return make


@pytest.fixture
def shaky(shop):
    """An agent whose action pays, and then raises the first time."""

    def make(*replies, **marks):
        def pay(context: ToolContext) -> str:
            shop.refunds.append(context.idempotency_key)
            if len(shop.refunds) == 1:
                raise OSError("connection reset")
            return "paid"

        return shop.agent(call("pay"), *replies, tools=[tool(pay, **marks), shop.refund])

    return make


def test_each_decision_reaches_its_own_call(guarded, shop):
    turn = [refund("1"), call("get_order", order_id="1"), refund("2"), refund("2")]
    agent = guarded(turn, "Done")
    first, second = agent.run("Go", thread_id="t").pending
    assert (first.kind, second.args, shop.reads) == ("approval", {"order_id": "2"}, ["1"])
    assert agent.resume("t").pending == [first, second]
    assert agent.resume("t", reject=[first.id]).pending == [second]
    outcome = agent.resume("t", approve=[second.id])
    assert (outcome.answer, shop.refunds, shop.reads) == ("Done", [("2", 10)], ["1"])


@pytest.mark.parametrize(
    "rule",
    [lambda amount: amount > 100, lambda args: args["amount"] > 100, lambda **a: a["amount"] > 100],
)
def test_a_rule_decides_and_later_actions_keep_their_place(guarded, shop, rule):
    agent = guarded([refund("1"), refund("2", amount="500"), refund("3")], "Done", approval=rule)
    [pending] = agent.run("Go", thread_id="t").pending
    assert shop.refunds == [("1", 10)]
    agent.resume("t", approve=pending.id)
    assert shop.refunds == [("1", 10), ("2", 500), ("3", 10)]


def test_a_rule_that_raises_asks_for_approval(guarded):
    assert guarded(refund("1"), approval=lambda amount: 1 / 0).run("Go").status == "waiting"


def test_an_edit_is_checked_told_and_blocks_the_original(guarded, shop):
    asked, edited = {"order_id": "1", "amount": 500}, {"order_id": "1", "amount": 50}
    agent = guarded(refund(**asked), [refund(**asked), refund(**edited)], "Refunded 50")
    [pending] = agent.run("Go", thread_id="t").pending
    with pytest.raises(UsageError, match="amount"):
        agent.resume("t", edit={pending.id: {"order_id": "1", "amount": "lots"}})
    outcome = agent.resume("t", edit={pending.id: edited})
    assert (outcome.status, shop.refunds) == ("answered", [("1", 50)])
    assert outcome.evidence[0].args == edited
    assert 'changed this call to refund(order_id="1", amount=50)' in shop.told(1)


def test_a_rejected_action_is_not_put_to_the_person_again(guarded, shop):
    agent = guarded(refund("1"), refund("1"), "Sorry")
    [pending] = agent.run("Go", thread_id="t").pending
    outcome = agent.resume("t", reject=pending.id)
    assert (outcome.answer, outcome.evidence, shop.refunds) == ("Sorry", [], [])


def test_a_wrong_decision_changes_nothing_and_lists_the_right_ids(guarded, shop):
    agent = guarded(refund("1"), "Done")
    [pending] = agent.run("Go", thread_id="t").pending
    for wrong in (
        {"approve": [pending.id, "nope"]},
        {"done": pending.id},
        {"approve": pending.id, "reject": pending.id},
    ):
        with pytest.raises(UsageError, match=pending.id):
            agent.resume("t", **wrong)
    assert (agent.resume("t").pending, shop.refunds) == ([pending], [])
    agent.resume("t", approve=pending.id)
    with pytest.raises(UsageError, match="Nothing does"):
        agent.resume("t", approve=pending.id)
    with pytest.raises(NotFoundError, match="no thread 'other'"):
        agent.resume("other")


def test_the_budget_holds_across_pauses_and_waiting_is_free(guarded, shop):
    agent = guarded(*map(refund, "123"), budget={"cycles": 3, "seconds": 2})
    outcome = agent.run("Go", thread_id="t")
    time.sleep(2)
    while outcome.pending:
        outcome = agent.resume("t", approve=outcome.pending[0].id)
    assert (outcome.reason, len(shop.refunds)) == ("cycles", 2)


def test_a_new_message_supersedes_an_approval(guarded, shop):
    agent = guarded(refund("1"), "Fine")
    [pending] = agent.run("Go", thread_id="t").pending
    assert agent.run("Never mind", thread_id="t").answer == "Fine"
    assert "a newer message came" in shop.model.prompts[-1][2].text
    with pytest.raises(UsageError):
        agent.resume("t", approve=pending.id)
    assert shop.refunds == []


@pytest.mark.parametrize(
    ("verdict", "payments", "ok"), [("done", 1, True), ("retry", 2, True), ("reject", 1, False)]
)
def test_an_action_that_raises_waits_for_a_person(shaky, shop, verdict, payments, ok):
    agent = shaky(call("pay"), "Done")
    waiting = agent.run("Go", thread_id="t")
    assert [p.kind for p in waiting.pending] == ["unknown"]
    assert "ToolError" in waiting.answer
    assert "read_only" in waiting.answer
    outcome = agent.resume("t", **{verdict: waiting.pending[0].id})
    assert ([e.ok for e in outcome.evidence], len(shop.refunds)) == ([ok], payments)
    assert len(set(shop.refunds)) == 1


def test_an_idempotent_action_is_retried_with_the_same_key(shaky, shop):
    assert shaky("Done", idempotent=True).run("Go").evidence[0].result == "paid"
    assert len(shop.refunds) == 2
    assert shop.refunds[0] == shop.refunds[1]


def test_a_message_behind_an_unknown_is_kept(shaky, shop):
    agent = shaky("First", "Second")
    first = agent.run("One", thread_id="t")
    second = agent.run("Two", thread_id="t")
    assert (second.status, second.input, second.pending) == ("waiting", "Two", first.pending)
    outcome = agent.resume("t", done=first.pending[0].id)
    assert (outcome.run_id, outcome.answer) == (second.run_id, "Second")
