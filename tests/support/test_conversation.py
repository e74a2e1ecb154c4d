"""What code makes of the requests that a model reads under a grammar."""

import pytest

from loopcap.agents.support import reading, tickets
from loopcap.agents.support.shop import ledger
from tests.support.shops import Chat, SmallModel, load, reads, row

HEADPHONES = reads("return: Wireless Headphones")


@pytest.fixture
def chat(db):
    return lambda *script, **options: Chat(db, model=SmallModel(*script), **options)


def offered(outcome):
    return [
        (call.tool, call.args["order_id"], {i["name"]: i["quantity"] for i in call.args["items"]})
        for call in outcome.pending
    ]


def test_two_requests_are_both_served_and_one_yes_confirms_both(chat, database):
    talk = chat(reads("return: Wireless Headphones", "cancel: Coffee Mug", "track: Desk Lamp"))
    asked = talk.say("Return the headphones and cancel the mugs. And the lamp?")
    assert {call.tool for call in asked.pending} == {"start_return", "cancel_order"}
    assert all(fact in asked.answer for fact in ("JD55018274", "$79.00", "$84.50", "as a whole"))
    done = talk.say("yes")
    assert (done.usage.cycles, len(ledger.entries(database, "sample"))) == (1, 2)
    assert done.answer.count("Your reference") == 2 and "JD55018274" not in done.answer


def test_only_one_changes_the_offer(chat):
    talk = chat(reads("return: USB-C Cable (all)"), reads("yes", "return: USB-C Cable (only 1)"))
    talk.say("return the cables")
    assert offered(talk.say("yes but only one")) == [("start_return", "1001", {"USB-C Cable": 1})]
    assert "I can return 2 x USB-C Cable from order 1001" in talk.model.prompts[1][-1].text


def test_a_loose_yes_gets_the_offer_again_and_never_in_the_same_words(chat, database):
    talk = chat(HEADPHONES, reads("yes"), reads("yes"))
    answers = [talk.say(text).answer for text in ("Return the headphones", "I guess", "why not")]
    assert len(set(answers)) == 3 and 'answer with just "yes"' in answers[1]
    assert ledger.entries(database, "sample") == []
    assert "is started" in talk.say("yes").answer


def test_after_a_hesitation_even_a_plain_yes_only_brings_the_offer_back(chat, database):
    talk = chat(reads("cancel: Coffee Mug"), reads("wait"), reads("yes"))
    first = talk.say("cancel the mugs")
    assert talk.say("ok wait").pending == []
    assert offered(talk.say("yes")) == offered(first)
    assert ledger.entries(database, "sample") == []


def test_a_second_yes_after_the_receipt_offers_nothing(chat):
    talk = chat(reads("return: USB-C Cable (only 1)"), reads("yes"))
    statuses = [talk.say(text).status for text in ("Return a cable", "yes", "yes")]
    assert statuses == ["waiting", "answered", "answered"]


@pytest.mark.parametrize(
    "requests",
    [
        ["missing: Wireless Headphones", "return: Wireless Headphones (all)"],
        ["exchange: Wireless Headphones", "return: Wireless Headphones"],
        ["change: order 1003", "cancel: Coffee Mug"],
        ["undo: unspecified", "cancel: unspecified"],
    ],
)
def test_what_no_tool_can_do_is_not_bent_into_an_action(chat, requests):
    outcome = chat(reads(*requests)).say("Something is wrong")
    assert (outcome.reason, outcome.pending) == ("requested", [])
    assert f"Needs:\n- {requests[0].partition(':')[0]}: its gist" in outcome.ticket.summary


def test_damage_gets_the_policy_and_a_person_but_no_file_name(chat):
    outcome = chat(reads("damaged: Wireless Headphones")).say("They came smashed")
    assert "tell us within 7 days" in outcome.answer and "policy.md" not in outcome.answer
    assert (outcome.status, outcome.ticket.orders) == ("escalated", ["1001"])


def test_a_cancellation_of_what_is_being_returned_goes_to_a_person(chat):
    talk = chat(HEADPHONES)
    assert [talk.say(text).reason for text in ("Return the headphones", "yes")] == [None, None]
    later = chat(reads("cancel: order 1001"), thread="later")
    assert later.say("Cancel the one with the headphones").reason == "needs_person"


