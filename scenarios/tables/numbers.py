"""Numbers as people write them: 1,234.5, 1.234,5, € 250 000, −0.3, (0.3), 12%."""

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse, islice

import numpy as np

from estimators.arrays import Floats
from scenarios.tables.column import END, PackedColumn
from scenarios.tables.missing import is_missing

# Spellings of a missing value that are common enough for the quick path.
_AS_NAN = dict.fromkeys(["", "NA"], "nan")
_FILLED = re.compile(f"[^{END}]+")
_TRUTH = {"true": 1.0, "false": 0.0}

CURRENCY = (
    r"(?:US|[ACRS]|AU|CA|HK|NZ)?\$|[€£¥₹₩₪₺₽]|kr\.?|zł|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR"
    r"|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|KRW|SGD|HKD"
)
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_SIGNS = str.maketrans("−–—‐‑’·", "-----'.")
# The long patterns stay text, and are compiled only by a file that needs them.
_NUMBER = (
    rf"(?i)(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{CURRENCY})? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?|∞|inf(?:inity)?)(?P<exponent>e[-+]?\d{1,4})?"
    rf" ?(?:(?P<after>{CURRENCY})|(?P<percent>%))?(?(open)\)|(?P<trailing>-)?)"
)


def _digits(decimal: str, group: str) -> str:
    """Digits in one convention. Groups are of three, or of two before the last as in India."""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group}' ]\d{{3}})+|(?:[{group}]\d\d)+[{group}]\d{{3}})"
    return rf"(?:{grouped}|\d*)(?:[{decimal}]\d*)?"


_OTHER = {".": ",", ",": "."}
_CONVENTIONS = {mark: _digits(mark, _OTHER[mark]) for mark in _OTHER}
# One mark before exactly three digits could be either a decimal mark or a thousands separator.
_AMBIGUOUS = re.compile(rf"{END}\s*[-+]?[1-9]\d{{0,2}}\.\d{{3}}\s*(?={END})")
_EVIDENCE = {
    mark: (
        rf"{END}\s*[-+−(]?(?:{CURRENCY})? ?-?"
        rf"(?=[.,]?\d)(?![1-9]\d{{0,2}}[.,]\d{{3}}(?![\d.,eE]))(?=[\d' ]*[.,]\d)"
        rf"{pattern}(?:[eE][-+]?\d+)? ?(?:{CURRENCY}|%)?[-)]?\s*(?={END})"
    )
    for mark, pattern in _CONVENTIONS.items()
}


class _UnreadableError(Exception):
    """What is wrong with one cell, as the rest of a sentence about it."""


def is_number(cell: str) -> bool:
    return cell.replace(".", "", 1).removeprefix("-").isdecimal() or _match(cell) is not None


def holds_numbers(column: PackedColumn) -> bool:
    """Return whether most of the column's first values are numbers, other than labelled codes."""
    if column.value_labels and column.stored is not None:
        codes = np.unique(column.stored[~np.isnan(column.stored)])
        if all(code in column.value_labels for code in codes.tolist()):
            return False
    stored = 0 if column.stored is None else int((~np.isnan(column.stored)).sum())
    written = (match[0].strip() for match in _FILLED.finditer(column.packed.strip(END)))
    sample = list(islice(filterfalse(is_missing, written), 200))
    return 2 * sum(map(is_number, sample)) + min(stored, 200) > len(sample)


def decimal_marks(column: PackedColumn) -> set[str]:
    """Return the decimal marks that its cells prove: 0,5 and 1.250.000 both prove a comma."""
    text = column.packed
    # A mark is proved by a cell that holds it, or by one that holds the other mark twice.
    return {
        mark
        for mark, evidence in _EVIDENCE.items()
        if (mark in text or re.search(rf"[{_OTHER[mark]}]\d+[{_OTHER[mark]}]", text))
        and re.search(evidence, text)
    }


def parse(column: PackedColumn, decimal: Callable[[], str | None]) -> tuple[Floats, dict[int, str]]:
    """Return the column's numbers, NaN where it has none, and the fault of each faulty row.

    `decimal` gives the file's decimal mark, or None if that is unknown. It is asked only when
    a cell needs it.
    """
    if column.stored is not None and not column.packed.strip(END):
        return column.stored.copy(), {}
    values = _quickly(column, decimal)
    faults: dict[int, str] = {}
    if values is None:
        values, faults = _cell_by_cell(column.written(), decimal)
    if column.stored is not None:
        values = np.where(np.isnan(column.stored), values, column.stored)
    return values, faults


