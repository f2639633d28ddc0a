"""The sampling variance of a two-arm study, from what its units are like.

With n units, a share p of them treated, and V the variance of one unit, se² = V / (n·p·(1 − p)).
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats

Measure = Literal["mean", "risk", "rate", "hazard"]

# A study estimates one mean for each arm, and its SE from the units or clusters that are left.
FITTED_MEANS = 2
# Power's part in the distance that a test must cover: 0.84 of 1.96 + 0.84. With clusters the
# critical value is Student's, and about half is left. `python -m benchmarks.designs` checks both.
POWER_SHARE, POWER_SHARE_CLUSTERED = 0.3, 0.15
# No effect takes a level below this share of the baseline.
LEAST_LEVEL = 1e-9


@dataclass(frozen=True)
class StudyDesign:
    """A comparison of a treated arm with an untreated one.

    Attributes
    ----------
    ratio
        Whether the effect is the log of a ratio. Otherwise it is a difference.
    baseline
        The untreated mean or risk, or the untreated rate per unit of `follow_up`.
    r2
        The share of the variance that covariates explain.
    take_up
        The share that the offer moves into treatment. The effect is that on them.
    icc
        The correlation of two outcomes in one cluster.
    clusters
        How many are bought, once that is known.
    """

    measure: Measure
    ratio: bool = False
    sd: float = math.nan
    baseline: float = math.nan
    follow_up: float = math.nan
    treated_share: float = 0.5
    r2: float = 0.0
    attrition: float = 0.0
    take_up: float = 1.0
    icc: float = 0.0
    clusters: int | None = None

    def variance(self, effect: float = 0.0) -> float:
        """Return n·se² for n unclustered units. At no effect this is the textbook formula.

        At another effect it is the variance from which a Wald test's power follows: each arm has
        its own, and `_se_factor` allows for an SE that moves with the estimate.
        """
        shares = self.treated_share, 1.0 - self.treated_share
        level, offered = self._treated_level(effect)
        arms = [
            self._unit_variance(level) / shares[0],
            self._unit_variance(self.baseline) / shares[1],
        ]
        # The effect of the offer is scaled up to that on the takers, and so is its error.
        dilution = offered / effect if offered else self.take_up
        variance = sum(arms) * (1.0 - self.r2) / ((1.0 - self.attrition) * dilution**2)
        if self.measure == "mean" or not effect:
            return variance
        slopes = [
            self._variance_slope(level) / shares[0],
            self._variance_slope(self.baseline) / shares[1],
        ]
        return variance * self._se_factor(offered, arms, slopes) ** 2

    def relative_variance(self, effect: float) -> float:
        """Return the variance that sets the power at this effect, over the textbook one.

        Clusters are treated whole, so 5 of them at a share of a half are split 3 to 2.
        """
        whole = self
        if self.clusters:
            treated = math.floor(self.clusters * self.treated_share + 0.5)
            treated = min(max(treated, 1), self.clusters - 1)
            whole = replace(self, treated_share=treated / self.clusters)
        return whole.variance(effect) / self.variance()

    def design_effect(self, cluster_size: ArrayLike) -> Floats:
        """Return the factor by which clusters of each size raise the variance."""
        return 1.0 + np.subtract(cluster_size, 1.0) * self.icc

    def events_per_unit(self, effect: float = 0.0) -> float | None:
        """Return the expected number of observed events for each unit; None for a mean."""
        if self.measure == "mean":
            return None
        treated = self._events(self._treated_level(effect)[0])
        events = self.treated_share * treated + (1.0 - self.treated_share) * self._events(
            self.baseline
        )
        return events * (1.0 - self.attrition)

    def _treated_level(self, effect: float) -> tuple[float, float]:
        """Return the treated arm's mean, risk or rate, and the effect of the offer that it shows.

        Only the takers' share of the arm moves, and no further than a risk or a rate can.
        """
        if self.measure == "mean" and not self.ratio:
            return self.baseline, effect * self.take_up
        change = math.expm1(min(effect, 50.0)) if self.ratio else effect / self.baseline
        most = 1.0 / self.baseline - 1.0 if self.measure == "risk" else math.inf
        change = self.take_up * max(min(change, most), LEAST_LEVEL - 1.0)
        offered = math.log1p(change) if self.ratio else self.baseline * change
        return self.baseline * (1.0 + change), offered

    def _unit_variance(self, level: float) -> float:
        """Return V in an arm with this mean, risk or rate. Logs go by the delta method."""
        if self.measure == "hazard":
            return 1.0 / self._events(level)
        if self.measure == "mean":
            variance = self.sd**2
        elif self.measure == "risk":
            variance = level * (1.0 - level)
        else:
            variance = level / self.follow_up
        return variance / level**2 if self.ratio else variance

    def _variance_slope(self, level: float) -> float:
        """Return the derivative of V in the arm's level, or for a ratio in its log."""
        step = 1e-6
        rise = self._unit_variance(level) - self._unit_variance(level * (1.0 - step))
        return rise / (step if self.ratio else step * level)

    def _se_factor(self, offered: float, arms: list[float], slopes: list[float]) -> float:
        """Return the factor on the SE at which the usual formula gives the real size for 80% power.

        An arm's events set both its estimate and its variance, so the Wald statistic has an SD
        other than 1. The delta method gives it. The size then goes with 1.96 + 0.84·SD.
        """
        total = sum(arms)
        treated = arms[0] * (1.0 - offered * slopes[0] / (2.0 * total)) ** 2
        untreated = arms[1] * (1.0 + offered * slopes[1] / (2.0 * total)) ** 2
        statistic_sd = math.sqrt((treated + untreated) / total)
        share = POWER_SHARE_CLUSTERED if self.icc else POWER_SHARE
        return 1.0 + share * (statistic_sd - 1.0)

    def _events(self, level: float) -> float:
        if self.measure == "risk":
            return level
        if self.measure == "rate":
            return level * self.follow_up
        return -math.expm1(-level * self.follow_up)
