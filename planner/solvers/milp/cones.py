"""Rotated cones, loss ≥ flow²/conductance, in a linear model: each bounded by its tangents."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints, totals
from planner.solvers.milp.linear import LinearModel
from planner.solvers.model.rules import Rows

# Shortfalls below this are within the tolerance of HiGHS, so no cut would remove them.
_NOISE = 2e-9


class Conductors(NamedTuple):
    """Each carries the flow x[plus] − x[minus], with a conductance of x[source] × `unit`."""

    plus: Ints
    minus: Ints
    source: Ints
    unit: Floats


class Cones:
    """A column `loss` for each conductor, that is at least its flow squared over its conductance.

    The tangent at a drop k = flow/conductance is loss ≥ 2·k·flow − k²·conductance.
    """

    def __init__(self, model: LinearModel, conductors: Conductors, most_loss: float) -> None:
        self._model = model
        self._unit = conductors.unit
        self.loss = model.add_columns(np.full(len(self._unit), most_loss))
        self._columns = np.stack([*conductors[:3], self.loss], axis=1)

    def touch(self, cones: Ints, drops: Floats) -> None:
        """Add the tangent of each of these cones at its drop."""
        values = np.empty((len(cones), 4))
        values[:, 0] = 2.0 * drops
        values[:, 1] = -values[:, 0]
        values[:, 2] = -(drops**2) * self._unit[cones]
        values[:, 3] = -1.0
        self._model.add_dense(self._columns[cones], values, 0.0, cuts=True)

    def separate(self, values: Floats, allowed: float) -> None:
        """Add tangents, if a solution's losses fall short by more than `allowed` in all."""
        plus, minus, source, loss = values[self._columns].T
        flow = plus - minus
        size = np.abs(flow)
        conductance = np.maximum(source, 0.0) * self._unit
        # Where there is no conductance, a cut a few times steeper than the last one is enough.
        least = size * size / (2.0 * size + 2.0 * np.maximum(loss, 0.0) + 1e-100)
        drop = flow / np.maximum(conductance, least + 1e-100)
        shortfall = drop * (2.0 * flow - drop * conductance) - loss
        broken = shortfall > _NOISE
        if shortfall @ broken > max(allowed, 0.0):
            cones = np.flatnonzero(shortfall > max(_NOISE, 0.5 * allowed / broken.sum()))
            self.touch(cones, drop[cones])

    def mean_drops(self, rows: Rows, duals: Floats) -> Floats:
        """Return each cone's drop, averaged over its tangents with the rows' duals as weights."""
        if not len(self.loss):
            return np.zeros(0)
        cone = rows.column - self.loss[0]
        is_tangent = (cone >= 0) & (cone < len(self.loss)) & (rows.value < 0)
        cone_of_row = np.full(len(rows), -1)
        cone_of_row[rows.row[is_tangent]] = cone[is_tangent]
        cone = cone_of_row[rows.row]
        flows = (cone >= 0) & (rows.column == self._columns[cone, 0])
        weighted = rows.value[flows] / 2.0 * duals[rows.row[flows]]
        return totals(cone[flows], weighted, len(self.loss))
