"""Simulated results, against dense covariance matrices."""

import math
from dataclasses import replace

import numpy as np
import pytest

from estimators import BiasModel, Design, InputError, Kind
from estimators.forecast import Programme
from estimators.forecast.factors import BIAS_SHAPES, ErrorModel, LeastSquares
from estimators.forecast.sampling import Sampler, draw_errors
from tests.support.oracle import covariance, random_design, single_copies

TRIAL, STUDY, CONTROL = Kind
# Two families, a pair, a control that repeats across them, and a benchmark.
NETWORK = Design(
    kind=[STUDY, CONTROL, STUDY, CONTROL, CONTROL, CONTROL, TRIAL, STUDY, TRIAL, STUDY],
    se=[0.3, 0.2, 0.1, 0.1, 0.2, 0.1, 0.4, 0.2, 0.1, 0.2],
    family=[0, 0, 1, 0, 1, 1, -1, 0, -1, 0],
    partner=[-1, 0] + [-1] * 8,
    question=[0, 0, 0, 2, 2, -1, 0, 1, 1, 0],
    families=[
        BiasModel(0.5, mismatch_sd=0.4, bias_mean=1, bias_mean_se=0.3, bias_correlation=0.8),
        BiasModel(0.3, mismatch_sd=0.2, bias_mean_se=0.5),
    ],
    experiment_sd=0.3,
    bias_correlation=0.6,
)


def joint_covariance(design, effect_sds, flat=1e3):
    """The covariance of the results, with a large SD standing for each flat prior."""
    matrix = covariance(design)
    for index, model in enumerate(design.families):
        members = design.family == index
        matrix += np.outer(members, members) * min(model.bias_mean_se, flat) ** 2
    for question, sd in enumerate(effect_sds):
        asks = (design.question == question) & (design.kind != CONTROL)
        matrix += np.outer(asks, asks) * min(sd, flat) ** 2
    return matrix


@pytest.mark.parametrize("shape", BIAS_SHAPES)
def test_random_results_have_the_models_covariance(shape):
    y = draw_errors(NETWORK, 100_000, np.random.default_rng(0), shape)
    assert y.mean(axis=0) == pytest.approx(1.0 * (NETWORK.family == 0), abs=0.015)
    assert np.cov(y.T) == pytest.approx(joint_covariance(NETWORK, []), abs=0.04)


def test_a_row_with_copies_is_their_mean():
    design = Design([STUDY, CONTROL], [0.3, 0.4], count=[4, 5], families=[BiasModel(1.0)])
    y = draw_errors(design, 50_000, np.random.default_rng(0))
    assert y.var(axis=0) == pytest.approx([0.9 + (0.1 + 0.09) / 4, 1.16 / 5], rel=0.03)


@pytest.mark.parametrize("seed", range(40))
def test_least_squares_equals_a_dense_inverse(seed):
    rng = np.random.default_rng(seed)
    design = single_copies(random_design(rng, questions=3, repeats=2))
    observed = rng.random(len(design.se)) < 0.8
    errors = rng.standard_normal((2, len(design.se)))
    matrix = joint_covariance(design, [0, math.inf, math.inf], flat=300.0)
    expected = np.linalg.solve(matrix[np.ix_(observed, observed)], errors[:, observed].T).T
    weighted = LeastSquares(ErrorModel(design), observed).weighted(errors)
    assert weighted[:, observed] == pytest.approx(expected, rel=1e-3, abs=1e-2)
    assert not weighted[:, ~observed].any()


@pytest.mark.parametrize("belief_sd", [0.4, math.inf])
def test_results_are_drawn_from_their_posterior(belief_sd):
    done = np.array([1, 0, 1, 1, 0, 1, 0, 1, 0, 0], bool)
    values = np.array([2.0, 0.5, 1.4, -0.3, 0.7])
    estimates = np.full(10, np.nan)
    estimates[done] = values
    sampler = Sampler(Programme(NETWORK, estimates), missed_bias=0.25)
    rng = np.random.default_rng(1)
    effects = sampler.effects(60_000, rng, 0.2, belief_sd)
    y = sampler.results(effects, rng).y

    asks = (NETWORK.question == 0) & (NETWORK.kind != CONTROL)
    mean = (NETWORK.family == 0) + asks * (0.2 + 0.25 * (NETWORK.kind == STUDY))
    matrix = joint_covariance(NETWORK, [belief_sd, math.inf])
    gain = np.linalg.solve(matrix[np.ix_(done, done)], matrix[done]).T
    assert (y[:, done] == values).all()
    assert y.mean(axis=0) == pytest.approx(mean + gain @ (values - mean[done]), abs=0.015)
    assert np.cov(y.T) == pytest.approx(matrix - gain @ matrix[done], abs=0.02)


def test_an_effect_that_no_result_bears_on_keeps_its_given_value():
    flat = NETWORK.replace(families=tuple(BiasModel(0.5) for _ in NETWORK.families))
    sampler = Sampler(Programme(flat, [3.0] + [np.nan] * 9))
    rng = np.random.default_rng(0)
    effects = sampler.effects(4000, rng, 1.0)
    assert not sampler.holds_effects
    assert (effects == 1.0).all()
    # The rest of the completed study's result must then be its family's bias.
    assert sampler.results(effects, rng).y[:, 3].mean() == pytest.approx(2.0, abs=0.06)


def test_only_small_studies_that_are_still_to_run_draw_their_se():
    design = Design([TRIAL] * 3, 2.0, dof=[5, 5, 1000])
    sampler = Sampler(Programme(design, [np.nan, 1.0, np.nan]))
    se = sampler.results(np.zeros((40_000, 1)), np.random.default_rng(0)).se
    assert (se[:, 1:] == 2.0).all()
    assert (np.mean(se[:, 0] ** 2), np.var(se[:, 0] ** 2)) == pytest.approx((4, 6.4), rel=0.05)


def test_a_programme_needs_an_estimate_for_each_study():
    with pytest.raises(InputError, match="10 studies"):
        Programme(NETWORK, [1.0])


def test_the_analysis_keeps_its_own_spreads():
    lenient = NETWORK.replace(families=tuple(replace(f, mismatch_sd=0) for f in NETWORK.families))
    asked = Programme(NETWORK, analysis=lenient).asking(1).take(np.array([0, 7]))
    assert asked.analysis.families == lenient.families
    assert asked.analysis.question.tolist() == asked.design.question.tolist() == [1, 0]
