"""Nearest-neighbour matching with replacement, after Abadie and Imbens (2006, 2011)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, NoAnswerError
from estimators.units.linear import orthonormalising, with_intercept
from estimators.units.neighbours import TIE, BlockTree, PointTree
from estimators.units.sample import UnitEffect, Units
from estimators.units.variance import from_influence, own_share, unshrunk

# Roughly the number of differences that the search may take: a few minutes' work.
MAX_SEARCH = 50_000_000_000
# Up to this many continuous terms, or beyond this many matches, SciPy's tree is the faster.
_FEW_DIMENSIONS, _FEW_MATCHES = 6, 20


@dataclass(frozen=True)
class _MatchedArm:
    """Units with equal covariates form one cell, so a million ties cost no more than one."""

    rows: Ints
    cell: Ints
    count: Ints
    design: Floats
    tree: PointTree | BlockTree

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.cell, values).astype(float, copy=False)


def matching(units: Units, estimand: str, matches: int) -> UnitEffect:
    """Match on the Mahalanobis distance. Every unit tied with the last match counts too."""
    treated, untreated = _arms(units, matches)
    y, target = units.outcome, units.target(estimand)
    design = with_intercept(units.covariates)
    effects, fitted_effects, residuals = np.zeros((3, len(units)))
    # Each unit's summed weight as a match, with and without the correction, and its summed squares.
    corrected, used, used_squared = np.zeros((3, len(units)))
    for sign, donors, takers in ((1, treated, untreated), (-1, untreated, treated)):
        imputing = target[takers.rows[0]]
        use = np.ones(len(donors.count))
        if imputing:
            # Row i holds the weight of each unit of a cell in the match for cell i.
            share = _nearest(donors, takers.tree.points, matches)
            use = takers.count @ share
        # Matches are never exact. A regression on the matched units corrects for the gap.
        mass = use * donors.count
        inverse = np.linalg.pinv((donors.design.T * mass) @ donors.design, 1e-10, hermitian=True)
        fitted = design @ (inverse @ ((use * donors.total(y[donors.rows])) @ donors.design))
        residuals[donors.rows] = (y - fitted)[donors.rows]
        fitted_effects += sign * fitted
        if imputing:
            nearby = (share @ donors.total(residuals[donors.rows]))[takers.cell]
            effects[takers.rows] = sign * ((fitted - y)[takers.rows] + nearby)
            gap = takers.count @ takers.design - mass @ donors.design
            corrected[donors.rows] = (use * (1 + donors.design @ (inverse @ gap)))[donors.cell]
            used[donors.rows] = use[donors.cell]
            used_squared[donors.rows] = (takers.count @ share.power(2))[donors.cell]

    size, estimate = target.sum(), effects[target].mean()
    weights = target + corrected
    if units.clusters is not None:
        # The estimate's linear form, as in Otsu and Rai (2017), summed within clusters.
        influence = target * (fitted_effects - estimate)
        for sign, side in ((1, units.treated), (-1, ~units.treated)):
            leverage = own_share(target + used, side, units.clusters)
            influence += sign * side * weights * unshrunk(residuals, leverage)
        se, df = from_influence(influence, units.clusters)
    else:
        # The spread of the matched differences misses what a unit adds by being used many times.
        parts = target * (effects - estimate) ** 2 * size / (size - 1)
        reuse = weights**2 - target - used_squared
        for arm in (treated, untreated):
            if (needed := arm.total(used[arm.rows]) > 0).any():
                variance = _local_variance(arm, residuals[arm.rows], needed)
                parts[arm.rows] += reuse[arm.rows] * variance[arm.cell]
        se = math.sqrt(max(parts.sum(), 0))
        df = from_influence(np.sqrt(np.maximum(parts[target + used > 0], 0)), None)[1]
    return UnitEffect(estimate, se / size, df, target + used)


def _arms(units: Units, matches: int) -> tuple[_MatchedArm, _MatchedArm]:
    masks = units.treated, ~units.treated
    if (smaller := min(mask.sum() for mask in masks)) < matches:
        raise NoAnswerError(f"One arm has {smaller} units, too few for {matches} matches each.")
    within = np.vstack([units.covariates[m] - units.covariates[m].mean(axis=0) for m in masks])
    whitening = orthonormalising(within) * math.sqrt(len(units))
    # The indicator of a category counts as part of a dimension: a small part if it is rare.
    varying = (units.covariates != np.median(units.covariates, axis=0)).mean(axis=0)
    dimensions = np.minimum(4 * varying, 1).sum()
    continuous = sum(len(np.unique(term[:1000])) > 2 for term in units.covariates.T)
    arms = []
    for mask in masks:
        rows = np.flatnonzero(mask)
        rows = rows[np.lexsort(units.covariates[rows].T)]
        ordered = units.covariates[rows]
        first = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
        cell, points = np.cumsum(first) - 1, ordered[first]
        scaled = points @ whitening
        many = continuous > _FEW_DIMENSIONS and matches <= _FEW_MATCHES
        tree = BlockTree(scaled, max(matches, 2)) if many else PointTree(scaled)
        arms.append(_MatchedArm(rows, cell, np.bincount(cell), with_intercept(points), tree))
    cells, terms = sum(len(arm.count) for arm in arms), len(units.terms)
    # A tree visits about twice as many cells for each further dimension, and at most all.
    if cells * min(cells, 8 * 2**dimensions) * terms > MAX_SEARCH:
        raise InputError(
            f"Matching {cells:,} different units on {terms} covariate terms is past the limit. "
            "Use fewer covariates, or the method aipw."
        )
    return arms[0], arms[1]


def _nearest(arm: _MatchedArm, points: Floats, matches: int) -> csr_array:
    """Return points × cells: 1/(units matched) at each cell that holds a point's nearest units."""
    found = []
    for query, cell, distance in arm.tree.near(points, matches):
        is_first = np.diff(query, prepend=-1) != 0
        starts, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        units = arm.count[cell]
        so_far = np.cumsum(units)
        last = np.searchsorted(so_far, so_far[starts] - units[starts] + matches)
        inside = distance <= distance[last][run] + TIE
        matched = np.bincount(run, units * inside)[run]
        found.append((1 / matched[inside], query[inside], cell[inside]))
    share, row, column = map(np.concatenate, zip(*found, strict=True))
    return csr_array((share, (row, column)), shape=(len(points), len(arm.count)))


def _local_variance(arm: _MatchedArm, residuals: Floats, needed: Bools) -> Floats:
    """Return the variance among a cell's units, or between its only unit and the nearest."""
    share = _nearest(arm, arm.tree.points[needed], 2)
    size = (share > 0) @ arm.count
    spread = share @ arm.total(residuals**2) - (share @ arm.total(residuals)) ** 2
    variance = np.zeros(len(arm.count))
    variance[needed] = spread * size / (size - 1)
    return variance
