"""Totals rows.

A label alone does not make one: "Total knee replacement" is a study, and "total" can be a category.
"""

import re
from collections.abc import Iterator

import numpy as np

from estimators.arrays import Bools
from scenarios.tables.column import PackedColumn
from scenarios.tables.headers import RawTable
from scenarios.tables.missing import is_missing
from scenarios.tables.numbers import holds_numbers, is_number, parse

_TOTAL = r"(?:grand |sub[- ]?)?tota(?:ls?|le|al|ux)|(?:ins)?gesamt(?:summe|ergebnis)?"
# These could also name a study, so they need more evidence than "Total" does.
_SUMMARY = (
    r"sum(?:m?[ae]|mary)?|average|(?:overall|pooled|combined)(?: effect| estimate)?"
    r"|all (?:studies|trials)|meta[- ]?analysis(?: ?\d+)?"
    r"|(?:[rfec]e|(?:random|fixed|equal|common)[- ]effects?) model(?: for .*)?"
    r"|(?:i-v|d\+l|m-h|peto) (?:overall|subtotal|pooled \w+)"
    r"|(?:overall|subgroup), (?:iv|dl|mh|reml)"
    r"|(?:\d\d ?% )?predict(?:ion|ive) interval"
)
# Each spelling above holds one of these, which are far quicker to look for.
_STEMS = (
    *("tota", "gesamt", r"sum(?<!\wsum)(?:m?[ae]|mary)?\b", "overall", "average", "pooled"),
    *("combined", "all (?:studies|trials)", "meta", " model", "subgroup,", "predict"),
)
_LABEL = re.compile(rf"[*_]*(?:(?P<total>{_TOTAL})|{_SUMMARY})(?: \(.*\))?[*_:. ]*")
_PHRASE = re.compile(rf"[*_]*(?:{_TOTAL}|{_SUMMARY})\b.*|.*\btotal\W*")
_MENTION = re.compile(rf"\b(?:{_TOTAL}|{_SUMMARY}|(?:random|fixed|common)[- ]effects?)\b")

# A last row with this many sums is a total under any label, as under a list of 2×2 tables.
_SUMS_BEYOND_CHANCE, _MOST_CELLS_ADDED = 4, 10_000

BARE_SUMS = "a totals row without a label"


def find_totals(table: RawTable, entries: Bools) -> Iterator[tuple[int, str]]:
    """Yield the totals among the rows that `entries` marks, each with what it is."""
    if not entries.any():
        return
    for column in table.columns:
        if labels := _labels(column, entries):
            yield from ((row, "a totals row") for row in _labelled(table, entries, column, labels))
    if entries[-1] and _bare_sums(table, entries):
        yield len(entries) - 1, BARE_SUMS
    elif entries[-1] and _sums_of_all(table, entries):
        yield len(entries) - 1, "a totals row"


def summary_rows(column: PackedColumn) -> list[int]:
    """Return the rows whose whole label is that of a summary, such as "Overall" or "RE Model"."""
    labels = _labels(column, np.ones(len(column.blank), bool))
    return [row for row, cell in labels.items() if _LABEL.fullmatch(cell)]


def speaks_of_summary(label: str) -> bool:
    """Return whether a label holds a word such as "pooled", as a study's name also may."""
    return _MENTION.search(label[:200].lower()) is not None


def _labels(column: PackedColumn, entries: Bools) -> dict[int, str]:
    """Return the cells that speak of a total."""
    lower = column.packed.lower()
    if not any(stem[0] in lower and re.search(stem, lower) for stem in _STEMS):
        return {}
    cells = PackedColumn(lower).text()
    spoken = {cell for cell in set(cells) if len(cell) < 80 and _PHRASE.fullmatch(cell)}
    return {row: cell for row, cell in enumerate(cells) if cell in spoken and entries[row]}


def _labelled(
    table: RawTable, entries: Bools, column: PackedColumn, labels: dict[int, str]
) -> Iterator[int]:
    others = entries.copy()
    others[list(labels)] = False
    if not others.any():
        return
    last = int(np.flatnonzero(entries)[-1])
    # Columns of text, such as the kind, that every other row fills in.
    describing = [
        other
        for other in table.columns
        if other is not column and not other.blank[others].any() and not holds_numbers(other)
    ]
    names = column.take(others).text()
    names_rows = len(set(names)) == len(names) > len(labels)
    among_numbers = holds_numbers(column.take(others))
    for row, cell in labels.items():
        label = _LABEL.fullmatch(cell)
        undescribed = bool(describing) and all(other.blank[row] for other in describing)
        stands_out = names_rows or (row == last and len(labels) == 1)
        # Among few numbers a sum can be chance, so a described row needs a plain label too.
        may_sum = row == last and (label or not describing)
        if (
            undescribed
            or (label and among_numbers)
            or (label and label["total"] and stands_out)
            or (label and names_rows and not describing)
            or (may_sum and any(_adds_up(table, other, others, row) for other in table.columns))
        ):
            yield row


def _bare_sums(table: RawTable, entries: Bools) -> bool:
    """Return whether the last row holds sums and nothing else, where that can hardly be chance."""
    last = len(entries) - 1
    filled = [column for column in table.columns if not is_missing(column.last())]
    if not filled or not all(is_number(column.last()) for column in filled):
        return False
    if not all(_adds_up(table, column, entries, last) for column in filled):
        return False
    # NA among words was typed on purpose, as for those who gave no answer.
    if any(not (column.blank[last] or holds_numbers(column)) for column in table.columns):
        return False
    unnamed = any(column.blank[last] and not column.blank[:last].any() for column in table.columns)
    return unnamed or (last >= 3 and len(filled) > 1)


def _sums_of_all(table: RawTable, entries: Bools) -> bool:
    """Return whether the last row holds many sums, or only sums under a label like "All sites"."""
    filled = [column for column in table.columns if is_number(column.last())]
    sums = (_adds_up(table, column, entries, len(entries) - 1) for column in filled)
    if any(re.match(r"all\b", column.last(), re.IGNORECASE) for column in table.columns):
        return len(filled) > 1 and all(sums)
    is_small = len(entries) * len(filled) <= _MOST_CELLS_ADDED
    return is_small and len(filled) >= _SUMS_BEYOND_CHANCE and sum(sums) >= _SUMS_BEYOND_CHANCE


def _adds_up(table: RawTable, column: PackedColumn, entries: Bools, row: int) -> bool:
    """Return whether the cell in `row` is the sum of two or more above it."""
    if not holds_numbers(column):
        return False
    values = parse(column, lambda: table.decimal or ",")[0]
    above = values[:row][entries[:row] & np.isfinite(values[:row])]
    with np.errstate(over="ignore", invalid="ignore"):
        close = abs(above.sum() - values[row]) < 1e-9 * abs(values[row])
    return bool(close and np.count_nonzero(above) > 1)
