"""Files are read as a person sees them."""

import io
import zipfile
from datetime import date, timedelta

import docx
import openpyxl
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from pypdf.generic import NameObject, NumberObject, RectangleObject, TextStringObject

from loopcap.agents import Retriever
from loopcap.agents.docs import retriever as retrieving
from loopcap.agents.docs.figures import cell_figure
from loopcap.agents.docs.readers import read_file
from loopcap.files.formats import shown
from tests.docs.test_readers import read_string, write_pdf


def texts(path):
    return [passage.text for passage in read_file(path, path.name)]


def read(name, text):
    return [passage.text for passage in read_string(name, text)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.html", "<p>The fee is <del>$80</del> <ins>$65</ins>.</p>"),
        ("a.html", "The fee is $<s>80</s>65."),
        ("a.html", 'The fee is <b style="text-decoration: line-through">$80</b> $65.'),
        (
            "a.html",
            "<style>.c2{text-decoration:line-through}</style>The fee is <i class=c2>8</i>$65.",
        ),
        ("a.html", 'The fee is <i hidden>1</i><i style="display: none">2</i><!-- 3 -->$65.'),
        ("a.html", "<body></body></html>The fee is $65."),
        ("a.md", "The fee is ~~$80~~ $65."),
        ("a.md", "The fee is <del>$80</del> $65."),
    ],
)
def test_struck_and_hidden_text_is_left_out(name, text):
    assert read(name, text) == ["The fee is $65."]


@pytest.mark.parametrize(
    ("name", "text", "seen"),
    [
        ("a.html", "We are 64<sup><a href=#n>2</a></sup> now", "We are 64 [2] now"),
        ("a.html", "40 m<sup>2</sup> on the 3<sup>rd</sup>", "40 m² on the 3rd"),
        ("a.md", "We are 64<sup>2</sup> and 7[^3] now", "We are 64 [2] and 7 [3] now"),
        ("a.html", "Sum: <input value=347> <input type=checkbox checked> paid", "Sum: 347 ☒ paid"),
    ],
)
def test_marks_and_fields(name, text, seen):
    assert read(name, text) == [seen]


def test_a_note_mark_is_no_part_of_a_figure():
    assert [cell_figure(cell).value for cell in ("64 [2]", "64²", "64†")] == ["64"] * 3


def test_html_merged_cells_and_a_table_in_a_cell():
    page = """<table><tr><th>Depot<th>Goods<th>Crates
<tr><td rowspan=2>Hull<td>Apples<td rowspan=2>70
<tr><td>Pears
<tr><td>Ayr<td><table><tr><td>Kind<td>Boxes<tr><td>Plums<td>4</table><td>9
</table>"""
    assert [(p.line, p.heading, p.text) for p in read_string("a.html", page)] == [
        (2, "", "Hull (Depot) | Goods: Apples; Crates: 70"),
        (3, "", "Hull (Depot) | Goods: Pears; Crates: 70"),
        (4, "", "Ayr (Depot) | Crates: 9"),
        (4, "Ayr", "Plums (Kind) | Boxes: 4"),
    ]


def test_html_that_is_cut_short_says_so():
    assert "only in part" in Retriever().add("a.html", "<div>x" * 3000).warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "Item     2022   2023   2024\nJugs      100    110    120\nBowls            210    220",
        "Item\t2022\t2023\t2024\nJugs\t100\t110\t120\nBowls\t\t210\t220",
    ],
)
def test_a_gap_in_a_text_table_stays_a_gap(text):
    assert read("a.txt", text)[-1] == "Bowls (Item) | 2023: 210; 2024: 220"


FIRST = "Product,Units,Revenue\nKayak,12,8400\nPaddle,40,1600\n"


