"""Quadrature nodes for a family's two variances: γ², and the part (1 − ρ)·γ² that is one study's.

Figures at nodes have the axes (plans, own variances, spreads). If ρ is not learnt, each γ² has one
own variance, and the middle axis has length 1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.constants import CORRELATION_PRIOR
from estimators.design import BiasModel

# The nodes of γ² run from this share of the least variance to this multiple of the greatest.
LOWEST, HIGHEST = 1e-4, 1e9
# A derivative is a difference over this share of the least variance that it bears on.
NUDGE = 1e-5


class Nudged(NamedTuple):
    """Values of a variance, each also nudged upwards: `points` has the shape (2, ...)."""

    points: Floats
    # The distance to the assumed value, in nudges.
    lever: Floats

    @classmethod
    def of(cls, values: Floats, assumed: float, least_noise: float) -> "Nudged":
        nudge = NUDGE * (values + least_noise)
        return cls(np.array([values, values + nudge]), (assumed - values) / nudge)

    def expected(self, determinant: Floats) -> Floats:
        """Turn a log determinant at `points`, of shape (plans, 2, ...), into the deviance."""
        return determinant[:, 0] + self.lever * (determinant[:, 1] - determinant[:, 0])


class VarianceGrid(NamedTuple):
    """The nodes of both variances.

    Attributes
    ----------
    log_steps
        The logs of the quadrature weights of γ².
    own_prior
        The prior probability of each own variance, given γ².
    assumed
        Which node of γ² is the assumed one.
    """

    spreads: Nudged
    owns: Nudged
    log_steps: Floats
    own_prior: Floats
    assumed: int

    @classmethod
    def of(cls, model: BiasModel, noise: Floats, within: float, *, learns: bool) -> "VarianceGrid":
        """Return the grid for studies with these se², whose biases have this true correlation."""
        spread, least = model.bias_sd**2, noise.min()
        values, log_steps, assumed = np.array([spread]), np.zeros(1), 0
        if not model.bias_sd_known:
            doubt = model.bias_mean_se**2 if model.prior_weight > 0 else 0.0
            highest = HIGHEST * max(noise.max(), spread, doubt)
            values, log_steps, assumed = _quadrature(least, spread, highest)
        own, prior = (1.0 - within) * values[None], np.ones((1, 1))
        if learns:
            own = _quadrature(least / 10, (1.0 - within) * spread, values[-1])[0][:, None]
            prior = _own_prior(own[:, 0], values, model.bias_correlation or 0.0)
        return cls(
            spreads=Nudged.of(values[None], spread, least),
            owns=Nudged.of(own, (1.0 - within) * spread, least),
            log_steps=log_steps,
            own_prior=prior,
            assumed=assumed,
        )

    @property
    def values(self) -> Floats:
        """γ² at each node."""
        return self.spreads.points[0, 0]

    def posterior(self, log_density: Floats) -> Floats:
        """Return the nodes' probabilities, from a log density that lacks `own_prior`."""
        log_density = log_density + np.where(self.own_prior > 0, 0.0, -np.inf)
        joint = self.own_prior * np.exp(log_density - log_density.max(axis=(1, 2), keepdims=True))
        return joint / joint.sum(axis=(1, 2), keepdims=True)

    def correlations(self) -> Floats:
        """Return ρ at each node, where it is learnt."""
        own = self.owns.points[0]
        return np.maximum(1.0 - own / np.maximum(self.values, own[0]), 0.0)


def _quadrature(least_noise: float, assumed: float, highest: float) -> tuple[Floats, Floats, int]:
    """Return values of a variance, the logs of their weights, and which is the assumed one.

    They are closest around that one, where a posterior too narrow for them collapses.
    """
    lowest = LOWEST * least_noise
    centre = max(assumed, lowest)
    step, squeeze, span = 0.8, 0.87, 4.0
    ratios = centre / lowest, max(highest / centre, 1.0)
    below, above = np.ceil(np.log(ratios) / step + squeeze * span)
    index = np.arange(-below, above + 1)
    bend = np.tanh(index / span)
    nodes = centre * np.exp(step * (index - squeeze * span * bend))
    return nodes, np.log(nodes * (1.0 - squeeze * (1.0 - bend**2))), int(below)


def _own_prior(own: Floats, spreads: Floats, least_correlation: float) -> Floats:
    """Return the prior probability of each own variance's cell, given γ²: shape (own, spreads)."""
    spreads = np.maximum(spreads, own[0])
    edges = np.sqrt(own[:-1] * own[1:])[:, None] / spreads
    below = np.interp(np.sqrt(edges), *_unshared_distribution())
    # The last node that the correlation allows takes all that lies above it.
    below[own[1:, None] > (1.0 - least_correlation) * spreads] = 1.0
    return np.diff(below, axis=0, prepend=0.0, append=1.0)


@cache
def _unshared_distribution() -> tuple[Floats, Floats]:
    """Return values of √(1 − ρ), and the prior's distribution function at them."""
    a, b = CORRELATION_PRIOR
    roots = np.linspace(0.0, 1.0, 257)
    middles = (roots[1:] + roots[:-1]) / 2
    below = np.cumsum((1.0 - middles**2) ** (a - 1) * middles ** (2 * b - 1))
    return roots, np.append(0.0, below / below[-1])
