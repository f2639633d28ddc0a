"""Tables as CSV or XLSX, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

from estimators.errors import InputError
from planner.report.plain import builtin
from planner.report.text import lines

MAX_SHEET_ROWS = 1_048_575
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMERAL = re.compile(r"[+-]?[\d,]*\.?\d+([eE][+-]?\d+)?%?")

Cells = Iterable[Iterable[object]]


def csv_bytes(header: Sequence[str], rows: Cells) -> bytes:
    """Return CSV in which text that a spreadsheet would run as a formula starts with an apostrophe.

    Numbers keep every digit. None, NaN and infinities are empty cells.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_csv_cell, header))
    writer.writerows(map(_csv_cell, row) for row in rows)
    text = buffer.getvalue()
    # Excel reads accents as UTF-8 only after a byte order mark.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def xlsx_bytes(header: Sequence[str], rows: Cells, notes: Mapping[str, str] | None = None) -> bytes:
    """Return a workbook of one sheet. `notes` holds the comments of some of its headers."""
    import xlsxwriter

    buffer = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(buffer, options) as book:
        sheet = book.add_worksheet()
        # The option above does not cover text such as {=A1}.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.write_row(0, 0, list(map(_cell, header)), book.add_format({"bold": True}))
        for number, row in enumerate(rows, start=1):
            if number > MAX_SHEET_ROWS:
                raise InputError(f"A sheet holds {MAX_SHEET_ROWS:,} rows. Save this as .csv.")
            sheet.write_row(number, 0, list(map(_cell, row)))
        for title, note in (notes or {}).items():
            sheet.write_comment(0, header.index(title), note, {"x_scale": 2})
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    return buffer.getvalue()


def _cell(value: object) -> object:
    """Return a number, a text with its control characters spelt out, or None for an empty cell."""
    value = builtin(value)
    if value is None or isinstance(value, int | float):
        return value
    return "\n".join(lines(str(value))) or None


def _csv_cell(value: object) -> object:
    cell = _cell(value)
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMERAL.fullmatch(cell):
        return f"'{cell}"
    return cell
