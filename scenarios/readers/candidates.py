"""Read a table of candidates into the entries that a scenario validates."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

import numpy as np

from estimators.errors import InputError
from scenarios.tables import Table, TableSource, read_table
from scenarios.validation.fields import MAX_CANDIDATES

_TEXTS = ("name", "kind", "family", "pairs_with")
_NUMBERS = (
    *("se", "cost", "min_count", "max_count", "months"),
    *("unit_cost", "unit_sd", "min_units", "max_units"),
)
_LISTS = ("requires", "excludes")
_COLUMNS: dict[str, tuple[str, ...]] = dict.fromkeys((*_TEXTS, *_NUMBERS, *_LISTS, "uses"), ()) | {
    "name": ("study", "candidate"),
    "kind": ("type",),
    "se": ("standard error", "std error"),
    "cost": ("price",),
    "min_count": ("min copies", "minimum count"),
    "max_count": ("max copies", "maximum count"),
    "months": ("duration months", "duration in months"),
    "requires": ("prerequisites", "prerequisite", "needs", "depends on"),
    "excludes": ("conflicts with", "incompatible with"),
}
_DURATION = re.compile(r"\b(?:duration|time|days|weeks|years)\b", re.IGNORECASE)
_USES_COLUMN = re.compile(r"uses[ ._:]+(.+)", re.IGNORECASE)
_USE = re.compile(r"([^=:,;{}]+)[=:]\s*(\d+(?:\.\d+)?)\s*(?:[,;](?!\d)|\s*}?$)")

Entry = dict[str, Any]


def read_candidates(
    source: TableSource, resources: Collection[str] = (), names: Collection[str] = ()
) -> tuple[list[Entry], Table]:
    """One entry a row, holding only the cells that are filled in.

    A column named after one of `resources`, or `uses.NAME`, holds that resource. `names` are
    the other studies and set-ups that a cell may refer to.
    """
    table = read_table(source, _COLUMNS | {name: () for name in resources if name not in _COLUMNS})
    table.require("name", "kind", "cost")
    if len(table) > MAX_CANDIDATES:
        raise InputError(
            f"{table.source} has {len(table):,} candidates, and the limit is {MAX_CANDIDATES:,}. "
            "Give alike ones as one row with a max_count."
        )
    entries: list[Entry] = [{} for _ in range(len(table))]
    faults = list(_misspelt_headers(table))
    known = {*table.text("name"), *names} if any(key in table for key in _LISTS) else set()
    for key in _COLUMNS:
        if key not in table:
            continue
        try:
            for row, value in _cells(table, key, known):
                entries[row][key] = value
        except InputError as error:
            faults += error.faults
    for resource, header in _resource_columns(table, resources):
        for row, amount in _numbers(table, header):
            entries[row].setdefault("uses", {})[resource] = amount
    if faults:
        raise InputError(*faults)
    return entries, table


def unread_columns(table: Table, *, deadline: bool) -> list[str]:
    """The headers that mean nothing to a scenario. A deadline must not overlook a duration."""
    unread = [header for header in table.other_headers if not _USES_COLUMN.fullmatch(header)]
    if deadline and "months" not in table:
        numeric = table.other_numbers
        if timed := [*filter(_DURATION.search, unread), *(h for h in unread if h in numeric)]:
            raise InputError(
                f"{table.source}: deadline_months cannot use the column '{timed[0]}'. Give each "
                "study's duration in a column 'months', which may be empty."
            )
    return unread


def _cells(table: Table, key: str, known: Collection[str]) -> Iterator[tuple[int, Any]]:
    if key in _NUMBERS:
        return _numbers(table, key)
    cells = ((row, cell) for row, cell in enumerate(table.text(key)) if cell)
    if key == "name":
        return cells
    # R writes NA, and people a dash, where a study has no family, partner or prerequisite.
    cells = ((row, cell) for row, cell in cells if cell not in ("NA", "-") or cell in known)
    if key in _LISTS:
        return ((row, _names(cell, known)) for row, cell in cells)
    if key == "uses":
        return ((row, _uses(cell, table.where(row))) for row, cell in cells)
    return cells


def _numbers(table: Table, name: str) -> Iterator[tuple[int, float]]:
    values = table.numbers(name)
    missing = np.isnan(values)
    if (marked := np.flatnonzero(missing & ~table.blank(name))).size:
        cells, header = table.text(name), table.header(name)
        faults = [
            f"{table.where(row)}: {header} is {cells[row]!r}. Give a number, or clear the cell."
            for row in marked.tolist()
            if cells[row] not in ("NA", "-")
        ]
        if faults:
            raise InputError(*faults)
    return zip(np.flatnonzero(~missing).tolist(), values[~missing].tolist(), strict=True)


def _names(cell: str, known: Collection[str]) -> list[str]:
    """A list of names. Names may hold commas, so the first reading that works is taken."""
    for marks in ("$^", r"[;\n]", r"[;\n,|]"):
        names = [name.strip() for name in re.split(marks, cell) if name.strip()]
        if all(name in known for name in names):
            return names
    return [bare for name in names if (bare := name.strip(" []'\""))]


def _uses(cell: str, where: str) -> dict[str, float]:
    if _USE.sub("", cell).strip(" {}"):
        raise InputError(f"{where}: uses is {cell!r}. Write it as analysts=2; slots=0.5.")
    return {name.strip(" '\""): float(amount) for name, amount in _USE.findall(cell)}


def _resource_columns(table: Table, resources: Collection[str]) -> Iterator[tuple[str, str]]:
    by_lower_case = {resource.lower(): resource for resource in resources}
    for header in table.headers:
        if match := _USES_COLUMN.fullmatch(header):
            yield by_lower_case.get(match[1].lower(), match[1]), header
    yield from ((name, name) for name in resources if name in table and name not in _COLUMNS)


def _misspelt_headers(table: Table) -> Iterator[str]:
    """Extra columns are welcome, but a rule must not be lost to a slip in its header."""
    absent = [key for key in _COLUMNS if key not in table]
    for header in table.headers:
        if near := get_close_matches(header.lower(), absent, n=1, cutoff=0.85):
            yield (
                f"{table.source}: the column '{header}' looks like '{near[0]}'. "
                "Spell it so, or give it a name that is less alike."
            )
