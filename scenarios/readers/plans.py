"""Read a plan that a user wrote, or that `plan --output` saved."""

from collections.abc import Container
from os import PathLike, fspath
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from estimators.arrays import Floats
from estimators.errors import InputError
from scenarios.tables import InputTable, TableSource, read_table, read_text
from scenarios.validation.fields import MAX_COUNT, Count

PLAN_FORMAT = 1
_COLUMNS = {
    "name": ("study", "candidate"),
    "count": ("copies", "quantity", "how many"),
    "units": ("size",),
    # Not read, but surely no count.
    "cost": ("price",),
    "se": (),
}


class Selection(NamedTuple):
    name: str
    copies: int
    units: int | None
    where: str


def read_selections(source: TableSource, candidates: Container[str]) -> list[Selection]:
    """The rows of a table of `name`, `count` (1 if left out) and `units`, or of a JSON plan."""
    if isinstance(source, str | PathLike) and fspath(source).lower().endswith(".json"):
        return _saved(fspath(source))
    table = read_table(source, _COLUMNS, entries=candidates)
    names = table.text("name")
    if "count" not in table and (unread := table.other_numbers):
        raise InputError(
            f"{table.source} has no column 'count'. If '{unread[0]}' holds the number of copies, "
            "rename it. If not, add that column."
        )
    copies, units = _whole_numbers(table, "count", 1), _whole_numbers(table, "units", 0)
    return [
        Selection(name, int(copies[row]), int(units[row]) or None, table.where(row))
        for row, name in enumerate(names)
    ]


def _whole_numbers(table: InputTable, column: str, default: int) -> Floats:
    if column not in table:
        return np.full(len(table), float(default))
    values, cells = table.numbers(column), table.text(column)
    values[[cell in ("", "NA", "-") for cell in cells]] = default
    wrong = ~((values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values)))
    if wrong.any():
        raise InputError(
            *(
                f"{table.where(row)}: {table.header(column)} is {cells[row]!r}. "
                f"Give a whole number from 0 to {MAX_COUNT:,}."
                for row in np.flatnonzero(wrong).tolist()
            )
        )
    return values


def _saved(path: str) -> list[Selection]:
    class Entry(BaseModel):
        name: str
        count: Count
        units: Count | None = None

    class Saved(BaseModel):
        format: int = PLAN_FORMAT
        selected: list[Entry]

    try:
        saved = Saved.model_validate_json(read_text(path))
    except ValidationError:
        raise InputError(f"{path} is no saved plan. Save one with plan --output.") from None
    if saved.format > PLAN_FORMAT:
        raise InputError(f"{path} was saved by a later studyfolio. Upgrade to read it.")
    return [
        Selection(entry.name, int(entry.count), int(entry.units or 0) or None, f"{path}, entry {i}")
        for i, entry in enumerate(saved.selected, start=1)
    ]
