"""Whether controls look like draws from one normal distribution of biases."""

import math
from typing import Literal, NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.constants import SHAPE_LEVEL
from estimators.distributions import normal_below

MIN_CONTROLS = 10


class Shape(NamedTuple):
    """The p-value of normality, None if it cannot be tested, and below 0.01 what is amiss."""

    p_value: float | None
    fault: Literal["skewed", "lumpy", "heavy-tailed"] | None


def check_shape(y: Floats, se: Floats, mean: float, sd: float) -> Shape:
    """The Anderson-Darling test of the controls' residuals from the fitted N(mean, sd²)."""
    size = len(y)
    # Where noise explains all the scatter, there is no distribution to have a shape.
    if size < MIN_CONTROLS or not sd > 0:
        return Shape(None, None)
    z = np.sort((y - mean) / np.hypot(se, sd))
    z = (z - z.mean()) / z.std(ddof=1)
    below, above = np.log(np.maximum(normal_below([z, -z[::-1]]), 1e-300))
    distance = -size - np.arange(1, 2 * size, 2) @ (below + above) / size
    p_value = _tail(distance * (1 + 0.75 / size + 2.25 / size**2))
    if p_value >= SHAPE_LEVEL:
        return Shape(p_value, None)
    skewness, kurtosis = np.mean(z**3), np.mean(z**4)
    # Pearson's bound, kurtosis ≥ skewness² + 1, is met by two lumps; a normal clears it by 2.
    if kurtosis - skewness**2 < 1.75:
        return Shape(p_value, "lumpy")
    low, middle, high = np.quantile(z, [0.1, 0.5, 0.9])
    if abs(low + high - 2 * middle) > 0.2 * (high - low):
        return Shape(p_value, "skewed")
    return Shape(p_value, "heavy-tailed" if kurtosis > 3 else "lumpy")


def _tail(a: float) -> float:
    """D'Agostino and Stephens' (1986) curves, for an estimated mean and variance."""
    if a < 0.2:
        return 1 - math.exp(-13.436 + 101.14 * a - 223.73 * a**2)
    if a < 0.34:
        return 1 - math.exp(-8.318 + 42.796 * a - 59.938 * a**2)
    if a < 0.6:
        return math.exp(0.9177 - 4.279 * a - 1.38 * a**2)
    a = min(a, 100.0)
    return math.exp(1.2937 - 5.709 * a + 0.0186 * a**2)
