import string

import pytest

from loopcap.agents.support import claims, phrases, replies


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Human!", True),
        ("Can I speak with a real person?", True),
        ("Am I talking to a human?", False),
        ("I don't need to talk to a person", False),
        ("The delivery person left it outside", False),
    ],
)
def test_a_plain_request_for_a_person(text, wanted):
    assert replies.wants_person(text) is wanted


@pytest.mark.parametrize(
    "reply",
    [
        "I've cancelled order 1003.",
        "No problem, your order has been **canceled**. Anything else?",
        "Your cancellation went through, can I help with more?",
        "Don't worry, I'll cancel it right away.",
        "I have started a return for the USB-C cables.",
        "Your return for order 1002 is confirmed.",
        "The return of order 7777 has been processed.",
        "A refund of $79.00 has been issued and should arrive soon.",
        "I have escalated this to our team.",
        "Ticket T-123 has been created.",
        "I've updated your address.",
        "Done! Anything else?",
        "You're all set.",
        "A member of our team will contact you shortly.",
    ],
)
def test_a_claim_with_no_record(reply):
    assert claims.is_unbacked(reply, "", "Cancel my order")


@pytest.mark.parametrize(
    "reply",
    [
        "Order 1003 is pending, so it can still be cancelled.",
        "Order 1002 has not been cancelled.",
        "Items can be returned within 30 days.",
        "Done.",
        "Would you like it cancelled?",
        "A cancelled order is refunded within 2 business days.",
        "Order 1001 was placed on 3 May and you can return it until 2 June.",
    ],
)
def test_what_is_on_record_or_claims_nothing(reply):
    policy = "A cancelled order is refunded within 2 business days."
    assert not claims.is_unbacked(reply, policy)


@pytest.mark.parametrize("language", phrases.PHRASES)
def test_every_language_has_every_phrase_and_asks_for_words_that_code_accepts(language):
    def fields(table):
        parsed = {key: string.Formatter().parse(text) for key, text in table.items()}
        return {key: {part[1] for part in parts} - {None} for key, parts in parsed.items()}

    assert fields(phrases.PHRASES[language]) == fields(phrases.PHRASES["english"])
    quoted = phrases.say(language, "confirm").split('"')[1::2]
    assert [replies.consent(word, "return") for word in quoted] == [True, False]
