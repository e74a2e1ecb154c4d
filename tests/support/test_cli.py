import json

import pytest
from typer.testing import CliRunner

from loopcap.cli.app import app
from loopcap.errors import UsageError
from loopcap.models import guard
from tests.support.shops import HEADINGS, SmallModel, reads, row


@pytest.fixture
def loopcap(db):
    def run(*words, status=0):
        result = CliRunner().invoke(app, [*map(str, words), "--db", db], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result.stdout

    return run


def test_a_shop_from_import_to_a_closed_ticket(loopcap, tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "load_model", lambda *_, **__: SmallModel(reads("return: Mug")))
    support = ["support", "--customer", "ann", "--thread", "t", "--json"]
    with pytest.raises(UsageError, match="no orders yet"):
        loopcap(*support, "Hi")
    (orders := tmp_path / "orders.csv").write_text(f"{HEADINGS}\n{row(status='Done')}\n")
    (policy := tmp_path / "returns.md").write_text("Returns are free.")
    with pytest.raises(UsageError, match=r"unknown status 'Done'.*Nothing was imported"):
        loopcap("shop", "import", policy, orders)
    assert loopcap("shop", "policies", "--json") == []
    assert "Orders: 1 added" in loopcap(
        "shop", "import", policy, orders, "--status", "done=delivered"
    )
    assert loopcap("shop", "policies") == "returns.md\n"
    assert loopcap("shop", "policies", "--remove", "returns.md", "--json") == []

    asked = loopcap(*support, "I want to return the mug", status=3)
    receipt = loopcap("resume", "t", "--approve", asked["pending"][0]["id"], "--json")["answer"]
    (action,) = loopcap("shop", "actions", "--json")
    assert (action["amount"], action["state"]) == ("5.00", "done")
    assert action["id"] in receipt
    assert action["id"] in loopcap("shop", "actions")

    ticket = loopcap(*support, "Get me a person \x1b[2J", status=4)["ticket"]["id"]
    assert ticket in loopcap("tickets")
    loopcap("tickets", "reply", ticket, "How can we help?")
    shown = loopcap("tickets", "show", ticket)
    assert "How can we help?" in shown
    assert "\x1b" not in shown
    loopcap("tickets", "close", ticket)
    assert loopcap("tickets", "list", "--json") == []
    assert loopcap("tickets", "list", "--all", "--json")[0]["status"] == "closed"


def test_in_a_chat_the_customers_next_line_is_the_yes(db, monkeypatch):
    model = SmallModel(reads("return: Wireless Headphones"))
    monkeypatch.setattr(guard, "load_model", lambda *_, **__: model)
    words = ["support", "--sample", "--customer", "c1", "--db", db]
    result = CliRunner().invoke(app, words, input="Return the headphones\nyes please\n")
    assert result.exit_code == 0, result.output
