"""The least, or the sum, of several objectives in a linear model, on top of each one's cuts."""

from collections.abc import Sequence

import numpy as np

from estimators.arrays import Floats
from planner.solvers.milp.curves import WIDE_FAN
from planner.solvers.milp.cuts import cuts_for
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.subproblem import Subproblem


class TermCuts:
    """Adds a column `total`, which is at most each of scale × part + offset, or their sum."""

    def __init__(
        self,
        model: LinearModel,
        parts: Sequence[Subproblem],
        scale: Floats,
        offset: Floats,
        worst: bool,
        size: float,
    ) -> None:
        # Each part is about as large as makes its term of the usual size.
        share = 1.0 if worst else 1.0 / len(parts)
        sought = (size * share / scale).tolist()
        self._parts = [cuts_for(model, *pair) for pair in zip(parts, sought, strict=True)]
        self.unit = size / SPAN
        totals = np.array([cuts.total for cuts in self._parts])
        slopes = scale * [cuts.unit for cuts in self._parts] / self.unit
        combine = np.min if worst else np.sum
        self.most = float(combine(scale * [cuts.most for cuts in self._parts] + offset))
        lower = combine(slopes * model.lower[totals] + offset / self.unit)
        upper = combine(slopes * model.upper[totals] + offset / self.unit)
        self.total = int(model.add_columns([upper], lower=[lower])[0])
        if worst:
            columns = np.column_stack([np.full(len(totals), self.total), totals])
            values = np.column_stack([np.ones(len(totals)), -slopes])
            model.add_dense(columns, values, offset / self.unit)
        else:
            model.add_dense([[self.total, *totals]], [[1.0, *-slopes]], offset.sum() / self.unit)

    def touch(self, counts: Floats, fan: Floats = WIDE_FAN) -> None:
        for cuts in self._parts:
            cuts.touch(counts, fan)

    def separate(self, values: Floats, tolerance: float) -> bool:
        added = [cuts.separate(values, tolerance) for cuts in self._parts]
        return any(added)
