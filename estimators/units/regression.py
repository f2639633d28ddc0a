"""The difference in means, and regression with HC2 or CR2 errors."""

import math

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.units.linear import arm_terms, orthonormalising, with_intercept
from estimators.units.sample import UnitEffect, Units
from estimators.units.variance import unshrunk

_FULL_LEVERAGE = 1 - 1e-9


def means(units: Units) -> UnitEffect:
    """Return the difference in means, with Neyman's variance and Welch's degrees of freedom."""
    if units.clusters is not None:
        return _regress(with_intercept(units.treated), units)
    arms = units.outcome[units.treated], units.outcome[~units.treated]
    parts = [arm.var(ddof=1) / len(arm) for arm in arms]
    noise = sum(part**2 / (len(arm) - 1) for part, arm in zip(parts, arms, strict=True))
    df = sum(parts) ** 2 / noise if noise else len(units) - 2
    return UnitEffect(arms[0].mean() - arms[1].mean(), math.sqrt(sum(parts)), df)


def ols(units: Units) -> UnitEffect:
    """Return the treatment's coefficient, with one slope for each covariate."""
    return _regress(with_intercept(units.treated, units.covariates), units)


def lin(units: Units, estimand: str) -> UnitEffect:
    """Regress each arm by itself, and compare the fits at the target's mean (Lin 2013)."""
    design = with_intercept(units.covariates)
    target = units.target(estimand)
    centre = target @ design / target.sum()
    in_treated = arm_terms(design[units.treated], centre, units.terms, "treated")
    in_untreated = arm_terms(design[~units.treated], centre, units.terms, "untreated")
    design[:, 1:] -= centre[1:]
    treated = units.treated[:, None]
    slopes = design[:, 1:]
    own_slopes = slopes[:, in_treated[1:]] * treated, slopes[:, in_untreated[1:]] * ~treated
    return _regress(with_intercept(treated, *own_slopes), units)


def _regress(design: Floats, units: Units) -> UnitEffect:
    """Return the coefficient of the second column, which is the treatment."""
    transform = orthonormalising(design)
    basis = (transform.T @ design.T).T
    # The coefficient is this weighted sum of the outcomes.
    weights = basis @ transform[1]
    residuals = units.outcome - basis @ (units.outcome @ basis)
    estimate = weights @ units.outcome
    if units.clusters is not None:
        return UnitEffect(estimate, *_cr2(basis, weights, residuals, units.clusters))
    df = len(design) - design.shape[1]
    leverage = np.einsum("ij,ij->i", basis, basis)
    errors = unshrunk(residuals, leverage)
    # A unit alone in its category is fitted exactly, and takes the others' variance.
    errors[leverage > _FULL_LEVERAGE] = math.sqrt(residuals @ residuals / df)
    return UnitEffect(estimate, float(np.linalg.norm(weights * errors)), df)


def _cr2(basis: Floats, weights: Floats, residuals: Floats, clusters: Ints) -> tuple[float, float]:
    """Return Bell and McCaffrey's (2002) clustered SE (CR2) and degrees of freedom.

    Each cluster's weights are multiplied by (I − QQᵀ)^(−1/2), with Q its rows of the basis.
    Q's singular values give that without a matrix of the cluster's size squared.
    """
    order = np.argsort(clusters, kind="stable")
    sizes = np.bincount(clusters)
    starts = np.cumsum(sizes) - sizes
    variance = trace = trace_of_square = 0.0
    cross = np.zeros((basis.shape[1],) * 2)
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        left, singular, _ = np.linalg.svd(basis[rows], full_matrices=False)
        leverage = singular**2
        stretch = np.where(leverage > _FULL_LEVERAGE, 0.0, unshrunk(np.ones(1), leverage))
        along = np.einsum("gmk,gm->gk", left, weights[rows]) * stretch
        adjusted = np.einsum("gmk,gk->gm", left, along)
        variance += ((adjusted * residuals[rows]).sum(axis=1) ** 2).sum()
        projected = np.einsum("gmp,gm->gp", basis[rows], adjusted)
        whole, fitted = (adjusted**2).sum(axis=1), (projected**2).sum(axis=1)
        trace += (whole - fitted).sum()
        trace_of_square += (whole**2 - 2 * whole * fitted).sum()
        cross += projected.T @ projected
    trace_of_square += (cross**2).sum()
    return math.sqrt(
        variance
    ), trace**2 / trace_of_square if variance and trace_of_square > 0 else 1.0
