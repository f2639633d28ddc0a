"""One family of studies: what it says about the effect at given spreads, and how likely they are.

Given γ and the correlation, the controls estimate the family's mean bias μ. The studies of the
effect share one more bias on top of μ, and are a weighted regression on the effect and on that
sum, with the rows of the kernel. Every coefficient integrates out exactly.

Results have the axes (sets, replications, studies). Figures at nodes have the axes
(sets, replications, correlations, spreads), and length 1 along any on which they do not depend.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated.census import Census
from estimators.calibrated.data import StudyRows
from estimators.calibrated.family.sums import (
    RepeatedControls,
    WeightedSums,
    independent_sums,
    paired_sums,
    repeated_sums,
)
from estimators.calibrated.product import SILENT
from estimators.calibrated.quadrature import blocks
from estimators.design import BiasModel


class Nodes(NamedTuple):
    """What a family says at each node, with the mean bias integrated out.

    Attributes
    ----------
    log_weight
        The log density of γ², up to a constant.
    effect, variance
        Its estimate of the effect, and the variance of that estimate before any mismatch.
    bias_mean, mean_variance
        The estimate of μ, and minus its covariance with `effect`: its variance, without pairs.
    exposure
        The share of the question's common bias that remains in `effect`: 1 without pairs.
    insight, pull
        The precision that the pairs have on that common bias, and their estimate of it times that
        precision: 0 without pairs.
    """

    log_weight: Floats
    effect: Floats
    variance: Floats
    bias_mean: Floats
    mean_variance: Floats
    exposure: Floats | float
    insight: Floats | float
    pull: Floats | float


class _Question(NamedTuple):
    """The effect's own studies, as a regression on the effect and on their common bias m.

    Given m, the effect is `level` − `slope`·m with precision `weight`. The pairs put m at
    `paired_mean`, with precision `paired_weight`. `deviance` is minus twice the log-likelihood.
    """

    level: Floats
    weight: Floats
    deviance: Floats
    slope: Floats | float = 1.0
    paired_mean: Floats | float = 0.0
    paired_weight: Floats | float = 0.0


class FamilyRegression:
    """A family's data.

    `studies` are the effect's observational studies, and `controls` are questions of their own.
    `paired` controls come with their `partners`, which index `studies`.
    """

    def __init__(
        self,
        model: BiasModel,
        studies: StudyRows,
        controls: StudyRows,
        paired: StudyRows,
        partners: Ints,
        repeated: Sequence[RepeatedControls] = (),
    ) -> None:
        self.model = model
        self.shape = studies.y.shape[:2]
        self._given = controls, repeated
        # Centring keeps the sums of squares from cancelling.
        every_control = StudyRows.joined(controls, paired, *(group.rows for group in repeated))
        centre = every_control.centre()
        if model.prior_weight > 0:
            odds = model.bias_mean_se**2 * _total(every_control.count / every_control.variance)
            centre = (model.bias_mean + odds * centre) / (1.0 + odds)
        self._bias_centre, self._study_centre = centre, studies.centre()
        self._prior_offset = (model.bias_mean - centre) * (model.prior_weight > 0)
        self._studies = studies.about(self._study_centre)
        if not len(partners):
            self._studies = self._studies.thinned()
        every_control = every_control.about(centre)
        lone = controls.y.shape[-1]
        self._controls = every_control.take(slice(lone)).thinned()
        self._paired = every_control.take(slice(lone, lone + len(partners)))
        self._partners = self._studies.take(partners)
        self._repeated = [group._replace(rows=group.rows.about(centre)) for group in repeated]
        self._not_lone = StudyRows.joined(self._studies, every_control.take(slice(lone, None)))
        self._all = StudyRows.joined(self._not_lone, self._controls)

        self.census, self.question_census = self._count()

    @classmethod
    def of_controls(
        cls, model: BiasModel, controls: StudyRows, repeated: Sequence[RepeatedControls] = ()
    ) -> "FamilyRegression":
        none = controls.take(slice(0))
        return cls(model, none, controls, none, np.zeros(0, int), repeated)

    def controls_alone(self) -> "FamilyRegression":
        """The family without the effect's studies and their paired controls."""
        return FamilyRegression.of_controls(self.model, *self._given)

    @property
    def repeats(self) -> Floats:
        """How many studies ask a question that another study of this family has asked."""
        rows = self.census.studies + self.census.unpaired_controls
        questions = self.question_census.studies + self.question_census.unpaired_controls
        return rows - questions

    def size_and_base(self) -> tuple[Floats, Floats]:
        """The number of studies n, and a base at which n/(base + γ²)² bounds γ²'s information."""
        size, squared = _total(self._all.count), _total(self._all.count / self._all.variance**2)
        for rows, common in self._repeated:
            weight = (rows.count / rows.variance).reshape(*common.shape, -1).sum(axis=-1)
            squared += _total(weight**2)
        return size, np.sqrt(np.where(size > 0, ratio(size, squared), 1.0))

    def widest_variance(self) -> Floats:
        """Past every variance and squared residual: there the likelihood falls as a power of γ."""
        y, variance, count = self._all
        widest = (variance * (count > 0)).max(axis=(1, 2), keepdims=True, initial=0.0)
        widest += 4.0 * (y**2).max(axis=(1, 2), keepdims=True, initial=0.0)
        for group in self._repeated:
            widest += group.common.max(axis=-1, keepdims=True)
        if self.model.prior_weight > 0:
            offset = (self._prior_offset**2).max(axis=1, keepdims=True)
            widest += self.model.bias_mean_se**2 + 4.0 * offset
        return widest

    def visible_variance(self) -> float:
        """A guess at the greatest γ² of any data set, from residuals that exceed their noise."""
        y, variance, count = self._all
        excess = ratio(np.vecdot(np.maximum(y**2 - variance, 0.0), count), count.sum(axis=-1))
        return float(excess.max(initial=self.model.bias_sd**2))

    def nodes(self, bias_variance: Floats, correlations: Floats) -> Nodes:
        """The family at values of γ², of shape (sets, 1, spreads), and of its own correlation."""
        spread = bias_variance[:, :, None]
        common = correlations[:, None] * spread
        own = (1.0 - correlations[:, None]) * spread
        lone, squared_weights = independent_sums(self._controls, spread, squared=True)
        weight, mean, deviance = self._mean_bias(lone, own, common)
        deviance -= _log(squared_weights + self._squared_weights(spread))
        question = self._question(own)
        deviance = np.add(question.deviance, deviance, out=question.deviance)

        # Before the pairs are heard, the question's common bias is `mean`, with this variance.
        mean_variance = _inverse(weight)
        doubt = mean_variance + common
        bias = bias_mean = mean
        left: Floats | float = 1.0
        insight: Floats | float = 0.0
        pull: Floats | float = 0.0
        if self._paired.y.shape[-1]:
            paired = question.paired_weight
            insight = 1.0 / (_inverse(paired) + doubt) * (paired > 0)
            gap = question.paired_mean - mean
            pull = insight * gap
            left = np.where(paired > 0, ratio(insight, paired), 1.0)
            deviance += pull * gap - _log(left)
            bias, bias_mean = mean + doubt * pull, mean + mean_variance * pull
            doubt, mean_variance = doubt * left, mean_variance * left

        shift = (self._study_centre - self._bias_centre)[..., None]
        variance = _inverse(question.weight) + question.slope**2 * doubt
        return Nodes(
            log_weight=np.multiply(deviance, -0.5, out=deviance),
            effect=np.add(question.level, shift - question.slope * bias, out=question.level),
            variance=np.minimum(variance, SILENT),
            bias_mean=bias_mean + self._bias_centre[..., None],
            mean_variance=question.slope * mean_variance,
            exposure=question.slope * left,
            insight=insight,
            pull=pull,
        )

    def _count(self) -> tuple[Census, Census]:
        """The census of the studies, and that of the questions which they ask."""
        studies = _total(self._studies.count)
        # Rounded, since a difference of fractional counts must not pass for one more study.
        controls = np.round(_total(self._all.count) - studies, 6)
        pairs = _total(self._paired.count * self._partners.count)
        census = Census(studies, controls - pairs, pairs)

        own_controls = _total(self._paired.count)
        questions = controls - own_controls
        for rows, common in self._repeated:
            copies = rows.count.reshape(*common.shape, -1).sum(axis=-1)
            questions -= _total(np.maximum(copies - 1.0, 0.0))
        # A paired control whose study is absent still asks the effect's question.
        questions += (own_controls > 0) & (studies == 0)
        return census, census._replace(pairs=own_controls * (studies > 0)).by_question(questions)

    def _mean_bias(self, sums: WeightedSums, own: Floats, common: Floats) -> tuple[Floats, ...]:
        """What the controls and the prior say of μ: its precision, its estimate, their deviance."""
        for group in self._repeated:
            sums = WeightedSums(*map(np.add, sums, repeated_sums(group, own, common)))
        weight, pull, squares, logs = sums
        prior = self.model.prior_weight
        weight = weight + prior
        if 0 < prior < np.inf:
            offset = self._prior_offset[..., None]
            pull = pull + prior * offset
            squares = squares + prior * offset**2
        mean = pull * ratio(1.0, weight)
        return weight, mean, squares - pull * mean + (_log(weight) - logs)

    def _question(self, own: Floats) -> _Question:
        """Reduce the effect's studies and pairs, given the variance of their own biases."""
        observed, on_effect, squares, logs = independent_sums(self._studies, own)[0]
        if not self._paired.y.shape[-1]:
            level = on_effect * ratio(1.0, observed)
            squares -= np.multiply(on_effect, level, out=on_effect)
            squares += _log(observed) - logs
            return _Question(level, observed, squares)

        terms, data = paired_sums(self._paired, self._partners, own)
        moved, control, direct, paired_logs = terms

        # The normal equations, with the effect eliminated first.
        observed = np.maximum(observed + moved, 0.0)
        on_bias = on_effect + data[1]
        on_effect = on_effect + data[0]
        weight = observed + direct
        slope = np.where(weight > 0, ratio(observed, weight), 1.0)
        level = on_effect * ratio(1.0, weight)
        paired_weight = control + slope * direct
        on_bias -= observed * level
        paired_mean = on_bias * ratio(1.0, paired_weight)
        residual = squares + data[2] - on_effect * level - on_bias * paired_mean
        deviance = residual + (_log(weight) - logs - paired_logs)
        return _Question(level, weight, deviance, slope, paired_mean, paired_weight)

    def _squared_weights(self, spread: Floats) -> Floats:
        """Σ (se² + γ²)⁻² but for the lone controls. The root of the whole sum is γ²'s prior."""
        total = np.zeros(spread.shape)
        for part in blocks(self._not_lone.y.shape[-1], spread.size, 2**18):
            _, variance, count = self._not_lone.take(part)
            weight = kernel.weight(variance.mT, spread[:, 0])
            total[:, 0] += count @ np.square(weight, out=weight)
        return total


def _inverse(weight: Floats | float) -> Floats:
    """The variance that goes with a precision: `SILENT` for none."""
    return 1.0 / np.maximum(weight, 1.0 / SILENT)


def _log(factor: Floats) -> Floats:
    # A coefficient that is known, or that no row touches, contributes no factor.
    return np.log(np.where((factor > 0) & (factor < np.inf), factor, 1.0))


def _total(values: Floats) -> Floats:
    return values.sum(axis=-1, keepdims=True)
