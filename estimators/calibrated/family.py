"""One family of studies: what it says about the effect at each spread, and how likely that is.

Given γ, the family is a weighted regression on (θ + δ, μ), with the rows of the kernel. Both
coefficients integrate out exactly, which leaves one dimension, γ, to quadrature.

Arrays have the axes (sets, replications, studies or nodes). Replications of a set share its
standard errors and its nodes, so that their sums are matrix products.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators import kernel
from estimators.bias.moments import ratio
from estimators.calibrated.product import SILENT, Source
from estimators.calibrated.quadrature import Cumulative, blocks, normalised
from estimators.model import BiasModel, Bools, Floats, Ints

# Nodes less likely than the best by this many powers of e are left out.
DEPTH = 16.0
STEP = 0.7
FIRST_NODE = -2.8
# When more nodes than this would be needed, a coarse scan first finds where the posterior lies.
FEW_NODES = 64
SCAN_NODES = 24
MAX_NODES = 2048
# The variance that stands for an absent study. Its paired control is then an ordinary one.
ABSENT = 1e150


class Status(IntEnum):
    """How a family enters the estimate, or why it does not."""

    USED = 0
    PAIRS_ONLY = 1  # too few studies to learn the spread, so it is taken to be large
    NO_STUDY = 2  # no observational study
    NO_CONTROL = 3  # neither a control nor a prior on the mean bias
    TOO_FEW = 4  # too few studies to learn the spread, and no pair


class Census(NamedTuple):
    """The counts that decide what can be learnt from a family."""

    studies: Floats
    unpaired_controls: Floats
    pairs: Floats

    def anchored(self, model: BiasModel) -> Bools:
        """Whether a control or a prior says what the mean bias is."""
        return (self.unpaired_controls + self.pairs > 0) | (model.prior_weight > 0)

    def linked(self, model: BiasModel) -> Bools:
        """Whether the family says anything about the effect at a known spread."""
        return (self.studies > 0) & self.anchored(model)

    def freedom(self, model: BiasModel) -> Floats:
        """The power of 1/γ at which the likelihood falls. Below 1, γ's posterior is improper."""
        means = (self.linked(model) & (self.pairs == 0)) + float(model.prior_weight == 0)
        return self.studies + self.unpaired_controls - means

    def status(self, model: BiasModel) -> Ints:
        status = np.where(self.pairs > 0, Status.PAIRS_ONLY, Status.TOO_FEW)
        status[model.bias_sd_known | (self.freedom(model) > 0.5)] = Status.USED
        status[~self.linked(model)] = Status.NO_CONTROL
        status[self.studies == 0] = Status.NO_STUDY
        return status


class Rows(NamedTuple):
    """Studies of one kind. An absent one has count 0 and the variance `ABSENT`."""

    y: Floats
    variance: Floats
    count: Floats

    def take(self, columns: Ints | slice) -> "Rows":
        return Rows(*(part[..., columns] for part in self))

    def centre(self) -> Floats:
        weights = self.count / self.variance
        return np.vecdot(self.y, ratio(weights, weights.sum(axis=-1, keepdims=True)))[..., None]

    def about(self, centre: ArrayLike) -> "Rows":
        return self._replace(y=(self.y - centre) * (self.count > 0))


class Nodes(NamedTuple):
    """What a family says at each node of γ, with the mean bias integrated out."""

    log_weight: Floats
    effect: Floats
    precision: Floats
    # Given θ + δ, the mean bias is normal about intercept + slope·(θ + δ − effect).
    intercept: Floats
    slope: Floats
    bias_mean_variance: Floats


def log_determinant(information: kernel.Information, log_weights: Floats) -> Floats:
    """log|V| + log|XᵀV⁻¹X|: with the residual, minus twice the log-likelihood of γ."""
    mean_weight = information.observed + information.control
    return _log(mean_weight) + _log(kernel.family_precision(information)) - log_weights


