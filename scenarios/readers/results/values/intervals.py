"""Intervals that are written in one cell, and the confidence level of any interval."""

import re

import numpy as np

from estimators.arrays import Floats
from estimators.distributions import student_quantile
from estimators.errors import InputError, option
from scenarios.readers.results.columns import ESTIMATES, LIMITS
from scenarios.tables import InputTable
from scenarios.tables.column import PackedColumn
from scenarios.tables.missing import is_missing

DEFAULT_LEVEL = 0.95
NAMED_LEVEL = re.compile(r"(?i)(?<![\d.])([5-9]\d(?:\.\d+)?) ?% ?(?:cr?is?\b|confidence|credible)")

# A comma inside a number is one that no space follows: "0,78-0,97", but "0.78, 0.97".
_NUMBER = r"[-+−–]? ?(?:(?:\d[\d,]*[.·]|[.·]|\d+,)?\d+(?:e[-+]?\d+)?%?|inf|∞)"
_LEVEL = r"(?:(?P<level>\d\d(?:\.\d+)?) ?% ?)?(?:(?:ci|cri|confidence interval) ?[:,=]? ?)?"
_RANGE = rf"{_LEVEL}(?P<lower>{_NUMBER}) ?(?:[,;:]|to|[-–—−]) ?(?P<upper>{_NUMBER})"
_POINT = rf"(?:(?P<measure>[a-z]{{2,4}}) ?[=:,]? )?(?P<point>{_NUMBER})[ *†]*"
_ONLY_RANGE = rf"(?i)[(\[]? ?{_RANGE} ?[)\]]?"
_P_VALUE = r"(?:[,;]? ?\(?p ?[<=>] ?[\d.,·]+\)?)?"
_WITH_RANGE = rf"(?i){_POINT}(?:[(\[]|[,;] ) ?{_RANGE}{_P_VALUE} ?[)\]]?{_P_VALUE}[ *†]*"
_WITH_SE = rf"(?i){_POINT}\((?P<named>se ?[=:]? ?)?(?P<se>{_NUMBER})\)[ *†]*"
_HOLDS_INTERVAL = re.compile(r"[\d*†] ?[(\[]|% ?CI|\d to ", re.IGNORECASE)
_ONE_NUMBER = re.compile(r"[-+±]? ?\d*[.,]?\d+ ?%?")
_LEVEL_IN_HEADER = re.compile(r"(?<!\d)(?<!\d\.)(\d\d?(?:\.\d+)?)(?!\d)(?P<percent> ?%)?")
_LONGEST_CELL = 120
_USUAL_LEVELS = (80, 90, 95, 99)


def split_intervals(table: InputTable) -> None:
    """Give the parts of cells such as "0.87 (0.78, 0.97)" and "0.78–0.97" columns of their own."""
    for field in ESTIMATES:
        if field in table and _has_intervals(table.column(field).packed):
            _split_estimates(table, field)
    if "interval" not in table or all(limit in table for limit in LIMITS):
        return
    if not all(is_missing(c) or _ONE_NUMBER.fullmatch(c) for c in table.peek("interval").text()):
        cells = table.text("interval")
        parts = [_parts(_ONLY_RANGE, cell) for cell in cells]
        for row, cell in enumerate(cells):
            if not (parts[row] or is_missing(cell) or "se" in table):
                raise InputError(
                    f"{table.where(row)}: {table.header('interval')} is {cell[:40]!r}, which is "
                    "no interval. Write it as 0.78 to 0.97."
                )
        _put_parts(table, parts, table.header("interval"))


def _has_intervals(text: str) -> bool:
    marks = ("(", "[", "%", " to ")
    return any(mark in text for mark in marks) and _HOLDS_INTERVAL.search(text) is not None


def _split_estimates(table: InputTable, field: str) -> None:
    header, cells = table.header(field), table.text(field)
    says_se = re.search(r"\bs\.?e\b", header, re.IGNORECASE)
    parts = []
    for row, cell in enumerate(cells):
        found = _parts(_WITH_SE, cell)
        if found and not (says_se or "named" in found):
            # "0.87 (0,2)" is an interval. Any other lone number may be an SD or a t statistic.
            found = _parts(_WITH_RANGE, cell) if "," not in found["point"] else {}
            if not found:
                raise InputError(
                    f"{table.where(row)}: {header} is {cell!r}. If the number in brackets is the "
                    f"standard error, end the header with (SE): '{header} (SE)'."
                )
        parts.append(found or _parts(_WITH_RANGE, cell) or {"point": cell})
    table.put(field, PackedColumn.of_text(part["point"] for part in parts))
    _put_parts(table, parts, header)


