"""Pool families whose errors are correlated, each of them a mixture of normals.

At known spreads the best weights a are the kernel's, and give a variance V. Raising each family's
density to the power a·(its own variance)/V, and multiplying, gives exactly that answer. With
unknown spreads the same product keeps the families' heavy tails. It is a composite likelihood:
independent families each have the power 1, and identical ones share a power of 1 between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.bias.moments import paule_mandel, pool, ratio
from estimators.calibrated.product import SILENT, Source
from estimators.constants import WEIGHT_CORRECTION

# Rounding must leave each family some variance of its own.
MOST_SHARED = 1.0 - 1e-9


class Evidence(NamedTuple):
    """What one family alone says about the effect, before any mismatch. One row a data set.

    Attributes
    ----------
    source
        Its likelihood of the effect, with a component for each node of γ.
    shared_sd, bias_variance
        At each node, the SD of the part of its error that is the shared bias u, and γ².
    insight, pull
        The precision that its pairs have on the standard normal u, and their estimate times that.
    linked_variance
        The variance of the part of its mean bias's error that it shares with other families.
    """

    source: Source
    shared_sd: Floats
    bias_variance: Floats
    insight: Floats | float = 0.0
    pull: Floats | float = 0.0
    linked_variance: Floats | float = 0.0

    def take(self, rows: Ints) -> "Evidence":
        figures = (part[rows] if np.ndim(part) else part for part in self[1:])  # type: ignore[index]
        return Evidence(self.source.take(rows), *figures)

    @classmethod
    def normal(cls, mean: Floats, variance: Floats, shared: Floats | float = 0.0) -> "Evidence":
        """A normal answer, of whose variance the fraction `shared` is the shared bias."""
        speaks = np.isfinite(variance)
        source = Source.normal(np.where(speaks, mean, 0.0), np.where(speaks, variance, SILENT))
        shared_sd = np.sqrt(source.variance[:, 0] * shared * speaks)[:, None]
        return cls(source, shared_sd, np.ones(shared_sd.shape))

    def stretched(self, factor: Floats) -> "Evidence":
        """The same, with its errors this many times as large in each row."""
        column = factor[:, None]
        return self._replace(
            source=self.source._replace(variance=self.source.variance * column**2),
            shared_sd=self.shared_sd * column,
            linked_variance=self.linked_variance * factor**2,
        )

    def shared_fraction(self) -> Floats:
        """The fraction of its variance that it shares with other families."""
        shared = self.shared_sd**2 + np.reshape(self.linked_variance, (-1, 1))
        fraction = np.vecdot(np.exp(self.source.log_weight), shared / self.source.variance)
        return np.minimum(fraction, MOST_SHARED)

    def given(self, insight: Floats, pull: Floats) -> "Evidence":
        """The same, once the shared bias is corrected by what all the families' pairs say of it."""
        own_variance, variance = 1.0 / (1.0 + self.insight), 1.0 / (1.0 + insight)
        shift = (pull * variance - self.pull * own_variance) / np.sqrt(own_variance)
        shared_sd = self.shared_sd * np.sqrt(variance / own_variance)[:, None]
        own = np.maximum(
            self.source.variance - self.shared_sd**2, (1.0 - MOST_SHARED) * self.source.variance
        )
        source = self.source._replace(
            mean=self.source.mean - self.shared_sd * shift[:, None], variance=own + shared_sd**2
        )
        return self._replace(source=source, shared_sd=shared_sd)


