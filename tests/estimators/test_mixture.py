import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize, nnls
from scipy.special import softmax, xlogy

from estimators import InputError, npmle
from estimators.mixture.entropy import regularise
from estimators.mixture.profile import mean_limits


def normal_means(rows, points, seed=0):
    rng = np.random.default_rng(seed)
    y = 1.5 * rng.standard_t(4, rows) + rng.normal(size=rows)
    grid = np.linspace(y.min(), y.max(), points)
    return y, grid, np.exp(-0.5 * (y[:, None] - grid) ** 2)


def gap(likelihood, counts, weights):
    return ((counts / (likelihood @ weights)) @ likelihood).max() / counts.sum() - 1


@given(
    st.integers(0, 10**6), st.integers(1, 1200), st.integers(1, 60), st.sampled_from([1, 5, 300])
)
def test_any_matrix_is_solved_to_its_certificate(seed, rows, points, power):
    rng = np.random.default_rng(seed)
    likelihood = rng.random((rows, points)) ** power * (rng.random((rows, points)) < 0.5)
    likelihood[np.arange(rows), rng.integers(0, points, rows)] += 1e-3
    likelihood = likelihood[:, np.r_[:points, 0]]
    counts = rng.exponential(size=rows)
    fit = npmle(likelihood, counts)
    assert fit.converged
    assert fit.weights.min() >= 0 and fit.weights.sum() == pytest.approx(1)
    assert gap(likelihood, counts, fit.weights) < 1.1e-8
    assert fit.log_likelihood == pytest.approx(counts @ np.log(likelihood @ fit.weights))


def test_rows_that_name_their_point_give_the_frequencies():
    assert npmle(np.eye(3), [1, 3, 0]).weights == pytest.approx([0.25, 0.75, 0])


def test_a_large_problem_fits_within_twice_its_memory():
    likelihood = normal_means(20_000, 100)[2]
    tracemalloc.start()
    fit = npmle(likelihood)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert gap(likelihood, np.ones(20_000), fit.weights) < 1.1e-8
    assert peak < likelihood.nbytes


def test_em_is_the_textbook_iteration_and_its_gap_bounds_its_shortfall():
    likelihood = np.repeat(normal_means(40, 20)[2], np.arange(40) % 3 + 1, axis=0)
    weights = np.full(20, 1 / 20)
    for _ in range(30):
        joint = likelihood * weights
        weights = (joint / joint.sum(axis=1, keepdims=True)).mean(axis=0)
    em = npmle(likelihood, method="em", max_steps=30)
    assert em.weights == pytest.approx(weights)
    assert not em.converged
    assert 0 < npmle(likelihood).log_likelihood - em.log_likelihood <= em.gap * len(likelihood)


def test_scaling_or_repeating_rows_changes_nothing():
    likelihood = normal_means(50, 30)[2]
    scales, counts = np.geomspace(1e-250, 1e250, 50), np.arange(1, 51)
    fit = npmle(likelihood * scales[:, None], counts)
    repeated = npmle(np.repeat(likelihood, counts, axis=0))
    assert fit.weights == pytest.approx(repeated.weights, abs=1e-5)
    assert fit.log_likelihood == pytest.approx(repeated.log_likelihood + counts @ np.log(scales))


def test_means_of_the_fit_and_of_each_row():
    y, grid, likelihood = normal_means(300, 200)
    fit = npmle(likelihood)
    posterior = fit.posterior_mean(grid)
    assert fit.mean(grid) == pytest.approx(y.mean(), abs=0.01)
    assert posterior.mean() == pytest.approx(fit.mean(grid), abs=1e-6)
    assert np.diff(posterior[y.argsort()]).min() > -1e-12
    assert fit.posterior_mean(np.c_[grid, grid**2])[:, 0] == pytest.approx(posterior)
    with pytest.raises(InputError, match="200 grid points"):
        fit.mean([1, 2])


@pytest.mark.parametrize(
    ("likelihood", "options", "message"),
    [
        ([[1, 1], [0, 0]], {}, r"likelihood\[1\] is 0"),
        ([[1, 1], [1, -1]], {}, r"likelihood\[1\].*negative"),
        ([[np.nan, 1]], {}, "NaN"),
        ([[np.inf, 1]], {}, "infinite"),
        ([1, 2], {}, "shape"),
        ([["a"]], {}, "numbers"),
        ([[1]], {"weights": [-1]}, r"weights\[0\]"),
        ([[1]], {"weights": [0]}, "Every weight"),
        ([[1]], {"weights": [1, 1]}, "shape"),
        ([[1]], {"method": "newtom"}, "newton"),
        ([[1]], {"tolerance": np.nan}, "tolerance"),
        ([[1]], {"max_steps": -1}, "max_steps"),
    ],
)
def test_bad_input(likelihood, options, message):
    with pytest.raises(InputError, match=message):
        npmle(likelihood, **options)


def test_the_regularised_fit_agrees_with_a_general_optimiser():
    rng = np.random.default_rng(1)
    likelihood, frequency = rng.random((4, 9)), rng.dirichlet(np.ones(4))
    reference = rng.dirichlet(np.ones(9))

    def loss(logits):
        g = softmax(logits)
        return 0.02 * xlogy(g, g / reference).sum() - frequency @ np.log(likelihood @ g)

    expected = softmax(minimize(loss, np.zeros(9), tol=1e-10).x)
    assert regularise(likelihood, frequency, reference, 0.02) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("inflation", [0.01, 1.0, 30.0])
@pytest.mark.parametrize(("yes", "n"), [(3, 10), (2, 1000), (300_000, 10**6)])
def test_limits_are_the_binomial_likelihood_ratio_interval(yes, n, inflation):
    frequency = np.array([n - yes, yes]) / n

    def excess(p):
        return n * frequency @ np.log(frequency / [1 - p, p]) - 1.92

    ends = np.array([brentq(excess, 1e-12, yes / n), brentq(excess, yes / n, 1 - 1e-12)])
    ends = inflation * ends / (inflation * ends + 1 - ends)
    found = mean_limits(
        np.eye(2), frequency, np.array([0.0, 1]), np.array([1, inflation]), 1.92 / n
    )
    assert found == pytest.approx(ends, abs=0.003 * np.ptp(ends))


def test_the_fit_survives_a_least_squares_step_that_gives_up(monkeypatch):
    likelihood = normal_means(100, 30)[2]
    failures = [RuntimeError("Maximum number of iterations reached.")] * 2

    def fragile(*arguments, **options):
        if failures:
            raise failures.pop()
        return nnls(*arguments, **options)

    monkeypatch.setattr("estimators.mixture.newton.nnls", fragile)
    assert gap(likelihood, np.ones(100), npmle(likelihood).weights) < 1e-6
    assert not failures
