"""Forecasts of width and power, against plain simulation of the estimator."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from estimators import BiasModel, Design, InputError, Kind, kernel
from estimators.calibrated import calibrate, calibrated_interval
from estimators.forecast import (
    Programme,
    expected_widths,
    power_curve,
    stated_width,
    tipping_missed_bias,
)
from estimators.forecast.sampling import Sampler
from estimators.study_designs import StudyDesign
from tests.support.oracle import random_design

TRIAL, STUDY, CONTROL = Kind


def plan(model, *rows, families=1):
    """Rows of (kind, se, count[, partner]), repeated in each family."""
    kind, se, count, partner = map(
        np.array, zip(*((*row, -1)[:4] for row in rows * families), strict=True)
    )
    family = np.where(kind == TRIAL, -1, np.arange(len(kind)) // len(rows))
    return Design(kind, se * 1.0, family, partner, count * 1.0, (model,) * families)


def width(design):
    return expected_widths(design, design.count[None])[0]


def nominal(design):
    return 2 * stats.norm.ppf(0.975) * kernel.precision(design) ** -0.5


def singles(design):
    return Programme(design).single_copies().design


def simulated(studies, reps, effect=None, missed_bias=0.0):
    """The effects and the estimator's answers, by plain simulation of every copy."""
    programme, rng = Programme.of(studies).single_copies(), np.random.default_rng(1)
    sampler = Sampler(programme, missed_bias=missed_bias)
    effects = sampler.effects(reps, rng) if effect is None else np.full((reps, 1), effect)
    y, se = sampler.results(effects, rng)
    return effects[:, 0], calibrated_interval(programme.analysis, y, se=se)


PLANS = {
    "many studies": plan(BiasModel(0.15), (STUDY, 0.08, 27), (CONTROL, 0.1, 65)),
    "few controls": plan(BiasModel(0.15), (STUDY, 0.08, 1), (CONTROL, 0.1, 5)),
    "noisy controls": plan(BiasModel(0.02), (STUDY, 0.02, 1), (CONTROL, 0.2, 50)),
    "one good control": plan(
        BiasModel(0.05), (STUDY, 0.05, 1), (CONTROL, 0.05, 1), (CONTROL, 1, 4)
    ),
    "two experiments": plan(BiasModel(), (TRIAL, 1, 2)),
    "small families": plan(BiasModel(3), (STUDY, 1, 2), (CONTROL, 1, 3), families=5),
    "a bit of everything": plan(
        BiasModel(0.5, mismatch_sd=0.2, bias_mean=1, bias_mean_se=0.4),
        *((STUDY, 0.3, 1), (CONTROL, 0.2, 1, 0), (STUDY, 0.5, 3), (TRIAL, 0.8, 3)),
    ),
    "benchmarks": Design(
        kind=[STUDY] + [STUDY, TRIAL] * 6,
        se=[0.02] + [0.02, 0.05] * 6,
        question=[0, *np.repeat(range(1, 7), 2)],
        families=[BiasModel(0.1, mismatch_sd=0.05)],
    ),
    "controls that repeat": Design(
        kind=[STUDY] * 2 + [CONTROL] * 24,
        se=0.08,
        family=[0, 1] * 13,
        question=np.repeat(range(13), 2),
        families=[BiasModel(0.15)] * 2,
    ),
    "small studies": Design(
        kind=[TRIAL, TRIAL, STUDY, CONTROL],
        se=[0.2, 0.3, 0.1, 0.1],
        count=[1, 2, 1, 15],
        dof=[6, 10, 20, np.inf],
        families=[BiasModel(0.15)],
    ),
}
for name in ("many studies", "small families", "a bit of everything"):
    PLANS[f"{name}, independent"] = PLANS[name].replace(bias_correlation=0.0)


@pytest.mark.parametrize("design", PLANS.values(), ids=PLANS)
def test_forecasts_match_plain_simulation(design):
    _, _, lower, upper = simulated(design, 1000 if len(design.families) > 1 else 3000)[1]
    curve = power_curve(design)
    assert width(design) == pytest.approx(np.median(upper - lower), rel=0.12)
    assert curve.median_width == pytest.approx(np.median(upper - lower), rel=0.04)
    for effect in (0.0, 2.8 * kernel.precision(design) ** -0.5, curve.detectable_effect()):
        power = np.mean((lower + effect > 0) | (upper + effect < 0))
        error = np.sqrt(0.16 / len(lower) + 0.005**2)
        assert curve.power(effect) == pytest.approx(power, abs=3.5 * error)
    assert curve.power(curve.detectable_effect(0.9)) == pytest.approx(0.9)


