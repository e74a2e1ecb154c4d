"""No order gives back more than was paid, and large refunds wait for a person."""

import random
from decimal import Decimal

import pytest

from loopcap.agents.support.shop import ledger
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.refusals import NeedsPerson, Refusal
from loopcap.agents.support.shop.rules import Rules
from loopcap.agents.support.shop.sql import SqlBackend
from loopcap.errors import UsageError
from loopcap.testing import call
from tests.support.platforms import ANN, imported, shopify
from tests.support.shops import Chat, load, own_desk, row


@pytest.mark.slow
def test_refunds_never_exceed_what_was_paid(database, tmp_path):
    """Shops pay the agent's refunds late, give refunds of their own, and import old files."""
    desk, finished = own_desk(database, refund_shipping="whole"), 0
    for seed in range(40):
        rng, name = random.Random(seed), f"#{seed}"
        currency, places = rng.choice([("USD", 2), ("JPY", 0), ("KWD", 3)])
        unit, customer = Decimal(1).scaleb(-places), f"{seed}@example.com"
        lines = [(item, rng.randint(1, 3), rng.randint(1, 9999) * unit) for item in "ABC"]
        goods = sum(count * price for _, count, price in lines)
        discount, tax, shipping = (rng.randint(0, int(goods / unit)) * unit for _ in range(3))
        paid = goods - discount + tax * rng.randint(0, 1) + shipping
        cells = {"Discount_Amount": discount, "Taxes": tax, "Shipping": shipping, "Total": paid}
        cells |= {"Currency": currency, "Email": customer, "name": name}
        ours, gift, exports = [], 0, []
        wishes = [item for item, count, _ in lines for _ in range(count)]
        for step, item in enumerate(rng.sample(wishes, len(wishes))):
            if not exports or rng.random() < 0.4:
                if not gift and seed % 2 and paid > sum(ours):
                    gift = rng.randint(0, int((paid - sum(ours)) / unit)) * unit * rng.randint(0, 1)
                settled = max([*exports, sum(ours[: rng.randint(0, len(ours))])])
                exports.append(settled)
                for refunded in (settled + gift, rng.choice(exports)):
                    rows = shopify(*lines, Refunded_Amount=refunded, **cells)
                    imported(database, tmp_path / "orders.csv", rows, decimal_mark=".")
            try:
                items = None if rng.random() < 0.15 else {item: 1}
                proposal = desk.propose("return", customer, name, items)
            except Refusal:
                continue
            ours.append(desk.carry_out(customer, proposal, f"{seed}-{step}").amount)
            assert ours[-1] >= 0 == ours[-1] % unit
            assert sum(ours) + gift <= paid, seed
        if not gift:
            assert sum(ours) == paid, seed
            finished += 1
    assert 20 <= finished < 40


def test_a_price_lowered_after_a_return_goes_to_a_person(database, tmp_path):
    desk = own_desk(database)
    load(database, tmp_path, row(quantity=2, price="9.00"))
    desk.carry_out("ann", desk.propose("return", "ann", "A-100", {"Mug": 1}), "key")
    load(database, tmp_path, row(quantity=2, price="5.00"))
    with pytest.raises(NeedsPerson, match=r"10\.00 was paid"):
        desk.propose("return", "ann", "A-100")


def test_a_yes_does_not_pass_the_limit(db, database):
    chat = Chat(db, call("start_return", items="headphones"), sample=True, approve_above=50)
    assert "has to approve it first" in chat.say("Return the headphones").answer
    outcome = chat.say("yes")
    (entry,) = ledger.entries(database, "sample")
    assert (outcome.status, entry.state) == ("escalated", "held")
    assert f"loopcap shop approve {entry.action.id}" in outcome.ticket.summary


def test_the_limit_is_on_the_order_and_only_a_person_lifts_it(database, tmp_path):
    class Backend(SqlBackend):
        def submit(self, action):
            submitted.append(action.amount)

    submitted = []
    load(database, tmp_path, row(quantity=3))
    desk = Desk(database, Backend(database), Rules(approve_above=Decimal(5)))
    one = desk.propose("return", "ann", "A-100", {"Mug": 1})
    desk.carry_out("ann", one, "first")
    for key, code in [("second", "approval"), ("second", "approval"), ("3", "awaiting_approval")]:
        with pytest.raises(Refusal) as raised:
            desk.carry_out("ann", one, key)
        assert (raised.value.code, submitted) == (code, [5])
    held = ledger.entries(database, "own")[-1].action.id
    with pytest.raises(UsageError, match="--backend"):
        own_desk(database).approve(held)
    desk.approve(held)
    with pytest.raises(UsageError, match="nothing to approve"):
        desk.approve(held)
    assert submitted == [5, 5]


def test_an_approval_looks_at_the_order_again(database, tmp_path):
    desk, coat = own_desk(database, approve_above=Decimal(0)), ("Coat", 1, 80)
    imported(database, tmp_path / "orders.csv", shopify(coat, Fulfillment_Status="unfulfilled"))
    with pytest.raises(NeedsPerson):
        desk.carry_out(ANN, desk.propose("cancellation", ANN, "#1"), "key")
    imported(database, tmp_path / "orders.csv", shopify(coat))
    with pytest.raises(Refusal, match="has changed"):
        desk.approve(ledger.entries(database, "own")[0].action.id)


def test_an_offer_that_the_last_release_stored_is_carried_out(desk):
    items = [{"name": "USB-C Cable", "quantity": 1, "price": "9.50", "returned": 0}]
    stored = Proposal(kind="return", order_id="1001", items=items, currency="$")
    assert desk.carry_out("c1", stored, "key").amount == Decimal("9.50")
