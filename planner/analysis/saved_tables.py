"""Save a result's rows as a table, unless that would lose results that the file holds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from estimators.errors import InputError
from planner.report.files import FilePath, write_whole
from planner.report.spreadsheets import csv_bytes, xlsx_bytes

Rows = Sequence[Mapping[str, Any]]

# A filled cell under one of these is a study's result.
_RESULT_FIELDS = ("estimate", "ratio", "log_ratio", "treated_events", "treated_mean")


def save_table(path: FilePath, rows: Rows) -> None:
    """Write the rows. Their keys, in order of first appearance, are the header."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    if os.path.exists(path):
        _keep_results(path, header, rows)
    cells = ([row.get(key) for key in header] for row in rows)
    as_bytes = xlsx_bytes if Path(path).suffix.lower() == ".xlsx" else csv_bytes
    write_whole(path, as_bytes(header, cells))


def _keep_results(path: FilePath, header: Sequence[str], rows: Rows) -> None:
    """Refuse to replace a table of results, such as a saved plan that has been filled in.

    An earlier output of the same command may be replaced, if the new one has all its results.
    """
    from scenarios.readers.results.columns import COLUMNS
    from scenarios.tables import read_table

    try:
        table = read_table(path, COLUMNS)
        filled = [~table.blank(field) for field in _RESULT_FIELDS if field in table]
        names = table.text("name") if "name" in table else [""] * len(table)
    except InputError:
        return
    held = [name for row, name in enumerate(names) if any(column[row] for column in filled)]
    is_earlier_output = 2 * len(set(table.headers) & set(header)) > len(header)
    if is_earlier_output and "name" in header:
        kept = {row["name"] for row in rows if any(row.get(f) is not None for f in _RESULT_FIELDS)}
        held = [name for name in held if name not in kept]
    elif is_earlier_output:
        held = []
    if held:
        what = f"a result for '{held[0]}'" if held[0] else "results"
        raise InputError(
            f"Cannot write {os.fspath(path)}: it holds {what}, which would be lost. "
            "Choose another name."
        )