def test_expected_width_is_the_estimators_on_data_with_expected_residuals():
    design = singles(plan(BiasModel(0.3), (STUDY, 0.1, 1), (CONTROL, 0.1, 6)))
    controls = np.arange(6) / np.arange(6).std(ddof=1) * np.hypot(0.1, 0.3)
    fit = calibrate(design, np.append(0.0, controls))
    assert width(design) == pytest.approx(fit.upper - fit.lower, rel=1e-3)


def test_scatter_among_studies_shows_the_spread_only_at_a_stated_correlation():
    design = plan(BiasModel(0.15), (STUDY, 0.02, 30), (CONTROL, 0.05, 4))
    assert width(design.replace(bias_correlation=0.9)) < 1.1 * nominal(design)
    assert width(design) > 1.25 * nominal(design)


@pytest.mark.parametrize("correlation", [0.0, None])
def test_a_plans_width_is_the_same_in_any_batch(correlation):
    design = PLANS["a bit of everything"].replace(bias_correlation=correlation)
    counts = np.random.default_rng(0).integers(0, 5, (1500, 4))
    counts[:, 0], counts[:, 1] = counts[:, 0] > 0, counts[:, 0] > 2
    alone = [expected_widths(design, row[None])[0] for row in counts[::50]]
    assert expected_widths(design, counts)[::50] == pytest.approx(alone, rel=1e-4)


def test_plans_without_information_have_no_width_and_no_power():
    design = plan(BiasModel(0.1), (STUDY, 1, 1), (CONTROL, 1, 1))
    assert np.isinf(expected_widths(design, [[0, 0], [5, 0], [0, 5], [1, 1]])).all()
    curve = power_curve(design)
    assert (curve.power(100), curve.detectable_effect(), curve.median_width) == (0, np.inf, np.inf)


@pytest.mark.parametrize(
    "design",
    [
        plan(BiasModel(), (TRIAL, 0.3, 1), (STUDY, 0.1, 4)),
        plan(BiasModel(0.2, True, 0.1), (STUDY, 0.1, 1), (CONTROL, 0.1, 1)),
        plan(BiasModel(0.2, True), (STUDY, 0.1, 3), (CONTROL, 0.1, 1)).replace(
            bias_correlation=0.5
        ),
    ],
)
def test_the_normal_formula_is_used_where_it_is_exact(design):
    curve = power_curve(design)
    assert curve.reps == 0
    assert (width(design), curve.median_width) == pytest.approx((nominal(design),) * 2)
    assert curve.detectable_effect() == pytest.approx(2.801582 * kernel.precision(design) ** -0.5)


def test_one_pair_is_forecast_as_a_plain_difference():
    design = plan(BiasModel(0.01), (STUDY, 0.3, 1), (CONTROL, 0.4, 1, 0))
    assert (width(design), power_curve(design).median_width) == pytest.approx([1.959964] * 2)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("spread", [0, 1])
def test_huge_plans_reach_the_nominal_figures(unit, spread):
    copies = plan(BiasModel(unit * spread), (STUDY, unit, 1e9), (CONTROL, unit, 1e9))
    copies = copies.replace(bias_correlation=0.9 * spread)
    distinct = singles(copies.replace(count=np.array([5000.0, 5000.0])))
    distinct = distinct.replace(se=unit * np.geomspace(1, 3, 10_000))
    for design in (copies, distinct):
        assert width(design) == pytest.approx(nominal(design), rel=0.02)
        assert power_curve(design).power(nominal(design) * 2.8 / 3.92) == pytest.approx(
            0.8, abs=0.02
        )


def test_power_does_not_depend_on_row_order_or_unit():
    design = plan(BiasModel(0.05), (STUDY, 0.05, 1), (CONTROL, 0.05, 10), (CONTROL, 1, 4))
    other = design.replace(se=1e3 * design.se, families=(BiasModel(50),)).take(np.array([2, 0, 1]))
    effect = power_curve(design).detectable_effect()
    assert power_curve(other).detectable_effect() == pytest.approx(1e3 * effect, rel=1e-6)


