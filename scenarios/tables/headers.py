"""Find the header row, by where the known column names appear."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from estimators.arrays import Ints
from scenarios.tables.column import PackedColumn, plain
from scenarios.tables.labels import word_key
from scenarios.tables.numbers import is_number

# Each field with its other spellings, the likeliest first. A pattern is matched to `word_key`s.
Fields = Mapping[str, Sequence[str | re.Pattern[str]]]

_NUMBER_WITH_INTERVAL = re.compile(r"\s*[-+−]?\d[\d.,]*\**\s*[(\[]")


@dataclass(frozen=True)
class RawTable:
    """What a source holds from its header down.

    Attributes
    ----------
    lines
        Each row's number, as the user sees it.
    decimal
        The decimal mark to assume when no cell proves one, if the kind of source implies it.
    descriptions
        What the file says of a column, by header: the variable labels of Stata and SPSS.
    caption
        The text above the header.
    """

    source: str
    headers: Sequence[str]
    columns: Sequence[PackedColumn]
    lines: Ints
    decimal: str | None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    caption: str = ""


class HeaderRow(NamedTuple):
    """A row that may be the header: how many known fields it names, and how many cells it fills."""

    known: int
    filled: int
    row: int

    @property
    def rank(self) -> tuple[int, ...]:
        # Titles and export details fill a cell or two. Among wider rows, the first is the header.
        return self.known, min(self.filled, 3), -self.row, self.filled


def tidy(header: str) -> str:
    return " ".join(plain(header).split())


class Vocabulary:
    """The fields that a reader expects, under all their spellings, and the headers it wants."""

    def __init__(self, fields: Fields, wanted: Sequence[str] = ()) -> None:
        self.spellings: dict[str, list[str]] = {}
        self.patterns: dict[str, list[re.Pattern[str]]] = {}
        for name, others in fields.items():
            words = [name, *(other for other in others if isinstance(other, str))]
            self.spellings[name] = list(dict.fromkeys(map(word_key, words)))
            if patterns := [other for other in others if not isinstance(other, str)]:
                self.patterns[name] = patterns
        self.names = [*fields, *wanted]
        self._fields = {word_key(header): header for header in wanted}
        self._fields |= {key: name for name, keys in self.spellings.items() for key in keys}
        self._fields |= {keys[0]: name for name, keys in self.spellings.items()}

    def __contains__(self, header: str) -> bool:
        return self.field_of(header) is not None

    def field_of(self, header: str) -> str | None:
        """Return the field, or the wanted header, that this spells."""
        key = word_key(header)
        if key in self._fields:
            return self._fields[key]
        return next((name for name in self.patterns if self.fits_pattern(name, key)), None)

    def fits_pattern(self, name: str, key: str) -> bool:
        return any(pattern.fullmatch(key) for pattern in self.patterns.get(name, ()))

    def find_header(self, rows: Sequence[Sequence[str]]) -> HeaderRow:
        """Return the row that names the most fields, among those that are not data."""
        best, widest = HeaderRow(0, 0, 0), 0
        for row, cells in enumerate(rows):
            filled = {i: cell for i, cell in enumerate(cells) if cell.strip()}
            # Only a row under another of about its width can be data.
            under_another = widest > max(1, 2 / 3 * len(filled))
            if under_another and any(map(_is_value, filled.values())):
                continue
            widest = max(widest, len(filled))
            known = {i: name for i, cell in filled.items() if (name := self.field_of(cell))}
            candidate = HeaderRow(len(set(known.values())), len(filled), row)
            if candidate.rank > best.rank and not (
                under_another and any(_recurs(rows, row, column) for column in known)
            ):
                best = candidate
        return best


def _is_value(cell: str) -> bool:
    return is_number(cell.strip()) or _NUMBER_WITH_INTERVAL.match(cell) is not None


def _recurs(rows: Sequence[Sequence[str]], row: int, column: int) -> bool:
    """Return whether a cell comes again in its column, in a row that is no copy of its own."""
    cells = rows[row]
    others = [other for other in rows if other != cells and len(other) > column]
    return any(other[column] == cells[column] for other in others)