@pytest.mark.parametrize(
    ("text", "last"),
    [
        (FIRST + "\nClient,Orders,Debt\nTenby,5,700", "Tenby (Client) | Orders: 5; Debt: 700"),
        (FIRST + ",,\nDebts,,\n,,\nClient,Debt,\nTenby,7,", "Tenby (Debts, Client) | Debt: 7"),
        (FIRST + "\nClient,2023,2024\nTenby,5,7", "Tenby (Client) | 2023: 5; 2024: 7"),
        (FIRST + "\nOar,n/a,n/a\nSail,2,90", "Sail (Product) | Units: 2; Revenue: 90"),
        (FIRST + "\nOar,1200,1900\nSail,2,90", "Sail (Product) | Units: 2; Revenue: 90"),
        ("Name,City\nAda,Bath\n\nBo,York\nCy,Hull", "Cy (Name) | City: Hull"),
        ("Name,Size\nAda,M\nBo,L", "Bo (Name) | Size: L"),
        ("Item,Units,,Client,Debt\nOar,1,,Tenby,7\nSail,2,,,", "Tenby (Client) | Debt: 7"),
    ],
)
def test_each_table_of_a_sheet_keeps_its_own_headings(tmp_path, text, last):
    (tmp_path / "a.csv").write_text(text)
    assert texts(tmp_path / "a.csv")[-1] == last


