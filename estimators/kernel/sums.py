"""What each study adds to the four sums of its family and question.

Within one question, a family's studies are independent weighted rows over the effect and the
question's mean bias. Their information adds over studies, in four sums:

observed
    Ties the effect to the question's mean bias: observational studies.
control
    Ties the family's mean bias to zero: the prior, and controls that are questions of their own.
direct
    Bears on the effect whatever the mean bias: a study less its paired control, or an experiment.
paired
    Ties the question's mean bias to zero: paired controls.

Arrays of sums have these four on their first axis. Their last axis runs over groups: the
families, and then the experiments.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints, totals
from estimators.design import Design, Kind

OBSERVED, CONTROL, DIRECT, PAIRED = range(4)


class Information(NamedTuple):
    """Three sums over (effect, mean bias), where `control` is all that ties that mean to zero."""

    observed: Floats
    control: Floats
    direct: Floats


def weight(variance: ArrayLike, spread_variance: ArrayLike) -> Floats:
    """Return the weight of an unpaired study: 1 / (se² + the variance of its own bias)."""
    return 1.0 / np.add(variance, spread_variance)


def paired_row(
    variance: ArrayLike, partner_variance: ArrayLike, bias_variance: ArrayLike
) -> tuple[Floats, Floats]:
    """Return the slope r at which y_control − r·y_study is independent of y_study, and its weight.

    `bias_variance` is that of the part of the bias that only these two share.
    """
    slope = np.multiply(bias_variance, weight(partner_variance, bias_variance))
    return slope, weight(variance, slope * partner_variance)


def paired_information(slope: Floats, row_weight: Floats) -> Information:
    """Return what a paired control adds. It also moves part of its study's weight to `direct`."""
    control = row_weight * (1.0 - slope)
    return Information(-slope * control, control, slope * row_weight)


def family_precision(information: Information, shared_variance: ArrayLike = 0.0) -> Floats:
    """Return 1/(1/P + `shared_variance`), with P = direct + 1/(1/observed + 1/control).

    This is a lone family's precision, if it has no pairs or its biases are independent.
    """
    observed, control, direct = information
    with np.errstate(divide="ignore"):
        series = np.reciprocal(np.maximum(observed, 0.0)) + np.reciprocal(np.maximum(control, 0.0))
    unshared = direct + 1.0 / series
    return unshared / (1.0 + np.multiply(shared_variance, unshared))


def lone_controls(design: Design) -> Bools:
    """Mark the controls that share their question with no other study."""
    return (design.kind == Kind.CALIBRATION) & (design.partner < 0) & (design.question <= 0)


def own_variances(design: Design) -> Floats:
    """Return the variance that each study has beyond its noise and shares with no other study.

    That is `experiment_sd`² for an experiment, γ² for a lone control, and else (1 − ρ_f)·γ².
    """
    # Experiments have family -1, and so read the last entry.
    whole = np.square([model.bias_sd for model in design.families] + [design.experiment_sd])
    own = whole * np.append(1.0 - design.family_correlations, 1.0)
    return np.where(lone_controls(design), whole[design.family], own[design.family])


def study_sums(design: Design) -> Floats:
    """Return what one copy of each study adds to the sums of its question: shape (4, studies).

    A control that repeats counts as an observational study of a question whose effect is known.
    """
    variance, own = design.se**2, own_variances(design)
    part = np.where(lone_controls(design), CONTROL, OBSERVED)
    part[design.kind == Kind.EXPERIMENT] = DIRECT
    added = np.zeros((4, len(part)))
    added[part, np.arange(len(part))] = weight(variance, own)
    paired = np.flatnonzero(design.partner >= 0)
    if paired.size:
        row = paired_row(variance[paired], variance[design.partner[paired]], own[paired])
        observed, control, direct = paired_information(*row)
        added[:, paired] = observed, np.zeros(len(paired)), direct, control
    return added


def group_sums(added: Floats, group: Ints, groups: int) -> Floats:
    """Add up an array of shape (4, studies) within each group: shape (4, groups)."""
    return np.array([totals(group, part, groups) for part in added])
