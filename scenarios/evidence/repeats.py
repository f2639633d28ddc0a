"""Count each study once, however many rows and tables report it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Ints
from estimators.design import Kind
from scenarios.evidence.copies import Fault
from scenarios.readers.results.studies import Dropped, Studies, combine, encode

# Two records of one study may differ by this share of its SE, through rounding.
SAME_RESULT = 0.05


class RepeatedRows(NamedTuple):
    """Rows with the name, kind, family, question and setting of an earlier one, and that one."""

    later: Ints
    earlier: Ints

    def where(self, chosen: Bools) -> "RepeatedRows":
        return RepeatedRows(self.later[chosen], self.earlier[chosen])


def find_repeats(studies: Studies, setting: Ints) -> RepeatedRows:
    """Find the repeats among the named rows that have a result."""
    names, distinct = encode(studies.name)
    # Most tables have no name twice in a setting, which one sort shows.
    if distinct == [""] or np.diff(np.sort(setting * len(distinct) + names)).all():
        return RepeatedRows(names[:0], names[:0])
    rows = np.flatnonzero((studies.name != "") & np.isfinite(studies.se))
    keys = [setting, studies.kind, encode(studies.family)[0], encode(studies.question)[0], names]
    code, first = combine(len(rows), (key[rows] for key in keys))
    earlier = rows[first[code]]
    return RepeatedRows(rows, earlier).where(rows != earlier)


def agree(studies: Studies, first: Ints, second: Ints) -> Bools:
    """Tell whether two rows hold the same result, up to rounding."""
    estimates = np.abs(studies.estimate[first] - studies.estimate[second])
    errors = np.abs(studies.se[first] - studies.se[second])
    return np.maximum(estimates, errors) <= SAME_RESULT * studies.se[first]


def clash(studies: Studies, row: int, other: int) -> Fault:
    return Fault(
        row,
        f"it and {studies.where(other)} are both named '{studies.name[row]}', with other numbers. "
        "Remove one, or rename one if it is another study.",
    )


def without(studies: Studies, rows: Ints) -> Studies:
    """Return the studies with these rows counting for nothing."""
    if not len(rows):
        return studies
    se, alone = studies.se.copy(), studies.alone.copy()
    se[rows], alone[rows] = np.inf, False
    return replace(studies, se=se, alone=alone)


def drop_duplicates(
    studies: Studies, repeats: RepeatedRows
) -> tuple[Studies, list[Dropped], list[Fault]]:
    """Leave out the rows that an earlier table also holds, and refuse those that contradict it."""
    across = repeats.where(studies.source[repeats.later] != studies.source[repeats.earlier])
    same = agree(studies, across.earlier, across.later)
    duplicates = across.where(same)
    dropped = [
        studies.drop(row, f"also in {studies.source[other]}")
        for row, other in zip(*duplicates, strict=True)
    ]
    # Controls are often just numbered, and a row of interest is named after its outcome.
    named = (studies.kind[across.later] != Kind.CALIBRATION) & has_own_name(studies, across.later)
    faults = [clash(studies, *pair) for pair in zip(*across.where(~same & named), strict=True)]
    return without(studies, duplicates.later), dropped, faults


def has_own_name(studies: Studies, rows: Ints) -> Bools:
    """Tell whether a row's name is that of a study, and not merely of what it asks."""
    return (studies.name[rows] != studies.question[rows]) & ~studies.alone[rows]


def of_one_study(studies: Studies, repeats: RepeatedRows) -> RepeatedRows:
    """Keep the repeats that show one study twice in one table.

    Controls with one name are independent, unless they name one question or hold one result.
    """
    later, earlier = repeats
    identical = (studies.estimate[later] == studies.estimate[earlier]) & (
        studies.se[later] == studies.se[earlier]
    )
    proven = (studies.kind[later] != Kind.CALIBRATION) | (studies.question[later] != "") | identical
    in_one_table = studies.source[later] == studies.source[earlier]
    return repeats.where(proven & in_one_table & has_own_name(studies, later))


def merge(studies: Studies, repeats: RepeatedRows) -> tuple[Studies, list[str]]:
    """Merge the rows of each study into its first, and say so.

    Their errors are taken to be perfectly correlated, which can only overstate the SE: the
    estimate and the SE are both means weighted by inverse variance.
    """
    if not len(repeats.later):
        return studies, []
    firsts = np.unique(repeats.earlier)
    rows = np.concatenate([firsts, repeats.later])
    study = np.searchsorted(firsts, np.concatenate([firsts, repeats.earlier]))
    weight = studies.se[rows] ** -2.0
    share = weight / np.bincount(study, weight)[study]
    estimate, se = studies.estimate.copy(), studies.se.copy()
    estimate[firsts] = np.bincount(study, share * studies.estimate[rows])
    se[firsts] = np.bincount(study, share * studies.se[rows])
    merged = without(replace(studies, estimate=estimate, se=se), repeats.later)
    others = f", and so do {len(firsts) - 1:,} more" if len(firsts) > 1 else ""
    warning = (
        f"The study '{studies.name[firsts[0]]}' has several rows on one question{others}. They "
        "count as one study, no more precise than its rows. If they are independent, name each "
        "differently."
    )
    return merged, [warning]
