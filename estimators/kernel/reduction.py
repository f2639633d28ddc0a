"""From a design to the kernel and the sums of its effect."""

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.design import Design, Kind
from estimators.kernel.benchmarks import MeanInformation
from estimators.kernel.effect import Kernel
from estimators.kernel.sums import CONTROL, group_sums, study_sums


def precision(design: Design) -> float:
    """Return 1/Var(θ) at the assumed spreads.

    The estimate is generalised least squares on all the studies, in which no family's
    observational studies of the effect have a negative total weight.
    """
    present = design.take(np.flatnonzero((design.count > 0) & np.isfinite(design.se)))
    kernel, sums = reduced(present)
    return float(kernel.precision(sums))


def reduced(design: Design) -> tuple[Kernel, Floats]:
    """Return the kernel of question 0, and its sums at the design's counts: shape (4, groups).

    The control sums hold the priors, and what the other questions say about each mean bias. If
    those questions tie several families together, that part is the kernel's `coupling` instead.
    """
    groups = len(design.families) + 1
    added = study_sums(design) * design.count
    others = design.question > 0
    sums = group_sums(np.where(others, 0.0, added), design.family % groups, groups)
    control, coupling = mean_information(design, added, others)
    sums[CONTROL, :-1] += control
    return Kernel.of(design).with_coupling(coupling), sums


def mean_information(design: Design, added: Floats, rows: Bools) -> tuple[Floats, Floats | None]:
    """Return what the priors and the questions of these rows say about the mean biases.

    That is a diagonal of shape (families,), plus a matrix for the families that are tied to one
    another, or None. `added` is what each row adds to the sums of its question.
    """
    control = np.array([model.prior_weight for model in design.families], dtype=float)
    rows = rows & (design.count > 0)
    if not (rows.any() and design.families):
        return control, None
    families, groups = len(control), len(control) + 1
    labels, question = np.unique(design.question[rows], return_inverse=True)
    cells = question * groups + design.family[rows] % groups
    sums = group_sums(added[:, rows], cells, len(labels) * groups).reshape(4, -1, groups)
    is_effect = np.isin(labels, design.question[design.kind != Kind.CALIBRATION])
    kernel = Kernel.of(design)
    # A control has no mismatch.
    unmatched = Kernel(kernel.bias, np.zeros(groups), kernel.own_bias, np.zeros(groups))
    matrix = MeanInformation(kernel, sums[:, is_effect], families).total()
    matrix += MeanInformation(unmatched, sums[:, ~is_effect], families, known=True).total()

    free = np.isfinite(control)
    matrix *= np.outer(free, free)
    tied = (matrix * ~np.eye(families, dtype=bool)).any(axis=0)
    control += np.diagonal(matrix) * ~tied
    return control, matrix * np.outer(tied, tied) if tied.any() else None
