"""Read a table of candidates into the entries that a scenario validates."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from estimators.errors import InputError
from scenarios.kinds import kind_hint, parse_kind
from scenarios.sizing import DESIGN_KEYS
from scenarios.tables import ColumnChoices, InputTable, TableSource, read_table, unread_sentence
from scenarios.tables.labels import label_key
from scenarios.tables.missing import is_left_empty
from scenarios.validation.fields import MAX_CANDIDATES, MAX_QUESTIONS

_TEXTS = ("name", "kind", "family", "pairs_with", "question")
_NUMBERS = (
    *("se", "cost", "min_count", "max_count", "months"),
    *("unit_cost", "unit_sd", "min_units", "max_units"),
)
_LISTS = ("requires", "excludes")
_GENERAL = (*_TEXTS, *_NUMBERS, *_LISTS, "uses")
# These are read only in rows without an se or unit_sd. Elsewhere they merely describe the study.
_DESIGN = (*DESIGN_KEYS, "units", "unit_name", "cluster_name")
_DESIGN_TEXTS = ("measure", "unit_name", "cluster_name")
_COLUMNS: dict[str, tuple[str, ...]] = dict.fromkeys((*_GENERAL, *_DESIGN), ()) | {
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
_SE_COLUMN = re.compile(r"se[ ._:]+(.+)", re.IGNORECASE)
_USE = re.compile(r"([^=:,;{}]+)[=:]\s*(\d+(?:\.\d+)?)\s*(?:[,;](?!\d)|\s*}?$)")
_SIZES = re.compile(r"\[?\s*(\d+)\s*(?:to|[-–;]|, |\.\.)\s*(\d+)\s*\]?")
# The kind of a row that is no candidate, as `kind.ignore` under [columns] can make it.
_IGNORED = "ignore"

Entry = dict[str, Any]


class Surroundings(NamedTuple):
    """What the rest of the scenario names, which the table's headers and cells may refer to."""

    resources: Collection[str] = ()
    names: Collection[str] = ()
    families: Collection[str] = ()
    questions: Collection[str] = ()
    has_deadline: bool = False


class Candidates(NamedTuple):
    """One entry a row, with the cells that are filled in. `notes` say what was not read."""

    entries: list[Entry]
    table: InputTable
    notes: list[str]


def read_candidates(
    source: TableSource, around: Surroundings, columns: ColumnChoices | None = None
) -> Candidates:
    """Read the table.

    A column named after a resource, or `uses.NAME`, holds that resource. A column `se.NAME` holds
    the SE for that question.
    """
    fields = _COLUMNS | {name: () for name in around.resources if name not in _COLUMNS}
    table = read_table(source, fields, columns=columns, shared=True)
    # A header that the user mistyped is the cause, where a field would otherwise be just missing.
    if mistyped := [table.unmatched[f] for f in ("name", "kind", "cost") if _lacks(table, f)]:
        raise InputError(*mistyped)
    table.require("name", "kind", "cost")
    if len(table) > MAX_CANDIDATES:
        raise InputError(
            f"{table.source} has {len(table):,} candidates, and the limit is {MAX_CANDIDATES:,}. "
            "Give alike ones as one row with a max_count."
        )
    kinds = table.text("kind")
    if unknown := [word for word in dict.fromkeys(kinds) if _is_unknown_kind(word)]:
        raise InputError(_unknown_kinds(table, unknown, kinds.index(unknown[0])))
    table.leave_out({row: "its kind is ignored" for row, k in enumerate(kinds) if k == _IGNORED})
    passed_over = []
    if "question" in table and not around.questions and not _implies_questions(table):
        if not table.blank("question").all():
            passed_over.append(table.header("question"))
        table.ignore("question")

    entries: list[Entry] = [{} for _ in range(len(table))]
    known = {*table.text("name"), *around.names}
    faults = _fill(entries, table, _GENERAL, known)
    _fill_by_header(entries, table, around)
    notes = [f"{table.source}, row {line} is left out: {why}." for line, why in table.skipped]
    keys = list(_GENERAL)
    if designed := {row for row, e in enumerate(entries) if not ("se" in e or "unit_sd" in e)}:
        keys += [key for key in _DESIGN if key not in around.resources]
        faults += _fill(entries, table, keys[len(_GENERAL) :], known, rows=designed)
        notes += _assume_risks([entries[row] for row in designed], table)
        _require_precision(table, entries, designed)
    _respell(entries, "family", around.families)
    _respell(entries, "question", around.questions)
    if len(around.questions) > 1 and not any(isinstance(e.get("se"), dict) for e in entries):
        table.require("question")
    faults += _misspelt_headers(table, keys)
    if around.has_deadline and "months" not in table:
        faults += _overlooked_durations(table)
    if faults:
        raise InputError(*faults)
    if unread := [*passed_over, *table.unread]:
        notes.insert(0, unread_sentence(table.source, unread))
    return Candidates(entries, table, notes)


def _is_unknown_kind(word: str) -> bool:
    return not (word == _IGNORED or is_left_empty(word) or parse_kind(word))


def _unknown_kinds(table: InputTable, words: list[str], first_row: int) -> str:
    """Name every word that is no kind at once, with how to say what each means."""
    quoted = ", ".join(repr(word[:40]) for word in words[:10])
    fault = "is not a kind of study" if len(words) == 1 else "are not kinds of study"
    return (
        f"{table.where(first_row)}: {quoted} {fault}. {kind_hint(words[0])} In the scenario, that "
        f'is a line such as "kind.observational" = ["{words[0][:40]}"] under [columns]. The KIND '
        f"{_IGNORED} leaves a row out."
    )


