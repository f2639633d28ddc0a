"""Columns that change a table's meaning, under headers too loose to be trusted alone.

A column called `type`, `confidence` or `metric` may be about anything, so its cells decide.
"""

import re
from itertools import pairwise

from scenarios.readers.results.columns import LIMITS, OUTCOMES
from scenarios.readers.results.values.intervals import NAMED_LEVEL
from scenarios.readers.results.values.measures import parse_measure
from scenarios.tables import InputTable
from scenarios.tables.column import PackedColumn
from scenarios.tables.labels import word_key
from scenarios.tables.missing import is_missing
from scenarios.tables.numbers import holds_numbers

# These are matched to a header's `word_key`.
_OF_LEVEL = re.compile("^ci|ci$|conf|cred|interval|level|width|coverage")
_OF_ALPHA = re.compile("alpha|α|sig(?:nificance)?level")
_OF_QUESTION = re.compile(
    "end?point(?:name)?|outcome(?:measure|var|variable|label)|kpi|channel|metric(?:name)?"
    "|dep(?:endent)?var(?:iable)?"
)
# Spellings of other fields that may also head a measure, a question or a level.
_LOOSE_FIELDS = ("type", "metric", "ci", "conf", "confidence", "confint", "interval")
# Under these, OR, MD and HR are no measures.
_OF_CODES = re.compile("state|country|region|site|department|dept|team|degree|name|author")
_LEVEL = re.compile(r"(?:0?[.,])?(80?|85|89|90?|95|99|97[.,]?5)(?:[.,]?0+)? ?%?(?: ?[A-Za-z]+)*")
_SAMPLE_CHARACTERS = 100_000
_QUANTILE = re.compile(r"[qQ]?(\d+(?:\.\d+)?) ?%?")
_ALPHA = re.compile(r"0?[.,](?:01|025|05|1|2)0*")


def recognise_columns(table: InputTable) -> None:
    """Give the measure, the question, the limits and their level the columns that hold them."""
    _recognise_limits(table)
    _split_merged_header(table)
    for header, column in table.unread_columns():
        key = word_key(header)
        if header not in table.other_headers and key not in _LOOSE_FIELDS:
            continue
        if _holds_measures(column):
            if "estimate" in table and "measure" not in table and not _OF_CODES.search(key):
                table.bind("measure", header)
        elif _OF_QUESTION.fullmatch(key):
            asks = any(name in table for name in ("question", *OUTCOMES))
            if not (asks or holds_numbers(column)) and len(_words(column)) > 1:
                table.bind("question", header)
        elif all(limit in table for limit in LIMITS) and "level" not in table:
            _recognise_level(table, header, column)


def _recognise_limits(table: InputTable) -> None:
    """Find limits under two quantiles, such as `5%` and `95%`, or in Stata's one pair of brackets.

    An SE is enough without them, except beside a ratio, where Stata's is not that of the log.
    """
    if any(limit in table for limit in LIMITS) or ("se" in table and "ratio" not in table):
        return
    for lower, upper in pairwise(table.headers):
        low, high = _QUANTILE.fullmatch(lower), _QUANTILE.fullmatch(upper)
        are_quantiles = low and high and float(low[1]) + float(high[1]) in (1, 100)
        are_bracketed = re.fullmatch(r"\[[^\]]+", lower) and re.fullmatch(r"[^\[]+\]", upper)
        if are_quantiles or are_bracketed:
            table.bind("lower", lower)
            table.bind("upper", upper)


def _split_merged_header(table: InputTable) -> None:
    """Take a header such as "95% CI" that spans two columns for that of both limits."""
    if "interval" not in table or "ai" in table or any(limit in table for limit in LIMITS):
        return
    if not (len(table) and (second := table.next_unnamed("interval"))):
        return
    if word_key(table.peek(second).text()[0]).startswith(("upper", "high")):
        table.leave_out({0: ""})
    if table.holds_numbers("interval") and table.holds_numbers(second):
        header = table.header("interval")
        table.put("lower", table.column("interval"), f"lower in {header}")
        table.put("upper", table.column(second), f"upper in {header}")


def _recognise_level(table: InputTable, header: str, column: PackedColumn) -> None:
    """Take a column that holds only customary levels, or only customary values of alpha."""
    is_alpha = _OF_ALPHA.fullmatch(word_key(header))
    # Under any other header, as among notes, each cell must say what it is: "90% CI".
    is_named = is_alpha or _OF_LEVEL.search(word_key(header))
    if not (is_named or NAMED_LEVEL.search(column.packed[:_SAMPLE_CHARACTERS])):
        return
    levels = {}
    for word in _words(column):
        if is_alpha and _ALPHA.fullmatch(word):
            levels[word] = 1 - float(word.replace(",", "."))
        elif not is_alpha and (is_named or NAMED_LEVEL.match(word)) and (level := _level_in(word)):
            levels[word] = level
        else:
            return
    table.mark_read(header)
    table.put("level", PackedColumn.of_values(list(map(levels.get, column.text()))), header)


def _level_in(word: str) -> float | None:
    """Return 0.9 for 0.9, 90, 90% or "90% CI"; and None for a level that is not customary."""
    found = _LEVEL.fullmatch(word)
    if not found or word in ("8", "9"):
        return None
    return float("0." + re.sub(r"\D", "", found[1]))


def _holds_measures(column: PackedColumn) -> bool:
    # The last cell rules out most columns, without unpacking them.
    if not (is_missing(column.last()) or parse_measure(column.last())):
        return False
    words = [] if holds_numbers(column) else _words(column)
    return bool(words) and all(map(parse_measure, words))


def _words(column: PackedColumn) -> list[str]:
    return [word for word in column.distinct()[1] if not is_missing(word)]
