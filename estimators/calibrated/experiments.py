"""Pool the experiments, allowing for a spread among them and for SEs that are estimates."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.bias.moments import paule_mandel, pool, ratio
from estimators.calibrated.data import DataSets
from estimators.calibrated.product import SILENT, Student
from estimators.constants import CONFLICT_LEVEL
from estimators.distributions import rough_chi_square_critical

# Student's 97.5% quantile is about the normal one times 1 + this/freedom.
STUDENT_EXCESS = (1.96**2 + 1.0) / 4


class Experiments(NamedTuple):
    """The experiments' own answer in each data set, which is Student's t on `dof`.

    With no experiment the estimate is 0 and the variance infinite. `sd` is the spread among them.
    Families are tested against `test_estimate` and `test_variance`, which leave out a spread that
    chance may have raised: two trials that differ a little must still refute a far-off family.
    """

    estimate: Floats
    variance: Floats
    dof: Floats
    sd: Floats
    test_estimate: Floats
    test_variance: Floats

    @classmethod
    def of(cls, data: DataSets, floor_sd: float, guard: bool) -> "Experiments":
        """Pool the experiments on the effect in a block of data sets."""
        y, variance, count = (
            part.reshape(math.prod(part.shape[:2]), -1) for part in data.experiments
        )
        return pool_experiments(
            y,
            np.where(count > 0, variance, np.inf),
            np.where(count > 0, count, 1.0),
            floor_sd=floor_sd,
            guard=guard,
            dof=data.experiments_dof,
        )

    @classmethod
    def normal(cls, estimate: Floats, variance: Floats) -> "Experiments":
        """Experiments whose pooled answer is exactly normal."""
        dof, sd = np.full(len(estimate), np.inf), np.zeros(len(estimate))
        return cls(estimate, variance, dof, sd, test_estimate=estimate, test_variance=variance)

    @classmethod
    def none(cls, rows: int) -> "Experiments":
        return cls.normal(np.zeros(rows), np.full(rows, np.inf))

    def source(self) -> Student:
        return experiments_source(self.estimate, self.variance, self.dof)


def experiments_source(mean: Floats, variance: Floats, dof: ArrayLike = np.inf) -> Student:
    """Return the likelihood of the effect from pooled experiments, one a row."""
    return Student(mean, np.minimum(variance, SILENT), np.broadcast_to(dof, mean.shape))


def pool_experiments(
    y: Floats,
    variance: Floats,
    count: Floats | float = 1.0,
    floor_sd: float = 0.0,
    guard: bool = True,
    dof: Floats | float = np.inf,
) -> Experiments:
    """Pool along the last axis. An infinite variance marks an absent study.

    The guard raises the spread from `floor_sd` to the Paule-Mandel estimate. The part of the
    variance that then rests on an estimated spread is itself uncertain, so the variance is
    raised as for Student's t on Satterthwaite's degrees of freedom. Experiments that agree, with
    Q at most k − 1, get the fixed-effect answer.
    """
    spread = np.full(y.shape[:-1], floor_sd**2, dtype=float)
    total = variance + floor_sd**2
    mean, weight, q = pool(y, count / total)
    freedom = (count * np.isfinite(variance)).sum(axis=-1) - 1.0
    fixed_mean = mean
    doubt = fixed_share = np.ones(q.shape)
    if guard and ((q > freedom) & (freedom > 0)).any():
        raised = paule_mandel(y, total, freedom, count=count)
        spread += raised
        total = total + raised[..., None]
        mean, lessened, _ = pool(y, count / total)
        doubt = estimated_spread_factor(1.0 - ratio(lessened, weight), freedom)
        fixed_share, weight = ratio(lessened, weight * doubt), lessened

    # What each study's estimated SE adds to the doubt about its weight.
    unsure = np.zeros(total.shape)
    if np.isfinite(dof).any():
        unsure = count / dof / total * (1.0 - spread[..., None] / total) ** 2
    pooled, pooled_dof = experiments_variance_and_dof(
        weight, (unsure / total).sum(axis=-1), unsure.sum(axis=-1)
    )
    # The raised spread enters the tests from Q's 1% point on, and wholly from twice that.
    critical = rough_chi_square_critical(CONFLICT_LEVEL, np.maximum(freedom, 1.0))
    shown = np.clip(q / critical - 1.0, 0.0, 1.0)
    tested_share = np.where(weight > 0, fixed_share + shown * (1.0 - fixed_share), 1.0)
    return Experiments(
        estimate=mean,
        variance=pooled * doubt,
        dof=np.broadcast_to(pooled_dof, q.shape),
        sd=np.sqrt(spread),
        test_estimate=fixed_mean + shown * (mean - fixed_mean),
        test_variance=pooled * doubt * tested_share,
    )


def estimated_spread_factor(share: Floats, freedom: Floats) -> Floats:
    """Return the factor on a variance of which `share` is a spread estimated on `freedom`."""
    return (1.0 + STUDENT_EXCESS * ratio(share**2, freedom)) ** 2


def experiments_variance_and_dof(
    weight: Floats, second: Floats, first: Floats
) -> tuple[Floats, Floats]:
    """Return Meier's variance of a mean with estimated weights, and Satterthwaite's dof.

    With w each study's weight and n = se²·w the share of its variance that is noise, the
    arguments are Σw, Σ w²·n²/dof and Σ w·n²/dof.
    """
    unsure = ratio(ratio(second, weight), weight)
    competing = np.maximum(ratio(first, weight) - unsure, 0.0)
    with np.errstate(divide="ignore", over="ignore"):
        return (1.0 + 4.0 * competing) / weight, 1.0 / unsure