def _parts(pattern: str, cell: str) -> dict[str, str]:
    match = re.fullmatch(pattern, " ".join(cell.split())) if len(cell) < _LONGEST_CELL else None
    return {name: text for name, text in match.groupdict().items() if text} if match else {}


def _put_parts(table: InputTable, parts: list[dict[str, str]], header: str) -> None:
    """Add each part as a column. A row without it keeps what the table gives elsewhere."""
    for field in (*LIMITS, "se", "level", "measure"):
        if any(field in part for part in parts):
            given = table.text(field) if field in table else [""] * len(parts)
            cells = (part.get(field, own) for part, own in zip(parts, given, strict=True))
            table.put(field, PackedColumn.of_text(cells), f"{field} in {header}")


def confidence_levels(table: InputTable) -> Floats | float:
    """Return the level of each row's limits: from its column, or from the limits' headers."""
    default = _level_in_headers(table)
    if "level" not in table:
        return default
    # A column called just "level" may be about something else.
    in_doubt = table.header("level").lower() == "level" and "level" not in table.chosen
    if in_doubt and not table.holds_numbers("level"):
        return default
    given = table.optional_numbers("level")
    levels = np.where(given > 1, given / 100, given)
    wrong = (levels < 0.5) | (levels >= 1)
    if wrong.any() and in_doubt:
        table.mark_unread("level")
        return default
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.where(row)}: {table.header('level')} is {given[row]:g}. Give a confidence "
            "level, such as 0.9 or 90."
        )
    return np.where(np.isnan(levels), default, levels)


def _level_in_headers(table: InputTable) -> float:
    """Return the level that headers state, as "Lower 90%" and "lower .90" do, or two quantiles."""
    numbers, stated = [], []
    for field in LIMITS:
        header = table.header(field)
        if found := _LEVEL_IN_HEADER.search(header):
            number = float(found[1])
            if number < 1 and not found["percent"]:
                number = round(100 * number, 6)
            numbers.append(number)
            # In a header that the user chose, a number may mean anything.
            if found["percent"] or field not in table.chosen or number in _USUAL_LEVELS:
                stated.append(number)
    if len(numbers) == 2 and sum(numbers) == 100 and numbers[0] < 50:
        stated = [numbers[1] - numbers[0]]
    if len(set(stated)) > 1 or not all(50 <= level < 100 for level in stated):
        if "level" in table.chosen:
            return DEFAULT_LEVEL
        raise InputError(
            f"{table.source}: '{table.header('lower')}' and '{table.header('upper')}' state no one "
            f"confidence level. Give it, as in {option('columns', {'level.all': '0.95'})}."
        )
    return stated[0] / 100 if stated else _level_in_caption(table)


def _level_in_caption(table: InputTable) -> float:
    """Return the level that a title, a note or the estimates' header names."""
    text = " ".join([table.caption, *(table.header(f) for f in ESTIMATES if f in table)])
    named = sorted({float(level) for level in NAMED_LEVEL.findall(text)})
    if len(named) > 1 and "level" not in table:
        raise InputError(
            f"{table.source} speaks of both {named[0]:g}% and {named[1]:g}% intervals. Give the "
            f"level of its limits, as in {option('columns', {'level.all': '0.95'})}."
        )
    return named[0] / 100 if len(named) == 1 else DEFAULT_LEVEL


def half_widths(levels: Floats | float, dof: Floats) -> Floats | float:
    """Return how many SEs a limit lies from the estimate: by Student's t where `dof` is finite."""
    if isinstance(levels, float):
        return student_quantile((1 + levels) / 2, dof if np.isfinite(dof).any() else np.inf)
    from scipy.special import stdtrit

    return stdtrit(np.minimum(dof, 1e12), (1 + levels) / 2)
