"""The precision of the effect at given spreads: one kernel for plans, estimates and simulations.

Given γ, a family's studies are independent weighted rows over (θ + δ, μ). Their information
reduces to three sums that add over studies, and that combine as conductances do:

    P = direct + 1 / (1/observed + 1/control)

`observed` ties the effect to the mean bias, `control` ties the mean bias to zero, and `direct`
is what a study and its own paired control say about the effect whatever the mean bias is.
All functions broadcast.
"""

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, totals
from estimators.design import Design, Kind
from estimators.kernel.sums import Information, paired_information, paired_row, weight


def spread_variances(design: Design) -> Floats:
    """The variance that each study has on top of its own noise."""
    # Experiments have family -1, and so read the last entry.
    spreads = [family.bias_sd for family in design.families] + [design.experiment_sd]
    return np.square(spreads)[design.family]


def study_information(design: Design) -> Information:
    """What one copy of each study adds to its family. An experiment's weight is `direct`."""
    variance, spread = design.se**2, spread_variances(design)
    own = weight(variance, spread)
    added = Information(
        own * (design.kind == Kind.OBSERVATIONAL),
        own * (design.kind == Kind.CALIBRATION),
        own * (design.kind == Kind.EXPERIMENT),
    )
    paired = np.flatnonzero(design.partner >= 0)
    if paired.size:
        row = paired_row(variance[paired], variance[design.partner[paired]], spread[paired])
        for sums, values in zip(added, paired_information(*row), strict=True):
            sums[paired] = values
    return added


def family_precision(information: Information, mismatch_variance: ArrayLike = 0.0) -> Floats:
    """1/(1/P + τ²). `control` includes the prior's weight, and is infinite when μ is known."""
    observed, control, direct = information
    with np.errstate(divide="ignore"):
        series = np.reciprocal(np.maximum(observed, 0.0)) + np.reciprocal(np.maximum(control, 0.0))
    unmatched = direct + 1.0 / series
    return unmatched / (1.0 + np.multiply(mismatch_variance, unmatched))


def multipliers(information: Information, mismatch_variance: ArrayLike) -> tuple[Floats, Floats]:
    """The (λ, κ) at which the linear bound of `tangent` touches the family's precision."""
    observed = np.maximum(information.observed, 0.0)
    total = observed + information.control
    balance = np.divide(observed, total, out=np.full(np.shape(total), 0.5), where=total > 0)
    return balance, 1.0 / (1.0 + np.multiply(mismatch_variance, family_precision(information)))


def tangent(
    balance: Floats, trust: Floats, mismatch_variance: ArrayLike
) -> tuple[Information, Floats]:
    """Slopes and a constant that bound a family's precision from above, for any (λ, κ).

    precision ≤ κ²·((1 − λ)²·observed + λ²·control + direct) + (1 − κ)²/τ², where κ must be 1
    if τ is 0, and λ must be 0 if μ is known.
    """
    scale = trust**2
    doubt = (1.0 - trust) ** 2
    constant = np.divide(doubt, mismatch_variance, out=np.zeros(np.shape(doubt)), where=doubt > 0)
    return Information(scale * (1.0 - balance) ** 2, scale * balance**2, scale), constant


def family_information(design: Design) -> Information:
    """The sums of each family, priors included. Experiments come last, as one more family."""
    groups = len(design.families) + 1
    group = design.family % groups
    observed, control, direct = (
        totals(group, design.count * added, groups) for added in study_information(design)
    )
    control[:-1] += [family.prior_weight for family in design.families]
    return Information(observed, control, direct)


def mismatch_variances(design: Design) -> Floats:
    """τ² of each family, and 0 for the experiments that come last."""
    return np.square([family.mismatch_sd for family in design.families] + [0.0])
