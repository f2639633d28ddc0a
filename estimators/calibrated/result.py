"""The one result of every method, and its assembly from a distribution of the effect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Protocol

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.calibrated.census import Status
from estimators.calibrated.effect import EffectPosterior
from estimators.calibrated.product import Product
from estimators.calibrated.questions.correlation import CorrelationSource
from estimators.distributions import normal_below, normal_quantile, student_quantile
from estimators.errors import InputError

# The normal scores at which a widened interval is traced, to find the probability of a tail.
_SCORES = np.r_[1e-9, np.arange(0.25, 5.01, 0.25)]


class Interval(NamedTuple):
    """The posterior median, half the central 68.27% interval, and the limits at the level.

    With nothing to estimate from, `se` is infinite and the rest are NaN.
    """

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


class FamilyFit(NamedTuple):
    """One family in the estimate. What its studies cannot reveal is NaN.

    Attributes
    ----------
    status
        Values of `Status`: how it was used, or why it was left out.
    bias_mean, bias_sd
        The posterior mean of μ and the posterior median of γ, given all the studies.
    mismatch_sd
        τ as used: the design's value, or more if benchmarks or a conflict raised it.
    estimate, se, lower, upper, p_value
        The effect from this family alone, before any mismatch.
    conflict_p
        Its least p-value against the experiments and against the other families.
    weight
        Its share of the answer. Under shared bias, a more biased family can have none.
    """

    status: Ints
    bias_mean: Floats
    bias_sd: Floats
    mismatch_sd: Floats
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    conflict_p: Floats
    weight: Floats


@dataclass(frozen=True)
class Calibrated:
    """The effect, as in `Interval`, and what lies behind it. Figures have the batch's shape.

    Attributes
    ----------
    p_value, p_above
        Twice the probability on the far side of zero, and the probability above the threshold.
    conflict_p
        The least of the families' `conflict_p`. Below 0.01 it is a conflict.
    taken_in
        How far the interval takes in the experiments' own, from 0 to 1. That moves the limits and
        the two probabilities, and neither `estimate` nor `se`.
    experiment_sd
        The spread among experiments as used.
    experiments_estimate, experiments_se, experiments_lower, experiments_upper
        The answer of the experiments alone.
    bias_correlation, correlation_source
        The value given or the posterior median, and a value of `CorrelationSource`.
    widening
        The factor, at least 1, that held-out controls put on the families' errors.
    """

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    p_above: Floats
    conflict_p: Floats
    taken_in: Floats
    experiment_sd: Floats
    experiments_estimate: Floats
    experiments_se: Floats
    experiments_lower: Floats
    experiments_upper: Floats
    bias_correlation: Floats
    correlation_source: Ints
    widening: Floats
    families: tuple[FamilyFit, ...]

    @classmethod
    def joined(cls, parts: Iterable["Calibrated"], shape: tuple[int, ...]) -> "Calibrated":
        """The results of consecutive blocks of data sets as one, in the shape of their batch."""
        parts = list(parts)
        names = [field.name for field in fields(cls) if field.name != "families"]
        overall = gathered(([getattr(part, name) for name in names] for part in parts), shape)
        by_family = zip(*(part.families for part in parts), strict=True)
        families = tuple(FamilyFit._make(gathered(family, shape)) for family in by_family)
        return cls(**dict(zip(names, overall, strict=True)), families=families)


class FamilyFindings(NamedTuple):
    """What a method found of each family, as in `FamilyFit`: arrays of shape (rows, families)."""

    status: Ints
    mean: Floats
    sd: Floats
    weight: Floats

    @classmethod
    def unknown(cls, rows: int, families: int) -> "FamilyFindings":
        """Arrays to fill in."""
        mean, sd = np.full((2, rows, families), np.nan)
        return cls(np.full(mean.shape, Status.NO_STUDY), mean, sd, np.zeros(mean.shape))


class Distribution(Protocol):
    """A posterior or a confidence distribution of the effect, one row a data set."""

    def quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Shape (rows, probabilities)."""

    def summary(self, *probabilities: float) -> list[Floats]:
        """The estimate, its SE, and the quantiles asked for."""

    def tail(self, theta: Floats) -> Floats:
        """The lesser of the probabilities on either side of each row's θ."""


