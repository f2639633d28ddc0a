"""Join the tables that were given and a scenario's results, and resolve their rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import Kind
from estimators.errors import InputError, NoAnswerError, option
from scenarios.evidence import repeats
from scenarios.evidence.copies import Declared, Fault
from scenarios.evidence.gathering import naming, sites
from scenarios.evidence.gathering.reading import Reading, Sources, read_sheets
from scenarios.evidence.gathering.settings import (
    Labels,
    grouping_columns,
    label_codes,
    refuse_hidden_columns,
)
from scenarios.evidence.progress import as_studies
from scenarios.evidence.resolver import resolve
from scenarios.readers.results.sheet import Sheet
from scenarios.readers.results.studies import Dropped, Studies, repeated
from scenarios.tables import unread_sentence
from scenarios.tables.labels import word_key

if TYPE_CHECKING:
    from scenarios.draft import Draft


@dataclass
class Account:
    """What was read, what was left out, and what was assumed of the rest.

    Attributes
    ----------
    ratio
        The estimates are logs of ratios.
    measure
        What they measure, such as "odds ratio", if the tables say so and agree.
    ratio_questions
        If ratios and differences are mixed, the questions that are ratios. `ratio` is then false.
    pooled_by
        The header whose values became families, if any.
    unread
        For each table, the headers of the columns that were not read.
    """

    ratio: bool = False
    measure: str = ""
    ratio_questions: frozenset[str] = frozenset()
    pooled_by: str = ""
    files: list[str] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    unread: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def unread_sentences(self) -> list[str]:
        return [unread_sentence(source, headers) for source, headers in self.unread.items()]


@dataclass(frozen=True)
class Gathered:
    """The resolved rows of the tables, in order, and then the scenario's further results.

    Attributes
    ----------
    labels
        The columns whose values are analysed apart.
    setting
        A code for each row's combination of labels.
    unasked
        Studies of an effect whose table has no column of questions.
    declared
        The scenario's questions.
    """

    sheets: list[Sheet]
    studies: Studies
    partner: Ints
    labels: Labels
    setting: Ints
    unasked: Bools
    declared: Sequence[str]
    account: Account

    def by_sheet(self, flags: Sequence[bool]) -> Bools:
        """Spread a flag of each table over its rows. It is clear for the scenario's results."""
        return _by_sheet(self.sheets, flags, len(self.studies))


def gather(sources: Sources, reading: Reading, scenario: Draft | None = None) -> Gathered:
    """Read the tables, and resolve their rows together with the scenario's results."""
    sheets = read_sheets(sources, reading, scenario)
    account = _account(sheets, scenario)
    declared = scenario.declared if scenario else Declared()
    parts: list[Studies] = []
    labels: Labels = {}
    if sheets:
        tabled = _tabled(sheets, reading, scenario, account)
        labels = grouping_columns(sheets, reading.by, account.pooled_by)
        account.notes += _grouping_notes(sheets, reading.by, labels)
        parts.append(tabled)
        if reading.pool and len(declared.families) <= 1:
            # The scenario's one family describes every database.
            declared = replace(declared, families=())
    if scenario and scenario.results:
        parts.append(_further_results(scenario, parts[0] if parts else None))
        if labels and len(parts[-1]):
            account.notes.append("The scenario's results count in every group.")
    if not sum(map(len, parts)):
        names = " or ".join(sheet.table.source for sheet in sheets) or "the scenario's results"
        what = "control" if any(sheet.role == "controls" for sheet in sheets) else "study"
        raise NoAnswerError(f"There is no {what} in {names}.")
    account.warnings += _taken_as_logs(sheets, scenario if len(parts[-1]) else None)

    studies = Studies.join(parts)
    labels = {
        name: np.concatenate([column, repeated(None, len(studies) - len(column))])
        for name, column in labels.items()
    }
    setting = label_codes(labels, len(studies))
    refuse_hidden_columns(sheets, studies, setting)
    resolved = resolve(studies, setting, declared)
    faults = resolved.faults
    if any(sheet.role == "controls" for sheet in sheets):
        # A table of controls need not hold the studies that they are paired with.
        faults = [fault for fault in faults if not fault.about]
    _refuse(studies, faults)
    account.dropped += resolved.dropped
    account.warnings += resolved.warnings
    account.notes += naming.undeclared_repeats(resolved.studies, setting)
    # With a scenario, a row that names no question is about the scenario's effect.
    columnless = _by_sheet(sheets, [not (s.asked_by or scenario) for s in sheets], len(studies))
    return Gathered(
        sheets=sheets,
        studies=resolved.studies,
        partner=resolved.partner,
        labels=labels,
        setting=setting,
        unasked=columnless & (studies.kind != Kind.CALIBRATION),
        declared=declared.questions,
        account=account,
    )


def _by_sheet(sheets: Sequence[Sheet], flags: Sequence[bool], size: int) -> Bools:
    sizes = [len(sheet.studies) for sheet in sheets]
    return np.repeat([*flags, False], [*sizes, size - sum(sizes)])


