from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from estimators import (
    BiasModel,
    Design,
    InputError,
    NoAnswerError,
    estimate_effect,
    fit_bias,
    kernel,
)
from estimators.methods import METHODS

EVERY = [(name, fit) for name, method in METHODS.items() for fit in method.fits or [None]]
J = 12
STUDIES, CONTROLS = slice(1, J + 1), slice(J + 1, None)


def paired(reps=(), seed=0, bias_mean=0.5):
    """One experiment, and studies that each have their own control. The effect is 1."""
    rng = np.random.default_rng(seed)
    kind = np.repeat([0, 1, 2], [1, J, J])
    se = rng.uniform(0.3, 1.2, len(kind))
    partner = np.r_[np.full(J + 1, -1), 1 : J + 1]
    model = BiasModel(0.8, bias_mean=bias_mean)
    design = Design(kind, se, np.sign(kind) - 1, partner, np.ones(len(kind)), (model,))
    bias = rng.normal(bias_mean, 0.8, (*reps, J))
    truth = np.concatenate([np.ones((*reps, 1)), 1 + bias, bias], axis=-1)
    return design, rng.normal(truth, se)


def pooled(y, variance):
    return np.average(y, weights=1 / variance), np.sum(1 / variance) ** -0.5


def marginal_fit(y, se, free_mean):
    """The spread that maximises the likelihood with the effect integrated out, by dense algebra."""
    biased = np.arange(len(y)) > 0

    def deviance(values):
        variance, shifted = se**2 + biased * values[0] ** 2, y - biased * values[1] * free_mean
        mean, mean_se = pooled(shifted, variance)
        return np.sum(np.log(variance) + (shifted - mean) ** 2 / variance) - 2 * np.log(mean_se)

    options = {"xatol": 1e-9, "fatol": 1e-13}
    return abs(optimize.minimize(deviance, [1, 0], method="Nelder-Mead", options=options).x[0])


@pytest.mark.parametrize("fit", METHODS["plug-in"].fits)
def test_plug_in_treats_the_fit_as_known(fit):
    design, y = paired()
    bias = fit_bias(y[CONTROLS], design.se[CONTROLS], fit)
    biased = np.arange(J + 1) > 0
    variance = design.se[: J + 1] ** 2 + biased * bias.sd**2
    found = estimate_effect(design, y, method="plug-in", fit=fit)
    expected = pooled(y[: J + 1] - biased * bias.mean, variance)
    assert (found.estimate, found.se) == pytest.approx(expected)


@pytest.mark.parametrize("fit", ["ml", "moments", "split"])
def test_zero_mean_fits_the_spread_from_the_studies(fit):
    design, y = paired(seed=1)
    se, used, half = design.se, np.r_[0 : J + 1], J // 2 + 1
    if fit == "moments":
        sd = np.sqrt(y[STUDIES].var() - np.mean(se[STUDIES] ** 2))
    else:
        fitted = used if fit == "ml" else np.r_[0, half : J + 1]
        sd, used = (
            marginal_fit(y[fitted], se[fitted], False),
            used[: half if fit == "split" else None],
        )
    found = estimate_effect(design, y, method="zero-mean", fit=fit)
    assert sd > 0.1
    expected = *pooled(y[used], se[used] ** 2 + (used > 0) * sd**2), sd
    assert (found.estimate, found.se, found.families[0].bias_sd) == pytest.approx(expected, 1e-6)


def test_illusion_keeps_the_experiment_and_narrows_its_interval():
    design, y = paired()
    sd = marginal_fit(y[: J + 1], design.se[: J + 1], True)
    claimed = (design.se[0] ** -2 + np.sum(1 / (design.se[STUDIES] ** 2 + sd**2))) ** -0.5
    found = estimate_effect(design, y, method="illusion")
    assert (found.estimate, found.se) == pytest.approx((y[0], claimed), 1e-6)


def test_paired_sure_subtracts_shrunken_controls():
    design, y = paired()
    variance = design.se**2
    bias = fit_bias(y[CONTROLS], design.se[CONTROLS], "sure")
    kept = bias.sd**2 / (bias.sd**2 + variance[CONTROLS])
    corrected = np.r_[y[0], y[STUDIES] - kept * y[CONTROLS] - (1 - kept) * bias.mean]
    found = estimate_effect(design, y, method="paired-sure")
    assert found.estimate == pytest.approx(pooled(corrected, variance[: J + 1])[0])


