"""The posterior of a family's spread γ, on nodes that are placed for each data set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.census import Status
from estimators.calibrated.family import Family, Nodes
from estimators.calibrated.product import SILENT, Source
from estimators.calibrated.quadrature import Cumulative, normalised
from estimators.design import BiasModel

# Nodes less likely than the best by this many powers of e are left out.
DEPTH = 16.0
STEP = 0.7
FIRST_NODE = -2.8
# When more nodes than this would be needed, a coarse scan first finds where the posterior lies.
FEW_NODES = 64
SCAN_NODES = 24
MAX_NODES = 2048


class Ruler(NamedTuple):
    """A coordinate u for γ² in which every posterior is smooth at steps of `STEP`.

    γ² = base·(exp(rate·ramp(u)) − 1). Away from 0, no step exceeds γ²'s least possible standard
    error. Towards 0 the ramp falls doubly exponentially, so that the trapezoid rule meets no edge.
    """

    base: Floats
    rate: Floats

    def variance(self, u: Floats) -> Floats:
        return self.base * np.expm1(self.rate * np.logaddexp(0.0, u - np.exp(-u)))

    def log_slope(self, u: Floats) -> Floats:
        inner = u - np.exp(-u)
        ramp = np.logaddexp(0.0, inner)
        return (self.rate - 1.0) * ramp + inner + np.log1p(np.exp(-u))


@dataclass(frozen=True)
class FamilyPosterior:
    """A family's nodes, one row a data set. Node j lies at u = first + j·step on the ruler."""

    model: BiasModel
    status: Ints
    learnt: Bools
    mean_learnt: Bools
    nodes: Nodes
    ruler: Ruler
    first: Floats
    step: Floats

    @property
    def used(self) -> Bools:
        return self.status <= Status.PAIRS_ONLY

    def source(self) -> Source:
        """The likelihood of θ + δ."""
        used = self.used[:, None]
        if not used.any():
            return Source.normal(np.zeros(len(used)), np.full(len(used), SILENT))
        alone = np.where(np.arange(self.nodes.effect.shape[1]) == 0, 0.0, -np.inf)
        return Source(
            np.where(used, self.nodes.log_weight, alone),
            self.nodes.effect * used,
            1.0 / np.where(used, self.nodes.precision, 1.0 / SILENT),
        )

    def sd_quantiles(self, weights: Floats, probabilities: Floats) -> Floats:
        """Quantiles of γ when its nodes have these weights; NaN if it cannot be learnt."""
        if self.model.bias_sd_known:
            return np.full((len(weights), len(probabilities)), self.model.bias_sd)
        position = np.minimum(Cumulative(weights).quantiles(probabilities), weights.shape[1] - 1)
        variance = self.ruler.variance(self.first + self.step * position)
        return np.where(self.learnt[:, None], np.sqrt(variance), np.nan)

    def bias_variances(self) -> Floats:
        """γ² at each node."""
        return self.ruler.variance(self.first + self.step * np.arange(self.nodes.effect.shape[1]))


def spread_posterior(family: Family, strain: ArrayLike = 0.0, spare: int = 0) -> FamilyPosterior:
    """The posterior of γ from this family alone.

    The nodes also cover what it would become under a pull of `strain` (a χ²) from other
    evidence, or with `spare` fewer studies.
    """
    model, census = family.model, family.census
    freedom = census.freedom(model)
    learnt = freedom > 0.5
    depth = DEPTH + np.divide(strain, 2)
    size, base = family.size_and_base()
    ruler = Ruler(base, 2.0 / np.sqrt(size + 2.0))
    fall = 2.0 * DEPTH / np.maximum(freedom - spare, 1.0)
    high = (np.log1p(family.widest_variance() / base) + np.log1p(strain) + fall + 1.0) / ruler.rate
    if model.bias_sd_known:
        u = high
        nodes = family.nodes(np.full(u.shape, model.bias_sd**2))
    else:
        # In the limit of a large spread, every node sits at the far end.
        u, nodes = _scan(family, ruler, np.where(learnt, FIRST_NODE, high), high, depth)
        excluded = ~learnt & (np.arange(u.shape[-1]) > 0)
        nodes = nodes._replace(log_weight=np.where(excluded, -np.inf, nodes.log_weight))
    nodes = nodes._replace(log_weight=normalised(nodes.log_weight))

    # Each data set keeps only the run of nodes that matter to it.
    start, stop = _hull(nodes.log_weight > -depth)
    width = int((stop - start).max()) + 1
    start = np.minimum(start, u.shape[-1] - width)
    sets, replications = np.indices(start.shape, sparse=True)[:2]
    window = start + np.arange(width)
    kept = Nodes(
        *(
            part[sets, replications if part.shape[1] > 1 else 0, window].reshape(-1, width)
            for part in nodes
        )
    )

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, start.shape).reshape(-1, 1)

    step = (u[..., -1:] - u[..., :1]) / max(u.shape[-1] - 1, 1)
    return FamilyPosterior(
        model,
        by_row(census.status(model))[:, 0],
        by_row(learnt)[:, 0],
        by_row(census.anchored(model) & (learnt | model.bias_sd_known))[:, 0],
        kept._replace(log_weight=normalised(kept.log_weight)),
        Ruler(*map(by_row, ruler)),
        by_row(u[..., :1] + step * start),
        by_row(step),
    )


def _scan(
    family: Family, ruler: Ruler, low: Floats, high: Floats, depth: Floats
) -> tuple[Floats, Nodes]:
    """Nodes `STEP` apart that cover the posterior, in time linear in the number of studies."""
    narrowing = True
    while True:
        needed = min(int((high - low).max() / STEP) + 2, MAX_NODES)
        final = needed <= FEW_NODES or not narrowing
        u = low + (high - low) * np.linspace(0.0, 1.0, needed if final else SCAN_NODES)
        nodes = family.nodes(ruler.variance(u))
        log_weight = nodes.log_weight + ruler.log_slope(u)
        if final:
            return u, nodes._replace(log_weight=log_weight)
        # The most by which a peak between two nodes can exceed the nearer one.
        gap = u[..., 1:2] - u[..., :1]
        floor = log_weight.max(axis=-1, keepdims=True) - depth - gap**2 / 4
        start, stop = _hull((log_weight >= floor).any(axis=1, keepdims=True))
        narrowed = (
            low + gap * np.maximum(start - 1, 0),
            np.minimum(low + gap * (stop + 1), high),
        )
        narrowing = (narrowed[1] - narrowed[0]).max() < 0.5 * (high - low).max()
        low, high = narrowed


def _hull(marked: Bools) -> tuple[Ints, Ints]:
    """The first and last marked positions along the last axis."""
    last = marked.shape[-1] - 1 - marked[..., ::-1].argmax(axis=-1, keepdims=True)
    return marked.argmax(axis=-1, keepdims=True), last
