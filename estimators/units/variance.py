"""Standard errors from each unit's contribution to an estimate."""

import math

import numpy as np

from estimators.arrays import Bools, Floats, Ints


def from_influence(influence: Floats, clusters: Ints | None) -> tuple[float, float]:
    """Return the SE of a sum of independent contributions, and Satterthwaite's degrees of freedom.

    Those are few when a few units or clusters make up most of the variance.
    """
    squares = (influence if clusters is None else np.bincount(clusters, influence)) ** 2
    variance, count = squares.sum(), len(squares)
    noise = count * squares.var()
    df = min(2 * variance**2 / noise, count - 1) if noise else count - 1
    return math.sqrt(variance), float(df)


def own_share(weights: Floats, arm: Bools, clusters: Ints | None) -> Floats:
    """Return the share of the arm's weight that lies with each unit, or with its cluster."""
    share = np.where(arm, weights, 0.0)
    share /= share.sum()
    return share if clusters is None else np.where(arm, np.bincount(clusters, share)[clusters], 0)


def unshrunk(residuals: Floats, leverage: Floats) -> Floats:
    """Return residuals at the size of the errors: a fit draws them in by √(1 − leverage)."""
    return residuals / np.sqrt(np.maximum(1 - leverage, 1e-12))
