"""The interval and its probabilities: under conflict, with estimated SEs, and at a threshold."""

import numpy as np
import pytest
from scipy import stats

from estimators import BiasModel, Design, InputError, Kind, estimate_effect
from estimators.calibrated import calibrate, calibrated_interval, diagnostics, posterior_density
from estimators.calibrated.fit import one_posterior
from estimators.forecast.sampling import draw_errors
from estimators.methods import METHODS

TRIAL, STUDY, CONTROL = Kind
CONTROLS = [0.02, -0.03, 0.05, -0.05, 0.0, 0.04, -0.06, 0.01, -0.02, 0.03]


def cohort_and_trials(cohort, *trials, **options):
    design = Design(
        kind=[STUDY] + [CONTROL] * 10 + [TRIAL] * len(trials),
        se=[0.03] + [0.04] * 10 + [0.12] * len(trials),
        families=[BiasModel(0.02)],
        **options,
    )
    return design, np.r_[cohort, CONTROLS, trials]


@pytest.mark.parametrize("method", ["calibrated", "nonparametric"])
def test_a_refuted_family_does_not_decide(method):
    fit = estimate_effect(*cohort_and_trials(-0.25, 0.15), method=method)
    assert fit.conflict_p < 0.01 and fit.taken_in == 1
    assert fit.upper == pytest.approx(stats.norm.ppf(0.975, 0.15, 0.12), abs=1e-4)
    assert fit.lower < fit.estimate < 0.151
    assert fit.p_value > 0.2


def test_the_experiments_interval_is_taken_in_linearly_in_z():
    design, y = cohort_and_trials(0.0, 0.0)
    ys = np.tile(y, (9, 1))
    ys[:, -1] = np.linspace(0.2, 0.32, 9)
    fit, plain = calibrate(design, ys), calibrate(design, ys, guard_conflict=False)
    share = np.interp(stats.norm.isf(fit.conflict_p / 2), stats.norm.isf([0.025, 0.005]), [0, 1])
    assert share[0] == 0 and 0.5 < share[-1] < 1
    expected = plain.upper + share * (fit.experiments_upper - plain.upper)
    assert fit.upper == pytest.approx(expected, abs=1e-4)
    assert (fit.estimate, fit.lower) == (pytest.approx(plain.estimate), pytest.approx(plain.lower))
    assert calibrated_interval(design, ys).upper == pytest.approx(fit.upper)


def test_trials_that_differ_by_chance_still_refute_a_family():
    fit = calibrate(*cohort_and_trials(-0.2, 0.43, 0.10))
    assert fit.experiment_sd > 0
    assert fit.conflict_p < 0.01 and fit.upper > 0.43


def test_trials_that_really_differ_do_not_refute_a_family_among_them():
    assert calibrate(*cohort_and_trials(0.6, 1.0, -1.0, 0.0, 0.9, -0.8)).conflict_p > 0.05


def test_many_families_do_not_conflict_by_chance():
    design = Design(
        kind=[TRIAL] + [STUDY] * 60,
        se=[0.3] + [1.0] * 60,
        family=np.arange(-1, 60),
        families=[BiasModel(0.2, bias_sd_known=True, bias_mean_se=0.0)] * 60,
    )
    y = draw_errors(design, 500, np.random.default_rng(0))
    assert np.mean(calibrate(design, y).conflict_p < 0.01) < 0.06
    y[:, 1] += 8
    assert np.mean(calibrate(design, y).families[0].conflict_p < 0.01) == 1


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize("missed", [3, 6])
def test_a_conflict_adds_no_false_positive_to_the_experiments_own(trials, missed):
    design = cohort_and_trials(0, *[0] * trials)[0]
    y = draw_errors(design, 2000, np.random.default_rng(0))
    y[:, 0] += missed * 0.12 / np.sqrt(trials)
    fit = calibrate(design, y)
    positive = fit.lower * fit.upper > 0
    # In a conflict, the interval excludes 0 only if that of the experiments does.
    refuted = fit.conflict_p < 0.01
    assert refuted.mean() > 0.4
    assert (fit.experiments_lower * fit.experiments_upper > 0)[positive & refuted].all()
    assert missed < 6 or np.mean(~positive) > 0.935
    assert (positive == (fit.p_value < 0.05)).mean() > 0.999


@pytest.mark.parametrize("trial", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("method", ["calibrated", "plug-in", "nonparametric"])
def test_the_probability_above_a_limit_is_its_tail(method, trial):
    design, y = cohort_and_trials(0.0, trial)
    fit = estimate_effect(design, y, method=method, level=0.9)
    limits = [fit.lower, fit.upper]
    beyond = estimate_effect(design, [y, y], method=method, level=0.9, threshold=limits)
    assert beyond.p_above == pytest.approx([0.95, 0.05], abs=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_one_experiment_on_seven_markets_gives_students_interval(method):
    fit = estimate_effect(Design([TRIAL], 1.5, dof=5), [4.0], method=method, threshold=1.0)
    exact, slack = stats.t(5, 4.0, 1.5), 1e-3 if method == "nonparametric" else 1e-9
    assert (fit.lower, fit.upper) == pytest.approx(exact.interval(0.95), abs=slack)
    assert (fit.p_value, fit.p_above) == pytest.approx((2 * exact.cdf(0), exact.sf(1)), abs=slack)
    assert fit.experiments_lower == pytest.approx(exact.ppf(0.025))


def test_a_small_experiment_multiplies_a_known_family_as_students_t():
    model = BiasModel(0.0, bias_sd_known=True, bias_mean_se=0.0)
    design = Design([TRIAL, STUDY], [1.0, 2.0], dof=[3, np.inf], families=[model])
    thetas = np.linspace(-15, 15, 3001)
    expected = stats.t.pdf(thetas, 3) * stats.norm.pdf(thetas, 1.0, 2.0)
    expected /= np.trapezoid(expected, thetas)
    assert posterior_density(design, [0.0, 1.0], thetas) == pytest.approx(expected, abs=1e-4)
    alone = posterior_density(design.take(np.array([0])), [0.0], thetas)
    assert alone == pytest.approx(stats.t.pdf(thetas, 3))


@pytest.mark.parametrize("kinds", [[TRIAL] * 2, [TRIAL] * 8, [STUDY], [TRIAL, STUDY]])
def test_studies_whose_ses_are_estimates_still_cover(kinds):
    model = BiasModel(0.0, bias_sd_known=True, bias_mean_se=0.0)
    design = Design(kinds, 1.0, dof=4, families=[model])
    rng, shape = np.random.default_rng(0), (4000, len(kinds))
    se = np.sqrt(rng.chisquare(4, shape) / 4)
    _, _, lower, upper = calibrated_interval(design, rng.normal(size=shape), se=se)
    assert 0.93 < np.mean(lower * upper < 0) < 0.98


def test_the_tipping_mismatch_is_where_the_analysis_changes_its_conclusion():
    design, y = cohort_and_trials(0.2, 0.1)
    tipping = diagnostics.tipping_mismatch(calibrate(design, y), 0.95, one_posterior(design, y))
    fit = calibrate(design.replace(families=(BiasModel(mismatch_sd=tipping),)), y)
    assert fit.lower == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": np.nan}, "finite number"),
        ({"threshold": [1, 2]}, "one for each data set"),
        ({"dof": 0}, "must be above 0"),
        ({"dof": [1, 2]}, "Give one of each"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        estimate_effect(*cohort_and_trials(0, 0), **options)
