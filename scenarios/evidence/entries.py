"""What each row asks within each setting that it belongs to, and which rows calibrate others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import OWN_QUESTION, Kind
from estimators.errors import InputError, option
from scenarios.evidence.gathering.join import Gathered
from scenarios.evidence.gathering.settings import Membership
from scenarios.readers.results.studies import Studies, encode


class Entries(NamedTuple):
    """A (setting, row) entry for every row in each of its settings, and what it asks there.

    `asked` indexes `names`, whose first is "".
    """

    setting: Ints
    row: Ints
    asked: Ints
    names: list[str]

    @property
    def key(self) -> Ints:
        """A code for each entry's setting and question, which sorts by setting."""
        return self.setting * len(self.names) + self.asked

    def where(self, chosen: Bools | Ints) -> "Entries":
        return Entries(self.setting[chosen], self.row[chosen], self.asked[chosen], self.names)


def entries_of(studies: Studies, settings: Membership) -> Entries:
    if not studies.question.any():
        return Entries(settings.group, settings.row, np.zeros_like(settings.row), [""])
    code, names = encode(["", *studies.question.tolist()])
    return Entries(settings.group, settings.row, code[1:][settings.row], names)


def in_benchmark(studies: Studies, entries: Entries) -> Bools:
    """Flag the studies of named questions that have an experiment and an observational result."""
    kind = studies.kind[entries.row]
    counted = np.isfinite(studies.se)[entries.row] & (entries.asked > 0)
    tried = entries.key[counted & (kind == Kind.EXPERIMENT)]
    both = np.intersect1d(tried, entries.key[counted & (kind == Kind.OBSERVATIONAL)])
    return counted & (kind != Kind.CALIBRATION) & np.isin(entries.key, both)


def serving(studies: Studies, entries: Entries, declared: Sequence[str]) -> Bools:
    """Flag the controls that name a question of interest, and so serve that one alone."""
    is_control = studies.kind[entries.row] == Kind.CALIBRATION
    of_interest = np.array([name in declared for name in entries.names])
    of_interest[entries.asked[~is_control & ~studies.alone[entries.row]]] = True
    of_interest[0] = False
    return is_control & of_interest[entries.asked]


def shared_labels(studies: Studies, entries: Entries, declared: Sequence[str] = ()) -> Ints:
    """Return what each entry asks in the analysis of another question, as `Questions.asks`.

    A study of an effect that is no benchmark gets 0, since it has no place there.
    """
    is_control = studies.kind[entries.row] == Kind.CALIBRATION
    labels = np.where(is_control, OWN_QUESTION, 0)
    if len(entries.names) == 1:
        return labels
    named = is_control & (entries.asked > 0) & np.isfinite(studies.se)[entries.row]
    named &= ~serving(studies, entries, declared)
    _, code, rows = np.unique(entries.key[named], return_inverse=True, return_counts=True)
    named[named] = rows[code] > 1
    # Controls get odd labels and benchmarks even ones, so that no name can be both.
    labels[named] = 2 * entries.asked[named] - 1
    benchmark = in_benchmark(studies, entries)
    labels[benchmark] = 2 * entries.asked[benchmark]
    return labels


def settled(given: Gathered, entries: Entries) -> Entries:
    """Give a question to each study whose table names none, and keep a row to its question."""
    studies = given.studies
    if len(entries.names) > 1:
        entries = _with_unasked(given, entries)
    of_effect = studies.kind[entries.row] != Kind.CALIBRATION
    alone = studies.alone[entries.row]
    if not alone.any():
        return entries
    # A row that lacks the settings' columns joins only those that ask its question.
    joins = of_effect & ~alone & np.isin(entries.key, entries.key[alone])
    met = np.bincount(entries.row[joins], minlength=len(studies))
    refuse_unclear(given, np.flatnonzero((met > 1) & np.isfinite(studies.se)))
    return entries.where(joins | (met[entries.row] == 0) | (entries.asked == 0))


def _with_unasked(given: Gathered, entries: Entries) -> Entries:
    """Put such a study with the effect at hand, or else with its setting's only question."""
    unasked = given.unasked[entries.row] & ~given.studies.alone[entries.row]
    if not unasked.any():
        return entries
    asking = ~unasked & (given.studies.kind[entries.row] != Kind.CALIBRATION)
    width, size = len(entries.names), int(entries.setting.max()) + 1

    def questions(chosen: Bools) -> Ints:
        return np.bincount(np.unique(entries.key[chosen]) // width, minlength=size)

    at_hand = questions(asking & (entries.asked == 0)) > 0
    several = questions(asking) > 1
    unclear = ~at_hand & several & (questions(asking & ~in_benchmark(given.studies, entries)) > 0)
    refused = unasked & unclear[entries.setting] & np.isfinite(given.studies.se)[entries.row]
    refuse_unclear(given, np.unique(entries.row[refused]))
    chosen = np.zeros(size, np.int64)
    chosen[entries.setting[asking]] = entries.asked[asking]
    chosen[at_hand | several] = 0
    if len(joined := np.flatnonzero(unasked & (chosen[entries.setting] > 0))):
        source = given.studies.source[entries.row[joined[0]]]
        name = entries.names[chosen[entries.setting[joined[0]]]]
        given.account.notes.append(f"{source} names no question, and is taken to ask '{name}'.")
    return entries._replace(asked=np.where(unasked, chosen[entries.setting], entries.asked))


def refuse_unclear(given: Gathered, rows: Ints) -> None:
    asked_by = next((sheet.asked_by for sheet in given.sheets if sheet.asked_by), "")
    sites = [header for sheet in given.sheets for header in sheet.sites]
    faults = []
    for row in rows.tolist():
        lacking = [name for name, column in given.labels.items() if column[row] is None]
        columns = [name for name in lacking if name not in ("table", "family")]
        if given.unasked[row] and asked_by:
            columns.append(asked_by)
        remedy = f", or say which by adding to its table: {', '.join(columns)}" if columns else ""
        if databases := [name for name in columns if name in sites]:
            remedy += f". To join the databases, add {option('pool', databases[0])}"
        faults.append(
            f"{given.studies.where(row)}: this study can join only a single row of interest, and "
            f"there are several. Keep one{remedy}."
        )
    if faults:
        raise InputError(*faults)
