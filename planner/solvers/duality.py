"""The proof behind every bound.

Fix a tangent to each family's precision, a price for money and a price for each rule. Precision,
plus the priced slack of the budget and the rules, is then at most a sum of one term a column, and
each term can be maximised alone. That holds for any multipliers, so a bound never rests on the
accuracy of whatever found them.
"""

from dataclasses import dataclass

import numpy as np

from estimators import kernel
from estimators.model import Floats, Ints
from planner.solvers.core import Core

_NO_RULES = np.zeros(0)


@dataclass(frozen=True)
class Multipliers:
    """The kernel's tangent for each group, and prices. `rules` is indexed by `Core.row_ids`."""

    slopes: Floats
    constants: Floats
    price: float
    rules: Floats

    @classmethod
    def at(
        cls, core: Core, balance: Floats, trust: Floats, price: float, rules: Floats = _NO_RULES
    ) -> "Multipliers":
        slopes, constants = kernel.tangent(balance, trust, core.objective.mismatch)
        return cls(np.array(slopes), constants, price, rules)


class Proof:
    """A bound on a core's precision, and how far below it each choice puts a plan.

    A plan's precision is the bound less these, none of which is negative: the `loss` of each
    column, the priced slack of the budget and of each rule, and each family's distance from its
    tangent.
    """

    def __init__(self, core: Core, multipliers: Multipliers) -> None:
        self.core, self.multipliers, self.price = core, multipliers, multipliers.price
        objective, slopes, rows = core.objective, multipliers.slopes, core.rows
        self._value = (slopes[:, objective.group] * objective.gains).sum(axis=0)
        self._charge = self.price * core.cost
        bound = (slopes * np.where(slopes > 0, objective.base, 0.0)).sum()
        bound += multipliers.constants.sum() + self.price * core.budget
        if len(rows):
            duals = multipliers.rules[core.row_ids]
            self._charge += np.bincount(rows.column, rows.value * duals[rows.row], len(core))
            bound += duals @ rows.limit
        self.reduced = self._value - self._charge
        self.is_curved = (objective.saturation > 0) | (core.switch >= 0)
        self._peak = np.zeros(len(core))
        if (curved := np.flatnonzero(self.is_curved)).size:
            # The best that a sized study's units can do is credited to the column that funds it.
            self._peak[curved] = peak = self._best_term(curved)
            gated = core.switch[curved] >= 0
            self.reduced[curved] = 0.0
            self.reduced[core.switch[curved[gated]]] += peak[gated]
            bound += peak[~gated].sum()
        self.bound = float(bound + np.maximum(self.reduced, 0.0) @ core.upper)

    def loss(self, columns: Ints, counts: Floats) -> Floats:
        """The loss of each row of counts of these columns."""
        core, reduced = self.core, self.reduced[columns]
        loss = (core.upper[columns] * (reduced > 0) - counts) @ reduced
        for place in np.flatnonzero(self.is_curved[columns]).tolist():
            column, units = columns[place], counts[:, place]
            funded = (units > 0) | (core.switch[column] < 0)
            loss += self._peak[column] * funded - self._term(column, units)
        return loss

    def within(self, floor: float) -> Core | None:
        """The part of the core outside of which no plan reaches this precision."""
        core, allowance = self.core, self.bound - floor + 1e-12 * abs(self.bound)
        if allowance < 0:
            return None
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            reach = np.floor(allowance / np.abs(self.reduced))
        lower = np.where(self.reduced > 0, core.upper - reach, 0.0)
        upper = np.where(self.reduced < 0, reach, core.upper)
        if (curved := np.flatnonzero(self.is_curved)).size:
            least, upper[curved] = self._window(curved, allowance)
            switch = core.switch[curved]
            lower[curved] = least * ((switch < 0) | (lower[switch] > 0))
        return core.narrowed(lower, upper)

    def _term(self, columns: Ints, units: Floats) -> Floats:
        amount = units / (1.0 + self.core.objective.saturation[columns] * units)
        return self._value[columns] * amount - self._charge[columns] * units

    def _best_size(self, columns: Ints) -> Floats:
        value, charge = self._value[columns], self._charge[columns]
        with np.errstate(divide="ignore", invalid="ignore"):
            size = (np.sqrt(value / charge) - 1.0) / self.core.objective.saturation[columns]
        size = np.where(charge > 0, np.nan_to_num(size), np.inf)
        return np.clip(size, 0.0, self.core.upper[columns])

    def _best_term(self, columns: Ints) -> Floats:
        return self._term(columns, self._best_size(columns))

    def _window(self, columns: Ints, allowance: float) -> tuple[Floats, Floats]:
        """The sizes whose term is within the allowance of its peak, between a quadratic's roots."""
        rate, charge = self.core.objective.saturation[columns], self._charge[columns]
        level = self._peak[columns] - allowance
        square, linear = charge * rate, self._value[columns] - charge - level * rate
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            root = np.sqrt(np.maximum(linear**2 - 4 * square * level, 0.0))
            low = np.where(level > 0, 2 * level / (linear + root), 0.0)
            high = np.where(linear > 0, (linear + root) / (2 * square), 2 * level / (linear - root))
        high = np.where((charge > 0) & (high >= 0), np.ceil(high), np.inf)
        best = self._best_size(columns)
        return np.floor(np.fmin(low, best)), np.maximum(high, np.ceil(best))


@dataclass(frozen=True)
class Relaxation:
    """The best plan of a core if fractions could be bought, and the proof of its bound."""

    counts: Floats
    proof: Proof

    @property
    def bound(self) -> float:
        return self.proof.bound

    @property
    def price(self) -> float:
        return self.proof.price
