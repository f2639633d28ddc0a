"""Precision as a function of how much of each column is bought."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimators.arrays import Floats, Ints, totals
from estimators.kernel import Information, family_precision


@dataclass(frozen=True)
class Precision:
    """The kernel's three sums for each group: the families, and last the experiments.

    Attributes
    ----------
    gains
        Of shape (3, columns): what a column adds to its group's sums, for each unit of amount.
    saturation
        x of a column amount to x/(1 + saturation·x). Only the units of a sized study saturate,
        since its bias does not shrink with its size.
    base
        Of shape (3, groups): priors, completed studies and fixed columns.
    mismatch
        τ² of each group.
    """

    group: Ints
    gains: Floats
    saturation: Floats
    base: Floats
    mismatch: Floats

    @property
    def groups(self) -> int:
        return len(self.mismatch)

    @cached_property
    def saturates(self) -> bool:
        return bool(self.saturation.any())

    @cached_property
    def _cells(self) -> Ints:
        return (np.arange(3)[:, None] * self.groups + self.group).ravel()

    @cached_property
    def _dense_gains(self) -> Floats:
        columns = len(self.group)
        dense = np.zeros((columns, 3 * self.groups))
        dense[np.tile(np.arange(columns), 3), self._cells] = self.gains.ravel()
        return dense

    def amounts(self, counts: Floats) -> Floats:
        return counts / (1.0 + self.saturation * counts) if self.saturates else counts

    def by_group(self, values: Floats) -> Floats:
        """Sum an array shaped like `gains` over each group's columns."""
        return totals(self._cells, values.ravel(), 3 * self.groups).reshape(3, -1)

    def information(self, counts: Floats) -> Floats:
        return self.base + self.by_group(self.gains * self.amounts(counts))

    def group_precisions(self, information: Floats) -> Floats:
        return family_precision(Information(*information), self.mismatch)

    def value(self, counts: Floats) -> float:
        return float(self.group_precisions(self.information(counts)).sum())

    def values(self, plans: Floats) -> Floats:
        """The precision of each row of a matrix of counts. For few columns only."""
        sums = (self.amounts(plans) @ self._dense_gains).reshape(len(plans), 3, -1) + self.base
        return self.group_precisions(sums.swapaxes(0, 1)).sum(axis=-1)

    precision, precisions = value, values

    def changes(self, counts: Floats, new_counts: Floats) -> Floats:
        """For each column, the change in precision if it alone took its new count."""
        information = self.information(counts)
        step = self.amounts(new_counts) - self.amounts(counts)
        moved = Information(*(information[:, self.group] + self.gains * step))
        after = family_precision(moved, self.mismatch[self.group])
        return after - self.group_precisions(information)[self.group]

    def beyond(self, lower: Floats, kept: Ints) -> "Precision":
        """The objective of what the kept columns add to `lower`."""
        gains, saturation = self.gains[:, kept], self.saturation[kept]
        if self.saturates:
            filled = 1.0 + saturation * lower[kept]
            gains, saturation = gains / filled**2, saturation / filled
        base = self.information(lower) if lower.any() else self.base
        return replace(self, group=self.group[kept], gains=gains, saturation=saturation, base=base)
