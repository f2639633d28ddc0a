"""The grid of response rates by shares of yes, and a distribution on it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from estimators.arrays import Floats
from estimators.crossing import bisect
from estimators.nonresponse.models import Attempts, Poisson, Strata
from estimators.nonresponse.sample import ResponseSample

POINTS = 41
EVEN_POINTS = 40
# Above this many people, a stratum's noise is finer than the grid.
LARGE_STRATUM = 150
# a + b of an assumed beta distribution: around a mean of 0.5, a standard deviation of 0.22.
CONCENTRATION = 4.0


@dataclass(frozen=True)
class Population:
    """`mass`, as rates by shares, is the fraction of units with that rate and that share."""

    rates: Floats
    shares: Floats
    mass: Floats

    @property
    def share(self) -> float:
        return float(self.mass.sum(axis=0) @ self.shares)

    @property
    def rate(self) -> float:
        return float(self.mass.sum(axis=1) @ self.rates)

    def lumps(self, bins: int) -> tuple[Floats, Floats, Floats]:
        """Return the mean rate, mean share and mass in each cell of an even grid, for plots."""
        rate, share = (axis.ravel() for axis in np.meshgrid(self.rates, self.shares, indexing="ij"))
        cell = np.round(bins * rate / rate.max()) * (bins + 1) + np.round(bins * share)
        mass, by_rate, by_share = (
            np.bincount(cell.astype(int), self.mass.ravel() * values) for values in (1, rate, share)
        )
        kept = mass > 1e-4
        return by_rate[kept] / mass[kept], by_share[kept] / mass[kept], mass[kept].astype(float)

    def density(self) -> tuple[Floats, Floats]:
        """Return the edges of the rates' cells, and the mass per unit of rate: shares × rates."""
        limits = edges(self.rates)
        return limits, self.mass.T / np.diff(limits)


def arcsine_axis() -> Floats:
    """Return points from 0 to 1 that crowd towards the ends, to resolve rare answers."""
    return np.sin(np.linspace(0.0, np.pi / 2, POINTS)) ** 2


def edges(axis: Floats) -> Floats:
    """Return the limits of each point's cell."""
    return np.r_[axis[0], (axis[1:] + axis[:-1]) / 2, axis[-1]]


def flat(model: Strata, floor: float) -> Population:
    """Return the uniform distribution on the usual grid, for rates that are probabilities."""
    return _uniform(floor + (1.0 - floor) * arcsine_axis(), _share_axis(model))


def flat_for(sample: ResponseSample, floor: float) -> Population:
    """Return the uniform distribution on a grid that is fine wherever this sample needs it."""
    rows, shares = sample.distinct, _share_axis(sample.model)
    if (large := rows.responded > (0 if sample.grouped else LARGE_STRATUM)).any():
        shares = _refined(shares, rows.observed[large], rows.frequency[large], POINTS)
    if isinstance(sample.model, Poisson):
        # Even in the square root near 0, and in the logarithm for large counts.
        low, high = np.arcsinh(np.sqrt(_poisson_range(sample, floor)))
        rates = np.sinh(np.linspace(low, high, POINTS)) ** 2
        return _uniform(rates, shares, np.log1p(rates))
    rates = flat(sample.model, floor).rates
    if (large := rows.tries > LARGE_STRATUM).any():
        seen = np.maximum(rows.responded / rows.tries, floor)
        rates = _refined(rates, seen[large], rows.frequency[large], POINTS // 4)
    return _uniform(rates, shares)


def even_for(sample: ResponseSample, floor: float) -> Population:
    """Return the evenly spaced grid on which EM starts."""
    middles = (np.arange(EVEN_POINTS) + 0.5) / EVEN_POINTS
    low, high = _poisson_range(sample, floor) if isinstance(sample.model, Poisson) else (floor, 1)
    mass = np.full((EVEN_POINTS, EVEN_POINTS), EVEN_POINTS**-2.0)
    return Population(low + (high - low) * middles, middles, mass)


def tilted(uniform: Population, share: float) -> Population:
    """Return the exponential tilt of `uniform` that has this share."""
    cells = uniform.mass.sum(axis=0)

    def tilt(x: float) -> Floats:
        slope = np.sinh(x)
        return np.exp(slope * uniform.shares - max(slope, 0.0))

    def is_above(x: float) -> bool:
        return (cells * tilt(x)) @ (uniform.shares - share) > 0

    found = tilt(bisect(is_above, -20.0, 20.0, relative=0.0, absolute=1e-10).after)
    return Population(uniform.rates, uniform.shares, uniform.mass * found / (cells @ found))


def assumed(model: Strata, rate: float, share: float, floor: float) -> Population:
    """Return independent beta distributions with these means, the rates' starting at `floor`."""
    rates, by_rate = _beta((rate - floor) / (1.0 - floor))
    shares, by_share = _beta(share)
    if isinstance(model, Attempts):
        shares, by_share = _share_axis(model), np.array([1.0 - share, share])
    return Population(floor + (1.0 - floor) * rates, shares, np.outer(by_rate, by_share))


def of_groups(sizes: Floats, rates: Floats, shares: Floats) -> Population:
    return Population(rates, shares, np.diag(sizes / sizes.sum()))


def _beta(mean: float) -> tuple[Floats, Floats]:
    """Return the mean and the mass of each cell of a beta distribution."""
    if not 1e-9 < mean < 1.0 - 1e-9:
        return np.array([mean]), np.ones(1)
    a, b, limits = CONCENTRATION * mean, CONCENTRATION * (1.0 - mean), edges(arcsine_axis())
    mass, moment = np.diff(betainc([[a], [a + 1.0]], b, limits))
    kept = mass > 1e-12
    return np.minimum(mean * moment[kept] / mass[kept], 1.0), mass[kept]


def _share_axis(model: Strata) -> Floats:
    # One answer is linear in the share, so those sure to say no or yes span every population.
    return np.array([0.0, 1.0]) if isinstance(model, Attempts) else arcsine_axis()


def _poisson_range(sample: ResponseSample, floor: float) -> tuple[float, float]:
    """For counts, the floor is on the probability that a stratum has any respondent."""
    least = float(-np.log1p(-floor))
    return least, max(float(sample.responded.max()), least) + 1.0


def _refined(axis: Floats, seen: Floats, frequency: Floats, points: int) -> Floats:
    levels = np.linspace(0.0, 1.0, points)
    added = np.quantile(seen, levels, weights=frequency, method="inverted_cdf")
    finer = np.union1d(axis, added)
    return finer[np.r_[True, np.diff(finer) > 1e-11]]


def _uniform(rates: Floats, shares: Floats, scale: Floats | None = None) -> Population:
    mass = np.outer(np.diff(edges(rates if scale is None else scale)), np.diff(edges(shares)))
    return Population(rates, shares, mass / mass.sum())
