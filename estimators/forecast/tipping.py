"""How large a bias that the controls miss would undo a plan's advantage."""

import math

import numpy as np

from estimators import kernel
from estimators.design import Design
from estimators.forecast.programme import Programme


def tipping_missed_bias(studies: Design | Programme, rival: Design | Programme) -> float:
    """Return the missed bias at which a plan's RMSE reaches its rival's; inf if it never does.

    The bias is fixed, is in every observational study of the effect, and is unknown to the
    analysis. If those studies have the weight w, the mean squared error is SE² + (w·bias)².
    Against experiments, the two meet within one SE of the test for conflict, which so has little
    chance to act.
    """
    variance, weight = _variance_and_exposure(Programme.of(studies).design)
    rival_variance, rival_weight = _variance_and_exposure(Programme.of(rival).design)
    if weight <= rival_weight * (1.0 + 1e-9) or rival_variance == math.inf:
        return math.inf
    return math.sqrt(max(rival_variance - variance, 0.0) / (weight**2 - rival_weight**2))


def _variance_and_exposure(design: Design) -> tuple[float, float]:
    """Return the estimate's variance, and the total weight of the observational studies in it."""
    present = design.take(np.flatnonzero((design.count > 0) & np.isfinite(design.se)))
    model, sums = kernel.reduced(present)
    pooled = model.pooled(sums)
    if not (precision := float(pooled.precision)) > 0:
        return math.inf, 0.0
    return 1.0 / precision, float(pooled.weights[:-1].sum()) / precision
