"""The worth of a plan: a payoff on each question's precision, less what the plan costs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.kernel.questions import QuestionsKernel
from estimators.value import Payoff
from planner.solvers.model.precision import Precision

# Plans are scored in batches of about this many numbers, which fit the processor's cache.
_BATCH = 200_000


@dataclass(frozen=True)
class DecisionScore:
    """Σ payoff(precision) − price·counts − spent, at the assumed spreads.

    Attributes
    ----------
    column, cell, gains
        One entry for each cell of the kernel that a column adds to, in the order of the cells.
        `gains` has shape (4, entries), and is for each unit of amount.
    saturation
        x of a column amount to x/(1 + saturation·x).
    base
        The sums before anything is bought: shape (4, cells).
    price, spent
        The cost of each column and of what is fixed. They are 0 unless the payoff is money.
    size
        About how large the payoffs of a good plan are in all.
    single
        With only one question, its precision as the other solvers know it.
    worst
        Whether the least payoff counts, in place of their sum.
    """

    kernel: QuestionsKernel
    column: Ints
    cell: Ints
    gains: Floats
    saturation: Floats
    base: Floats
    payoff: Payoff
    price: Floats
    spent: float
    size: float
    single: Precision | None = None
    worst: bool = False

    def amounts(self, counts: Floats) -> Floats:
        return counts / (1.0 + self.saturation * counts)

    def sums(self, amounts: Floats, gains: Floats | None = None) -> Floats:
        """Return the kernel's sums for amounts of shape (..., columns): (4, ..., cells)."""
        gains = self.gains if gains is None else gains
        batch = (slice(None), *[None] * (amounts.ndim - 1))
        sums = self.base[batch] + np.zeros((*amounts.shape[:-1], 1))
        if len(self.cell):
            cells, starts = self._runs
            added = gains[batch] * amounts[..., self.column]
            sums[..., cells] += np.add.reduceat(added, starts, axis=-1)
        return sums

    def precisions(self, plans: Floats) -> Floats:
        """Return each question's precision for plans of shape (..., columns): (..., questions)."""
        kernel = self.kernel
        step = max(1, _BATCH // (len(self.cell) + kernel.cells * (kernel.linked + 1)))
        if plans.ndim == 2 and len(plans) > step:
            parts = [self.precisions(plans[i : i + step]) for i in range(0, len(plans), step)]
            return np.concatenate(parts)
        return kernel.precisions(self.sums(self.amounts(plans)))

    def precision_range(self, upper: Floats) -> tuple[Floats, Floats]:
        """Return bounds on each question's precision for counts from 0 to `upper`."""
        amounts = self.amounts(upper)
        ends = [self.sums(amounts, side(self.gains, 0.0)) for side in (np.minimum, np.maximum)]
        low, high = self.kernel.precisions(np.stack(ends, axis=1))
        return low, np.maximum(high, low)

    def total(self, precisions: Floats, plans: Floats) -> Floats:
        """Return the score of plans, were these their precisions."""
        return self._joined(self.payoff.value(precisions)) - plans @ self.price - self.spent

    def value(self, counts: Floats) -> float:
        return float(self.values(counts))

    def values(self, plans: Floats) -> Floats:
        return self.total(self.precisions(plans), plans)

    def changes(self, counts: Floats, new_counts: Floats) -> Floats:
        """Return, for each column, the change in the score if it alone took its new count."""
        changes = (counts - new_counts) * self.price
        moves = np.zeros(len(counts), dtype=bool)
        moves[self.column] = True
        moved = np.flatnonzero(moves & (new_counts != counts))
        if not moved.size:
            return changes
        before = self.precisions(counts)
        if self.single is not None:
            after = before + self.single.changes(counts, new_counts)[moved, None]
        elif self.kernel.linked:
            plans = np.tile(counts, (len(moved), 1))
            plans[np.arange(len(moved)), moved] = new_counts[moved]
            after = self.precisions(plans)
        else:
            after = self._separate_changes(counts, new_counts, moved, before)
        payoffs = np.where(after == before, self.payoff.value(before), np.nan)
        row, question = np.nonzero(after != before)
        payoffs[row, question] = self.payoff.at(question).value(after[row, question])
        changes[moved] += self._joined(payoffs) - self._joined(self.payoff.value(before))
        return changes

    def beyond(self, lower: Floats, kept: Ints) -> Self:
        """Return the score of what the kept columns add to `lower`. A column -1 adds nothing."""
        position = np.full(len(lower) + 1, -1)
        position[kept] = np.arange(len(kept))
        entries = position[self.column] >= 0
        filled = 1.0 + self.saturation * lower
        return replace(
            self,
            column=position[self.column[entries]],
            cell=self.cell[entries],
            gains=(self.gains / filled[self.column] ** 2)[:, entries],
            saturation=np.append(self.saturation / filled, 0.0)[kept],
            base=self.sums(self.amounts(lower)),
            price=np.append(self.price, 0.0)[kept],
            spent=self.spent + float(self.price @ lower),
            single=self.single and self.single.beyond(lower, kept),
        )

    @cached_property
    def _runs(self) -> tuple[Ints, Ints]:
        cells, starts = np.unique(self.cell, return_index=True)
        return cells, starts

    def _joined(self, payoffs: Floats) -> Floats:
        return payoffs.min(axis=-1) if self.worst else payoffs.sum(axis=-1)

    def _separate_changes(
        self, counts: Floats, new_counts: Floats, moved: Ints, before: Floats
    ) -> Floats:
        """Return the precisions after each move, where no family links two questions."""
        kernel, amounts = self.kernel, self.amounts(counts)
        entries = np.flatnonzero(np.isin(self.column, moved))
        column = self.column[entries]
        question, group = np.divmod(self.cell[entries], kernel.groups)
        pairs, pair = np.unique(column * kernel.questions + question, return_inverse=True)
        columns, questions = np.divmod(pairs, kernel.questions)
        blocks = kernel.blocks(self.sums(amounts))[:, questions]
        steps = self.gains[:, entries] * (self.amounts(new_counts) - amounts)[column]
        np.add.at(blocks.transpose(1, 2, 0), (pair, group), steps.T)
        after = np.tile(before, (len(moved), 1))
        after[np.searchsorted(moved, columns), questions] = kernel.of(questions).precision(blocks)
        return after
