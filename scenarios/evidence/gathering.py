"""Everything that was given, as one labelled set of studies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from estimators.arrays import Bools
from estimators.design import Kind
from estimators.errors import InputError, NoAnswerError
from scenarios.evidence import merging
from scenarios.evidence.groups import Labels, grouping_columns
from scenarios.evidence.studies import Studies, repeated
from scenarios.readers.results.columns import SITES
from scenarios.readers.results.sheet import Role, Sheet, read_sheet
from scenarios.tables import TableSource
from scenarios.tables.headers import key

if TYPE_CHECKING:
    from scenarios.model import Scenario

Sources = Sequence[tuple[TableSource, Role]]


class Gathered(NamedTuple):
    """The studies of the sheets, in order, and then the scenario's."""

    sheets: list[Sheet]
    studies: Studies
    labels: Labels
    ratio: bool
    notes: list[str]
    warnings: list[str]

    def by_sheet(self, flags: Sequence[bool]) -> Bools:
        """Each study's flag, from its sheet's. It is clear for the scenario's results."""
        sizes = [len(sheet.studies) for sheet in self.sheets]
        return np.repeat([*flags, False], [*sizes, len(self.studies) - sum(sizes)])


def gather(sources: Sources, by: Sequence[str], scenario: "Scenario | None") -> Gathered:
    sheets = _read(sources, by, scenario)
    parts = merging.with_families(sheets, scenario)
    if scenario:
        parts.append(merging.further_results(scenario, Studies.join(parts) if parts else None))
    studies = Studies.join(parts)
    if not len(studies):
        names = " or ".join(sheet.table.source for sheet in sheets) or "the scenario's results"
        what = "control" if any(sheet.role == "controls" for sheet in sheets) else "study"
        raise NoAnswerError(f"There is no {what} in {names}.")
    labels = {
        name: np.concatenate([column, repeated(None, len(studies) - len(column))])
        for name, column in grouping_columns(sheets, by).items()
    }
    notes = _notes(sheets, by, labels)
    with_results = scenario if len(parts[-1]) else None
    if labels and with_results:
        notes.append("The scenario's results count in every group.")
    warnings = _taken_as_logs(sheets, with_results)
    if len({*studies.family} - {""}) == 1:
        warnings += _pooled_sites(sheets)
    return Gathered(sheets, studies, labels, _ratio(sheets, scenario), notes, warnings)


def _read(sources: Sources, by: Sequence[str], scenario: "Scenario | None") -> list[Sheet]:
    kinds = {study.name: study.kind for study in scenario.studies} if scenario else None
    sheets: list[Sheet] = []
    faults = ["--by needs a table. Give one, or leave --by out."] * bool(by and not sources)
    for source, role in sources:
        try:
            sheets.append(read_sheet(source, role, by=by, kinds=kinds))
        except InputError as error:
            faults += error.faults
    if faults:
        raise InputError(*faults)
    return sheets


def _ratio(sheets: Sequence[Sheet], scenario: "Scenario | None") -> bool:
    stated = scenario.scale if scenario and "scale" in scenario.model_fields_set else None
    of_ratios = [sheet.table.source for sheet in sheets if sheet.ratio]
    if of_ratios and stated == "difference":
        raise InputError(
            f'{of_ratios[0]} holds ratios, but the scenario\'s scale is "difference". Correct one.'
        )
    return bool(of_ratios) or stated == "ratio"


def _taken_as_logs(sheets: Sequence[Sheet], with_results: "Scenario | None") -> list[str]:
    """A warning for each source of plain estimates that stands beside ratios."""
    if not any(sheet.ratio for sheet in sheets):
        return []
    plain = [sheet.table.source for sheet in sheets if not sheet.ratio]
    if with_results and with_results.scale != "ratio":
        plain.append("the scenario's results")
    remedy = "If they are ratios, name their column hr, rr or or."
    return [f"The estimates in {source} are read as logs of ratios. {remedy}" for source in plain]


def _pooled_sites(sheets: Sequence[Sheet]) -> list[str]:
    """A warning for each table whose one family seems to span several sources of data."""
    return [
        f"The rows of {sheet.table.source} form one family, though they differ in '{header}'. If "
        "each has biases of its own, name that column family."
        for sheet in sheets
        if sheet.settings is None and "family" not in sheet.table
        for header in sheet.table.other_headers
        if key(header) in map(key, SITES)
        and len({*sheet.column(header)[sheet.studies.kind == Kind.CALIBRATION]}) > 1
    ]


def _notes(sheets: Sequence[Sheet], by: Sequence[str], labels: Labels) -> list[str]:
    notes = []
    for sheet in sheets:
        source = sheet.table.source
        if sheet.assumed and sheet.role == "controls":
            notes.append(f"All rows are taken as controls: {source} gives no kind or truth.")
        if lacking := [name for name in by if name not in sheet.table]:
            notes.append(f"The rows of {source} count in every group: it has no {lacking[0]}.")
    notes += [
        f"The rows with no {name} form a group of their own, and count in no other."
        for name in by
        if name in labels and (labels[name] == "").any()
    ]
    if apart := [name for name in labels if name not in by]:
        notes.append(f"Controls are never mixed across {', '.join(apart)}.")
    return notes
