"""Split rows into settings: the groups of `--by`, and OHDSI's analyses and comparisons.

Each row has a label in every grouping column. None, for a row whose table lacks the column,
matches any label: that is how a set of controls serves many settings.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from estimators.arrays import Ints
from estimators.design import Kind
from estimators.errors import InputError, option
from scenarios.evidence.gathering.sites import joined_column
from scenarios.readers.results.columns import EXPOSURES, OUTCOMES
from scenarios.readers.results.sheet import Sheet
from scenarios.readers.results.studies import Studies, Texts, combine, encode, repeated, texts
from scenarios.tables.labels import word_key
from scenarios.tables.numbers import holds_numbers

MAX_GROUPS = 200_000
# Rows, counted once for each group that they are in.
MAX_MEMBERS = 20_000_000
_REMARKS = re.compile("(?:foot)?notes?|comments?|remarks?")

Labels = dict[str, Texts]


class Membership(NamedTuple):
    """Each group's labels, and a (group, row) entry for every member, in the order of groups."""

    labels: list[dict[str, str]]
    group: Ints
    row: Ints


def grouping_columns(sheets: Sequence[Sheet], by: Sequence[str], pooled_by: str = "") -> Labels:
    """Return the columns of `by`, and those of OHDSI's layout whose values differ.

    The column `pooled_by` is not among them, nor is any that only renames its values.
    """
    asking = [sheet for sheet in sheets if (sheet.studies.kind == Kind.OBSERVATIONAL).any()]
    for name in by:
        for sheet in asking if any(name in sheet.table for sheet in sheets) else sheets:
            sheet.table.require(name)
    labels = {name: np.concatenate([_by_column(sheet, name) for sheet in sheets]) for name in by}
    seen = set(map(word_key, [*by, pooled_by]))
    ohdsi = [sheet for sheet in sheets if sheet.settings]
    for name in (name for sheet in ohdsi for name in sheet.settings or ()):
        if word_key(name) in seen:
            continue
        seen.add(word_key(name))
        differs = len({value for sheet in ohdsi for value in sheet.column(name)} - {None}) > 1
        if differs and not (pooled_by and _one_to_one(ohdsi, name, pooled_by)):
            labels[name] = joined_column(sheets, name)
    # Files that each hold a whole analysis are different analyses, even with no column to say so.
    whole = [s for s in sheets if s.studies.alone.any() and not s.studies.alone.all()]
    if len(whole) > 1 and not pooled_by:
        labels["table"] = _table_labels(sheets, whole)
    return labels


def _one_to_one(sheets: Sequence[Sheet], first: str, second: str) -> bool:
    columns = [joined_column(sheets, name).tolist() for name in (first, second)]
    return len(set(zip(*columns, strict=True))) == len(set(columns[0])) == len(set(columns[1]))


def _table_labels(sheets: Sequence[Sheet], whole: Sequence[Sheet]) -> Texts:
    names = [PurePath(sheet.table.source).name for sheet in sheets]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return np.concatenate(
        [
            repeated(name if sheet in whole else None, len(sheet.rows))
            for name, sheet in zip(names, sheets, strict=True)
        ]
    )


def _by_column(sheet: Sheet, name: str) -> Texts:
    """Return a column of `by`. One that names questions leaves the controls to serve them all."""
    column = sheet.column(name)
    is_control = sheet.studies.kind == Kind.CALIBRATION
    naming = {*map(word_key, (*OUTCOMES, *EXPOSURES))} - {*map(word_key, sheet.settings or ())}
    if word_key(name) in naming and sheet.studies.alone.any():
        column[is_control] = None
    elif word_key(name) == word_key(sheet.asked_by) and not is_control.all():
        asked = set(column[~is_control].tolist()) - {""}
        column[is_control] = texts(v if v in asked else None for v in column[is_control])
    return column


def refuse_hidden_columns(sheets: Sequence[Sheet], studies: Studies, setting: Ints) -> None:
    """Refuse a table that repeats its studies or controls under a column that was not read."""
    start = 0
    for sheet in sheets:
        rows = np.arange(start, start + len(sheet.rows))
        start += len(rows)
        if not (sheet.unread and sheet.named_by):
            continue
        if header := _hidden_column(sheet, studies.take(rows), setting[rows]):
            what = "controls" if sheet.ohdsi else "studies"
            raise InputError(
                f"{sheet.table.source} repeats its {what} for each '{header}'. Keep them apart "
                f"with {option('by', header)} or {option('columns', {'question': header})}, "
                "or delete that column to join them."
            )


def _hidden_column(sheet: Sheet, studies: Studies, setting: Ints) -> str | None:
    """Find an unread column of few values that tells all the rows of one name apart."""
    rows = np.flatnonzero((studies.kind == Kind.CALIBRATION) == sheet.ohdsi)
    rows = rows[studies.name[rows] != ""]
    texts_of_rows = (studies.name[rows], studies.family[rows], studies.question[rows])
    keys = [setting[rows], studies.kind[rows], *(encode(column)[0] for column in texts_of_rows)]
    code, first = combine(len(rows), keys)
    # A few of OHDSI's controls may share a name by chance; a hidden setting repeats most of them.
    if len(first) == len(rows) or (sheet.ohdsi and len(first) > len(rows) * 2 / 3):
        return None
    most_values = max(len(rows) / 2, np.bincount(code).max())
    # Numbers beside a study's several rows count or describe them, and name no question.
    only_words = not sheet.ohdsi and sheet.named_by.lower() != "name"
    for header, column in sheet.table.unread_columns():
        if header not in sheet.unread or _REMARKS.fullmatch(word_key(header)):
            continue
        if only_words and holds_numbers(column):
            continue
        value, values = encode(column.distinct()[0][sheet.rows[rows]])
        if len(values) <= most_values and len(combine(len(rows), [code, value])[1]) == len(rows):
            return header
    return None


def label_codes(labels: Mapping[str, Texts], size: int) -> Ints:
    """Number each row's combination of labels, in the order of first appearance."""
    codes = [encode(column)[0] for column in labels.values()]
    return codes[0] if len(codes) == 1 else combine(size, codes)[0]


def assign(labels: Mapping[str, Texts], code: Ints) -> Membership:
    """Put each row in every group that its labels match, or else in a new one.

    `code` numbers each row's combination of labels, as `label_codes` does.
    """
    first = np.flatnonzero(np.diff(np.maximum.accumulate(code), prepend=-1))
    limit_groups(len(first) // 2)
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
    limit_groups(len(founders))

    founders.sort()
    reach = np.array([len(joined) for joined in joins])
    limit_members(int(reach[code].sum()))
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
    """Return 0, 1, 2, ... within each of the runs of these lengths."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def limit_groups(groups: int) -> None:
    if groups > MAX_GROUPS:
        raise InputError(
            f"The rows fall into more than {MAX_GROUPS:,} groups, which is the limit. "
            "Split the table, or group by fewer columns."
        )


def limit_members(members: int) -> None:
    if members > MAX_MEMBERS:
        raise InputError(
            f"The groups hold {members:,} studies between them, counting shared rows in each. "
            f"The limit is {MAX_MEMBERS:,}: split the table."
        )
