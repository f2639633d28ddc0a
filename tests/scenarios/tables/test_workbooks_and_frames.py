import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from estimators import InputError
from scenarios.tables import read_table

COLUMNS = {"name": [], "family": [], "cost": []}
ROWS = [["name", "family", "cost"], ["a", "claims", 1.234], [7, "claims", 250000]]


@pytest.fixture
def save(tmp_path):
    def workbook(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if change:
            change(book)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return workbook


def test_a_later_sheet_below_a_title(save):
    body = [["Plan"], [], *([None, *row] for row in ROWS), [], [None, "Total", None, 250001.234]]
    table = read_table(save(Notes=[["name", "Dr X"]], Empty=[], Studies=body), COLUMNS)
    assert table.text("name") == ["a", "7"]
    assert table.numbers("cost").tolist() == [1.234, 250000]
    assert table.where(0).endswith("t.xlsx#Studies, row 4")


def test_like_sheets_need_a_choice(save):
    path = save(Old=ROWS, New=ROWS[:2])
    with pytest.raises(InputError, match="several sheets: Old, New"):
        read_table(path, COLUMNS)
    assert len(read_table(f"{path}#new", COLUMNS)) == 1
    with pytest.raises(InputError, match="Did you mean 'New'"):
        read_table(f"{path}#News", COLUMNS)
    path = save(lambda book: setattr(book["Old"], "sheet_state", "hidden"), New=ROWS[:2], Old=ROWS)
    assert len(read_table(path, COLUMNS)) == 1


def test_an_error_is_missing_but_not_blank(save):
    table = read_table(save(S=[*ROWS, ["b", None, "#DIV/0!"], ["c"]]), COLUMNS)
    assert np.isnan(table.numbers("cost")[2:]).all()
    assert table.blank("cost").tolist() == [False, False, False, True]


def test_a_formula_without_a_value_is_not_an_empty_cell(save):
    with pytest.raises(InputError, match=r"row 4: cost is '=2\*C3', a formula with no value"):
        read_table(save(S=[*ROWS, ["b", "x", "=2*C3"]]), COLUMNS).numbers("cost")
    assert len(read_table(save(S=[*ROWS, ["Total", None, "=SUM(C2:C3)"]]), COLUMNS)) == 2


def test_numbers_typed_as_text_do_not_change_stored_ones(save):
    table = read_table(save(S=[*ROWS, ["b", "x", "1.200,5"]]), COLUMNS)
    assert table.numbers("cost").tolist() == [1.234, 250000, 1200.5]


def test_a_merged_cell_counts_for_each_row(save):
    path = save(lambda book: book["S"].merge_cells("B2:B3"), S=ROWS)
    assert read_table(path, COLUMNS).text("family") == ["claims", "claims"]


def test_a_stray_cell_far_away_is_refused_but_formatting_is_not(save):
    with pytest.raises(InputError, match="reaches to row 1,000,000 and column 26"):
        read_table(save(lambda book: book["S"].cell(10**6, 26, "x"), S=ROWS), COLUMNS)
    path = save(lambda book: setattr(book["S"].cell(10**6, 26), "number_format", "0%"), S=ROWS)
    assert len(read_table(path, COLUMNS)) == 2


def test_an_open_document_spreadsheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(x)}</table:table-row>" for x in ("cost", "0,5"))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert read_table(tmp_path / "t.ods", COLUMNS).numbers("cost").tolist() == [0.5]


def test_a_damaged_workbook(save):
    path = save(S=ROWS)
    content = path.read_bytes()
    for damaged in (content[:-100], content[:2500] + bytes(40) + content[2540:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            read_table(path, COLUMNS)


DATA = {"name": ["a", None, "c"], "cost": [1.234, None, 3.0], "family": [2**60 + 1, 2**60, 1]}


@pytest.mark.parametrize(
    "frame",
    [
        DATA,
        [dict(zip(DATA, row, strict=True)) for row in zip(*DATA.values(), strict=True)],
        pd.DataFrame(DATA),
        pd.DataFrame(DATA).convert_dtypes(),
        pd.DataFrame(DATA).astype({"name": "category"}),
        pd.DataFrame(DATA).set_index("name"),
        pl.DataFrame(DATA),
    ],
)
def test_frames(frame):
    table = read_table(frame, COLUMNS)
    assert table.text("name") == ["a", "", "c"]
    assert table.text("family") == [str(n) for n in DATA["family"]]
    np.testing.assert_array_equal(table.numbers("cost"), [1.234, np.nan, 3])
    assert table.blank("cost").tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"name": ["a"], "cost": [1, 2]}, "differ in length"),
        ({"name": "a"}, "must be a list"),
        ({"cost": np.ones((2, 2))}, "one value a row"),
        ([1, 2], "not this list"),
        (None, "not this NoneType"),
    ],
)
def test_what_is_no_table(source, cause):
    with pytest.raises(InputError, match=cause):
        read_table(source, COLUMNS)


def test_no_frame_library_is_imported():
    script = (
        "import sys; from scenarios.tables import read_table; read_table({'a': [1]}, {});"
        "print({'pandas', 'polars', 'python_calamine', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("cell", "recalculate", "value"),
    [
        ('<c r="C2"><f>B2*2</f><v>0</v></c>', True, None),  # XlsxWriter
        ('<c r="C2" t="str"><f>B2*2</f></c>', False, None),  # openxlsx
        ('<c t="str" r="C2"><f>B2*2</f><v></v></c>', False, None),
        ('<c r="C2"><f>B2*2</f><v>0</v></c>', False, 0),
        ('<c r="C2"><f>B2*2</f><v>8</v></c>', True, 8),
        ('<c r="C2" t="str"><f>IF(B2,1,"")</f><v></v></c>', False, np.nan),
    ],
)
@pytest.mark.parametrize("request_", ['fullCalcOnLoad="1"', 'calcMode="manual" calcOnSave="0"'])
def test_a_stand_in_for_a_formulas_value_is_no_value(save, cell, recalculate, value, request_):
    path = save(S=ROWS)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet, book = "xl/worksheets/sheet1.xml", "xl/workbook.xml"
    parts[sheet] = re.sub(r'<c r="C2".*?</c>', cell, parts[sheet])
    flag = f"<calcPr {request_}/>" if recalculate else '<calcPr fullCalcOnLoad="0"/>'
    parts[book] = re.sub("<calcPr[^>]*>", flag, parts[book])
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    table = read_table(path, COLUMNS)
    if value is not None:
        np.testing.assert_equal(table.numbers("cost")[0], value)
        return
    for read in (table.numbers, table.text):
        with pytest.raises(InputError, match=r"row 2: cost is '=B2\*2', a formula with no value"):
            read("cost")
