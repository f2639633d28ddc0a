"""Spreadsheet files: XLSX, XLS and ODS."""

import io
import zipfile
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from estimators.errors import InputError, suggestion
from scenarios.tables import limits
from scenarios.tables.column import PackedColumn, as_text
from scenarios.tables.files import check_bytes
from scenarios.tables.formats import xlsx
from scenarios.tables.headers import HeaderRow, RawTable, Vocabulary


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    header: HeaderRow
    formulas: dict[tuple[int, int], str]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]

    @property
    def rank(self) -> tuple[int, bool]:
        return self.header.known, self.cells.total_height > self.header.row


def read_workbook(content: bytes, name: str, title: str, vocabulary: Vocabulary) -> RawTable:
    """Read the sheet of this title, or else the visible one that names the most known columns."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            check_bytes(name, sum(member.file_size for member in archive.infolist()))
            if xlsx.has_bare_ods_formula(archive):
                raise InputError(
                    f"{name} has a formula with no value. Open it in a spreadsheet and save it."
                )
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            _load(book, archive, name, candidate, vocabulary)
            for candidate in _titles(book, name, title)
        ]
    except PasswordError:
        raise InputError(f"{name} is protected by a password. Save a copy without it.") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error, UnicodeError, RuntimeError, EOFError):
        raise InputError(f"{name} is damaged, or no workbook. Save it as XLSX or CSV.") from None

    if not (sheets := [sheet for sheet in sheets if sheet.header.filled]):
        raise InputError(f"{name} is empty. It needs a header row and a row for each entry.")
    best = max(sheets, key=lambda sheet: sheet.rank)
    tied = [sheet.cells.name for sheet in sheets if sheet.rank == best.rank]
    if len(tied) > 1 and best.header.known:
        raise InputError(
            f"{name} has such a table on several sheets: {', '.join(tied)}. "
            f"Name one, as in '{name}#{tied[0]}'."
        )
    return _raw_table(best, name if len(book.sheet_names) == 1 else f"{name}#{best.cells.name}")


def _titles(book: CalamineWorkbook, name: str, title: str) -> list[str]:
    if not title:
        return [
            about.name
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        ]
    if found := [known for known in book.sheet_names if known.casefold() == title.casefold()]:
        return found
    raise InputError(f"{name} has no sheet '{title}'. {suggestion(title, book.sheet_names)}")


def _load(
    book: CalamineWorkbook,
    archive: zipfile.ZipFile | None,
    name: str,
    title: str,
    vocabulary: Vocabulary,
) -> _Sheet:
    xml = xlsx.sheet_xml(archive, title) if archive else b""
    _check_reach(name, title, *xlsx.reach(xml))
    formulas = xlsx.uncalculated(archive, xml) if archive else {}
    del xml
    try:
        cells = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = cells.merged_cell_ranges
    except MergedCellsNotSupported:
        cells, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    _check_reach(name, title, cells.total_height + 1, cells.total_width + 1)
    head = [list(map(as_text, row)) for row in _rows(cells, limits.HEADER_ROWS)]
    return _Sheet(cells, vocabulary.find_header(head), formulas, merged)


def _check_reach(name: str, title: str, rows: int, columns: int) -> None:
    if rows * columns > limits.MAX_SHEET_CELLS:
        raise InputError(
            f"{name}#{title} reaches to row {rows:,} and column {columns:,}, past the limit of "
            f"{limits.MAX_SHEET_CELLS:,} cells a sheet. Delete stray cells, or save it as CSV."
        )


def _rows(cells: CalamineSheet, count: int | None = None) -> list[list[Any]]:
    # By default an error such as #DIV/0! would arrive as an empty cell, and become a default.
    rows = cells.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
    return [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        if CellError in map(type, row)
        else row
        for row in rows
    ]


def _raw_table(sheet: _Sheet, source: str) -> RawTable:
    rows, top = _rows(sheet.cells), sheet.header.row
    height, width = len(rows), len(rows[top])
    limits.check_size(source, height, width)
    for (row, column), formula in sheet.formulas.items():
        if top < row < height and column < width:
            rows[row][column] = formula
    for (first, column), (last, _) in sheet.merged:
        # A cell merged down several rows is shown as the value of each.
        if first < height and column < width:
            for row in range(first + 1, min(last + 1, height if first > top else top + 1)):
                rows[row][column] = rows[first][column]
    body = [row for row in range(top + 1, height) if not all(map(_is_blank, rows[row]))]
    columns = [PackedColumn.of_values([rows[row][j] for row in body]) for j in range(width)]
    for j in {column for _, column in sheet.formulas if column < width}:
        formulas = np.array([(row, j) in sheet.formulas for row in body], bool)
        columns[j] = replace(columns[j], formulas=formulas)
    headers, lines = list(map(as_text, rows[top])), np.array(body, np.int64) + 1
    caption = " ".join(as_text(cell) for row in rows[:top] for cell in row if cell)
    return RawTable(source, headers, columns, lines, None, caption=caption)


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()
