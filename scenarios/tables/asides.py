"""Rows that stand in a table without being entries: totals, notes and repeated headers."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from estimators.model import Floats

from .column import END, Column
from .headers import Grid, key, tidy
from .numbers import is_missing, is_number, parse

TOTALS = "a totals row"

_WORD = (
    r"(?:grand |sub[- ]?)?tota(?:ls?|le|al|ux)|sum|summ[ae]|suma|overall|average|pooled"
    r"|(?:ins)?gesamt(?:summe|ergebnis)?"
)
# Each spelling above holds one of these, which are far quicker to look for.
_STEMS = ("tota", "sum", "overall", "average", "pooled", "gesamt")
_LABEL = re.compile(rf"\W*(?:{_WORD})(?: ?\(.*\))?\W*")
_PHRASE = re.compile(rf"\W*(?:{_WORD})\b.*|.*\btotal\W*")
_NOTE = re.compile(rf"{END}\s*(?:#(?!\d)|//|```|\*|(?:notes?|sources?)\s*:)", re.IGNORECASE)
_RULE = re.compile(r":?[-=]{3,}:?")
_UNIT = re.compile(r"[(\[]\D*[)\]]")


def find_asides(grid: Grid) -> dict[int, str]:
    """The rows to leave out, each with its reason."""
    if not len(grid.lines):
        return {}
    asides = dict(_repeated_headers(grid)) | dict(_under_header(grid)) | dict(_notes(grid))
    return asides | dict.fromkeys(_totals(grid, asides), TOTALS)


def _repeated_headers(grid: Grid) -> Iterator[tuple[int, str]]:
    named = [(tidy(h), c) for h, c in zip(grid.headers, grid.columns, strict=True) if h.strip()]
    if len(named) > 1 and all(header in column.packed for header, column in named):
        same = [[key(cell) == key(header) for cell in column.text()] for header, column in named]
        for row in np.flatnonzero(np.all(same, axis=0)).tolist():
            yield row, "the header again"


def _under_header(grid: Grid) -> Iterator[tuple[int, str]]:
    if any(c.stored is not None and not np.isnan(c.stored[0]) for c in grid.columns):
        return
    first = [c.packed[1 : c.packed.index(END, 1)].strip() for c in grid.columns]
    for pattern, reason in ((_RULE, "a line under the header"), (_UNIT, "a row of units")):
        if any(first) and all(pattern.fullmatch(cell) for cell in first if cell):
            yield 0, reason


def _notes(grid: Grid) -> Iterator[tuple[int, str]]:
    """Comments anywhere, and lone text that an empty row sets apart below the table."""
    columns = [c for c in grid.columns if c.stored is not None or c.packed.strip(END)]
    if len(columns) < 2:
        return
    first, *others = columns
    gaps = np.flatnonzero(np.diff(grid.lines) > 1)
    if not len(gaps) and not _NOTE.search(first.packed):
        return
    alone = np.all([column.blank for column in others], axis=0)
    last_entry = np.flatnonzero(~alone).max(initial=-1)
    footer = gaps[gaps >= last_entry].min(initial=len(alone)) + 1
    for row, cell in enumerate(first.text()):
        if cell.startswith("# ") or (
            alone[row] and (_NOTE.match(END + cell) or (row >= footer and not is_number(cell)))
        ):
            yield row, "a note"


def _totals(grid: Grid, asides: dict[int, str]) -> Iterator[int]:
    """A label alone is not enough: "Total knee replacement" is a study, and "total" a category."""
    entry = np.ones(len(grid.lines), bool)
    entry[list(asides)] = False
    if not entry.any():
        return
    last = int(np.flatnonzero(entry)[-1])

    @cache
    def values(j: int) -> Floats:
        return parse(grid.columns[j], lambda: grid.decimal or ",")[0]

    @cache
    def is_text(j: int) -> bool:
        return bool(np.isnan(values(j)).all())

    def adds_up(j: int, row: int, start: int = 0) -> bool:
        above = values(j)[start:row][entry[start:row]]
        above = above[np.isfinite(above)]
        with np.errstate(over="ignore", invalid="ignore"):
            return np.count_nonzero(above) > 1 and abs(above.sum() - values(j)[row]) < 1e-9 * abs(
                values(j)[row]
            )

    every = range(len(grid.columns))
    labels = {j: found for j in every if (found := _labels(grid.columns[j], entry))}
    for j, found in labels.items():
        unlabelled = entry.copy()
        unlabelled[list(found)] = False
        complete = [k for k in every if not grid.columns[k].blank[unlabelled].any()]
        names = [
            cell for cell, other in zip(grid.columns[j].text(), unlabelled, strict=True) if other
        ]
        names_rows = len(set(names)) == len(names) and len(found) == 1
        for row, cell in found.items():
            lacking = [k for k in complete if unlabelled.any() and grid.columns[k].blank[row]]
            if _LABEL.fullmatch(cell):
                total = (len(found) == 1 and row == last) or names_rows or not is_text(j)
                total = total or any(is_text(k) for k in lacking)
            else:
                total = any(is_text(k) for k in lacking) or not is_text(j)
            if total or (len(found) <= 100 and row == last and any(adds_up(k, row) for k in every)):
                yield row

    if not labels and last == len(entry) - 1:
        cells = [column.last() for column in grid.columns]
        filled = [j for j in every if not is_missing(cells[j])]
        if (
            filled
            and all(is_number(cells[j]) for j in filled)
            and all(adds_up(j, last) for j in filled)
            and (
                (last >= 3 and len(filled) > 1)
                or any(not grid.columns[j].blank[:last].any() for j in every if j not in filled)
            )
        ):
            yield last


def _labels(column: Column, entry: np.ndarray) -> dict[int, str]:
    """The cells that speak of a total."""
    lower = column.packed.lower()
    if not any(stem in lower for stem in _STEMS):
        return {}
    cells = Column(lower).text()
    spoken = {cell for cell in set(cells) if len(cell) < 80 and _PHRASE.fullmatch(cell)}
    return {row: cell for row, cell in enumerate(cells) if cell in spoken and entry[row]}
