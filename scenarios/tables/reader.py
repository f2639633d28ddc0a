"""From any source to a table."""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from scenarios.tables.asides import find_asides
from scenarios.tables.delimited import read_delimited
from scenarios.tables.files import PathLike, decode, read_bytes
from scenarios.tables.frames import read_frame
from scenarios.tables.headers import Grid, Vocabulary
from scenarios.tables.table import Table

# XLSX, XLSB and ODS files are zip archives; XLS files are compound documents.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


TableSource = PathLike | Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def read_table(
    source: TableSource,
    columns: Mapping[str, Sequence[str]],
    *,
    wanted: Sequence[str] = (),
    entries: Container[str] = (),
) -> Table:
    """Read a table.

    Parameters
    ----------
    source
        A path, a pandas or polars frame, a mapping of columns, or a sequence of dicts.
        ``book.xlsx#Pilot`` names one sheet.
    columns
        Each canonical name with its other spellings, the likeliest first. Where they appear
        decides the sheet, the separator and the header row. Case, spaces and punctuation
        are ignored.
    wanted
        Columns that the user named, which must be there.
    entries
        Values of the column `name` whose rows are never taken for totals or notes.
    """
    vocabulary = Vocabulary(columns, wanted)
    if isinstance(source, str | os.PathLike):
        grid = _read_file(os.fspath(source), vocabulary)
    else:
        grid = read_frame(source)
    asides = find_asides(grid)
    if asides and entries:
        names = Table(grid, vocabulary, []).text("name")
        asides = {row: reason for row, reason in asides.items() if names[row] not in entries}
    skipped = [(int(grid.lines[row]), reason) for row, reason in sorted(asides.items())]
    if asides:
        keep = np.ones(len(grid.lines), bool)
        keep[list(asides)] = False
        grid = replace(grid, columns=[c.take(keep) for c in grid.columns], lines=grid.lines[keep])
    table = Table(grid, vocabulary, skipped)
    table.require(*wanted)
    return table


def _read_file(name: str, vocabulary: Vocabulary) -> Grid:
    path, _, sheet = name.rpartition("#")
    if os.path.exists(name) or not os.path.isfile(path):
        path, sheet = name, ""
    content = read_bytes(path)
    if sheet or content.startswith(_WORKBOOKS):
        from scenarios.tables.workbook import read_workbook

        return read_workbook(content, path, sheet, vocabulary)
    text = decode(content, name)
    del content
    return read_delimited(text, name, vocabulary)
