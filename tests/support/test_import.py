import json

import docx
import openpyxl
import pytest

from loopcap.agents.support.shop import importing, sql
from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.errors import UsageError
from tests.support.shops import HEADINGS, act, load, own_desk, row

CLEAN = f"""{HEADINGS},carrier,tracking_id
7001,ann,delivered,2026-03-01,2026-03-25,Café Table,1,1249.50,DHL,00345
7001,ann,delivered,2026-03-01,2026-03-25,Mug,2,5.00,DHL,00345
"""
AS_SAVED = """Orders for March;;
;;
Order ID;Customer ID;STATUS;Order Date;Delivered At;Product;Qty;Unit Price;Carrier;Tracking No.
7001;ann;Delivered ;01.03.2026;25.03.2026;Café Table;1;1.249,50;DHL;00345

7001;;;;;Mug;2,0;5;;
"""


def read(path, content=None, encoding="utf-8", **reading):
    if content is not None:
        path.write_text(content, encoding=encoding)
    return importing.read_files([path], Reading(**reading))


def test_every_format_gives_the_same_orders(tmp_path):
    clean = read(tmp_path / "clean.csv", CLEAN).orders
    assert [(i.name, i.quantity, str(i.price)) for i in clean["7001"].items] == [
        ("Café Table", 1, "1249.50"),
        ("Mug", 2, "5.00"),
    ]
    assert read(tmp_path / "saved.csv", AS_SAVED, "cp1252").orders == clean
    assert read(tmp_path / "tabs.txt", CLEAN.replace(",", "\t"), "utf-16").orders == clean

    headings, *rows = (line.split(",") for line in CLEAN.splitlines())
    rows = [[int(r[0]), *r[1:6], int(r[6]), float(r[7]), *r[8:]] for r in rows]
    records = [dict(zip(headings, cells, strict=True)) for cells in rows]
    assert read(tmp_path / "list.json", json.dumps(records)).orders == clean
    assert read(tmp_path / "wrapped.json", json.dumps({"orders": records})).orders == clean
    assert read(tmp_path / "lines.jsonl", "\n".join(map(json.dumps, records))).orders == clean
    book = openpyxl.Workbook()
    for cells in (["March"], [], headings, *rows):
        book.active.append(cells)
    book.save(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx").orders == clean


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (row(status="On hold"), "line 3: unknown status 'On hold'.*--status"),
        (row(price="-4"), "line 3: '-4' is not a price"),
        (row(price=""), "line 3 has no price"),
        (row(quantity="1.5"), "'1.5' is not a quantity"),
        (row(order="1.23E+15"), "a spreadsheet rounded"),
        (row().replace("ann", "bob"), "'bob' is a second customer_id"),
        ("B,ann,pending,01/02/2026,,Mug,1,5", "--day-first or --month-first"),
        ("B,ann,pending,,,Mug,1,5", "line 3 has no placed_at"),
    ],
)
def test_a_bad_file_imports_nothing(database, tmp_path, bad, message):
    with pytest.raises(UsageError, match=message):
        load(database, tmp_path, row(), bad)
    assert not sql.has_orders(database)


def test_a_total_row_and_ids_saved_as_floats(database, tmp_path):
    load(database, tmp_path, row(order="7001.0"), "Total,,,,,,1,5.00")
    assert [order.id for order in own_desk(database).orders("ann")] == ["7001"]


def test_a_policy_in_a_word_file(tmp_path):
    document = docx.Document()
    document.add_heading("Returns")
    document.add_paragraph("Returns are free.")
    document.save(tmp_path / "terms.docx")
    assert read(tmp_path / "terms.docx").policies == {
        "terms.docx": "# Returns\n\nReturns are free."
    }


def test_an_unknown_status_can_be_mapped(database, tmp_path):
    load(database, tmp_path, row(status="On Hold"), statuses={"on_hold": "pending"})
    assert own_desk(database).orders("ann")[0].status == "pending"


def test_importing_twice_changes_nothing(database, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/orders.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "shop/events.csv").write_text("tracking_id,date,status\n00345,2026-03-02,Sorted\n")
    (tmp_path / "shop/returns.txt").write_text("Give us your order id, and we help.")
    first, second = (importing.store(database, read(tmp_path / "shop")) for _ in range(2))
    for kind in ("orders", "parcels", "policies"):
        assert first[kind] == {"added": 1, "updated": 0, "unchanged": 0}
        assert second[kind] == {"added": 0, "updated": 0, "unchanged": 1}


def test_a_newer_export_updates_but_never_undoes_an_action(database, tmp_path):
    desk = own_desk(database)
    load(database, tmp_path, row(quantity=3), row(order="B-200", status="pending"))
    act(desk, "return", "A-100", "first", mug=1)
    act(desk, "cancellation", "B-200", "second")
    load(database, tmp_path, row(quantity=3, price="4.00"), row(order="B-200", status="shipped"))
    cancelled, returned = desk.orders("ann")
    assert cancelled.status == "cancelled"
    assert (returned.items[0].price, returned.items[0].kept) == (4, 2)


def test_an_older_export_cannot_reopen_an_order_unless_asked(database, tmp_path):
    load(database, tmp_path, row(status="returned"))
    assert load(database, tmp_path, row())["kept_closed"] == ["A-100"]
    assert load(database, tmp_path, row(), reopen=True)["orders"]["updated"] == 1


def test_statuses_that_differ_within_an_order(database, tmp_path):
    load(database, tmp_path, row(), row("Pot", "pending"), row("Lid", "returned"))
    (order,) = own_desk(database).orders("ann")
    assert (order.status, [item.kept for item in order.items]) == ("shipped", [1, 1, 0])
