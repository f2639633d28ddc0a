"""The Lagrangian bound.

Fix the shared factors, a tangent to each family's precision, a price for money and a price for
each rule. Precision, plus the priced slack of the budget and the rules, is then at most a sum of
one term a column, and each term can be maximised alone. That holds for any multipliers, so a
bound never rests on the accuracy of whatever found them.
"""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.kernel import OBSERVED
from planner.solvers.model.precision import ON_THE_EFFECT
from planner.solvers.model.subproblem import Subproblem


@dataclass(frozen=True)
class Multipliers:
    """A tangent for each group at fixed shared factors, and prices.

    Attributes
    ----------
    slopes, constants
        Of shapes (4, groups) and (groups,). A family that has no study on the effect needs no
        constant.
    s, t
        The shared factors of the bias and of the mismatch.
    rules
        The price of each rule, indexed by `Subproblem.row_ids`.
    """

    slopes: Floats
    constants: Floats
    s: float
    t: float
    price: float
    rules: Floats


def family_gates(subproblem: Subproblem) -> Ints:
    """Return for each group a column without which it says nothing, such as a licence; or -1."""
    precision = subproblem.precision
    gates = np.full(precision.groups, -1)
    needing, needed = subproblem.needs
    if not needing.size:
        return gates
    observes = precision.gains[OBSERVED] > 0
    members = np.flatnonzero(observes)
    # A size is bought only with its study, so the study's needs stand for it.
    funding = np.where(subproblem.switch[members] >= 0, subproblem.switch[members], members)
    stands_for = np.bincount(funding, minlength=len(subproblem))
    group = precision.group.copy()
    group[funding] = precision.group[members]
    pairs = np.unique(needing * len(subproblem) + needed)
    needing, needed = np.divmod(pairs, len(subproblem))
    keys, key = np.unique(group[needing] * len(subproblem) + needed, return_inverse=True)
    family, gate = np.divmod(keys, len(subproblem))
    offered = np.bincount(group[members], minlength=precision.groups)
    by_all = (np.bincount(key, stands_for[needing]) == offered[family]) & (offered[family] > 0)
    gates[family[by_all]] = gate[by_all]
    gates[precision.base[ON_THE_EFFECT].any(axis=0)] = -1
    return gates


class ReducedCosts:
    """A bound on a subproblem's value, and what a step away from each column's best end loses.

    Attributes
    ----------
    price
        What the bound gains for each unit of money.
    reduced
        Positive where a column is best at its cap, and negative where it is best at 0.
    """

    def __init__(self, subproblem: Subproblem, bound: float, price: float, reduced: Floats) -> None:
        self.subproblem = subproblem
        self.bound = bound
        self.price = price
        self.reduced = reduced

    def within(self, floor: float) -> Subproblem | None:
        """Return the part outside of which no plan reaches this value: reduced-cost fixing."""
        allowance = self.bound - floor + 1e-12 * abs(self.bound)
        if allowance < 0:
            return None
        if allowance == np.inf:
            return self.subproblem
        return self.subproblem.narrowed(*self._ranges(allowance))

    def _ranges(self, allowance: float) -> tuple[Floats, Floats]:
        upper = self.subproblem.upper
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            reach = np.floor(allowance / np.abs(self.reduced))
        return np.where(self.reduced > 0, upper - reach, 0.0), np.where(
            self.reduced < 0, reach, upper
        )


