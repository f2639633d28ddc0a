"""Profile-likelihood limits for the mean of a function under a mixing distribution.

The mixtures that trade likelihood for a higher mean are themselves NPMLEs: of the data and one
invented row, whose likelihood is the function. A search sets that row's weight.
"""

import math

import numpy as np

from estimators.mixture.newton import Solution, maximise
from estimators.model import Floats

MAX_TRIALS = 40


def mean_limits(
    likelihood: Floats,
    frequency: Floats,
    values: Floats,
    inflation: Floats,
    allowance: float,
) -> tuple[float, float]:
    """The range of Σ g·inflation·values / Σ g·inflation over the mixtures that nearly fit best.

    `values` lie in [0, 1]. A mixture may fall `allowance` short of the best mean log-likelihood.
    """
    best = _solve(likelihood, frequency, None, allowance)
    lower, upper = (
        _highest(likelihood, frequency, best, side, inflation, allowance)
        for side in (1.0 - values, values)
    )
    return 1.0 - lower, upper


def _solve(
    likelihood: Floats, frequency: Floats, start: Floats | None, allowance: float
) -> Solution:
    tolerance = max(5e-3 * allowance, 1e-13)
    return maximise(likelihood, frequency, start, tolerance=tolerance, max_steps=100)


def _highest(
    likelihood: Floats,
    frequency: Floats,
    best: Solution,
    values: Floats,
    inflation: Floats,
    allowance: float,
) -> float:
    extended = np.vstack([likelihood, values])
    weights, pull = best.weights, 2.0 * math.sqrt(allowance)
    mean = float(weights @ (inflation * values) / (weights @ inflation))
    # The nearest trials on each side of the answer, as (log pull, log of loss over allowance).
    short = long = None
    for _ in range(MAX_TRIALS):
        # A ratio is at its highest when its numerator less `mean` times its denominator is.
        for _ in range(MAX_TRIALS):
            excess = inflation * (values - mean)
            extended[-1] = excess - excess.min() + 1e-9
            shares = np.append(frequency, pull) / (1.0 + pull)
            fit = _solve(extended, shares, weights, allowance / (1.0 + pull))
            weights, size = fit.weights, fit.weights @ inflation
            moved = float(weights @ excess / size)
            mean += moved
            if abs(moved) < 1e-2 * math.sqrt(allowance) or np.ptp(inflation) == 0:
                break
        loss = float(frequency @ np.log(best.fitted / fit.fitted[:-1]))
        # The frontier is concave, so its tangent errs only towards a wider interval.
        remaining = (allowance - loss) * fit.fitted[-1] / (pull * size)
        if abs(loss / allowance - 1.0) < 0.05 or (loss < allowance and mean > 1 - 1e-9):
            break
        if 0 < remaining < 1e-3 * allowance:
            break
        trial = math.log(pull), math.log(max(loss / allowance, 1e-3))
        short, long = (trial, long) if loss < allowance else (short, trial)
        pull = math.exp(_next_trial(trial, short, long))
    return float(min(mean + remaining, 1.0))


def _next_trial(
    last: tuple[float, float], short: tuple[float, float] | None, long: tuple[float, float] | None
) -> float:
    if short is None or long is None:
        # The loss grows about as the square of the pull.
        return last[0] - last[1] / (2.0 if abs(last[1]) > 1 else 1.5)
    share = min(max(short[1] / (short[1] - long[1]), 0.1), 0.9)
    return short[0] + share * (long[0] - short[0])
