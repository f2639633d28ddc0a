"""The sampling variance of a two-arm study, from what its units are like.

With n units, a share p of them treated, and V the variance of one unit, se² = V / (n·p·(1 − p)).
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats

Measure = Literal["mean", "risk", "rate", "hazard"]

# A study estimates one mean for each arm, and its SE from the units or clusters that are left.
FITTED_MEANS = 2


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

    def variance(self, effect: float = 0.0) -> float:
        """Return n·se² for n unclustered units, at this true effect."""
        treated, untreated = self.treated_share, 1.0 - self.treated_share
        if self.measure == "hazard":
            # Schoenfeld's formula, which counts the events of both arms together.
            arms = 1.0 / (self._events(effect) * treated * untreated)
        else:
            arms = self._unit_variance(self._treated_level(effect)) / treated
            arms += self._unit_variance(self.baseline) / untreated
        return arms * (1.0 - self.r2) / ((1.0 - self.attrition) * self.take_up**2)

    def design_effect(self, cluster_size: ArrayLike) -> Floats:
        """Return the factor by which clusters of each size raise the variance."""
        return 1.0 + np.subtract(cluster_size, 1.0) * self.icc

    def events_per_unit(self, effect: float = 0.0) -> float | None:
        """Return the expected number of observed events for each unit; None for a mean."""
        if self.measure == "mean":
            return None
        return self._events(effect) * (1.0 - self.attrition)

    def _treated_level(self, effect: float) -> float:
        """Return the treated arm's mean, risk or rate, of which only the takers' share moves."""
        if self.ratio:
            level = self.baseline * math.exp(max(-50.0, min(effect * self.take_up, 50.0)))
        else:
            level = max(self.baseline + effect * self.take_up, 0.0)
        return min(level, 1.0) if self.measure == "risk" else level

    def _unit_variance(self, level: float) -> float:
        """Return V in an arm with this mean, risk or rate. Logs go by the delta method."""
        if self.measure == "mean":
            variance = self.sd**2
        elif self.measure == "risk":
            variance = level * (1.0 - level)
        else:
            variance = level / self.follow_up
        return variance / level**2 if self.ratio else variance

    def _events(self, effect: float) -> float:
        treated = self._arm_events(self._treated_level(effect))
        untreated = self._arm_events(self.baseline)
        return self.treated_share * treated + (1.0 - self.treated_share) * untreated

    def _arm_events(self, level: float) -> float:
        if self.measure == "risk":
            return level
        if self.measure == "rate":
            return level * self.follow_up
        return -math.expm1(-level * self.follow_up)
