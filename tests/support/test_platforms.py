"""From a platform's export to the refund that a customer is offered."""

from decimal import Decimal

import pytest

from loopcap.agents.support.shop import ledger
from loopcap.agents.support.shop.refusals import Refusal
from loopcap.errors import UsageError
from loopcap.testing import call
from tests.support.platforms import ANN, imported, shopify, woo
from tests.support.shops import Chat, ago, own_desk

COAT, CUPS = ("Coat", 1, "80.00"), ("Cup", 2, "15.00")
HALF_OFF = {"Subtotal": 55, "Discount_Amount": 55, "Shipping": 5, "Total": 60}
UNSENT = {"Fulfillment_Status": "unfulfilled"}
PARTLY_BACK = {"Financial_Status": "partially_refunded", "Refunded_Amount": 10}
ALL_BACK = {"Financial_Status": "refunded", "Refunded_Amount": 85, "Shipping": 5, "Total": 85}


def offer(database, items=None, kind="return", **rules):
    try:
        return str(own_desk(database, **rules).propose(kind, ANN, "1", items).amount)
    except Refusal as refusal:
        return refusal.code


@pytest.mark.parametrize(
    ("rows", "items", "expected"),
    [
        (shopify(COAT, CUPS, **HALF_OFF), {"Cup": 1}, "7.50"),
        (shopify(COAT, CUPS, Taxes=11, Total=121), {"Coat": 1}, "88.00"),
        (shopify(COAT, CUPS, Taxes=10, Total=110), {"Coat": 1}, "80.00"),
        (
            shopify(COAT, Subtotal=80, Shipping=10, Taxes=9, Total=99, Tax_1_Name="HST 10%"),
            None,
            "88.00",
        ),
        (shopify(COAT, Subtotal=80, Shipping=5, Discount_Amount=5, Total=80), None, "80.00"),
        (
            shopify(COAT, Subtotal=70, Lineitem_discount=10, Discount_Amount=10, Total=70),
            None,
            "70.00",
        ),
        (
            shopify(("Fan", 3, 500), Discount_Amount=500, Total=1000, Currency="JPY"),
            {"Fan": 1},
            "333",
        ),
        (
            shopify(("Fan", 3, "0.500"), Discount_Amount="0.500", Total=1, Currency="KWD"),
            {"Fan": 1},
            "0.333",
        ),
        (shopify(COAT, Total=80, **PARTLY_BACK), None, "70.00"),
        (shopify(COAT, CUPS, Total=110, **PARTLY_BACK), {"Coat": 1}, "sums"),
        (shopify(COAT, Total=70), None, "sums"),
        (shopify(COAT, Total=80, Financial_Status="partially_paid"), None, "sums"),
        (shopify(COAT, Total=80, Financial_Status="pending"), None, "sums"),
        (
            shopify((*COAT, "fulfilled"), (*CUPS, "pending"), Fulfillment_Status="partial"),
            None,
            "partly_sent",
        ),
        (shopify(COAT, CUPS), {"Cup": 3}, "quantity"),
        (shopify(COAT, CUPS), {}, "quantity"),
        (shopify(COAT, CUPS), {"Hat": 1}, "unknown_item"),
        (woo(COAT, CUPS, Subtotal=110, Shipping=5, Total=115), {"Cup": 2}, "30.00"),
        (woo(("Cup", 3, 6.67), Subtotal=30, Discount=10, Total_Tax=2, Total=22), None, "22.00"),
        (woo(COAT, ("Cup", 1, 15), Subtotal=110, Refund=15, Total=110), None, "95.00"),
        (
            woo(COAT, ("Cup", 0, 15), Subtotal=110, Refund=30, Total=110),
            {"Cup": 1},
            "already_returned",
        ),
        (woo(("Cup", 0, 15), status="Refunded", Refund=15, Total=15), None, "already_refunded"),
    ],
)
def test_a_return_refunds_what_was_paid(database, tmp_path, rows, items, expected):
    imported(database, tmp_path / "orders.csv", rows)
    assert offer(database, items) == expected


def test_an_item_without_a_name_is_not_dropped(database, tmp_path):
    with pytest.raises(UsageError, match="line 3 has no item"):
        imported(database, tmp_path / "orders.csv", shopify(COAT, ("", 1, 5)))


def test_shipping_follows_the_setting(database, tmp_path):
    imported(database, tmp_path / "orders.csv", shopify(COAT, CUPS, **HALF_OFF, **UNSENT))
    assert offer(database, kind="cancellation") == "60.00"
    assert offer(database, kind="cancellation", refund_shipping="never") == "55.00"
    assert offer(database, {"Coat": 1}, "cancellation") == "whole_order_only"
    imported(database, tmp_path / "orders.csv", shopify(COAT, CUPS, **HALF_OFF))
    assert offer(database) == "55.00"
    assert offer(database, refund_shipping="whole") == "60.00"
    assert offer(database, {"Coat": 1}, refund_shipping="whole") == "40.00"


