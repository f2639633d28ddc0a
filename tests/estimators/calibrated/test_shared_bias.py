"""The default estimator under shared bias, against dense linear algebra and simulation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from estimators import BiasModel, Design, Kind, estimate_effect, precision
from estimators.calibrated import (
    CorrelationSource,
    Status,
    calibrate,
    calibrated_interval,
    correlation_nodes,
    data,
)
from estimators.forecast.sampling import draw_errors
from tests.support.oracle import covariance, dense_weights, random_design, single_copies

TRIAL, STUDY, CONTROL = Kind
UNGUARDED = {"guard_conflict": False, "guard_spread": False}


def known(design):
    families = tuple(replace(model, bias_sd_known=True) for model in design.families)
    return design.replace(families=families, correlation_use="fixed")


def families_of(count, studies, controls, spread, correlation, use="learnt"):
    kind = np.tile([STUDY] * studies + [CONTROL] * controls, count)
    family = np.arange(count).repeat(studies + controls)
    models = [BiasModel(spread)] * count
    return Design(
        kind, 1, family, families=models, bias_correlation=correlation, correlation_use=use
    )


@given(st.integers(0, 2**32))
def test_known_spreads_give_least_squares_without_negative_weights(seed):
    rng = np.random.default_rng(seed)
    design = known(single_copies(random_design(rng)))
    y = rng.normal(size=len(design.se))
    weights, variance = dense_weights(design)
    fit = calibrate(design, y, **UNGUARDED)
    assert fit.se**2 == pytest.approx(variance, rel=1e-6)
    if weights is not None:
        assert fit.estimate == pytest.approx(weights @ y, abs=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_the_stated_error_is_no_less_than_the_true_one_when_questions_repeat(seed):
    rng = np.random.default_rng(seed)
    design = known(single_copies(random_design(rng, questions=3, repeats=4, pairs=False, size=30)))
    size = len(design.se)
    fit = calibrate(design, np.eye(size), **UNGUARDED)
    if np.isinf(fit.se[0]):
        return
    # At known spreads the estimate is linear, so unit vectors give its weights.
    weights = fit.estimate
    variance = weights @ covariance(design) @ weights
    for index, model in enumerate(design.families):
        total = weights[design.family == index].sum()
        variance += 0.0 if abs(total) < 1e-9 else (total * model.bias_mean_se) ** 2
    assert weights @ (design.question == 0) * 1.0 == pytest.approx(1)
    assert 0.97 < fit.se[0] / np.sqrt(variance) < 1.25
    if len(design.families) == 1:
        assert fit.se[0] ** 2 == pytest.approx(dense_weights(design)[1], rel=1e-6)


def dense_posterior(design, y):
    """Quantiles of the effect and the median of ρ, from a grid over γ and ρ, for one family."""
    regressors = np.column_stack([design.kind != CONTROL, design.kind != TRIAL]) * 1.0
    noise = np.diag(design.se**2)
    spreads, roots = np.geomspace(1e-3, 1e3, 160)[:, None, None], (np.arange(80) + 0.5) / 80
    prior = spreads[:, 0, 0] ** 2 * np.sqrt(
        ((design.se[design.kind != TRIAL] ** 2 + spreads[:, 0] ** 2) ** -2).sum(1)
    )
    logs, means, variances = [], [], []
    for root in roots:
        unit = design.replace(families=(BiasModel(1.0),), bias_correlation=1 - root**2)
        matrix = noise + spreads**2 * (covariance(unit) - noise)
        inverse = np.linalg.inv(matrix)
        fitted = np.linalg.inv(regressors.T @ inverse @ regressors)
        pull = y @ inverse @ regressors
        best = np.einsum("sij,sj->si", fitted, pull)
        deviance = y @ inverse @ y - np.vecdot(best, pull)
        deviance += np.linalg.slogdet(matrix)[1] - np.linalg.slogdet(fitted)[1]
        logs.append(np.log(prior) + 2 * np.log(1 - root**2) - deviance / 2)
        means.append(best[:, 0])
        variances.append(fitted[:, 0, 0])
    weights = np.exp(logs - np.max(logs))
    weights /= weights.sum()
    kept = weights > 1e-9
    mean, sd = np.array(means)[kept], np.sqrt(variances)[kept]
    thetas = weights[kept] @ mean + np.sinh(np.linspace(-4, 4, 301)) / 3
    below = stats.norm.cdf(thetas[:, None], mean, sd) @ weights[kept]
    marginal = weights.sum(axis=1)
    root = np.interp(0.5, marginal.cumsum() - marginal / 2, roots)
    return np.interp([0.025, 0.5, 0.975], below, thetas), 1 - root**2


@pytest.mark.parametrize(
    ("correlation", "paired", "repeated"),
    [(0.9, 0, 1), (0.0, 0, 1), (0.5, 2, 1), (0.9, 0, 3), (0.3, 3, 2)],
)
def test_one_family_matches_a_dense_grid_over_spread_and_correlation(correlation, paired, repeated):
    rng = np.random.default_rng([paired, repeated])
    kind = [TRIAL] + [STUDY] * 6 + [CONTROL] * (paired + 12)
    design = Design(
        kind,
        se=np.r_[1.0, rng.uniform(0.1, 0.5, len(kind) - 1)],
        partner=np.r_[np.full(7, -1), 1 : 1 + paired, np.full(12, -1)],
        question=np.r_[np.zeros(7 + paired), 1 + np.arange(12) // repeated],
        families=[BiasModel(0.6)],
        bias_correlation=correlation,
        correlation_use="learnt",
    )
    y = draw_errors(design, 1, rng)[0]
    fit = calibrate(design, y, **UNGUARDED)
    quantiles, median = dense_posterior(design, y)
    assert [fit.lower, fit.estimate, fit.upper] == pytest.approx(
        quantiles, abs=(0.03 if paired else 0.005) * np.ptp(quantiles)
    )
    assert fit.bias_correlation == pytest.approx(median, abs=0.02)
    assert fit.correlation_source == CorrelationSource.LEARNT


def test_without_a_repeat_the_correlation_is_its_prior_and_one_study_needs_none():
    design = families_of(1, 1, 8, 2.0, 0.9)
    y = draw_errors(design, 1, np.random.default_rng(0))[0]
    fit = calibrate(design, y)
    assert fit.correlation_source == CorrelationSource.ASSUMED
    assert fit.bias_correlation == pytest.approx(stats.beta.median(3, 0.5), abs=1e-3)
    independent = calibrate(design.replace(bias_correlation=0.0, correlation_use="fixed"), y)
    assert (fit.lower, fit.upper) == pytest.approx((independent.lower, independent.upper))
    values, log_prior = correlation_nodes(12)
    assert np.exp(log_prior) @ values == pytest.approx(stats.beta.mean(3, 0.5), abs=1e-4)


def test_a_family_may_share_more_within_itself():
    design = families_of(1, 5, 20, 3.0, 0.0, "fixed")
    y = draw_errors(design, 1, np.random.default_rng(0))[0]
    within = design.replace(families=(BiasModel(bias_correlation=0.8),))
    everywhere = design.replace(bias_correlation=0.8)
    assert calibrated_interval(within, y) == pytest.approx(calibrated_interval(everywhere, y))


@pytest.mark.parametrize(
    ("families", "studies", "controls", "correlation", "use"),
    [
        (1, 9, 20, 0.9, "learnt"),
        (3, 1, 2, 0.0, "fixed"),
        (4, 1, 3, 0.9, "learnt"),
        (3, 2, 10, 0.5, "fixed"),
    ],
)
def test_coverage_at_a_large_spread(families, studies, controls, correlation, use):
    design = families_of(families, studies, controls, 30.0, correlation, use)
    _, _, lower, upper = calibrated_interval(
        design, draw_errors(design, 1024, np.random.default_rng(0))
    )
    assert 0.93 < np.mean(lower * upper < 0) < 0.985


def test_the_least_of_many_spreads_is_not_taken_at_its_word():
    design = families_of(40, 1, 10, 10.0, 0.9)
    design = design.replace(families=tuple(map(BiasModel, np.geomspace(10, 30, 40))))
    y = draw_errors(design, 40, np.random.default_rng(0))
    _, _, lower, upper = calibrated_interval(design, y)
    # A choice among the families cannot do better than one that knows their spreads.
    assert np.median(upper - lower) > 1.1 * 3.92 / np.sqrt(precision(design))


def test_a_pair_corrects_another_family_only_if_the_correlation_is_known_to_be_high():
    design = Design(
        kind=[STUDY, CONTROL] + [CONTROL] * 15 + [STUDY] + [CONTROL] * 15,
        se=[1.0, 0.1] + [0.2] * 15 + [0.1] + [0.2] * 15,
        family=[0] * 17 + [1] * 16,
        partner=[-1, 0] + [-1] * 31,
        families=[BiasModel(1.0)] * 2,
        bias_correlation=0.5,
    )
    y = draw_errors(design, 1024, np.random.default_rng(0))
    _, se, lower, upper = calibrated_interval(design.replace(bias_correlation=None), y)
    assert np.mean(lower * upper < 0) > 0.935
    assert np.median(calibrated_interval(design.replace(bias_correlation=0.95), y).se / se) < 0.7


def test_controls_that_are_all_one_question_give_a_wide_interval():
    design = families_of(1, 1, 12, 1.0, 0.9).replace(se=np.full(13, 0.05))
    y = np.r_[1.0, np.random.default_rng(0).normal(0, 0.2, 12)]
    one = design.replace(question=np.r_[0, np.ones(12, int)])
    apart, together = calibrate(design, y), calibrate(one, y)
    assert together.families[0].status == Status.ONE_QUESTION
    assert together.upper - together.lower > 10 * (apart.upper - apart.lower)

    # The unshared spread is seen, and the prior alone says how much more is shared.
    rng = np.random.default_rng(1)
    rho = rng.beta(3, 0.5, 400_000)
    unshared = y[1:].var(ddof=1) * 11 / rng.chisquare(11, len(rho)) - 0.05**2
    shared = 2 * np.maximum(unshared, 0) * rho / (1 - rho)
    error = rng.normal(size=len(rho)) * np.sqrt(shared + (unshared + 0.05**2) * 13 / 12)
    assert together.upper - together.estimate == pytest.approx(np.quantile(error, 0.975), rel=0.1)

    identical = one.replace(bias_correlation=1.0, correlation_use="fixed")
    assert calibrate(identical, y).families[0].status == Status.TOO_FEW


def test_merging_the_rows_of_a_large_family_changes_next_to_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    design = families_of(1, 4500, 4500, 1.0, 0.5, "fixed")
    design = design.replace(se=rng.uniform(0.5, 2.0, 9000))
    y = draw_errors(design, 1, rng)[0]
    merged = calibrated_interval(design, y)
    monkeypatch.setattr(data, "MANY_STUDIES", np.inf)
    exact = calibrated_interval(design, y)
    assert merged != exact
    assert merged == pytest.approx(exact, abs=1e-3 * exact.se)


@pytest.mark.parametrize("method", ["plug-in", "zero-mean", "oracle"])
def test_the_published_methods_take_biases_to_be_independent(method):
    design = families_of(2, 4, 10, 1.0, None)
    y = draw_errors(design, 1, np.random.default_rng(0))[0]
    fit = estimate_effect(design, y, method=method)
    assert fit.se == estimate_effect(design.replace(bias_correlation=0.0), y, method=method).se
    assert fit.bias_correlation == 0


def test_the_nonparametric_method_does_not_count_a_shared_bias_twice():
    design = families_of(2, 8, 25, 4.0, 0.9)
    y = draw_errors(design, 1, np.random.default_rng(0))[0]
    independent = design.replace(bias_correlation=0.0, correlation_use="fixed")
    shared, apart = (estimate_effect(d, y, method="nonparametric") for d in (design, independent))
    assert shared.se > 2 * apart.se
    assert 0.8 < shared.se / calibrate(design, y).se < 1.5
