"""Returns and cancellations in conversation."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from loopcap.agents.support import tickets
from loopcap.agents.support.shop import ledger
from loopcap.errors import UsageError
from loopcap.testing import ScriptedModel, call
from tests.support.shops import Chat

RETURN = call("start_return", items="headphones")
BACKEND = f"{Path(__file__).parents[2] / 'examples' / 'shop_backend.py'}:backend"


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


@pytest.mark.parametrize(
    ("reply", "opening"),
    [(call("track_delivery"), "Order 1002"), ("About a week.", "About a week.")],
)
def test_a_side_question_is_answered_and_the_offer_made_again(db, database, reply, opening):
    chat = Chat(db, RETURN, reply)
    question = chat.say("Return the headphones").answer
    again = chat.say("yes, but where is my lamp")
    assert (again.status, ledger.entries(database, "sample")) == ("waiting", [])
    assert again.answer.startswith(opening) and "would be $79.00" in again.answer
    assert "start_return" not in "".join(message.text for message in chat.model.prompts[1])
    receipt = chat.say("yes").answer
    assert receipt.startswith("Your return") and opening not in receipt
    said = [message.text for message in tickets.conversation(database, "t")]
    assert said[1::2] == [question, again.answer, receipt]


def test_a_model_that_calls_tools_may_choose_only_the_customers_own(db):
    class Watched(ScriptedModel):
        def _generate(self, messages, stop=None, run_manager=None, **options):
            offered.update({t["function"]["name"]: t["function"] for t in options["tools"]})
            return super()._generate(messages)

    offered = {}
    model = Watched(call("start_return", items=[{"item": "Yoga Mat"}], language="French"))
    assert "serait de $28.00" in Chat(db, model=model, customer="c2").say("Le tapis").answer
    fields = offered["start_return"]["parameters"]["properties"]
    assert fields["order"]["enum"] == ["1005", "1004"]
    assert fields["items"]["items"]["properties"]["item"]["enum"] == ["Yoga Mat", "Running Shoes"]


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


def test_the_example_backend(db):
    script = [call("start_return", order="jacket"), call("cancel_order", order="last")]
    chat = Chat(db, *script, customer="42", backend=BACKEND)
    assert "€89.00" in chat.say("Return my jacket").answer
    assert "is started" in chat.say("yes").answer
    chat.say("Cancel my last order")
    assert chat.say("yes").answer.startswith("Engraved items are made to order")