def test_an_impossible_power_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        power_curve(PLANS["two experiments"]).detectable_effect(80)


@pytest.mark.parametrize("dof", [1, 2, 5, 30, 500])
def test_one_small_experiment_has_the_power_of_a_t_test(dof):
    design, critical = Design([TRIAL], 2.0, dof=dof), stats.t.ppf(0.975, dof)
    for effect in (0.0, 5.6, 12.0):
        exact = stats.nct.sf(critical, dof, effect / 2) + stats.nct.sf(critical, dof, -effect / 2)
        assert power_curve(design).power(effect) == pytest.approx(exact, abs=0.002)
    assert width(design) == pytest.approx(4 * critical)


def test_power_to_rule_out_a_margin_and_its_average_over_a_belief():
    curve = power_curve(Design([TRIAL], 0.1), threshold=0.26)
    assert curve.power(0.0, side="below") == pytest.approx(stats.norm.cdf(2.6 - 1.959964))
    assert curve.power(0.26, side="below") == pytest.approx(0.025)
    assert curve.power(0.0, side="above") < 1e-5
    assert curve.detectable_effect(0.8, side="below") == pytest.approx(0.2801585)
    beliefs = stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 0.05, 0.2)
    average = curve.power(beliefs, side="below").mean()
    assert curve.average_power(0.05, 0.2, side="below") == pytest.approx(average, abs=1e-4)


def after_a_conflict():
    """A trial at 0.4 has refuted a cohort at -0.2. One more trial and cohort are planned."""
    controls = [0.02, -0.03, 0.05, -0.05, 0.0, 0.04, -0.06, 0.01, -0.02, 0.03]
    analysis = Design(
        kind=[TRIAL, STUDY, TRIAL, STUDY] + [CONTROL] * 10,
        se=[0.12, 0.03, 0.1, 0.04] + [0.04] * 10,
        families=[BiasModel(0.02)],
    )
    raised = analysis.replace(families=(BiasModel(0.02, mismatch_sd=0.19),))
    return Programme(raised, [0.4, -0.2, np.nan, np.nan, *controls], analysis)


SECOND_ROUNDS = {
    "a conflict": after_a_conflict(),
    "one weak trial": Programme(
        plan(
            BiasModel(0.1), (TRIAL, 0.35, 1), (TRIAL, 0.1, 1), (STUDY, 0.05, 1), (CONTROL, 0.1, 10)
        ),
        [0.18, np.nan, np.nan, np.nan],
    ),
    "controls for a finished study": Programme(
        plan(BiasModel(0.1), (STUDY, 0.05, 1), *[(CONTROL, 0.2, 1)] * 3, (CONTROL, 0.05, 20)),
        [0.3, 0.1, -0.2, 0.3, np.nan],
    ),
}


@pytest.mark.parametrize(("name", "threshold"), list(zip(SECOND_ROUNDS, [0, 0.26, 0], strict=True)))
def test_conditional_forecasts_match_plain_simulation(name, threshold):
    programme = SECOND_ROUNDS[name]
    curve = power_curve(programme, threshold=threshold)
    for effect in (-0.2, 0.0, 0.15, 0.5):
        _, _, lower, upper = simulated(programme, 1500, effect)[1]
        assert curve.power(effect, "above") == pytest.approx(np.mean(lower > threshold), abs=0.04)
        assert curve.power(effect, "below") == pytest.approx(np.mean(upper < threshold), abs=0.04)
    _, _, lower, upper = simulated(programme, 1500)[1]
    assert curve.median_width == pytest.approx(np.median(upper - lower), rel=0.03)
    assert stated_width(programme) == pytest.approx(np.median(upper - lower), rel=0.05)


def test_a_finished_programme_has_the_estimators_own_width_and_verdict():
    programme = after_a_conflict()
    programme = programme.take(np.flatnonzero(programme.completed))
    fit = calibrate(programme.analysis, programme.estimates)
    assert stated_width(programme) == pytest.approx(fit.upper - fit.lower, rel=1e-3)
    assert power_curve(programme, threshold=0.1).detectable_effect() == np.inf
    assert power_curve(programme, threshold=2.0).power(5.0) == 1


