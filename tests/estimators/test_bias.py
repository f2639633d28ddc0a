import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from estimators import InputError, NoAnswerError, fit_bias
from estimators.bias import FITS
from estimators.bias.moments import paule_mandel


def criterion(method, y, se, sd):
    """What each fit minimises, written out from its definition, at each of these spreads."""
    v, t = se**2, np.atleast_1d(sd)[:, None] ** 2
    w = (v / (v + t)) ** 2 if method == "sure" else 1 / (v + t)
    r = y - (w * y).sum(1, keepdims=True) / w.sum(1, keepdims=True)
    if method == "sure":
        return (v / (v + t) ** 2 * (v * r**2 + t**2 - v**2)).sum(1)
    return (np.log(v + t) + w * r**2).sum(1) + (method == "reml") * np.log(w.sum(1))


def controls(seed, shape):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.05, 0.5, shape)
    return rng.normal(0.2, np.hypot(se, 0.2)), se


def reference_sets(data):
    reference = json.loads((data / "reference.json").read_text())
    for name, values in reference["negative_control_sets"].items():
        table = pd.read_csv(data / name)
        table = table[table.get("groundTruth", table.get("trueLogRr")) == 0]
        yield table.logRr, table.seLogRr, values["metafor"], values["EmpiricalCalibration"]
    bcg = pd.read_csv(data / "metadat_bcg.csv")
    yield bcg.yi, np.sqrt(bcg.vi), reference["bcg"], None


@pytest.mark.parametrize("method", ["ml", "reml", "dl", "pm"])
def test_fits_agree_with_metafor(data, method):
    for y, se, metafor, ohdsi in reference_sets(data):
        fit, expected = fit_bias(y, se, method), metafor["tight"][method.upper()]
        found = fit.mean, fit.mean_se, fit.sd**2, fit.q, fit.q_p_value, 100 * fit.i2
        wanted = [expected[key] for key in ("mu", "se_mu", "tau2", "Q", "Q_p", "I2")]
        assert found == pytest.approx(wanted, rel=1e-8)
        assert np.square(fit.sd_interval()) == pytest.approx(metafor["tau2_qprofile_95"], rel=1e-8)
        if ohdsi and method == "ml":
            assert fit.expected_absolute_error == pytest.approx(ohdsi["ease"], abs=1e-3)


def test_moments_are_unweighted_and_clipped():
    y, se = controls(0, 30)
    assert fit_bias(y, se, "moments").sd ** 2 == pytest.approx(y.var() - np.mean(se**2))
    assert fit_bias(y, 10 * se, "moments").sd == 0


@pytest.mark.parametrize("method", ["ml", "reml", "sure"])
def test_the_global_optimum_is_found_among_several_peaks(method):
    rng = np.random.default_rng(1)
    se = np.exp(rng.normal(0, 2, (400, 6)))
    y = se * rng.standard_t(1.5, se.shape)
    peaked = 0
    for row, sd in enumerate(fit_bias(y, se, method).sd):
        grid = np.geomspace(se[row].min() / 100, 3 * np.ptp(y[row]), 1500)
        values = criterion(method, y[row], se[row], np.r_[0, grid])
        peaked += (np.diff(np.sign(np.diff(np.r_[np.inf, values]))) > 0).sum() > 1
        best = values.min()
        assert criterion(method, y[row], se[row], sd)[0] <= best + 1e-7 * (1 + abs(best))
    assert peaked > 10 or method == "sure"


