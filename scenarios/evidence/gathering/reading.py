"""Read each table of results as the options and a scenario ask."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from estimators.errors import InputError, option
from scenarios.readers.results.row_kinds import Role
from scenarios.readers.results.sheet import Sheet, read_sheet
from scenarios.readers.results.values.counts import count_fields
from scenarios.tables import TableSource, check_choices

if TYPE_CHECKING:
    from scenarios.draft import Draft

Sources = Sequence[tuple[TableSource, Role]]


@dataclass(frozen=True)
class Reading:
    """How the tables are to be read and grouped: the options of `estimate` and `bias`."""

    by: Sequence[str] = ()
    pool: str | None = None
    columns: Mapping[str, Any] | None = None
    measure: str | None = None
    unblind: bool = False


def read_sheets(sources: Sources, reading: Reading, scenario: Draft | None) -> list[Sheet]:
    """Read every table, and raise the faults of all of them together."""
    faults = [
        f"{option(name)} needs a table. Give one, or leave it out."
        for name, value in vars(reading).items()
        if value and not sources
    ]
    kinds = {study.name: study.kind for study in scenario.studies} if scenario else {}
    ratios = scenario is not None and scenario.scale == "ratio"
    may_mix = len(sources) == 1 and scenario is None
    sheets = []
    for source, role in sources:
        own, shared = reading, len(sources) > 1
        if scenario and scenario.columns and _is_among(source, scenario.files):
            own = replace(reading, columns={**scenario.columns, **(reading.columns or {})})
            shared = True
        try:
            sheets.append(
                read_one(source, role, own, kinds, shared=shared, ratios=ratios, may_mix=may_mix)
            )
        except InputError as error:
            faults += error.faults
    if faults:
        raise InputError(*faults)
    if reading.columns and len(sheets) > 1:
        check_choices([sheet.table for sheet in sheets])
    return sheets


def read_one(
    source: TableSource,
    role: Role,
    reading: Reading,
    kinds: Mapping[str, str],
    *,
    shared: bool,
    ratios: bool,
    may_mix: bool = False,
) -> Sheet:
    """Read a table. For a scenario of `ratios`, counts give ratios unless a measure is asked for.

    If `shared`, the choice of columns also serves other tables, and need not fit this one.
    """

    def read(measure: str | None) -> Sheet:
        return read_sheet(
            source,
            role,
            by=[*reading.by, reading.pool] if reading.pool else reading.by,
            kinds=kinds,
            columns=reading.columns,
            shared=shared,
            measure=measure,
            unblind=reading.unblind,
            may_mix=may_mix,
        )

    sheet = read(reading.measure)
    # A measure also picks among stated estimates, so it is given only to a table of counts.
    if ratios and not (reading.measure or sheet.ratio) and count_fields(sheet.table):
        return read("ratio")
    return sheet


def _is_among(source: TableSource, files: Sequence[str]) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.realpath(source) in map(os.path.realpath, files)