class DualBound(ReducedCosts):
    """A bound on a subproblem's precision, and how far below it each choice puts a plan.

    A plan's precision is the bound less these, none of which is negative: the `loss` of each
    column, the priced slack of the budget and of each rule, and each family's distance from its
    tangent.
    """

    def __init__(self, subproblem: Subproblem, multipliers: Multipliers) -> None:
        self.subproblem, self.multipliers, self.price = subproblem, multipliers, multipliers.price
        objective, slopes, rows = subproblem.precision, multipliers.slopes, subproblem.rows
        self._value = (slopes.take(objective.group, 1) * objective.gains).sum(axis=0)
        self._charge = self.price * subproblem.cost
        bound = (slopes * np.where(slopes > 0, objective.base, 0.0)).sum()
        bound += multipliers.s**2 + multipliers.t**2 + self.price * subproblem.budget
        if len(rows):
            duals = multipliers.rules[subproblem.row_ids]
            self._charge += np.bincount(rows.column, rows.value * duals[rows.row], len(subproblem))
            bound += duals @ rows.limit
        self.reduced = self._value - self._charge
        if multipliers.constants.any():
            bound += self._credit_constants()
        self.is_curved = (objective.saturation > 0) | (subproblem.switch >= 0)
        self._peak = np.zeros(len(subproblem))
        if (curved := np.flatnonzero(self.is_curved)).size:
            # The best that a sized study's units can do is credited to the column that funds it.
            self._peak[curved] = peak = self._best_term(curved)
            gated = subproblem.switch[curved] >= 0
            self.reduced[curved] = 0.0
            self.reduced[subproblem.switch[curved[gated]]] += peak[gated]
            bound += peak[~gated].sum()
        self.bound = float(bound + np.maximum(self.reduced, 0.0) @ subproblem.upper)

    def loss(self, columns: Ints, counts: Floats) -> Floats:
        """Return the loss of each row of counts of these columns."""
        subproblem, reduced = self.subproblem, self.reduced[columns]
        loss = (subproblem.upper[columns] * (reduced > 0) - counts) @ reduced
        for place in np.flatnonzero(self.is_curved[columns]).tolist():
            column, units = columns[place], counts[:, place]
            funded = (units > 0) | (subproblem.switch[column] < 0)
            loss += self._peak[column] * funded - self._term(column, units)
        return loss

    def _credit_constants(self) -> float:
        """Credit each family's constant to its gate. Return the sum of those that have none."""
        subproblem, precision = self.subproblem, self.subproblem.precision
        offered = precision.base + precision.by_group(np.abs(precision.gains))
        speaks = offered[ON_THE_EFFECT].any(axis=0)
        constants, gates = self.multipliers.constants * speaks, family_gates(subproblem)
        np.add.at(self.reduced, gates[gates >= 0], constants[gates >= 0])
        return float(constants[gates < 0].sum())

    def _ranges(self, allowance: float) -> tuple[Floats, Floats]:
        lower, upper = super()._ranges(allowance)
        if (curved := np.flatnonzero(self.is_curved)).size:
            least, upper[curved] = self._window(curved, allowance)
            switch = self.subproblem.switch[curved]
            lower[curved] = least * ((switch < 0) | (lower[switch] > 0))
        return lower, upper

    def _term(self, columns: Ints, units: Floats) -> Floats:
        amount = units / (1.0 + self.subproblem.precision.saturation[columns] * units)
        return self._value[columns] * amount - self._charge[columns] * units

    def _best_size(self, columns: Ints) -> Floats:
        value, charge = self._value[columns], self._charge[columns]
        with np.errstate(divide="ignore", invalid="ignore"):
            size = (np.sqrt(value / charge) - 1.0) / self.subproblem.precision.saturation[columns]
        size = np.where(charge > 0, np.nan_to_num(size), np.inf)
        return np.clip(size, 0.0, self.subproblem.upper[columns])

    def _best_term(self, columns: Ints) -> Floats:
        return self._term(columns, self._best_size(columns))

    def _window(self, columns: Ints, allowance: float) -> tuple[Floats, Floats]:
        """Return the range of sizes whose term is within the allowance of its peak."""
        rate, charge = self.subproblem.precision.saturation[columns], self._charge[columns]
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
    """The best plan of a subproblem if fractions could be bought, and the proof of its bound."""

    counts: Floats
    proof: ReducedCosts

    @property
    def bound(self) -> float:
        return self.proof.bound

    @property
    def price(self) -> float:
        return self.proof.price
