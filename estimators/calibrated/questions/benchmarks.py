"""Benchmarks: other questions that have both an experiment and an observational study.

The difference of the two is a control. It carries the experiment's noise, which all of that
question's differences share, and the family's mismatch as well as its bias.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints
from estimators.bias import fit_bias
from estimators.bias.moments import paule_mandel, pool, ratio
from estimators.calibrated.data import ABSENT, StudyRows, data_blocks
from estimators.calibrated.experiments import estimated_spread_factor
from estimators.design import BiasModel, Design, Kind


class Differenced(NamedTuple):
    """Results in which each benchmark's observational studies have become differences.

    `common`, of shape (sets, 1, studies), is the variance that the experiments add to each.
    Studies of other questions that have no experiment are absent.
    """

    rows: StudyRows
    common: Floats


def subtract_experiments(design: Design, rows: StudyRows) -> Differenced:
    """Subtract from each observational study of another question that question's experiments."""
    common = np.zeros(rows.variance.shape)
    other = design.question > 0
    studies = np.flatnonzero(other & (design.kind == Kind.OBSERVATIONAL))
    if not studies.size:
        return Differenced(rows, common)
    experiments = np.flatnonzero(other & (design.kind == Kind.EXPERIMENT))
    labels, position = np.unique(design.question, return_inverse=True)
    weights = rows.count[..., experiments] / (
        rows.variance[..., experiments] + design.experiment_sd**2
    )
    total, weighted = (np.zeros((*part.shape[:2], len(labels))) for part in (weights, rows.y))
    np.add.at(total.T, position[experiments], weights.T)
    np.add.at(weighted.T, position[experiments], (weights * rows.y[..., experiments]).T)

    y, variance, count = (part.copy() for part in rows)
    weight = total[..., position[studies]]
    y[..., studies] -= ratio(weighted[..., position[studies]], weight)
    common[..., studies] = ratio(1.0, weight)
    count[..., studies] *= weight > 0
    # A benchmark and its study's own control have one bias, which must not count twice.
    paired = np.flatnonzero(other & (design.partner >= 0))
    count[..., paired] *= count[..., design.partner[paired]] == 0
    present = count > 0
    return Differenced(
        StudyRows(y * present, np.where(present, variance, ABSENT), count), common * present
    )


def benchmarks_as_controls(design: Design, rows: StudyRows) -> tuple[Design, StudyRows]:
    """Return the design and results with each benchmark as a control, and no other effect."""
    other = (design.question > 0) & (design.kind != Kind.CALIBRATION)
    if not other.any():
        return design, rows
    (y, variance, count), common = subtract_experiments(design, rows)
    controls = design.replace(
        kind=np.where(other, Kind.CALIBRATION, design.kind),
        partner=np.where(design.question > 0, -1, design.partner),
    )
    kept = np.flatnonzero(~other | (design.kind == Kind.OBSERVATIONAL))
    return controls.take(kept), StudyRows(y, variance + common, count).take(kept)


def benchmark_differences(design: Design, y: ArrayLike) -> tuple[Ints, Floats, Floats]:
    """Return the observational rows of one data set's benchmarks, their differences and SEs."""
    [block] = data_blocks(y, design.se, design.count)[1]
    (differences, variance, _), common = subtract_experiments(design, block)
    rows = np.flatnonzero(common[0, 0] > 0)
    return rows, differences[0, 0, rows], np.sqrt(variance + common)[0, 0, rows]


def benchmark_mismatch(model: BiasModel, controls: StudyRows, benchmarks: StudyRows) -> Floats:
    """Return τ² in each data set, raised to what the benchmarks show beyond the controls' bias.

    Both have one row for each question, and the benchmarks' variances include their experiments'.
    It is the Paule-Mandel estimate about the controls' mean, with the allowance for an estimated
    spread that experiments get. With fewer than two controls, the benchmarks fit the bias
    themselves, and τ stays as it is.
    """
    floor = model.mismatch_sd**2
    y, variance, count = (part[:, 0] for part in controls.one_by_one())
    enough = (count > 0).sum(axis=1) >= 2
    if not enough.any():
        return np.full(len(y), floor)
    variance = np.where(count > 0, variance, np.inf)
    spread = np.full(len(y), model.bias_sd**2)
    if not model.bias_sd_known:
        spread = np.nan_to_num(fit_bias(y, np.sqrt(variance)).sd) ** 2
    mean, weight, _ = pool(y, count / (variance + spread[:, None]))

    y, variance, count = (part[:, 0] for part in benchmarks.one_by_one())
    present = (count > 0) & enough[:, None]
    expected = np.where(present, variance + (spread + ratio(1.0, weight) + floor)[:, None], np.inf)
    gap = y - mean[:, None]
    # With its mirror image beside it, the sample is held to a mean of 0.
    size = present.sum(axis=1)
    raised = paule_mandel(np.hstack([gap, -gap]), np.hstack([expected, expected]), 2.0 * size)
    share = ratio(np.sum(raised[:, None] / (expected + raised[:, None]), axis=1), size)
    return floor + raised * estimated_spread_factor(share, size)
