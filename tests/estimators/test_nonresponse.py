from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog

from benchmarks.nonresponse import SETTINGS, simulate
from benchmarks.populations import (
    ATTEMPTS,
    POISSON,
    POPULATIONS,
    STRATA,
    draw,
    skewed,
    two_ranges,
    two_types,
)
from estimators.nonresponse.estimate import em_share
from estimators.nonresponse.expected import ENDLESS, expected_width
from estimators.nonresponse.grid import arcsine_axis, of_groups
from estimators.nonresponse.shares import estimate_shares


def share_of(sample, **options):
    return estimate_shares({"yes": sample}, **options)[0]


@pytest.mark.parametrize("name", SETTINGS)
def test_every_model_covers_a_rare_and_a_tied_answer(name):
    rng = np.random.default_rng(3)
    coverage = [
        simulate(SETTINGS[name], POPULATIONS[p], 5, rng)[0] for p in ("rare (0.5%)", "two types")
    ]
    assert np.mean(coverage) >= 0.9


@pytest.mark.parametrize(
    ("model", "tries", "floor"),
    [(STRATA, 5, 0), (POISSON, 6, 0), (ATTEMPTS, 6, 0), (STRATA, (1, 7), 0.2)],
)
def test_a_large_survey_finds_the_truth_that_respondents_hide(model, tries, floor):
    rng = np.random.default_rng(0)
    tries = rng.integers(*tries, 50_000) if floor else tries
    sample = draw(rng, model, tries, *two_types(0.3)(rng, 50_000), truncated=floor > 0)
    share = share_of(sample, floor=floor)
    assert share.naive > 0.54
    assert share.estimate == pytest.approx(0.5, abs=0.015)
    assert share.lower < 0.5 < share.upper
    assert share.check.p_value > 0.01


@pytest.mark.parametrize("sampled", [1, 2, 3])
def test_the_lasting_width_is_the_range_of_exact_fits(sampled):
    rng = np.random.default_rng(0)
    share = share_of(draw(rng, STRATA, sampled, *two_ranges(rng, 2000)))
    rate, yes = np.repeat(arcsine_axis(), 41), np.tile(arcsine_axis(), 41)
    table = np.array(
        [
            stats.binom.pmf(r, sampled, rate) * stats.binom.pmf(y, r, yes)
            for r in range(sampled + 1)
            for y in range(r + 1)
        ]
    )
    fitted = table @ share.fit.population.mass.ravel()
    width = -sum(linprog(sign * yes, A_eq=table, b_eq=fitted).fun for sign in (1, -1))
    assert share.lasting_width == pytest.approx(width, abs=5e-4)


def test_the_forecast_under_full_response_is_the_binomial_width():
    population = of_groups(*np.array([[1.0], [1.0], [0.3]]))
    width = expected_width(ATTEMPTS, 3, 10_000, population, 0, 0.95)
    assert width == pytest.approx(2 * 1.96 * (0.21 / 10_000) ** 0.5, rel=0.003)
    assert expected_width(ATTEMPTS, 3, ENDLESS, population, 0, 0.95) < 1e-4


def test_a_small_share_is_not_pulled_upwards():
    rng = np.random.default_rng(0)
    samples = [draw(rng, STRATA, 2, *POPULATIONS["rare (0.5%)"](rng, 1000)) for _ in range(20)]
    assert np.mean([share_of(s).estimate for s in samples]) == pytest.approx(0.005, abs=0.002)


def test_em_reproduces_a_published_mean():
    rng = np.random.default_rng(0)
    found = [em_share(draw(rng, STRATA, 1, *two_ranges(rng, 1000)), 0) for _ in range(40)]
    assert np.mean(found) == pytest.approx(0.530, abs=0.01)


@pytest.mark.parametrize("em", [False, True])
def test_weights_move_the_estimate_and_widen_the_interval(em):
    rng = np.random.default_rng(0)
    rate, share = two_types(0.3)(rng, 4000)
    sample = draw(rng, STRATA, 8, rate, share, np.where(share > 0.5, 9.0, 1.0))
    weighted = share_of(sample, em=em)
    assert weighted.estimate == pytest.approx(0.74, abs=0.01)
    assert sample.size <= 4000 * 5**2 / 41 + 1e-6
    assert share_of(replace(sample, weight=sample.weight * 1e9), em=em).upper == pytest.approx(
        weighted.upper
    )


@pytest.mark.parametrize("sampled", [(10_000, 10_001), (2, 300)])
def test_large_strata_are_not_rounded_to_the_grid(sampled):
    rng, n = np.random.default_rng(0), 3000
    sample = draw(rng, STRATA, rng.integers(*sampled, n), rng.beta(5, 5, n), np.full(n, 0.325))
    share = share_of(sample)
    assert share.lower < 0.325 < share.upper
    assert share.width < 0.01


def test_a_floor_far_too_high_fails_the_test_of_fit():
    rng = np.random.default_rng(0)
    sample = draw(rng, STRATA, 4, *skewed(rng, 2000))
    assert share_of(sample, floor=0.45).check.p_value < 0.001 < share_of(sample).check.p_value


def test_a_forecast_that_stops_early_is_the_certified_one(monkeypatch):
    from estimators.nonresponse import expected, grid, models

    setting = models.Strata(), 11, 2000, grid.assumed(models.Strata(), 0.4, 0.3, 0), 0, 0.95
    quick = expected.expected_width(*setting)
    monkeypatch.setattr(expected, "MANY_OUTCOMES", np.inf)
    assert quick == pytest.approx(expected.expected_width(*setting), rel=2e-3)
