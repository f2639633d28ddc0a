"""How large a bias that the controls miss would undo a plan's advantage."""

import math

import numpy as np

from estimators import kernel
from estimators.design import Design, Kind
from estimators.forecast.probe import Probe, affordable, compacted
from estimators.forecast.programme import Programme

# Replications at each bias. Experiments are cheap to analyse, and their guard acts more often.
REPS, EXPERIMENT_REPS = 384, 4000
# Its three runs share one allowance of work. Too few replications give way to the formula.
RUNS, FEWEST_USEFUL = 3, 48
# The search ends once the two mean squared errors are this close, as a share of the rival's.
CLOSE = 0.04
MAX_TRIES = 7


def tipping_missed_bias(studies: Design | Programme, rival: Design | Programme) -> float:
    """Return the missed bias at which a plan's RMSE reaches its rival's; inf if it never does.

    The bias is fixed, is in every observational study of the effect, and is unknown to the
    analysis. Both errors come from a seeded simulation of the estimator, guards included. If those
    studies have the weight w, the bias adds about (w·bias)² to the mean squared error, so the
    secant method on the squared bias usually needs one step.
    """
    own, other = compacted(Programme.of(studies)), compacted(Programme.of(rival))
    weight, rival_weight = _observational_weight(own.design), _observational_weight(other.design)
    if not weight > rival_weight * (1.0 + 1e-9):
        return math.inf
    target = _squared_error(other, 0.0)
    before, lead_before = 0.0, target - _squared_error(own, 0.0)
    if not 0 < lead_before < math.inf:
        return 0.0 if lead_before <= 0 else math.inf

    square = lead_before / (weight**2 - rival_weight**2)
    for _ in range(MAX_TRIES):
        if rival_weight > 0:
            target = _squared_error(other, math.sqrt(square))
        lead = target - _squared_error(own, math.sqrt(square))
        # Where the guard holds the error down the secant is flat, and the bias is doubled at most.
        lost = lead_before - lead
        step = lead * (square - before) / lost if lost > 0 else math.inf
        crossing = square + min(step, 3.0 * square)
        if lead <= CLOSE * target and step < square:
            return math.sqrt(crossing)
        before, lead_before, square = square, lead, crossing
    return math.inf


def _squared_error(programme: Programme, bias: float) -> float:
    """Return the mean squared error at a missed bias, from the same draws at any bias."""
    design = programme.design
    observational = (design.kind == Kind.OBSERVATIONAL) & (design.question == 0)
    # The completed studies hold the bias already.
    unbiased = programme.replace(estimates=programme.estimates - bias * observational)
    reps = affordable(programme, RUNS * (REPS if design.families else EXPERIMENT_REPS)) // RUNS
    if programme.completed.all():
        reps = 1
    elif reps < FEWEST_USEFUL:
        return 1.0 / kernel.precision(design) + (_observational_weight(design) * bias) ** 2
    return Probe(unbiased, np.random.default_rng(0)).squared_error(reps, bias)


def _observational_weight(design: Design) -> float:
    """Return the total weight of the observational studies; NaN if there is no estimate."""
    model, sums = kernel.reduced(design)
    pooled = model.pooled(sums)
    return float(pooled.weights[:-1].sum() / pooled.precision) if pooled.precision > 0 else math.nan
