"""Concave curves of one column in a linear model, each bounded by a fan of its tangents."""

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.subproblem import Subproblem


def _fan(*steps: float) -> Floats:
    return np.exp([0.0, *steps, *(-step for step in steps)])


# Factors on the point of contact. Tangents a log-distance h apart are within h²/16 of the curve.
WIDE_FAN = _fan(0.04, 0.1, 0.2, 0.35, 0.6, 1.0, 1.7, 3.0)
NARROW_FAN = _fan(0.03, 0.15)
COARSE_FAN = _fan(0.7, 1.5, 3.0)
# A cap on a helper column that never binds, so that the rows' duals tell the whole story.
LOOSE = 4 * SPAN


class Saturations:
    """Columns `output` ≤ input/(1 + rate·input), and 0 while their `switch` column is 0.

    Each output is in its own unit. A tangent's constant is multiplied by the switch, which
    keeps a fraction of the switch from buying the steep start of the curve.
    """

    def __init__(
        self,
        model: LinearModel,
        source: Ints,
        most: Floats,
        rate: Floats,
        switch: Ints,
    ) -> None:
        self._model, self._source = model, source
        self._rate, self._switch = rate, switch
        self._most = most
        self.unit = self._most / (1.0 + rate * self._most) / SPAN
        self.output = model.add_columns(np.full(len(source), LOOSE))
        self.touch(np.minimum(self._most, 1.0 / rate), COARSE_FAN)
        self.touch(self._most * (rate * self._most > 3.0), np.ones(1))

    def touch(self, inputs: Floats, fan: Floats, chosen: Ints | slice = slice(None)) -> None:
        """Add tangents to the chosen curves, at their inputs times each factor of the fan."""
        rate, switch, unit = (part[chosen, None] for part in (self._rate, self._switch, self.unit))
        if not rate.size:
            return
        points = inputs[chosen, None] * fan
        slope = (1.0 + rate * points) ** -2.0 / unit
        constant = slope * rate * points**2
        columns = np.stack([self.output[chosen], self._source[chosen], self._switch[chosen]], -1)
        values = np.stack([np.ones_like(slope), -slope, -constant * (switch >= 0)], -1)
        wanted = ((points > 0) & (points <= self._most[chosen, None] * 1.2)) | (fan == 1)
        columns = np.broadcast_to(columns[:, None], values.shape)
        limits = (constant * (switch < 0))[wanted]
        self._model.add_dense(columns[wanted], values[wanted], limits, cuts=True)

    def excess(self, values: Floats) -> tuple[Floats, Floats]:
        """Return by what share each output is above its curve, and the point to touch."""
        share = np.where(self._switch >= 0, np.maximum(values[self._switch], 1e-12), 1.0)
        inputs = np.maximum(values[self._source], 0.0)
        point = np.minimum(inputs / share, self._most)
        true = inputs / (1.0 + self._rate * point) / self.unit
        return (values[self.output] - true - 1e-9) / np.maximum(true, 1e-9), point

    def separate(self, values: Floats, tolerance: float) -> None:
        """Add tangents where a solution of the model is above a curve."""
        if len(self.output):
            excess, point = self.excess(values)
            if (chosen := np.flatnonzero(excess > tolerance)).size:
                self.touch(point, NARROW_FAN, chosen)


class Amounts:
    """Where a model holds each column's amount, count/(1 + saturation·count), and in what unit."""

    def __init__(self, model: LinearModel, subproblem: Subproblem, saturation: Floats) -> None:
        self._subproblem = subproblem
        self._sized = sized = np.flatnonzero(saturation)
        most, switch = subproblem.upper[sized], subproblem.switch[sized]
        self.curves = Saturations(model, sized, most, saturation[sized], switch)
        self.column = np.arange(len(subproblem))
        self.column[sized] = self.curves.output
        self.unit = np.ones(len(subproblem))
        self.unit[sized] = self.curves.unit

    def touch(self, counts: Floats, fan: Floats) -> None:
        """Add tangents at and around the sizes of a plan, which may be fractional."""
        switch = self._subproblem.switch
        share = np.where(switch >= 0, np.maximum(counts[switch], 1e-12), 1.0)
        units = np.minimum(counts / share, self._subproblem.upper)[self._sized]
        self.curves.touch(units, fan, np.flatnonzero(units))