def _lacks(table: InputTable, field: str) -> bool:
    return field in table.unmatched and field not in table


def _implies_questions(table: InputTable) -> bool:
    """Return whether every row that names a question names one of several that are asked."""
    cells = zip(table.text("kind"), table.text("question"), strict=True)
    asked: set[str] = set()
    served: set[str] = set()
    for kind, cell in cells:
        question = "" if is_left_empty(cell) else cell
        (served if parse_kind(kind) == "calibration" else asked).add(question)
    return "" not in asked and 1 < len(asked) <= MAX_QUESTIONS and served <= {"", *asked}


def _fill(
    entries: list[Entry],
    table: InputTable,
    keys: Collection[str],
    known: Collection[str],
    rows: Collection[int] | None = None,
) -> list[str]:
    """Copy these columns into the entries, or into some of them. Return the faults."""
    faults: list[str] = []
    for key in filter(table.__contains__, keys):
        try:
            for row, value in _cells(table, key, known):
                if rows is None or row in rows:
                    entries[row][key] = value
        except InputError as error:
            faults += error.faults
    return faults


def _fill_by_header(entries: list[Entry], table: InputTable, around: Surroundings) -> None:
    """Copy the columns that are named after a resource or a question."""
    resources = {label_key(name): name for name in around.resources}
    questions = {label_key(name): name for name in around.questions}
    columns = [("uses", name, name) for name in around.resources if name not in _GENERAL]
    for header in table.headers:
        if match := _USES_COLUMN.fullmatch(header):
            columns.append(("uses", resources.get(label_key(match[1]), match[1]), header))
        elif (match := _SE_COLUMN.fullmatch(header)) and label_key(match[1]) in questions:
            columns.append(("se", questions[label_key(match[1])], header))
    for key, name, header in columns:
        for row, amount in _numbers(table, header) if header in table else ():
            by_name = entries[row].setdefault(key, {})
            if not isinstance(by_name, dict):
                raise InputError(f"{table.where(row)}: it has both se and {header}. Clear one.")
            by_name[name] = amount


def _assume_risks(designed: list[Entry], table: InputTable) -> list[str]:
    """Take a lone baseline for a risk, the only measure that needs nothing else."""
    if "baseline" not in table or any(key in table for key in ("measure", "sd", "follow_up")):
        return []
    for entry in designed:
        if "baseline" in entry:
            entry["measure"] = "risk"
    return [f"{table.source}: '{table.header('baseline')}' is read as a risk."]


def _require_precision(table: InputTable, entries: list[Entry], designed: Collection[int]) -> None:
    """Refuse a table in which nothing states a precision, and show how to name the column."""
    if len(designed) == len(entries) and not any(key in table for key in ("se", *DESIGN_KEYS)):
        raise InputError(
            table.unmatched.get("se")
            or f"{table.source} has no column 'se', nor a design's such as 'baseline' and 'units'. "
            + table.remedy("se")
        )


def _respell(entries: list[Entry], key: str, declared: Collection[str]) -> None:
    """Give each family or question the spelling under which the scenario declares it."""
    spellings = {label_key(name): name for name in declared}
    for entry in entries if declared else ():
        if (name := entry.get(key)) and name not in declared:
            entry[key] = spellings.get(label_key(name), name)


def _overlooked_durations(table: InputTable) -> Iterator[str]:
    """A deadline must not overlook a column that may hold durations."""
    unread = [header for header in table.other_headers if header in table.unread]
    numeric = [header for header in table.other_numbers if header in unread]
    if timed := [*filter(_DURATION.search, unread), *numeric]:
        yield (
            f"{table.source}: deadline_months cannot use the column '{timed[0]}'. Give each "
            "study's duration in a column 'months', which may be empty."
        )


def _cells(table: InputTable, key: str, known: Collection[str]) -> Iterator[tuple[int, Any]]:
    """Yield each filled cell of a column, with its row, as the value that a scenario takes."""
    if key == "cluster_size" and any(map(_SIZES.fullmatch, table.text(key))):
        sizes = enumerate(table.labels(key))
        return ((row, _cluster_size(cell)) for row, cell in sizes if cell)
    if key in _NUMBERS or (key in _DESIGN and key not in _DESIGN_TEXTS):
        return _numbers(table, key)
    texts = table.text(key) if key == "name" else table.labels(key, known)
    cells = compress(enumerate(texts), texts)
    if key in _LISTS:
        return ((row, _names(cell, known)) for row, cell in cells)
    if key == "uses":
        return ((row, _uses(cell, table.where(row))) for row, cell in cells)
    return cells


def _numbers(table: InputTable, name: str) -> Iterator[tuple[int, float]]:
    values = table.optional_numbers(name)
    filled = np.flatnonzero(~np.isnan(values))
    return zip(filled.tolist(), values[filled].tolist(), strict=True)


def _cluster_size(cell: str) -> list[int] | int | str:
    """Return a range such as "5 to 60", a size, or else the cell for the scenario to refuse."""
    if match := _SIZES.fullmatch(cell):
        return [int(match[1]), int(match[2])]
    return int(cell) if cell.isdecimal() else cell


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


def _misspelt_headers(table: InputTable, keys: Collection[str]) -> Iterator[str]:
    """Extra columns are welcome, but a rule must not be lost to a slip in its header."""
    absent = [key for key in keys if key not in table and key != "question"]
    for header in table.other_headers:
        near = get_close_matches(label_key(header), absent, n=1, cutoff=0.85)
        if near and header in table.unread:
            yield (
                f"{table.source}: the column '{header}' looks like '{near[0]}'. "
                "Spell it so, or give it a name that is less alike."
            )
