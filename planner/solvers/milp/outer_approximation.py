"""Precision in a linear model, by outer approximation of its dual form.

Each loss in the `network` is a cone. Each tangent to one holds for every plan, so the model's
optimum is always a true bound. A cone's tangent is set by its drop: flow over conductance.
"""

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.kernel import CONTROL, DIRECT, OBSERVED, PAIRED
from planner.solvers.bounds.lagrangian import Multipliers, family_gates
from planner.solvers.milp.cones import Cones
from planner.solvers.milp.curves import LOOSE, WIDE_FAN, Amounts
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.milp.network import OWN_BIAS, OWN_MISMATCH, FlowNetwork
from planner.solvers.model.precision import ON_THE_EFFECT
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem

# The first tangents of a cone, as powers of the ratio between its least and greatest likely drop.
_FIRST_TANGENTS = np.linspace(0.0, 1.0, 5)


class OuterApproximation:
    """Adds a column `total` to a model: at most a subproblem's precision divided by `unit`.

    The subproblem's columns must be the model's first, and `scale` about the precision sought.
    """

    def __init__(self, model: LinearModel, subproblem: Subproblem, scale: float | None) -> None:
        self._model = model
        self._precision = precision = subproblem.precision
        reach = _reach(subproblem)
        self.most = float(precision.of_sums(reach))
        self.unit = (scale or self.most or 1.0) / SPAN
        most_loss = max(self.most / self.unit, SPAN) * LOOSE / SPAN
        self._amounts = Amounts(model, subproblem, precision.saturation)
        self._known = np.isinf(reach[CONTROL, :-1])
        sums = self._add_sums(reach)
        self._network = network = FlowNetwork(
            model=model,
            kernel=precision.kernel,
            sums=sums[:, :-1],
            reach=reach[:, :-1],
            gates=family_gates(subproblem)[:-1],
            unit=self.unit,
            most_loss=most_loss,
        )
        self._cones = Cones(model, network.conductors, most_loss)

        # total ≤ experiments + 2·Σ weights − Σ losses
        self.total = int(model.add_columns([most_loss])[0])
        experiments = reach[DIRECT, -1] / SPAN / self.unit
        columns = [self.total, sums[DIRECT, -1], *network.weights, *self._cones.loss]
        values = [1.0, -experiments] + [-2.0] * len(network.weights) + [1.0] * len(self._cones.loss)
        model.add_dense([columns], [values], 0.0)
        if len(self._cones.loss):
            self._add_first_tangents(reach)

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        """Add tangents at and around a plan, which may be fractional."""
        self._amounts.touch(counts, fan)
        if not len(self._cones.loss):
            return
        drops = self._drops_at(self._precision.information(counts))
        cones = np.flatnonzero(drops > 0)
        self._cones.touch(cones.repeat(len(fan)), np.outer(drops[cones], np.sqrt(fan)).ravel())
        cones = np.flatnonzero((drops > 0) & self._network.is_signed)
        self._cones.touch(cones, -drops[cones])

    def separate(self, values: Floats, tolerance: float) -> bool:
        """Add tangents where a solution of the model overstates. False if it does nowhere."""
        blocks = len(self._model.blocks)
        self._amounts.curves.separate(values, tolerance)
        if len(self._cones.loss):
            self._cones.separate(values, tolerance * values[self.total])
        return len(self._model.blocks) > blocks

    def multipliers(self, rows: Rows, duals: Floats, price: float, rules: Floats) -> Multipliers:
        """Return a tangent that is nowhere above the mix of cuts that these duals make.

        The duals must be those of maximising `total`, and the kernel must have no coupling.
        """
        kernel, present = self._precision.kernel, self._network.present
        mean = self._cones.mean_drops(rows, duals)
        drops = np.zeros(present.shape)
        drops[present] = mean[: present.sum()]
        shared = iter(mean[present.sum() :].tolist())
        s, t = (next(shared) / top if top else 0.0 for top in self._network.top_loadings)
        shift, level = kernel.bias[:-1] * s, 1.0 - kernel.mismatch[:-1] * t
        # The potentials of the question's mean bias and of the effect, from the bottom up.
        own_bias = drops[OWN_BIAS]
        mean_bias = np.where(present[PAIRED], drops[PAIRED], level)
        controlled = present[CONTROL] | self._known
        mean_bias = np.where(controlled, shift + own_bias + drops[CONTROL], mean_bias)
        effect = np.maximum(level - drops[OWN_MISMATCH], mean_bias + drops[OBSERVED])
        slopes = np.zeros((4, len(shift) + 1))
        slopes[:, :-1] = [effect - mean_bias, mean_bias - shift - own_bias, effect, mean_bias]
        slopes[CONTROL, :-1] *= ~self._known
        slopes[DIRECT, -1] = 1.0
        constants = np.zeros(len(shift) + 1)
        constants[:-1] = _loss(own_bias, kernel.own_bias[:-1])
        constants[:-1] += _loss(np.maximum(level - effect, 0.0), kernel.own_mismatch[:-1])
        return Multipliers(slopes**2, constants, s, t, price, rules)

    def _add_sums(self, reach: Floats) -> Ints:
        """Add a column for each sum that can be positive, of which SPAN is the most it reaches.

        Return the columns, of shape (4, groups). Other sums get -1, and no row may name them.
        """
        precision, amounts, live = self._precision, self._amounts, (reach > 0) & (reach < np.inf)
        sums = np.full(reach.shape, -1)
        sums[live] = self._model.add_columns(np.full(live.sum(), LOOSE))
        part, column = np.nonzero(precision.gains * live[:, precision.group])
        cell = part, precision.group[column]
        value = -precision.gains[part, column] * amounts.unit[column] * SPAN / reach[cell]
        row = np.append(sums[live], sums[cell]) - sums[live].min(initial=len(self._model.upper))
        order = np.argsort(row, kind="stable")
        columns = np.append(sums[live], amounts.column[column])[order]
        values = np.append(np.ones(live.sum()), value)[order]
        limit = np.maximum(precision.base[live] * SPAN / reach[live], 0.0)
        self._model.blocks.append(Rows(row[order], columns, values, limit))
        return sums

    def _add_first_tangents(self, reach: Floats) -> None:
        """Give each cone a few tangents over the drops that it is likely to have."""
        kernel, network = self._precision.kernel, self._network
        # A family's weight if it stood alone, with all that it can reach.
        alone = self._precision.terms(reach).precision[:-1]
        alone = alone / (1.0 + alone * (kernel.bias**2 + kernel.mismatch**2)[:-1])
        flow = np.full(len(self._cones.loss), alone.sum())
        flow[: network.present.sum()] = np.broadcast_to(alone, network.present.shape)[
            network.present
        ]
        is_sum = np.arange(len(flow)) < network.present[:OWN_BIAS].sum()
        conductance = network.conductors.unit * self.unit * np.where(is_sum, SPAN, 1.0)
        drop = np.clip(flow / conductance, 1e-9, 1.0)
        # Less of a sum makes its drop greater, and less flow makes a constant's drop smaller.
        least = drop * np.where(is_sum, 0.5, 0.15)
        greatest = np.where(is_sum, 1.0, drop)
        drops = least[:, None] * (greatest / least)[:, None] ** _FIRST_TANGENTS
        self._cones.touch(np.arange(len(drop)).repeat(len(_FIRST_TANGENTS)), drops.ravel())

    def _drops_at(self, sums: Floats) -> Floats:
        """Return the size of each cone's drop at a plan's sums."""
        kernel, network = self._precision.kernel, self._network
        pooled, terms = kernel.pooled(sums), kernel.terms(sums)
        biased = terms.exposure * pooled.weights - terms.insight * pooled.shift
        over_sums = np.sqrt(kernel.tangent(sums).slopes)
        own = np.vstack([over_sums, kernel.own_bias * biased, kernel.own_mismatch * pooled.weights])
        # A family that is not funded has no drops worth a tangent.
        own = (own * sums[ON_THE_EFFECT].any(axis=0))[:, :-1]
        means = (pooled.shift - kernel.bias * pooled.s)[:-1] @ network.modes
        factors = zip(network.top_loadings, (pooled.s, pooled.t), strict=True)
        shared = [top * factor for top, factor in factors if top]
        return np.abs(np.concatenate([own[network.present], means, shared]))


def _loss(drop: Floats, variance: Floats) -> Floats:
    """Return drop²/variance, and 0 where there is no variance."""
    return drop**2 / np.where(variance > 0, variance, np.inf)


def _reach(subproblem: Subproblem) -> Floats:
    """Return the most that each sum could be, with the whole budget spent on it alone."""
    precision = subproblem.precision
    gains = np.maximum(precision.gains, 0.0)
    most = gains * precision.amounts(subproblem.upper)
    priced = subproblem.cost > 0
    rate = np.zeros_like(precision.base)
    for part in range(4):
        per_cost = gains[part, priced] / subproblem.cost[priced]
        np.maximum.at(rate[part], precision.group[priced], per_cost)
    within_budget = rate * subproblem.budget + precision.by_group(most * ~priced)
    return np.maximum(precision.base, 0.0) + np.minimum(precision.by_group(most), within_budget)