@pytest.mark.parametrize(
    ("method", "bias_mean", "least", "most"),
    [
        ("experiments", 0.5, 0.935, 0.965),
        ("oracle", 0.5, 0.935, 0.965),
        ("paired-sure", 0.5, 0.93, 0.965),
        ("zero-mean", 0.0, 0.89, 0.965),
        ("zero-mean", 0.5, 0.0, 0.8),
        ("illusion", 0.5, 0.0, 0.7),
    ],
)
def test_coverage(method, bias_mean, least, most):
    design, y = paired((3000,), bias_mean=bias_mean)
    found = estimate_effect(design, y, method=method)
    assert least <= np.mean((found.lower < 1) & (found.upper > 1)) <= most


@pytest.mark.parametrize("correlation", [None, 0.9])
def test_the_oracle_has_the_kernel_precision(correlation):
    design, y = paired()
    design = replace(design, bias_correlation=correlation)
    known = replace(design, families=(replace(design.families[0], bias_mean_se=0.0),))
    known = replace(known, bias_correlation=correlation or 0.0)
    found = estimate_effect(design, y, method="oracle")
    assert found.se == pytest.approx(kernel.precision(known) ** -0.5, 1e-3)


@pytest.mark.parametrize(("method", "fit"), EVERY)
def test_a_padded_batch_equals_single_data_sets_in_any_unit(method, fit):
    design, y = paired((2, 1))
    se = np.tile(design.se, (2, 1, 1))
    se[1, 0, [3, J + 3]] = np.inf
    batch = estimate_effect(design, y, se=se, method=method, fit=fit)
    assert batch.estimate.shape == batch.families[0].bias_sd.shape == (2, 1)

    kept = np.flatnonzero(np.isfinite(se[1, 0]))
    small = design.take(kept)
    small = replace(small, se=small.se * 1e-4, families=(BiasModel(0.8e-4, bias_mean=0.5e-4),))
    one = estimate_effect(small, y[1, 0, kept] * 1e-4, method=method, fit=fit)
    # Only the default's quadrature depends on the other data sets of a batch.
    slack = 0.002 if method == "calibrated" else 1e-6
    for name in ("estimate", "lower", "upper"):
        assert getattr(one, name) * 1e4 == pytest.approx(getattr(batch, name)[1, 0], abs=slack)


@pytest.mark.parametrize(("method", "fit"), EVERY)
def test_one_experiment_gives_its_own_answer(method, fit):
    design, y = paired()
    found = estimate_effect(design.take(np.array([0])), y[:1], method=method, fit=fit)
    assert (found.estimate, found.se) == pytest.approx((y[0], design.se[0]), 1e-3)


@pytest.mark.parametrize(("method", "fit"), EVERY)
def test_controls_alone_have_no_answer(method, fit):
    design, y = paired()
    controls = replace(design, partner=np.full(len(y), -1)).take(np.arange(J + 1, len(y)))
    with pytest.raises(NoAnswerError):
        estimate_effect(controls, y[CONTROLS], method=method, fit=fit)


@pytest.mark.parametrize("method", ["zero-mean", "illusion", "plug-in", "paired-sure", "oracle"])
def test_a_large_mismatch_hands_the_answer_to_the_experiment(method):
    design, y = paired()
    doubted = replace(design, families=(replace(design.families[0], mismatch_sd=1e4),))
    found = estimate_effect(doubted, y, method=method)
    assert (found.estimate, found.se) == pytest.approx((y[0], design.se[0]), 1e-3)


def test_a_count_stands_for_identical_results():
    design, y = paired()
    design = replace(design, partner=np.full(len(y), -1))
    count = np.arange(len(y)) % 3
    counted = estimate_effect(replace(design, count=count * 1.0), y, method="plug-in")
    copies = np.arange(len(y)).repeat(count)
    listed = estimate_effect(design.take(copies), y[copies], method="plug-in")
    assert (counted.estimate, counted.se) == pytest.approx((listed.estimate, listed.se))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "plugin"}, "Did you mean 'plug-in'"),
        ({"fit": "reml"}, "no choice of fit"),
        ({"method": "zero-mean", "fit": "dl"}, "ml, moments, split"),
        ({"method": "experiments", "level": 95}, "like 0.95"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        estimate_effect(*paired(), **options)
