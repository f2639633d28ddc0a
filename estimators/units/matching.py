"""Nearest-neighbour matching with replacement, after Abadie and Imbens (2006, 2011)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import InputError, NoAnswerError
from estimators.units.linear import orthonormalising, with_intercept
from estimators.units.sample import UnitEffect, Units
from estimators.units.variance import from_influence, own_share, unshrunk

# Roughly the number of differences that the search may take: a few minutes' work.
MAX_SEARCH = 50_000_000_000
_NEIGHBOURS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class _Arm:
    """Units with equal covariates form one cell, so a million ties cost no more than one."""

    rows: Ints
    cell: Ints
    count: Ints
    design: Floats
    tree: KDTree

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
            share = _nearest(donors, takers.tree.data, matches)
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


def _arms(units: Units, matches: int) -> tuple[_Arm, _Arm]:
    masks = units.treated, ~units.treated
    if (smaller := min(mask.sum() for mask in masks)) < matches:
        raise NoAnswerError(f"One arm has {smaller} units, too few for {matches} matches each.")
    within = np.vstack([units.covariates[m] - units.covariates[m].mean(axis=0) for m in masks])
    whitening = orthonormalising(within) * math.sqrt(len(units))
    arms = []
    for mask in masks:
        rows = np.flatnonzero(mask)
        rows = rows[np.lexsort(units.covariates[rows].T)]
        ordered = units.covariates[rows]
        first = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
        cell, points = np.cumsum(first) - 1, ordered[first]
        tree = KDTree(points @ whitening, leafsize=32, balanced_tree=False)
        arms.append(_Arm(rows, cell, np.bincount(cell), with_intercept(points), tree))
    cells, terms = sum(len(arm.count) for arm in arms), len(units.terms)
    # A tree visits about twice as many cells for each further dimension, and at most all. The
    # indicator of a rare category counts as a small part of one.
    varying = (units.covariates != np.median(units.covariates, axis=0)).mean(axis=0)
    dimensions = np.minimum(4 * varying, 1).sum()
    if cells * min(cells, 8 * 2**dimensions) * terms > MAX_SEARCH:
        raise InputError(
            f"Matching {cells:,} different units on {terms} covariate terms is past the limit. "
            "Use fewer covariates, or the method aipw."
        )
    return arms[0], arms[1]


def _nearest(arm: _Arm, points: Floats, matches: int) -> csr_array:
    """For each point, 1/(units matched) at each of the cells that hold its nearest units."""
    cells = len(arm.count)
    pending, reach = np.arange(len(points)), matches + 1
    found = []
    while len(pending):
        reach = min(reach, cells)
        unfinished = []
        for batch in np.array_split(pending, len(pending) * reach // _NEIGHBOURS_AT_ONCE + 1):
            # Starting threads costs more than a small search.
            workers = -1 if len(batch) > 5_000 else 1
            distance, cell = arm.tree.query(points[batch], range(1, reach + 1), workers=workers)
            last = (np.cumsum(arm.count[cell], axis=1) >= matches).argmax(axis=1)
            inside = distance <= np.take_along_axis(distance, last[:, None], 1) + 1e-9
            done = ~inside[:, -1] | (reach == cells)
            unfinished.append(batch[~done])
            i, j = np.nonzero(inside & done[:, None])
            matched = (arm.count[cell] * inside).sum(axis=1)
            found.append((1 / matched[i], batch[i], cell[i, j]))
        pending, reach = np.concatenate(unfinished), reach * 4
    share, row, column = map(np.concatenate, zip(*found, strict=True))
    return csr_array((share, (row, column)), shape=(len(points), cells))


def _local_variance(arm: _Arm, residuals: Floats, needed: Bools) -> Floats:
    """The variance among a cell's units or, if it has only one, that unit and its nearest."""
    share = _nearest(arm, arm.tree.data[needed], 2)
    size = (share > 0) @ arm.count
    spread = share @ arm.total(residuals**2) - (share @ arm.total(residuals)) ** 2
    variance = np.zeros(len(arm.count))
    variance[needed] = spread * size / (size - 1)
    return variance
