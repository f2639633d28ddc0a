"""List every plan that is near a relaxation, which is far faster than branching where it works.

A plan is below the relaxation's bound by at least its loss: the reduced cost of each step away
from the relaxation, plus the price of the money that it leaves. Each half of the columns is
listed alone, and the halves are matched on cost.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.model.subproblem import Subproblem

_MOST_STATES = 500_000
_MOST_PAIRS = 60_000_000
_PAIRS_AT_ONCE = 500_000
_PLANS_AT_ONCE = 10_000
_MOST_PLANS = 1_000_000


class TooManyPlansError(Exception):
    """The list grew too long. The integer program takes over."""


class _Half:
    """Every choice of counts for some columns whose loss is within the allowance."""

    def __init__(
        self, subproblem: Subproblem, reduced: Floats, columns: Ints, allowance: float
    ) -> None:
        self.loss, self.cost = np.zeros(1), np.zeros(1)
        self._steps: list[tuple[int, Ints, Floats]] = []
        for column in columns.tolist():
            upper, rate = subproblem.upper[column], reduced[column]
            if len(self.loss) * (upper + 1) > 4 * _MOST_STATES:
                raise TooManyPlansError
            counts = np.arange(upper + 1)
            losses = (upper * (rate > 0) - counts) * rate
            chosen, earlier = np.nonzero(self.loss <= allowance - losses[:, None])
            if len(earlier) > _MOST_STATES:
                raise TooManyPlansError
            self.loss = self.loss[earlier] + losses[chosen]
            self.cost = self.cost[earlier] + counts[chosen] * subproblem.cost[column]
            self._steps.append((column, earlier, counts[chosen]))

    def write(self, states: Ints, plans: Floats) -> None:
        for column, earlier, counts in reversed(self._steps):
            plans[:, column], states = counts[states], earlier[states]


def near_plans(
    subproblem: Subproblem, reduced: Floats, price: float, allowance: float
) -> Iterator[Floats]:
    """In batches, every plan within the budget and the rules whose loss is within the allowance."""
    # The dearest losses first: they add few states, so the lists stay short for longer.
    order = np.argsort(-np.abs(reduced), kind="stable")
    left, right = (_Half(subproblem, reduced, order[side::2], allowance) for side in (0, 1))
    by_cost = np.argsort(right.cost, kind="stable")
    cost, loss = right.cost[by_cost], right.loss[by_cost]
    room = subproblem.budget - left.cost
    last = np.searchsorted(cost, room, side="right")
    first = np.searchsorted(
        cost, room - subproblem.slop - (allowance - left.loss) / max(price, 1e-200)
    )
    matches = np.maximum(last - first, 0)
    ends = np.cumsum(matches)
    if ends[-1] > _MOST_PAIRS:
        raise TooManyPlansError
    matrix, listed = subproblem.rows.dense(len(subproblem)), 0
    cuts = np.searchsorted(ends, np.arange(_PAIRS_AT_ONCE, ends[-1], _PAIRS_AT_ONCE)).tolist()
    for start, stop in pairwise([0, *cuts, len(ends)]):
        sizes = matches[start:stop]
        one = np.repeat(np.arange(start, stop), sizes)
        other = np.arange(len(one)) + np.repeat(last[start:stop] - np.cumsum(sizes), sizes)
        unspent = np.maximum(room[one] - cost[other] - subproblem.slop, 0.0)
        near = np.flatnonzero(left.loss[one] + loss[other] + price * unspent <= allowance)
        if (listed := listed + len(near)) > _MOST_PLANS:
            raise TooManyPlansError
        for offset in range(0, len(near), _PLANS_AT_ONCE):
            pairs = near[offset : offset + _PLANS_AT_ONCE]
            plans = np.empty((len(pairs), len(subproblem)), order="F")
            left.write(one[pairs], plans)
            right.write(by_cost[other[pairs]], plans)
            if len(plans := plans[(plans @ matrix.T <= subproblem.rows.limit).all(axis=1)]):
                yield plans
