"""From resolved rows to questions: each is a set of studies that are analysed together.

A question of interest is answered from its own studies, the controls of its setting, and the
benchmarks there: the other questions that have both an experiment and an observational study.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import OWN_QUESTION, Kind
from scenarios.evidence.alone import each_alone, named_apart
from scenarios.evidence.entries import Entries, entries_of, serving, settled, shared_labels
from scenarios.evidence.gathering.join import Account, Gathered, gather
from scenarios.evidence.gathering.reading import Reading, Sources
from scenarios.evidence.gathering.settings import assign, limit_groups, limit_members, rank_in_run
from scenarios.readers.results.studies import Studies
from scenarios.tables.labels import word_key

if TYPE_CHECKING:
    from scenarios.draft import Draft


@dataclass(frozen=True)
class Questions:
    """Studies, and the questions that they are members of. Questions may share rows.

    Attributes
    ----------
    partner
        For a paired control, the row of its study; otherwise -1.
    groups
        Each question's labels, by column.
    names, setting
        Each question's name, which is "" for the effect at hand, and the index of its setting.
    question, row, asks
        One entry for each member that has a result, in the order of the questions. `asks` is as
        in `Design.question`: 0 for a study of this question, -1 for a lone control, and a label
        from 1 for a control that repeats or a benchmark.
    """

    studies: Studies
    partner: Ints
    groups: list[dict[str, str]]
    names: list[str]
    setting: Ints
    question: Ints
    row: Ints
    asks: Ints
    account: Account

    def scale(self, question: int) -> str:
        """Return "ratio" if a question's estimates are logs of ratios, and else "difference"."""
        is_ratio = self.account.ratio or self.names[question] in self.account.ratio_questions
        return "ratio" if is_ratio else "difference"

    def members(self, chosen: Bools | Ints | slice) -> Questions:
        """Return the same questions, with only these members."""
        return replace(
            self, question=self.question[chosen], row=self.row[chosen], asks=self.asks[chosen]
        )

    def only(self, question: int) -> Questions:
        """Return the same questions, with the members of one alone."""
        return self.members(slice(*np.searchsorted(self.question, [question, question + 1])))


def ask(
    sources: Sources,
    reading: Reading | None = None,
    *,
    each: bool = False,
    scenario: Draft | None = None,
) -> Questions:
    """Read tables into questions: one for each question of interest in each setting.

    With `each`, every observational study is a question, with the controls of its family.
    """
    reading = reading or Reading()
    given = gather(sources, reading, scenario)
    given = each_alone(given) if each else replace(given, studies=named_apart(given))
    studies = given.studies
    settings = assign(given.labels, given.setting)
    entries = settled(given, entries_of(studies, settings))
    is_control = studies.kind[entries.row] == Kind.CALIBRATION

    # A setting with no study of an effect is still a question, which then has no answer.
    width = len(entries.names)
    keys = np.unique(entries.key[~is_control])
    idle = np.setdiff1d(np.arange(len(settings.labels)), keys // width)
    keys = np.union1d(keys, idle * width)
    limit_groups(len(keys))
    question, row, asks = _members(given, entries, keys)

    names = [entries.names[asked] for asked in (keys % width).tolist()]
    labels = [settings.labels[setting] for setting in (keys // width).tolist()]
    if headers := _question_headers(given, reading, names, each=each):
        labels = [
            label | dict.fromkeys(headers, name) for label, name in zip(labels, names, strict=True)
        ]
    if each and headers and "family" not in reading.by:
        # A study's name tells the questions apart; its family only chose its controls.
        for label, name in zip(labels, names, strict=True):
            label.pop("family" if name else headers[0], None)
    return Questions(
        studies=studies,
        partner=given.partner,
        groups=labels,
        names=names,
        setting=keys // width,
        question=question,
        row=row,
        asks=asks,
        account=given.account,
    )


def calibration_sets(given: Gathered) -> tuple[Questions, Entries]:
    """Return the controls and benchmarks of each setting, as a question without studies of its own.

    The entries are those of the same rows, with the ones that have no result.
    """
    studies, settings = given.studies, assign(given.labels, given.setting)
    entries = entries_of(studies, settings)
    asks = shared_labels(studies, entries)
    entries, asks = entries.where(asks != 0), asks[asks != 0]
    sets = Questions(
        studies=studies,
        partner=np.full(len(studies), -1),
        groups=settings.labels,
        names=[""] * len(settings.labels),
        setting=np.arange(len(settings.labels)),
        question=entries.setting,
        row=entries.row,
        asks=asks,
        account=given.account,
    )
    return sets.members(np.isfinite(studies.se)[entries.row]), entries


def _members(given: Gathered, entries: Entries, keys: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the `question`, `row` and `asks` of the members of the questions with these keys."""
    studies = given.studies
    usable = np.isfinite(studies.se)[entries.row]
    is_control = studies.kind[entries.row] == Kind.CALIBRATION
    labels = shared_labels(studies, entries, given.declared)
    if len(entries.names) == 1:
        return entries.setting[usable], entries.row[usable], labels[usable]
    serves = serving(studies, entries, given.declared)
    own = np.flatnonzero(usable & (~is_control | serves) & np.isin(entries.key, keys))
    own_question = np.searchsorted(keys, entries.key[own])

    shared = np.flatnonzero(usable & (labels != 0) & ~serves)
    member, joins = _crossed(entries.setting[shared], keys // len(entries.names))
    shared = shared[member]
    observed = np.zeros(len(keys), bool)
    observed[own_question[studies.kind[entries.row[own]] == Kind.OBSERVATIONAL]] = True
    wanted = is_control[shared] | (observed[joins] & (entries.key[shared] != keys[joins]))

    question = np.concatenate([own_question, joins[wanted]])
    row = entries.row[np.concatenate([own, shared[wanted]])]
    asks = np.concatenate([np.where(is_control[own], OWN_QUESTION, 0), labels[shared[wanted]]])
    order = np.argsort(question, kind="stable")
    return question[order], row[order], asks[order]


def _crossed(values: Ints, targets: Ints) -> tuple[Ints, Ints]:
    """Return the indices of every pair of equal elements. `targets` is sorted."""
    first = np.searchsorted(targets, values)
    reach = np.searchsorted(targets, values, side="right") - first
    limit_members(int(reach.sum()))
    return np.arange(len(values)).repeat(reach), first.repeat(reach) + rank_in_run(reach)


def _question_headers(
    given: Gathered, reading: Reading, names: Sequence[str], *, each: bool
) -> list[str]:
    """Return the keys under which a question's name joins its labels; none if it needs no name."""
    asking = [sheet for sheet in given.sheets if (sheet.studies.kind != Kind.CALIBRATION).any()]
    grouped_by = set(map(word_key, given.labels))
    several = len(set(names)) > 1
    if each:
        header = next((sheet.named_by for sheet in asking), "") or "name"
        return ["row" if word_key(header) in grouped_by else header] if several else []
    headers = [sheet.asked_by for sheet in asking if sheet.asked_by]
    if not any(names) or grouped_by.intersection(map(word_key, headers)):
        return []
    if not (several or reading.pool or given.declared or "question" in map(word_key, headers)):
        return []
    # OHDSI's own header labels its rows of interest too, as it does its settings.
    ohdsi = [sheet.asked_by for sheet in asking if sheet.ohdsi and sheet.asked_by]
    return ["question"] if reading.pool else list(dict.fromkeys([*ohdsi[:1], "question"]))
