"""A table whose columns are found by name and read as text or as numbers."""

from collections.abc import Sequence
from functools import cache
from itertools import compress

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, suggestion
from scenarios.tables.column import Column
from scenarios.tables.headers import Grid, Vocabulary, key, tidy
from scenarios.tables.labels import usual_spellings
from scenarios.tables.numbers import decimal_marks, holds_numbers, is_missing, parse
from scenarios.tables.totals import summary_rows

_LONGEST_QUOTE = 40


class Table:
    """The entries of a table. A column goes by its canonical name or by its header.

    Attributes
    ----------
    source
        The file, for messages.
    headers
        Every named column, as it is written.
    lines
        Each row's number, as the user sees it.
    skipped
        The number of each row that is no entry, such as a totals row, and the reason.
    """

    def __init__(
        self, grid: Grid, vocabulary: Vocabulary, skipped: Sequence[tuple[int, str]]
    ) -> None:
        named = [(tidy(h), c) for h, c in zip(grid.headers, grid.columns, strict=True) if tidy(h)]
        self.source = grid.source
        self.headers = tuple(header for header, _ in named)
        self.lines = grid.lines
        self.skipped = list(skipped)
        self._columns = [column for _, column in named]
        self._keys = [key(header) for header in self.headers]
        self._vocabulary = vocabulary
        self._assumed_decimal = grid.decimal
        self._marks: dict[int, set[str]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    @property
    def other_headers(self) -> list[str]:
        """Those that the reader did not ask for."""
        return [header for header in self.headers if header not in self._vocabulary]

    @property
    def other_numbers(self) -> list[str]:
        """Those of them that head numbers."""
        return [
            h for h in self.other_headers if holds_numbers(self._columns[self.headers.index(h)])
        ]

    def where(self, row: int) -> str:
        return f"{self.source}, row {self.lines[row]}"

    def require(self, *names: str) -> None:
        """Refuse a table that lacks any of these columns."""
        if missing := [name for name in dict.fromkeys(names) if name not in self]:
            raise InputError(
                *(f"{self.source} has no column '{name}'. {self._hint(name)}" for name in missing)
            )

    def _hint(self, name: str) -> str:
        # A column that the reader itself needs cannot be chosen, only renamed.
        if name in self._vocabulary.spellings:
            return suggestion(name, self.headers, "Add it, or rename one of")
        return suggestion(name, self.headers)

    def header(self, name: str) -> str:
        """The column's name as the table spells it."""
        return self.headers[self._find(name)]

    def text(self, name: str) -> list[str]:
        """The stripped cells. Under `family`, each takes its commonest spelling."""
        cells = self._columns[self._find(name)].text()
        if name == "family":
            # A stray capital would found a family of one, whose study counts for nothing.
            return list(map(usual_spellings(cells).__getitem__, cells))
        return cells

    def blank(self, name: str) -> Bools:
        """Where a cell is truly empty. NA and #DIV/0! are not, and must not become defaults."""
        return self._columns[self._find(name)].blank.copy()

    def numbers(self, name: str) -> Floats:
        """The column's numbers: NaN where a cell is empty, NA or a spreadsheet's error."""
        index = self._find(name)
        values, faults = self._parse(index)
        if faults:
            cells = self._columns[index].text()
            raise InputError(
                *(
                    f"{self.where(row)}: {self.headers[index]} is {_quoted(cells[row])}, {fault}"
                    for row, fault in faults.items()
                )
            )
        for rival in self._matches(name)[1:]:
            others = self._parse(rival)[0]
            if not np.isnan(others).all() and not np.allclose(values, others, 1e-9, 0, True):
                raise self._twice(name, index, rival)
        return values

    def summaries(self, name: str) -> list[int]:
        """The entries that this column labels as a summary, though they are filled in like any."""
        return summary_rows(self._columns[self._find(name)])

    def holds_numbers(self, name: str) -> bool:
        """Whether the column is one of numbers, though a few cells may be faulty."""
        return holds_numbers(self._columns[self._find(name)])

    def categories(self, name: str) -> tuple[Ints, list[str]]:
        """Each row's index into the column's distinct values, and those values.

        The index is -1 where a cell is empty, NA or a spreadsheet's error.
        """
        codes, levels = self._columns[self._find(name)].distinct()
        # "None" is no number, but it is a fine category.
        kept = np.array([not is_missing(v) or v.lower() == "none" for v in levels], bool)
        return np.where(kept, np.cumsum(kept) - 1, -1)[codes], list(compress(levels, kept))

    def _matches(self, name: str) -> list[int]:
        """The columns that answer to a name, the best first."""
        spellings = self._vocabulary.spellings.get(name)
        if spellings is None and name in self.headers:
            return [i for i, header in enumerate(self.headers) if header == name]
        return [
            i
            for spelling in spellings or [key(name)]
            for i, found in enumerate(self._keys)
            if found == spelling
        ]

    def _find(self, name: str) -> int:
        self.require(name)
        best, *rivals = self._matches(name)
        # A column under the canonical name outranks one under a looser word, such as "type"
        # beside "kind", and any label will do to name a row.
        outranks = self._keys[best] == key(name) or name == "name"
        for rival in rivals:
            if (not outranks or self._keys[rival] == self._keys[best]) and _differ(
                self._columns[best], self._columns[rival]
            ):
                raise self._twice(name, best, rival)
        return best

    def _twice(self, name: str, first: int, second: int) -> InputError:
        return InputError(
            f"{self.source} has two columns for {name}, '{self.headers[first]}' and "
            f"'{self.headers[second]}', and they differ. Remove or rename one."
        )

    def _parse(self, index: int) -> tuple[Floats, dict[int, str]]:
        return parse(self._columns[index], cache(lambda: self._decimal(index)))

    def _decimal(self, index: int) -> str | None:
        """The decimal mark that the columns in use prove, or else the other columns."""
        every = range(len(self.headers))
        in_use = [i for i in every if i == index or self.headers[i] in self._vocabulary]
        for columns in (in_use, every):
            for i in columns:
                if i not in self._marks:
                    self._marks[i] = decimal_marks(self._columns[i])
            if marks := set().union(*(self._marks[i] for i in columns)):
                return marks.pop() if len(marks) == 1 else None
        return self._assumed_decimal


def _differ(first: Column, second: Column) -> bool:
    return not second.blank.all() and first.text() != second.text()


def _quoted(cell: str) -> str:
    return repr(cell if len(cell) <= _LONGEST_QUOTE else cell[:_LONGEST_QUOTE] + "...")
