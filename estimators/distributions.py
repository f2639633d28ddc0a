"""The few distribution functions that a plan needs, without the cost of importing SciPy."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints

normal_quantile = NormalDist().inv_cdf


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
