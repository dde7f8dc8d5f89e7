import io
import sys
import zipfile

import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from odf import opendocument, table, text

import absa
from absa import Aspect, InputError
from absa.data.examples import examples_of
from absa.data.tasks import TERM
from tests.absa.test_tables import EXPECTED, ROWS

SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"


def workbook(hidden=(), inline=False, **sheets):
    """With a table of strings, as Excel writes it, or `inline`, as some libraries do."""
    with xlsxwriter.Workbook(content := io.BytesIO(), {"constant_memory": inline}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            if title in hidden:
                sheet.hide()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def xls(rows):
    sheet = (book := xlwt.Workbook()).add_sheet("Data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save(content := io.BytesIO())
    return content.getvalue()


def ods(rows):
    sheet = table.Table(name="Data")
    for row in rows:
        sheet.addElement(cells := table.TableRow())
        for value in row:
            if value.startswith("="):
                cells.addElement(table.TableCell(formula="of:" + value))
            else:
                cells.addElement(cell := table.TableCell(valuetype="string"))
                cell.addElement(text.P(text=value))
    (book := opendocument.OpenDocumentSpreadsheet()).spreadsheet.addElement(sheet)
    book.write(content := io.BytesIO())
    return content.getvalue()


def edited(content, part, old, new):
    """With `old` replaced once in one part, or with no part named, everywhere and in names."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        assert not part or old in source.read(part).decode()
        with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as target:
            for name in source.namelist():
                xml = source.read(name).decode()
                if part:
                    target.writestr(name, xml.replace(old, new, 1) if name == part else xml)
                else:
                    target.writestr(name.replace(old, new), xml.replace(old, new))
    return result.getvalue()


@pytest.mark.parametrize("write", [xls, ods])
def test_other_kinds_of_workbook(reviews, write):
    assert absa.read(reviews(write([["Reviews"], *ROWS]))) == EXPECTED


@pytest.mark.parametrize("part", ["workbook.xml", "sharedStrings.xml", "sheet1.xml"])
def test_a_workbooks_parts_may_have_any_name(reviews, part):
    if part == "workbook.xml" and sys.version_info < (3, 11):
        pytest.skip("the calamine for Python 3.10 refuses it")
    assert absa.read(reviews(edited(workbook(Data=ROWS), None, part, "other.xml"))) == EXPECTED


@pytest.mark.parametrize("inline", [False, True])
def test_escaped_characters_are_restored(reviews, inline):
    content = workbook(inline=inline, Data=[["text"], ["xx"]])
    content = edited(content, None, ">xx<", ">_xD83D__xDE00_ a_x000D_\nb_x000D_c<")
    assert absa.read(reviews(content))[0].text == "😀 a\nb\nc"


def test_text_that_only_looks_like_an_escape_stays(reviews):
    assert absa.read(reviews(workbook(Data=[["text"], ["a _x263A_"]])))[0].text == "a _x263A_"


def test_the_sheet_with_the_reviews_is_found_under_its_title(reviews):
    rows = [["Reviews"], [], *([None, *row] for row in ROWS)]
    content = workbook(["Old"], Notes=[["See the next sheet"]], Old=ROWS[:2], Data=rows)
    assert absa.read(reviews(content)) == EXPECTED


def test_one_of_several_sheets_must_be_chosen(reviews):
    path = reviews(workbook(Train=ROWS[:2], Test=ROWS))
    assert absa.read(path, sheet="test") == EXPECTED
    with pytest.raises(InputError, match="sheets 'Train', 'Test'; choose one with --sheet"):
        absa.read(path)
    with pytest.raises(InputError, match="no sheet 'Dev'; it has 'Train', 'Test'"):
        absa.read(path, sheet="Dev")


@pytest.mark.parametrize("inline", [False, True])
def test_cells_of_every_kind(reviews, inline):
    rows = [
        ["id", "text", "from", "to", "label", "overlap"],
        [7, "Cold soup", 5, 9.0, -1, True],
        [8, "So good", None, None, None, False],
        [9, "a\r\nb_x0041_", 0, 1, "#N/A"],
    ]
    first, second, third = absa.read(reviews(workbook(inline=inline, Data=rows)))
    assert (first.id, first.text, first.overlapping) == ("7", "Cold soup", True)
    assert first.aspects == (Aspect(span=(5, 9), label="-1"),)
    assert (second.text, second.overlapping) == ("So good", False)
    assert (third.text, third.aspects) == ("a\nb_x0041_", (Aspect(span=(0, 1)),))


FORMULAS = [["text", "category", "label", "length"], ["Pie", "food", "good", "=LEN(A2)"]]


@pytest.mark.parametrize(
    "write",
    [
        ods,
        lambda rows: workbook(Data=rows),  # stores 0, and asks for a calculation on opening
        lambda rows: edited(calculated(workbook(Data=rows)), None, "</f><v>0</v>", "</f><v/>"),
        lambda rows: edited(calculated(workbook(Data=rows)), None, "</f><v>0</v>", "</f>"),
    ],
)
def test_a_formula_with_no_stored_value_is_refused_where_its_cell_is_used(reviews, write):
    assert absa.read(reviews(write(FORMULAS)))[0].aspects[0].label == "good"
    for role, row in (("text", ["=so good", "food", "good"]), ("label", ["Tea", "food", "=C2"])):
        with pytest.raises(InputError, match=f"row 3: the {role} is a formula with no stored"):
            absa.read(reviews(write([*FORMULAS, row])))


def calculated(content):
    return edited(content, "xl/workbook.xml", ' fullCalcOnLoad="1"', "")


def test_a_formula_gives_its_stored_value(reviews):
    content = calculated(workbook(Data=[FORMULAS[0], ["Pie", "food", "=1-1"]]))
    assert absa.read(reviews(content))[0].aspects[0].label == "0"
    blank = edited(content, SHEET, "><f>1-1</f><v>0</v>", ' t="str"><f>""</f><v></v>')
    assert absa.read(reviews(blank))[0].aspects[0].label is None


def test_styled_runs_are_joined_and_a_phonetic_guide_is_left_out(reviews):
    guide = (
        "<r><t>東</t></r><r><rPr><b/></rPr><t>京</t></r><rPh sb='0' eb='2'><t>トウキョウ</t></rPh>"
    )
    content = edited(workbook(Data=[["text"], ["x"]]), STRINGS, "<t>x</t>", guide)
    assert absa.read(reviews(content))[0].text == "東京"


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        (STRINGS, "<sst", '<!DOCTYPE s [<!ENTITY e "ha">]><sst', "entities are not expanded"),
        (SHEET, "<worksheet", '<!DOCTYPE s [<!ENTITY e "ha">]><worksheet', "entities are not"),
        ("xl/workbook.xml", "<workbook", '<!DOCTYPE s [<!ENTITY e "a">]><workbook', "entities"),
        (STRINGS, "Cold soup", "a" * 3_000_000, "row 3: the text is over the limit"),
        (STRINGS, "Cold soup", "a" * 20_000_000, "over the limit of 200 times its size"),
        (SHEET, "<v>4</v>", "<v>999</v>", "is damaged.*string index"),
        (SHEET, 'r="B2"', 'r="BBBBBBBB2"', "is damaged.*column number"),
        (SHEET, 'r="B2"', 'r="XFD5000"', "reaches column XFD and row 5,000, over the limit"),
        (SHEET, "</sheetData>", "", "is damaged.*sheetData"),
        (STRINGS, "category", "term", "sheet 'Data', row 2: the term 'room' is not in its text"),
    ],
    ids=range(10),
)
def test_a_bad_workbook_is_refused(reviews, part, old, new, message):
    with pytest.raises(InputError, match=message):
        absa.read(reviews(edited(workbook(Data=ROWS), part, old, new)))


def test_a_truncated_workbook_is_refused(reviews):
    with pytest.raises(InputError, match="truncated or damaged"):
        absa.read(reviews(workbook(Data=ROWS)[:-100]))


@given(st.lists(st.text("pn01", min_size=1), min_size=1, max_size=3), st.text("pn01", min_size=1))
def test_changing_a_label_never_changes_the_tokens(reviews, words, label):
    rows = [["text", "term", "label"], [" ".join(words), words[-1], label]]
    (sentence,) = absa.read(reviews(workbook(Data=rows)))
    (example,) = examples_of(sentence, sentence.aspects, TERM)
    assert [token.word for token in example.tokens] == words


@pytest.mark.parametrize("corner", [0, 2])
def test_a_cell_that_is_merged_downwards_serves_each_of_its_rows(reviews, corner):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for row, name in enumerate(["category", "food", "room", "staff"], corner):
            sheet.write(row, corner + 1, name)
        sheet.write(corner, corner, "text")
        sheet.merge_range(corner + 1, corner, corner + 2, corner, "Good pie, dim hall")
    (sentence,) = absa.read(reviews(content.getvalue()))
    assert [aspect.category for aspect in sentence.aspects] == ["food", "room"]
