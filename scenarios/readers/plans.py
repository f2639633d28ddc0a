"""Read a plan that a user wrote, or that `plan --output` saved."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from estimators.errors import InputError, option
from scenarios.tables import ColumnChoices, InputTable, TableSource, read_table, read_text
from scenarios.validation.fields import MAX_COUNT, Count

PLAN_FORMAT = 1
_COLUMNS = {
    "name": ("study", "candidate"),
    "count": ("copies", "quantity", "how many"),
    "units": ("size",),
    "clusters": ("number of clusters",),
    "cluster_size": ("units per cluster",),
    # Not read, but surely no count.
    "cost": ("price",),
    "se": (),
}
# What `plan --output` writes beside a plan's choices. Naming these as unread would be noise.
_SAVED = {
    *("kind", "family", "question", "pairs_with", "cost", "planned_se", "dof"),
    *("estimate", "se", "ratio", "lower", "upper", "log_ratio"),
}


class Selection(NamedTuple):
    """One row of a plan. Given two of `units`, `clusters` and `cluster_size`, it has all three."""

    name: str
    copies: int
    units: int | None
    where: str
    clusters: int | None = None
    cluster_size: int | None = None


@dataclass(frozen=True)
class Selections:
    """The rows of a plan, their source, and the headers of the columns that were not read."""

    rows: list[Selection]
    source: str
    unread: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Selection]:
        return iter(self.rows)


def read_selections(
    source: TableSource, candidates: Container[str], columns: ColumnChoices | None = None
) -> Selections:
    """Read a JSON plan, or a table of `name`, `count` (1 if left out) and any sizes."""
    if isinstance(source, str | PathLike) and fspath(source).lower().endswith(".json"):
        return Selections(_saved(fspath(source)), fspath(source))
    table = read_table(source, _COLUMNS, columns=columns, entries=candidates)
    names = table.text("name")
    if "count" not in table and (unread := table.other_numbers):
        raise InputError(
            f"{table.source} has no column 'count'. If '{unread[0]}' holds the number of copies, "
            f"give {option('columns', {'count': unread[0]})}. If each row is one copy, give "
            f"{option('columns', {'count.all': '1'})}."
        )
    copies = _whole_numbers(table, "count", 1)
    sizes = [_whole_numbers(table, name, 0) for name in ("units", "clusters", "cluster_size")]
    rows = [
        _selection(name, copies[row], table.where(row), *(size[row] for size in sizes))
        for row, name in enumerate(names)
    ]
    return Selections(rows, table.source, [h for h in table.unread if h not in _SAVED])


def _selection(
    name: str, copies: int, where: str, units: int, clusters: int, cluster_size: int
) -> Selection:
    """Complete a row's sizes, in which 0 is not given."""
    if units and (clusters or cluster_size):
        clusters = clusters or units // cluster_size
        cluster_size = cluster_size or units // clusters
        if clusters * cluster_size != units:
            raise InputError(
                f"{where}: {units:,} units do not make its clusters whole and equal. Give just "
                "clusters and cluster_size."
            )
    units = units or clusters * cluster_size
    return Selection(name, copies, units or None, where, clusters or None, cluster_size or None)


def _whole_numbers(table: InputTable, column: str, default: int) -> list[int]:
    if column not in table:
        return [default] * len(table)
    values = table.optional_numbers(column)
    values[np.isnan(values)] = default
    wrong = ~((values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values)))
    if wrong.any():
        cells = table.text(column)
        raise InputError(
            *(
                f"{table.where(row)}: {table.header(column)} is {cells[row]!r}. "
                f"Give a whole number from 0 to {MAX_COUNT:,}."
                for row in np.flatnonzero(wrong).tolist()
            )
        )
    return values.astype(int).tolist()


def _saved(path: str) -> list[Selection]:
    class SavedEntry(BaseModel):
        name: str
        count: Count
        units: Count | None = None
        clusters: Count | None = None
        cluster_size: Count | None = None

    class SavedPlan(BaseModel):
        format: int = PLAN_FORMAT
        selected: list[SavedEntry]

    try:
        saved = SavedPlan.model_validate_json(read_text(path))
    except ValidationError:
        raise InputError(f"{path} is no saved plan. Save one with plan --output.") from None
    if saved.format > PLAN_FORMAT:
        raise InputError(f"{path} was saved by a later studyfolio. Upgrade to read it.")
    selections = []
    for number, entry in enumerate(saved.selected, start=1):
        sizes = (int(size or 0) for size in (entry.units, entry.clusters, entry.cluster_size))
        where = f"{path}, entry {number}"
        selections.append(_selection(entry.name, int(entry.count), where, *sizes))
    return selections
