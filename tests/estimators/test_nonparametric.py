from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

from estimators import (
    BiasModel,
    Design,
    InputError,
    Kind,
    NoAnswerError,
    estimate_effect,
    fit_bias,
    npmle,
)
from estimators.calibrated import Status, calibrate
from estimators.methods.nonparametric.family import MeasuredBiases, _profile
from estimators.methods.nonparametric.shape import check_shape

nonparametric = partial(estimate_effect, method="nonparametric")


def design_of(studies, controls, experiments=0, se=0.2, model=None, correlation=0.0):
    kinds = [Kind.OBSERVATIONAL, Kind.CALIBRATION, Kind.EXPERIMENT]
    kind = np.repeat(kinds, [studies, controls, experiments])
    return Design(kind, se, families=[model or BiasModel()], bias_correlation=correlation)


def results(design, seed=0, lumpy=False):
    rng, n = np.random.default_rng(seed), len(design.kind)
    bias = rng.choice([-1.0, 1.5], n) if lumpy else rng.normal(0.3, 1, n)
    y = 0.5 * (design.kind != Kind.CALIBRATION) + bias * (design.kind != Kind.EXPERIMENT)
    return y + design.se * rng.normal(size=n)


def test_lumpy_biases_give_a_far_better_estimate_than_the_normal_model():
    design = design_of(60, 60)
    y = np.array([results(design, seed, lumpy=True) for seed in range(12)])
    fits = [nonparametric(design, row) for row in y]
    assert all(fit.lower < 0.5 < fit.upper for fit in fits)
    errors = np.array([fit.estimate for fit in fits]) - 0.5
    assert np.linalg.norm(errors) < 0.5 * np.linalg.norm(calibrate(design, y).estimate - 0.5)


def test_with_far_apart_lumps_the_peak_is_that_of_known_membership():
    design, rng = design_of(60, 60, se=0.05), np.random.default_rng(0)
    noise = rng.normal(0, 0.05, 120)
    fit = nonparametric(design, np.tile([-1.0, 1.0], 60) + np.repeat([0.5, 0], 60) + noise)
    assert fit.estimate == pytest.approx(0.5 + noise[:60].mean() - noise[60:].mean(), abs=0.002)


def test_the_profile_and_its_slope_match_a_dense_grid():
    design = design_of(30, 30)
    y, sd, grid = results(design), np.full(60, 0.5), np.linspace(-5, 5, 2000)
    pool = MeasuredBiases.of(design, y, np.arange(60))

    def dense(effect):
        z = ((y - effect * (design.kind == Kind.OBSERVATIONAL))[:, None] - grid) / 0.5
        return npmle(np.exp(-0.5 * z**2)).log_likelihood

    height, slope = _profile(pool, sd, 1.0)[:2]
    assert height == pytest.approx(dense(1.0), abs=0.02)
    assert slope == pytest.approx((dense(1.01) - dense(0.99)) / 0.02, rel=0.03)


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_the_answer_follows_the_unit(unit):
    design = design_of(20, 30, 1)
    fit = nonparametric(design, y := results(design))
    scaled = nonparametric(replace(design, se=design.se * unit), y * unit)
    expected = pytest.approx(np.r_[fit.estimate, fit.lower, fit.upper], abs=0.01 * fit.se)
    assert np.r_[scaled.estimate, scaled.lower, scaled.upper] / unit == expected


def test_experiments_alone_give_their_own_answer():
    fit = nonparametric(design_of(1, 0, 1), np.array([3.0, 0.5]), level=0.9)
    assert [fit.lower, fit.upper] == pytest.approx(stats.norm.interval(0.9, 0.5, 0.2))
    assert fit.p_value == pytest.approx(2 * stats.norm.sf(2.5))
    assert fit.families[0].status == Status.NO_CONTROL


