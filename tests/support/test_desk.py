from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from threading import Barrier

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopcap.agents.support.shop import desk as desk_module
from loopcap.agents.support.shop import free_text, ledger, resolving
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.refusals import NeedsPerson
from loopcap.agents.support.shop.resolving import Wanted
from loopcap.agents.support.shop.rules import Rules
from loopcap.agents.support.shop.sql import SqlBackend
from loopcap.errors import ToolError
from tests.support.shops import act, load, own_desk, row


@pytest.mark.parametrize(
    ("words", "order_id"),
    [
        ("my last order", "1003"),
        ("my first order", "1001"),
        ("order #1002?", "1002"),
        ("where are the hedphones", "1001"),
        ("the lamp that I bought in 2026 for $42", "1002"),
        ("order1001", "1001"),
        ("the lamp, and my $10.01", "1002"),
        ("jd55018274", "1002"),
        ("the shipped one", "1002"),
        ("the cables that came last week", "1001"),
    ],
)
def test_an_order_is_found_from_the_customers_words(desk, words, order_id):
    assert resolving.find_order(desk.orders("c1"), Wanted(words)).id == order_id


@pytest.mark.parametrize(
    ("words", "order_id"),
    [
        ("where's the parcel that shipped?", "1002"),
        ("track the package that I am waiting for", "1002"),
        ("and the one which has already been delivered?", "1001"),
        ("the delivered parcel", "1001"),
        ("has that shipped?", "1003"),
        ("where is that parcel", "1003"),
    ],
)
def test_a_description_outweighs_the_order_last_discussed(desk, words, order_id):
    wanted = Wanted(words, last_answer="Order 1003 is pending.")
    assert free_text.track(desk, "c1", wanted).startswith(f"Order {order_id}")


def test_unclear_words_get_the_choices(desk):
    with pytest.raises(resolving.Unclear, match=r"(?s)Which order.*1003.*1002.*1001"):
        resolving.find_order(desk.orders("c1"), Wanted("my order"))
    with pytest.raises(resolving.Unclear, match=r"(?s)Headphones.*Cable.*Which"):
        free_text.propose(desk, "return", "c1", Wanted("the laptop"))


@pytest.mark.parametrize(
    ("words", "quantities"),
    [
        ("the headphones", {"Wireless Headphones": 1}),
        ("one of the cables", {"USB-C Cable": 1}),
        ("1x usb cable and the headphones", {"Wireless Headphones": 1, "USB-C Cable": 1}),
        ("order 1001", {"Wireless Headphones": 1, "USB-C Cable": 2}),
        ("everything except the headphones", {"USB-C Cable": 2}),
    ],
)
def test_items_are_found_from_the_customers_words(desk, words, quantities):
    assert {
        i.name: i.quantity for i in free_text.propose(desk, "return", "c1", Wanted(words)).items
    } == quantities


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [
        ("cancellation", Wanted("Please cancel the laptop")),
        ("cancellation", Wanted(order="laptop")),
        ("return", Wanted("Return the laptop from order 1001")),
        ("return", Wanted(order="1001", items="laptop")),
    ],
)
def test_a_thing_that_was_never_bought_is_not_taken_for_another(desk, kind, wanted):
    with pytest.raises(resolving.Unclear):
        free_text.propose(desk, kind, "c1", wanted)


def test_items_that_share_words(database, tmp_path):
    load(database, tmp_path, row("Desk Lamp"), row("Desk"), row("Mug", price="7.50"), row("Mug"))
    desk = own_desk(database)
    assert [
        i.name for i in free_text.propose(desk, "return", "ann", Wanted("desk lamp")).items
    ] == ["Desk Lamp"]
    assert [i.name for i in free_text.propose(desk, "return", "ann", Wanted("the desk")).items] == [
        "Desk"
    ]
    assert [
        i.price for i in free_text.propose(desk, "return", "ann", Wanted("the 7.50 mug")).items
    ] == [7.5]
    with pytest.raises(resolving.Unclear):
        free_text.propose(desk, "return", "ann", Wanted("the mug"))


def test_someone_elses_order_looks_like_none(desk):
    def refusal(order_id):
        with pytest.raises(ToolError) as raised:
            free_text.propose(desk, "return", "c1", Wanted(f"order {order_id}"))
        return str(raised.value).replace(order_id, "N")

    assert refusal("1005") == refusal("9999") == "I can't find order N on your account."
    with pytest.raises(ToolError, match="can't find"):
        desk.carry_out("c1", free_text.propose(desk, "return", "c2", Wanted("1005")), "key")


