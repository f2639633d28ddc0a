"""From tables to questions: each is a set of studies to be analysed together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import Kind
from estimators.errors import InputError
from scenarios.evidence.gathering import Sources, gather
from scenarios.evidence.groups import Labels, Membership, assign, hidden_setting, label_codes
from scenarios.evidence.merging import repeats
from scenarios.evidence.pairs import link_pairs
from scenarios.evidence.studies import Dropped, Studies, repeated
from scenarios.readers.results.sheet import Sheet
from scenarios.tables.headers import key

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
    warnings: list[str]


def ask(
    sources: Sources,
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
    given = gather(sources, by, scenario)
    sheets, studies, labels = given.sheets, given.studies, given.labels
    if each:
        studies = replace(studies, alone=studies.kind == Kind.OBSERVATIONAL)
    dropped = [row for sheet in sheets for row in sheet.dropped]
    code, first = label_codes(labels, len(studies))

    _refuse_hidden_settings(sheets, code)
    unique_names = given.by_sheet([sheet.named_by.lower() == "name" for sheet in sheets])
    again = dict(repeats(studies, code, unique_names))
    dropped += [studies.drop(row, f"also in {studies.source[at]}") for row, at in again.items()]
    studies = _without(studies, list(again))

    controls_only = any(sheet.role == "controls" for sheet in sheets)
    candidates = {study.name for study in scenario.studies} if scenario else set()
    expected = {*studies.pairs_with} if controls_only else candidates
    studies, partner = link_pairs(studies, code, expected)

    further = _own_questions(sheets, studies, code, labels)
    biased = studies.kind != Kind.EXPERIMENT
    if (each or controls_only) and "family" not in labels and len({*studies.family[biased]}) > 1:
        further["family"] = np.where(biased, studies.family, repeated(None, 1))
    if further:
        labels |= further
        code, first = label_codes(labels, len(studies))
    members = assign(labels, code, first)

    astray = _joining_several(studies, members)
    passed = given.by_sheet([sheet.role == "experiments" for sheet in sheets])
    if refused := np.flatnonzero(astray & (passed | (not each))).tolist():
        raise InputError(*(_which_question(studies, row, labels) for row in refused))
    unused = np.flatnonzero(astray).tolist()
    dropped += [studies.drop(row, "an experiment, and each study is taken alone") for row in unused]
    studies = _without(studies, unused)

    used = np.isfinite(studies.se)[members.row]
    question, row = members.group[used], members.row[used]
    groups = members.labels
    if each and "family" in further:
        # There, a study's name tells the questions apart; its family only chose its controls.
        groups = [{k: v for k, v in g.items() if k != "family"} or g for g in groups]
    return Questions(
        studies, partner, groups, question, row, given.ratio, dropped, given.notes, given.warnings
    )


def _refuse_hidden_settings(sheets: Sequence[Sheet], code: Ints) -> None:
    groups = np.split(code, np.cumsum([len(sheet.rows) for sheet in sheets], dtype=np.int64))
    for sheet, group in zip(sheets, groups, strict=False):
        if column := hidden_setting(sheet, group):
            raise InputError(
                f"{sheet.table.source} repeats its controls for each '{column}'. Keep them apart "
                f"with --by '{column}', or delete that column to pool them."
            )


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
    apart = len(set(code[rows].tolist())) == len(rows)
    asking = (sheet for sheet in sheets if (sheet.studies.kind == Kind.OBSERVATIONAL).any())
    header = next((sheet.named_by for sheet in asking), "") or "name"
    if apart and (len(set(names)) <= 1 or key(header) in map(key, labels)):
        return {}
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