@pytest.mark.parametrize(
    ("value", "code", "seen"),
    [
        (0.065, "0.00%", "6.5%"),
        (-0.12345, "0%;[Red](0%)", "-12.345%"),
        (6.5, '0.0"%"', "6.5%"),
        (1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$1234.5"),
        (1200, "#,##0.00\\ [$€-407]", "1200 €"),
        (1234567, "#,##0,", "1234.567"),
        (2500000, '[>=1000000]0.0,,"M";[>=1000]0,"k";0', "2.5M"),
        (950, '[>=1000000]0.0,,"M";[>=1000]0,"k";0', "950"),
        (501, "00000", "00501"),
        (12, '0" kg"', "12 kg"),
        (0.5, "# ?/?", "0.5"),
        (date(2026, 3, 1), "mmm-yy", "Mar 2026"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05:00"),
    ],
)
def test_number_formats(value, code, seen):
    assert shown(value, code) == seen


@given(st.text('0#,.;%"\\[]$<>=_*E+ a1', max_size=12), st.integers(-999, 999))
def test_any_format_keeps_the_digits(code, value):
    assert str(abs(value)).strip("0") in shown(value, code).replace(".", "")


def test_xlsx_merges_strikes_and_what_cannot_be_read(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    rows = [["Stock"], ["Depot", "Goods", "Share"], ["Hull", "Figs", 0.4], [None, "Pears", 0.6]]
    for row in [*rows, ["Ayr", "Figs", 7], ["Rye", "Figs", "=1+1"]]:
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    sheet["C4"].number_format = "0%"
    sheet["C5"].font = Font(strike=True)
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert texts(tmp_path / "a.xlsx")[1:] == [
        "Hull (Stock, Depot) | Goods: Pears; Share: 60%",
        "Ayr (Stock, Depot) | Goods: Figs",
        "Rye (Stock, Depot) | Goods: Figs; Share: #UNSAVED",
    ]
    formulas, hidden = Retriever(tmp_path / "a.xlsx").warnings
    assert "no saved result (C6)" in formulas
    assert "hidden sheet 'Old'" in hidden


def test_xlsx_marks_and_strikes_within_a_cell(tmp_path):
    book = openpyxl.Workbook()
    staff = CellRichText("64", TextBlock(InlineFont(vertAlign="superscript"), "2"))
    fee = CellRichText(TextBlock(InlineFont(strike=True), "80"), "65")
    for row in [["Site", "Staff", "Fee", "Since"], [], ["Quay", staff, fee, date(2026, 3, 1)]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (row,) = read_file(tmp_path / "a.xlsx", "a.xlsx")
    assert (row.line, row.text) == (3, "Quay (Site) | Staff: 64 [2]; Fee: 65; Since: 2026-03-01")


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def cell(content, style=""):
    content = content if content.startswith("<") else run(content)
    return f"<w:tc><w:tcPr>{style}</w:tcPr><w:p>{content}</w:p></w:tc>"


def table(*rows):
    return "<w:tbl>" + "".join(f"<w:tr>{''.join(row)}</w:tr>" for row in rows) + "</w:tbl>"


def write_docx(path, body):
    document = docx.Document()
    document.element.body[:0] = list(parse_xml(f"<w:body {nsdecls('w')}>{body}</w:body>"))
    document.save(path)
    return path


def test_docx_tables(tmp_path):
    control = f"<w:sdt><w:sdtContent>{cell('410')}</w:sdtContent></w:sdt>"
    marked = cell(run("64") + run("2", '<w:vertAlign w:val="superscript"/>'))
    inner = table(
        ['<w:trPr><w:gridBefore w:val="1"/></w:trPr>', cell("2023"), cell("2024")],
        [cell("Post", '<w:vMerge w:val="restart"/>'), control, cell("655")],
        ['<w:bookmarkStart w:id="1" w:name="a"/>', cell("", "<w:vMerge/>"), marked, cell("9")],
    )
    path = write_docx(tmp_path / "a.docx", "<w:p/>" + table([f"<w:tc><w:p/>{inner}</w:tc>"]))
    assert [(p.paragraph, p.text) for p in read_file(path, "a.docx")] == [
        (2, "Post | 2023: 410; 2024: 655"),
        (2, "Post | 2023: 64 [2]; 2024: 9"),
    ]


def test_docx_shows_what_word_shows(tmp_path):
    prompt = f"<w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Type 5')}</w:sdtContent>"
    runs = [
        run("The fee is "),
        *(run("80", f"<w:{style}/>") for style in ("strike", "dstrike", "vanish")),
        f"<w:del>{run('70')}</w:del><w:ins>{run('$')}</w:ins><w:sdt>{prompt}</w:sdt>",
        f'<w:fldSimple w:instr="=A1">{run("65")}</w:fldSimple>',
    ]
    path = write_docx(tmp_path / "a.docx", f"<w:p>{''.join(runs)}</w:p><w:p><w:object/></w:p>")
    document = docx.Document(path)
    document.sections[0].footer.paragraphs[0].text = "Valid until 2027"
    document.add_heading("Terms", 0)
    document.add_paragraph("Pay first.", "List Bullet")
    document.add_paragraph("Then sail.", "List Bullet")
    document.save(path)
    assert [(p.paragraph, p.heading, p.text) for p in read_file(path, "a.docx")] == [
        (1, "", "The fee is $65"),
        (4, "Terms", "Pay first."),
        (5, "Terms", "Then sail."),
        (1, "Header or footer", "Valid until 2027"),
    ]
    assert "1 embedded object" in Retriever(path).warnings[0]


def test_docx_footnotes_are_read(tmp_path):
    mark = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    path = write_docx(tmp_path / "a.docx", f"<w:p>{run('We are 64')}{mark}</w:p>")
    note = f'<w:footnote w:id="2"><w:p>{run("Of whom 9 are seasonal.")}</w:p></w:footnote>'
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("word/footnotes.xml", f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>")
    assert texts(path) == ["We are 64 [1]", "Of whom 9 are seasonal."]


def drawn(rows, top=700):
    return [
        (50 + 100 * x, top - 20 * y, text)
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
        if text
    ]


def test_pdf_gaps_stay_gaps_and_a_table_goes_on_overleaf(tmp_path):
    first = drawn([["", "2022", "2023", "2024"], ["Jugs", "", "11", "12"], ["Cups", "7", "", "9"]])
    write_pdf(tmp_path / "a.pdf", [first, drawn([["Pots", "1", "", "3"], ["Pans", "4", "5", "6"]])])
    assert [(p.page, p.text) for p in read_file(tmp_path / "a.pdf", "a.pdf")] == [
        (1, "Jugs | 2023: 11; 2024: 12"),
        (1, "Cups | 2022: 7; 2024: 9"),
        (2, "Pots | 2022: 1; 2024: 3"),
        (2, "Pans | 2022: 4; 2023: 5; 2024: 6"),
    ]


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        (
            [["Item", "2023", "2024"], ["Cups", "1", "2"], ["Pots", "3", ""]],
            "Pots (Item) | 2023: 3",
        ),
        ([["Item", "Old", "New"], ["Cups", "", "2"], ["Pots", "3", ""]], "Pots (Item) | Old: 3"),
        ([["Item", "Cost"], ["Cups", "1200"], ["Pots", "1500"]], "Pots (Item) | Cost: 1500"),
        (
            [["Item", "2023", "2024"], ["Cups", "1200", "1300"], ["Pots", "", "1500"]],
            "Pots (Item) | 2024: 1500",
        ),
        (
            [["Item", "Cost", "By"], ["Cups", "1", "Ada"], ["Big:"], ["Pots", "3", "Bo"]],
            "Pots (Item, Big) | Cost: 3; By: Bo",
        ),
        (
            [["Item", "A", "B"], ["Cups", "1", "2"], ["Site", "C", "D"], ["Quay", "", "4"]],
            "Quay (Site) | D: 4",
        ),
    ],
)
@pytest.mark.parametrize("shift", [0, 40], ids=["under the headings", "flush right"])
def test_pdf_columns(tmp_path, rows, last, shift):
    words = [(x + shift * (x > 50 and y < 700), y, text) for x, y, text in drawn(rows)]
    write_pdf(tmp_path / "a.pdf", [words])
    assert texts(tmp_path / "a.pdf")[-1] == last


def test_pdf_rules_show_merged_cells(tmp_path):
    rows = [["Depot", "Goods", "Buyer"], ["Hull", "Figs", "Ada"], ["", "Pears", "Bo"]]
    boxes = [f"{45 + 100 * x} {695 - 20 * y} 100 20 re S" for x in (1, 2) for y in range(3)]
    write_pdf(tmp_path / "a.pdf", [[*drawn(rows), *boxes, "45 695 100 20 re 45 655 100 40 re S"]])
    assert texts(tmp_path / "a.pdf")[-1] == "Hull (Depot) | Goods: Pears; Buyer: Bo"


def test_pdf_note_marks_strikes_and_underlines(tmp_path):
    marked = "BT /F 12 Tf 50 700 Td (We are 64) Tj /F 8 Tf 4 Ts (2) Tj 0 Ts ET"
    fee = [(50, 600, "The fee is"), (110, 600, "$80"), (140, 600, "$65")]
    write_pdf(tmp_path / "a.pdf", [[marked, *fee, "109 604 m 132 604 l 139 598 m 162 598 l S"]])
    assert texts(tmp_path / "a.pdf") == ["We are 64 [2]", "The fee is $65"]


def test_pdf_form_values_stand_by_their_labels(tmp_path):
    write_pdf(
        tmp_path / "a.pdf", [[(50, 700, "Amount:"), (70, 680, "Urgent"), (50, 660, "Nights")]]
    )
    writer = pypdf.PdfWriter(clone_from=io.BytesIO((tmp_path / "a.pdf").read_bytes()))
    for box, kind, name, value, flags in [
        ((160, 696, 260, 712), "/Tx", "Text1", TextStringObject("347"), 4),
        ((50, 678, 62, 690), "/Btn", "Box1", NameObject("/Yes"), 4),
        ((50, 638, 150, 654), "/Tx", "Text2", TextStringObject("3"), 4),
        ((300, 100, 400, 116), "/Ch", "Town", TextStringObject("Łódź"), 4),
        ((300, 200, 400, 216), "/Tx", "Hidden", TextStringObject("99"), 2),
    ]:
        entries = {"/Subtype": NameObject("/Widget"), "/FT": NameObject(kind), "/V": value}
        entries |= {"/T": TextStringObject(name), "/F": NumberObject(flags)}
        entries |= {"/Rect": RectangleObject(box)}
        writer.add_annotation(0, {NameObject(key): entry for key, entry in entries.items()})
    writer.write(tmp_path / "a.pdf")
    assert texts(tmp_path / "a.pdf") == ["Amount: 347\n☒ Urgent\nNights 3", "Town: Łódź"]


def test_a_scanned_page_is_named_each_time_until_it_is_replaced(tmp_path):
    scan = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q"
    write_pdf(tmp_path / "a.pdf", [[(50, 700, "Cover")], [scan], [scan], []])
    for _ in range(2):
        (warning,) = Retriever(tmp_path).warnings
        assert warning.startswith("a.pdf: pages 2-3 have no text")
    write_pdf(tmp_path / "a.pdf", [[(50, 700, "Cover")]])
    assert Retriever(tmp_path).warnings == []


def test_an_index_of_the_first_release_is_not_served(tmp_path, monkeypatch):
    (tmp_path / "a.md").write_text("The fee is ~~$80~~ $65.")
    with monkeypatch.context() as old:
        old.setattr(retrieving, "VERSION", 1)
        old.setattr(retrieving, "file_parts", lambda _, name: read_string(name, "The fee is $80."))
        assert Retriever(tmp_path).search("fee", semantic=False)[0].text == "The fee is $80."
    assert Retriever(tmp_path).search("fee", semantic=False)[0].text == "The fee is $65."
