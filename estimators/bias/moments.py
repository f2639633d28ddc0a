"""Estimates of a spread that match a moment.

Each takes estimates `y` and noise variances of shape (..., k) and returns the spread's variance,
of shape (...). An infinite variance marks an absent study, whose `y` must still be finite.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints

MAX_NEWTON_STEPS = 200


class WeightedMean(NamedTuple):
    """A weighted mean, its summed weight, and Cochran's Q about it."""

    mean: Floats
    weight: Floats
    q: Floats


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient, or 0 where the denominator is not positive."""
    return np.divide(numerator, np.where(np.greater(denominator, 0), denominator, np.inf))


def pool(y: Floats, weights: Floats) -> WeightedMean:
    """Pool along the last axis. Without any weight, the mean is 0."""
    total = weights.sum(axis=-1)
    mean = ratio(np.vecdot(weights, y), total)
    residual = y - mean[..., None]
    return WeightedMean(mean, total, np.vecdot(weights * residual, residual))


def residuals(y: Floats, weights: Floats, loading: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the residuals from the weighted mean, and Cochran's Q.

    With `loading`, the errors also share one standard normal factor, which is fitted too.
    """
    total = weights.sum(axis=-1, keepdims=True)
    shares = ratio(weights, total)
    residual = y - np.vecdot(shares, y)[..., None]
    if loading is None:
        return residual, np.vecdot(weights * residual, residual)
    contrast = loading - np.vecdot(shares, loading)[..., None]
    weighted = weights * contrast
    factor = np.vecdot(weighted, residual) / (1.0 + np.vecdot(weighted, contrast))
    residual = residual - contrast * factor[..., None]
    return residual, np.vecdot(weights * residual, residual) + factor**2


def present(variance: Floats) -> Ints:
    """How many studies there are."""
    return np.isfinite(variance).sum(axis=-1)


def paule_mandel(
    y: Floats,
    variance: Floats,
    target: ArrayLike | None = None,
    *,
    count: ArrayLike = 1.0,
    loading: Floats | None = None,
) -> Floats:
    """The least t ≥ 0 at which Q, with weights 1/(variance + t), is at most `target`.

    The default target, k − 1, gives the Paule-Mandel estimate; quantiles of χ² give the limits of
    the Q-profile interval. 1/Q is concave in t, so Newton's method on it rises to the root from 0
    and cannot overshoot. `count` gives each study's copies, and must be positive. `loading`, of
    shape (rows, k), is as in `residuals`.
    """
    y, variance, copies = np.broadcast_arrays(y, variance, count)
    shape, size = y.shape[:-1], y.shape[-1]
    if target is None:
        target = copies.sum(axis=-1, where=np.isfinite(variance)) - 1
    goal = np.broadcast_to(target, shape).ravel()
    spread = np.zeros(goal.size)
    rows = np.flatnonzero(goal > 0)
    y, variance, copies = (part.reshape(goal.size, size)[rows] for part in (y, variance, copies))
    for _ in range(MAX_NEWTON_STEPS):
        if not rows.size:
            break
        weights = copies / (variance + spread[rows, None])
        residual, q = residuals(y, weights, None if loading is None else loading[rows])
        pull = weights * residual
        excess = np.maximum(q / goal[rows] - 1.0, 0.0)
        spread[rows] += excess * ratio(q, np.vecdot(pull, pull / copies))
        # Convergence is quadratic: the step just taken leaves an error near excess².
        if not (moving := excess > 1e-7).all():
            rows, y, variance, copies = (part[moving] for part in (rows, y, variance, copies))
    return spread.reshape(shape)


def dersimonian_laird(y: Floats, variance: Floats) -> Floats:
    """max(0, (Q − (k − 1)) / (Σw − Σw²/Σw)), with w = 1/variance."""
    excess = pool(y, 1.0 / variance).q - (present(variance) - 1)
    return ratio(np.maximum(excess, 0.0), q_slope(variance))


def q_slope(variance: Floats) -> Floats:
    """Σw − Σw²/Σw: how fast the expectation of Q grows with the spread's variance."""
    weights = 1.0 / variance
    total = weights.sum(axis=-1)
    return ratio(np.vecdot(weights, total[..., None] - weights), total)


def unweighted_moments(y: Floats, variance: Floats) -> Floats:
    """The mean of (y − ȳ)² − variance, clipped at 0."""
    counted = np.isfinite(variance)
    _, count, squares = pool(y, counted.astype(float))
    return ratio(np.maximum(squares - np.where(counted, variance, 0.0).sum(axis=-1), 0.0), count)
