"""Close the gap of a knapsack core by listing every partial plan that could still win.

The relaxation's bound, less a plan's precision, is a sum of losses that are never negative: one
for each study on the wrong side of its reduced cost, one for each family's imbalance, and one for
unspent money. So partial plans are built side by side and family by family, and one is dropped as
soon as its loss passes the allowance, or another is both cheaper and better.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from estimators.kernel import Information, family_precision
from estimators.model import Floats, Ints
from planner.solvers.clock import Clock
from planner.solvers.core import Core
from planner.solvers.ranking import Relaxation, side_columns

_BLOCK = 64
_MAX_PAIRS = 2_000_000
TIE = 1e-12


class TooManyStatesError(Exception):
    """The lists grew too long, or time ran out. The integer program takes over."""


@dataclass(frozen=True)
class _States:
    """Partial plans, in rising order of both cost and value.

    Each is a row of `counts` over `columns`, or else one state of each of two `parts`.
    """

    cost: Floats
    value: Floats
    loss: Floats
    parts: tuple[tuple["_States", Ints], ...] = ()
    columns: Ints | None = None
    counts: Floats | None = None

    def write(self, state: int, plan: Floats) -> None:
        waiting = [(self, state)]
        while waiting:
            states, state = waiting.pop()
            if states.counts is not None:
                plan[states.columns] = states.counts[state]
            waiting += [(part, int(index[state])) for part, index in states.parts]


_NOTHING = _States(np.zeros(1), np.zeros(1), np.zeros(1))


def _undominated(cost: Floats, value: Floats) -> Ints:
    order = cost.argsort(kind="stable")
    ordered = value[order]
    keep = np.ones(len(order), dtype=bool)
    np.greater(ordered[1:], np.maximum.accumulate(ordered)[:-1], out=keep[1:])
    order = order[keep]
    ordered = cost[order]
    keep = np.ones(len(order), dtype=bool)
    np.greater(ordered[1:], ordered[:-1], out=keep[:-1])
    return order[keep]


@cache
def _small_grid(sizes: tuple[int, ...]) -> Floats:
    return np.indices(sizes, dtype=float).reshape(len(sizes), -1).T


class Listing:
    """Every plan of a core whose losses are within an allowance, as two halves to be joined."""

    def __init__(
        self, core: Core, relaxation: Relaxation, allowance: float, effort: float, clock: Clock
    ) -> None:
        self._core, self._relaxation, self._clock = core, relaxation, clock
        self._allowance = allowance + 1e-12 * relaxation.bound
        self.effort_left = effort
        objective = core.objective
        self._weight = objective.gains.sum(axis=0)
        self._lower, upper = relaxation.box(core, relaxation.bound - allowance)
        self._range = np.minimum(upper, core.upper) - self._lower
        self._ideal = np.where(relaxation.reduced > 0, self._range, 0.0)
        self._budget = core.budget - core.cost @ self._lower
        self._base = objective.information(self._lower)
        open_columns = np.flatnonzero((self._range > 0) & (self._weight > 0))
        # The dearest losses first: they add few states, so the lists stay short for longer.
        order = np.argsort(-np.abs(relaxation.reduced[open_columns]), kind="stable")
        sides = [self._side(columns) for columns in side_columns(core, open_columns[order])]
        groups = [self._group(g, sides[2 * g], sides[2 * g + 1]) for g in range(objective.groups)]
        groups.sort(key=lambda states: len(states.cost))
        while len(groups) > 2:
            groups = [*groups[2:], self._join(groups[0], groups[1])]
            groups.sort(key=lambda states: len(states.cost))
        self._halves = (_NOTHING, *groups)[-2:]

    def most_precise(self) -> float:
        """The best precision listed within the budget, or minus infinity."""
        first, second = self._halves
        match = np.searchsorted(second.cost, self._budget - first.cost, side="right") - 1
        fits = match >= 0
        return float((first.value[fits] + second.value[match[fits]]).max(initial=-np.inf))

    def cheapest(self, floor: float) -> Floats | None:
        """The cheapest listed plan within the budget that reaches this precision."""
        first, second = self._halves
        match = np.searchsorted(second.value, floor - first.value)
        states = np.flatnonzero(match < len(second.value))
        cost = first.cost[states] + second.cost[match[states]]
        if not states.size or cost.min() > self._budget:
            return None
        state = int(states[cost.argmin()])
        plan = np.zeros(len(self._core))
        first.write(state, plan)
        second.write(int(match[state]), plan)
        return plan + self._lower

    def _side(self, columns: Ints) -> _States:
        """Small blocks of columns are listed at once, which saves most of the joins."""
        states, start, options = _NOTHING, 0, 1
        sizes = [int(size) + 1 for size in self._range[columns].tolist()]
        for end, size in enumerate([*sizes, _BLOCK + 1]):
            if options * size > _BLOCK and end > start:
                block = self._block(columns[start:end], tuple(sizes[start:end]))
                states = block if states is _NOTHING else self._join(states, block)
                start, options = end, 1
            options *= size
        return states

    def _block(self, columns: Ints, sizes: tuple[int, ...]) -> _States:
        if sizes[0] > _BLOCK:
            self._spend(sizes[0])
        counts = _small_grid(sizes) if sizes[0] <= _BLOCK else np.arange(sizes[0])[:, None] * 1.0
        cost, value = counts @ self._core.cost[columns], counts @ self._weight[columns]
        loss = (self._ideal[columns] - counts) @ self._relaxation.reduced[columns]
        kept = self._survivors(cost, value, loss)
        return _States(cost[kept], value[kept], loss[kept], (), columns, counts[kept])

    def _group(self, group: int, studies: _States, controls: _States) -> _States:
        """Turn a group's weights into precision, which loses what the linear bound overstated."""
        relaxation = self._relaxation
        assert relaxation.slopes is not None and relaxation.constants is not None
        left, right = self._pairs(studies, controls)
        sums = list(self._base[:, group])
        sums[0 if group < self._base.shape[1] - 1 else 2] += studies.value[left]
        sums[1] += controls.value[right]
        value = family_precision(Information(*sums), self._core.objective.mismatch[group])
        terms = zip(relaxation.slopes[:, group], sums, strict=True)
        linear = sum(slope * total for slope, total in terms if slope) + relaxation.constants[group]
        return self._joined(studies, left, controls, right, value, linear - value)

    def _join(self, first: _States, second: _States) -> _States:
        left, right = self._pairs(first, second)
        return self._joined(first, left, second, right, first.value[left] + second.value[right], 0)

    def _pairs(self, first: _States, second: _States) -> tuple[Ints, Ints]:
        """The pairs of states whose losses together are within the allowance."""
        self._spend(len(first.loss) * len(second.loss))
        right, left = np.nonzero(second.loss[:, None] <= self._allowance - first.loss)
        return left, right

    def _joined(
        self,
        first: _States,
        left: Ints,
        second: _States,
        right: Ints,
        value: Floats,
        extra_loss: Floats | float,
    ) -> _States:
        cost = first.cost[left] + second.cost[right]
        loss = first.loss[left] + second.loss[right] + extra_loss
        kept = self._survivors(cost, value, loss)
        parts = ((first, left[kept]), (second, right[kept]))
        return _States(cost[kept], value[kept], loss[kept], parts)

    def _survivors(self, cost: Floats, value: Floats, loss: Floats) -> Ints:
        alive = np.flatnonzero((loss <= self._allowance) & (cost <= self._budget))
        return alive[_undominated(cost[alive], value[alive])]

    def _spend(self, states: int) -> None:
        self.effort_left -= states
        if states > _MAX_PAIRS or self.effort_left < 0 or self._clock.expired:
            raise TooManyStatesError
