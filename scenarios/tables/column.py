"""One column of cells, held in little memory."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from estimators.arrays import Bools, Floats, Ints

END = "\0"

# Past this a float no longer tells whole numbers apart, and long identifiers would merge.
_EXACT = 2**53
_SAMPLE_CHARACTERS = 5_000
# No-break spaces become spaces; zero-width spaces, direction marks and byte-order marks vanish.
_INVISIBLE = {"\xa0": " ", "\u202f": " ", "\u200b": "", "\u200e": "", "\u200f": "", "\ufeff": ""}
# The apostrophe that keeps a spreadsheet from running text as a formula.
_FORMULA_GUARD = re.compile(f"{END}'(?=[-=+@])")
_VISIBLE = re.compile(rf"[^\s{END}]")
_ONLY_SPACES = re.compile(rf"{END}\s+(?={END})")


@dataclass(frozen=True)
class PackedColumn:
    """Cells as one string, each between two `END`s.

    That takes an eighth of the memory of a list, and lets one search cover the whole column.

    Attributes
    ----------
    stored
        The cells that a workbook or frame held as numbers, whose text is empty; NaN elsewhere.
    value_labels
        The words that Stata or SPSS shows for stored numbers. They are the cells' text.
    formulas
        The cells that hold a formula with no value.
    """

    packed: str
    stored: Floats | None = None
    value_labels: Mapping[float, str] | None = None
    formulas: Bools | None = None

    @classmethod
    def of_text(cls, cells: Iterable[str]) -> "PackedColumn":
        """Pack text. Each item is one cell, or several joined by `END`."""
        return cls(_FORMULA_GUARD.sub(END, plain(END.join(["", *cells, ""]))))

    @classmethod
    def of_values(cls, values: Sequence[Any] | np.ndarray) -> "PackedColumn":
        """Pack cells of any type. None and NaN are empty."""
        if isinstance(values, np.ndarray):
            kind = values.dtype.kind
            if kind == "f" or (kind in "iu" and (np.abs(values) < _EXACT).all()):
                return cls(END * (len(values) + 1), values.astype(float))
            if kind == "b":
                return cls.of_text(np.array(["False", "True"], object)[values * 1].tolist())
            values = (values.astype(str) if kind in "mM" else values).tolist()
        types = set(map(type, values))
        if types <= {float, type(None)}:
            return cls.of_values(np.array(values, float))
        if types == {int} and max(map(abs, values)) < _EXACT:
            return cls.of_values(np.array(values, float))
        if types == {str} and END not in "".join(values):
            return cls.of_text(values)
        stored = np.full(len(values), np.nan)
        texts = [""] * len(values)
        for i, value in enumerate(values):
            if isinstance(value, float) or (_is_number(value) and abs(value) < _EXACT):
                stored[i] = value
            elif value is not None:
                texts[i] = as_text(value).replace(END, "")
        return cls(cls.of_text(texts).packed, stored)

    @classmethod
    def join(cls, parts: Sequence["PackedColumn"]) -> "PackedColumn":
        """Return the cells of these columns, one after another."""
        packed = "".join([END, *(part.packed[1:] for part in parts)])
        if all(part.stored is None for part in parts):
            return cls(packed)
        stored = [np.full(len(p), np.nan) if p.stored is None else p.stored for p in parts]
        return cls(packed, np.concatenate(stored), parts[0].value_labels)

    def __len__(self) -> int:
        return self.packed.count(END) - 1

    @property
    def is_empty(self) -> bool:
        return not _VISIBLE.search(self.packed) and (
            self.stored is None or bool(np.isnan(self.stored).all())
        )

    def written(self) -> list[str]:
        """Return the cells' text, unstripped and without the stored numbers."""
        cells = self.packed.split(END)
        del cells[0], cells[-1]
        return cells

    def text(self) -> list[str]:
        cells = self.written()
        if not self.packed.isascii() or any(space in self.packed for space in " \t\n\r\v\f"):
            cells = list(map(str.strip, cells))
        if self.stored is not None:
            rows = np.flatnonzero(~np.isnan(self.stored))
            values, which = np.unique(self.stored[rows], return_inverse=True)
            labels = [self._shown(value) for value in values.tolist()]
            for row, label in zip(rows.tolist(), which.tolist(), strict=True):
                cells[row] = labels[label]
        return cells

    def distinct(self) -> tuple[Ints, list[str]]:
        """Return each cell's index into the column's different texts, and those texts."""
        if self.stored is not None and not self.packed.strip(END) and not self.value_labels:
            values = np.unique(self.stored)
            levels = ["" if math.isnan(value) else as_text(value) for value in values.tolist()]
            return np.searchsorted(values, self.stored), levels
        cells = self.written() if self.stored is None else self.text()
        index: dict[str, int] = {}
        code = {cell: index.setdefault(cell.strip(), len(index)) for cell in dict.fromkeys(cells)}
        return np.fromiter(map(code.__getitem__, cells), np.int64, len(cells)), list(index)

    def all_differ(self) -> bool:
        """Return whether no two cells are alike. It is much quicker than `distinct`."""
        if self.stored is not None and not self.packed.strip(END):
            return len(np.unique(self.stored)) == len(self.stored)
        cells = self.written() if self.stored is None else self.text()
        return len(set(cells)) == len(cells)

    def is_indicator(self) -> bool:
        """Return whether the first cells are zeros and ones, with at least one zero."""
        first = set(self.packed[:_SAMPLE_CHARACTERS].split(END)[:-1])
        if self.stored is not None:
            stored = self.stored[:_SAMPLE_CHARACTERS]
            first.update(map(as_text, stored[~np.isnan(stored)].tolist()))
        return "0" in first and first <= {"", "0", "1"} and len(self) > 2

    def last(self) -> str:
        """Return the text of the last cell, without unpacking the others."""
        if self.stored is not None and not np.isnan(self.stored[-1]):
            return as_text(float(self.stored[-1]))
        return self.packed[self.packed.rindex(END, 0, -1) + 1 : -1].strip()

    @cached_property
    def blank(self) -> Bools:
        text = _ONLY_SPACES.sub(END, self.packed).encode(errors="replace")
        blank = np.diff(np.flatnonzero(np.frombuffer(text, np.uint8) == 0)) == 1
        return blank if self.stored is None else blank & np.isnan(self.stored)

    def take(self, keep: Bools) -> "PackedColumn":
        packed = END.join(["", *compress(self.written(), keep.tolist()), ""])
        stored = None if self.stored is None else self.stored[keep]
        formulas = None if self.formulas is None else self.formulas[keep]
        return PackedColumn(packed, stored, self.value_labels, formulas)

    def cleared(self, rows: Bools) -> "PackedColumn":
        """Return the column with these rows empty."""
        cells = ("" if clear else cell for cell, clear in zip(self.written(), rows, strict=True))
        stored = None if self.stored is None else np.where(rows, np.nan, self.stored)
        return PackedColumn(END.join(["", *cells, ""]), stored)

    def _shown(self, value: float) -> str:
        return (self.value_labels or {}).get(value) or as_text(value)


def plain(text: str) -> str:
    """Normalise Unicode, and remove the characters that cannot be seen."""
    if text.isascii():
        return text
    for invisible, replacement in _INVISIBLE.items():
        text = text.replace(invisible, replacement)
    return unicodedata.normalize("NFC", text)


def as_text(value: object) -> str:
    """Return a cell as a spreadsheet shows it: 3, not 3.0."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < _EXACT else str(value)
    if isinstance(value, list | tuple | set | np.ndarray):
        return "; ".join(map(as_text, value))
    text = str(value)
    # pandas has two missing values of its own, known here only by how they print.
    return "" if text in ("<NA>", "NaT") else text


def _is_number(value: object) -> bool:
    return not isinstance(value, str | bool) and isinstance(value, Real)
