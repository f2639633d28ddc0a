"""Tables that are already in memory: frames, mappings of columns and lists of rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from estimators.errors import InputError
from scenarios.tables import limits
from scenarios.tables.column import PackedColumn
from scenarios.tables.headers import RawTable

SOURCE = "the table"


def read_frame(frame: Any) -> RawTable:
    """Read a table in memory. pandas and polars are known by their methods, and not imported."""
    named = _named_columns(frame)
    headers = [str(header) for header, _ in named]
    cells = [_cells(header, values) for header, values in named]
    if len(sizes := set(map(len, cells))) > 1:
        listed = ", ".join(f"{h} has {len(c):,}" for h, c in zip(headers, cells, strict=True))
        raise InputError(f"The columns of {SOURCE} differ in length: {listed}.")
    size = max(sizes, default=0)
    limits.check_size(SOURCE, size, len(cells))
    columns = [PackedColumn.of_values(values) for values in cells]
    return RawTable(SOURCE, headers, columns, np.arange(1, size + 1), ".")


def _named_columns(frame: Any) -> list[tuple[Any, Any]]:
    if hasattr(frame, "get_columns"):
        return [(series.name, series) for series in frame.get_columns()]
    if hasattr(frame, "reset_index") and any(frame.index.names):
        return list(frame.reset_index(allow_duplicates=True).items())
    if hasattr(frame, "items"):
        return list(frame.items())
    if isinstance(frame, Iterable):
        rows = list(frame)
        if all(isinstance(row, Mapping) for row in rows):
            headers = dict.fromkeys(header for row in rows for header in row)
            return [(header, [row.get(header) for row in rows]) for header in headers]
    raise InputError(
        "A table is a path, a pandas or polars frame, a mapping of columns or a list of dicts, "
        f"not this {type(frame).__name__}."
    )


def _cells(header: object, values: Any) -> list[Any] | np.ndarray:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"Column '{header}' of {SOURCE} must be a list, with a value a row.")
    if not hasattr(values, "__array__") or np.ma.isMaskedArray(values):
        return values.tolist() if isinstance(values, np.ndarray) else list(values)
    if (array := np.asarray(values)).ndim != 1:
        raise InputError(f"Column '{header}' of {SOURCE} must have one value a row.")
    return array
