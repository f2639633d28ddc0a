"""Finding the header, by where the known column names appear."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from estimators.arrays import Ints
from scenarios.tables.column import Column, plain
from scenarios.tables.numbers import CURRENCY

# A percent sign counts, since "yes %" is not "yes", except in "95% CI".
_IGNORED = re.compile(rf"[(\[]\s*(?:in )?(?:{CURRENCY})\s*[)\]]|(?<=\d) ?%|[^\w%]|_", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """What a source holds from its header down.

    Attributes
    ----------
    lines
        Each row's number, as the user sees it.
    decimal
        The decimal mark to assume when no cell proves one, if the kind of source implies it.
    """

    source: str
    headers: Sequence[str]
    columns: Sequence[Column]
    lines: Ints
    decimal: str | None


class Header(NamedTuple):
    """A row that may be the header, and how many of the known columns it names."""

    known: int
    filled: int
    row: int

    @property
    def rank(self) -> tuple[int, ...]:
        # Titles and export details fill a cell or two. Among wider rows, the first is the header.
        return self.known, min(self.filled, 3), -self.row, self.filled


def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name)).casefold() or name.strip()


def tidy(header: str) -> str:
    return " ".join(plain(header).split())


class Vocabulary:
    """The columns that a reader expects, under all their spellings."""

    def __init__(self, columns: Mapping[str, Sequence[str]], wanted: Sequence[str]) -> None:
        self.spellings = {
            name: list(dict.fromkeys(map(key, (name, *others)))) for name, others in columns.items()
        }
        self._names = {key(name): name for name in wanted} | {
            spelling: name for name, spellings in self.spellings.items() for spelling in spellings
        }

    def __contains__(self, header: str) -> bool:
        return key(header) in self._names

    def find_header(self, rows: Iterable[Sequence[str]]) -> Header:
        """The likeliest of these rows."""
        candidates = [Header(0, 0, 0)]
        for row, cells in enumerate(rows):
            filled = [cell for cell in cells if cell.strip()]
            known = {
                self._names[spelling] for spelling in map(key, filled) if spelling in self._names
            }
            candidates.append(Header(len(known), len(filled), row))
        return max(candidates, key=lambda header: header.rank)
