"""Put the rows of a scenario's tables, its candidates and its results, among its values."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from estimators.errors import InputError
from scenarios.readers.candidates import Surroundings, read_candidates
from scenarios.tables import InputTable, TableSource, check_choices
from scenarios.validation.fields import KINDS

Values = dict[str, Any]
Places = Callable[[int], str | None]


class Attached(NamedTuple):
    """For each collection, where its entries stand in their table; and the faults of reading."""

    places: dict[str, Places]
    faults: list[str]


def is_table(value: object) -> bool:
    """Return whether a value is a path, a frame or a mapping of columns, and no list of entries."""
    return isinstance(value, str | os.PathLike | Mapping) or hasattr(value, "columns")


def attach_tables(values: Values, sources: Mapping[str, TableSource]) -> Attached:
    """Read the tables under `studies` and `results` into `values`, with their files and notes."""
    attached = Attached({}, [])
    tables = []
    for key, attach in (("studies", _attach_candidates), ("results", _attach_results)):
        if key not in sources:
            continue
        try:
            table, attached.places[key] = attach(sources[key], values)
        except InputError as error:
            attached.faults.extend(error.faults)
            continue
        tables.append(table)
        _extend(values, "files", table.files)
    if not attached.faults:
        try:
            check_choices(tables)
        except InputError as error:
            attached.faults.extend(error.faults)
    return attached


def _attach_candidates(source: TableSource, values: Values) -> tuple[InputTable, Places]:
    listed = values.get("studies", ())
    around = Surroundings(
        resources=[name for name in _keys(values, "limits") if name not in KINDS],
        names=[_text(entry, "name") for entry in (*listed, *values.get("setups", ()))],
        families=_keys(values, "families"),
        questions=_keys(values, "questions"),
        has_deadline=values.get("deadline_months") is not None,
    )
    entries, table, notes = read_candidates(source, around, values.get("columns"))
    if not around.questions and "question" in table:
        asked = (entry["question"] for entry in entries if "question" in entry)
        values["questions"] = {name: {} for name in asked}
    _extend(values, "studies", entries)
    _extend(values, "notes", notes)
    first = len(listed)
    return table, lambda index: table.where(index - first) if index >= first else None


def _attach_results(source: TableSource, values: Values) -> tuple[InputTable, Places]:
    from scenarios.evidence.completed import completed_studies

    scale = str(values.get("scale", "")).strip().lower()
    candidates = values.get("studies", ())
    kinds = {_text(entry, "name"): _text(entry, "kind") for entry in candidates}
    implied = {_text(entry, "family") for entry in candidates} - {""}
    completed = completed_studies(
        source,
        kinds,
        families=_keys(values, "families") or sorted(implied),
        questions=_keys(values, "questions"),
        columns=values.get("columns"),
        measure="ratio" if scale == "ratio" else None,
    )
    table = completed.table
    if completed.ratio and scale == "difference":
        raise InputError(
            f'{table.source} holds ratios, but the scenario does not. Set scale = "ratio".'
        )
    if completed.ratio:
        values.setdefault("scale", "ratio")
    places = [study.pop("where") for study in completed.studies]
    values["results"] = completed.studies
    reasons = Counter(row.reason for row in completed.dropped)
    dropped = [f"{table.source}: left out {n:,} of its rows ({why})." for why, n in reasons.items()]
    _extend(values, "notes", [*completed.notes, *dropped])
    return table, places.__getitem__


def _extend(values: Values, key: str, more: Any) -> None:
    values[key] = [*values.get(key, ()), *more]


def _keys(values: Values, key: str) -> list[str]:
    """Return the names in a section, which is not validated yet and may be of any shape."""
    return list(values[key]) if isinstance(values.get(key), Mapping) else []


def _text(entry: Any, key: str) -> str:
    value = entry.get(key) if isinstance(entry, Mapping) else getattr(entry, key, None)
    return "" if value is None else str(value)
