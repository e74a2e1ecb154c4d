from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from threading import Barrier

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopcap.agents.support.shop import choosing, ledger, naming
from loopcap.agents.support.shop import desk as desk_module
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.refusals import NeedsPerson, Refusal
from loopcap.agents.support.shop.rules import Rules
from loopcap.agents.support.shop.sql import SqlBackend
from loopcap.errors import ToolError
from tests.support.shops import act, load, own_desk, propose, row


@pytest.mark.parametrize(
    ("reference", "order_ids"),
    [
        ("#1002", ["1002"]),
        ("last", ["1003"]),
        ("jd55018274", ["1002"]),
        ("USB-C Cable", ["1001"]),
        ("mugs", ["1003"]),
        ("lamp shade", []),
        (naming.NOT_LISTED, []),
        (None, ["1003", "1002", "1001"]),
    ],
)
def test_orders_are_looked_up_by_number_or_name(desk, reference, order_ids):
    assert [order.id for order in naming.named(desk.orders("c1"), reference)] == order_ids


def test_a_long_history_keeps_the_newest_orders_and_those_that_are_named(database, tmp_path):
    rows = [row(f"Print {n}", order=f"A-{100 + n}", days=n) for n in range(40)]
    load(database, tmp_path, *rows, row("Teapots", order="B-7", days=90))
    kept = [o.id for o in naming.shortlist(own_desk(database).orders("ann"), "my teapot, and 131")]
    assert (len(kept), kept[0], kept[-2:]) == (naming.MAX_ORDERS, "A-100", ["A-131", "B-7"])


def test_the_rules_settle_a_choice_and_the_customer_is_asked_about_the_rest(database, tmp_path):
    old, unsent = row(order="B-200", days=60), row("Pot", "pending", "C-300")
    load(database, tmp_path, row(), row("Desk"), row("Desk Lamp"), old, unsent)
    desk = own_desk(database)
    assert propose(desk, "return", mug=None).order_id == "A-100"
    assert [item.name for item in propose(desk, "return", Desk=None).items] == ["Desk"]
    assert propose(desk, "cancellation").order_id == "C-300"
    with pytest.raises(Refusal, match=r"(?s)1 x Mug.*Which would you like"):
        propose(desk, "return")
    load(database, tmp_path, row("Pan", "pending", "D-400"), row("Mug", price="7.50"), row())
    with pytest.raises(Refusal, match=r"(?s)Which order.*D-400.*C-300"):
        propose(desk, "cancellation")
    with pytest.raises(Refusal, match=r"(?s)Mug at 7.50.*Mug at 5.00.*Which"):
        propose(desk, "return", "A-100", mug=1)


@pytest.mark.parametrize(
    ("kind", "order", "items"),
    [
        ("cancellation", "laptop", {}),
        ("return", None, {"laptop": 1}),
        ("return", "1001", {"lamp": 1}),
    ],
)
def test_a_thing_that_is_not_there_is_not_taken_for_another(desk, kind, order, items):
    with pytest.raises(Refusal):
        propose(desk, kind, order, "c1", **items)


def test_someone_elses_order_looks_like_none(desk):
    def refusal(order_id):
        with pytest.raises(ToolError, match=f"can't find order {order_id} on your") as raised:
            propose(desk, "return", order_id, "c1")
        return str(raised.value).replace(order_id, "N")

    assert refusal("1005") == refusal("9999")
    with pytest.raises(ToolError, match="can't find"):
        desk.carry_out("c1", propose(desk, "return", "1005", "c2"), "key")


def test_the_rules_and_their_settings(database, tmp_path):
    load(
        database,
        tmp_path,
        row(days=30),
        row(order="B-200", days=31),
        row(order="C-300", status="processing"),
    )
    desk = own_desk(database)
    assert propose(desk, "return", "A-100").order_id == "A-100"
    for kind, words, reason in [
        ("return", "B-200", "30-day return window closed"),
        ("return", "C-300", "Only delivered orders"),
        ("cancellation", "C-300", "Only pending orders"),
    ]:
        with pytest.raises(ToolError, match=reason):
            propose(desk, kind, words)
        lenient = own_desk(
            database,
            return_days=31,
            returnable=("delivered", "processing"),
            cancellable=("processing",),
        )
        assert propose(lenient, kind, words).order_id == words


def test_code_computes_the_amount_and_a_retry_acts_once(desk):
    proposal = propose(desk, "return", "1001", "c1")
    first, again = (desk.carry_out("c1", proposal, "key") for _ in range(2))
    assert first == again
    assert first.amount == Decimal("98.00")
    assert desk.orders("c1")[-1].status == "returned"


def test_an_item_is_returned_once_from_many_threads_at_once(desk):
    proposal, barrier = propose(desk, "return", None, "c1", cable=1), Barrier(8)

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
    proposal = propose(desk, "cancellation", "")
    load(database, tmp_path, row(status="pending"), row("Pot", status="pending"))
    with pytest.raises(ToolError, match="has changed"):
        desk.carry_out("ann", proposal, "key")


def test_a_renamed_item_is_not_returned_again(database, tmp_path):
    desk = own_desk(database)
    load(database, tmp_path, row(), row("Pot"))
    act(desk, "return", "mug")
    load(database, tmp_path, row("Mug (blue)"), row("Pot"))
    with pytest.raises(NeedsPerson):
        propose(desk, "return", "mug")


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


NAMES = st.sampled_from(["1001", "cable", "USB-C Cable", "last", "#", ""]) | st.text()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.none() | NAMES, st.dictionaries(NAMES, st.none() | st.integers(-1, 4), max_size=3))
def test_any_arguments_give_a_proposal_within_the_order_or_a_reason(desk, order, counts):
    wanted = [choosing.Units(item=name, quantity=count) for name, count in counts.items()]
    try:
        proposal = choosing.propose_return(desk, "c1", order, wanted)
    except Refusal as error:
        assert str(error)
    else:
        assert proposal.order_id == "1001"
        assert 1 <= sum(item.quantity for item in proposal.items) <= 3


def test_a_backend_that_returns_too_much_shows_no_other_customers_order(desk, monkeypatch):
    theirs = desk.backend.orders("c2")
    monkeypatch.setattr(desk.backend, "orders", lambda _: theirs)
    assert theirs and desk.orders("c1") == []
