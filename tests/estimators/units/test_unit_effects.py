"""Each estimator against a slow, direct statement of its formula."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import root
from scipy.special import expit, stdtrit

from estimators import InputError, NoAnswerError
from estimators.units import METHODS, Settings, Units, unit_effect


def draw(size=120, seed=0, *, rounded=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 2))
    x = np.round(x) if rounded else x
    treated = rng.random(size) < expit(0.5 * x[:, 0] - 0.3)
    y = x @ [1, -0.5] + treated * (1 + 0.3 * x[:, 1]) + rng.normal(size=size)
    return Units(y, treated, x, ("a", "b"))


def with_term(units, values, name="c"):
    covariates = np.column_stack([units.covariates, values])
    return replace(units, covariates=covariates, terms=(*units.terms, name))


def effect(units, *settings, **options):
    return unit_effect(units, Settings(*settings, **options))


@pytest.mark.parametrize("method", ["means", "ols", "lin"])
def test_clustered_errors_match_dense_cr2(method):
    units = draw(60)
    clusters = np.random.default_rng(1).choice([3, 5, 8, 9, 20, 21, 22], 60)
    centred = units.covariates - units.covariates.mean(axis=0)
    blocks = [np.ones(60), units.treated, centred, centred * units.treated[:, None]]
    x = np.column_stack(blocks[: 2 + METHODS.index(method)])
    weights = np.linalg.pinv(x)[1]
    residual_maker = np.eye(60) - x @ np.linalg.pinv(x)
    columns = []
    for rows in (clusters == label for label in np.unique(clusters)):
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        columns.append(
            residual_maker[:, rows] @ (vectors / values**0.5) @ vectors.T @ weights[rows]
        )
    g = np.array(columns)
    spectrum = np.linalg.eigvalsh(g @ g.T)
    result = effect(replace(units, clusters=clusters), method)
    assert result.estimate == pytest.approx(weights @ units.outcome)
    assert result.se == pytest.approx(np.linalg.norm(g @ units.outcome))
    assert result.df == pytest.approx(spectrum.sum() ** 2 / (spectrum**2).sum())


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("form", ["hajek", "horvitz-thompson", "augmented"])
def test_weighting_matches_a_numerical_sandwich(form, estimand):
    units = draw(4000)
    units = replace(units, outcome=units.outcome + 2 + units.covariates[:, 0] ** 2)
    y, a = units.outcome, units.treated * 1.0
    x = np.column_stack([np.ones(len(y)), units.covariates])
    target = a if estimand == "att" else np.ones(len(y))

    def equations(theta):
        e = expit(x @ theta[:3])
        tilt = e if estimand == "att" else 1
        parts = [x * (a - e)[:, None]]
        for arm, chance, p in ((a, e, theta[3:8]), (1 - a, 1 - e, theta[8:])):
            fitted, w = x @ p[:3], arm * tilt / chance
            parts += [
                x * (arm * (y - fitted) if form == "augmented" else fitted)[:, None],
                target * (fitted - p[3]),
                w * (y - fitted) - p[4] * (target if form == "horvitz-thompson" else w),
            ]
        return np.column_stack(parts)

    theta = root(lambda t: equations(t).mean(axis=0), np.zeros(13), tol=1e-12).x
    slope = np.array(
        [(equations(theta + h) - equations(theta - h)).sum(0) for h in np.eye(13) * 1e-5]
    )
    contrast = np.array([0] * 6 + [1, 1] + [0] * 3 + [-1, -1])
    influence = equations(theta) @ np.linalg.solve(slope / 2e-5, contrast)
    method = "aipw" if form == "augmented" else "ipw"
    result = effect(units, method, estimand, normalised=form != "horvitz-thompson")
    assert result.estimate == pytest.approx(contrast @ theta, rel=1e-7)
    # Ours also undoes the residuals' shrinkage, which is slight with so many units.
    assert result.se == pytest.approx(np.linalg.norm(influence), rel=0.01)


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize(("estimand", "matches"), [("ate", 1), ("att", 1), ("ate", 4)])
def test_matching_matches_a_search_of_all_pairs(rounded, estimand, matches):
    units = draw(70, rounded=rounded)
    y, a, x = units.outcome, units.treated, units.covariates
    target = units.target(estimand)
    inverse = np.linalg.inv(sum(np.cov(x[arm].T) * (arm.sum() - 1) for arm in (a, ~a)))
    gaps = x[:, None] - x
    distance = np.einsum("ijk,kl,ijl->ij", gaps, inverse, gaps)

    def nearest(allowed, count):
        masked = np.where(allowed, distance, np.inf)
        return masked <= np.sort(masked)[:, [count - 1]] + 1e-12

    share = nearest(a[:, None] != a, matches) * 1.0
    share *= target[:, None] / share.sum(axis=1, keepdims=True)
    design = np.column_stack([np.ones(70), x])
    # Row i of `imputing` turns the outcomes into unit i's missing one.
    imputing, residuals = share.copy(), y.copy()
    for arm in (a, ~a):
        root_use = np.sqrt(share.sum(axis=0) * arm)
        hat = design @ np.linalg.pinv(design * root_use[:, None]) * root_use
        imputing[~arm] += (hat - share @ hat)[~arm]
        residuals[arm] -= (hat @ y)[arm]
    effects = ((2 * a - 1) * (y - imputing @ y))[target]
    local = [residuals[near].var(ddof=1) for near in nearest(a[:, None] == a, 2)]
    reuse = (target + imputing[target].sum(axis=0)) ** 2 - target - (share**2).sum(axis=0)

    result = effect(units, "matching", estimand, matches)
    assert result.estimate == pytest.approx(effects.mean())
    variance = effects.var(ddof=1) / len(effects) + reuse @ local / len(effects) ** 2
    assert result.se == pytest.approx(np.sqrt(variance))


def test_matching_with_massive_ties_is_stratification():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=200_000)
    treated = rng.random(len(x)) < 0.2 + 0.3 * x
    y = x * (1.0 + treated) + rng.normal(size=len(x))
    strata = [y[(x == v) & treated].mean() - y[(x == v) & ~treated].mean() for v in (0, 1)]
    result = effect(Units(y, treated, x[:, None] * 1.0, ("x",)), "matching")
    assert result.estimate == pytest.approx(np.average(strata, weights=np.bincount(x)))


@pytest.mark.parametrize("method", ["aipw", "matching"])
def test_intervals_cover(method):
    fits = [effect(draw(200, seed), method) for seed in range(400)]
    covered = [abs(f.estimate - 1) < stdtrit(f.df, 0.975) * f.se for f in fits]
    assert 0.93 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("method", METHODS[:5])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_bootstrap_agrees_with_the_analytic_error(method, clustered):
    units = draw(300)
    if clustered:
        units = replace(units.take(np.arange(900) // 3), clusters=np.arange(900) // 3)
    resampled = effect(units, method, bootstrap=200)
    assert resampled.se == pytest.approx(effect(units, method).se, rel=0.15)
    assert resampled.se == pytest.approx(effect(draw(300), method).se, rel=0.15)


@given(st.sampled_from(METHODS), st.sampled_from([1e-200, 1e-4, -3, 1e200]), st.integers(0, 99))
def test_no_answer_depends_on_units_of_measure_or_the_order_of_rows(method, factor, seed):
    units = draw(60, seed, rounded=seed % 2)
    other = units.take(np.random.default_rng(seed).permutation(60))
    other = replace(
        other,
        outcome=(other.outcome + 100) * factor,
        covariates=other.covariates * [factor, 1] + [0, 1e4],
    )
    first, second = effect(units, method), effect(other, method)
    assert second.estimate / factor == pytest.approx(first.estimate, abs=1e-7)
    assert second.se / abs(factor) == pytest.approx(first.se, rel=1e-6)


@pytest.mark.parametrize("method", METHODS[1:])
def test_collinearity(method):
    units = draw()
    padded = with_term(with_term(units, units.covariates @ [2, 1]), np.full(120, 0.1), "d")
    result = effect(padded, method)
    assert result.redundant == ("c", "d")
    assert result.estimate == pytest.approx(effect(units, method).estimate)
    with pytest.raises(NoAnswerError, match="the treatment follows exactly from 'c',"):
        effect(with_term(units, 2 * units.treated + 1), method)


def test_separation():
    units = draw()
    only_untreated = with_term(units, ~units.treated & (np.arange(120) < 30))
    for method in ("ipw", "aipw"):
        with pytest.raises(NoAnswerError, match=r"Separation.*'c'.*estimand='att'"):
            effect(only_untreated, method)
        rest = units.take(np.flatnonzero(only_untreated.covariates[:, 2] == 0))
        assert effect(only_untreated, method, "att").estimate == pytest.approx(
            effect(rest, method, "att").estimate, abs=0.02
        )
    with pytest.raises(NoAnswerError, match="among the treated units, 'c' never varies"):
        effect(only_untreated, "lin")
    by_threshold = replace(units, treated=units.covariates[:, 0] > 0)
    with pytest.raises(NoAnswerError, match=r"120 of 120 units follows exactly from 'a'"):
        effect(by_threshold, "ipw", "att")
    assert effect(by_threshold, "matching").unmatched == 1


def test_a_rare_treatment_is_not_poor_overlap():
    units = replace(draw(30_000), treated=np.arange(30_000) % 300 == 0)
    assert effect(units, "ols").unmatched == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"outcome": np.full(120, 0.1)}, "does not vary"),
        ({"treated": np.arange(120) == 0}, "treated arm has 1"),
        ({"clusters": draw().treated * 1}, "in one cluster"),
    ],
)
@pytest.mark.parametrize("method", METHODS)
def test_units_that_show_nothing(method, change, cause):
    with pytest.raises(NoAnswerError, match=cause):
        effect(replace(draw(), **change), method)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "matching", "bootstrap": 100},
        {"method": "ols", "estimand": "att"},
        {"method": "lin", "matches": 2},
        {"method": "aipw", "normalised": False},
        {"bootstrap": 1},
        {"method": "linn"},
    ],
)
def test_a_setting_is_never_ignored(settings):
    with pytest.raises(InputError):
        Settings(**settings)
