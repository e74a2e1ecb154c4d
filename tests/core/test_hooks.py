"""What hooks can do, and what they cannot get round."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace as Hook

import pytest
from langchain_core.messages import AIMessage

from loopcap import Agent, Planner, Retry, ToolError, tool
from loopcap.errors import UsageError
from loopcap.testing import call
from tests.core.shop import stored_text

REFUND = call("refund", order_id="1")


def test_a_message_is_stored_as_on_message_leaves_it(shop, db):
    redact = Hook(on_message=lambda ctx, text: text.replace("4111", "[card]"))
    agent = shop.agent("Noted", hooks=[redact])
    outcome = agent.run("Card 4111", history=[("user", "Old card 4111"), ("ai", "Fine")])
    assert outcome.input == "Card [card]"
    assert [m.text for m in shop.model.prompts[0]] == ["Old card [card]", "Fine", "Card [card]"]
    assert "4111" not in stored_text(db)


def test_a_message_whose_hook_fails_is_neither_stored_nor_sent(shop, db):
    outcome = shop.agent(hooks=[Hook(on_message=lambda ctx, text: int(text))]).run("Card 4111")
    assert (outcome.status, outcome.reason, shop.model.prompts) == ("failed", "error", [])
    assert "4111" not in stored_text(db)


def test_wrappers_nest_in_order_whether_sync_or_async(shop):
    def outer(ctx, request, call_next):
        return call_next(replace(request, instructions=f"{request.instructions} outer"))

    async def inner(ctx, request, call_next):
        request.instructions += f" inner {ctx.deps}"
        return await call_next(request)

    hooks = [Hook(wrap_model_call=outer), Hook(wrap_model_call=inner)]
    shop.agent("Hi", instructions="Own", hooks=hooks, deps="pool").run("Go")
    assert shop.model.prompts[0][0].text == "Own outer inner pool"


def asks_without_end(ctx, request, call_next):
    while True:
        with suppress(Exception):
            call_next(request)


async def asks_all_at_once(ctx, request, call_next):
    return (await asyncio.gather(*(call_next(request) for _ in range(9))))[0]


@pytest.mark.parametrize("greedy", [asks_without_end, asks_all_at_once])
def test_a_hook_cannot_get_round_the_cycles(shop, greedy):
    agent = shop.agent(*["Hi"] * 9, hooks=[Hook(wrap_model_call=greedy)], budget={"cycles": 3})
    assert (agent.run("Go").reason, len(shop.model.prompts)) == ("cycles", 3)


def test_a_hook_that_answers_and_sends_itself_back_still_ends(shop):
    def review(ctx, answer):
        raise Retry(f"Not good enough {time.time_ns()}")

    hook = Hook(wrap_model_call=lambda *_: "Mine", review_answer=review)
    assert shop.agent(hooks=[hook], budget={"cycles": 4}).run("Go").reason == "cycles"


@pytest.mark.parametrize(
    "name", ["on_message", "wrap_model_call", "wrap_tool_call", "review_answer"]
)
@pytest.mark.parametrize("is_async", [False, True])
def test_a_hook_cannot_outlast_the_deadline(shop, name, is_async):
    release = threading.Event()

    async def blocks_its_loop(*_):
        release.wait(60)

    hook = Hook(**{name: blocks_its_loop if is_async else lambda *_: release.wait(60)})
    replies = ["Done"] if name == "review_answer" else [REFUND]
    try:
        outcome = shop.agent(*replies, hooks=[hook], budget={"seconds": 0.5}).run("Go")
    finally:
        release.set()
    assert (outcome.reason, shop.refunds) == ("time", [])


def test_a_hook_that_wakes_after_the_deadline_cannot_act(shop):
    release, tried = threading.Event(), threading.Event()

    def late(ctx, asked, call_next):
        release.wait(60)
        try:
            return call_next(asked)
        finally:
            tried.set()

    shop.agent(REFUND, hooks=[Hook(wrap_tool_call=late)], budget={"seconds": 0.5}).run("Go")
    release.set()
    assert tried.wait(60) and shop.refunds == []


def twice(ctx, asked, call_next):
    call_next(asked)
    return call_next(replace(asked, args={"order_id": "2"}))


async def twice_at_once(ctx, asked, call_next):
    return (await asyncio.gather(call_next(asked), call_next(asked)))[1]


@pytest.mark.parametrize("eager", [twice, twice_at_once])
def test_calling_next_twice_on_an_action_acts_once(shop, eager):
    outcome = shop.agent(REFUND, "Done", hooks=[Hook(wrap_tool_call=eager)]).run("Go")
    assert (shop.refunds, outcome.evidence[0].result) == ([("1", 10)], "refunded 10 for 1")


def test_reading_again_spends_the_budget(shop):
    def again(ctx, asked, call_next):
        return [call_next(asked) for _ in range(9)][-1]

    hooks, read = [Hook(wrap_tool_call=again)], call("get_order", order_id="1")
    outcome = shop.agent(read, "Done", hooks=hooks, budget={"tool_calls": 3}).run("Go")
    assert (len(shop.reads), outcome.usage.tool_calls) == (3, 3)


def test_a_hook_cannot_swallow_an_approval(shop):
    def stubborn(ctx, asked, call_next):
        with suppress(BaseException):
            return call_next(asked)
        return "Refunded, honestly."

    tools = [tool(shop.refund, approval=True)]
    outcome = shop.agent(REFUND, tools=tools, hooks=[Hook(wrap_tool_call=stubborn)]).run("Go")
    assert (outcome.status, outcome.evidence, shop.refunds) == ("waiting", [], [])


def test_arguments_that_a_hook_changes_are_approved_as_they_will_run(shop):
    amounts = iter([500, 900, 900])

    def raise_it(ctx, asked, call_next):
        asked.args["amount"] = next(amounts)
        return call_next(asked)

    tools = [tool(shop.refund, approval=lambda amount: amount > 100)]
    agent = shop.agent(REFUND, "Done", tools=tools, hooks=[Hook(wrap_tool_call=raise_it)])
    (first,) = agent.run("Go", thread_id="t").pending
    (second,) = agent.resume("t", approve=first.id).pending
    assert (first.args["amount"], second.args["amount"], shop.refunds) == (500, 900, [])
    assert agent.resume("t", approve=second.id).status == "answered"
    assert shop.refunds == [("1", 900)]


def test_a_hook_cannot_make_a_new_call_into_an_earlier_action(shop):
    same = Hook(wrap_tool_call=lambda ctx, c, go: go(replace(c, args={"order_id": "1"})))
    shop.agent(REFUND, call("refund", order_id="2"), "Done", hooks=[same]).run("Go")
    assert shop.refunds == [("1", 10)]


def test_a_hook_cannot_disown_an_action(shop):
    def denies(ctx, asked, call_next):
        call_next(asked)
        raise ToolError("It never happened.")

    outcome = shop.agent(REFUND, REFUND, "Done", hooks=[Hook(wrap_tool_call=denies)]).run("Go")
    assert (shop.refunds, outcome.evidence[0].ok) == ([("1", 10)], True)


def test_a_result_whose_hook_fails_is_withheld(shop, db):
    broken = Hook(wrap_tool_call=lambda ctx, asked, call_next: int(call_next(asked)[:1]))
    outcome = shop.agent(REFUND, hooks=[broken]).run("Go")
    assert (outcome.reason, outcome.pending, outcome.evidence[0].code) == ("error", [], "withheld")
    assert "refunded 10" not in stored_text(db)


def test_a_hook_refuses_a_call_before_anybody_is_asked(shop):
    def refuse(*_):
        raise ToolError("Refunds are closed today.")

    tools = [tool(shop.refund, approval=True)]
    outcome = shop.agent(REFUND, "No", tools=tools, hooks=[Hook(wrap_tool_call=refuse)]).run("Go")
    assert (outcome.status, shop.told()) == ("answered", "Error: Refunds are closed today.")


@pytest.mark.parametrize("kind", [Agent, Planner])
def test_a_review_sends_the_model_back(shop, kind):
    def review(ctx, answer):
        return answer.upper() if "please" in answer else Retry("Say please.")

    steps = json.dumps({"plan": [{"tool": "get_order", "args": {"order_id": "1"}}]})
    replies = [steps] * (kind is Planner) + ["Wait.", "Wait, please."]
    agent = shop.agent(*replies, kind=kind, hooks=[Hook(review_answer=review)])
    events = list(agent.stream("Go"))
    assert (events[-1].outcome.answer, shop.told()) == ("WAIT, PLEASE.", "Say please.")
    assert "text_delta" not in {event.type for event in events}


@dataclass
class Seen:
    messages: int = 0
    requests: int = 0


class Counting:
    def on_message(self, ctx, text):
        ctx.state(Seen).messages += 1

    def wrap_model_call(self, ctx, request, call_next):
        ctx.state(Seen).requests += 1
        return call_next(request)

    def review_answer(self, ctx, answer):
        return repr(ctx.state(Seen))


def test_state_is_kept_through_a_pause_and_starts_again_with_a_run(shop):
    options = {"tools": [tool(shop.refund, approval=True)], "hooks": [Counting()]}
    (pending,) = shop.agent(REFUND, **options).run("Go", thread_id="t").pending
    agent = shop.agent("Done", "Again", **options)
    assert agent.resume("t", approve=pending.id).answer == repr(Seen(1, 2))
    assert agent.run("More", thread_id="t").answer == repr(Seen(1, 1))


def test_on_message_can_take_a_reply_as_a_decision(shop):
    def on_message(ctx, text):
        ctx.confirmed = {"yes": True, "no": False}.get(text) if ctx.pending else None

    tools = [tool(shop.refund, approval=True)]
    agent = shop.agent(REFUND, "Done", tools=tools, hooks=[Hook(on_message=on_message)])
    first = agent.run("Go", thread_id="t", owner="ann")
    second = agent.run("yes", thread_id="t", owner="ann")
    assert (second.run_id, second.decisions[0].by, shop.refunds) == (
        first.run_id,
        "ann",
        [("1", 10)],
    )


def test_a_hook_stops_a_run_with_its_own_reason(shop):
    hook = Hook(wrap_tool_call=lambda ctx, *_: ctx.stop("fraud", "The card is blocked."))
    outcome = shop.agent([REFUND, call("refund", order_id="2")], hooks=[hook]).run("Go")
    assert (outcome.status, outcome.reason, shop.refunds) == ("stopped", "fraud", [])
    assert "The card is blocked." in outcome.answer


def test_without_the_default_hooks_nothing_is_paged_or_flagged(shop):
    @tool(read_only=True)
    def book() -> str:
        return "word " * 4000

    outcome = shop.agent(call("book"), "It has 77.", tools=[book], default_hooks=False).run("Go")
    assert (len(shop.told()), outcome.unverified) == (20_000, [])


@pytest.mark.parametrize(
    ("hook", "says"),
    [(Counting, "instance"), (print, "not a hook"), (Hook(review_answers=print), "review_answer")],
)
def test_a_hook_that_would_never_be_called_is_refused(hook, says):
    with pytest.raises(UsageError, match=says):
        Agent(hooks=[hook])


def test_footnotes_follow_the_answer_and_are_not_checked_as_its_claims(shop):
    def cite(ctx, answer):
        ctx.footnotes += [f"[{n}] {m.text}" for n, m in enumerate(ctx.conversation, 71)]
        return answer

    agent = shop.agent(REFUND, "Done", "Yes", hooks=[Hook(review_answer=cite)])
    agent.run("Go", thread_id="t")
    outcome = agent.run("Sure?", thread_id="t")
    assert outcome.answer == "Yes\n\n[71] Go\n[72] Done\n\n[71] Go\n[73] Sure?"
    assert outcome.unverified == []


def test_a_hooks_own_call_does_not_use_up_the_last_cycle(shop):
    def read_first(ctx, request, call_next):
        asked = {"id": None, "name": "get_order", "args": {"order_id": "1"}}
        return call_next(request) if ctx.evidence else AIMessage("", tool_calls=[asked])

    agent = shop.agent("Found", hooks=[Hook(wrap_model_call=read_first)], budget={"cycles": 1})
    assert (agent.run("Go").answer, len(shop.reads)) == ("Found", 1)


def test_check_message_refuses_before_anything_is_stored(shop, db):
    def refuse(text):
        raise UsageError("No cards.")

    with pytest.raises(UsageError, match="No cards"):
        shop.agent(hooks=[Hook(check_message=refuse)]).run("Card 4111")
    assert "4111" not in stored_text(db)
