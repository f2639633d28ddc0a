"""Criteria that a spread is chosen to minimise: the likelihoods, and Stein's risk estimate.

Every array has one row a fit. `t` is the spread's variance, of shape (..., rows). Each
criterion's slope is a difference of two positive sums, and `descent` is the log of their ratio:
positive where the criterion falls, and nearly straight in log(least variance + t).
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.bias.moments import pool, present

TINY = 1e-300
# Numbers worked on at a time, so that the temporaries stay in the processor's cache.
BLOCK = 40_000


def log_ratio(falling: Floats, rising: Floats) -> Floats:
    return np.log(np.maximum(falling, TINY)) - np.log(np.maximum(rising, TINY))


@dataclass(frozen=True)
class SpreadCriterion:
    """Estimates and noise variances, with at least one finite variance in each row."""

    y: Floats
    variance: Floats

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})

    def value(self, t: Floats) -> Floats:
        raise NotImplementedError

    def descent(self, t: Floats) -> Floats:
        raise NotImplementedError

    def ceiling(self) -> Floats:
        """A t above which the criterion only rises."""
        raise NotImplementedError


@dataclass(frozen=True)
class Likelihood(SpreadCriterion):
    """Minus twice the log-likelihood, with the mean maximised out: Σ log(variance + t) + Q.

    `y` is measured from each row's most precise study, so that its sums of squares do not cancel.
    """

    def _weights(self, t: Floats, studies: slice = slice(None)) -> Floats:
        weights = self.variance[:, studies] + t[..., None]
        return np.reciprocal(weights, out=weights)

    def _mean(self, weighted_sum: Floats, total: Floats) -> Floats:
        return weighted_sum / total

    def _trace(self, total: Floats, squares: Floats) -> Floats:
        return total

    def _sums(self, t: Floats, studies: slice) -> tuple[Floats, ...]:
        weights = self._weights(t, studies)
        pull, ones = weights * self.y[:, studies], np.ones(weights.shape[-1])
        products = np.vecdot(weights, weights), np.vecdot(weights, pull), np.vecdot(pull, pull)
        return weights @ ones, pull @ ones, *products

    def value(self, t: Floats) -> Floats:
        weights = self._weights(t)
        logs = np.log(weights, out=np.zeros_like(weights), where=weights > 0)
        return pool(self.y, weights).q - logs.sum(axis=-1)

    def descent(self, t: Floats) -> Floats:
        parts = [self._sums(t, slice(at, at + BLOCK)) for at in range(0, self.y.shape[1], BLOCK)]
        total, pull, squares, cross, pulls = parts[0] if len(parts) == 1 else np.sum(parts, axis=0)
        mean = self._mean(pull, total)
        return log_ratio(pulls + mean * (mean * squares - 2 * cross), self._trace(total, squares))

    def ceiling(self) -> Floats:
        # With x = least + t, the falling sum is at most Σy²/x², and the rising sum is at least
        # (k − 1)/(x + most − least).
        square = np.vecdot(self.y, self.y) / np.maximum(present(self.variance) - 1, 1)
        most = self.variance.max(axis=-1, where=self.variance < np.inf, initial=0.0)
        return square / 2 + np.sqrt(square * (square / 4 + most))


@dataclass(frozen=True)
class Restricted(Likelihood):
    """REML: the mean is integrated out, which adds log(Σw + `outside`).

    `outside` is the weight of other studies of the same mean, which the spread does not touch.
    """

    outside: Floats

    def _trace(self, total: Floats, squares: Floats) -> Floats:
        return total - squares / (total + self.outside)

    def value(self, t: Floats) -> Floats:
        return super().value(t) + np.log(self._weights(t).sum(axis=-1) + self.outside)


@dataclass(frozen=True)
class Anchored(Restricted):
    """REML in which the outside studies also pull the mean, towards their estimate `anchor`."""

    anchor: Floats

    def _mean(self, weighted_sum: Floats, total: Floats) -> Floats:
        return (weighted_sum + self.outside * self.anchor) / (total + self.outside)

    def value(self, t: Floats) -> Floats:
        mean, total, _ = pool(self.y, self._weights(t))
        gap = (mean - self.anchor) ** 2 * total * self.outside / (total + self.outside)
        return super().value(t) + gap

    def ceiling(self) -> Floats:
        # With one study, the rising sum is 1/(variance + t + 1/outside), and the root is below y².
        y = (self.y - self.anchor[:, None]) * np.isfinite(self.variance)
        return np.maximum(Likelihood(y, self.variance).ceiling(), np.vecdot(y, y))


@dataclass(frozen=True)
class SteinRisk(SpreadCriterion):
    """Σ v/(v + t)²·[v·(y − μ)² + t² − v²]: the unbiased risk of shrinking each y towards μ."""

    def shrinkage(self, t: Floats) -> Floats:
        """v/(v + t), and 0 for an absent study."""
        return np.isfinite(self.variance) / (1.0 + t[..., None] / self.variance)

    def value(self, t: Floats) -> Floats:
        shrinkage = self.shrinkage(t)
        # The term v·(t − v)/(t + v), plus the constant v, is 2·t·shrinkage.
        return pool(self.y, shrinkage**2).q + 2.0 * t * shrinkage.sum(axis=-1)

    def descent(self, t: Floats) -> Floats:
        weights = self.shrinkage(t) ** 2
        mean, total, _ = pool(self.y, weights)
        squares = (self.y - mean[..., None]) ** 2 / (self.variance + t[..., None])
        return log_ratio(np.vecdot(weights, squares), total)

    def ceiling(self) -> Floats:
        return np.ptp(self.y, axis=-1) ** 2
