"""Read a scenario file, with the tables that it names."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from estimators.errors import InputError, suggestion
from scenarios.model import Scenario
from scenarios.readers.candidates import read_candidates, unread_columns
from scenarios.tables import read_text
from scenarios.validation.faults import FILE_KEYS, STAND_IN, Origin, describe
from scenarios.validation.fields import KINDS

MAX_SCENARIO_CHARACTERS = 50_000_000
# What the loader fills in itself, and so is no key of a file.
INTERNAL_FIELDS = ("files", "notes", "planned_effect")
_BY_NAME = ("families", "questions")
TABLE_KEYS = ("studies", "results")
_FIELD_OF = {
    FILE_KEYS.get(field, field): field
    for field in Scenario.model_fields
    if field not in (*INTERNAL_FIELDS, "results")
}

ScenarioSource = Scenario | str | PathLike[str]


def load(source: ScenarioSource) -> Scenario:
    """Read and validate a TOML scenario. A `Scenario` is returned as it is.

    Raises
    ------
    InputError
        With every fault that was found, each naming its file and its key or row.
    """
    if isinstance(source, Scenario):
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
    rows: dict[str, Callable[[int], str | None]] = {}
    unread: list[str] = []
    for key, add in (("studies", _add_candidates), ("results", _add_results)):
        try:
            if key in document:
                rows[key] = add(_table_path(path, key, document[key]), values)
        except InputError as error:
            unread += error.faults
    return _validated(values, Origin(str(path), rows), [*faults, *unread], complete=not unread)


def _parse(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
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
        raise InputError(
            f"{path} is not valid TOML: {error}{f', in {line!r}' * bool(line)}. Put text in "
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


def _table_path(scenario: Path, key: str, value: Any) -> Path:
    if not isinstance(value, str):
        other = " For one study, write [[study]]." if key == "studies" else ""
        raise InputError(f'{scenario}: {key} must name a table, as {key} = "{key}.csv".{other}')
    return scenario.parent / value.replace("\\", "/")


def _add_candidates(path: Path, values: dict[str, Any]) -> Callable[[int], str | None]:
    limits = values.get("limits")
    resources = [name for name in limits if name not in KINDS] if isinstance(limits, dict) else []
    names = [str(entry.get("name")) for entry in (*values["studies"], *values["setups"])]
    entries, table = read_candidates(path, resources, names)
    if unread := unread_columns(table, deadline="deadline_months" in values):
        values["notes"].append(f"{path}: these columns are not read: {', '.join(unread[:20])}.")
    declared = {name.casefold(): name for name in values["families"]}
    for entry in entries if "family" in table else ():
        if (family := entry.get("family")) and family not in values["families"]:
            entry["family"] = declared.get(family.casefold(), family)
    first = len(values["studies"])
    values["studies"] += entries
    values["files"].append(str(path))
    values["notes"] += [f"{path}, row {line} is left out: {why}." for line, why in table.skipped]
    return lambda index: table.where(index - first) if index >= first else None


def _add_results(path: Path, values: dict[str, Any]) -> Callable[[int], str | None]:
    from scenarios.evidence.completed import completed_studies

    kinds = {str(entry.get("name")): str(entry.get("kind")) for entry in values["studies"]}
    completed = completed_studies(path, kinds)
    places = [study.pop("where") for study in completed.studies]
    values["results"] = completed.studies
    values["files"].append(str(path))
    reasons = Counter(row.reason for row in completed.dropped)
    values["notes"] += [
        f"{path}: left out {rows:,} of its rows ({why})." for why, rows in reasons.items()
    ]
    if completed.ratio and str(values.setdefault("scale", "ratio")).lower() == "difference":
        raise InputError(f'{path} holds ratios, but the scenario does not. Set scale = "ratio".')
    return places.__getitem__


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
        if field in _BY_NAME and index in sound.get(field, ()) and str(index).strip():
            excused.add(str(index))
            sound[field][index] = {}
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
