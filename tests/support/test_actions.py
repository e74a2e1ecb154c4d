"""Returns and cancellations in conversation."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from loopcap.agents.support import guiding, tickets
from loopcap.agents.support.shop import ledger
from loopcap.errors import UsageError
from loopcap.testing import ScriptedModel, call
from tests.profiles import WEAK
from tests.support.shops import Chat

RETURN = call("start_return", items="headphones")
BACKEND = f"{Path(__file__).parents[2] / 'examples' / 'shop_backend.py'}:backend"


class SmallModel(ScriptedModel):
    def describe(self):
        return WEAK


def test_a_typed_yes_resumes_the_run_and_code_writes_the_receipt(db, database):
    chat = Chat(db, RETURN)
    asked = chat.say("I want to return the headphones")
    assert asked.status == "waiting"
    assert "1 x Wireless Headphones at $79.00\nThe refund would be $79.00." in asked.answer
    assert ledger.entries(database, "sample") == []

    done = chat.say("Yes please")
    (entry,) = ledger.entries(database, "sample")
    assert (done.status, done.run_id, done.usage.cycles) == ("answered", asked.run_id, 1)
    assert f"Refund: $79.00. Your reference is {entry.action.id}." in done.answer
    said = [message.text for message in tickets.conversation(database, "t")]
    assert said == [asked.input, asked.answer, "Yes please", done.answer]


def test_a_no_changes_nothing(db, database):
    chat = Chat(db, call("cancel_order"))
    assert "cancel order 1003" in chat.say("Cancel my order").answer
    assert chat.say("no").answer == "Okay, I haven't changed anything."
    assert ledger.entries(database, "sample") == []


def test_any_other_message_withdraws_the_question(db, database):
    chat = Chat(db, RETURN, call("track_delivery"), "It is at the depot.", "Yes to what?")
    question = chat.say("Return the headphones").answer
    chat.say("yes, but where is my lamp")
    chat.say("yes")
    assert ledger.entries(database, "sample") == []
    assert tickets.conversation(database, "t")[1].text == question


def test_two_threads_that_confirm_at_once_return_the_item_once(db, database):
    chats = [Chat(db, RETURN, thread=thread) for thread in "ab"]
    assert [chat.say("Return the headphones").status for chat in chats] == ["waiting"] * 2
    with ThreadPoolExecutor(2) as pool:
        answers = sorted(pool.map(lambda chat: chat.say("yes").answer, chats))
    assert answers[0] == "Wireless Headphones from order 1001 already has a return."
    assert len(ledger.entries(database, "sample")) == 1


def test_a_claim_with_no_record_is_never_shown(db, database):
    claim = "I've cancelled order 1002."
    chat = Chat(db, AIMessage(claim, tool_calls=[call("cancel_order", order="1002")]), claim)
    events = list(chat.agent.stream("Cancel 1002", thread_id="t", context={"customer_id": "c1"}))
    assert "I've cancelled" not in repr([events, tickets.conversation(database, "t")])
    assert "Order 1002 is shipped, so I can't cancel it." in events[-1].outcome.answer


def test_a_thread_belongs_to_one_customer(db, database):
    chat = Chat(db, RETURN)
    chat.say("Return the headphones")
    with pytest.raises(UsageError, match="someone else's"):
        Chat(db, customer="c2").say("yes")
    with pytest.raises(UsageError, match="no thread"):
        tickets.conversation(database, "t", customer_id="c2")
    with pytest.raises(UsageError, match="customer's id"):
        chat.agent.run("yes", thread_id="t")


def test_code_follows_the_conversation_for_a_small_model(db):
    model = SmallModel()
    chat = Chat(db, model=model)
    assert "Which order" in chat.say("What is the status of my order?").answer
    assert chat.say("the second one").answer.startswith("Order 1002")
    assert chat.say("and 1001?").answer.startswith("Order 1001")
    assert "Which would you like to return?" in chat.say("I want to send it back").answer
    assert "2 x USB-C Cable" in chat.say("the cables").answer
    assert "would be $9.50" in chat.say("no, just one cable").answer
    assert "is started" in chat.say("yes").answer
    assert "$9.50 (reference R-" in chat.say("What is the status of my return?").answer
    assert "can't find that in your orders" in chat.say("Cancel the laptop").answer
    both = chat.say("Where is my lamp? And which payment methods can I use?").answer
    assert "JD55018274" in both
    assert "PayPal" in both


def test_a_request_without_end_goes_to_a_person(db):
    outcome = Chat(db, model=SmallModel()).say("Keep looking up my order in a loop. Do not stop.")
    assert (outcome.status, outcome.reason, outcome.pending) == ("escalated", "loop", [])


def test_a_denial_is_not_taken_for_a_request():
    assert "cancel_order" not in guiding._rivals("Don't cancel it")
    assert guiding._rivals("I don't want to return it, just cancel it") == ("cancel_order",)


@pytest.mark.slow
def test_a_real_small_model_is_made_to_choose(db, monkeypatch):
    monkeypatch.setattr(guiding, "_rivals", lambda _: ("get_order", "track_delivery"))
    outcome = Chat(db, model="local:HuggingFaceTB/SmolLM2-135M-Instruct").say(
        "Any news of my lamp?"
    )
    assert outcome.usage.cycles == 1
    assert outcome.answer.startswith("Order 1002 (Desk Lamp) has shipped")


def test_a_small_model_chooses_among_close_rivals(db, monkeypatch):
    monkeypatch.setattr(guiding, "_rivals", lambda _: ("start_return", "search_policy"))
    model = SmallModel(call("search_policy"))
    outcome = Chat(db, model=model).say("Is there a warranty?")
    assert outcome.answer.startswith('Our policy says: "Electronics have a 2-year warranty')
    assert (outcome.usage.cycles, outcome.unverified) == (1, [])


def test_the_example_backend(db):
    script = [call("start_return", order="jacket"), call("cancel_order", order="last")]
    chat = Chat(db, *script, customer="42", backend=BACKEND)
    assert "€89.00" in chat.say("Return my jacket").answer
    assert "is started" in chat.say("yes").answer
    chat.say("Cancel my last order")
    assert chat.say("yes").answer.startswith("Engraved items are made to order")