def test_the_rules_and_their_settings(database, tmp_path):
    load(
        database,
        tmp_path,
        row(days=30),
        row(order="B-200", days=31),
        row(order="C-300", status="processing"),
    )
    desk = own_desk(database)
    assert free_text.propose(desk, "return", "ann", Wanted("A-100")).order_id == "A-100"
    for kind, words, reason in [
        ("return", "B-200", "30-day return window closed"),
        ("return", "C-300", "Only delivered orders"),
        ("cancellation", "C-300", "Only pending orders"),
    ]:
        with pytest.raises(ToolError, match=reason):
            free_text.propose(desk, kind, "ann", Wanted(words))
        lenient = own_desk(
            database,
            return_days=31,
            returnable=("delivered", "processing"),
            cancellable=("processing",),
        )
        assert free_text.propose(lenient, kind, "ann", Wanted(words)).order_id == words


def test_code_computes_the_amount_and_a_retry_acts_once(desk):
    proposal = free_text.propose(desk, "return", "c1", Wanted("order 1001"))
    first, again = (desk.carry_out("c1", proposal, "key") for _ in range(2))
    assert first == again
    assert first.amount == Decimal("98.00")
    assert desk.orders("c1")[-1].status == "returned"


def test_an_item_is_returned_once_from_many_threads_at_once(desk):
    proposal, barrier = free_text.propose(desk, "return", "c1", Wanted("one cable")), Barrier(8)

    def attempt(key):
        barrier.wait()
        try:
            return desk.carry_out("c1", proposal, str(key)).amount
        except ToolError:
            return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(8))) == Decimal("19.00")


def test_a_yes_covers_only_what_was_shown(database, tmp_path):
    desk = own_desk(database)
    load(database, tmp_path, row(status="pending"))
    proposal = free_text.propose(desk, "cancellation", "ann", Wanted(""))
    load(database, tmp_path, row(status="pending"), row("Pot", status="pending"))
    with pytest.raises(ToolError, match="has changed"):
        desk.carry_out("ann", proposal, "key")


def test_a_renamed_item_is_not_returned_again(database, tmp_path):
    desk = own_desk(database)
    load(database, tmp_path, row(), row("Pot"))
    act(desk, "return", "mug")
    load(database, tmp_path, row("Mug (blue)"), row("Pot"))
    with pytest.raises(NeedsPerson):
        free_text.propose(desk, "return", "ann", Wanted("mug"))


def test_a_backend_that_refuses_and_one_that_fails(database, tmp_path):
    class Failing(SqlBackend):
        def submit(self, action):
            raise errors.pop()

    errors = [ConnectionError(), ToolError("The warehouse says no.")]
    load(database, tmp_path, row())
    desk = Desk(database, Failing(database), Rules())
    with pytest.raises(ToolError, match="warehouse"):
        act(desk, "return", "mug", "first")
    with pytest.raises(ConnectionError):
        act(desk, "return", "mug", "second")
    with pytest.raises(NeedsPerson):
        act(desk, "return", "mug", "third")
    refused, unconfirmed = ledger.entries(database, "own")
    assert (refused.state, unconfirmed.state) == ("refused", "unconfirmed")
    ledger.settle(database, unconfirmed.action.id, "done")
    assert desk.orders("ann")[0].status == "returned"


def test_the_sample_stays_current_and_apart(desk, database, monkeypatch):
    later = desk_module.today() + timedelta(400)
    monkeypatch.setattr(desk_module, "today", lambda: later)
    assert [order.status for order in desk.orders("c1")] == ["pending", "shipped", "delivered"]
    act(desk, "return", "headphones", customer="c1")
    assert own_desk(database).orders("c1") == ledger.entries(database, "own") == []


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["0", "3", "1001", "cable", "all", "but not", "#"]) | st.text()))
def test_any_words_give_a_proposal_within_the_order_or_a_reason(desk, words):
    try:
        proposal = free_text.propose(desk, "return", "c1", Wanted(" ".join(words)))
    except ToolError as error:
        assert str(error)
    else:
        assert proposal.order_id == "1001"
        assert 1 <= sum(item.quantity for item in proposal.items) <= 3