def _refuse(studies: Studies, faults: Sequence[Fault]) -> None:
    if faults:
        raise InputError(*(f"{studies.where(fault.row)}: {fault.text}" for fault in faults))


def _account(sheets: Sequence[Sheet], scenario: Draft | None) -> Account:
    stated = scenario.scale if scenario and "scale" in scenario.model_fields_set else None
    of_ratios = [sheet.table.source for sheet in sheets if sheet.ratio]
    if of_ratios and stated == "difference":
        raise InputError(
            f'{of_ratios[0]} holds ratios, but the scenario\'s scale is "difference". Correct one.'
        )
    measures = {sheet.measure for sheet in sheets}
    account = Account(
        ratio=bool(of_ratios) or stated == "ratio",
        measure=next(iter(measures)) if len(measures) == 1 else "",
        files=list(scenario.files) if scenario else [],
    )
    if len(named := sorted(measures - {""})) > 1:
        account.warnings.append(f"The tables measure unlike things: {', '.join(named)}.")
    for sheet in sheets:
        account.ratio_questions |= sheet.ratio_questions
        account.files += sheet.table.files
        account.dropped += sheet.dropped
        account.notes += sheet.notes
        account.warnings += sheet.warnings
        if sheet.assumed and sheet.role == "controls":
            source = PurePath(sheet.table.source).name
            account.notes.append(
                f"All rows are taken as controls: {source} gives no kind or truth."
            )
    return account


def _tabled(
    sheets: Sequence[Sheet], reading: Reading, scenario: Draft | None, account: Account
) -> Studies:
    """Join the tables, with their questions under common names and their sites as families."""
    parts, warnings = naming.common_questions(
        sheets, list(scenario.questions) if scenario else None
    )
    studies = Studies.join(parts)
    if reading.pool:
        found = sites.pooled(sheets, studies, reading.pool, reading.by)
    else:
        allowed = list(scenario.all_families) if scenario else []
        join = bool(allowed) or sheets[0].role == "controls"
        found = sites.implied(sheets, studies, reading.by, join_databases=join, allowed=allowed)
        if found.header and sheets[0].role != "controls":
            account.notes.append(f"Each '{found.header}' is a family, with biases of its own.")
    account.pooled_by = found.header
    account.warnings += [*warnings, *found.warnings]
    for sheet in sheets:
        if unread := [name for name in sheet.unread if word_key(name) != word_key(found.header)]:
            account.unread[sheet.table.source] = unread
    return found.studies


def _further_results(scenario: Draft, tabled: Studies | None) -> Studies:
    """Return the scenario's results, less those that a table also holds."""
    own = as_studies(scenario.progress.results, scenario.source)
    if tabled is None:
        return own
    tabled = tabled.take(np.isfinite(tabled.se))
    both, new = Studies.join([tabled, own]), np.ones(len(own), bool)
    by_name = defaultdict(list)
    for row, name in enumerate(tabled.name):
        by_name[name].append(row)
    values = set(zip(tabled.estimate.tolist(), tabled.se.tolist(), strict=True))
    faults = []
    for index, row in enumerate(range(len(tabled), len(both))):
        # A row without a name gets one in a scenario, such as "results.csv (row 7)".
        if " (row " in both.name[row]:
            new[index] = (both.estimate[row], both.se[row]) not in values
            continue
        twins = np.array(by_name.get(both.name[row], []), dtype=np.int64)
        if (both.estimate[row], both.se[row]) not in values:
            for column in (both.family, both.question):
                twins = twins[(column[twins] == "") | (column[twins] == column[row])]
        new[index] = not len(twins)
        if len(twins) and not repeats.agree(both, twins, np.array(row)).any():
            faults.append(repeats.clash(both, twins[0], row))
    _refuse(both, faults)
    return own.take(new)


def _taken_as_logs(sheets: Sequence[Sheet], with_results: Draft | None) -> list[str]:
    """Warn of each source of plain estimates that stands beside ratios."""
    if not any(sheet.ratio for sheet in sheets):
        return []
    plain = [sheet.table.source for sheet in sheets if not sheet.ratio]
    if with_results and with_results.results and with_results.scale != "ratio":
        plain.append("the scenario's results")
    remedy = "If they are ratios, name their column hr, rr or or."
    return [f"The estimates in {source} are read as logs of ratios. {remedy}" for source in plain]


def _grouping_notes(sheets: Sequence[Sheet], by: Sequence[str], labels: Labels) -> list[str]:
    notes = []
    for sheet in sheets:
        if lacking := [name for name in by if name not in sheet.table]:
            source = sheet.table.source
            notes.append(f"The rows of {source} count in every group: it has no {lacking[0]}.")
    notes += [
        f"The rows with no {name} form a group of their own, and count in no other."
        for name in by
        if (labels[name] == "").any()
    ]
    if apart := [name for name in labels if name not in by]:
        notes.append(f"Controls are never mixed across {', '.join(apart)}.")
    if databases := [name for name in apart if any(name in sheet.sites for sheet in sheets)]:
        notes.append(f"For one answer from all of them, add {option('pool', databases[0])}.")
    return notes