def _quickly(column: PackedColumn, decimal: Callable[[], str | None]) -> Floats | None:
    """Parse a column that has one format throughout. Return None for any other."""
    text = column.packed
    if "_" in text:  # Python alone reads 1_2 as 12.
        return None
    symbol = next((symbol for symbol in "$€£" if symbol in text), "")
    if symbol or "," in text:
        if not (mark := decimal()):
            return None
        if symbol or _OTHER[mark] in text or " " in text:
            sign = f"(?:{re.escape(symbol)})?"
            regular = rf"-?{sign} ?(?=\d){_CONVENTIONS[mark]} ?{sign}"
            if re.search(rf"{END}(?!(?:{regular})?{END}|\Z)", text):
                return None
            for decoration in (symbol, _OTHER[mark], " ", "'"):
                text = text.replace(decoration, "")
        column = PackedColumn(text.replace(",", "."))
    elif "." in text and _AMBIGUOUS.search(text) and decimal() != ".":
        return None
    cells = column.written()
    with suppress(ValueError):
        return np.fromiter(map(float, cells), float, len(cells))
    with suppress(ValueError):
        return np.fromiter(map(float, map(_AS_NAN.get, cells, cells)), float, len(cells))
    return None


def _cell_by_cell(
    cells: list[str], decimal: Callable[[], str | None]
) -> tuple[Floats, dict[int, str]]:
    filled = {cell: text for cell in dict.fromkeys(cells) if not is_missing(text := cell.strip())}
    values: dict[str, float] = {}
    faults: dict[str, str] = {}
    if all(text.lower() in _TRUTH for text in filled.values()):
        values = {cell: _TRUTH[text.lower()] for cell, text in filled.items()}
    else:
        currency = ""
        for cell, text in filled.items():
            try:
                values[cell], sign = _read(text, decimal)
                if sign and sign != (currency := currency or sign):
                    raise _UnreadableError(f"but rows above are in {currency}. Use one currency.")
            except _UnreadableError as error:
                faults[cell] = str(error)
    rows = {i: faults[cell] for i, cell in enumerate(cells) if cell in faults} if faults else {}
    return np.array([values.get(cell, math.nan) for cell in cells], float), rows


def _match(cell: str) -> re.Match[str] | None:
    # NFKC would also turn 10² into 102.
    if not cell.isascii() and not any(c.isdigit() and not c.isdecimal() for c in cell):
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    return re.fullmatch(_NUMBER, cell) if len(cell) < 400 else None


def _read(cell: str, decimal: Callable[[], str | None]) -> tuple[float, str]:
    """Return one cell's value and its currency sign."""
    match = _match(cell)
    if cell.startswith("="):
        raise _UnreadableError(
            "a formula with no value. Open the file in a spreadsheet and save it."
        )
    if match is None:
        raise _UnreadableError("which is not a number. Write the number alone.")
    minuses = [match["open"], match["sign"] == "-", match["inner"], match["trailing"]]
    digits = match["digits"]
    if digits[0] in "∞iI":
        readings = {".": math.inf}
    else:
        exponent = int((match["exponent"] or "e0")[1:]) - (2 if match["percent"] else 0)
        readings = {
            mark: float(
                re.sub(f"[{_OTHER[mark]}' ]", "", digits).replace(",", ".") + f"e{exponent}"
            )
            for mark, convention in _CONVENTIONS.items()
            if re.fullmatch(convention, digits)
        }
    if not readings or sum(map(bool, minuses)) > 1:
        raise _UnreadableError("which is not a number. Check its signs and separators.")
    if len(set(readings.values())) == 1:
        value = next(iter(readings.values()))
    elif mark := "." if match["exponent"] and "." in digits else decimal():
        value = readings[mark]
    else:
        small, large = sorted(readings.values())
        raise _UnreadableError(
            f"which could be {small:g} or {large:g}: the file does not settle its decimal mark. "
            "Leave out thousands separators, or add a fourth decimal."
        )
    currency = (match["before"] or match["after"] or "").upper()
    return -value if any(minuses) else value, _SYMBOLS.get(currency, currency)
