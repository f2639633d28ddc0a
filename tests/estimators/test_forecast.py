"""Forecasts of width and power, against plain simulation of the estimator."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from estimators import BiasModel, Design, InputError, Kind, kernel
from estimators.calibrated import calibrate, calibrated_interval
from estimators.forecast import expected_widths, power_curve
from estimators.forecast.sampling import BIAS_SHAPES, own_errors, shared_errors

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
    copies = design.take(np.repeat(np.arange(len(design.se)), design.count.astype(int)))
    return replace(copies, count=np.ones(len(copies.se)))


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
}


@pytest.mark.parametrize("design", PLANS.values(), ids=PLANS)
def test_forecasts_match_plain_simulation(design):
    copies, rng = singles(design), np.random.default_rng(1)
    y = shared_errors(copies, 6000, rng) + own_errors(copies, 6000, rng)
    _, _, lower, upper = calibrated_interval(copies, y)
    curve = power_curve(design)
    assert width(design) == pytest.approx(np.median(upper - lower), rel=0.12)
    assert curve.median_width == pytest.approx(np.median(upper - lower), rel=0.04)
    for effect in (0.0, 2.8 * kernel.precision(design) ** -0.5, curve.detectable_effect()):
        simulated = np.mean((lower + effect > 0) | (upper + effect < 0))
        assert curve.power(effect) == pytest.approx(simulated, abs=0.02)
    assert curve.power(curve.detectable_effect(0.9)) == pytest.approx(0.9)


def test_expected_width_is_the_estimators_on_data_with_expected_residuals():
    design = singles(plan(BiasModel(0.3), (STUDY, 0.1, 1), (CONTROL, 0.1, 6)))
    controls = np.arange(6) / np.arange(6).std(ddof=1) * np.hypot(0.1, 0.3)
    fit = calibrate(design, np.append(0.0, controls))
    assert width(design) == pytest.approx(fit.upper - fit.lower, rel=1e-3)


def test_a_plans_width_is_the_same_in_any_batch():
    design = PLANS["a bit of everything"]
    counts = np.random.default_rng(0).integers(0, 5, (1500, 4))
    counts[:, 0], counts[:, 1] = counts[:, 0] > 0, counts[:, 0] > 2
    alone = [expected_widths(design, row[None])[0] for row in counts[::50]]
    assert expected_widths(design, counts)[::50] == pytest.approx(alone, rel=1e-6)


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
    distinct = singles(replace(copies, count=np.array([5000, 5000])))
    distinct = replace(distinct, se=unit * np.geomspace(1, 3, 10_000))
    for design in (copies, distinct):
        assert width(design) == pytest.approx(nominal(design), rel=0.02)
        assert power_curve(design).power(nominal(design) * 2.8 / 3.92) == pytest.approx(
            0.8, abs=0.02
        )


def test_power_does_not_depend_on_row_order_or_unit():
    design = PLANS["one good control"]
    other = replace(design, se=1e3 * design.se, families=(BiasModel(50),)).take(np.array([2, 0, 1]))
    effect = power_curve(design).detectable_effect()
    assert power_curve(other).detectable_effect() == pytest.approx(1e3 * effect, rel=1e-6)


def test_an_impossible_power_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        power_curve(PLANS["two experiments"]).detectable_effect(80)


@pytest.mark.parametrize("shape", BIAS_SHAPES)
def test_random_results_have_the_models_covariance(shape):
    model = BiasModel(0.5, mismatch_sd=0.4, bias_mean=1, bias_mean_se=0.3)
    design = plan(model, (STUDY, 0.3, 1), (CONTROL, 0.2, 1, 0), (CONTROL, 0.1, 1), (TRIAL, 0.4, 1))
    design, rng = replace(design, experiment_sd=0.3), np.random.default_rng(0)
    y = shared_errors(design, 200_000, rng) + own_errors(design, 200_000, rng, shape)
    expected = [
        [0.59, 0.34, 0.09, 0],
        [0.34, 0.38, 0.09, 0],
        [0.09, 0.09, 0.35, 0],
        [0, 0, 0, 0.25],
    ]
    assert y.mean(axis=0) == pytest.approx([1, 1, 1, 0], abs=0.01)
    assert np.cov(y.T) == pytest.approx(np.array(expected), abs=0.025)