def pooled_sources(
    families: Sequence[Evidence],
    mismatch_variances: Floats,
    correlation: Floats,
    strength: float = 1.0,
) -> list[Source]:
    """Return sources whose product is the families' joint likelihood of the effect.

    `mismatch_variances` has shape (rows, families), and `correlation` (rows,). `strength` scales
    the widening for estimated weights.
    """
    if len(families) > 1 and any(np.any(family.insight) for family in families):
        insight = np.sum([family.insight + 0.0 * correlation for family in families], axis=0)
        pull = np.sum([family.pull + 0.0 * correlation for family in families], axis=0)
        families = [family.given(insight, pull) for family in families]
    sources = [f.source.widened(mismatch_variances[:, i]) for i, f in enumerate(families)]
    if len(families) < 2:
        return sources

    summary = _Summary.of(families, sources)
    mismatch = correlation[:, None] * np.minimum(mismatch_variances, summary.variance)
    own = summary.variance - summary.shared - mismatch
    own = np.maximum(own, (1.0 - MOST_SHARED) * summary.variance)
    bias, mismatch = np.sqrt(summary.shared), np.sqrt(mismatch)

    # Weights go to the families of least spread, so by chance to those whose spread looks least.
    # They are therefore chosen at spreads shrunk towards one another, which also bound the error.
    shrunk = bias * np.exp(_shrinkage(summary.log_spread, summary.log_spread_variance) / 2)
    terms = kernel.FamilyTerms(1.0 / own, np.ones(own.shape), np.zeros(own.shape))
    weights = kernel.pool_families(terms, shrunk, mismatch).weights
    weights /= weights.sum(axis=1, keepdims=True)
    unshared = np.vecdot(weights, weights * own)
    rest = unshared + np.vecdot(weights, mismatch) ** 2
    variance = rest + np.vecdot(weights, bias) ** 2
    factor = np.maximum((rest + np.vecdot(weights, shrunk) ** 2) / variance, 1.0)

    factor *= 1.0 + strength * _for_estimated_weights(weights * summary.doubt) * unshared / variance
    powers = weights * summary.variance / variance[:, None]
    return [
        Source(source.log_weight, source.mean, source.variance * factor[:, None], power)
        for source, power in zip(sources, powers.T, strict=True)
    ]


class _Summary(NamedTuple):
    """Each family's posterior in a few figures: arrays of shape (rows, families).

    `variance` is the inverse of its mean precision, `shared` the part of that which is shared bias,
    and `doubt` the precision's coefficient of variation. The rest are the moments of log γ².
    """

    variance: Floats
    shared: Floats
    doubt: Floats
    log_spread: Floats
    log_spread_variance: Floats

    @classmethod
    def of(cls, families: Sequence[Evidence], sources: Sequence[Source]) -> "_Summary":
        figures = np.empty((5, len(sources[0].mean), len(sources)))
        for index, (family, source) in enumerate(zip(families, sources, strict=True)):
            weight = np.exp(source.log_weight)
            variance = 1.0 / np.vecdot(weight, 1.0 / source.variance)
            relative = variance[:, None] / source.variance
            shared = family.shared_sd**2 + np.reshape(family.linked_variance, (-1, 1))
            logs = np.log(np.maximum(family.bias_variance, 1.0 / SILENT))
            log_spread = np.vecdot(weight, logs)
            figures[..., index] = (
                variance,
                np.vecdot(weight, shared * relative),
                np.sqrt(np.vecdot(weight, (relative - 1.0) ** 2)),
                log_spread,
                np.vecdot(weight, (logs - log_spread[:, None]) ** 2),
            )
        return cls(*figures)


def _shrinkage(log_spread: Floats, variance: Floats) -> Floats:
    """How far empirical Bayes moves each family's log γ² towards the others'.

    A spread that is known, or that was not learnt, has no variance and takes no part.
    """
    variance = np.where(variance > 1e-12, variance, np.inf)
    total = variance + paule_mandel(log_spread, variance)[:, None]
    centre = pool(log_spread, 1.0 / total).mean
    return (centre[:, None] - log_spread) * ratio(np.where(total < np.inf, variance, 0.0), total)


def _for_estimated_weights(shares: Floats) -> Floats:
    """The relative rise in variance when families compete on estimated weights.

    A small family that looks precise by chance takes too much weight from the others. As in
    Meier's correction for a weighted mean, the rise goes with Σ aᵢ·aⱼ over pairs of families,
    where a is a family's weight times the coefficient of variation of its precision.
    """
    over_pairs = shares.sum(axis=1) ** 2 - (shares**2).sum(axis=1)
    linear, quadratic = WEIGHT_CORRECTION
    return over_pairs * (linear + quadratic * over_pairs)
