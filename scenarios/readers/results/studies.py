"""Completed studies, held by column."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Bools, Floats, Ints

Texts = NDArray[np.object_]
Value = TypeVar("Value", bound=Hashable)


class Dropped(NamedTuple):
    """A row that was left out. `row` is its number in `table`, as the user sees it."""

    row: int
    reason: str
    table: str
    name: str = ""


@dataclass(frozen=True)
class Studies:
    """One array element a study. Text that was not given is empty.

    Attributes
    ----------
    kind
        Values of `Kind`.
    se
        Infinite for a row that has no usable result, whose estimate is 0. Such a row counts for
        nothing, but its group can still be reported.
    alone
        A row of interest: a question of its own, never pooled with another.
    source, line
        Where the row stands; line 0 for a result of a scenario.
    question
        What the row asks: its outcome, or for a control that varies the exposure, that exposure.
    dof
        The degrees of freedom of `se`; infinite where it is taken as exact.
    """

    name: Texts
    kind: Ints
    estimate: Floats
    se: Floats
    family: Texts
    pairs_with: Texts
    alone: Bools
    source: Texts
    line: Ints
    question: Texts
    dof: Floats

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, rows: Ints | Bools) -> "Studies":
        return Studies(*(getattr(self, part.name)[rows] for part in fields(self)))

    @classmethod
    def join(cls, parts: Sequence["Studies"]) -> "Studies":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def label(self, row: int) -> str:
        """Return the study's name, or else its row."""
        return self.name[row] or f"row {self.line[row]}"

    def where(self, row: int) -> str:
        place = f"row {self.line[row]}" if self.line[row] else f"result '{self.name[row]}'"
        return f"{self.source[row]}, {place}"

    def drop(self, row: int, reason: str) -> Dropped:
        return Dropped(int(self.line[row]), reason, self.source[row], self.name[row])


def candidate_name(name: str, candidates: Container[str]) -> str | None:
    """Return the candidate that `name` or `name#2` is a copy of, if any."""
    if name in candidates:
        return name
    stem, mark, number = name.rpartition("#")
    return stem.rstrip() if mark and number.isdigit() and stem.rstrip() in candidates else None


def texts(values: Iterable[str | None]) -> Texts:
    return np.fromiter(values, dtype=object)


def repeated(value: str | None, size: int) -> Texts:
    return np.repeat(texts([value]), size)


def encode(values: Iterable[Value]) -> tuple[Ints, list[Value]]:
    """Return a code for each value, and the distinct values in order of first appearance."""
    listed = values.tolist() if isinstance(values, np.ndarray) else list(values)
    code = {value: index for index, value in enumerate(dict.fromkeys(listed))}
    return np.fromiter(map(code.__getitem__, listed), np.int64, len(listed)), list(code)


def combine(size: int, codes: Iterable[Ints]) -> tuple[Ints, Ints]:
    """Return a code for each combination, in order of first appearance, and its first row."""
    joint = np.zeros(size, np.int64)
    for code in codes:
        if joint.max(initial=0) > size:
            joint = np.unique(joint, return_inverse=True)[1]
        joint = joint * (code.max(initial=0) + 1) + code
    _, first, inverse = np.unique(joint, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return np.argsort(order)[inverse], first[order]
