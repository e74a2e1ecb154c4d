import docx
import openpyxl
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from loopcap.agents.docs.passages import MAX_CHARACTERS, Passage
from loopcap.agents.docs.readers import read_file, text_parts
from loopcap.errors import UsageError

ROWS = [["Item", "2023", "2024"], ["Tea", "1,200", "1,500"], ["Coffee", "900", "(30)"]]
COFFEE = "Coffee (Item) | 2023: 900; 2024: (30)"


def read_string(name, text):
    return [part for part in text_parts(name, text) if isinstance(part, Passage)]


def read(path):
    return {passage.text: passage for passage in read_file(path, path.name)}


def write_pdf(path, pages, password=None):
    """Each page is a list of (x, y, text), or of PDF operators."""
    writer = pypdf.PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(k): NameObject(v) for k, v in font.items()})
    for pieces in pages:
        page = writer.add_blank_page(600, 800)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        stream = DecodedStreamObject()
        shown = (
            p if isinstance(p, str) else "BT /F 12 Tf {} {} Td ({}) Tj ET".format(*p)
            for p in pieces
        )
        stream.set_data("\n".join(shown).encode())
        page.replace_contents(stream)
    if password:
        writer.encrypt(password)
    writer.write(path)


def test_markdown_keeps_lines_and_headings():
    text = (
        "# Cafe\n\n## Hours\n\nOpen **daily**, see [the map](x.html).\n\n| Item | 2023 | 2024 |\n"
    )
    prose, row = read_string("a.md", text + "|-|-|-|\n| Coffee | 900 | (30) |")
    assert (prose.text, prose.source) == ("Open daily, see the map.", "a.md:5")
    assert (row.text, row.line, row.heading) == (COFFEE, 9, "Cafe > Hours")


def test_headings_span_columns_and_may_change_in_mid_table():
    table = """| | North | | South | |
|-|-|-|-|-|
| | 2023 | 2024 | 2023 | 2024 |
| Tea | 1 | 2 | 3 | 4 |
| | A | B | C | D |
| Jam | 5 | 6 | 7 | 8 |"""
    assert [passage.text for passage in read_string("a.md", table)] == [
        "Tea | North 2023: 1; North 2024: 2; South 2023: 3; South 2024: 4",
        "Jam | A: 5; B: 6; C: 7; D: 8",
    ]


def test_html_drops_scripts_and_reads_spans_and_unclosed_cells():
    page = """<title>Cafe</title><script>var secret = 1</script>
<h2>Sales</h2>
<p>Fish &amp; <b>chips</b>
<table><tr><th rowspan=2>Item<th colspan=2>Sold
<tr><th>2023<th>2024
<tr><td>Coffee<td>900<td>(30)</table>Closed on Sundays."""
    assert [(p.line, p.heading, p.text) for p in read_string("a.html", page)] == [
        (3, "Cafe > Sales", "Fish & chips"),
        (6, "Cafe > Sales", "Coffee (Item) | Sold 2023: 900; Sold 2024: (30)"),
        (6, "Cafe > Sales", "Closed on Sundays."),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        b"Item,2023,2024\nTea,1200.50,7\n",
        "Item\t2023\t2024\r\nTea\t1200.50\t7\r\n".encode("utf-16"),
        b"\xef\xbb\xbfsep=;\nItem;2023;2024\n;;\nTea;1.200,50;7\n",
        b",Item,2023,2024,\n,Tea,1200.50,7,\n",
        b"Sales report\nMade on,2024-05-01\n\nItem,2023,2024\nTea,1200.50,7\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, saved):
    (tmp_path / "a.csv").write_bytes(saved)
    (row,) = read_file(tmp_path / "a.csv", "a.csv")
    assert (row.row, row.cells) == ("Tea", (("2023", "1200.50"), ("2024", "7")))


def test_a_table_of_words_has_one_row_of_headings():
    rows = read_string("a.md", "Name | City\n-|-\nAda | London\nGrace | New York")
    assert [row.text for row in rows] == [
        "Ada (Name) | City: London",
        "Grace (Name) | City: New York",
    ]


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx")[COFFEE].line == 3


def test_docx(tmp_path):
    document = docx.Document()
    document.add_heading("Cafe")
    document.add_paragraph("It opened in 1999.")
    table = document.add_table(3, 3)
    for row, values in zip(table.rows, ROWS, strict=True):
        for cell, value in zip(row.cells, values, strict=True):
            cell.text = value
    document.save(tmp_path / "a.docx")
    passages = read(tmp_path / "a.docx")
    assert passages["It opened in 1999."].source == "a.docx, paragraph 2"
    assert passages[COFFEE].heading == "Cafe"


def test_pdf_cites_pages_and_finds_tables(tmp_path):
    table = [
        (50 + 150 * x, 700 - 16 * y, c) for y, row in enumerate(ROWS) for x, c in enumerate(row)
    ]
    write_pdf(tmp_path / "a.pdf", [[(50, 700, "It opened in 1999.")], table])
    passages = read(tmp_path / "a.pdf")
    assert passages["It opened in 1999."].source == "a.pdf, page 1"
    assert passages[COFFEE].page == 2


@pytest.mark.parametrize(
    ("pages", "password", "cure"), [([[]], None, "OCR"), ([[(9, 9, "Hi")]], "key", "password")]
)
def test_a_pdf_with_nothing_to_read_says_why(tmp_path, pages, password, cure):
    write_pdf(tmp_path / "a.pdf", pages, password)
    with pytest.raises(UsageError, match=cure):
        read(tmp_path / "a.pdf")


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.xlsx", "a.csv", "a.txt", "a.doc"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04" + bytes(range(256)))
    with pytest.raises(UsageError, match=name):
        read(tmp_path / name)


def test_a_long_paragraph_is_cut_between_sentences_and_keeps_its_lines():
    lines = [f"Sentence {n} stands on its own line." for n in range(1, 200)]
    passages = read_string("a.txt", "\n".join(lines))
    assert [line for passage in passages for line in passage.text.split("\n")] == lines
    assert all(passage.text.startswith(f"Sentence {passage.line} ") for passage in passages)
    assert max(len(passage.text) for passage in passages) <= MAX_CHARACTERS


PIECES = [
    *[
        "|",
        "| a ",
        "| 1,5 ",
        "| 2020 ",
        "\n",
        "\n\n",
        "\n|-|-|\n",
        "# ",
        "   ",
        "7",
        "x",
        "```",
        "\0",
    ],
    *["<table>", "</table>", "<tr>", "<td>", "<td rowspan=2>", "<th colspan=3>", "<h1>", "</h1>"],
]


@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from([".md", ".html", ".txt"]))
def test_any_markup_gives_passages_on_real_lines(pieces, suffix):
    text = "".join(pieces)
    for passage in read_string(f"a{suffix}", text):
        assert passage.text.strip()
        assert 1 <= passage.line <= text.count("\n") + 1
