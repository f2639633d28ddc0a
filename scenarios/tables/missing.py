"""Which cells hold no value.

A cell is *left empty* when its author meant that there is nothing to give: it may take a default.
It is *missing* when it is left empty or its value is unknown: it never counts as a number.
"""

import re
from collections.abc import Iterable

_LEFT_EMPTY = {"", "na", "n/a", "n.a.", "<na>", "nan", "null", ".", "-", "--", "–", "—"}
_UNKNOWN = {"none", "nr", "ne", "not estimable", "tbd", "missing", "?"}
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|[^\W\d][\w/¡]*[!?])|#¡\w[\w/]*!|Err:\d+")
_CODE = re.compile(r"[A-Z]{2,5}")


def is_left_empty(cell: str) -> bool:
    """Return whether stripped text is empty, NA, a dash or the like."""
    return cell.lower() in _LEFT_EMPTY


def is_missing(cell: str) -> bool:
    """Return whether stripped text is left empty, a word such as TBD, or a spreadsheet's error."""
    return (
        is_left_empty(cell)
        or cell.lower() in _UNKNOWN
        or _SPREADSHEET_ERROR.fullmatch(cell) is not None
    )


def is_missing_category(cell: str) -> bool:
    """Return `is_missing`, except for words that are no numbers but fine categories."""
    return is_missing(cell) and cell.lower() not in ("none", "nr", "ne")


def na_is_label(levels: Iterable[str], na_among_numbers: bool) -> bool | None:
    """Return whether NA in a column of words is a label, such as a region. None if in doubt.

    `levels` are the column's different cells. `na_among_numbers` says that the same table
    writes NA for a missing number.
    """
    others = set(levels) - {"NA"}
    words = [level for level in others if not is_missing_category(level)]
    if not words:
        return False
    among_codes = all(_CODE.fullmatch(word) for word in words)
    if among_codes or "" in others:
        return None if na_among_numbers else True
    return False if na_among_numbers else None