@pytest.mark.parametrize("trials", [0, 1, 3])
def test_at_the_tipping_point_the_error_is_that_of_experiments_only(trials):
    model = BiasModel(0.08, mismatch_sd=0.03)
    design = plan(model, (STUDY, 0.03, 2), (CONTROL, 0.05, 20), (TRIAL, 0.3, trials))
    bias = tipping_missed_bias(design, Design([TRIAL], 0.3, count=4))
    errors = simulated(design, 2000, missed_bias=bias)[1].estimate
    rival = simulated(Design([TRIAL], 0.3, count=4), 2000)[1].estimate
    assert np.mean(errors**2) ** 0.5 == pytest.approx(np.mean(rival**2) ** 0.5, rel=0.07)


def test_the_tipping_point_is_exact_where_no_weight_is_estimated():
    design = plan(BiasModel(0.1, True, 0.1), (STUDY, 0.1, 1), (CONTROL, 0.1, 2))
    assert tipping_missed_bias(design, Design([TRIAL], 0.5)) == pytest.approx((0.25 - 0.04) ** 0.5)


def test_the_guard_on_experiments_raises_the_median_width():
    design = plan(BiasModel(0.1), (STUDY, 0.05, 2), (CONTROL, 0.1, 12), (TRIAL, 0.15, 3))
    alone = plan(BiasModel(0.1), (STUDY, 0.05, 2), (CONTROL, 0.1, 12), (TRIAL, 0.15 / 3**0.5, 1))
    assert width(design) == pytest.approx(power_curve(design).median_width, rel=0.025)
    assert width(design) > 1.03 * width(alone)


def test_only_a_plan_that_leans_on_observational_studies_can_tip():
    trials, family = Design([TRIAL], 0.05), PLANS["few controls"]
    assert tipping_missed_bias(trials, trials) == np.inf
    assert tipping_missed_bias(family, trials) == 0
    assert tipping_missed_bias(family, Design([TRIAL], 0.05, count=0)) == np.inf


def test_power_follows_an_se_that_depends_on_the_effect():
    formula = StudyDesign("risk", baseline=0.15)
    programme = Programme(Design([TRIAL], (formula.variance() / 600) ** 0.5))
    curve = power_curve(programme.with_formulas([formula]))
    effects = np.array([-0.07, 0.03, 0.09])
    ses = np.sqrt([formula.variance(effect) / 600 for effect in effects])
    exact = stats.norm.cdf(np.abs(effects) / ses - 1.96) + stats.norm.cdf(
        -abs(effects) / ses - 1.96
    )
    assert curve.power(effects) == pytest.approx(exact, abs=0.003)
    assert curve.detectable_effect(0.8, "below") < 0.8 * curve.detectable_effect(0.8, "above")
    beliefs = stats.norm.ppf((np.arange(2000) + 0.5) / 2000, 0.02, 0.05)
    assert curve.average_power(0.02, 0.05) == pytest.approx(curve.power(beliefs).mean(), abs=0.005)


def test_only_studies_tied_to_the_effect_bear_on_it():
    design = Design(
        kind=[STUDY, STUDY, TRIAL, STUDY, CONTROL, STUDY, TRIAL, CONTROL],
        se=1.0,
        family=[0, 0, -1, 1, 1, 2, -1, 2],
        question=[0, 1, 1, 1, -1, 2, 2, -1],
        families=[BiasModel(1.0)] * 3,
    )
    assert Programme(design).relevant_rows().tolist() == [0, 1, 2, 3, 4]
    assert Programme(design).asking(2).relevant_rows().tolist() == [5, 6, 7]


@pytest.mark.parametrize("seed", range(30))
def test_at_known_spreads_the_width_is_the_kernels(seed):
    design = random_design(np.random.default_rng(seed), questions=1 + seed % 3, pairs=seed % 3 == 0)
    known = tuple(replace(model, bias_sd_known=True) for model in design.families)
    design = design.replace(families=known, correlation_use="fixed")
    if kernel.precision(design):
        # Benchmarks of several families are tied by more than the estimator keeps.
        assert width(design) == pytest.approx(nominal(design), rel=0.1 if seed % 3 else 1e-3)
    else:
        assert width(design) == np.inf


def test_an_odd_cluster_makes_the_arms_unequal():
    formula = StudyDesign("mean", sd=1.0, clusters=5)
    assert formula.relative_variance(1.0) == pytest.approx((1 / 3 + 1 / 2) / (4 / 5))
