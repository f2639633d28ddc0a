"""The posterior of a family's spread γ, on nodes that are placed for each data set."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.census import Status
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.family.regression import FamilyRegression, Nodes
from estimators.calibrated.product import SILENT, Source
from estimators.calibrated.quadrature import Cumulative, normalised

# Nodes less likely than the best by this many powers of e are left out.
DEPTH = 16.0
STEP = 0.7
FIRST_NODE = -2.8
# When more nodes than this would be needed, a coarse scan first finds where the posterior lies.
FEW_NODES = 64
SCAN_NODES = 24
MAX_NODES = 2048
# Rounding must leave the shared bias some variance, however much the pairs say of it.
LEAST_UNSHARED = 1e-12
# A node of less weight counts for nothing: its weight times a variance could underflow.
LEAST_WEIGHT = 1e-200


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
    """A family's nodes of γ, with the correlation integrated out: arrays of shape (rows, nodes).

    Node j lies at u = first + j·step on the ruler. The figures are those of `Nodes`.
    """

    family: FamilyRegression
    status: Ints
    learnt: Bools
    mean_learnt: Bools
    log_weight: Floats
    effect: Floats
    variance: Floats
    bias_mean: Floats
    mean_variance: Floats
    shared_sd: Floats
    # One value a row: what the pairs say about the shared bias, and how much of μ's error counts.
    insight: Floats
    pull: Floats
    exposure: Floats
    ruler: Ruler
    first: Floats
    step: Floats

    @property
    def used(self) -> Bools:
        return self.status <= Status.PAIRS_ONLY

    def likelihood(
        self, linked_variance: Floats | float = 0.0, overlap: Floats | float = 0.0
    ) -> FamilyLikelihood:
        """What the family says about the effect. Rows in which it is not used are silent."""
        used = self.used[:, None]
        source = Source(self.log_weight, self.effect, self.variance)
        if not used.all():
            alone = np.where(np.arange(self.effect.shape[1]) == 0, 0.0, -np.inf)
            source = Source(
                log_weight=np.where(used, self.log_weight, alone),
                mean=np.where(used, self.effect, 0.0),
                variance=np.where(used, self.variance, SILENT),
            )
        return FamilyLikelihood(
            source=source,
            shared_sd=self.shared_sd * used,
            bias_variance=self.bias_variances,
            insight=self.insight * self.used,
            pull=self.pull * self.used,
            linked_variance=linked_variance * self.exposure**2 * self.used,
            overlap=overlap,
            noise_variance=self.ruler.base[:, 0],
        )

    @cached_property
    def bias_variances(self) -> Floats:
        """γ² at each node."""
        if self.family.model.bias_sd_known:
            return np.full(self.effect.shape, self.family.model.bias_sd**2)
        return self.ruler.variance(self.first + self.step * np.arange(self.effect.shape[1]))

    def typical_bias_variance(self) -> Floats:
        """The posterior geometric mean of γ²."""
        logs = np.log(np.maximum(self.bias_variances, 1.0 / SILENT))
        return np.exp(np.vecdot(np.exp(self.log_weight), logs))

    def sd_quantiles(self, probabilities: Floats, weights: Floats | None = None) -> Floats:
        """Quantiles of γ, perhaps with other weights on its nodes; NaN if it cannot be learnt."""
        weights = np.exp(self.log_weight) if weights is None else weights
        if self.family.model.bias_sd_known:
            return np.full((len(weights), len(probabilities)), self.family.model.bias_sd)
        position = np.minimum(Cumulative(weights).quantiles(probabilities), weights.shape[1] - 1)
        variance = self.ruler.variance(self.first + self.step * position)
        return np.where(self.learnt[:, None], np.sqrt(variance), np.nan)


class SpreadTable:
    """A family's likelihood on a grid of the correlation ρ and of its own spread γ.

    `correlations` are the nodes of ρ, and `log_prior`, of shape (rows or 1, nodes), says which of
    them matter. The nodes of γ also cover what its posterior would become under a pull of `strain`
    (a χ², for each row) from other evidence, or with `spare` fewer studies.
    """

    def __init__(
        self,
        family: FamilyRegression,
        correlations: Floats,
        log_prior: Floats,
        strain: ArrayLike = 0.0,
        spare: int = 0,
    ) -> None:
        self.family, self._correlations = family, correlations
        model = family.model
        within = np.maximum(correlations, model.bias_correlation or 0.0)
        # If no question is asked twice, ρ changes nothing within the family.
        self._scatters = bool((family.repeats > 0).any())
        if not self._scatters:
            within, log_prior = np.ones(1), np.zeros((1, 1))
        self._census = family.question_census if within.min() == 1 else family.census
        freedom = self._census.freedom(model)
        self._learnt = freedom > 0.5
        if np.ndim(strain):
            strain = self._by_set(np.asarray(strain)).max(axis=1, keepdims=True)
        self._depth = DEPTH + np.divide(strain, 2)

        size, base = family.size_and_base()
        self._ruler = Ruler(base, 2.0 / np.sqrt(size + 2.0))
        widest = family.widest_variance()
        if len(within) > 1:
            # Where ρ may be near 1, only unlike questions hold γ down.
            freedom = family.question_census.freedom(model)
        if within.min() < 1:
            widest = widest / (1.0 - within.min())
        fall = 2.0 * DEPTH / np.maximum(freedom - spare, 1.0)
        high = (np.log1p(widest / base) + np.log1p(strain) + fall + 1.0) / self._ruler.rate

        if model.bias_sd_known:
            self._u = high
            self._nodes = family.nodes(np.full(high.shape, model.bias_sd**2), within)
            log_weight = self._nodes.log_weight
        else:
            # In the limit of a large spread, every node sits at the far end.
            low = np.where(self._learnt, FIRST_NODE, high)
            self._u, self._nodes, log_weight = self._scan(
                within, self._by_set(log_prior), low, high
            )
            if not self._learnt.all():
                excluded = ~self._learnt & (np.arange(self._u.shape[-1]) > 0)
                log_weight = np.where(excluded[:, :, None], -np.inf, log_weight)
        top = log_weight.max(axis=-1, keepdims=True)
        log_weight -= top
        # With one ρ there is nothing to add up, and a weight too small for a float stays exact.
        self._log_weight = log_weight[:, :, 0].copy() if len(within) == 1 else None
        self._weight = np.exp(np.maximum(log_weight, -700.0, out=log_weight), out=log_weight)
        self._total = self._weight.sum(axis=-1)
        self._top = top[..., 0]

    def log_likelihood(self) -> Floats:
        """The log-likelihood of each node of ρ, with γ integrated out: shape (rows, nodes or 1)."""
        model = self.family.model
        speaks = self._census.anchored(model) & (self._learnt | model.bias_sd_known)
        logs = self._top + np.log(self._total)
        logs = (logs - logs.max(axis=-1, keepdims=True)) * speaks
        return logs.reshape(-1, logs.shape[-1])

    def posterior(self, correlation_weights: Floats) -> FamilyPosterior:
        """Integrate over ρ, whose nodes have these probabilities: shape (rows or 1, nodes).

        At each γ, the mixture over ρ is replaced by the normal of the same mean and variance.
        """
        family, nodes, model = self.family, self._nodes, self.family.model
        probability = self._by_set(correlation_weights)
        if self._scatters:
            correlation = self._correlations[:, None]
            joint = self._weight * (probability / self._total)[..., None]
        else:
            correlation = (probability @ self._correlations)[..., None, None]
            joint = self._weight / self._total[..., None]
        weight = np.maximum(joint.sum(axis=2), LEAST_WEIGHT)

        def mean(values: Floats) -> Floats:
            """The mean over ρ at each γ."""
            if values.shape[-2] == 1:
                return values[..., 0, :]
            return np.einsum("...rj,...rj->...j", joint, values) / weight

        effect, variance = mean(nodes.effect), mean(nodes.variance)
        if nodes.effect.shape[2] > 1:
            variance = variance + mean((nodes.effect - effect[:, :, None]) ** 2)
            variance[weight == LEAST_WEIGHT] = SILENT

        spread = self._ruler.variance(self._u)
        if model.bias_sd_known:
            spread = np.full(spread.shape, model.bias_sd**2)
        shared, insight, pull, exposure = _after_pairs(
            nodes, joint, correlation * spread[:, :, None]
        )

        # Each data set keeps only the run of nodes that matter to it.
        log_weight = self._log_weight
        if log_weight is None:
            log_weight = np.where(weight > LEAST_WEIGHT, np.log(weight), -np.inf)
        start, stop = _hull(log_weight > -self._depth)
        width = int((stop - start).max()) + 1
        start = np.minimum(start, weight.shape[-1] - width)
        sets, replications = np.indices(start.shape, sparse=True)[:2]
        window = start + np.arange(width)

        def kept(values: Floats) -> Floats:
            own = replications if values.shape[1] > 1 else 0
            return values[sets, own, window].reshape(-1, width)

        def by_row(values: np.ndarray) -> np.ndarray:
            return (values + np.zeros(start.shape, values.dtype)).reshape(-1, 1)

        u = self._u
        step = (u[..., -1:] - u[..., :1]) / max(u.shape[-1] - 1, 1)
        mean_learnt = self._census.anchored(model) & (self._learnt | model.bias_sd_known)
        return FamilyPosterior(
            family=family,
            status=by_row(self._census.status(model))[:, 0],
            learnt=by_row(self._learnt)[:, 0],
            mean_learnt=by_row(mean_learnt)[:, 0],
            log_weight=normalised(kept(log_weight)),
            effect=kept(effect),
            variance=kept(variance),
            bias_mean=kept(mean(nodes.bias_mean)),
            mean_variance=kept(mean(nodes.mean_variance)),
            shared_sd=np.sqrt(kept(mean(shared))),
            insight=insight,
            pull=pull,
            exposure=exposure,
            ruler=Ruler(*map(by_row, self._ruler)),
            first=by_row(u[..., :1] + step * start),
            step=by_row(step),
        )

    def _by_set(self, values: Floats) -> Floats:
        """Turn an axis of rows, which may have length 1, into (sets, replications)."""
        shape = self.family.shape if len(values) > 1 else (1, 1)
        return values.reshape(*shape, -1)

    def _scan(
        self, within: Floats, log_prior: Floats, low: Floats, high: Floats
    ) -> tuple[Floats, Nodes, Floats]:
        """Place nodes `STEP` apart that cover the posterior, in time linear in the studies.

        Returns the nodes' places u, the family there, and their log weights.
        """
        narrowing = True
        while True:
            needed = min(int((high - low).max() / STEP) + 2, MAX_NODES)
            final = needed <= FEW_NODES or not narrowing
            u = low + (high - low) * np.linspace(0.0, 1.0, needed if final else SCAN_NODES)
            nodes = self.family.nodes(self._ruler.variance(u), within)
            log_weight = nodes.log_weight
            log_weight += self._ruler.log_slope(u)[:, :, None]
            if final:
                return u, nodes, log_weight
            log_weight += log_prior[..., None]
            best = log_weight.max(axis=2)
            # The most by which a peak between two nodes can exceed the nearer one.
            gap = u[..., 1:2] - u[..., :1]
            floor = best.max(axis=-1, keepdims=True) - self._depth - gap**2 / 4
            start, stop = _hull((best >= floor).any(axis=1, keepdims=True))
            narrowed = (
                low + gap * np.maximum(start - 1, 0),
                np.minimum(low + gap * (stop + 1), high),
            )
            narrowing = (narrowed[1] - narrowed[0]).max() < 0.5 * (high - low).max()
            low, high = narrowed


def spread_posterior(
    family: FamilyRegression, strain: float = 0.0, spare: int = 0
) -> FamilyPosterior:
    """The posterior of γ from a family in which no question is asked twice.

    Its `shared_sd` is that at a correlation of 1.
    """
    certain = np.ones((1, 1))
    return SpreadTable(family, np.ones(1), np.log(certain), strain, spare).posterior(certain)


def _after_pairs(nodes: Nodes, joint: Floats, shared: Floats) -> tuple[Floats, ...]:
    """What a family's pairs do to the shared bias √shared·u, given the nodes' probabilities.

    Returns the variance that u still adds to the estimate at each node, and for each row the
    `insight`, `pull` and `exposure` of `FamilyPosterior`.
    """
    if not np.ndim(nodes.insight):
        none = np.zeros(joint.shape[0] * joint.shape[1])
        return shared, none, none, none + 1.0

    def expected(values: Floats | float) -> Floats:
        return (joint * values).sum(axis=(2, 3), keepdims=True)

    u_mean = np.sqrt(shared) * nodes.pull
    u_variance = np.maximum(1.0 - shared * nodes.insight, LEAST_UNSHARED)
    centre = expected(u_mean)
    precision = np.maximum(1.0 / expected(u_variance + (u_mean - centre) ** 2), 1.0)
    by_row = precision - 1.0, centre * precision, expected(nodes.exposure)
    return shared * nodes.exposure**2 / u_variance, *(figure.ravel() for figure in by_row)


def _hull(marked: Bools) -> tuple[Ints, Ints]:
    """The first and last marked positions along the last axis."""
    last = marked.shape[-1] - 1 - marked[..., ::-1].argmax(axis=-1, keepdims=True)
    return marked.argmax(axis=-1, keepdims=True), last
