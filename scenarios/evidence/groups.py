"""Which rows belong together.

Each row has a label in every grouping column. None, for a row whose table lacks the column,
matches any label: that is how a set of controls serves many rows of interest.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from estimators.arrays import Ints
from estimators.design import Kind
from estimators.errors import InputError
from scenarios.evidence.studies import Texts, combine, encode, repeated
from scenarios.readers.results.columns import EXPOSURES, OUTCOMES
from scenarios.readers.results.sheet import Sheet
from scenarios.tables.headers import key

MAX_GROUPS = 200_000
# Rows, counted once for each group that they are in.
MAX_MEMBERS = 20_000_000

Labels = dict[str, Texts]


class Membership(NamedTuple):
    """Each group's labels, and a (group, row) entry for every member, in the order of groups."""

    labels: list[dict[str, str]]
    group: Ints
    row: Ints


def grouping_columns(sheets: Sequence[Sheet], by: Sequence[str]) -> Labels:
    """The columns of `by`, and those of OHDSI's layout whose values differ."""
    for name in by:
        asking = [sheet for sheet in sheets if (sheet.studies.kind == Kind.OBSERVATIONAL).any()]
        for sheet in asking if any(name in sheet.table for sheet in sheets) else sheets:
            sheet.table.require(name)
    labels = {name: np.concatenate([_asked_by(sheet, name) for sheet in sheets]) for name in by}
    seen = set(map(key, by))
    ohdsi = [sheet for sheet in sheets if sheet.settings is not None]
    for name in (name for sheet in ohdsi for name in sheet.settings or ()):
        if key(name) not in seen and len({v for s in ohdsi for v in s.column(name)} - {None}) > 1:
            labels[name] = np.concatenate([sheet.column(name) for sheet in sheets])
        seen.add(key(name))
    # Files that each hold a whole analysis are different analyses, even with no column to say so.
    whole = [s for s in ohdsi if s.studies.alone.any() and not s.studies.alone.all()]
    if len(whole) > 1:
        names = [PurePath(sheet.table.source).name for sheet in sheets]
        if len(set(names)) < len(names):
            names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
        parts = [
            repeated(name if sheet in whole else None, len(sheet.rows))
            for name, sheet in zip(names, sheets, strict=True)
        ]
        labels["table"] = np.concatenate(parts)
    return labels


def hidden_setting(sheet: Sheet, group: Ints) -> str | None:
    """In OHDSI's layout, a further column under whose values a group's controls are repeated."""
    if sheet.settings is None or not sheet.named_by:
        return None
    controls = sheet.studies.kind == Kind.CALIBRATION
    size = int(controls.sum())
    keys = [
        group[controls],
        *(encode(c[controls])[0] for c in (sheet.studies.name, sheet.studies.family)),
    ]
    if len(combine(size, keys)[1]) > size * 2 / 3:
        return None
    for header in sheet.table.other_headers:
        codes, values = encode(sheet.column(header)[controls])
        if 1 < len(values) <= size / 2 and len(combine(size, [*keys, codes])[1]) == size:
            return header
    return None


def _asked_by(sheet: Sheet, name: str) -> Texts:
    """A column of `by`. One that names OHDSI's rows of interest leaves the controls to them all."""
    column = sheet.column(name)
    naming = set(map(key, (*OUTCOMES, *EXPOSURES))) - set(map(key, sheet.settings or ()))
    if key(name) in naming and sheet.studies.alone.any():
        column[sheet.studies.kind == Kind.CALIBRATION] = None
    return column


def label_codes(labels: Mapping[str, Texts], size: int) -> tuple[Ints, Ints]:
    """A code for each row's combination of labels, and the first row of each."""
    return combine(size, (encode(column)[0] for column in labels.values()))


def assign(labels: Mapping[str, Texts], code: Ints, first: Ints) -> Membership:
    """Put each row in every group that its labels match, or else in a new one."""
    _limit(len(first), 2 * MAX_GROUPS)
    combinations = list(zip(*(column[first] for column in labels.values()), strict=True)) or [()]
    by_pattern = defaultdict(list)
    for index, values in enumerate(combinations):
        by_pattern[tuple(i for i, value in enumerate(values) if value is not None)].append(index)

    founders: list[int] = []
    joins: list[list[int]] = [[] for _ in combinations]
    for pattern in sorted(by_pattern, key=len, reverse=True):
        matching = defaultdict(list)
        for founder in founders:
            matching[tuple(combinations[founder][i] for i in pattern)].append(founder)
        for index in by_pattern[pattern]:
            joins[index] = matching.get(tuple(combinations[index][i] for i in pattern), [index])
            if joins[index] == [index]:
                founders.append(index)
    _limit(len(founders), MAX_GROUPS)

    founders.sort()
    reach = np.array([len(joined) for joined in joins])
    if (members := int(reach[code].sum())) > MAX_MEMBERS:
        raise InputError(
            f"The groups hold {members:,} studies between them, counting shared rows in each. "
            f"The limit is {MAX_MEMBERS:,}: split the table."
        )
    targets = np.searchsorted(founders, [founder for joined in joins for founder in joined])
    row = np.repeat(np.arange(len(code)), reach[code])
    group = targets[(np.cumsum(reach) - reach)[code][row] + rank_in_run(reach[code])]
    order = np.argsort(group, kind="stable")
    named = [
        {name: v for name, v in zip(labels, combinations[f], strict=True) if v is not None}
        for f in founders
    ]
    return Membership(named, group[order], row[order])


def rank_in_run(lengths: Ints) -> Ints:
    """0, 1, 2, ... within each of the runs of these lengths."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _limit(groups: int, most: int) -> None:
    if groups > most:
        raise InputError(
            f"The rows fall into more than {MAX_GROUPS:,} groups, which is the limit. "
            "Split the table, or group by fewer columns."
        )
