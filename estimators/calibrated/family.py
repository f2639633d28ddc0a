"""One family of studies: what it says about the effect at a spread, and how likely that is.

Given γ, the family is a weighted regression on (θ + δ, μ), with the rows of the kernel. Both
coefficients integrate out exactly, which leaves one dimension, γ, to quadrature.

Arrays have the axes (sets, replications, studies or nodes). Replications of a set share its
standard errors and its nodes, so that their sums are matrix products.
"""

from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated.census import Census
from estimators.calibrated.quadrature import blocks
from estimators.design import BiasModel

# The variance that stands for an absent study. Its paired control is then an ordinary one.
ABSENT = 1e150


class Rows(NamedTuple):
    """Studies of one kind. An absent one has count 0 and the variance `ABSENT`."""

    y: Floats
    variance: Floats
    count: Floats  # type: ignore[assignment]

    def take(self, columns: Ints | slice) -> "Rows":
        return Rows(*(part[..., columns] for part in self))

    def centre(self) -> Floats:
        weights = self.count / self.variance
        return np.vecdot(self.y, ratio(weights, weights.sum(axis=-1, keepdims=True)))[..., None]

    def about(self, centre: Floats) -> "Rows":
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
        self.census = Census(_total(studies.count), _total(every_control.count) - pairs, pairs)
        self._all = Rows(*map(_joined, self._studies, self._controls, self._paired))

    def size_and_base(self) -> tuple[Floats, Floats]:
        """The number of studies n, and a variance for which Σ (se² + γ²)⁻² ≤ n/(base + γ²)²."""
        size, squared = _total(self._all.count), _total(self._all.count / self._all.variance**2)
        return size, np.sqrt(np.where(size > 0, ratio(size, squared), 1.0))

    def widest_variance(self) -> Floats:
        """Past every variance and squared residual: there the likelihood falls as a power of γ."""
        y, variance, count = self._all
        widest = (variance * (count > 0)).max(axis=(1, 2), keepdims=True, initial=0.0)
        widest += 4.0 * (y**2).max(axis=(1, 2), keepdims=True, initial=0.0)
        if self.model.prior_weight > 0:
            offset = (self._prior_offset**2).max(axis=1, keepdims=True)
            widest += self.model.bias_mean_se**2 + 4.0 * offset
        return widest

    def nodes(self, bias_variance: Floats) -> Nodes:
        """The family at these values of γ², of shape (sets, 1, nodes)."""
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
