"""The default estimator against brute force: dense covariance matrices on dense grids."""

import numpy as np
import pytest

from estimators.calibrated import bias_sd_quantiles, calibrate, posterior_density
from estimators.design import BiasModel, Design, Kind


def random_case(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    rows, families = [], []
    for family in range(rng.integers(1, 4)):
        spread = rng.choice([0.0, 0.5, 3.0])
        families.append(
            BiasModel(
                spread,
                bool(rng.random() < 0.2),
                rng.choice([0.0, 0.0, 0.7]),
                0.4,
                rng.choice([np.inf, np.inf, 0.5, 0.0]),
            )
        )
        for _ in range(rng.choice([1, 2, 8])):
            bias = rng.normal(0.4, spread)
            rows.append((Kind.OBSERVATIONAL, family, -1, 1 + bias + shift * (family == 0)))
            if rng.random() < 0.3:
                rows.append((Kind.CALIBRATION, family, len(rows) - 1, bias))
        for _ in range(rng.choice([2, 3, 15])):
            rows.append((Kind.CALIBRATION, family, -1, rng.normal(0.4, spread)))
    rows += [(Kind.EXPERIMENT, -1, -1, 1.0)] * rng.integers(0, 3)
    kind, family, partner, mean = map(np.array, zip(*rows, strict=True))
    se = np.exp(rng.normal(0, 0.8, len(rows)))
    design = Design(kind, se, family, partner, 1, families, 0.2, bias_correlation=0.0)
    return design, rng.normal(mean, se)


def dense_family(design, y, index, thetas):
    """Spreads, the log joint density at (spread, θ), and the mean bias expected there."""
    model = design.families[index]
    part = design.take(np.flatnonzero(design.family == index))
    y = y[design.family == index] - model.bias_mean
    study = (part.kind == Kind.OBSERVATIONAL).astype(float)
    owner = np.where(part.partner >= 0, part.partner, np.arange(len(y)))
    spreads = np.array([model.bias_sd]) if model.bias_sd_known else np.geomspace(1e-4, 1e5, 500)
    logs, means = [], []
    for spread in spreads:
        covariance = np.diag(part.se**2) + spread**2 * (owner[:, None] == owner)
        covariance += model.mismatch_sd**2 * np.outer(study, study)
        inverse = np.linalg.inv(covariance)
        log = -np.linalg.slogdet(covariance)[1]
        log -= y @ inverse @ y - 2 * thetas * (study @ inverse @ y)
        log -= thetas**2 * (study @ inverse @ study)
        pull = inverse.sum(0) @ y - thetas * (inverse.sum(0) @ study)
        weight = inverse.sum() + model.prior_weight
        if model.bias_mean_se > 0:
            log += pull**2 / weight - np.log(weight)
        if not model.bias_sd_known:
            log += np.log(spread**4 * np.sum((part.se**2 + spread**2) ** -2.0))
        logs.append(log / 2)
        means.append(model.bias_mean + pull / weight)
    return spreads, np.array(logs), np.array(means)


def quantiles(points, mass, probabilities):
    return np.interp(probabilities, (mass.cumsum() - mass / 2) / mass.sum(), points)


@pytest.mark.parametrize(
    ("seed", "shift"), [(seed, 0) for seed in range(16)] + [(seed, 25) for seed in range(16, 24)]
)
def test_matches_dense_quadrature(seed, shift, monkeypatch):
    monkeypatch.setattr("estimators.calibrated.combine.WEIGHT_CORRECTION", 0.0)
    monkeypatch.setattr("estimators.calibrated.combine.TINY_DOUBT", (1e3, 1e4))
    design, y = random_case(seed, shift)
    options = {"guard_conflict": False, "guard_spread": False}
    fit = calibrate(design, y, **options)

    u = np.linspace(-11, 11, 3001)
    thetas = fit.estimate + fit.se * np.sinh(u) / 4
    families = [dense_family(design, y, index, thetas) for index in range(len(design.families))]
    marginals = [np.logaddexp.reduce(logs, axis=0) for _, logs, _ in families]
    trials = design.kind == Kind.EXPERIMENT
    log = (
        sum(marginals)
        - ((y[trials] - thetas[:, None]) ** 2 / (design.se[trials] ** 2 + 0.04)).sum(1) / 2
    )
    mass = np.exp(log - log.max()) * np.cosh(u)
    mass /= mass.sum()

    lower, low, median, high, upper = quantiles(
        thetas, mass, [0.025, 0.158655, 0.5, 0.841345, 0.975]
    )
    assert [fit.lower, fit.estimate, fit.upper, fit.se] == pytest.approx(
        [lower, median, upper, (high - low) / 2], abs=3e-4 * (upper - lower)
    )
    below = np.exp(np.interp(0, thetas, np.log(mass.cumsum() - mass / 2 + 1e-300)))
    assert fit.p_value == pytest.approx(2 * min(below, 1 - below), rel=5e-3, abs=1e-6)
    density = posterior_density(design, y, thetas, **options)
    assert density * np.gradient(thetas) == pytest.approx(mass, abs=1e-4 * mass.max())

    for (spreads, logs, means), marginal, own in zip(
        families, marginals, fit.families, strict=True
    ):
        joint = np.exp(logs - marginal) * mass
        assert own.bias_mean == pytest.approx((joint * means).sum(), abs=2e-3)
        assert own.bias_sd == pytest.approx(quantiles(spreads, joint.sum(1), 0.5), rel=3e-3)


def test_quantiles_of_the_spread_match_dense_quadrature():
    design, y = random_case(3)
    design = Design(**{**vars(design), "families": (BiasModel(),) * len(design.families)})
    rows = np.flatnonzero(design.family == 0)
    design, y = design.take(rows), y[rows]
    u = np.linspace(-11, 11, 2001)
    spreads, logs, _ = dense_family(design, y, 0, np.sinh(u))
    expected = quantiles(spreads, np.exp(logs) @ np.cosh(u), [0.025, 0.5, 0.975])
    assert bias_sd_quantiles(design, y, 0, [0.025, 0.5, 0.975]) == pytest.approx(expected, rel=3e-3)
