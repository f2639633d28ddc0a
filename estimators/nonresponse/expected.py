"""The data that a population is expected to give: for checking a fit, and for forecasts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from estimators.arrays import Floats
from estimators.nonresponse.estimate import Fit, limits
from estimators.nonresponse.grid import Population, flat
from estimators.nonresponse.models import Patterns, Strata, outcomes
from estimators.nonresponse.sample import ResponseSample

# Strata with more respondents than this say next to nothing about those with none.
MOST_RESPONDENTS = 8
ENDLESS = 1e10
LEAST_EXPECTED = 5.0
MOST_SIZES = 200
# With more outcomes, certifying a fit takes most of a forecast's time and changes nothing in it.
MANY_OUTCOMES = 60


@dataclass(frozen=True)
class FitCheck:
    """Observed and fitted fractions of units by response pattern, and Pearson's test of the fit.

    The test is over patterns by answers. It takes no degrees of freedom for the fit, so it errs
    towards passing. `p_value` is None where too few units are expected to test anything.
    """

    observed: Floats
    fitted: Floats
    p_value: float | None


def check_fit(sample: ResponseSample, population: Population) -> FitCheck:
    sizes, group = np.unique(sample.planned, return_inverse=True)
    if len(sizes) > MOST_SIZES:
        group = np.unique(np.round(20 * np.log(sample.planned)), return_inverse=True)[1]
        sizes = np.round(np.bincount(group, sample.planned) / np.bincount(group))
    joint: Floats = np.zeros(1)
    for size, frequency in zip(sizes, np.bincount(group, sample.frequency), strict=True):
        answers, probability = sample.model.patterns(size, population.rates, MOST_RESPONDENTS)
        part = probability @ population.mass
        part[0] *= not sample.truncated
        joint = joint + frequency * part / part.sum()
    pattern, by_share = outcomes(answers, population.shares)
    fitted = np.vecdot(joint[pattern], by_share)

    own = sample.model.pattern_of(sample.tries, sample.responded, MOST_RESPONDENTS).astype(int)
    # A pattern that keeps one answer of many splits its units by their share of yes.
    yes = np.where(answers[own] < sample.responded, sample.observed, sample.yes)
    cell, part = np.searchsorted(pattern, own) + yes.astype(int), sample.frequency * (yes % 1)
    observed = np.bincount(cell, sample.frequency - part, len(pattern) + 1)[:-1]
    observed += np.bincount(cell + 1, part, len(pattern) + 1)[:-1]

    # Rare cells are pooled, and then held to the least expectation that χ² can be trusted with.
    cells = np.where(fitted * sample.size >= LEAST_EXPECTED, np.arange(len(fitted)) + 1, 0)
    seen, expected = (sample.size * np.bincount(cells, values) for values in (observed, fitted))
    statistic = ((seen - expected) ** 2 / np.maximum(expected, LEAST_EXPECTED)).sum()
    freedom = np.count_nonzero(expected > 1e-9) - 1
    p_value = float(chdtrc(freedom, statistic)) if freedom > 0 else None
    starts = np.unique(pattern, return_index=True)[1]
    return FitCheck(np.add.reduceat(observed, starts), np.add.reduceat(fitted, starts), p_value)


def lasting_width(sample: ResponseSample, fit: Fit, level: float) -> float:
    """Return the interval's width with endless units: what the design cannot identify."""
    size, population = sample.planned.max(), fit.population
    patterns = sample.model.patterns(size, population.rates, MOST_RESPONDENTS)
    table = _table(patterns, population.shares)
    if sample.truncated:
        table = table[1:]
        fit = Fit(population, table.sum(axis=0)[:, 0])
    return _width(table, np.tensordot(table, population.mass), fit, ENDLESS, level)


def expected_width(
    model: Strata, tries: int, units: float, population: Population, floor: float, level: float
) -> float:
    """Return the interval's width if every outcome came up as often as it is expected to."""
    grid = flat(model, floor)
    most = min(tries, MOST_RESPONDENTS) if units >= ENDLESS else tries
    table, truth = (
        _table(model.patterns(tries, points.rates, most), points.shares)
        for points in (grid, population)
    )
    frequency = np.tensordot(truth, population.mass)
    return _width(table, frequency, Fit(grid, np.ones(len(grid.rates))), units, level)


def _table(patterns: Patterns, shares: Floats) -> Floats:
    """Return the probability of each outcome, as outcomes by rates by shares."""
    pattern, by_share = outcomes(patterns.answers, shares)
    return patterns.probability[pattern, :, None] * by_share[:, None, :]


def _width(table: Floats, frequency: Floats, fit: Fit, units: float, level: float) -> float:
    kept = (frequency * units > 1e-4) & table.any(axis=(1, 2))
    if not kept.any():
        return 1.0
    shares = frequency[kept] / frequency[kept].sum()
    forecast = len(shares) > MANY_OUTCOMES
    lower, upper = limits(table[kept], shares, fit, units, level, forecast)
    return upper - lower