class Inference:
    """What a distribution says of the effect, once it has taken in the experiments' interval.

    Each limit moves outwards to the experiments' own by the share `taken_in`, at every level.
    `distribution` is that of the effect, if it is not the product in `evidence`.
    """

    def __init__(
        self, evidence: EffectPosterior, level: float, distribution: Distribution | None = None
    ) -> None:
        if not 0.0 < level < 1.0:
            raise InputError(f"The level is {level:g}. It must lie between 0 and 1, as 0.95 does.")
        self._evidence, self._effect = evidence, distribution or evidence.product
        self._tails = (1.0 - level) / 2, (1.0 + level) / 2
        self._rows = np.flatnonzero(evidence.taken_in)
        estimate, se, *limits = self._effect.summary(*self._tails)
        lower, upper = self._widened(np.transpose(limits), self._tails).T
        nothing = [[np.nan], [np.inf], [np.nan], [np.nan]]
        self.interval = Interval(
            *np.where(evidence.informed, [estimate, se, lower, upper], nothing)
        )

    def result(
        self,
        biases: FamilyFindings,
        threshold: Floats,
        *,
        bias_correlation: Floats | float = 0.0,
        correlation_source: Ints | int = CorrelationSource.GIVEN,
        widening: Floats | float = 1.0,
    ) -> Calibrated:
        """Assemble the whole result. `threshold` has a value for each row."""
        experiments, interval = self._evidence.experiments, self.interval
        zeros = np.zeros(len(interval.se))
        tail = beyond = self._tail(zeros)
        if threshold.any():
            beyond = self._tail(threshold)
        held = np.isfinite(experiments.variance)
        estimate = np.where(held, experiments.estimate, np.nan)
        reach = student_quantile(self._tails[1], experiments.dof) * np.sqrt(experiments.variance)
        return Calibrated(
            estimate=interval.estimate,
            se=interval.se,
            lower=interval.lower,
            upper=interval.upper,
            p_value=2.0 * tail,
            p_above=np.where(interval.estimate > threshold, 1.0 - beyond, beyond),
            conflict_p=np.fmin.reduce(self._evidence.conflict.p_values, axis=1, initial=np.nan),
            taken_in=self._evidence.taken_in,
            experiment_sd=experiments.sd,
            experiments_estimate=estimate,
            experiments_se=np.sqrt(experiments.variance),
            experiments_lower=estimate - reach,
            experiments_upper=estimate + reach,
            bias_correlation=zeros + bias_correlation,
            correlation_source=zeros.astype(np.int64) + correlation_source,
            widening=zeros + widening,
            families=self._families(biases),
        )

    def _families(self, biases: FamilyFindings) -> tuple[FamilyFit, ...]:
        conflict = self._evidence.conflict
        own = conflict.own
        used = np.isfinite(own.variance)
        lower, upper, p_value = np.full((3, *used.T.shape), np.nan)
        if own.posteriors:
            lower[used.T], upper[used.T] = own.posteriors.quantiles(self._tails).T
            p_value[used.T] = 2.0 * own.posteriors.tail(np.zeros(used.sum()))
        by_family = FamilyFit(
            status=biases.status.T,
            bias_mean=biases.mean.T,
            bias_sd=biases.sd.T,
            mismatch_sd=np.sqrt(self._evidence.mismatch_variances).T,
            estimate=np.where(used, own.estimate, np.nan).T,
            se=np.sqrt(own.variance).T,
            lower=lower,
            upper=upper,
            p_value=p_value,
            conflict_p=conflict.p_values.T,
            weight=(biases.weight * used).T,
        )
        return tuple(map(FamilyFit._make, zip(*by_family, strict=True)))

    def _experiments_alone(self) -> Product:
        """The experiments' distribution in the rows that take it in."""
        return Product([self._evidence.experiments.source().take(self._rows)])

    def _widened(self, quantiles: Floats, probabilities: Sequence[float]) -> Floats:
        if rows := self._rows.tolist():
            gap = self._experiments_alone().quantiles(probabilities) - quantiles[rows]
            outward = np.where(np.less(probabilities, 0.5), np.minimum(gap, 0), np.maximum(gap, 0))
            quantiles[rows] += self._evidence.taken_in[rows, None] * outward
        return quantiles

    def _tail(self, theta: Floats) -> Floats:
        """The tail probability at which a limit of the interval would just reach θ."""
        tail = np.where(self._evidence.informed, self._effect.tail(theta), np.nan)
        if not (rows := self._rows).size:
            return tail
        scores = np.union1d(_SCORES, normal_quantile(self._tails[1]))
        scores = np.concatenate([-scores[::-1], scores])
        probabilities = normal_below(scores).tolist()
        limits = self._widened(self._effect.quantiles(probabilities), probabilities)
        reached = np.array([np.interp(theta[row], limits[row], scores) for row in rows])
        # Past the last score, the heavier of the two tails stands in.
        heavier = np.maximum(tail[rows], self._experiments_alone().tail(theta[rows]))
        traced = normal_below(-np.abs(reached))
        tail[rows] = np.where(np.abs(reached) < scores[-1], traced, np.minimum(traced, heavier))
        return tail


def gathered(parts: Iterable[Sequence[np.ndarray]], shape: tuple[int, ...]) -> list[np.ndarray]:
    """Join each figure over consecutive blocks, in the shape of the batch."""
    return [np.concatenate(figure).reshape(shape)[()] for figure in zip(*parts, strict=True)]
