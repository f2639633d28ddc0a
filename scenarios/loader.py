"""Read a scenario file, with the tables that it names."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from estimators.errors import InputError, suggestion
from scenarios.attachments import attach_tables
from scenarios.model import Scenario
from scenarios.tables import ColumnChoices, read_text
from scenarios.validation.faults import FILE_KEYS, STAND_IN, Origin, describe

MAX_SCENARIO_CHARACTERS = 50_000_000
# What the loader fills in itself, and so is no key of a file.
INTERNAL_FIELDS = ("files", "notes")
_BY_NAME = ("families", "questions")
TABLE_KEYS = ("studies", "results")
_FIELD_OF = {
    FILE_KEYS.get(field, field): field
    for field in Scenario.model_fields
    if field not in (*INTERNAL_FIELDS, "results")
}

ScenarioSource = Scenario | str | PathLike[str]


def load(source: ScenarioSource, *, columns: ColumnChoices | None = None) -> Scenario:
    """Read and validate a TOML scenario. A `Scenario` is returned as it is.

    `columns` adds to the file's `[columns]`, and wins where both name a field.

    Raises
    ------
    InputError
        With every fault that was found, each naming its file and its key or row.
    """
    if isinstance(source, Scenario):
        if columns:
            raise InputError("A Scenario has read its tables already. Give `columns` to it.")
        return source
    path = Path(source)
    document = _parse(path)
    values: dict[str, Any] = {"name": path.stem, "files": [str(path)], "notes": []}
    faults = []
    for key, value in document.items():
        if key in _FIELD_OF:
            values[_FIELD_OF[key]] = value
        elif key not in TABLE_KEYS:
            hint = suggestion(key, [*_FIELD_OF, *TABLE_KEYS])
            faults.append(f"{path}: '{key}' is not a key of a scenario. {hint}")
    faults += _wrong_shapes(path, values)
    if isinstance(values.setdefault("columns", {}), dict):
        values["columns"] |= columns or {}
    sources, unread = {}, []
    for key in filter(document.__contains__, TABLE_KEYS):
        if isinstance(document[key], str):
            sources[key] = path.parent / document[key].replace("\\", "/")
        else:
            unread.append(_not_a_path(path, key))
    if values["columns"] and not (sources or unread):
        faults.append(f"{path}: columns are named, but there is no table. Name it under `studies`.")
    attached = attach_tables(values, sources)
    unread += attached.faults
    origin = Origin(str(path), attached.places)
    return _validated(values, origin, [*faults, *unread], complete=not unread)


def _parse(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        if (beside := path.with_suffix(".toml")).exists():
            raise InputError(f"{path} is a table. Give its scenario file instead: {beside}.")
        raise InputError(
            f'{path} is a table. Name it in a scenario file, as studies = "{path.name}"; '
            "`studyfolio init` writes one."
        )
    text = read_text(path)
    if len(text) > MAX_SCENARIO_CHARACTERS:
        raise InputError(f"{path} is over 50 MB. Move the candidates to a table under `studies`.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} nests too deeply. No key needs more than 3 levels.") from None
    except ValueError as error:
        # Quoting the line shows what an editor hides, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1][:80] if place else ""
        quoted = f", in {line!r}" if line else ""
        raise InputError(
            f"{path} is not valid TOML: {error}{quoted}. Put text in "
            "straight quotes, write numbers as 2_500.5, and give each key once."
        ) from None


def _wrong_shapes(path: Path, values: dict[str, Any]) -> list[str]:
    """Set aside collections whose heading has the wrong brackets."""
    faults = []
    for field, key in FILE_KEYS.items():
        shape, heading = (dict, f"[{key}.NAME]") if field in _BY_NAME else (list, f"[[{key}]]")
        entries = values.setdefault(field, shape())
        members = entries.values() if isinstance(entries, dict) else entries
        if not (isinstance(entries, shape) and all(isinstance(entry, dict) for entry in members)):
            faults.append(f"{path}: write each {key} under a heading {heading}.")
            values[field] = shape()
    return faults


def _not_a_path(scenario: Path, key: str) -> str:
    other = " For one study, write [[study]]." if key == "studies" else ""
    return f'{scenario}: {key} must name a table, as {key} = "{key}.csv".{other}'


def _validated(
    values: Mapping[str, Any], origin: Origin, faults: list[str], *, complete: bool
) -> Scenario:
    """The scenario, or all its faults: those of single values, then those among the rest."""
    try:
        scenario = Scenario.model_validate(values, context=origin)
    except ValidationError as error:
        paths = [finding["loc"] for finding in error.errors() if finding["loc"]]
        if paths or complete:
            faults = [*faults, *describe(error, Scenario, values, origin)]
        if paths and complete:
            return _validated(*_without(paths, values, origin), faults, complete=complete)
        raise InputError(*faults) from None
    if faults:
        raise InputError(*faults)
    return scenario


def _without(
    paths: list[tuple[int | str, ...]], values: Mapping[str, Any], origin: Origin
) -> tuple[dict[str, Any], Origin]:
    """The values with each faulty one left out, or replaced by a harmless stand-in."""
    sound: dict[str, Any] = {
        key: v.copy() if isinstance(v, list | dict) else v for key, v in values.items()
    }
    excused = set(origin.excused)
    for field, index in {(str(path[0]), (*path, None)[1]) for path in paths}:
        if field in _BY_NAME and sound.get(field, {}).get(index):
            excused.add(str(index))
            sound[field][index] = {}
        elif field in _BY_NAME and index in sound.get(field, ()):
            # The entry is empty, so its name is at fault.
            del sound[field][index]
        elif isinstance(index, int) and field in sound:
            # A stand-in keeps the later entries at their own numbers.
            excused.add(str(values[field][index].get("name")).strip())
            sound[field][index] = {"name": f"{STAND_IN}{field} {index}"} | _STAND_INS[field]
        else:
            sound.pop(field, None)
    return sound, replace(origin, excused=frozenset(excused))


_STAND_INS: dict[str, dict[str, Any]] = {
    "studies": {"kind": "experiment", "cost": 1, "se": 1},
    "results": {"kind": "experiment", "estimate": 0, "se": 1},
    "setups": {"cost": 0},
    "variants": {},
}
