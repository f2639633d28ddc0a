"""Look up the rows of one table in another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Ints
from scenarios.tables.column import PackedColumn, as_text
from scenarios.tables.headers import RawTable
from scenarios.tables.labels import word_key
from scenarios.tables.missing import is_left_empty


def by_key(table: RawTable) -> dict[str, PackedColumn]:
    """Return the columns by the `word_key` of their headers."""
    return dict(zip(map(word_key, table.headers), table.columns, strict=True))


def matching_rows(left: Sequence[PackedColumn], right: Sequence[PackedColumn]) -> Ints:
    """Return, for each row of `left`, the first row of `right` that equals it, or -1."""
    index: dict[tuple[str, ...], int] = {}
    for row, values in enumerate(zip(*map(_identifiers, right), strict=True)):
        index.setdefault(values, row)
    wanted = zip(*map(_identifiers, left), strict=True)
    return np.fromiter((index.get(values, -1) for values in wanted), np.int64)


def looked_up(column: PackedColumn, rows: Ints, default: str = "") -> PackedColumn:
    """Return the column's cells in these rows, and `default` for a row of -1."""
    return PackedColumn.of_text(np.array([*column.text(), default], object)[rows].tolist())


def with_columns(table: RawTable, added: Mapping[str, PackedColumn | None]) -> RawTable:
    """Return the table with these columns added or replaced, by header. None removes one."""
    columns = {word_key(h): (h, c) for h, c in zip(table.headers, table.columns, strict=True)}
    for header, column in added.items():
        if column is None:
            columns.pop(word_key(header), None)
        else:
            columns[word_key(header)] = header, column
    headers, cells = zip(*columns.values(), strict=True)
    return replace(table, headers=headers, columns=cells)


def _identifiers(column: PackedColumn) -> list[str]:
    codes, levels = column.distinct()
    return np.array([_identifier(level) for level in levels], object)[codes].tolist()


def _identifier(cell: str) -> str:
    """Return one spelling for 100000, 100000.0 and R's 1e+05."""
    if cell.isdecimal():
        return cell
    try:
        return "" if is_left_empty(cell) else as_text(float(cell))
    except ValueError:
        return cell
