"""Columns that identify people, and words that identify the arms of a study."""

import re

import numpy as np

from estimators.arrays import Ints
from scenarios.tables.column import PackedColumn
from scenarios.tables.missing import is_missing

# Headers, by `word_key`. Without "id", such a column may hold categories instead.
UNIT_NOUN = re.compile(
    "case|person|patient|subject|participant|respondent|individual|user|customer|unit|member"
    "|client|visitor|student|employee|account"
)
UNIT_ID = re.compile(f"(?:{UNIT_NOUN.pattern})(?:id|no|number|key)|id|pid|patid|u?subjid|respid")
# Arms, by `label_key`.
UNTREATED = re.compile(
    "0|no?|none|control( group)?|ctrl|placebo|sham|untreated|unexposed|holdout|compar(ator|ison)"
    "|usual care|placebo ?/ ?control"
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
