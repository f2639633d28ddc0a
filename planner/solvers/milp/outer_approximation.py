"""Precision in a linear model, by outer approximation of its dual form.

An estimate that gives the weight z to a family has a variance of Σ flow²/conductance, as in an
electrical network whose conductances are the kernel's sums. So

    precision = experiments + max over flows of  2·Σz − Σ flow²/conductance,   with z ≥ 0.

A family's z passes its own mismatch, and then either the direct sum or the observed one. From
there it passes either the paired sum, or the family's own bias and its controls. All families'
flows meet in the shared bias and in the shared mismatch. Each loss is a cone, and each tangent
to one holds for every plan, so the model's optimum is always a true bound.
"""

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import CONTROL, DIRECT, OBSERVED, PAIRED
from planner.solvers.bounds.lagrangian import Multipliers, family_gates
from planner.solvers.milp.cones import Conductors, Cones
from planner.solvers.milp.curves import LOOSE, WIDE_FAN, Amounts
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.precision import ON_THE_EFFECT
from planner.solvers.model.rules import Rows
from planner.solvers.model.subproblem import Subproblem

# The conductors of a family: its four sums, and then these two.
_OWN_BIAS, _OWN_MISMATCH = 4, 5
# The first tangents of a cone, as powers of the ratio between its least and greatest likely drop.
_FIRST_TANGENTS = np.linspace(0.0, 1.0, 5)