def log_posterior(squared_weights: Floats, determinant: Floats, residual: Floats) -> Floats:
    """The log density of γ², up to a constant. Its prior is √(Σ (se² + γ²)⁻²)."""
    return (_log(squared_weights) - determinant - residual) / 2


def _log(factor: Floats) -> Floats:
    # A coefficient that is known, or that no row touches, contributes no factor.
    return np.log(np.where((factor > 0) & (factor < np.inf), factor, 1.0))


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


class Family:
    """A family's data. Paired controls come with their `partners`, which are also in `studies`."""

    def __init__(
        self, model: BiasModel, studies: Rows, controls: Rows, paired: Rows, partners: Ints
    ) -> None:
        self.model = model
        # Centring keeps the sums of squares from cancelling.
        every_control = Rows(*map(_joined, controls, paired))
        self._bias_centre = every_control.centre()
        if model.prior_weight > 0:
            odds = model.bias_mean_se**2 * _total(every_control.count / every_control.variance)
            self._bias_centre = (model.bias_mean + odds * self._bias_centre) / (1.0 + odds)
        self._prior_offset = (model.bias_mean - self._bias_centre) * (model.prior_weight > 0)
        self._study_centre = studies.centre()
        self._studies = studies.about(self._study_centre)
        self._controls = controls.about(self._bias_centre)
        self._paired = paired.about(self._bias_centre)
        self._partners = self._studies.take(partners)

        pairs = _total(paired.count * self._partners.count)
        census = Census(_total(studies.count), _total(every_control.count) - pairs, pairs)
        self._freedom = census.freedom(model)
        self._status = census.status(model)
        self._anchored = census.anchored(model)
        self._all = Rows(*map(_joined, self._studies, self._controls, self._paired))

    def posterior(self, strain: ArrayLike = 0.0, spare: int = 0) -> FamilyPosterior:
        """The posterior of γ from this family alone.

        The nodes also cover what it would become under a pull of `strain` (a χ²) from other
        evidence, or with `spare` fewer studies.
        """
        learnt = self._freedom > 0.5
        depth = DEPTH + np.divide(strain, 2)
        ruler, high = self._ruler(strain, spare)
        if self.model.bias_sd_known:
            u = high
            nodes = self._nodes(np.full(u.shape, self.model.bias_sd**2))
        else:
            # In the limit of a large spread, every node sits at the far end.
            u, nodes = self._scan(ruler, np.where(learnt, FIRST_NODE, high), high, depth)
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
            self.model,
            by_row(self._status)[:, 0],
            by_row(learnt)[:, 0],
            by_row(self._anchored & (learnt | self.model.bias_sd_known))[:, 0],
            kept._replace(log_weight=normalised(kept.log_weight)),
            Ruler(*map(by_row, ruler)),
            by_row(u[..., :1] + step * start),
            by_row(step),
        )

    def _ruler(self, strain: ArrayLike, spare: int) -> tuple[Ruler, Floats]:
        """The ruler, and a point on it beyond which the posterior is negligible."""
        y, variance, count = self._all
        size = _total(count)
        squared = _total(count / variance**2)
        base = np.sqrt(np.where(size > 0, ratio(size, squared), 1.0))
        ruler = Ruler(base, 2.0 / np.sqrt(size + 2.0))
        # Past every variance and every squared residual, the likelihood falls as a power of γ.
        widest = (variance * (count > 0)).max(axis=(1, 2), keepdims=True, initial=0.0)
        widest += 4.0 * (y**2).max(axis=(1, 2), keepdims=True, initial=0.0)
        if self.model.prior_weight > 0:
            offset = (self._prior_offset**2).max(axis=1, keepdims=True)
            widest += self.model.bias_mean_se**2 + 4.0 * offset
        fall = 2.0 * DEPTH / np.maximum(self._freedom - spare, 1.0)
        return ruler, (np.log1p(widest / base) + np.log1p(strain) + fall + 1.0) / ruler.rate

    def _scan(self, ruler: Ruler, low: Floats, high: Floats, depth: Floats) -> tuple[Floats, Nodes]:
        """Nodes `STEP` apart that cover the posterior, in time linear in the number of studies."""
        narrowing = True
        while True:
            needed = min(int((high - low).max() / STEP) + 2, MAX_NODES)
            final = needed <= FEW_NODES or not narrowing
            u = low + (high - low) * np.linspace(0.0, 1.0, needed if final else SCAN_NODES)
            nodes = self._nodes(ruler.variance(u))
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

    def _nodes(self, bias_variance: Floats) -> Nodes:
        observed, on_studies, *studies = _unpaired_sums(self._studies, bias_variance)
        control, on_controls, *controls = _unpaired_sums(self._controls, bias_variance)
        squares, logs, squared = map(np.add, studies, controls)
        direct = np.zeros(observed.shape)
        # The right-hand sides of the normal equations, for θ + δ and for μ.
        on_effect, on_mean = on_studies, on_studies + on_controls
        for part in blocks(self._paired.y.shape[-1], bias_variance.size):
            y, variance, count = self._paired.take(part)
            partner = self._partners.take(part)
            variance, count = variance.mT, count.mT
            rho, weight = kernel.paired_row(variance, partner.variance.mT, bias_variance)
            logs += count.mT @ np.log(weight)
            squared += count.mT @ kernel.weight(variance, bias_variance) ** 2
            weight *= count
            added = kernel.paired_information(rho, weight)
            for total, terms in zip((observed, control, direct), added, strict=True):
                total += terms.sum(axis=1, keepdims=True)
            shared = rho * added.direct
            on_effect = on_effect + partner.y @ shared - y @ added.direct
            on_mean += y @ added.control + partner.y @ added.observed
            squares += y**2 @ weight - 2.0 * (y * partner.y) @ added.direct + partner.y**2 @ shared

        control += self.model.prior_weight
        if 0 < self.model.prior_weight < np.inf:
            on_mean += self.model.prior_weight * self._prior_offset
            squares += self.model.prior_weight * self._prior_offset**2
        information = kernel.Information(observed, control, direct)
        precision = kernel.family_precision(information)
        mean_variance = ratio(1.0, observed + control)
        bias_mean = on_mean * mean_variance
        pull = on_effect - observed * bias_mean
        effect = pull * ratio(1.0, precision)
        residual = squares - on_mean * bias_mean - pull * effect
        slope = -observed * mean_variance
        return Nodes(
            log_posterior(squared, log_determinant(information, logs), residual),
            effect + (self._study_centre - self._bias_centre),
            precision,
            bias_mean + slope * effect + self._bias_centre,
            slope,
            mean_variance,
        )


