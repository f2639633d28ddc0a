"""Profile-likelihood limits for the mean of a function under a mixing distribution.

The mixtures that trade likelihood for a higher mean are themselves NPMLEs: of the data and one
invented row, whose likelihood is the function. A search sets that row's weight.
"""

import math
from collections.abc import Callable

import numpy as np

from estimators.arrays import Floats
from estimators.mixture.newton import NewtonResult, maximise

MAX_TRIALS = 40
# In allowances: the gap that certifies a fit, and the gap at which a forecast may stop instead.
TOLERANCE, FORECAST_TOLERANCE = 5e-3, 10.0

# Takes the rows' likelihood and frequency, a start, and the allowance.
Solve = Callable[[Floats, Floats, Floats | None, float], NewtonResult]


def mean_limits(
    likelihood: Floats,
    frequency: Floats,
    values: Floats,
    inflation: Floats,
    allowance: float,
    *,
    forecast: bool = False,
) -> tuple[float, float]:
    """Return the range of Σ g·inflation·values / Σ g·inflation over the mixtures that fit well.

    `values` lie in [0, 1]. A mixture may fall `allowance` short of the best mean log-likelihood.
    For a `forecast`, a fit ends when its steps stop gaining, without waiting for its certificate.
    """

    def solve(rows: Floats, shares: Floats, start: Floats | None, room: float) -> NewtonResult:
        tolerance = max(TOLERANCE * room, 1e-13)
        loose = FORECAST_TOLERANCE * room if forecast else 0.0
        return maximise(
            rows, shares, start, tolerance=tolerance, max_steps=100, loose_tolerance=loose
        )

    best = solve(likelihood, frequency, None, allowance)
    lower, upper = (
        _highest(solve, likelihood, frequency, best, side, inflation, allowance)
        for side in (1.0 - values, values)
    )
    return 1.0 - lower, upper


def _highest(
    solve: Solve,
    likelihood: Floats,
    frequency: Floats,
    best: NewtonResult,
    values: Floats,
    inflation: Floats,
    allowance: float,
) -> float:
    """Maximise the ratio by Dinkelbach's method: a series of maxima of a linear total."""
    weights, pull = best.weights, 2.0 * math.sqrt(allowance)
    mean = first = float(weights @ (inflation * values) / (weights @ inflation))
    for _ in range(MAX_TRIALS):
        excess = inflation * (values - mean)
        row = excess - excess.min() + 1e-9
        highest, weights, pull = _highest_total(
            solve, np.vstack([likelihood, row]), frequency, best.fitted, allowance, weights, pull
        )
        moved = (highest - row.min() + excess.min()) / float(weights @ inflation)
        mean += moved
        if moved < 0.01 * (mean - first) + 1e-9 or mean >= 1 or np.ptp(inflation) == 0:
            break
    return float(min(mean, 1.0))


def _highest_total(
    solve: Solve,
    extended: Floats,
    frequency: Floats,
    best: Floats,
    allowance: float,
    weights: Floats,
    pull: float,
) -> tuple[float, Floats, float]:
    """Return the most that the last row can reach, with the mixture and row weight that do it."""
    ceiling, trials = extended[-1].max(), []
    for _ in range(MAX_TRIALS):
        shares = np.append(frequency, pull) / (1.0 + pull)
        fit = solve(extended, shares, weights, allowance / (1.0 + pull))
        weights, total = fit.weights, fit.fitted[-1]
        loss = float(frequency @ np.log(best / fit.fitted[:-1]))
        # The frontier is concave, so its tangent errs only towards a wider interval.
        rest = min((allowance - loss) * total / pull, ceiling - total)
        if abs(loss / allowance - 1.0) < 0.05 or (loss < allowance and rest < 1e-3 * allowance):
            break
        trials.append((math.log(pull), math.log(max(loss / allowance, 1e-3))))
        pull = math.exp(_next_trial(trials))
    return total + rest, weights, pull


def _next_trial(trials: list[tuple[float, float]]) -> float:
    """Take a secant step towards the log pull at which log(loss/allowance) is 0."""
    short, long = [t for t in trials if t[1] < 0], [t for t in trials if t[1] >= 0]
    if short and long:
        (low, below), (high, above) = short[-1], long[-1]
        return low + (high - low) * min(max(below / (below - above), 0.1), 0.9)
    # The loss grows as the square of the pull at first, and more slowly near a boundary.
    slope = 2.0
    if len(trials) > 1 and trials[-1][0] != trials[-2][0]:
        run, rise = np.subtract(trials[-1], trials[-2])
        slope = min(max(rise / run, 0.5), 2.0)
    return trials[-1][0] - min(max(trials[-1][1] / slope, -4.0), 4.0)