@pytest.mark.parametrize(("replies", "reason"), [([], None), (["yes"], "requested")])
def test_to_cancel_right_after_a_return_is_never_an_offer_on_another_order(chat, replies, reason):
    talk = chat(HEADPHONES, reads("cancel: unspecified"))
    *_, last = [talk.say(text) for text in ("Return the headphones", *replies, "Cancel that")]
    assert (last.pending, last.reason) == ([], reason)


def test_a_request_that_names_nothing_is_about_the_order_just_discussed(chat):
    talk = chat(reads("track: Desk Lamp"), reads("cancel: unspecified"))
    talk.say("Where is the lamp?")
    assert talk.say("Cancel it").answer.startswith("Order 1002 is shipped, so I can't cancel it")


@pytest.mark.parametrize("read", ["cancel: unspecified", "cancel: order 1003"])
def test_a_number_that_is_no_orders_is_not_taken_for_one(chat, read):
    assert chat(reads(read)).say("Cancel 7731").answer.startswith("I can't find order 7731")


def test_a_ticket_beside_an_offer_is_filed_at_once_and_the_yes_still_counts(chat, database):
    talk = chat(reads("missing: Desk Lamp", "cancel: Coffee Mug"))
    asked = talk.say("The lamp is lost, and cancel the mugs")
    (ticket,) = tickets.list_tickets(database)
    assert asked.status == "waiting" and ticket.id in asked.answer
    assert talk.say("yes").answer.startswith("Order 1003 is cancelled")
    assert len(tickets.list_tickets(database)) == 1


@pytest.mark.parametrize(
    "requests",
    [
        ["cancel: Pour-Over Kettle (and keep the rest)"],
        ["cancel: order 1003", "remove: Coffee Mug"],
    ],
)
def test_a_part_of_an_order_is_not_cancelled(chat, requests):
    outcome = chat(reads(*requests)).say("Not the kettle")
    assert (outcome.pending, outcome.answer[:31]) == ([], "I can only cancel a whole order")


@pytest.mark.parametrize(
    ("message", "read", "asks"),
    [
        ("return the shirt", "return: Blue Shirt", "Which would you like"),
        ("return the blue shirt", "return: Blue Shirt", "Shall I"),
        ("cancel my order", "cancel: order B-200", "Which order"),
        ("cancel 200", "cancel: order B-200", "Shall I"),
        ("cancel my laptop", "cancel: never ordered", "can't find that"),
    ],
)
def test_a_guess_between_equals_is_put_to_the_customer(
    chat, database, tmp_path, message, read, asks
):
    unsent = [row("Pot", "pending", "B-200"), row("Pan", "pending", "C-300")]
    load(database, tmp_path, row("Blue Shirt"), row("Red Shirt"), *unsent)
    assert asks in chat(reads(read), customer="ann", sample=False).say(message).answer


def test_the_same_answer_is_reworded_once_and_then_goes_to_a_person(chat):
    talk = chat(reads("arrival: unspecified"), *[reads("track: unspecified")] * 3)
    assert talk.say("When?").answer.startswith("No delivery date is known for order 1002")
    first, second, third = (talk.say("Where is it?") for _ in range(3))
    assert first.answer in second.answer != first.answer
    assert (second.status, third.reason) == ("answered", "no_progress")


def test_code_writes_an_offer_and_a_receipt_in_the_customers_language(chat):
    talk = chat(reads("return: Wireless Headphones", language="Spanish"))
    assert "El reembolso sería de $79.00." in talk.say("Quiero devolver los auriculares").answer
    assert talk.say("sí").answer.startswith("Su devolución del pedido 1001 está iniciada")


@pytest.mark.parametrize(("number", "is_used"), [("1003", True), ("1008", False)])
def test_a_translation_is_used_only_if_it_keeps_the_figures(chat, number, is_used):
    dutch = f"Bestelling {number} (4 x Coffee Mug, Pour-Over Kettle) is nog niet verzonden."
    outcome = chat(reads("track: Coffee Mug", language="Dutch"), dutch).say("Waar zijn de mokken?")
    assert outcome.answer.startswith("Bestelling" if is_used else "Order 1003")


