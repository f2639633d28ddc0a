"""Columns that identify people, and show that one person has several rows."""

import re

import numpy as np

from estimators.arrays import Ints
from scenarios.tables.column import PackedColumn
from scenarios.tables.missing import is_missing

# Their headers, by `word_key`.
UNIT_ID = re.compile(
    "(?:case|person|patient|subject|participant|respondent|individual|user|customer|unit|member)"
    "(?:id|no|number)|id|pid|patid|u?subjid|respid"
)


def repeating_ids(column: PackedColumn) -> Ints | None:
    """Return a code for each row's id, or None if none repeats. A row without one is on its own."""
    if column.all_differ():
        return None
    codes, levels = column.distinct()
    lacking = np.array([is_missing(level) for level in levels])[codes]
    if np.bincount(codes[~lacking]).max(initial=0) < 2:
        return None
    return np.where(lacking, len(levels) + np.arange(len(codes)), codes)
