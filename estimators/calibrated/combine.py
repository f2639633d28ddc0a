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
from estimators.arrays import Bools, Floats, Ints
from estimators.bias.moments import paule_mandel, pool, ratio
from estimators.calibrated.product import SILENT, Source
from estimators.constants import MANY_FAMILIES, SHRINKAGE_MARGIN, TINY_DOUBT, WEIGHT_CORRECTION

# Rounding must leave each family some variance of its own.
MOST_SHARED = 1.0 - 1e-9
# Rounds of reweighting in the search for the families' common spread.
CENTRE_STEPS = 3


class FamilyLikelihood(NamedTuple):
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
    overlap
        The fraction of that error's variance which is shared: the correlation of their controls.
    noise_variance
        The se² of its typical study, below which γ² is hard to see.
    """

    source: Source
    shared_sd: Floats
    bias_variance: Floats
    insight: Floats | float = 0.0
    pull: Floats | float = 0.0
    linked_variance: Floats | float = 0.0
    overlap: Floats | float = 0.0
    noise_variance: Floats | float = 0.0

    def take(self, rows: Ints) -> "FamilyLikelihood":
        by_row = {
            name: part[rows]
            for name, part in self._asdict().items()
            if isinstance(part, np.ndarray)
        }
        return self._replace(source=self.source.take(rows), **by_row)

    @classmethod
    def normal(
        cls, mean: Floats, variance: Floats, shared: Floats | float = 0.0
    ) -> "FamilyLikelihood":
        """A normal answer, of whose variance the fraction `shared` is the shared bias."""
        speaks = np.isfinite(variance)
        source = Source.normal(np.where(speaks, mean, 0.0), np.where(speaks, variance, SILENT))
        shared_sd = np.sqrt(source.variance[:, 0] * shared * speaks)[:, None]
        return cls(source, shared_sd, np.ones(shared_sd.shape))

    def stretched(self, factor: Floats) -> "FamilyLikelihood":
        """The same, with its errors this many times as large in each row."""
        column = factor[:, None]
        return self._replace(
            source=self.source._replace(variance=self.source.variance * column**2),
            shared_sd=self.shared_sd * column,
            linked_variance=self.linked_variance * factor**2,
        )

    def shared_fraction(self) -> Floats:
        """The fraction of its variance that it shares with other families."""
        weight, variance = np.exp(self.source.log_weight), self.source.variance
        fraction = np.vecdot(weight, self.shared_sd**2 / variance)
        if np.any(self.linked_variance):
            fraction += self.linked_variance * np.exp(-np.vecdot(weight, np.log(variance)))
        return np.minimum(fraction, MOST_SHARED)

    def log_spread(self) -> tuple[Floats, Floats]:
        """The posterior mean and variance of log γ²."""
        weight = np.exp(self.source.log_weight)
        logs = np.log(np.maximum(self.bias_variance, 1.0 / SILENT))
        mean = np.vecdot(weight, logs)
        return mean, np.vecdot(weight, (logs - mean[:, None]) ** 2)

    def given(self, insight: Floats, pull: Floats, trust: Floats | float) -> "FamilyLikelihood":
        """The same, once the shared bias is corrected by what all the families' pairs say of it.

        That correction relies on a high correlation. So the other families' pairs are heard as if
        it were only the fraction `trust` of its expected value.
        """
        others = np.maximum(insight - self.insight, 0.0)
        damping = trust / (1.0 + (1.0 - trust**2) * others)
        insight = self.insight + damping * trust * others
        pull = self.pull + damping * (pull - self.pull)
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
    families: Sequence[FamilyLikelihood],
    mismatch_variances: Floats,
    correlation: Floats,
    *,
    checked: Bools | bool = False,
    trust: Floats | float = 1.0,
) -> list[Source]:
    """Return sources whose product is the families' joint likelihood of the effect.

    `mismatch_variances` has shape (rows, families), and `correlation` (rows,). Rows that are
    `checked` by held-out controls, which measure what the choice of weights costs, are corrected
    only for tiny families. `trust` is as in `FamilyLikelihood.given`.
    """
    if len(families) > 1 and any(np.any(family.insight) for family in families):
        insight, pull = np.zeros((2, len(correlation)))
        for family in families:
            insight += family.insight
            pull += family.pull
        families = [family.given(insight, pull, trust) for family in families]
    sources = [f.source.widened(mismatch_variances[:, i]) for i, f in enumerate(families)]
    if len(families) < 2:
        return sources

    # Weights go to the families of least spread, so by chance to those whose spread looks least.
    # They are therefore chosen at spreads shrunk towards one another. A tiny family is lifted to
    # its shrunken variance outright.
    summary = _Summary.of(families, sources)
    unchecked = np.logical_not(checked)
    shift = _shrinkage(summary)
    lift = np.maximum(shift, 0.0) * np.interp(summary.doubt, TINY_DOUBT, (0.0, 1.0))
    total = summary.variance * np.exp(lift)
    bias = np.sqrt(summary.shared * np.exp(lift))
    shrunk = bias * np.exp((shift - lift) * unchecked[..., None] / 2)

    mismatch = np.sqrt(correlation[:, None] * np.minimum(mismatch_variances, summary.variance))
    own = np.maximum(total - bias**2 - mismatch**2, (1.0 - MOST_SHARED) * total)
    terms = kernel.FamilyTerms(1.0 / own, exposure=np.ones(own.shape), insight=np.zeros(own.shape))
    weights = kernel.pool_families(terms, shrunk, mismatch).weights
    weights /= weights.sum(axis=1, keepdims=True)
    rest = np.vecdot(weights, weights * own) + np.vecdot(weights, mismatch) ** 2
    variance = rest + np.vecdot(weights, bias) ** 2
    powers = weights * total / variance[:, None]

    at_shrunk = (rest + np.vecdot(weights, shrunk) ** 2) / variance
    rise = unchecked * _for_estimated_weights(total, summary.doubt)
    factors = np.maximum(at_shrunk, 1.0 + rise)[:, None] * np.exp(lift)
    return [
        source._replace(variance=source.variance * factors[:, index, None], power=powers[:, index])
        for index, source in enumerate(sources)
    ]


class _Summary(NamedTuple):
    """Each family's posterior in a few figures: arrays of shape (rows, families).

    `variance` is the inverse of its mean precision, `shared` the part of that which is shared bias,
    and `doubt` the precision's coefficient of variation. Then come the moments of log γ², and
    its typical se².
    """

    variance: Floats
    shared: Floats
    doubt: Floats
    log_spread: Floats
    log_spread_variance: Floats
    noise_variance: Floats

    @classmethod
    def of(cls, families: Sequence[FamilyLikelihood], sources: Sequence[Source]) -> "_Summary":
        figures = np.empty((len(cls._fields), len(sources[0].mean), len(sources)))
        for index, (family, source) in enumerate(zip(families, sources, strict=True)):
            weight = np.exp(source.log_weight)
            variance = 1.0 / np.vecdot(weight, 1.0 / source.variance)
            relative = variance[:, None] / source.variance
            shared = family._replace(source=source).shared_fraction()
            log_spread, log_spread_variance = family.log_spread()
            # Errors that the families' spreads have in common do not sway their weights. With
            # few controls, the logs of two spreads are correlated by about this power.
            apart = np.maximum(1.0 - np.power(family.overlap, 4), 0.0)
            figures[..., index] = (
                variance,
                shared * variance,
                np.sqrt(np.vecdot(weight, (relative - 1.0) ** 2)),
                log_spread,
                apart * log_spread_variance,
                np.broadcast_to(family.noise_variance, variance.shape),
            )
        return cls(*figures)


def _shrinkage(summary: _Summary) -> Floats:
    """How far empirical Bayes moves each family's log γ² towards the others'.

    A spread that is known, or that was not learnt, has no variance and takes no part.
    """
    log_spread, noise = summary.log_spread, summary.noise_variance
    learnt = summary.log_spread_variance > 1e-12
    own = variance = np.where(learnt, summary.log_spread_variance, np.inf)
    # A noisy family's posterior of γ is mostly its prior. So each family has a say in the centre
    # only as far as it could see a spread of that size.
    for _ in range(CENTRE_STEPS):
        centre = np.exp(pool(log_spread, 1.0 / variance).mean)[:, None]
        seen = (1.0 + noise / centre) / (1.0 + noise * np.exp(-log_spread * learnt))
        variance = own * np.where(learnt, np.clip(seen, 1.0, 1e50), 1.0) ** 2
    freedom = np.maximum(learnt.sum(axis=1) - 1.0, 0.0)
    target = freedom + SHRINKAGE_MARGIN * np.sqrt(2.0 * freedom)
    total = variance + paule_mandel(log_spread, variance, target)[:, None]
    gap = pool(log_spread, 1.0 / total).mean[:, None] - log_spread
    shift = gap * ratio(np.where(learnt, variance, 0.0), total)
    if learnt.shape[1] <= MANY_FAMILIES:
        return shift

    # The least of very many spreads lies further out than a normal prior can be trusted. So the
    # lowest few count as equal, as far as their own errors allow.
    ranked = np.sort(np.where(learnt, log_spread + shift, np.inf), axis=1)
    floor = np.take_along_axis(ranked, (freedom // MANY_FAMILIES).astype(int)[:, None], axis=1)
    allowed = np.sqrt(2.0 * np.log1p(freedom)[:, None] * np.where(learnt, own, 0.0))
    return np.maximum(shift, np.minimum(floor - log_spread, allowed)) * learnt


def _for_estimated_weights(variance: Floats, doubt: Floats) -> Floats:
    """The relative rise in variance when families compete on estimated weights.

    A small family that looks precise by chance takes too much weight from the others. As in
    Meier's correction for a weighted mean, the rise goes with Σ aᵢ·aⱼ over pairs of families,
    where a is a family's share of their precision times that precision's coefficient of variation.
    """
    shares = doubt / variance / (1.0 / variance).sum(axis=1, keepdims=True)
    return WEIGHT_CORRECTION * (shares.sum(axis=1) ** 2 - (shares**2).sum(axis=1))
