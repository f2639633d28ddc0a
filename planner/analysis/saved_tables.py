"""Save a result's rows as a table, unless that would lose results that the file holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from planner.report.files import FilePath, csv_text, write_whole


def save_table(path: FilePath, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the rows. Their keys, in order of first appearance, are the header."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    cells = ([row.get(key) for key in header] for row in rows)
    write_whole(path, csv_text(header, cells))
