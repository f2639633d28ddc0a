"""Every rule but the budget, as labelled linear rows that all solvers and checks share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import Literal

import numpy as np

from estimators.arrays import Bools, Floats, Ints, totals
from planner.solvers.model.money import ROUNDING, decimal, exact_sum


@dataclass(frozen=True)
class Rule:
    """A rule in the user's words.

    Attributes
    ----------
    topic
        A rule `barred` keeps a study out whatever else is funded. A `definition` only ties a
        helper column to its study, and one that is `asked` states a what-if.
    key
        For a limit or the deadline, the scenario's key that sets it.
    """

    text: str
    topic: Literal["rule", "barred", "definition", "asked"] = "rule"
    key: str = ""


@dataclass(frozen=True)
class Rows:
    """Sparse rows, Σ value·x[column] ≤ limit, with entries in the order of their rows."""

    row: Ints
    column: Ints
    value: Floats
    limit: Floats

    def __len__(self) -> int:
        return len(self.limit)

    @classmethod
    def stacked(cls, blocks: Sequence["Rows"]) -> "Rows":
        """Return the rows of all these blocks, one block after another."""
        offsets = accumulate(map(len, blocks), initial=0)
        rows = [block.row + offset for block, offset in zip(blocks, offsets, strict=False)]
        none = np.zeros(0, dtype=np.int64)
        return cls(
            np.concatenate([none, *rows]),
            np.concatenate([none, *(block.column for block in blocks)]),
            np.concatenate([np.zeros(0), *(block.value for block in blocks)]),
            np.concatenate([np.zeros(0), *(block.limit for block in blocks)]),
        )

    def total(self, terms: Floats | Bools) -> Floats:
        return totals(self.row, terms, len(self.limit))

    def slack(self, counts: Floats) -> Floats:
        return self.limit - self.total(self.value * counts[self.column])

    def only(self, kept: Bools) -> "Rows":
        """Return these rows alone."""
        entries = kept[self.row]
        row = (np.cumsum(kept) - 1)[self.row[entries]]
        return Rows(row, self.column[entries], self.value[entries], self.limit[kept])

    def dense(self, columns: int) -> Floats:
        matrix = np.zeros((len(self), columns))
        matrix[self.row, self.column] = self.value
        return matrix

    def room(self, counts: Floats, direction: int) -> Floats:
        """Return how far each column alone can move up (1) or down (-1) before a row breaks."""
        push = self.value * direction
        against = push > 0
        steps = self.slack(counts)[self.row[against]] // push[against]
        room = np.full(len(counts), np.inf)
        np.minimum.at(room, self.column[against], steps)
        return room


@dataclass(frozen=True)
class Rules:
    """Rows with their labels.

    "x > 0 needs y ≥ 1" is the row x − M·y ≤ 0. M is left open, as `scaled_by` the largest x,
    so that each use can take the tightest one. Other entries have -1 there.
    """

    labels: tuple[Rule, ...]
    stated: Rows
    scaled_by: Ints

    def rows(self, upper: Floats) -> Rows:
        """Return the rows for counts up to `upper`, eased so that no float sum breaks one."""
        stated = self.stated
        return Rows(stated.row, stated.column, self._values(upper), self._eased_limits)

    def broken(self, counts: Floats) -> list[Rule]:
        """Return the rules that these counts break, in exact arithmetic."""
        return list(dict.fromkeys(self.labels[row] for row in self.broken_rows(counts)))

    def broken_rows(self, counts: Floats) -> Ints:
        stated = self.stated
        terms = self._values(counts) * counts[stated.column]
        excess = stated.total(terms) - stated.limit
        broken = excess > 0
        close = self._inexact & (np.abs(excess) <= ROUNDING * stated.total(np.abs(terms)))
        for row in np.flatnonzero(close):
            entries = stated.row == row
            total = exact_sum(stated.value[entries], counts[stated.column[entries]])
            broken[row] = total > decimal(stated.limit[row])
        return np.flatnonzero(broken)

    def only(self, kept: Bools) -> "Rules":
        """Return these rows alone."""
        labels = tuple(label for label, keep in zip(self.labels, kept, strict=True) if keep)
        return Rules(labels, self.stated.only(kept), self.scaled_by[kept[self.stated.row]])

    def _values(self, upper: Floats) -> Floats:
        return self.stated.value * np.append(np.maximum(upper, 1.0), 1.0)[self.scaled_by]

    @cached_property
    def _inexact(self) -> Bools:
        value = self.stated.value
        return self.stated.total((value != np.rint(value)) | (np.abs(value) > 1e12)) > 0

    @cached_property
    def _eased_limits(self) -> Floats:
        limit = self.stated.limit
        return np.where(self._inexact, limit + ROUNDING * np.abs(limit), np.floor(limit))


class RuleBook:
    """Collects rules, one call each or many at once."""

    def __init__(self, rules: Rules | None = None) -> None:
        self._done = [rules] if rules else []
        self._labels: list[Rule] = []
        self._limits: list[float] = []
        self._entries: list[tuple[int, int, float, int]] = []

    def at_most(self, rule: Rule, terms: Mapping[int, float], limit: float) -> None:
        self._add(rule, ((column, value, -1) for column, value in terms.items() if value), limit)

    def at_least(self, rule: Rule, terms: Mapping[int, float], limit: float) -> None:
        self.at_most(rule, {column: -value for column, value in terms.items()}, -limit)

    def needs(self, rule: Rule, column: int, needed: int) -> None:
        self._add(rule, ((column, 1.0, -1), (needed, -1.0, column)), 0.0)

    def exactly_one(self, rule: Rule, columns: Ints, when: int) -> None:
        """Add that one of these columns is 1 if the column `when` is, and else none."""
        value = np.append(np.ones(len(columns)), -1.0)
        self._add_many([rule, rule], np.append(columns, when), np.array([value, -value]), -1)

    def each_needs(self, rules: Sequence[Rule], columns: Ints, needed: Ints) -> None:
        scaled_by = np.column_stack([np.full(len(columns), -1), columns])
        self._add_many(rules, np.column_stack([columns, needed]), np.array([1.0, -1.0]), scaled_by)

    def each_at_least(
        self, rules: Sequence[Rule], columns: Ints, switches: Ints, least: Floats
    ) -> None:
        """Add column ≥ least·switch for each of these columns."""
        value = np.column_stack([least, -np.ones(len(least))])
        self._add_many(rules, np.column_stack([switches, columns]), value, -1)

    def rules(self) -> Rules:
        self._flush()
        return Rules(
            labels=tuple(chain.from_iterable(part.labels for part in self._done)),
            stated=Rows.stacked([part.stated for part in self._done]),
            scaled_by=np.concatenate([np.zeros(0, np.int64), *(p.scaled_by for p in self._done)]),
        )

    def _add(self, rule: Rule, entries: Iterable[tuple[int, float, int]], limit: float) -> None:
        row = len(self._labels)
        self._entries += [(row, *entry) for entry in entries]
        self._labels.append(rule)
        self._limits.append(limit)

    def _add_many(
        self, rules: Sequence[Rule], column: Ints, value: Floats, scaled_by: Ints | int
    ) -> None:
        """Add rows of equal length with a limit of 0. The arrays broadcast to (rows, entries)."""
        self._flush()
        zeros = np.zeros((len(rules), column.shape[-1]), dtype=np.int64)
        row = np.arange(len(rules)).repeat(column.shape[-1])
        rows = Rows(row, (column + zeros).ravel(), (value + zeros).ravel(), np.zeros(len(rules)))
        self._done.append(Rules(tuple(rules), rows, (scaled_by + zeros).ravel()))

    def _flush(self) -> None:
        if not self._labels:
            return
        entries = np.array(self._entries, dtype=float).reshape(-1, 4).T
        row, column, scaled_by = entries[[0, 1, 3]].astype(np.int64)
        rows = Rows(row, column, entries[2], np.array(self._limits, dtype=float))
        self._done.append(Rules(tuple(self._labels), rows, scaled_by))
        self._labels, self._limits, self._entries = [], [], []
