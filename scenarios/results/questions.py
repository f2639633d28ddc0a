"""From tables to questions: each is a set of studies to be analysed together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.errors import InputError, NoAnswerError
from estimators.model import Bools, Ints, Kind
from scenarios.results import merging
from scenarios.results.groups import Labels, Membership, assign, grouping_columns, label_codes
from scenarios.results.pairs import link_pairs
from scenarios.results.sheet import Role, Sheet, read_sheet
from scenarios.results.studies import Dropped, Studies, repeated
from scenarios.tables import TableSource

if TYPE_CHECKING:
    from scenarios.model import Scenario


@dataclass(frozen=True)
class Questions:
    """Studies, and the questions that they are members of. Questions may share controls.

    Attributes
    ----------
    partner
        For a paired control, the row of its study; otherwise -1.
    groups
        Each question's labels, by column.
    question, row
        One entry for each member that has a result, in the order of the questions.
    ratio
        The estimates are logs of ratios.
    """

    studies: Studies
    partner: Ints
    groups: list[dict[str, str]]
    question: Ints
    row: Ints
    ratio: bool
    dropped: list[Dropped]
    notes: list[str]


def ask(
    sources: Sequence[tuple[TableSource, Role]],
    *,
    by: Sequence[str] = (),
    each: bool = False,
    scenario: "Scenario | None" = None,
) -> Questions:
    """Read tables into questions.

    There is one for each group of `by`, and within it one for each of OHDSI's settings and rows of
    interest, or with `each` for every observational study. Controls that are read by themselves
    make one question for each family.
    """
    sheets = _read(sources, by, scenario)
    parts = [merging.with_families(sheet, scenario) for sheet in sheets]
    if scenario:
        parts.append(merging.further_results(scenario, Studies.join(parts) if parts else None))
    studies = Studies.join(parts)
    sizes = [len(part) for part in parts]
    labels = {
        name: np.concatenate([column, repeated(None, len(studies) - len(column))])
        for name, column in grouping_columns(sheets, by).items()
    }
    if not len(studies):
        names = " or ".join(sheet.table.source for sheet in sheets) or "the scenario's results"
        what = "control" if any(role == "controls" for _, role in sources) else "study"
        raise NoAnswerError(f"There is no {what} in {names}.")
    dropped = [row for sheet in sheets for row in sheet.dropped]
    notes = _notes(sheets, [role for _, role in sources], by, labels)

    code, first = label_codes(labels, len(studies))
    unique_names = [sheet.named_by.lower() == "name" and not sheet.settings for sheet in sheets]
    repeats = merging.repeats(studies, code, np.repeat([*unique_names, False][: len(parts)], sizes))
    dropped += [
        studies.drop(row, f"already counted, from {studies.source[to]}") for row, to in repeats
    ]
    studies = _without(studies, [row for row, _ in repeats])

    controls_only = all(role == "controls" for _, role in sources) and not scenario
    candidates = {study.name for study in scenario.studies} if scenario else set()
    studies, partner = link_pairs(
        studies, code, {*studies.pairs_with} if controls_only else candidates
    )

    if each:
        studies = replace(studies, alone=studies.kind == Kind.OBSERVATIONAL)
    further = _own_questions(sheets, studies, code, labels)
    biased = studies.kind != Kind.EXPERIMENT
    if (each or controls_only) and "family" not in labels and len({*studies.family[biased]}) > 1:
        further["family"] = np.where(biased, studies.family, repeated(None, 1))
    if further:
        labels |= further
        code, first = label_codes(labels, len(studies))
    members = assign(labels, code, first)

    if (astray := _joining_several(studies, members)).any():
        passed = np.repeat(
            [*(role == "experiments" for _, role in sources), False][: len(parts)], sizes
        )
        if refused := np.flatnonzero(astray & (passed | (not each))).tolist():
            raise InputError(*(_which_question(studies, row, labels) for row in refused))
        rows = np.flatnonzero(astray).tolist()
        dropped += [
            studies.drop(row, "an experiment, and each study is taken alone") for row in rows
        ]
        studies = _without(studies, rows)

    used = np.isfinite(studies.se)[members.row]
    ratio = _ratio(sheets, scenario)
    question, row = members.group[used], members.row[used]
    return Questions(studies, partner, members.labels, question, row, ratio, dropped, notes)


def _read(
    sources: Sequence[tuple[TableSource, Role]], by: Sequence[str], scenario: "Scenario | None"
) -> list[Sheet]:
    kinds = {study.name: study.kind for study in scenario.studies} if scenario else None
    sheets: list[Sheet] = []
    faults: list[str] = []
    for source, role in sources:
        try:
            sheets.append(read_sheet(source, role, by=by, kinds=kinds))
        except InputError as error:
            faults += error.faults
    if by and not sources:
        faults.append("--by needs a table. Give one, or leave --by out.")
    if faults:
        raise InputError(*faults)
    return sheets


def _without(studies: Studies, rows: list[int]) -> Studies:
    if not rows:
        return studies
    se, alone = studies.se.copy(), studies.alone.copy()
    se[rows], alone[rows] = np.inf, False
    return replace(studies, se=se, alone=alone)


def _own_questions(sheets: Sequence[Sheet], studies: Studies, code: Ints, labels: Labels) -> Labels:
    """A column that gives each row of interest a label of its own, if they need telling apart."""
    rows = np.flatnonzero(studies.alone).tolist()
    names = [studies.label(row) for row in rows]
    uses = Counter(zip(code[rows].tolist(), names, strict=True))
    if len(set(names)) <= 1 and max(uses.values(), default=0) <= 1:
        return {}
    asking = (sheet for sheet in sheets if (sheet.studies.kind == Kind.OBSERVATIONAL).any())
    header = next((sheet.named_by for sheet in asking), "") or "name"
    column = repeated(None, len(studies))
    start = 0
    for sheet in sheets:
        # A table of other studies may say, under the same header, which question each is about.
        if header.lower() != "name" and not sheet.studies.alone.any() and header != sheet.named_by:
            given = sheet.column(header)
            column[start : start + len(given)] = np.where(given == "", column[:1], given)
        start += len(sheet.rows)
    column[studies.kind == Kind.CALIBRATION] = None
    column[rows] = [
        name if uses[code[row], name] == 1 else f"{name} (row {studies.line[row]})"
        for row, name in zip(rows, names, strict=True)
    ]
    return {"row" if header in labels else header: column}


def _joining_several(studies: Studies, members: Membership) -> Bools:
    """The studies of the effect that would be pooled with more than one row of interest."""
    asks = np.bincount(members.group, studies.alone[members.row], len(members.labels))
    met = np.bincount(members.row, asks[members.group], len(studies))
    return (met > 1) & (studies.kind != Kind.CALIBRATION) & ~studies.alone & np.isfinite(studies.se)


def _which_question(studies: Studies, row: int, labels: Labels) -> str:
    lacking = [name for name, column in labels.items() if column[row] is None]
    columns = [name for name in lacking if name.lower() not in ("name", "row", "table", "family")]
    remedy = f", or say which by adding to its table: {', '.join(columns)}" if columns else ""
    return (
        f"{studies.where(row)}: this study can join only a single row of interest, and there are "
        f"several. Keep one{remedy}."
    )


def _ratio(sheets: Sequence[Sheet], scenario: "Scenario | None") -> bool:
    of_ratios = [sheet.table.source for sheet in sheets if sheet.ratio]
    if (
        of_ratios
        and scenario
        and scenario.scale != "ratio"
        and "scale" in scenario.model_fields_set
    ):
        raise InputError(
            f'{of_ratios[0]} holds ratios, but the scenario\'s scale is "difference". Correct one.'
        )
    return bool(of_ratios or (scenario and scenario.scale == "ratio"))


def _notes(
    sheets: Sequence[Sheet], roles: Sequence[Role], by: Sequence[str], labels: Labels
) -> list[str]:
    notes = []
    any_ratio = any(sheet.ratio for sheet in sheets)
    for sheet, role in zip(sheets, roles, strict=True):
        source = sheet.table.source
        if sheet.assumed and role == "controls":
            notes.append(
                f"All rows are taken as controls: {source} has no column of kind or truth."
            )
        if lacking := [name for name in by if name not in sheet.table]:
            notes.append(f"The rows of {source} count in every group: it has no {lacking[0]}.")
        if any_ratio and not sheet.ratio:
            notes.append(f"The estimates in {source} are read as logs of ratios.")
    if apart := [name for name in labels if name not in by]:
        notes.append(f"Controls are never mixed across {', '.join(apart)}.")
    return notes