def test_cancelling_an_unpaid_order_refunds_nothing(database, tmp_path):
    imported(database, tmp_path / "orders.csv", woo(COAT, status="On hold", Shipping=5, Total=85))
    assert Decimal(offer(database, kind="cancellation")) == 0


def test_an_older_export_takes_back_no_refund_and_no_shipment(database, tmp_path):
    for cells in (PARTLY_BACK, {}, UNSENT):
        imported(database, tmp_path / "orders.csv", shopify(COAT, Total=80, **cells))
    assert (offer(database), offer(database, kind="cancellation")) == ("70.00", "status")


def test_the_tools_refund_a_share_and_nothing_twice(db, database, tmp_path):
    rows = shopify(COAT, CUPS, name="#501", **HALF_OFF)
    rows += shopify(("Apron", 1, 80), name="#502", Cancelled_at=ago(4), **UNSENT, **ALL_BACK)
    rows += shopify(("Jug", 1, 80), name="#503", **ALL_BACK)
    imported(database, tmp_path / "orders.csv", rows)
    script = [call("cancel_order", order="502"), lambda prompt: prompt[-1].text]
    script += [call("start_return", items="jug"), lambda prompt: prompt[-1].text]
    chat = Chat(db, *script, call("start_return", items="coat"), customer=ANN, sample=False)
    assert "already cancelled, and 85.00 USD was refunded" in chat.say("cancel 502").answer
    assert "already refunded in full" in chat.say("return the jug").answer
    assert "The refund would be 40.00 USD" in chat.say("return the coat").answer
    chat.say("yes")
    assert [entry.action.amount for entry in ledger.entries(database, "own")] == [40]


def test_shopifys_api(database, tmp_path):
    coat = {"id": 1, "name": "Coat", "quantity": 1, "price": "80.00"}
    coat |= {"discount_allocations": [{"amount": "20.00"}], "tax_lines": [{"price": "6.00"}]}
    cups = {"id": 2, "title": "Cup", "quantity": "2", "price": "15.00", "tax_lines": []}
    parcel = {"status": "success", "shipment_status": "delivered", "tracking_numbers": ["A1", "B2"]}
    refund = {"refund_line_items": [{"line_item_id": 2, "quantity": 1}]}
    refund["transactions"] = [{"kind": "refund", "status": "success", "amount": "15.00"}]
    order = {"name": "#1", "email": ANN, "created_at": ago(5), "line_items": [coat, cups]}
    order |= {"financial_status": "partially_refunded", "fulfillment_status": "fulfilled"}
    order |= {"subtotal_price": "90.00", "total_discounts": "20.00", "total_tax": "6.50"}
    order |= {"total_price": "101.50", "shipping_lines": [{"price": "5.00"}], "refunds": [refund]}
    order |= {"fulfillments": [parcel | {"created_at": ago(4), "updated_at": ago(2)}]}
    batch = imported(database, tmp_path / "orders.json", {"order": order | {"tags": "vip"}})
    read = batch.orders["#1"]
    assert (read.status, [p.tracking_id for p in read.parcels]) == ("delivered", ["A1", "B2"])
    assert (offer(database, {"Coat": 1}), offer(database, {"Cup": 2})) == ("66.00", "quantity")
    assert offer(database, refund_shipping="whole") == "86.50"
    assert "tags" in batch.reports[0].ignored
    with pytest.raises(UsageError, match="record 1 is not an order as the API gives it"):
        imported(database, tmp_path / "orders.json", [order | {"total_price": "much"}])


def test_woocommerces_api_and_webtoffees_csv(database, tmp_path):
    lines = [{"name": "Coat", "quantity": 1, "total": "60.00", "total_tax": "6.00"}]
    lines += [{"name": "C&#117;p", "quantity": 2, "total": "30.00", "total_tax": "0.00"}]
    order = {"number": "1", "status": "completed", "date_created": ago(5), "total": "103.50"}
    order |= {"billing": {"email": ANN}, "shipping_total": "5.00", "total_tax": "6.50"}
    order |= {"line_items": lines, "fee_lines": [{"total": "2.00"}]}
    trashed = order | {"number": "2", "status": "trash"}
    from_api = imported(database, tmp_path / "orders.json", [order, trashed]).orders
    assert (list(from_api), offer(database, {"Coat": 1})) == (["1"], "66.00")

    row = {"order_number": 1, "status": "wc-completed", "order_date": ago(5), "fee_total": 2}
    row |= {"customer_email": ANN, "shipping_total": 5, "tax_total": 6.5, "order_total": 103.5}
    row |= {"refund_items": "", "line_item_1": "name:Coat|quantity:1|total:60.00|tax:6.00"}
    row |= {"Product Item 2 Name": "Cup", "Product Item 2 Quantity": 2, "Product Item 2 Total": 30}
    assert imported(database, tmp_path / "orders.csv", [row]).orders == from_api
    imported(database, tmp_path / "orders.csv", [row | {"refund_items": "amount:10|reason:Late"}])
    assert offer(database) == "86.00"
