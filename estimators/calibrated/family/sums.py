"""Weighted sums over a family's studies, at every node of the variances of their biases.

Results have the axes (sets, replications, studies), and variances (sets, 1, correlations, spreads).
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats
from estimators.calibrated.data import StudyRows
from estimators.calibrated.quadrature import blocks


class RepeatedControls(NamedTuple):
    """Control questions that each have equally many rows, listed question by question.

    `common`, of shape (sets, 1, questions), is the variance of noise that a question's rows share.
    """

    rows: StudyRows
    common: Floats


class WeightedSums(NamedTuple):
    """Σw, Σw·y, Σw·y² and Σ log w, at each node."""

    weight: Floats
    pull: Floats
    squares: Floats
    logs: Floats


def independent_sums(
    rows: StudyRows, bias_variance: Floats, squared: bool = False
) -> tuple[WeightedSums, Floats]:
    """The sums of independent rows whose biases have these variances, and if `squared`, Σw²."""
    sets, replications, size = rows.y.shape
    flat = bias_variance.reshape(sets, 1, -1)
    counted = rows.count * rows.y
    factors = np.concatenate([rows.count, counted, counted * rows.y], axis=1)
    linear = np.empty((sets, factors.shape[1], flat.shape[-1]))
    logs, squares = np.zeros((2, *flat.shape))
    for part, nodes in _tiles(sets, size, flat.shape[-1]):
        weight = rows.variance[part].mT + flat[part, :, nodes]
        np.reciprocal(weight, out=weight)
        np.matmul(factors[part], weight, out=linear[part, :, nodes])
        if squared:
            squares[part, :, nodes] = rows.count[part] @ np.square(weight)
        logs[part, :, nodes] = rows.count[part] @ np.log(weight, out=weight)
    linear = linear.reshape(sets, -1, *bias_variance.shape[2:])
    total, pull, sum_of_squares = np.split(linear, [1, 1 + replications], axis=1)
    shape = bias_variance.shape
    return WeightedSums(total, pull, sum_of_squares, logs.reshape(shape)), squares.reshape(shape)


def repeated_sums(group: RepeatedControls, own: Floats, common: Floats) -> WeightedSums:
    """The sums of control questions whose rows share a bias of variance `common`."""
    sets, replications, size = group.rows.y.shape
    questions = group.common.shape[-1]
    each = size // questions
    totals = WeightedSums(*np.zeros((4, 1)))
    for part in blocks(questions, own.size * replications, 2**18):
        noise = group.common[:, 0, part]
        held = noise.shape[-1]
        columns = slice(part.start * each, (part.start + held) * each)
        # Each question becomes a set of its own.
        rows = StudyRows(
            *(
                values.reshape(sets, -1, held, each).swapaxes(1, 2).reshape(sets * held, -1, each)
                for values in group.rows.take(columns)
            )
        )
        weight, pull, squares, logs = independent_sums(rows, own.repeat(held, axis=0))[0]
        shared = common.repeat(held, axis=0) + noise.reshape(-1, 1, 1, 1)
        kept = 1.0 / (1.0 + weight * shared)
        added = weight * kept, pull * kept, squares - pull**2 * (shared * kept), logs + np.log(kept)
        summed = (sums.reshape(sets, held, *sums.shape[1:]).sum(axis=1) for sums in added)
        totals = WeightedSums(*map(np.add, totals, summed))
    return totals


def paired_sums(paired: StudyRows, partners: StudyRows, own: Floats) -> tuple[Floats, Floats]:
    """What paired controls add to the sums of their studies, whose own biases have variance `own`.

    Returns the kernel's three sums and Σ log w; and then the right-hand sides of the normal
    equations for the effect and for the common bias, and the sum of squares.
    """
    sets, replications, size = paired.y.shape
    flat = own.reshape(sets, 1, -1)
    terms = np.empty((4, *flat.shape))
    data = np.empty((3, sets, replications, flat.shape[-1]))
    for part, nodes in _tiles(sets, size, flat.shape[-1]):
        y, variance, count = (values[part] for values in paired)
        study_y, study_variance, present = (values[part] for values in partners)
        slope, weight = kernel.paired_row(variance.mT, study_variance.mT, flat[part, :, nodes])
        slope *= present.mT
        added = kernel.paired_information(slope, weight * count.mT)
        shared = slope * added.direct
        terms[:3, part, :, nodes] = np.sum(added, axis=2, keepdims=True)
        terms[3, part, :, nodes] = count @ np.log(weight)
        data[0, part, :, nodes] = study_y @ shared - y @ added.direct
        data[1, part, :, nodes] = y @ added.control + study_y @ added.observed
        squares = (count * y**2) @ weight + study_y**2 @ shared
        data[2, part, :, nodes] = squares - (2.0 * y * study_y) @ added.direct
    return terms.reshape(4, *own.shape), data.reshape(3, sets, replications, *own.shape[2:])


def _tiles(sets: int, studies: int, nodes: int) -> Iterator[tuple[slice, slice]]:
    """Blocks of sets, and of nodes where one set is large, that stay in the processor's cache."""
    return product(blocks(sets, studies * nodes), blocks(nodes, studies, 2**18))