def test_a_conflict_hands_the_answer_to_the_experiment():
    design = design_of(100, 100, 1)
    y = results(design) + 4.0 * (design.kind == Kind.OBSERVATIONAL)
    fit = nonparametric(design, y)
    assert fit.conflict_p < 1e-6 and fit.families[0].mismatch_sd > 1
    assert fit.lower < y[-1] < fit.upper
    assert nonparametric(design, y, guard_conflict=False).estimate > 2


def test_a_mismatch_adds_its_variance():
    y = results(design_of(50, 50))
    plain, doubted = (
        nonparametric(design_of(50, 50, model=BiasModel(mismatch_sd=sd)), y) for sd in (0, 0.5)
    )
    assert doubted.se == pytest.approx(np.hypot(plain.se, 0.5), rel=0.03)


def test_pairs_cancel_their_biases():
    design = replace(design_of(20, 20, se=0.01), partner=np.r_[np.full(20, -1), :20])
    rng = np.random.default_rng(0)
    y = np.tile(rng.normal(0, 3, 20), 2) + np.repeat([0.5, 0], 20) + rng.normal(0, 0.01, 40)
    fit = nonparametric(design, y)
    assert fit.estimate == pytest.approx(np.mean(y[:20] - y[20:]), abs=2e-4)
    assert fit.se == pytest.approx(0.01 / 10**0.5, rel=0.2)


def test_identical_controls_and_a_wild_one():
    design = design_of(1, 30)
    design.se[-1] = 20
    fit = nonparametric(design, np.r_[1.0, np.full(29, 0.2), -18])
    assert fit.estimate == pytest.approx(0.8, abs=0.01)
    assert 0.19 < fit.se < 0.3


def test_what_it_refuses():
    with pytest.raises(NoAnswerError, match="needs 10 controls"):
        nonparametric(design_of(2, 3), np.zeros(5))
    with pytest.raises(NoAnswerError, match="no experiment"):
        nonparametric(design_of(2, 0), np.zeros(2))
    with pytest.raises(InputError, match="prior"):
        nonparametric(design_of(2, 30, model=BiasModel(bias_mean_se=1)), np.zeros(32))


def shape_of(y):
    se = np.full(len(y), 0.1)
    fit = fit_bias(y, se)
    return check_shape(y, se, fit.mean, fit.sd)


def test_the_shape_check_names_the_fault():
    rng = np.random.default_rng(0)
    assert shape_of(rng.exponential(size=150)).fault == "skewed"
    assert shape_of(rng.choice([-1, 1], 60) + rng.normal(0, 0.2, 60)).fault == "lumpy"
    assert shape_of(rng.standard_t(2, 300)).fault == "heavy-tailed"
    assert shape_of(np.zeros(30)) == shape_of(np.arange(9.0)) == (None, None)


def test_the_shape_check_has_uniform_p_values_under_normal_biases():
    y = np.random.default_rng(0).normal(size=(3000, 25))
    p = np.array([check_shape(row, np.zeros(25), 0.0, 1.0).p_value for row in y])
    assert stats.kstest(p, "uniform").statistic < 0.04
    assert np.mean(p < 0.01) < 0.017


@pytest.mark.parametrize("fit", [nonparametric, calibrate])
@pytest.mark.parametrize("se", [1e3, 1e9, 1e29])
@pytest.mark.parametrize(
    ("kind", "partner"), [(Kind.OBSERVATIONAL, -1), (Kind.CALIBRATION, -1), (Kind.CALIBRATION, 0)]
)
def test_a_useless_study_changes_nothing(fit, se, kind, partner):
    design = design_of(3, 14)
    y = results(design)
    added = {"kind": kind, "se": se, "partner": partner}
    columns = {name: np.append(getattr(design, name), value) for name, value in added.items()}
    larger = Design(**columns, families=design.families, bias_correlation=0.0)
    before, after = fit(design, y), fit(larger, np.append(y, se))
    for name in ("estimate", "lower", "upper"):
        assert getattr(after, name) == pytest.approx(getattr(before, name), abs=0.01)
