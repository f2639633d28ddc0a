"""The posterior of a family's spread γ, when the user gives a 95% range for it."""

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.distributions import normal_quantile

# The grid of log γ, in standard deviations of its prior.
_GRID = np.linspace(-7.0, 7.0, 225)


def spread_quantiles(
    ends: tuple[float, float], y: Floats, se: Floats, probability: ArrayLike = 0.5
) -> Floats:
    """Return quantiles of γ under a log-normal prior with these 95% limits, given controls.

    `y` has the shape (..., controls), and `probability` broadcasts against its leading axes. The
    controls enter by their restricted likelihood, so fewer than two change nothing.
    """
    low, high = np.log(ends)
    logs = (low + high) / 2 + _GRID * (high - low) / (2 * normal_quantile(0.975))
    log_density = -(_GRID**2) / 2 + np.zeros((*y.shape[:-1], 1))
    if len(se) > 1:
        weight = 1.0 / (se[:, None] ** 2 + np.exp(2 * logs))
        total = weight.sum(axis=0)
        # The likelihood ignores a shift, and this one keeps the squares from cancelling.
        centred = y - y[..., [se.argmin()]]
        misfit = centred**2 @ weight - (centred @ weight) ** 2 / total
        log_density -= (misfit - np.log(weight).sum(axis=0) + np.log(total)) / 2
    density = np.exp(log_density - log_density.max(axis=-1, keepdims=True))
    density /= density.sum(axis=-1, keepdims=True)
    # Each node's mass is spread evenly over its cell.
    below = np.cumsum(density, axis=-1) - density
    wanted = np.asarray(probability)[..., None]
    cells = np.clip((wanted - below) / np.maximum(density, 1e-300), 0.0, 1.0).sum(axis=-1)
    return np.exp(logs[0] + (cells - 0.5) * (logs[1] - logs[0]))
