"""Pool the families' estimates of one effect, whose errors have common factors.

Each family gives an estimate with an error of its own, plus a loading on the shared bias s and
one on the shared mismatch t. Both factors are standard normal. Generalised least squares in
which no family weighs negatively has the precision

    min over (s, t) of  Σ p·max(0, 1 − h·t − λ·g·s)² + Σ q·(g·s)² + s² + t²

with (p, λ, q) from `FamilyTerms`, g = √ρ·γ and h = √ρ·τ. The minimum is found by principal
pivoting on the set of families that have weight. All functions broadcast over leading axes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats

# Block pivots nearly always end within this many steps. Single pivots, which cannot cycle, follow.
_BLOCK_PIVOTS = 8
_MAX_PIVOTS = 500
_ROUNDING = 1e-13


class FamilyTerms(NamedTuple):
    """What each family says once its own unknowns are integrated out: shape (..., groups).

    Attributes
    ----------
    precision
        p, the precision of its estimate if the shared factors were known.
    exposure
        λ, the share of the shared bias that remains in that estimate: 1 without pairs.
    insight
        q, what its paired controls say about the shared bias: 0 without pairs.
    """

    precision: Floats
    exposure: Floats
    insight: Floats


class Pooled(NamedTuple):
    """The minimum of the pooling problem.

    Attributes
    ----------
    precision, s, t
        The least value, and the factors at which it is reached: shape (...).
    weights
        Each group's weight, never negative: shape (..., groups). They add up to `precision`.
    shift
        g·s for each group, plus the point reached for its mean bias if that is linked to others.
    """

    precision: Floats
    s: Floats
    t: Floats
    weights: Floats
    shift: Floats


def pool_families(
    terms: FamilyTerms, bias: Floats, mismatch: Floats, means: Floats | None = None
) -> Pooled:
    """Pool families whose mean biases are independent. `bias` is g, and `mismatch` is h.

    `means` holds each group's mean bias at a point y, so that g·s becomes g·s + y.
    """
    loading = terms.exposure * bias
    prior = 1.0 + (terms.insight * bias**2).sum(axis=-1)
    target: Floats | float = 1.0
    pull: Floats | float = 0.0
    if means is not None:
        target = 1.0 - terms.exposure * means
        pull = (terms.insight * bias * means).sum(axis=-1)

    def minimum(weight: Floats) -> tuple[Floats, Floats, Floats]:
        # Gram-Schmidt on the two loadings, which are often nearly parallel.
        weighted = weight * loading
        curvature = prior + (weighted * loading).sum(axis=-1)
        slope = (weighted * mismatch).sum(axis=-1) / curvature
        rest = mismatch - slope[..., None] * loading
        weighted_rest = weight * rest
        rest_curvature = 1.0 + prior * slope**2 + (weighted_rest * rest).sum(axis=-1)
        t = ((weighted_rest * target).sum(axis=-1) + slope * pull) / rest_curvature
        s = ((weighted * target).sum(axis=-1) - pull) / curvature - slope * t
        shift = bias * s[..., None]
        return s, t, shift if means is None else shift + means

    return _pivoted(terms, mismatch, minimum)


def pool_linked(terms: FamilyTerms, bias: Floats, mismatch: Floats, means: Floats) -> Pooled:
    """Pool families of which the first L have mean biases with a joint information matrix.

    `means` has shape (..., L, L), and an infinite diagonal entry makes a mean known. `terms` must
    treat the first L means as known. The objective gains yᵀ·means·y, and g·s becomes g·s + y.
    """
    linked, groups = means.shape[-1], terms.precision.shape[-1]
    shape = np.broadcast_shapes(terms.precision.shape, bias.shape, (*means.shape[:-2], 1))
    free = np.isfinite(np.diagonal(means, axis1=-2, axis2=-1))
    # The unknowns are (y, s, t). These rows give each group's shift, and its whole loading.
    shifts = np.zeros((*shape, linked + 2))
    shifts[..., :linked] = np.eye(groups, linked) * free[..., None, :]
    shifts[..., -2] = bias
    loadings = terms.exposure[..., None] * shifts
    loadings[..., -1] = mismatch
    finite = np.where(free[..., :, None] & free[..., None, :], means, 0.0)
    prior = shifts.mT @ (terms.insight[..., None] * shifts)
    prior[..., :linked, :linked] += finite
    prior[..., [-2, -1], [-2, -1]] += 1.0

    def minimum(weight: Floats) -> tuple[Floats, Floats, Floats]:
        weighted = weight[..., None] * loadings
        point = _solve(prior + loadings.mT @ weighted, weighted.sum(axis=-2))
        return point[..., -2], point[..., -1], (shifts @ point[..., None])[..., 0]

    pooled = _pivoted(terms, mismatch, minimum)
    y = (pooled.shift - bias * pooled.s[..., None])[..., :linked]
    precision = pooled.precision + np.einsum("...i,...ij,...j", y, finite, y)
    # Where nothing ties a mean to zero, its family's weight cancels only up to rounding.
    noise = _ROUNDING * terms.precision[..., :linked].sum(axis=-1)
    unlinked = pooled.weights[..., linked:].sum(axis=-1)
    return pooled._replace(precision=np.where(precision > noise, precision, unlinked))


def _pivoted(
    terms: FamilyTerms,
    mismatch: Floats,
    minimum: Callable[[Floats], tuple[Floats, Floats, Floats]],
) -> Pooled:
    """Find the families that have weight. `minimum` gives (s, t, shift) for a guess at them."""
    precision = terms.precision
    active: Bools = np.ones(precision.shape, dtype=bool)
    for step in range(_MAX_PIVOTS):
        s, t, shift = minimum(precision * active)
        residual = 1.0 - mismatch * t[..., None] - terms.exposure * shift
        wrong = (np.where(active, residual, -residual) < -_ROUNDING) & (precision > 0)
        if not wrong.any():
            break
        if step >= _BLOCK_PIVOTS:
            wrong &= wrong.cumsum(axis=-1) == 1
        active = active ^ wrong
    weights = precision * np.maximum(residual, 0.0)
    value = (weights * residual + terms.insight * shift**2).sum(axis=-1) + s**2 + t**2
    return Pooled(precision=value, s=s, t=t, weights=weights, shift=shift)


def _solve(matrix: Floats, target: Floats) -> Floats:
    """Solve a positive semi-definite system, scaled to a unit diagonal and given a faint ridge."""
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    scaled = matrix * scale[..., :, None] * scale[..., None, :]
    scaled += _ROUNDING * np.eye(matrix.shape[-1])
    return np.linalg.solve(scaled, (scale * target)[..., None])[..., 0] * scale