def test_a_model_that_breaks_the_format_reaches_the_cap_and_a_ticket(chat):
    outcome = chat("Hm", "English\n- x => refund: all", "Hm").say("Help")
    assert (outcome.status, outcome.reason, outcome.usage.cycles) == ("escalated", "cycles", 3)


@pytest.mark.slow
def test_the_grammar_holds_a_real_model_to_the_customers_own_items(db, database, tmp_path):
    load(database, tmp_path, row('"12"" Pan (é) \\ | =>"', quantity=2))
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    agent = Chat(db, model=model, customer="ann", sample=False).agent
    events = list(agent.stream("Return my pan", context={"customer_id": "ann"}))
    (thought,) = (event.text for event in events if event.type == "thought")
    whole = thought.rpartition(" - ")[0] if thought.endswith("…") else thought  # It may be cut.
    requests = reading.parse(whole.replace(" - ", "\n- "))[1]
    assert requests and {r.item for r in requests} <= {None, '12" Pan (é) \\ | =>', "(not listed)"}


@pytest.mark.parametrize("item", ["Pour-Over Kettle", "Coffee Mug"])
def test_an_item_that_is_named_and_not_cancelled_is_one_to_keep(chat, item):
    outcome = chat(f"English\n- stop the kettle => cancel: {item} (the order)").say(
        "Stop the kettle. The mugs can come."
    )
    assert (outcome.pending, outcome.answer[:31]) == ([], "I can only cancel a whole order")


@pytest.mark.parametrize("wish", ["refund", "replacement"])
def test_damage_is_a_return_only_if_a_refund_is_asked_for(chat, wish):
    outcome = chat(reads(f"damaged: USB-C Cable (only 1) (asks for {wish})")).say("One is broken")
    returns = [("start_return", "1001", {"USB-C Cable": 1})]
    assert (offered(outcome), bool(outcome.ticket)) == (
        (returns, False) if wish == "refund" else ([], True)
    )


def test_a_typed_order_number_beats_an_item_that_nobody_named(chat):
    outcome = chat(reads("return: Wireless Headphones")).say("Send all of 1001 back")
    assert offered(outcome) == [
        ("start_return", "1001", {"Wireless Headphones": 1, "USB-C Cable": 2})
    ]


def test_the_other_order_is_not_the_one_just_reported(chat):
    talk = chat(reads("track: Desk Lamp"), reads("track: other order"))
    talk.say("Where is the lamp?")
    answer = talk.say("And the other one?").answer
    assert "1003" in answer and "JD55018274" not in answer


def test_a_plain_no_is_never_a_request_to_cancel(chat):
    talk = chat(reads("cancel: Coffee Mug"), reads("wait"), reads("cancel: Coffee Mug"))
    assert [talk.say(text).status for text in ("cancel the mugs", "hm", "No, keep it")] == [
        "waiting",
        "answered",
        "answered",
    ]


def test_a_change_that_the_reading_covers_only_in_part_is_asked_about(chat):
    talk = chat(reads("return: USB-C Cable (only 1)"), reads("return: USB-C Cable (all)"))
    talk.say("return a cable")
    outcome = talk.say("make it both, plus the headphones")
    assert (outcome.pending, "Which would you like to return?" in outcome.answer) == ([], True)


def test_a_hesitation_that_names_the_offer_does_not_renew_it(chat):
    talk = chat(HEADPHONES, reads("wait", "return: Wireless Headphones"))
    assert talk.say("return the headphones").pending
    assert not talk.say("hm, not sure about returning the headphones").pending


@pytest.mark.parametrize("read", ["cancel: Coffee Mug", "yes", "hello"])
def test_a_no_with_its_reason_does_not_renew_the_offer(chat, read):
    talk = chat(reads("cancel: Coffee Mug"), reads(read))
    assert talk.say("cancel the mugs").pending
    assert not talk.say("Oh, no thanks. My sister has asked for them.").pending


def test_a_no_may_go_on_to_another_request(chat):
    talk = chat(reads("cancel: Coffee Mug"), HEADPHONES)
    talk.say("cancel the mugs")
    assert [c.tool for c in talk.say("No. Return the headphones.").pending] == ["start_return"]
