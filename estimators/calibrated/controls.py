"""What controls alone say about a family's biases, under the default estimator's prior."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.calibrated.family import Family, Rows
from estimators.calibrated.posterior import data_blocks
from estimators.calibrated.product import Product, Source
from estimators.calibrated.quadrature import blocks, normalised
from estimators.calibrated.spread import FamilyPosterior, spread_posterior
from estimators.design import BiasModel

# The nodes also cover the posterior without a control that lies this χ² from the rest.
HELD_OUT_STRAIN = 30.0


def _family(controls: Rows) -> Family:
    none = controls.take(slice(0))
    return Family(BiasModel(), none, controls, none, np.zeros(0, int))


class ControlsPosterior:
    """The posterior from controls of shape (..., k); an infinite SE leaves one out.

    Quantiles have the shape (..., probabilities), and are NaN with fewer than 2 controls.
    """

    def __init__(self, y: ArrayLike, se: ArrayLike) -> None:
        self._shape, data = data_blocks(y, se)
        self._blocks = [spread_posterior(_family(block)) for block in data]

    def sd_quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Of γ, the spread of the biases."""
        wanted = np.array(probabilities)
        return self._each(lambda part: part.sd_quantiles(np.exp(part.nodes.log_weight), wanted))

    def mean_quantiles(self, probabilities: Sequence[float]) -> Floats:
        """Of μ, the mean bias."""
        return self._each(lambda part: Product([_bias(part, 0.0)]).quantiles(probabilities))

    def prediction_quantiles(self, probabilities: Sequence[float], se: float = 0.0) -> Floats:
        """Of a new study's bias; with its `se`, of its estimate if there is no effect."""

        def quantiles(part: FamilyPosterior) -> Floats:
            return Product([_bias(part, part.bias_variances() + se**2)]).quantiles(probabilities)

        return self._each(quantiles)

    def _each(self, quantiles: Callable[[FamilyPosterior], Floats]) -> Floats:
        parts = [np.where(part.learnt[:, None], quantiles(part), np.nan) for part in self._blocks]
        return np.concatenate(parts).reshape(*self._shape, -1)


def _bias(posterior: FamilyPosterior, extra_variance: Floats | float) -> Source:
    nodes = posterior.nodes
    variance = np.where(posterior.learnt[:, None], nodes.bias_mean_variance + extra_variance, 1.0)
    return Source(nodes.log_weight, nodes.intercept, variance)


def held_out_p_values(y: ArrayLike, se: ArrayLike) -> Floats:
    """The p-value that `calibrate` gives each control as a study, calibrated by the others.

    Dividing the posterior by a control's own predictive density removes it, so all of them take
    one fit. NaN for an absent control, and with fewer than 3. Values under 1e-6 are rough.
    """
    from scipy.special import ndtr

    shape, data = data_blocks(y, se)
    results = []
    for block in data:
        posterior = spread_posterior(_family(block), HELD_OUT_STRAIN, spare=1)
        estimates, variance, count = (
            np.broadcast_to(part, block.y.shape).reshape(len(posterior.learnt), -1, 1)
            for part in block
        )
        log_weight, _, _, mean, _, mean_variance = (part[:, None] for part in posterior.nodes)
        spread = posterior.bias_variances()[:, None]
        p_values = np.empty(estimates.shape[:2])
        for part in blocks(p_values.shape[1], spread.size):
            total = variance[:, part] + spread
            # The residual's variance; the others predict this control with total²/that.
            residual_variance = np.maximum(total - mean_variance, 1e-15 * total)
            z = (estimates[:, part] - mean) / np.sqrt(residual_variance)
            removed = log_weight + z**2 / 2 + np.log(total / np.sqrt(residual_variance))
            below = np.vecdot(np.exp(normalised(removed)), ndtr(z))
            p_values[:, part] = 2.0 * np.clip(np.minimum(below, 1.0 - below), 0.0, None)
        enough = (count > 0) & (count.sum(axis=1, keepdims=True) > 2)
        results.append(np.where(enough[..., 0], p_values, np.nan))
    return np.concatenate(results).reshape(*shape, -1)