def _unpaired_sums(rows: Rows, bias_variance: Floats) -> list[Floats]:
    """Σw, Σw·y, Σw·y², Σ log w and Σw² at each node."""
    by_replication = (*rows.y.shape[:2], bias_variance.shape[-1])
    shapes = [bias_variance.shape, by_replication, by_replication, *[bias_variance.shape] * 2]
    sums = [np.zeros(shape) for shape in shapes]
    for part in blocks(rows.y.shape[-1], bias_variance.size, 2**18):
        y, variance, count = rows.take(part)
        weight = kernel.weight(variance.mT, bias_variance)
        weighted = count * y
        sums[0] += count @ weight
        sums[1] += weighted @ weight
        sums[2] += (weighted * y) @ weight
        sums[3] += count @ np.log(weight)
        sums[4] += count @ np.square(weight, out=weight)
    return sums


def _joined(*parts: Floats) -> Floats:
    return np.concatenate(parts, axis=-1)


def _total(values: Floats) -> Floats:
    return values.sum(axis=-1, keepdims=True)


def _hull(marked: Bools) -> tuple[Ints, Ints]:
    """The first and last marked positions along the last axis."""
    last = marked.shape[-1] - 1 - marked[..., ::-1].argmax(axis=-1, keepdims=True)
    return marked.argmax(axis=-1, keepdims=True), last
