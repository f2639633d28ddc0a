"""What controls alone say about a family's biases, under the default estimator's prior."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.calibrated.data import StudyRows, data_blocks
from estimators.calibrated.family.regression import FamilyRegression
from estimators.calibrated.family.spread import FamilyPosterior, spread_posterior
from estimators.calibrated.product import Product, Source
from estimators.calibrated.quadrature import blocks, normalised
from estimators.design import BiasModel
from estimators.distributions import normal_below

# The nodes also cover the posterior without a control that lies this χ² from the rest.
HELD_OUT_STRAIN = 30.0
# For this many controls, SciPy's speed repays the time that it takes to import.
MANY_CONTROLS = 100_000


class ControlsPosterior:
    """The posterior from controls of shape (..., k); an infinite SE leaves one out.

    Quantiles have the shape (..., probabilities), and are NaN with fewer than 2 controls.
    """

    def __init__(self, y: ArrayLike, se: ArrayLike) -> None:
        self._shape, data = data_blocks(y, se)
        self._blocks = [
            spread_posterior(FamilyRegression.of_controls(BiasModel(), block)) for block in data
        ]

    def sd_quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Of γ, the spread of the biases."""
        wanted = np.array(probabilities)
        return self._each(lambda part: part.sd_quantiles(wanted))

    def mean_quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Of μ, the mean bias."""
        return self._each(lambda part: bias_quantiles(part, probabilities))

    def prediction_quantiles(self, probabilities: Sequence[float], se: float = 0.0) -> Floats:
        """Of a new study's bias; with its `se`, of its estimate if there is no effect."""

        def quantiles(part: FamilyPosterior) -> Floats:
            return bias_quantiles(part, probabilities, part.bias_variances + se**2)

        return self._each(quantiles)

    def _each(self, quantiles: Callable[[FamilyPosterior], Floats]) -> Floats:
        parts = [np.where(part.learnt[:, None], quantiles(part), np.nan) for part in self._blocks]
        return np.concatenate(parts).reshape(*self._shape, -1)


def bias_quantiles(
    posterior: FamilyPosterior, probabilities: Sequence[float], extra_variance: Floats | float = 0.0
) -> Floats:
    """Quantiles of μ plus a normal error, from controls alone; NaN where μ cannot be learnt."""
    learnt = posterior.mean_learnt[:, None]
    variance = np.where(learnt, posterior.mean_variance + extra_variance, 1.0)
    source = Source(posterior.log_weight, posterior.bias_mean, np.maximum(variance, 1e-150))
    return np.where(learnt, Product([source]).quantiles(probabilities), np.nan)


def held_out_posterior(controls: StudyRows) -> FamilyPosterior:
    """The posterior from lone controls, on nodes that also serve with any one of them left out."""
    return spread_posterior(
        FamilyRegression.of_controls(BiasModel(), controls), HELD_OUT_STRAIN, spare=1
    )


def held_out(posterior: FamilyPosterior, y: Floats, variance: Floats) -> Source:
    """Answer each control as a study of the effect, calibrated by the others.

    Dividing the posterior by a control's own predictive density removes it, so all of them take
    one fit. `y` and `variance` have shape (rows, controls), and the result (rows, controls, nodes).
    """
    total = variance[..., None] + posterior.bias_variances[:, None]
    residual_variance = np.maximum(total - posterior.mean_variance[:, None], 1e-15 * total)
    residual = y[..., None] - posterior.bias_mean[:, None]
    # Leaving a control out stretches its residual, and its variance, by this factor.
    stretch = total / residual_variance
    removed = (residual**2 / residual_variance + np.log(total * stretch)) / 2
    log_weight = normalised(posterior.log_weight[:, None] + removed)
    return Source(log_weight, residual * stretch, total * stretch)


def held_out_p_values(y: ArrayLike, se: ArrayLike) -> Floats:
    """The p-value that `calibrate` gives each control as a study, calibrated by the others.

    NaN for an absent control, and with fewer than 3. Values under 1e-6 are rough.
    """
    probability = normal_below
    if np.size(y) > MANY_CONTROLS:
        from scipy.special import ndtr

        probability = ndtr

    shape, data = data_blocks(y, se)
    results = []
    for block in data:
        posterior = held_out_posterior(block)
        estimates, variance, count = (part[:, 0] for part in block.one_by_one())
        p_values = np.empty(estimates.shape)
        for part in blocks(estimates.shape[-1], np.size(posterior.log_weight)):
            answer = held_out(posterior, estimates[:, part], variance[:, part])
            z = answer.mean / np.sqrt(answer.variance)
            below = np.vecdot(np.exp(answer.log_weight), probability(z))
            p_values[:, part] = 2.0 * np.clip(np.minimum(below, 1.0 - below), 0.0, None)
        enough = (count > 0) & (count.sum(axis=1, keepdims=True) > 2)
        results.append(np.where(enough, p_values, np.nan))
    return np.concatenate(results).reshape(*shape, -1)
