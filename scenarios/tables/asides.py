"""Rows that stand in a table without being entries: totals, notes and repeated headers."""

import re
from collections.abc import Iterator

import numpy as np

from scenarios.tables.column import END
from scenarios.tables.headers import RawTable, tidy
from scenarios.tables.labels import word_key
from scenarios.tables.numbers import CURRENCY, is_number
from scenarios.tables.totals import find_totals

NOTE = "a note"

_NOTE_START = re.compile(rf"{END}\s*(?:#(?!\d)|//|```|\*|(?:notes?|sources?)\s*:)", re.IGNORECASE)
_RULE = re.compile(r":?[-=]+:?")
# Only units that change no number: a row that says "thousands" or "%" must not pass unread.
_UNIT = re.compile(rf"[(\[]?(?:{CURRENCY}|[-–—]|months)[)\]]?")


def find_asides(table: RawTable) -> dict[int, str]:
    """Return the rows to leave out, each with its reason."""
    if not len(table.lines):
        return {}
    asides = dict(_repeated_headers(table)) | dict(_under_header(table)) | dict(_notes(table))
    entries = np.ones(len(table.lines), bool)
    entries[list(asides)] = False
    return asides | dict(find_totals(table, entries))


def notes_text(table: RawTable, asides: dict[int, str]) -> str:
    """Return what the notes among these rows say."""
    rows = [row for row, reason in asides.items() if reason == NOTE]
    if not rows:
        return ""
    cells = next(column for column in table.columns if not column.is_empty).text()
    return " ".join(cells[row] for row in rows)


def _repeated_headers(table: RawTable) -> Iterator[tuple[int, str]]:
    named = [(tidy(h), c) for h, c in zip(table.headers, table.columns, strict=True) if h.strip()]
    if len(named) > 1 and all(header in column.packed for header, column in named):
        same = [
            [word_key(cell) == word_key(header) for cell in column.text()]
            for header, column in named
        ]
        for row in np.flatnonzero(np.all(same, axis=0)).tolist():
            yield row, "the header again"


def _under_header(table: RawTable) -> Iterator[tuple[int, str]]:
    if any(c.stored is not None and not np.isnan(c.stored[0]) for c in table.columns):
        return
    first = [c.packed[1 : c.packed.index(END, 1)].strip() for c in table.columns]
    for pattern, reason in ((_RULE, "a line under the header"), (_UNIT, "a row of units")):
        if any(first) and all(pattern.fullmatch(cell) for cell in first if cell):
            yield 0, reason


def _notes(table: RawTable) -> Iterator[tuple[int, str]]:
    """Yield comments anywhere, and lone text that an empty row sets apart below the table."""
    columns = [c for c in table.columns if c.stored is not None or c.packed.strip(END)]
    if len(columns) < 2:
        return
    first, *others = columns
    gaps = np.flatnonzero(np.diff(table.lines) > 1)
    if not len(gaps) and not _NOTE_START.search(first.packed):
        return
    alone = np.all([column.blank for column in others], axis=0)
    last_entry = np.flatnonzero(~alone).max(initial=-1)
    footer = gaps[gaps >= last_entry].min(initial=len(alone)) + 1
    for row, cell in enumerate(first.text()):
        if (cell.startswith("# ") and not cell[2].isdigit()) or (
            alone[row]
            and (_NOTE_START.match(END + cell) or (row >= footer and not is_number(cell)))
        ):
            yield row, NOTE
