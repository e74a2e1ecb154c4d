"""What a shop's owner does: mapping, a dry run, approving, and exporting."""

import csv
import json

import pytest
from typer.testing import CliRunner

from loopcap.agents.support.shop import ledger, sql
from loopcap.agents.support.shop.refusals import NeedsPerson
from loopcap.cli.app import app
from loopcap.errors import UsageError
from tests.support.platforms import ANN, shopify, write
from tests.support.shops import HEADINGS, ago, load, own_desk, row


@pytest.fixture
def shop(db):
    def run(*words):
        arguments = ["shop", *map(str, words), "--db", db]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_a_dry_run_shows_columns_and_refunds_and_stores_nothing(shop, database, tmp_path):
    rows = shopify(("Coat", 1, 80), Discount_Amount=40, Total=40, Vendor="Us")
    shown = shop("import", write(tmp_path / "orders.csv", rows), "--dry-run")
    for said in ("Lineitem price as price", "Ignored: Vendor", "1 x Coat: 40.00 USD"):
        assert said in shown
    assert not sql.has_orders(database)


def test_a_mapping_is_proposed_corrected_and_kept(shop, database, tmp_path):
    sale = {"Invoice No": "S1", "Buyer Email": ANN, "State": "delivered", "Sale Date": ago(3)}
    sale |= {"Title": "Cup", "Units": 2, "Cost": "4.00", "Charged": "9.00"}
    sales, kept = write(tmp_path / "sales.csv", [sale]), tmp_path / "sales.toml"
    with pytest.raises(UsageError, match=r"(?s)quantity = 'Units'.*--save-mapping"):
        shop("import", sales)
    shop("import", sales, "--save-mapping", kept)
    kept.write_text(kept.read_text().replace('price = "Cost"', 'price = "Charged"'))
    report = json.loads(shop("import", sales, "--mapping", kept, "--json"))
    assert report["files"][0]["ignored"] == ["Cost"]
    assert own_desk(database).propose("return", ANN, "S1").amount == 18
    with pytest.raises(UsageError, match="Name a new file"):
        shop("import", sales, "--save-mapping", kept)


def test_money_that_is_not_mapped_is_never_passed_over(shop, database, tmp_path):
    rows = [f"{HEADINGS},Discount,Total", f"{row()},0,5", f"{row(order='B')},2,3"]
    (path := tmp_path / "orders.csv").write_text("\n".join(rows))
    assert "'Discount' looks like money" in shop("import", path)
    assert own_desk(database).propose("return", "ann", "A-100").amount == 5
    with pytest.raises(NeedsPerson, match="not mapped"):
        own_desk(database).propose("return", "ann", "B")


def test_an_export_without_items_names_one_that_has_them(shop, tmp_path):
    grid = [{"ID": 1, "Status": "Complete", "Grand Total (Base)": 9, "Customer Email": ANN}]
    with pytest.raises(UsageError, match=r"has no items.*/rest/V1/orders"):
        shop("import", write(tmp_path / "grid.csv", grid))


def test_actions_are_decided_and_exported_as_text(shop, database, tmp_path):
    load(database, tmp_path, row("=1+1"), row("Cup; @SUM(1)"))
    desk = own_desk(database, approve_above=1)
    for decision in ("reject", "approve"):
        with pytest.raises(NeedsPerson):
            desk.carry_out("ann", desk.propose("return", "ann", "A-100"), decision)
        shop(decision, ledger.entries(database, "own")[-1].action.id)
    shop("actions", "--csv", path := tmp_path / "actions.csv", "--since", ago(1))
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [(r["state"], r["item"], r["refund"]) for r in rows[1:]] == [
        ("refused", "Cup;' @SUM(1)", ""),
        ("done", "'=1+1", "10.00"),
        ("done", "Cup;' @SUM(1)", ""),
    ]
