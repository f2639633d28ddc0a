"""A study's estimate and SE from the summaries of its two arms.

The formulas are the usual large-sample ones, and the defaults of `escalc` in metafor 4.8. Every
array has one element a study. Ratios are returned as their natural logs.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats

# Added to each cell of a 2×2 table that has an empty one.
ZERO_CELL_CORRECTION = 0.5


class EventCounts(NamedTuple):
    """One arm: `events` among `n` units."""

    events: Floats
    n: Floats


class MeanSummary(NamedTuple):
    """One arm: the mean and SD of `n` units."""

    mean: Floats
    sd: Floats
    n: Floats


class ArmContrast(NamedTuple):
    """Treated against control. `dof` is the SE's degrees of freedom: infinite for events."""

    estimate: Floats
    se: Floats
    dof: Floats


def has_zero_cell(treated: EventCounts, control: EventCounts) -> Bools:
    """Return where an arm has no events, or nothing but events."""
    return np.any([(arm.events == 0) | (arm.events == arm.n) for arm in (treated, control)], axis=0)


def from_events(treated: EventCounts, control: EventCounts, measure: str) -> ArmContrast:
    """Return the risk `difference`, or the log of the risk `ratio` or of the `odds` ratio."""
    added = ZERO_CELL_CORRECTION * has_zero_cell(treated, control)
    values, variances = [], []
    for arm in (treated, control):
        events, n = arm.events + added, arm.n + 2 * added
        risk = events / n
        if measure == "difference":
            values.append(risk)
            variances.append(risk * (1 - risk) / n)
        elif measure == "ratio":
            values.append(np.log(risk))
            variances.append((1 - risk) / events)
        else:
            values.append(np.log(events / (n - events)))
            variances.append(1 / events + 1 / (n - events))
    se = np.sqrt(variances[0] + variances[1])
    return ArmContrast(values[0] - values[1], se, np.full(len(se), np.inf))


def from_means(treated: MeanSummary, control: MeanSummary, measure: str) -> ArmContrast:
    """Return the `difference` of the means, the log of their `ratio`, or Hedges' g.

    Each arm keeps its own variance, so the degrees of freedom are Welch and Satterthwaite's.
    Hedges' g, the `standardised` difference, pools the variances.
    """
    if measure == "standardised":
        return _hedges_g(treated, control)
    first, second = (arm.sd**2 / arm.n for arm in (treated, control))
    estimate = treated.mean - control.mean
    if measure == "ratio":
        first, second = first / treated.mean**2, second / control.mean**2
        estimate = np.log(treated.mean / control.mean)
    variance = first + second
    dof = 1 / (
        (first / variance) ** 2 / (treated.n - 1) + (second / variance) ** 2 / (control.n - 1)
    )
    return ArmContrast(estimate, np.sqrt(variance), dof)


def _hedges_g(treated: MeanSummary, control: MeanSummary) -> ArmContrast:
    from scipy.special import gammaln

    total = treated.n + control.n
    dof = total - 2
    pooled_sd = np.sqrt(((treated.n - 1) * treated.sd**2 + (control.n - 1) * control.sd**2) / dof)
    unbiasing = np.exp(gammaln(dof / 2) - np.log(dof / 2) / 2 - gammaln((dof - 1) / 2))
    g = unbiasing * (treated.mean - control.mean) / pooled_sd
    se = np.sqrt(1 / treated.n + 1 / control.n + g**2 / (2 * total))
    return ArmContrast(g, se, dof)
