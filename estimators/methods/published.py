"""The empirical Bayes estimators of the calibration paper, one family at a time.

Each fits the distribution of biases once and then treats it as known. Arrays have one row a data
set. An infinite SE marks an absent study, whose estimate is 0.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.bias import fit_bias
from estimators.bias.criteria import Anchored, Restricted, SteinRisk
from estimators.bias.fit import standardise
from estimators.bias.moments import pool, present, ratio, unweighted_moments
from estimators.bias.search import best_spread
from estimators.design import BiasModel


class StudySample(NamedTuple):
    """Estimates and their SEs."""

    y: Floats
    se: Floats

    def only(self, kept: Bools) -> "StudySample":
        return StudySample(np.where(kept, self.y, 0.0), np.where(kept, self.se, np.inf))

    def pooled(self, bias_sd: Floats) -> tuple[Floats, Floats]:
        """The mean and its weight, at this spread."""
        return pool(self.y, 1.0 / (self.se**2 + bias_sd[:, None] ** 2))[:2]


class FamilyData(NamedTuple):
    """What a method sees of one family. `own_controls` has a column for each of the `studies`."""

    model: BiasModel
    studies: StudySample
    controls: StudySample
    own_controls: StudySample
    experiments_estimate: Floats
    experiments_weight: Floats


class FamilyAnswer(NamedTuple):
    """A family's estimate of the effect. Its `weight` is 0 where the method cannot use it.

    `variance` is given only by a method whose weight is not its inverse.
    """

    estimate: Floats
    weight: Floats
    bias_mean: Floats
    bias_sd: Floats
    variance: Floats | None = None


def left_out(data: FamilyData, _fit: str) -> FamilyAnswer:
    """Give the family no weight."""
    return FamilyAnswer(*np.zeros((4, len(data.experiments_weight))))


def plug_in(data: FamilyData, fit: str) -> FamilyAnswer:
    """Subtract the controls' mean bias, and add their spread to each study's variance."""
    usable = present(data.controls.se) > 0
    bias_sd = np.full(len(usable), data.model.bias_sd)
    if data.model.bias_sd_known or not usable.any():
        bias_mean = data.controls.pooled(bias_sd)[0]
    else:
        fitted = fit_bias(*data.controls, fit)
        bias_mean, bias_sd = np.nan_to_num(fitted.mean), np.nan_to_num(fitted.sd)
    if data.model.bias_mean_se == 0:
        bias_mean = np.full(len(usable), data.model.bias_mean)
        usable |= data.model.bias_sd_known
    mean, weight = data.studies.pooled(bias_sd)
    return FamilyAnswer(mean - bias_mean, weight * usable, bias_mean, bias_sd)


def zero_mean(data: FamilyData, fit: str) -> FamilyAnswer:
    """Take the biases to average 0, and learn their spread from the studies themselves."""
    fitted = used = data.studies
    if fit == "split" and not data.model.bias_sd_known:
        order = np.isfinite(used.se).cumsum(axis=-1)
        first_half = order <= (order[:, -1:] + 1) // 2
        used, fitted = used.only(first_half), used.only(~first_half)
    anchored = (data.experiments_weight > 0) & (fit != "moments")
    usable = (present(fitted.se) + anchored > 1) | data.model.bias_sd_known
    bias_sd = _spread(data, fitted, usable, fit)
    mean, weight = used.pooled(bias_sd)
    return FamilyAnswer(mean, weight * usable, np.zeros(len(mean)), bias_sd)


def illusion(data: FamilyData, _fit: str) -> FamilyAnswer:
    """Learn the mean bias from the gap to the experiments, which the studies then only echo."""
    usable = (data.experiments_weight > 0) & (present(data.studies.se) > 0)
    bias_sd = _spread(data, data.studies, usable, "free mean")
    mean, weight = data.studies.pooled(bias_sd)
    echo = data.experiments_estimate
    return FamilyAnswer(echo, weight * usable, mean - echo, bias_sd)


def paired_sure(data: FamilyData, _fit: str) -> FamilyAnswer:
    """Subtract from each study its own control, shrunk so as to minimise Stein's risk estimate."""
    paired = np.isfinite(data.studies.se + data.own_controls.se)
    studies, controls = data.studies.only(paired), data.own_controls.only(paired)
    bias_sd = np.full(len(paired), data.model.bias_sd)
    if paired.any() and not data.model.bias_sd_known:
        bias_sd = np.nan_to_num(fit_bias(*controls, "sure").sd)
    shrinkage = SteinRisk(controls.y, controls.se**2).shrinkage(bias_sd**2)
    in_mean = ratio(shrinkage**2, np.vecdot(shrinkage, shrinkage)[:, None])
    weights = studies.se**-2.0
    total = weights.sum(axis=-1)
    share = ratio(weights, total[:, None])
    # Each control is subtracted once for its own study, and again through the mean bias.
    subtracted = share * (1.0 - shrinkage) + in_mean * np.vecdot(share, shrinkage)[:, None]
    estimate = np.vecdot(share, studies.y) - np.vecdot(subtracted, controls.y)
    variance = (
        ratio(1.0, total)
        + np.vecdot(subtracted**2, np.where(paired, controls.se**2, 0.0))
        + bias_sd**2 * ((share - subtracted) ** 2).sum(axis=-1)
    )
    return FamilyAnswer(estimate, total, np.vecdot(in_mean, controls.y), bias_sd, variance)


def _spread(data: FamilyData, studies: StudySample, rows: Bools, fit: str) -> Floats:
    """γ from observational studies, with the effect integrated out, in these rows."""
    bias_sd = np.full(len(rows), data.model.bias_sd)
    if data.model.bias_sd_known or not rows.any():
        return bias_sd
    y, variance, centre, unit = standardise(studies.y[rows], studies.se[rows])
    outside = data.experiments_weight[rows] * unit**2
    if fit == "moments":
        spread = unweighted_moments(y, variance)
    elif fit == "free mean":
        spread = best_spread(Restricted(y, variance, outside))
    else:
        anchor = (outside > 0) * (data.experiments_estimate[rows] - centre) / unit
        spread = best_spread(Anchored(y, variance, outside, anchor))
    bias_sd[rows] = unit * np.sqrt(spread)
    return bias_sd
