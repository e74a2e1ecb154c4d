import csv
import io
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.errors import UsageError
from loopcap.files.amounts import parse_amounts
from loopcap.files.decoding import read_text
from loopcap.files.tables import read_rows

COLUMNS = {"item": ["product name"], "price": [], "note": []}


def rows(content):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return list(read_rows(stream, COLUMNS, ["item", "price"], "a.csv"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_any_encoding_and_line_ending(encoding, ending):
    text = "Café Größe\nPreis: 12 € für alle\n"
    assert read_text(io.BytesIO(text.replace("\n", ending).encode(encoding))) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Товар можно вернуть в течение тридцати дней после доставки.\n", "cp1251"),
        ("商品は配達から三十日以内であれば返品することができます。\n", "cp932"),
        ("Товар можно вернуть в течение тридцати дней после доставки.\n", "koi8-r"),
        ("Przesyłkę można zwrócić w ciągu trzydziestu dni od doręczenia.\n", "cp1250"),
        ("Ürünü teslimattan sonra otuz gün içinde değiştirebilirsiniz.\n", "cp1254"),
        ("plain\n" * 50_000 + "café\n", "cp1252"),
        ("plain\n" * 50_000 + "café\n", "utf-8"),
        ("\x1b[31mFAILED\x1b[0m café\n", "utf-8"),
    ],
    ids=["cyrillic", "japanese", "koi8", "polish", "turkish", "late", "late utf-8", "colours"],
)
def test_windows_code_pages(text, encoding):
    assert read_text(io.BytesIO(text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('item,price\nTea,"1,50"\n', 2),
        ("ITEM ; Price\nTea ; 1,50", 2),
        ("sep=|\nProduct_Name|price\nTea|1,50\n", 3),
        ("Prices, all shops, March\n\nprice\titem\t\n\t\t\n1,50\tTea\n\n", 5),
        ("item;price\nTea;1,50\nitem;price\n", 2),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content, line):
    assert rows(content) == [(line, ("Tea", "1,50", ""))]


def test_a_workbook_gives_every_sheet_that_has_the_columns():
    content = workbook(
        Notes=[["Read me"]],
        May=[["Export"], [], ["Item", "Price", "Note"], [1001.0, 1.234, datetime(2026, 5, 1)]],
        June=[["price", "item"], [2, "Tea"]],
    )
    found = rows(content)
    assert found == [(4, ("1001", "1.234", "2026-05-01")), (2, ("Tea", "2", ""))]
    assert str(parse_amounts([found[0][1][1]])[0]) == "1.234"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a.csv is empty"),
        ("item,cost\nTea,1\n", "no column price. Its headings read: item, cost"),
        ("item,price\nTea,1,50\n", "line 2 has 3 cells under 2 headings"),
        ('item,price\nTea,1\n"Cup,2\nPot,3\n', "line 3: a quote is never closed"),
        ("item,price,Price\nTea,1,2\n", "two columns named 'price'"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0", "Save it as XLSX"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_names_the_cause(content, message):
    with pytest.raises(UsageError, match=message):
        rows(content)


def test_limits():
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 20 * 1024**2)
    with pytest.raises(UsageError, match="unpacks to 20 MB"):
        rows(bomb.getvalue())
    with pytest.raises(UsageError, match="over the limit of 1 MB"):
        read_text(io.BytesIO(b"x" * (1024**2 + 1)), max_bytes=1024**2)


cell = st.text('ab1é,;|" \n', min_size=1).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cell, cell, cell), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_what_a_spreadsheet_writes_is_read_back(table, delimiter):
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows([COLUMNS, *table])
    assert [cells for _, cells in rows(saved.getvalue())] == table


@given(st.binary())
def test_any_bytes_give_rows_or_a_usage_error(tail):
    try:
        assert all(len(cells) == 3 for _, cells in rows(b"item,price\n" + tail))
    except UsageError as error:
        assert "a.csv" in str(error)
