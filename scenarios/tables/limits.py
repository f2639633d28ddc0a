"""The sizes past which a file is refused, before it can exhaust time or memory."""

from estimators.errors import InputError

MAX_BYTES = 500_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
# A workbook is held whole while it is read, at many times the memory of a text file's cell.
MAX_SHEET_CELLS = 10_000_000
# The same holds for a file of Stata, SPSS, SAS, Parquet or R.
MAX_DATA_CELLS = 20_000_000
# R's files are parsed in Python, at about 500 bytes of memory for each cell of text.
MAX_R_BYTES = 200_000_000
MAX_R_TEXTS = 2_000_000
# The files in a folder or archive, and the depth of archives inside archives.
MAX_MEMBERS = 20_000
MAX_NESTING = 3
# How far down the header may stand.
HEADER_ROWS = 100


def check_size(source: str, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    """Refuse a table that has grown past a limit."""
    for size, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (max(cells, rows * columns), MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(
                f"{source} has more than {limit:,} {what}, which is the limit. "
                "Keep only the rows and columns that you need."
            )
