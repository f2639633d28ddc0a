"""The joint posterior of one block of data sets: families, experiments and guards together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.calibrated.family import ABSENT, Family, Rows
from estimators.calibrated.guards import Conflict, for_estimated_weights, pool_experiments
from estimators.calibrated.product import SILENT, Product, Source, consensus
from estimators.calibrated.quadrature import blocks
from estimators.calibrated.spread import spread_posterior
from estimators.design import Design, Kind
from estimators.errors import InputError

# Estimates and SEs stay within this factor of 1, so that their sixth powers are finite.
MAX_MAGNITUDE = 1e40
# The most data sets, and the most results, that are worked on at once.
BLOCK_SETS = 1024
BLOCK_RESULTS = 2**18
# Replications share their weights, which repays a larger block.
BLOCK_REPLICATED = 2**21
# A χ² among the sources above which they pull a spread outside its own posterior.
STRAINED = 12.0


@dataclass(frozen=True)
class Guards:
    """Whether `mismatch_sd` and `experiment_sd` may be raised above the design's values."""

    conflict: bool
    spread: bool


def data_blocks(
    y: ArrayLike, se: ArrayLike, count: ArrayLike = 1.0
) -> tuple[tuple[int, ...], Iterator[Rows]]:
    """The shape of the batch, and its checked data sets a block at a time."""
    y, se = np.asarray(y, dtype=float), np.asarray(se, dtype=float)
    try:
        *shape, size = np.broadcast_shapes(y.shape, se.shape, np.shape(count))
    except ValueError:
        raise InputError(
            f"y has shape {y.shape} and se {se.shape}. Give one of each for every study."
        ) from None
    sets = int(np.prod(shape))
    ys = np.broadcast_to(y, (*shape, size)).reshape(sets, size)
    ses = np.broadcast_to(se, (*shape, size) if se.ndim > 1 else size)

    def block(rows: slice) -> Rows:
        if se.ndim > 1:
            return _checked(ys[rows, None], ses[rows, None], count)
        return _checked(ys[None, rows], ses[None, None], count)

    if not sets:
        raise InputError("y holds no data set.")
    ses = ses.reshape(sets, size) if se.ndim > 1 else ses
    most = BLOCK_RESULTS if se.ndim > 1 else BLOCK_REPLICATED
    return tuple(shape), map(block, blocks(sets, max(size, most // BLOCK_SETS), most))


def _checked(y: Floats, se: Floats, count: ArrayLike) -> Rows:
    present = (se != np.inf) & np.greater(count, 0)
    y, se = np.where(present, y, 0.0), np.where(present, se, 1.0)
    if not (valid := (se >= 1.0 / MAX_MAGNITUDE) & (se <= MAX_MAGNITUDE)).all():
        raise InputError(
            f"An SE is {se[~valid][0]:g}. SEs must lie between {1 / MAX_MAGNITUDE:g} and "
            f"{MAX_MAGNITUDE:g}: check it, or change the unit."
        )
    if not (valid := np.abs(y) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"An estimate is {y[~valid][0]:g}. Estimates must lie within ±{MAX_MAGNITUDE:g}: "
            "check it, or change the unit."
        )
    return Rows(y, np.where(present, se**2, ABSENT), np.multiply(count, present))


def split_families(design: Design, data: Rows) -> Iterator[Family]:
    """Each family's share of the data."""
    for index, model in enumerate(design.families):
        members = np.flatnonzero(design.family == index)
        kind, partner = design.kind[members], design.partner[members]
        studies = members[kind == Kind.OBSERVATIONAL]
        yield Family(
            model,
            data.take(studies),
            data.take(members[(kind == Kind.CALIBRATION) & (partner < 0)]),
            data.take(members[partner >= 0]),
            np.searchsorted(studies, partner[partner >= 0]),
        )


class Posterior:
    """The posterior of the effect, one row a data set.

    With `screen`, `conflict` holds the families' own answers exactly only where a guard needs them.
    """

    def __init__(self, design: Design, data: Rows, guards: Guards, *, screen: bool) -> None:
        y, variance, count = data.take(np.flatnonzero(design.kind == Kind.EXPERIMENT))
        pooled = pool_experiments(
            y,
            np.where(count > 0, variance, np.inf),
            np.where(count > 0, count, 1.0),
            design.experiment_sd,
            guards.spread,
        )
        self.experiments_estimate, self.experiments_variance, self.experiment_sd = (
            values.ravel() for values in pooled
        )
        experiments = self.experiments_estimate, self.experiments_variance
        families = list(split_families(design, data))
        self.families = [spread_posterior(family) for family in families]

        used = np.zeros((len(self.experiment_sd), len(families)), bool)
        for index, family in enumerate(self.families):
            used[:, index] = family.used
        self.informed = used.any(axis=1) | np.isfinite(self.experiments_variance)
        floors = np.square([model.mismatch_sd for model in design.families])
        sources = [family.source() for family in self.families]
        tested = used & (guards.conflict or not screen)
        self.conflict = Conflict.of(sources, tested, floors, experiments, screen=screen)
        self.mismatch_variances = np.broadcast_to(floors, used.shape)
        if guards.conflict:
            self.mismatch_variances = self.conflict.mismatch_variances()

        self.in_conflict = (self.mismatch_variances > floors).sum(axis=1) > 0

        sources = self._with_experiments(sources)
        strain = consensus(sources)[2].reshape(*data.y.shape[:2], 1).max(axis=1, keepdims=True)
        if not guards.conflict and strain.max() > STRAINED:
            self.families = [spread_posterior(family, strain) for family in families]
            sources = self._with_experiments([family.source() for family in self.families])
        self.effect = Product(sources)

    def _with_experiments(self, sources: list[Source]) -> list[Source]:
        variance = np.minimum(self.experiments_variance, SILENT)
        families = for_estimated_weights(
            list(map(Source.widened, sources, self.mismatch_variances.T))
        )
        return [*families, Source.normal(self.experiments_estimate, variance)]

    def bias(self, index: int, probabilities: Floats) -> tuple[Floats, Floats]:
        """A family's mean bias (its posterior mean) and quantiles of γ, given all the studies."""
        family = self.families[index]
        nodes, used = family.nodes, family.used[:, None]
        weights, effect = self.effect.components(index)
        weights = np.where(used, weights, np.exp(nodes.log_weight))
        # The family's own θ + δ moves towards θ only as far as the mismatch lets it.
        trust = used / (1.0 + self.mismatch_variances[:, index, None] * nodes.precision)
        mean = np.vecdot(weights, nodes.intercept + nodes.slope * trust * (effect - nodes.effect))
        return np.where(family.mean_learnt, mean, np.nan), family.sd_quantiles(
            weights, probabilities
        )
