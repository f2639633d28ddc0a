"""A table whose columns are found by name and read as text or as numbers."""

import re
from collections.abc import Container, Sequence
from functools import cache
from itertools import compress

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, option, suggestion
from scenarios.tables.column import END, PackedColumn
from scenarios.tables.headers import RawTable, Vocabulary, tidy
from scenarios.tables.labels import usual_spellings, word_key
from scenarios.tables.missing import is_left_empty, is_missing_category, na_is_label
from scenarios.tables.numbers import decimal_marks, holds_numbers, parse
from scenarios.tables.wording import listed

_LONGEST_QUOTE = 40
_UNNAMED = re.compile(r"column \d+")
_NA = f"{END}NA{END}"


class InputTable:
    """The entries of a table. A column goes by its field or by its header.

    Attributes
    ----------
    source
        The file, for messages.
    files
        The paths that were read: none for a frame, several for a folder.
    headers
        Every column, as it is written. One that holds values under no header is "column 3".
    lines
        Each row's number, as the user sees it.
    skipped
        The number of each row that is no entry, such as a totals row, and the reason.
    caption
        The text above the header, and that of the notes.
    chosen
        The fields whose column or value the user gave.
    unmatched
        The user's choices that fit nothing here, each with its fault.
    """

    def __init__(self, raw: RawTable, vocabulary: Vocabulary, files: Sequence[str] = ()) -> None:
        headers = [tidy(header) for header in raw.headers]
        for i, column in enumerate(raw.columns):
            # R and pandas number the rows in a first column that has no header.
            if not (headers[i] or column.blank.all() or (i == 0 and holds_numbers(column))):
                headers[i] = f"column {i + 1}"
        self.source = raw.source
        self.files = tuple(files)
        self.headers = tuple(filter(None, headers))
        self.lines = raw.lines
        self.skipped: list[tuple[int, str]] = []
        self.caption = raw.caption
        self.descriptions = raw.descriptions
        self.chosen: set[str] = set()
        self.unmatched: dict[str, str] = {}
        self.na_is_label: bool | None = None
        self._vocabulary = vocabulary
        self._assumed_decimal = raw.decimal
        # These three also hold the columns that `put` adds.
        self._columns = list(compress(raw.columns, headers))
        self._titles = list(self.headers)
        self._keys = [word_key(header) for header in self.headers]
        self._bound: dict[str, list[int]] = {}
        self._replaced: set[int] = set()
        self._spelt: dict[str, list[int]] = {}
        self._read: set[int] = set()
        self._distinct: dict[int, tuple[Ints, list[str]]] = {}
        self._marks: dict[int, set[str]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    @property
    def unread(self) -> list[str]:
        """The headers of the columns that hold values, and have not been read so far."""
        return [header for header, _ in self.unread_columns()]

    @property
    def other_headers(self) -> list[str]:
        """The headers that the reader has no field for."""
        named = (header for header in self.headers if not _UNNAMED.fullmatch(header))
        return [header for header in named if header not in self._vocabulary]

    @property
    def other_numbers(self) -> list[str]:
        """Those of them that head numbers."""
        columns = dict(zip(self.headers, self._columns, strict=False))
        return [header for header in self.other_headers if holds_numbers(columns[header])]

    def unread_columns(self) -> list[tuple[str, PackedColumn]]:
        """Return those columns with their headers. Looking at them does not count as reading."""
        columns = enumerate(zip(self.headers, self._columns, strict=False))
        return [pair for i, pair in columns if i not in self._read and not pair[1].is_empty]

    def where(self, row: int) -> str:
        return f"{self.source}, row {self.lines[row]}"

    def header(self, name: str) -> str:
        """Return the column's name as the table spells it."""
        return self._titles[self._find(name)]

    def require(self, *names: str) -> None:
        """Refuse a table that lacks any of these columns."""
        if missing := [name for name in dict.fromkeys(names) if name not in self]:
            raise InputError(
                *(f"{self.source} has no column '{name}'. {self.remedy(name)}" for name in missing)
            )

    def remedy(self, name: str) -> str:
        """Return the sentences that say how to name the column of a field."""
        if name not in self._vocabulary.spellings:
            return suggestion(name, self.headers)
        bound = {self._titles[i] for found in self._bound.values() for i in found}
        free = [h for h in self.headers if h not in self._vocabulary and h not in bound]
        if not free:
            return "Add it."
        free.sort(key=lambda header: name not in re.split(r"[\W_]", header.lower()))
        header = free[0] if len(free) == 1 else "HEADER"
        among = f" HEADER is one of: {listed(free)}." if len(free) > 1 else ""
        return f"Add it, or name it with {option('columns', {name: header})}.{among}"

    def column(self, name: str) -> PackedColumn:
        """Return a column's cells. It then counts as read."""
        index = self._find(name)
        self._read.add(index)
        return self._columns[index]

    def next_unnamed(self, name: str) -> str | None:
        """Return the header of the column to the right of this one, if the file gives it none."""
        following = self.headers[self._find(name) + 1 :]
        return following[0] if following and _UNNAMED.fullmatch(following[0]) else None

    def mark_read(self, header: str) -> None:
        self._read.update(self._headed(header))

    def mark_unread(self, name: str) -> None:
        """Count a column as unread again: it was looked at, and is about something else."""
        self._read.discard(self._find(name))

    def text(self, name: str) -> list[str]:
        """Return the stripped cells. Under `family`, each takes its commonest spelling."""
        cells = self._calculated(name).text()
        if name == "family":
            # A stray capital would found a family of one, whose study counts for nothing.
            return list(map(usual_spellings(cells).__getitem__, cells))
        return cells

    def distinct(self, name: str) -> tuple[Ints, list[str]]:
        """Return each row's index into the column's different cells, and those cells."""
        column, index = self._calculated(name), self._find(name)
        if index not in self._distinct:
            self._distinct[index] = column.distinct()
        return self._distinct[index]

    def labels(self, name: str, known: Container[str] = ()) -> list[str]:
        """Return `text`, with "" for NA, a dash and the like, unless the cell is in `known`."""
        cells = self.text(name)
        empty = {cell for cell in set(cells) if is_left_empty(cell) and cell not in known}
        return ["" if cell in empty else cell for cell in cells] if empty - {""} else cells

    def blank(self, name: str) -> Bools:
        """Return where a cell is truly empty."""
        return self.column(name).blank.copy()

    def numbers(self, name: str) -> Floats:
        """Return the column's numbers, with NaN where a cell is missing."""
        column, index = self.column(name), self._find(name)
        values, faults = self._parse(index)
        if faults:
            cells = column.text()
            raise InputError(*(self._fault(name, row, cells[row], faults[row]) for row in faults))
        for rival in self._matches(name)[1:]:
            others = self._parse(rival)[0]
            if not np.isnan(others).all() and not np.allclose(values, others, 1e-9, 0, True):
                raise self._twice(name, index, rival)
            self._read.add(rival)
        return values

    def optional_numbers(self, name: str) -> Floats:
        """Return `numbers` for a field that has a default, which TBD or #DIV/0! must not take."""
        values = self.numbers(name)
        if (marked := np.flatnonzero(np.isnan(values) & ~self.blank(name))).size:
            cells = self.text(name)
            faults = [
                self._fault(name, row, cells[row], "no value. Give a number, or clear the cell.")
                for row in marked.tolist()
                if not is_left_empty(cells[row])
            ]
            if faults:
                raise InputError(*faults)
        return values

    def holds_numbers(self, name: str) -> bool:
        """Return whether the column is one of numbers, though a few cells may be faulty."""
        return holds_numbers(self.peek(name))

    def is_indicator(self, name: str) -> bool:
        """Return whether a field has columns, and all of them hold only zeros and ones."""
        found = self._matches(name)
        return bool(found) and all(self._columns[i].is_indicator() for i in found)

    def categories(self, name: str, *, free: bool = False) -> tuple[Ints, list[str]]:
        """Return each row's index into the column's distinct values, and those values.

        The index is -1 where a cell is missing. In a `free` column, whose words the user chose,
        NA may be a label.
        """
        codes, levels = self.distinct(name)
        keeps_na = "NA" in levels and (self.keeps_na(name) if free else self.na_is_label)
        labels = ["NA"] if keeps_na else []
        kept = np.array([v in labels or not is_missing_category(v) for v in levels], bool)
        return np.where(kept, np.cumsum(kept) - 1, -1)[codes], list(compress(levels, kept))

    def keeps_na(self, name: str) -> bool:
        """Return whether NA is a label in this column. Refuse if nothing shows which it is."""
        column = self.column(name)
        if holds_numbers(column):
            return False
        if self.na_is_label is not None:
            return self.na_is_label
        among_numbers = any(_NA in other.packed and holds_numbers(other) for other in self._columns)
        is_label = na_is_label(column.distinct()[1], among_numbers)
        if is_label is None:
            raise InputError(
                f"{self.source}: NA under '{self.header(name)}' may be a label, such as a region, "
                f"or a missing value. Say which: {option('columns', {'NA': 'label'})} or "
                f"{option('columns', {'NA': 'missing'})}."
            )
        return is_label

    def bind(self, name: str, header: str) -> bool:
        """Give a field the column under `header`, if there is one. No other field then has it."""
        if found := self._headed(tidy(header)):
            self._bound[name] = found
            self._spelt.clear()
        return bool(found)

    def put(self, name: str, column: PackedColumn, title: str | None = None) -> None:
        """Give a field these cells, in place of any column that it has."""
        replaced = self._matches(name)
        self._replaced.update(replaced if name in self._bound else ())
        self._titles.append(title or (self._titles[replaced[0]] if replaced else name))
        self._keys.append("")
        self._bound[name] = [len(self._columns)]
        self._columns.append(column)
        self._spelt.clear()

    def ignore(self, *names: str) -> None:
        """Make the table lack these fields, unless the user chose them."""
        self._bound |= {name: [] for name in names if name not in self.chosen}
        self._spelt.clear()

    def peek(self, name: str) -> PackedColumn:
        """Return a column's cells, without counting it as read."""
        return self._columns[self._find(name)]

    def leave_out(self, reasons: dict[int, str]) -> None:
        """Remove these rows. Those with a reason are listed in `skipped`."""
        if not reasons:
            return
        named = [(int(self.lines[row]), reason) for row, reason in reasons.items() if reason]
        self.skipped = sorted(self.skipped + named)
        keep = np.ones(len(self), bool)
        keep[list(reasons)] = False
        self._columns = [column.take(keep) for column in self._columns]
        self.lines = self.lines[keep]
        self._distinct.clear()

    def _matches(self, name: str) -> list[int]:
        """Return the columns that answer to a field or header, the best first."""
        if name in self._bound:
            return self._bound[name]
        if name not in self._spelt:
            self._spelt[name] = self._spelling(name)
        return self._spelt[name]

    def _spelling(self, name: str) -> list[int]:
        spellings = self._vocabulary.spellings.get(name)
        if spellings is None:
            return self._headed(name)
        taken = self._replaced.union(*self._bound.values())
        free = {i: key for i, key in enumerate(self._keys) if key and i not in taken}
        found = [i for i, key in free.items() if key in spellings]
        found.sort(key=lambda i: spellings.index(free[i]))
        return found or [i for i, key in free.items() if self._vocabulary.fits_pattern(name, key)]

    def _headed(self, header: str) -> list[int]:
        exact = [i for i, written in enumerate(self.headers) if written == header]
        wanted = word_key(header)
        return exact or [i for i, key in enumerate(self._keys) if key and key == wanted]

    def _find(self, name: str) -> int:
        self.require(name)
        best, *rivals = self._matches(name)
        # A column under the field's own name outranks one under a looser word, such as "type"
        # beside "kind", and any label will do to name a row.
        outranks = self._keys[best] == word_key(name) or name == "name"
        for rival in rivals:
            equal_rank = not outranks or self._keys[rival] == self._keys[best]
            if equal_rank and _differ(self._columns[best], self._columns[rival]):
                raise self._twice(name, best, rival)
        return best

    def _calculated(self, name: str) -> PackedColumn:
        column = self.column(name)
        if column.formulas is not None and column.formulas.any():
            row = int(column.formulas.argmax())
            fault = "a formula with no value. Open the file in a spreadsheet and save it."
            raise InputError(self._fault(name, row, column.text()[row], fault))
        return column

    def _fault(self, name: str, row: int, cell: str, fault: str) -> str:
        quoted = cell if len(cell) <= _LONGEST_QUOTE else cell[:_LONGEST_QUOTE] + "..."
        return f"{self.where(row)}: {self.header(name)} is {quoted!r}, {fault}"

    def _twice(self, name: str, first: int, second: int) -> InputError:
        one, other = self._titles[first], self._titles[second]
        remedy = "Remove or rename one."
        if one != other and name in self._vocabulary.spellings:
            remedy = f"Choose one, as in {option('columns', {name: one})}."
        return InputError(
            f"{self.source} has two columns for {name}, '{one}' and '{other}', and they differ. "
            + remedy
        )

    def _parse(self, index: int) -> tuple[Floats, dict[int, str]]:
        return parse(self._columns[index], cache(lambda: self._decimal(index)))

    def _decimal(self, index: int) -> str | None:
        """Return the decimal mark that the columns in use prove, or else the other columns."""
        every = range(len(self._columns))
        in_use = [i for i in every if i == index or self._titles[i] in self._vocabulary]
        for columns in (in_use, every):
            for i in columns:
                if i not in self._marks:
                    self._marks[i] = decimal_marks(self._columns[i])
            if marks := set().union(*(self._marks[i] for i in columns)):
                return marks.pop() if len(marks) == 1 else None
        return self._assumed_decimal


def _differ(first: PackedColumn, second: PackedColumn) -> bool:
    return not second.blank.all() and first.text() != second.text()
