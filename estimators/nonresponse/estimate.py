"""The fitted population, and the interval for its share of yes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from estimators.arrays import Floats
from estimators.mixture import npmle
from estimators.mixture.entropy import regularise
from estimators.mixture.profile import mean_limits
from estimators.nonresponse.grid import Population, even_for, flat_for, tilted
from estimators.nonresponse.models import binomial_kernel
from estimators.nonresponse.sample import ResponseSample

# The reference counts for as much as this many units.
PENALTY = 2.0


@dataclass(frozen=True)
class Fit:
    """A population that explains the sample, and the part of each rate that the sample can see.

    Grouping similar rows moves the fit a little. `shift` moves its share back, so that among the
    units that responded it is the share observed.
    """

    population: Population
    visible: Floats
    shift: float = 0.0

    @property
    def share(self) -> float:
        return self.population.share + self.shift


def fit_population(sample: ResponseSample, floor: float) -> Fit:
    """Maximise the log-likelihood less 2·KL(population ‖ reference).

    The reference has the naive share, and response unrelated to the answer. So the estimate
    leaves the naive one only as far as the data ask, even where many populations fit equally.
    """
    least = 0.5 / float(sample.count @ sample.responded + 1.0)
    reference = tilted(flat_for(sample, floor), min(max(sample.naive, least), 1.0 - least))
    rows, population = sample.distinct, reference
    likelihood = _likelihood(rows, reference)
    for _ in range(3 if sample.truncated and np.ptp(rows.planned) > 0 else 1):
        visible = _visible(rows, population)
        seen = (reference.mass * visible[:, None]).ravel()
        penalty = min(PENALTY / sample.size, 1.0)
        weights = regularise(_seen(likelihood, visible), rows.frequency, seen / seen.sum(), penalty)
        population = _unseen_too(reference, weights, visible)
    if not sample.grouped:
        return Fit(population, visible)
    posterior = np.einsum("irs,rs->is", likelihood, population.mass)
    errors = rows.observed - posterior @ population.shares / posterior.sum(axis=1)
    return Fit(population, visible, float(rows.frequency @ (errors * (rows.responded > 0))))


def em_share(sample: ResponseSample, floor: float) -> float:
    """Return Greenshtein and Ritov's estimate: the share after 1,000 EM steps from the uniform.

    With weights, the units without response get the mean that the unweighted fit implies for them.
    """
    silent = sample.responded == 0
    if not (silent.any() and sample.weighted):
        return likeliest_share(sample, even_for(sample, floor), "em")
    plain = replace(sample, weight=np.ones(len(sample.weight)))
    share = em_share(plain, floor)
    imputed = (share - plain.frequency @ plain.observed) / (plain.frequency @ silent)
    return float(sample.frequency @ np.where(silent, np.clip(imputed, 0, 1), sample.observed))


def likeliest_share(sample: ResponseSample, grid: Population, method: str = "newton") -> float:
    """Return the share at the maximum of the likelihood that `npmle` reaches: one of many."""
    rows = sample.distinct
    visible = _visible(rows, grid)
    weights = npmle(_seen(_likelihood(rows, grid), visible), rows.frequency, method=method).weights
    return _unseen_too(grid, weights, visible).share


def share_interval(sample: ResponseSample, fit: Fit, level: float) -> tuple[float, float]:
    """Return the profile-likelihood interval for the share."""
    likelihood = _likelihood(sample.distinct, fit.population)
    lower, upper = limits(likelihood, sample.distinct.frequency, fit, sample.size, level)
    if not sample.grouped:
        return lower, upper
    # The shift brings in the noise of the observed shares.
    variance = sample.frequency @ ((sample.observed - sample.naive) ** 2 * (sample.responded > 0))
    margin = ndtri((1.0 + level) / 2) * np.sqrt(variance / sample.size)
    lower = min(lower + fit.shift, fit.share - margin)
    upper = max(upper + fit.shift, fit.share + margin)
    return max(lower, 0.0), min(upper, 1.0)


def limits(
    likelihood: Floats,
    frequency: Floats,
    fit: Fit,
    size: float,
    level: float,
    forecast: bool = False,
) -> tuple[float, float]:
    """Return the interval from `size` units. `likelihood` is outcomes × rates × shares."""
    rates, shares = fit.population.mass.shape
    return mean_limits(
        _seen(likelihood, fit.visible),
        frequency,
        np.tile(fit.population.shares, rates),
        np.repeat(fit.visible.max() / fit.visible, shares),
        ndtri((1.0 + level) / 2) ** 2 / (2.0 * size),
        forecast=forecast,
    )


def _likelihood(rows: ResponseSample, grid: Population) -> Floats:
    response = rows.model.log_kernel(rows.tries, rows.responded, grid.rates)
    answer = binomial_kernel(rows.responded, rows.yes, grid.shares)
    # Products of two such factors stay clear of subnormal numbers, which are slow.
    response, answer = (
        np.exp(np.maximum(kernel - kernel.max(axis=1, keepdims=True), -100.0))
        for kernel in (response, answer)
    )
    return response[:, :, None] * answer[:, None, :]


def _visible(rows: ResponseSample, population: Population) -> Floats:
    """Return the probability that a unit of each rate is in the table."""
    if not rows.truncated:
        return np.ones(len(population.rates))
    reach = rows.model.reach(rows.planned, population.rates)
    # Small strata go missing more often, so more were sampled than the table shows.
    sampled = rows.frequency / (reach @ population.mass.sum(axis=1))
    return sampled @ reach / sampled.sum()


def _seen(likelihood: Floats, visible: Floats) -> Floats:
    """Return the likelihood given that a unit is in the table, with each row's peak at 1."""
    matrix = (likelihood / visible[:, None]).reshape(len(likelihood), -1)
    matrix /= matrix.max(axis=1, keepdims=True)
    return matrix


def _unseen_too(grid: Population, weights: Floats, visible: Floats) -> Population:
    mass = weights.reshape(grid.mass.shape) / visible[:, None]
    return replace(grid, mass=mass / mass.sum())
