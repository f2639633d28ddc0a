"""The precision of one question, as a function of how much of each column is bought."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimators.arrays import Floats, Ints, totals
from estimators.kernel import (
    CONTROL,
    DIRECT,
    OBSERVED,
    PAIRED,
    FamilyTerms,
    Information,
    Kernel,
    family_precision,
    pool_families,
)

# A family that has none of these sums says nothing about the effect.
ON_THE_EFFECT = [OBSERVED, DIRECT, PAIRED]
# The most sums that are held at once when many plans are scored.
_MAX_CELLS = 1_000_000
_ZERO, _ONE = np.zeros(1), np.ones(1)


@dataclass(frozen=True)
class Precision:
    """The kernel's four sums for each group: the families, and last the experiments.

    Attributes
    ----------
    gains
        Of shape (4, columns): what a column adds to its group's sums, for each unit of amount.
    saturation
        x of a column amount to x/(1 + saturation·x). Only the size of a sized study saturates,
        since its bias does not shrink with its size.
    base
        Of shape (4, groups): priors, completed studies and fixed columns.
    is_series
        Whether no pair or benchmark bears on the shared bias. A family's two sides then combine
        as conductances in series, which is quick to compute and can be ranked.
    """

    group: Ints
    gains: Floats
    saturation: Floats
    base: Floats
    kernel: Kernel
    is_series: bool

    @classmethod
    def of(
        cls, group: Ints, gains: Floats, saturation: Floats, base: Floats, kernel: Kernel
    ) -> "Precision":
        """Return the precision with these parts, in its simplest form."""
        gains, base = gains.copy(), base.copy()
        # Where a family's studies share no bias, a paired control ties its mean as any other does.
        alone = (kernel.bias == 0) & (kernel.own_bias == 0)
        paired = False
        for sums, is_alone in ((gains, alone[group]), (base, alone)):
            sums[CONTROL] += sums[PAIRED] * is_alone
            sums[PAIRED] *= ~is_alone
            paired |= bool(sums[PAIRED].any() or (sums[DIRECT] * ~is_alone).any())
        # Where the mean bias is known, a control adds nothing to it.
        gains[CONTROL] *= np.isfinite(base[CONTROL])[group]
        return cls(group, gains, saturation, base, kernel, kernel.coupling is None and not paired)

    @property
    def groups(self) -> int:
        return self.base.shape[1]

    @cached_property
    def saturates(self) -> bool:
        return bool(self.saturation.any())

    @property
    def unshared_variance(self) -> Floats:
        """For each group in series, the variance that no number of its studies takes away."""
        return self.kernel.own_bias + self.kernel.own_mismatch

    def amounts(self, counts: Floats) -> Floats:
        return counts / (1.0 + self.saturation * counts) if self.saturates else counts

    def by_group(self, values: Floats) -> Floats:
        """Sum an array shaped like `gains` over each group's columns."""
        return totals(self._cells, values.ravel(), 4 * self.groups).reshape(4, -1)

    def information(self, counts: Floats) -> Floats:
        """Return a plan's sums, of shape (4, groups)."""
        cells, columns, gains = self._entries
        added = totals(cells, gains * self.amounts(counts)[columns], 4 * self.groups)
        return self.base + added.reshape(4, -1)

    def terms(self, sums: Floats, groups: Ints | slice = slice(None)) -> FamilyTerms:
        """Return what these groups say, given their sums on a last axis of the same length."""
        if not self.is_series:
            return self.kernel.at(np.arange(self.groups)[groups]).terms(sums)
        alone = family_precision(Information(*sums[:PAIRED]), self.unshared_variance[groups])
        return FamilyTerms(alone, _ONE, _ZERO)

    def of_sums(self, sums: Floats) -> Floats:
        """Return the precision of sums of shape (4, ..., groups)."""
        kernel = self.kernel
        if not self.is_series:
            return kernel.precision(sums)
        if kernel.is_additive:
            return self.terms(sums).precision.sum(axis=-1)
        return pool_families(self.terms(sums), kernel.bias, kernel.mismatch).precision

    def at_factors(self, terms: FamilyTerms, groups: Ints | slice, s: float, t: float) -> Floats:
        """Return these groups' parts of a bound on precision, which is their sum + s² + t²."""
        if self.kernel.is_additive:
            return terms.precision
        shift = self.kernel.bias[groups] * s
        residual = np.maximum(1.0 - self.kernel.mismatch[groups] * t - terms.exposure * shift, 0.0)
        return terms.precision * residual**2 + terms.insight * shift**2

    def value(self, counts: Floats) -> float:
        return float(self.of_sums(self.information(counts)))

    def values(self, plans: Floats) -> Floats:
        sums = (self.amounts(plans) @ self._dense_gains).reshape(len(plans), 4, self.groups)
        return self.of_sums((sums + self.base).swapaxes(0, 1))

    def changes(self, counts: Floats, new_counts: Floats) -> Floats:
        if self.kernel.is_additive:
            return self.hopeful_changes(counts, new_counts)
        sums = self.information(counts)
        steps = self.gains * (self.amounts(new_counts) - self.amounts(counts))
        # Experiments add to precision whatever else is funded.
        changes = steps[DIRECT].copy()
        moved = np.flatnonzero(steps.any(axis=0) & (self.group < self.groups - 1))
        cells = self.groups ** (1 if self.kernel.coupling is None else 2)
        for part in np.array_split(moved, 1 + len(moved) * cells // _MAX_CELLS):
            # The last plan of each batch is the one that has not moved.
            batch = np.repeat(sums[:, None], len(part) + 1, axis=1)
            batch[:, np.arange(len(part)), self.group[part]] += steps[:, part]
            after = self.of_sums(batch)
            changes[part] = after[:-1] - after[-1]
        return changes

    def hopeful_changes(self, counts: Floats, new_counts: Floats) -> Floats:
        """Return `changes` with the shared factors held still: quicker, and never less."""
        kernel = self.kernel
        if kernel.coupling is not None:
            return self.changes(counts, new_counts)
        sums = self.information(counts)
        steps = self.amounts(new_counts) - self.amounts(counts)
        moved = np.flatnonzero(steps != 0)
        group = self.group[moved]
        before = self.terms(sums)
        after = self.terms(sums.take(group, 1) + self.gains.take(moved, 1) * steps[moved], group)
        s = t = 0.0
        if not kernel.is_additive:
            pooled = pool_families(before, kernel.bias, kernel.mismatch)
            s, t = float(pooled.s), float(pooled.t)
        held = self.at_factors(before, slice(None), s, t)
        changes = np.zeros(len(counts))
        changes[moved] = self.at_factors(after, group, s, t) - held[group]
        return changes

    def information_of(self, columns: Ints, cost: Floats) -> Floats:
        return self.gains.take(columns, 1).sum(axis=0)

    def with_waste(self, waste: Ints, like: Ints) -> "Precision":
        return self

    def beyond(self, lower: Floats, kept: Ints) -> "Precision":
        gains, saturation = self.gains.take(kept, 1), self.saturation[kept]
        if self.saturates:
            filled = 1.0 + saturation * lower[kept]
            gains, saturation = gains / filled**2, saturation / filled
        group = self.group[kept]
        if (new := kept < 0).any():
            gains[:, new], saturation[new], group[new] = 0.0, 0.0, self.groups - 1
        base = self.information(lower) if lower.any() else self.base
        return replace(self, group=group, gains=gains, saturation=saturation, base=base)

    @cached_property
    def _cells(self) -> Ints:
        return (np.arange(4)[:, None] * self.groups + self.group).ravel()

    @cached_property
    def _entries(self) -> tuple[Ints, Ints, Floats]:
        """The gains that are not 0, about one a column: their cells, columns and values."""
        places = np.flatnonzero(self.gains != 0)
        part = places // max(len(self.group), 1)
        columns = places - part * len(self.group)
        return part * self.groups + self.group[columns], columns, self.gains.take(places)

    @cached_property
    def _dense_gains(self) -> Floats:
        columns = len(self.group)
        dense = np.zeros((columns, 4 * self.groups))
        dense[np.tile(np.arange(columns), 4), self._cells] = self.gains.ravel()
        return dense
