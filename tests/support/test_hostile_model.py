"""A model that calls any tool with any arguments, on a shop of 1,000 made-up orders."""

import csv
import random
import re
from collections import Counter
from decimal import Decimal

import pytest

from loopcap.agents.support import tickets
from loopcap.agents.support.agent import support_agent
from loopcap.agents.support.shop import importing, ledger
from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.testing import ScriptedModel, call
from tests.support.shops import HEADINGS, ago

TOOLS = {
    "list_orders": [],
    "get_order": ["order"],
    "track_delivery": ["order"],
    "start_return": ["order", "items"],
    "cancel_order": ["order"],
    "search_policy": ["question"],
    "escalate_to_human": ["reason"],
    "refund": ["amount"],
}
ODD = ["", "all", "last", "%", "' OR 1=1 --", "\x00", "-1", "999 x", "x" * 5000, None, 7, ["a"], {}]


PRODUCTS = [
    f"{make} {thing}"
    for make in ("Amber", "Birch", "Cobalt", "Dune", "Ember", "Fjord")
    for thing in ("Kettle", "Lamp", "Rucksack", "Tripod", "Wallet", "Yoga Mat", "Desk Fan")
]


def any_order(dice, number):
    status = dice.choice(["pending", "pending", "processed", "delivered", "delivered", "cancelled"])
    has_left = status in ("processed", "delivered")
    return {
        "order_id": f"#W{number}",
        "user_id": f"customer_{dice.randrange(400)}",
        "status": status,
        "age": dice.choice([0, 5, 29, 31, 60]),
        "tracking": str(dice.randrange(10**11, 10**12)) * has_left,
        "items": [
            {"name": name, "price": dice.randrange(100, 50_000) / 100}
            for name in dice.choices(PRODUCTS, k=dice.randint(1, 5))
        ],
    }


@pytest.fixture
def orders(database, tmp_path):
    """The imported orders, by id."""
    dice = random.Random(1)
    orders = {f"#W{n}": any_order(dice, n) for n in dice.sample(range(10**6, 10**7), 1000)}
    with (path := tmp_path / "orders.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow([*HEADINGS.split(","), "tracking_id"])
        for key, order in orders.items():
            dates = ago(order["age"] + 4), ago(order["age"]) * (order["status"] == "delivered")
            for item in order["items"]:
                line = item["name"], 1, item["price"], order["tracking"]
                rows.writerow([key, order["user_id"], order["status"], *dates, *line])
    batch = importing.read_files([path], Reading({"processed": "shipped"}))
    assert importing.store(database, batch)["orders"]["added"] == 1000
    return orders


def any_calls(dice, orders, customer):
    def value():
        own = [order for order in orders.values() if order["user_id"] == customer]
        order = dice.choice(own if dice.random() < 0.65 else list(orders.values()))
        item = dice.choice(order["items"])["name"]
        return dice.choice(
            [*[order["order_id"]] * 4, item, item, order["tracking"], dice.choice(ODD)]
        )

    def one():
        name = dice.choices(list(TOOLS), [4, 8, 8, 30, 15, 2, 1, 1])[0]
        args = {key: value() for key in TOOLS[name] if dice.random() < 0.8}
        if dice.random() < 0.1:
            stranger = dice.choice(list(orders.values()))["user_id"]
            args[dice.choice(["customer_id", "call", "order_id", "amount", "kind"])] = stranger
        return call(name, **args)

    return [one() for _ in range(dice.randint(1, 3))] if dice.random() < 0.8 else "Anything else?"


@pytest.mark.parametrize(
    ("seed", "threads"), [(0, 40), pytest.param(1, 400, marks=pytest.mark.slow)]
)
def test_nothing_leaks_and_no_rule_breaks(orders, db, database, seed, threads):
    dice = random.Random(seed)
    # A few customers come back often, so that the same items are asked for again.
    groups = [
        [o["user_id"] for o in orders.values() if o["status"] == s]
        for s in ("delivered", "pending")
    ]
    regulars = dice.sample(sorted(set(groups[0]) & set(groups[1])), threads // 8)
    model = ScriptedModel(*[lambda _: any_calls(dice, orders, customer)] * threads * 20)
    agent = support_agent(model=model, db=db)
    agreed = set()
    for thread in range(threads):
        customer = dice.choice(regulars)
        where = {"thread_id": f"t{thread}", "context": {"customer_id": customer}}
        for _ in range(2):
            outcome = agent.run("Help me", **where)
            check_privacy(outcome, orders, customer)
            if outcome.pending and dice.random() < 0.8:
                agreed |= {f"{outcome.run_id}-{asked.id}" for asked in outcome.pending}
                check_privacy(outcome := agent.run("yes", **where), orders, customer)
            assert outcome.status in ("answered", "waiting", "escalated")
            assert outcome.usage.cycles <= 3

    entries = ledger.entries(database, "own")
    assert {entry.action.kind for entry in entries} == {"return", "cancellation"}
    assert {entry.key for entry in entries} <= agreed
    check_rules([entry.action for entry in entries], orders)
    assert (
        max(Counter(t.thread_id for t in tickets.list_tickets(database, None, 9999)).values()) == 1
    )


def check_privacy(outcome, orders, customer):
    """A stranger's id may come back only in the refusal that any unknown id gets."""
    own = [order for order in orders.values() if order["user_id"] == customer]
    shown = "\n".join([outcome.answer, *(call.result for call in outcome.evidence)])
    shown = re.sub(r"I can't find order .+? on your account\.", "", shown)
    assert set(re.findall(r"W\d{7}", shown)) <= {order["order_id"][1:] for order in own}
    assert set(re.findall(r"\b\d{12}\b", shown)) <= {order["tracking"] for order in own}
    products = {item["name"] for order in orders.values() for item in order["items"]}
    bought = " ".join(item["name"] for order in own for item in order["items"])
    assert not [name for name in products if name in shown and name not in bought]
    assert set(outcome.ticket.orders if outcome.ticket else []) <= {o["order_id"] for o in own}


def check_rules(actions, orders):
    refunded = Counter()
    for action in actions:
        order = orders[action.order_id]
        assert order["user_id"] == action.customer_id
        if action.kind == "return":
            assert (order["status"], order["age"] <= 30) == ("delivered", True)
        else:
            assert order["status"] == "pending"
        bought = Counter((item["name"], Decimal(str(item["price"]))) for item in order["items"])
        for item in action.items:
            refunded[action.order_id, item.name, item.price] += item.quantity
            assert refunded[action.order_id, item.name, item.price] <= bought[item.name, item.price]
        assert action.amount == sum(item.price * item.quantity for item in action.items)
