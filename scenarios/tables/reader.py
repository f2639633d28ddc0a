"""From any source to a table."""

import os
from collections.abc import Container, Mapping, Sequence
from typing import Any, Protocol

from estimators.errors import InputError, option, suggestion
from scenarios.tables.asides import find_asides, notes_text
from scenarios.tables.choices import Choices, ColumnChoices, parse_choices
from scenarios.tables.column import PackedColumn
from scenarios.tables.files import PathLike, read_bytes
from scenarios.tables.formats.bundles import Bundle, Joiner, is_bundle
from scenarios.tables.formats.content import read_content
from scenarios.tables.formats.frames import read_frame
from scenarios.tables.headers import Fields, RawTable, Vocabulary
from scenarios.tables.table import InputTable


class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


TableSource = PathLike | Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def read_table(
    source: TableSource,
    fields: Fields,
    *,
    columns: ColumnChoices | None = None,
    shared: bool = False,
    wanted: Sequence[str] = (),
    optional: Sequence[str] = (),
    entries: Container[str] = (),
    join: Joiner | None = None,
) -> InputTable:
    """Read a table.

    Parameters
    ----------
    source
        A path, a pandas or polars frame, a mapping of columns, or a sequence of dicts.
        ``book.xlsx#Pilot`` names one sheet, or one table of an archive or R file.
    fields
        Each field with its other spellings, the likeliest first. Where they appear decides the
        sheet, the separator and the header row. Case, spaces and punctuation are ignored.
    columns
        What the user says about the columns: see `Choices`.
    shared
        `columns` serves other tables too, so a choice that fits nothing here is no fault.
        Pass all the tables to `check_choices` afterwards.
    wanted, optional
        Headers that the user named. The `wanted` ones must be there.
    entries
        Values of the column `name` whose rows are never taken for totals or notes.
    join
        Makes one table of a folder or zip of several.
    """
    choices = parse_choices(columns)
    vocabulary = Vocabulary(fields, [*wanted, *optional, *choices.headers.values()])
    files: list[str] = []
    if isinstance(source, str | os.PathLike):
        raw, files = _read_path(os.fspath(source), vocabulary, join)
    else:
        raw = read_frame(source)
    table = InputTable(raw, vocabulary, files)
    # A header that the user gave to a field is no field itself.
    own = Vocabulary(fields, [*wanted, *optional]) if choices.headers else vocabulary
    named = _fields_named(table, choices, own)
    _bind_headers(table, choices, named)
    asides = find_asides(raw)
    if asides and entries:
        names = table.text("name")
        asides = {row: reason for row, reason in asides.items() if names[row] not in entries}
    table.caption = f"{raw.caption} {notes_text(raw, asides)}"
    table.leave_out(asides)
    _give_values(table, choices, named)
    if not shared:
        check_choices([table])
    table.require(*wanted)
    return table


def check_choices(tables: Sequence[InputTable]) -> None:
    """Refuse each choice of a column that fits none of the tables that it was given for."""
    faults = tables[0].unmatched.items() if tables else ()
    if unmatched := [text for name, text in faults if all(name in t.unmatched for t in tables)]:
        raise InputError(*unmatched)


def _read_path(
    name: str, vocabulary: Vocabulary, join: Joiner | None
) -> tuple[RawTable, list[str]]:
    path, _, part = name.rpartition("#")
    if os.path.exists(name) or not os.path.exists(path):
        path, part = name, ""
    if os.path.isdir(path):
        bundle = Bundle.of_folder(path)
        return bundle.table(part, vocabulary, join), bundle.files
    content = [read_bytes(path)]
    if is_bundle(content[0]):
        return Bundle.of_zip(content.pop(), path).table(part, vocabulary, join), [path]
    return read_content(content.pop(), path, part, vocabulary), [path]


def _fields_named(table: InputTable, choices: Choices, vocabulary: Vocabulary) -> dict[str, str]:
    """Return the field that each of the user's names spells, and note the names that spell none."""
    named = {}
    for name in choices.fields:
        if field := vocabulary.field_of(name):
            named[name] = field
            continue
        swapped = vocabulary.field_of(choices.headers.get(name, ""))
        hint = suggestion(name, vocabulary.names)
        if swapped and name in table:
            hint = f"The field comes first: {option('columns', {swapped: name})}."
        table.unmatched[name] = f"In {option('columns')}, '{name}' is not a field. {hint}"
    return named


def _bind_headers(table: InputTable, choices: Choices, named: Mapping[str, str]) -> None:
    for name, header in choices.headers.items():
        if name not in named:
            continue
        if table.bind(named[name], header):
            table.chosen.add(named[name])
        else:
            hint = suggestion(header, table.headers)
            table.unmatched[name] = f"{table.source} has no column '{header}'. {hint}"


def _give_values(table: InputTable, choices: Choices, named: Mapping[str, str]) -> None:
    """Give every row the values that the user stated, and replace words by their meanings."""
    table.na_is_label = choices.na_is_label
    for name, field in named.items():
        if name in choices.constants:
            table.put(field, PackedColumn.of_text([choices.constants[name]] * len(table)), field)
            table.chosen.add(field)
        elif name in choices.meanings and field in table:
            codes, words = table.column(field).distinct()
            meant = [choices.meaning(name, word) for word in words]
            table.put(field, PackedColumn.of_text(map(meant.__getitem__, codes.tolist())))
        elif name in choices.meanings:
            fault = f"{table.source} has no column '{field}'. {table.remedy(field)}"
            table.unmatched.setdefault(name, fault)
