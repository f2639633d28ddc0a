"""The global minimum of a criterion over the spread, for many fits at once.

A likelihood of the spread can have several peaks, so no single climb is trusted. A scan of the
slope over all the range that can hold a minimum brackets each one; all are refined, and the best
is kept. The search runs in u = log(1 + t/least variance), where no term of the slope changes
faster than exp(±3u), in any unit.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.bias.criteria import BLOCK, SpreadCriterion

SCAN_STEP = 0.5
TOLERANCE = 1e-11
MAX_STEPS = 100


def best_spread(criterion: SpreadCriterion) -> Floats:
    """The variance t ≥ 0 that minimises the criterion, for each of its rows."""
    rows, size = criterion.y.shape
    step = max(1, BLOCK // size)
    if rows <= step:
        return _search(criterion)
    starts = range(0, rows, step)
    return np.concatenate([_search(criterion.take(slice(at, at + step))) for at in starts])


def _search(criterion: SpreadCriterion) -> Floats:
    least = criterion.variance.min(axis=-1)
    reach = np.log1p(criterion.ceiling() / least) + 1e-3
    cells = int(reach.max(initial=0.0) / SCAN_STEP) + 1
    grid = np.arange(cells + 1)[:, None] * (reach / cells)
    t = least * np.expm1(grid)
    step = max(1, BLOCK // max(criterion.y.size, 1))
    descent = np.concatenate(
        [criterion.descent(t[at : at + step]) for at in range(0, len(t), step)]
    )

    # A slope that is level but for rounding must not move a spread off 0.
    falling = descent > TOLERANCE
    row, cell = np.nonzero((falling[:-1] > falling[1:]).T)
    spread = np.zeros(len(least))
    if not row.size:
        return spread
    bracketed = criterion.take(row)
    ends = grid[cell, row], grid[cell + 1, row], descent[cell, row], descent[cell + 1, row]
    spread[row] = minima = _refine(bracketed, least[row], *ends)

    # A row whose slope turns up before its last minimum has another one, perhaps at 0.
    contested = np.asarray((falling[:-1] < falling[1:]).any(axis=0))
    if contested.any():
        rivals = np.flatnonzero(contested[row])
        owner = np.concatenate([np.flatnonzero(contested), row[rivals]])
        candidates = np.concatenate([np.zeros(contested.sum()), minima[rivals]])
        worst_first = np.argsort(-criterion.take(owner).value(candidates), kind="stable")
        spread[owner[worst_first]] = candidates[worst_first]
    return spread


def _refine(
    criterion: SpreadCriterion,
    least: Floats,
    low: Floats,
    high: Floats,
    at_low: Floats,
    at_high: Floats,
) -> Floats:
    """The root of the slope in each bracket: secant steps, and bisection when one leaves it."""
    previous, at_previous, u, at_u = low, at_low, high, at_high
    for _ in range(MAX_STEPS):
        change = at_u - at_previous
        step = at_u * (u - previous) / np.where(change, change, np.inf)
        previous, at_previous, u = u, at_u, u - step
        if np.abs(step).max() < TOLERANCE:
            break
        outside = (u < low - TOLERANCE) | (u > high + TOLERANCE)
        u = np.where(outside, (low + high) / 2, u)
        at_u = criterion.descent(least * np.expm1(u))
        falling = at_u > 0
        low, high = np.where(falling, u, low), np.where(falling, high, u)
    return least * np.expm1(np.maximum(u, 0.0))
