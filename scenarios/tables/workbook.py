"""Spreadsheet files: XLSX, XLS, XLSB and ODS."""

import io
import zipfile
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

from . import limits
from .column import Column, as_text
from .files import check_bytes
from .headers import Grid, Header, Vocabulary


def read_workbook(content: bytes, name: str, sheet_name: str, vocabulary: Vocabulary) -> Grid:
    """The named sheet, or else the visible one whose header names the most known columns."""
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_bytes(name, sum(member.file_size for member in archive.infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet, header = _choose(book, name, sheet_name, vocabulary)
    except PasswordError:
        raise InputError(f"{name} is protected by a password. Save a copy without it.") from None
    except (CalamineError, zipfile.BadZipFile):
        raise InputError(f"{name} is damaged, or no workbook. Save it as XLSX or CSV.") from None

    source = name if len(book.sheet_names) == 1 else f"{name}#{sheet.name}"
    limits.check_size(source, sheet.height, sheet.width)
    rows = _rows(sheet)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        # A cell merged down several rows is shown as the value of each.
        if top > header.row and left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    body = [i for i in range(header.row + 1, len(rows)) if not _is_empty(rows[i])]
    columns = [
        Column.of_values([_shown(rows[i][j]) for i in body]) for j in range(len(rows[header.row]))
    ]
    headers = [as_text(_shown(cell)) for cell in rows[header.row]]
    return Grid(source, headers, columns, np.array(body, np.int64) + 1, None)


def _choose(
    book: CalamineWorkbook, name: str, sheet_name: str, vocabulary: Vocabulary
) -> tuple[CalamineSheet, Header]:
    if sheet_name and sheet_name not in book.sheet_names:
        hint = suggestion(sheet_name, book.sheet_names)
        raise InputError(f"{name} has no sheet '{sheet_name}'. {hint}")
    visible = [
        about.name
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    found = []
    for title in [sheet_name] if sheet_name else visible:
        try:
            sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        except MergedCellsNotSupported:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        if sheet.end is not None:
            head = [list(map(as_text, row)) for row in _rows(sheet, limits.HEADER_ROWS)]
            header = vocabulary.find_header(head)
            found.append(((header.known, sheet.end[0] > header.row), sheet, header))
    if not found:
        raise InputError(f"{name} is empty. It needs a header row and a row for each entry.")
    best, sheet, header = max(found, key=lambda item: item[0])
    tied = [other.name for rank, other, _ in found if rank == best]
    if len(tied) > 1 and header.known:
        raise InputError(
            f"{name} has such a table on several sheets: {', '.join(tied)}. "
            f"Name one, as in '{name}#{tied[0]}'."
        )
    return sheet, header


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[Any]]:
    # By default an error such as #DIV/0! would arrive as an empty cell.
    return sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)


def _is_empty(row: list[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def _shown(cell: Any) -> Any:
    return cell.value if isinstance(cell, CellError) else cell
