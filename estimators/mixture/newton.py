"""Constrained Newton steps for max Σ w·log(L·g) over the simplex.

With f = L·g, the gradient is d = Lᵀ(w/f). Since d·g = 1 and the objective is concave, no mixture
is better than g by more than max d − 1: that gap is the certificate, and the rule for stopping.
The input is trusted: `frequency` is positive and sums to 1, and no row is all zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from estimators.arrays import Bools, Floats
from estimators.mixture.start import FIRST_COLUMNS, cover, spread_out, summary

TOLERANCE = 1e-8
MAX_STEPS = 500
FEW_ROWS = 40
MANY_ROWS = 500
BLOCK_CELLS = 60_000
# The quadratic model charges little for starving a rare row, which then takes many steps to mend.
LEAST_RATIO = 0.01


class NewtonResult(NamedTuple):
    """The weights g, each row's likelihood f under them, and the gap after so many steps."""

    weights: Floats
    fitted: Floats
    gap: float
    steps: int


def maximise(
    likelihood: Floats,
    frequency: Floats,
    start: Floats | None = None,
    *,
    totals: Floats | None = None,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    loose_tolerance: float = 0.0,
) -> NewtonResult:
    """Return the best mixture of the columns of `likelihood` (rows × grid points).

    `start` is the answer to a nearby problem, and `totals` are the row sums. The gap is a
    pessimistic bound, so one below `loose_tolerance` is accepted after a step that gained under a
    tenth of `tolerance`.
    """
    rows, points = likelihood.shape
    if totals is None:
        totals = likelihood @ np.ones(points)
    if start is None:
        start = _first_guess(likelihood, frequency, totals)
    weights, fitted = cover(likelihood, frequency, totals, start)
    held = np.zeros(points, dtype=bool)
    steps, gain = 0, np.inf
    while True:
        gradient = (frequency / fitted) @ likelihood
        gap = float(gradient.max()) - 1.0
        has_stalled = gap < loose_tolerance and gain < tolerance / 10
        if gap < tolerance or has_stalled or steps == max_steps:
            return NewtonResult(weights, fitted, max(gap, 0.0), steps)
        wanted = _candidates(weights, gradient)
        if rows < MANY_ROWS or (wanted & ~held).any():
            held, columns = wanted, wanted.nonzero()[0]
            part = likelihood if len(columns) == points else likelihood.take(columns, axis=1)
        moved = _step(part, frequency, weights[columns], fitted, gradient[columns])
        weights[columns] = moved
        before, fitted = fitted, part @ moved
        if loose_tolerance:
            gain = float(frequency @ np.log(fitted / before))
        steps += 1


def _first_guess(likelihood: Floats, frequency: Floats, totals: Floats) -> Floats:
    if len(likelihood) >= MANY_ROWS:
        leaders, shares = summary(likelihood, frequency, totals)
        if 2 * len(leaders) < len(likelihood):
            # The dearer a step on all the rows, the more a close start is worth.
            tolerance = max(1e3 / len(likelihood) ** 2, 1e-7)
            return maximise(likelihood[leaders], shares, tolerance=tolerance).weights
    weights = cover(likelihood, frequency, totals, spread_out(likelihood.shape[1]))[0]
    support = weights.nonzero()[0]
    part, start = likelihood.take(support, axis=1), weights[support]
    for _ in range(3):
        start = em_step(part, frequency, start)
    weights[support] = start
    return weights


def em_step(likelihood: Floats, frequency: Floats, weights: Floats) -> Floats:
    """Take one EM step: return the average of the rows' posteriors."""
    return weights * ((frequency / (likelihood @ weights)) @ likelihood)


def _candidates(weights: Floats, gradient: Floats) -> Bools:
    """Return the support and the columns that promise most. Any order of columns works."""
    peak = gradient > 1.0
    peak[1:] &= gradient[1:] > gradient[:-1]
    peak[:-1] &= gradient[:-1] >= gradient[1:]
    peaks, chosen = peak.nonzero()[0], weights > 0
    room = max(2 * FIRST_COLUMNS, int(np.count_nonzero(chosen)))
    if peaks.size > room:
        peaks = peaks[np.argpartition(gradient[peaks], -room)[-room:]]
    chosen[peaks] = True
    return chosen


def _step(
    part: Floats, frequency: Floats, weights: Floats, fitted: Floats, gradient: Floats
) -> Floats:
    """Move towards the maximum of the quadratic model, as far as the likelihood rises."""
    try:
        if len(part) <= max(FEW_ROWS, part.shape[1]):
            target = _target_by_rows(part, frequency, fitted)
        else:
            target = _target_by_columns(part, frequency, weights, fitted, gradient)
    except RuntimeError:
        # On columns that are nearly alike, nnls can cycle until it gives up.
        return em_step(part, frequency, weights)
    direction = target / target.sum() - weights
    change = (part @ direction) / fitted
    # Rounding leaves the direction a little off the simplex, which would swamp the last gains.
    drift = direction.sum()
    slope = frequency @ change - drift
    length = min(1.0, (1.0 - LEAST_RATIO) / max(-change.min(), LEAST_RATIO))
    while length > 1e-6 and (
        frequency @ np.log1p(length * change) - length * drift < 0.1 * length * slope - 1e-18
    ):
        length /= 2
    moved = weights + length * direction
    return moved if length == 1.0 else em_step(part, frequency, moved)


def _target_by_rows(part: Floats, frequency: Floats, fitted: Floats) -> Floats:
    """Maximise the quadratic model by non-negative least squares of √w·(L/f − 2)."""
    system = np.ones((len(part) + 1, part.shape[1]))
    system[:-1] = np.sqrt(frequency)[:, None] * (part / fitted[:, None] - 2.0)
    goal = np.zeros(len(system))
    goal[-1] = 1.0
    return nnls(system, goal, maxiter=30 * sum(system.shape))[0]


def _target_by_columns(
    part: Floats, frequency: Floats, weights: Floats, fitted: Floats, gradient: Floats
) -> Floats:
    """Maximise the quadratic model through its Hessian, summed over blocks of rows."""
    rows, columns = part.shape
    scale = np.sqrt(frequency) / fitted
    block = max(BLOCK_CELLS // columns, columns)
    hessian = np.zeros((columns, columns))
    for first in range(0, rows, block):
        scaled = part[first : first + block] * scale[first : first + block, None]
        hessian += scaled.T @ scaled
    # The ridge pulls towards the present weights, so it does not move the optimum.
    diagonal = hessian.ravel()[:: columns + 1]
    ridge = 1e-12 * (1.0 + diagonal)
    diagonal += ridge
    factor = dpotrf(hessian)[0]
    goal = dtrtrs(factor, 2.0 * gradient - 1.0 + ridge * weights, trans=1)[0]
    target = nnls(factor, goal, maxiter=30 * columns)[0]
    return target if np.count_nonzero(target) else weights * gradient
