"""One column of cells, held in little memory."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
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
# No-break spaces become spaces; zero-width spaces, direction marks and byte-order marks vanish.
_INVISIBLE = {"\xa0": " ", "\u202f": " ", "\u200b": "", "\u200e": "", "\u200f": "", "\ufeff": ""}
# The apostrophe that keeps a spreadsheet from running text as a formula.
_FORMULA_GUARD = re.compile(f"{END}'(?=[-=+@])")
_ONLY_SPACES = re.compile(rf"{END}\s+(?={END})")


@dataclass(frozen=True)
class Column:
    """Cells as one string, each between two `END`s.

    That takes an eighth of the memory of a list, and lets one search cover the whole column.

    Attributes
    ----------
    stored
        The cells that a workbook or frame held as numbers, whose text is empty; NaN elsewhere.
    """

    packed: str
    stored: Floats | None = None

    @classmethod
    def of_text(cls, cells: Iterable[str]) -> "Column":
        """Each item is one cell, or several joined by `END`."""
        return cls(_FORMULA_GUARD.sub(END, plain(END.join(["", *cells, ""]))))

    @classmethod
    def of_values(cls, values: Sequence[Any] | np.ndarray) -> "Column":
        """From cells of any type. None and NaN are empty."""
        if isinstance(values, np.ndarray):
            kind = values.dtype.kind
            if kind == "f" or (kind in "iu" and (np.abs(values) < _EXACT).all()):
                return cls(END * (len(values) + 1), values.astype(float))
            if kind == "b":
                return cls.of_text(np.array(["False", "True"], object)[values * 1].tolist())
            values = (values.astype(str) if kind in "mM" else values).tolist()
        types = set(map(type, values))
        if types == {float}:
            return cls.of_values(np.array(values))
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

    def __len__(self) -> int:
        return self.packed.count(END) - 1

    def written(self) -> list[str]:
        """The cells' text, unstripped and without the stored numbers."""
        return self.packed.split(END)[1:-1]

    def text(self) -> list[str]:
        cells = list(map(str.strip, self.written()))
        if self.stored is not None:
            rows = np.flatnonzero(~np.isnan(self.stored))
            values, which = np.unique(self.stored[rows], return_inverse=True)
            labels = [as_text(value) for value in values.tolist()]
            for row, label in zip(rows.tolist(), which.tolist(), strict=True):
                cells[row] = labels[label]
        return cells

    def distinct(self) -> tuple[Ints, list[str]]:
        """Each cell's index into the column's different texts, and those texts."""
        if self.stored is not None and not self.packed.strip(END):
            values = np.unique(self.stored)
            levels = ["" if math.isnan(value) else as_text(value) for value in values.tolist()]
            return np.searchsorted(values, self.stored), levels
        cells = self.text()
        index = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
        return np.fromiter(map(index.__getitem__, cells), np.int64, len(cells)), list(index)

    def last(self) -> str:
        """The text of the last cell, without unpacking the others."""
        if self.stored is not None and not np.isnan(self.stored[-1]):
            return as_text(float(self.stored[-1]))
        return self.packed[self.packed.rindex(END, 0, -1) + 1 : -1].strip()

    @cached_property
    def blank(self) -> Bools:
        text = _ONLY_SPACES.sub(END, self.packed).encode(errors="replace")
        blank = np.diff(np.flatnonzero(np.frombuffer(text, np.uint8) == 0)) == 1
        return blank if self.stored is None else blank & np.isnan(self.stored)

    def take(self, keep: Bools) -> "Column":
        packed = END.join(["", *compress(self.written(), keep.tolist()), ""])
        return Column(packed, None if self.stored is None else self.stored[keep])


def plain(text: str) -> str:
    """Text that looks the same, spelled the same."""
    if text.isascii():
        return text
    for invisible, replacement in _INVISIBLE.items():
        text = text.replace(invisible, replacement)
    return unicodedata.normalize("NFC", text)


def as_text(value: object) -> str:
    """A cell as a spreadsheet shows it: 3, not 3.0."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < _EXACT else str(value)
    if isinstance(value, list | tuple | set | np.ndarray):
        return "; ".join(map(as_text, value))
    text = str(value)
    # pandas has two missing values of its own, known here only by how they print.
    return "" if text in ("<NA>", "NaT") else text


def _is_number(value: object) -> bool:
    return not isinstance(value, str | bool) and isinstance(value, Real)