class OuterApproximation:
    """Adds a column `total` to a model: at most a subproblem's precision divided by `unit`.

    The subproblem's columns must be the model's first, and `scale` about the precision sought.
    Flows, losses and conductances are all in that unit.
    """

    def __init__(self, model: LinearModel, subproblem: Subproblem, scale: float | None) -> None:
        self._model = model
        self._precision = precision = subproblem.precision
        reach = _reach(subproblem)
        self.most = float(precision.of_sums(reach))
        self.unit = (scale or self.most or 1.0) / SPAN
        self._loose = max(self.most / self.unit, SPAN) * LOOSE / SPAN
        self._zero, self._one = model.add_columns([0.0, 1.0], lower=[0.0, 1.0]).tolist()
        self._amounts = Amounts(model, subproblem, precision.saturation)
        self._known = np.isinf(reach[CONTROL, :-1])
        reach = np.where(np.isinf(reach), 0.0, reach)
        sums = self._add_sums(reach)

        self._conductors: list[Conductors] = []
        weight, biased = self._add_families(sums[:, :-1], reach[:, :-1], family_gates(subproblem))
        self._add_shared(biased, precision.kernel.bias[:-1])
        self._add_shared(weight, precision.kernel.mismatch[:-1])
        conductors = Conductors(*map(np.concatenate, zip(*self._conductors, strict=True)))
        self._cones = Cones(model, conductors, self._loose)

        self.total = int(model.add_columns([self._loose])[0])
        weight = weight[weight != self._zero]
        columns = [self.total, sums[DIRECT, -1], *weight, *self._cones.loss]
        experiments = reach[DIRECT, -1] / SPAN / self.unit
        values = [1.0, -experiments, *[-2.0] * len(weight), *[1.0] * len(self._cones.loss)]
        model.add_dense([columns], [values], 0.0)
        self._add_first_tangents(conductors, reach)

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        """Add tangents at and around a plan, which may be fractional."""
        self._amounts.touch(counts, fan)
        if not len(self._cones.loss):
            return
        drops, signed = self._drops_at(self._precision.information(counts))
        cones = np.flatnonzero(drops > 0)
        self._cones.touch(cones.repeat(len(fan)), np.outer(drops[cones], np.sqrt(fan)).ravel())
        cones = np.flatnonzero((drops != 0) & signed)
        self._cones.touch(cones, -np.abs(drops[cones]))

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
        kernel, present = self._precision.kernel, self._present
        mean = self._cones.mean_drops(rows, duals)
        drops = np.zeros(present.shape)
        drops[present] = mean[: present.sum()]
        shared = iter(mean[present.sum() :].tolist())
        s, t = (next(shared) / top if top else 0.0 for top in self._top_loadings())
        shift, level = kernel.bias[:-1] * s, 1.0 - kernel.mismatch[:-1] * t
        # The potentials of the question's mean bias and of the effect, from the bottom up.
        own_bias = drops[_OWN_BIAS]
        mean_bias = np.where(present[PAIRED], drops[PAIRED], level)
        controlled = present[CONTROL] | self._known
        mean_bias = np.where(controlled, shift + own_bias + drops[CONTROL], mean_bias)
        effect = np.maximum(level - drops[_OWN_MISMATCH], mean_bias + drops[OBSERVED])
        slopes = np.zeros((4, len(shift) + 1))
        slopes[:, :-1] = [effect - mean_bias, mean_bias - shift - own_bias, effect, mean_bias]
        slopes[CONTROL, :-1] *= ~self._known
        slopes[DIRECT, -1] = 1.0
        constants = np.zeros(len(shift) + 1)
        constants[:-1] = _loss(own_bias, kernel.own_bias[:-1])
        constants[:-1] += _loss(np.maximum(level - effect, 0.0), kernel.own_mismatch[:-1])
        return Multipliers(slopes**2, constants, s, t, price, rules)

    def _add_sums(self, reach: Floats) -> Ints:
        """Add a column for each sum that can be positive, of which SPAN is the most it reaches."""
        precision, amounts, live = self._precision, self._amounts, reach > 0
        sums = np.full(reach.shape, self._zero)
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

    def _add_families(self, sums: Ints, reach: Floats, gates: Ints) -> tuple[Ints, Ints]:
        """Add each family's flows. Return the columns of its weight, and of its flow of bias."""
        kernel, live, zero = self._precision.kernel, reach > 0, self._zero
        linked = np.zeros(len(self._known), dtype=bool)
        if kernel.coupling is not None:
            linked |= kernel.coupling.any(axis=0)
        # A flow has a column of its own only where it can differ from the one before it.
        controlled = live[CONTROL] | self._known | linked
        observes = live[OBSERVED] & (controlled | live[PAIRED])
        most = np.sqrt(reach / self.unit * self._loose)
        weight = self._flows(observes | live[DIRECT], self._loose, 0.0, zero)
        observed = np.where(observes, weight, zero)
        observed = self._flows(observes & live[DIRECT], most[OBSERVED], -most[OBSERVED], observed)
        wide = most[OBSERVED] + most[PAIRED]
        biased = self._flows(
            controlled & live[PAIRED], wide, -wide, np.where(controlled, observed, zero)
        )
        wide = most[CONTROL]
        lone = self._flows(linked & live[CONTROL], wide, -wide, np.where(linked, zero, biased))

        nothing = np.full(len(weight), zero)
        plus = np.array([observed, lone, weight, observed, biased, weight])
        minus = np.array([nothing, nothing, observed, biased, nothing, nothing])
        # A fraction of a licence buys that fraction of the steep start of a family's curve.
        gate = np.where(gates[:-1] >= 0, gates[:-1], self._one)
        variances = np.array([kernel.own_bias[:-1], kernel.own_mismatch[:-1]])
        unit = np.vstack([reach / SPAN, _loss(np.ones(1), variances)]) / self.unit
        self._present = present = (unit > 0) & (plus != minus)
        self._signed = np.broadcast_to(live[PAIRED] | live[DIRECT] | linked, present.shape)
        source = np.vstack([sums, gate, gate])
        self._conductors.append(
            Conductors(plus[present], minus[present], source[present], unit[present])
        )
        self._modes = np.zeros((len(linked), 0))
        if kernel.coupling is not None:
            self._add_coupling(kernel.coupling, np.flatnonzero(linked), biased, lone)
        return weight, biased

    def _flows(
        self, where: Bools, upper: Floats | float, lower: Floats | float, other: Ints | int
    ) -> Ints:
        """Return a new column for each family `where` says, and else the `other` one."""
        columns = np.zeros(len(where), dtype=np.int64) + other
        if where.any():
            upper, lower = ((np.zeros(len(where)) + end)[where] for end in (upper, lower))
            columns[where] = self._model.add_columns(upper, lower=lower)
        return columns

    def _add_coupling(self, coupling: Floats, linked: Ints, biased: Ints, lone: Ints) -> None:
        """Let bias flow out through each eigenvector of what benchmarks say of the mean biases."""
        strengths, modes = np.linalg.eigh(coupling[np.ix_(linked, linked)])
        kept = strengths > 1e-13 * strengths.max()
        strengths, modes = strengths[kept] / self.unit, modes[:, kept]
        most = np.sqrt(strengths * self._loose)
        flows = self._model.add_columns(most, lower=-most)
        columns = np.column_stack([biased[linked], lone[linked], np.tile(flows, (len(linked), 1))])
        own = [-1.0 * (biased[linked] != self._zero), 1.0 * (lone[linked] != self._zero)]
        values = np.column_stack([*own, modes])
        self._model.add_dense(np.vstack([columns, columns]), np.vstack([values, -values]), 0.0)
        self._add_constant_conductors(flows, strengths)
        self._modes = np.zeros((len(biased), len(flows)))
        self._modes[linked] = modes

    def _add_shared(self, flows: Ints, loadings: Floats) -> None:
        """Add the conductor in which the families' flows meet, each by its loading."""
        if not (top := loadings.max(initial=0.0)):
            return
        loaded = (flows != self._zero) & (loadings > 0)
        shares = loadings[loaded] / top
        pooled = self._model.add_columns([shares @ self._model.upper[flows[loaded]]])
        signs = [1.0, -1.0] if (self._model.lower[flows[loaded]] < 0).any() else [1.0]
        values = [[-1.0, *(sign * shares)] for sign in signs]
        self._model.add_dense([[*pooled, *flows[loaded]]], values, 0.0)
        self._add_constant_conductors(pooled, np.array([top**-2 / self.unit]))

    def _add_constant_conductors(self, flows: Ints, conductances: Floats) -> None:
        zero, one = np.full(len(flows), self._zero), np.full(len(flows), self._one)
        self._conductors.append(Conductors(flows, zero, one, conductances))

    def _top_loadings(self) -> tuple[float, float]:
        kernel = self._precision.kernel
        return float(kernel.bias.max()), float(kernel.mismatch.max())

    def _add_first_tangents(self, conductors: Conductors, reach: Floats) -> None:
        if not len(conductors.unit):
            return
        precision, kernel = self._precision, self._precision.kernel
        # A family's weight if it stood alone with all that it can reach.
        reach = reach.copy()
        reach[CONTROL, :-1][self._known] = np.inf
        alone = precision.terms(reach).precision[:-1]
        alone = alone / (1.0 + alone * (kernel.bias**2 + kernel.mismatch**2)[:-1])
        own = np.broadcast_to(alone, self._present.shape)[self._present]
        flow = np.append(own, np.full(len(conductors.unit) - len(own), alone.sum())) / self.unit
        is_sum = np.zeros(len(flow), dtype=bool)
        is_sum[: self._present[:_OWN_BIAS].sum()] = True
        drop = np.clip(flow / conductors.unit / np.where(is_sum, SPAN, 1.0), 1e-9, 1.0)
        # Less of a sum makes its drop greater, and less flow makes a constant's drop smaller.
        least, greatest = drop * np.where(is_sum, 0.5, 0.15), np.where(is_sum, 1.0, drop)
        drops = least[:, None] * (greatest / least)[:, None] ** _FIRST_TANGENTS
        self._cones.touch(np.arange(len(drop)).repeat(len(_FIRST_TANGENTS)), drops.ravel())

    def _drops_at(self, sums: Floats) -> tuple[Floats, Bools]:
        """Return the size of each cone's drop at a plan's sums, and whether it may be negative."""
        kernel = self._precision.kernel
        pooled, terms = kernel.pooled(sums), kernel.terms(sums)
        biased = terms.exposure * pooled.weights - terms.insight * pooled.shift
        constants = [kernel.own_bias * biased, kernel.own_mismatch * pooled.weights]
        drops = np.vstack([np.sqrt(kernel.tangent(sums).slopes), constants])[:, :-1]
        # A family that is not funded has no drops worth a tangent.
        drops *= sums[ON_THE_EFFECT, :-1].any(axis=0)
        means = (pooled.shift - kernel.bias * pooled.s)[:-1] @ self._modes
        factors = zip(self._top_loadings(), (pooled.s, pooled.t), strict=True)
        shared = [top * factor for top, factor in factors if top]
        signed = [self._signed[self._present], [True] * len(means), [False] * len(shared)]
        drops = np.concatenate([drops[self._present], means, shared])
        return np.abs(drops), np.concatenate(signed).astype(bool)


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
