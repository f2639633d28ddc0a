"""How families that share their bias divide the money, as its price falls.

`ranking` gives each family a curve: the depth s into its sides at which money is worth 1/q_f².
Shared bias makes a family compete at q_f = q − (K·s)_f, where K = g·gᵀ + h·hᵀ is the covariance
of the families' shared errors. That is a piecewise linear complementarity problem in s ≥ 0. Its
solution is followed from q = 0 upwards, one corner at a time (Katzenelson's method).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats

# Deep into a long curve, corners closer together than this share of s are passed over.
_THINNING, _NEVER_THINNED = 0.02, 64
# The least slope of a curve, as a share of the family's shared variance. It keeps K invertible.
_LEAST_SLOPE = 1e-9


class Curve(NamedTuple):
    """A family's corners. Beyond both ends, q is proportional to s."""

    s: Floats
    q: Floats
    spend: Floats


def follow_path(
    curves: Sequence[Curve], loadings: Floats, is_spent: Callable[[float, float], bool]
) -> tuple[Floats, Floats]:
    """Return the corners in q, and each family's s at them: shapes (corners,), (corners, families).

    `loadings` has shape (families, 2). The path ends once `is_spent(q, the families' spend)`.
    """
    covariance = loadings @ loadings.T
    segments = [_segments(curve, covariance[f, f]) for f, curve in enumerate(curves)]
    first = np.cumsum([0] + [table.shape[1] for table in segments[:-1]])
    start, end, slope, spent, rate = np.hstack(segments)
    entry = np.array([curve.q[0] * (curve.s[0] == 0) for curve in curves])
    place, active = first.copy(), entry == 0
    q, s = 0.0, np.zeros(len(curves))
    corners, depths = [q], [s]
    for _ in range(10 * len(start)):
        moving = np.flatnonzero(active)
        speed = np.zeros(len(s))
        if moving.size:
            matrix = covariance[moving[:, None], moving]
            matrix.flat[:: len(moving) + 1] += slope[place[moving]]
            speed[moving] = np.linalg.solve(matrix, np.ones(len(moving)))
        # An active family nears an end of its segment, and another the q at which it enters.
        closing = np.where(active, speed, 1.0 - covariance @ speed)
        ahead = np.where(speed > 0, end[place], start[place]) - s
        ahead = np.where(active, ahead, entry - q + covariance @ s)
        waits = np.full(len(s), np.inf)
        np.divide(ahead, closing, out=waits, where=np.where(active, closing != 0, closing > 1e-13))
        family = int(waits.argmin())
        is_last = waits[family] == np.inf
        step = (q or 1.0) if is_last else max(waits[family], 0.0)
        q, s = q + step, np.maximum(s + step * speed, 0.0)
        corners.append(q)
        depths.append(s)
        if is_last or is_spent(q, float(spent[place].sum() + rate[place] @ (s - start[place]))):
            break
        if not active[family]:
            active[family] = True
        elif speed[family] > 0:
            place[family] += 1
        elif place[family] > first[family]:
            place[family] -= 1
        else:
            active[family] = False
    return np.array(corners), np.array(depths)


def _segments(curve: Curve, shared_variance: float) -> Floats:
    """Return five rows: each segment's start and end in s, slope of q, spend, and its slope."""
    s, q, spend = curve
    kept = np.append(True, s[1:] > s[:-1])
    if len(s) > _NEVER_THINNED:
        band = np.floor(np.log(np.maximum(s[_NEVER_THINNED - 1 : -1], 1e-300)) / _THINNING)
        kept[_NEVER_THINNED:-1] &= band[1:] > band[:-1]
    s, q, spend = s[kept], q[kept], spend[kept]
    if s[0] > 0:
        s, q, spend = np.append(0.0, s), np.append(0.0, q), np.append(0.0, spend)
    lengths = s[1:] - s[:-1]
    slope = np.append((q[1:] - q[:-1]) / lengths, q[-1] / s[-1])
    least = _LEAST_SLOPE * (shared_variance or q[-1] / s[-1])
    rate = np.append((spend[1:] - spend[:-1]) / lengths, 0.0)
    return np.array([s, np.append(s[1:], np.inf), np.maximum(slope, least), spend, rate])