@pytest.mark.parametrize("method", FITS)
@given(unit=st.sampled_from([1e-100, 1e-4, 1e3, 1e100]), seed=st.integers(0, 999))
def test_fits_follow_the_unit_and_ignore_the_order(method, unit, seed):
    y, se = controls(seed, 12)
    fit, scaled = fit_bias(y, se, method), fit_bias((y[::-1] + 50) * unit, se[::-1] * unit, method)
    found = np.array([scaled.mean, scaled.mean_se, scaled.sd]) / unit
    assert found == pytest.approx([fit.mean + 50, fit.mean_se, fit.sd], rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("method", FITS)
def test_a_batch_with_gaps_equals_single_fits(method):
    y, se = controls(2, (3, 400, 40))
    y[0, 0, 5:], se[0, 1, 1:], se[0, 2], y[1, :, 0] = np.nan, np.inf, np.nan, np.nan
    batch = fit_bias(y, se, method)
    assert batch.sd.shape == (3, 400)
    assert batch.controls[0, :3].tolist() == [5, 1, 0]
    assert np.isnan([batch.mean[0, 2], batch.sd[0, 2]]).all()
    for at in [(0, 0), (0, 1), (1, 7), (2, 399)]:
        kept = np.isfinite(y[at] + se[at])
        one = fit_bias(y[at][kept], se[at][kept], method)
        found = batch.mean[at], batch.mean_se[at], batch.sd[at], batch.q[at]
        assert found == pytest.approx((one.mean, one.mean_se, one.sd, one.q), abs=1e-9)


@pytest.mark.parametrize("method", FITS)
def test_identical_controls_have_no_spread(method):
    fit = fit_bias([0.3] * 5, [0.1, 0.1, 0.2, 0.1, 3.0], method)
    assert (fit.mean, fit.sd, fit.i2, fit.expected_absolute_error) == pytest.approx(
        (0.3, 0, 0, 0.3)
    )


@pytest.mark.parametrize("method", ["ml", "reml", "dl", "pm"])
def test_a_wild_control_with_a_huge_se_has_almost_no_weight(method):
    y, se = controls(3, 40)
    fit, wild = fit_bias(y, se, method), fit_bias([*y, -18], [*se, 20], method)
    assert (wild.mean, wild.sd) == pytest.approx((fit.mean, fit.sd), abs=0.005)


@pytest.mark.parametrize("method", FITS)
@given(st.lists(st.tuples(st.floats(-1e25, 1e25), st.floats(1e-25, 1e25)), min_size=1, max_size=6))
def test_any_finite_controls_give_a_finite_fit(method, rows):
    fit = fit_bias(*zip(*rows, strict=True), method)
    assert np.isfinite([fit.mean, fit.mean_se, fit.sd, fit.q, fit.i2, fit.sd_interval()[0]]).all()


def test_a_very_long_set_is_at_its_optimum():
    y, se = controls(5, 100_000)
    sd = fit_bias(y, se).sd
    assert criterion("reml", y, se, sd * np.array([0.9999, 1, 1.0001])).argmin() == 1


def test_expected_absolute_error_is_the_integral():
    fit = fit_bias(*controls(4, 30))
    exact = integrate.quad(
        lambda b: abs(b) * stats.norm.pdf(b, fit.mean, fit.sd), -3, 3, points=[0]
    )
    assert fit.expected_absolute_error == pytest.approx(exact[0])


def test_paule_mandel_counts_copies():
    y, variance, count = np.array([0.0, 1.0, 3.0]), np.array([0.1, 0.2, 0.5]), np.array([3, 1, 2])
    expanded = paule_mandel(y.repeat(count), variance.repeat(count))
    assert paule_mandel(y, variance, count=count) == pytest.approx(expanded)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 0]), r"se\[1\] is 0"),
        (([1, 2], [-1, 1]), r"se\[0\] is -1"),
        (([1, 2, 3], [1, 1]), "shapes"),
        ((["a"], [1]), "numbers"),
        (([1, 2], [1, 1], "remel"), "Did you mean 'reml'"),
        (([0, 1e300], [1e-10, 1]), "units"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_bias(*arguments)


@pytest.mark.parametrize("y", [[], [np.nan, np.nan]])
def test_no_controls_have_no_answer(y):
    with pytest.raises(NoAnswerError):
        fit_bias(y, 1.0)


def test_fitting_does_not_load_scipy():
    code = (
        "import sys, estimators; estimators.fit_bias([1, 5], 1); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_spread_that_is_level_at_zero_is_zero():
    se = np.hypot([0.1, 0.15, 0.1], 0.05)
    assert fit_bias([0.9, 1.1, 0.8], se).sd == 0
