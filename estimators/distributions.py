"""Distribution functions that spare a small job the time that SciPy takes to import."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints
from estimators.crossing import bisect

normal_quantile = NormalDist().inv_cdf
# The width of a 95% interval in standard errors, were every spread known.
NOMINAL_SES = 2 * normal_quantile(0.975)

# From these degrees of freedom on, the series for Student's 97.5% quantile is right to 1e-7.
SERIES_FREEDOM = 30.0


def normal_below(z: ArrayLike) -> Floats:
    """Φ(z), to full relative precision in the lower tail."""
    scaled = np.multiply(z, -math.sqrt(0.5))
    tails = np.fromiter(map(math.erfc, scaled.ravel().tolist()), float, scaled.size)
    return tails.reshape(scaled.shape) / 2


def chi_square_above(q: Floats, freedom: Ints) -> Floats:
    """The upper tail of χ², by its recurrence over whole degrees of freedom."""
    odd = freedom % 2
    tail = 2.0 * odd * normal_below(-np.sqrt(q))
    log_half = np.log(np.maximum(q / 2, 1e-300))
    for fewer in range(int(freedom.max(initial=0)) - 1):
        term = np.exp(fewer / 2 * log_half - q / 2 - math.lgamma(fewer / 2 + 1))
        tail += term * ((fewer % 2 == odd) & (fewer < freedom))
    return np.minimum(tail, 1.0)


@cache
def chi_square_critical(tail: float, freedom: int) -> float:
    """The χ² that chance exceeds with probability `tail`, which must be at least 1e-9."""
    degrees = np.array(freedom)

    def is_rare(q: float) -> bool:
        return bool(chi_square_above(np.array(q), degrees) < tail)

    return bisect(is_rare, 0.0, 3.0 * freedom + 60.0).after


def rough_chi_square_critical(tail: float, freedom: Floats) -> Floats:
    """`chi_square_critical` to within 1%, for arrays, by Wilson and Hilferty's cube root."""
    variance = 2.0 / (9.0 * freedom)
    return freedom * (1.0 - variance - normal_quantile(tail) * np.sqrt(variance)) ** 3


def student_quantile(probability: float, freedom: ArrayLike) -> Floats:
    """The quantile of Student's t, for any positive degrees of freedom, infinite ones too."""
    freedom = np.asarray(freedom, dtype=float)
    z = normal_quantile(probability)
    least = freedom.min(initial=np.inf)
    if least == np.inf:
        return np.full(freedom.shape, z)
    if least < SERIES_FREEDOM * max(1.0, z**2 / 4):
        from scipy.special import stdtrit

        return stdtrit(np.minimum(freedom, 1e10), probability)
    # The Cornish-Fisher series (Abramowitz and Stegun, 26.7.5).
    terms = (
        1.0,
        (z**2 + 1) / 4,
        (5 * z**4 + 16 * z**2 + 3) / 96,
        (3 * z**6 + 19 * z**4 + 17 * z**2 - 15) / 384,
        (79 * z**8 + 776 * z**6 + 1482 * z**4 - 1920 * z**2 - 945) / 92160,
    )
    return z * np.polyval(terms[::-1], 1.0 / freedom)


def student_below(t: ArrayLike, freedom: ArrayLike) -> Floats:
    """The distribution function of Student's t; the normal one at infinite degrees of freedom."""
    if np.isinf(freedom).all():
        return normal_below(t)
    from scipy.special import stdtr

    return stdtr(np.minimum(freedom, 1e10), t)
