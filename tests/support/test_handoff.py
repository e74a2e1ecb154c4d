import pytest

from loopcap import Budget
from loopcap.agents.support import tickets
from loopcap.agents.support.shop import ledger
from loopcap.agents.support.shop.sql import SqlBackend
from loopcap.errors import ModelError, NotFoundError
from loopcap.testing import call
from tests.support.shops import Chat, load, row


@pytest.mark.parametrize(
    ("script", "budget", "reason"),
    [
        ([ModelError("It is down.")], None, "model_error"),
        ([call("escalate_to_human", reason="Upset")], None, "requested"),
        ([call("list_orders")] * 2, Budget(cycles=3, tool_calls=1), "tool_calls"),
        ([], Budget(cycles=3, tokens=10), "tokens"),
        ([call("no_such_tool")] * 3, None, "cycles"),
    ],
)
def test_every_stop_files_one_ticket(db, database, script, budget, reason):
    outcome = Chat(db, *script, sample=True, budget=budget).say("My lamp is late")
    (ticket,) = tickets.list_tickets(database)
    assert (outcome.status, outcome.reason, ticket.reason) == ("escalated", reason, reason)
    assert ticket.id in outcome.answer
    assert "Request: My lamp is late" in ticket.summary
    assert "1002" in ticket.orders


def test_a_held_thread_waits_for_the_person(db, database):
    chat = Chat(db, "Hello again.")
    ticket = chat.say("Let me talk to a person").ticket
    held = chat.say("Hello? It is about 1002")
    assert (held.status, held.reason, held.ticket.id) == ("escalated", "held", ticket.id)

    tickets.reply(database, ticket.id, "It comes tomorrow.", "Dispatch")
    assert chat.say("Any news?").answer.startswith("Dispatch wrote: It comes tomorrow.\n")
    assert "tomorrow" not in chat.say("Thanks").answer
    said = tickets.show(database, ticket.id.lower()).conversation
    assert [m.role for m in said if "tomorrow" in m.text] == ["operator"]
    assert (said[2].text, said[4].role) == ("Hello? It is about 1002", "operator")
    assert (chat.model.prompts, len(tickets.list_tickets(database))) == ([], 1)

    assert tickets.hand_back(database, ticket.id).status == "handed_back"
    assert chat.say("One more thing").answer == "Hello again."
    assert tickets.close(database, ticket.id).status == "closed"
    assert tickets.list_tickets(database) == []
    with pytest.raises(NotFoundError):
        tickets.close(database, "T-NONE")


def test_each_message_on_an_open_ticket_gets_other_words_in_the_tickets_language(db):
    chat = Chat(db, call("escalate_to_human", reason="Lost", language="German"))
    ticket = chat.say("Mein Paket ist weg").ticket
    answers = [chat.say("Hallo?").answer for _ in range(5)]
    assert len(set(answers)) == 5
    assert all(ticket.id in answer and "Nachricht" in answer for answer in answers)


def test_a_customer_whose_run_is_cancelled_is_told_nothing_of_tools(db, database):
    chat = Chat(db, call("cancel_order"))
    chat.say("Cancel it")
    assert "cancel_order" in chat.agent.cancel("t").answer
    assert "cancel_order" not in repr(tickets.conversation(database, "t"))


def test_a_broken_backend_goes_to_a_person_and_not_to_the_customer(db, database):
    class Down(SqlBackend):
        def orders(self, customer_id):
            raise ConnectionError("db-7 refused")

    outcome = Chat(db, call("list_orders"), backend=Down(database)).say("My orders?")
    assert outcome.reason == "needs_person"
    assert "db-7" in outcome.ticket.summary
    assert "db-7" not in outcome.answer


def test_an_action_that_is_never_confirmed_goes_to_a_person(db, database, tmp_path):
    class Silent(SqlBackend):
        def submit(self, action):
            submitted.append(action.id)
            raise TimeoutError

    submitted = []
    load(database, tmp_path, row())
    chat = Chat(db, call("start_return"), customer="ann", backend=Silent(database))
    chat.say("Return the mug")
    outcome = chat.say("yes")
    (entry,) = ledger.entries(database, "own")
    assert (outcome.reason, outcome.pending, entry.state) == ("unconfirmed", [], "unconfirmed")
    assert set(submitted) == {entry.action.id}
    assert chat.say("Well?").reason == "held"
