import pytest

from loopcap.agents.support import claims, replies
from tests.support.shops import act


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
def test_a_claim_with_no_record(desk, reply):
    act(desk, "return", "headphones", customer="c1")
    assert claims.is_unbacked(reply, desk.orders("c1"), "", "Cancel my order")


@pytest.mark.parametrize(
    "reply",
    [
        "Your return of the headphones has been started.",
        "Order 1003 is pending, so it can still be cancelled.",
        "Order 1002 has not been cancelled.",
        "Items can be returned within 30 days.",
        "Done.",
        "Would you like it cancelled?",
        "A cancelled order is refunded within 2 business days.",
        "Order 1001 was placed on 3 May and you can return it until 2 June.",
    ],
)
def test_what_is_on_record_or_claims_nothing(desk, reply):
    act(desk, "return", "headphones", customer="c1")
    policy = "A cancelled order is refunded within 2 business days."
    assert not claims.is_unbacked(reply, desk.orders("c1"), policy)
