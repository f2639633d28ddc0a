"""Simulated surveys, shared by the benchmarks of non-response."""

import numpy as np
from scipy.special import expit

from estimators.nonresponse.models import Attempts, Poisson, Strata
from estimators.nonresponse.sample import ResponseSample


def two_types(delta):
    """The paper's Table 1: rate and share are both 0.5 − δ in half the strata, else 0.5 + δ."""
    return lambda rng, n: np.tile(0.5 + delta * (-1.0) ** np.arange(n), (2, 1))


def two_ranges(rng, n):
    """The paper's Table 2: uniform on (0.1, 0.6) in half the strata, else on (0.4, 0.9)."""
    return rng.uniform(0.1, 0.6, (2, n)) + 0.3 * (np.arange(n) % 2)


def skewed(rng, n):
    rate = rng.beta(2, 2, n)
    return rate, expit(-1.1 - 3 * rate + 0.5 * rng.normal(size=n))


def shuffled(population):
    """Independent draws, where `population` alternates its two kinds of unit."""
    return lambda rng, n: population(rng, 2 * n)[:, 2 * np.arange(n) + rng.integers(0, 2, n)]


# Each draws the response rates and the shares of n units.
POPULATIONS = {
    "two types": shuffled(two_types(0.3)),
    "two ranges": shuffled(two_ranges),
    "skewed": skewed,
    "rare (0.5%)": lambda rng, n: (rng.beta(2, 2, n), rng.beta(0.5, 99.5, n)),
    "missing at random": lambda rng, n: (rng.beta(2, 2, n), rng.beta(2, 5, n)),
}


def draw(rng, model, tries, rate, share, weight=None, truncated=False):
    """A survey of these units. For Poisson strata, the mean count is `tries` times the rate."""
    n, most = len(rate), 0
    if isinstance(model, Attempts):
        needed, most = rng.geometric(np.maximum(rate, 1e-12)), tries
        responded, tries = (needed <= tries).astype(int), np.minimum(needed, tries)
    elif isinstance(model, Poisson):
        responded, tries = rng.poisson(tries * rate), 1
    else:
        responded = rng.binomial(tries, rate)
    columns = tries, responded, rng.binomial(responded, share), 1, 1 if weight is None else weight
    kept = responded >= truncated
    rows = (np.broadcast_to(column, n)[kept].astype(float) for column in columns)
    return ResponseSample(model, *rows, max_attempts=most, truncated=truncated)


STRATA, POISSON, ATTEMPTS = Strata(), Poisson(), Attempts()
