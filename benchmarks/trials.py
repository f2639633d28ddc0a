"""Two-arm trials drawn unit by unit, and analysed as their users would. No design formula is used.

A difference gets the analysis of `studyfolio effect`, for many trials at once. A ratio gets the
Wald interval of its log: from Cox's model for a hazard, and otherwise by the delta method, with
clusters as the units of analysis where there are any.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from estimators.arrays import Bools, Floats


class Arm(NamedTuple):
    """One arm of many trials: arrays of shape (trials, clusters, units in a cluster).

    `time` is how long each unit was at risk of a first event; for other measures it is 1.
    """

    outcome: Floats
    time: Floats
    covariate: Floats


@dataclass(frozen=True)
class TwoArms:
    """A trial, with the keys of a scenario's study. Without `cluster_size`, `steps` are units."""

    measure: str
    ratio: bool
    steps: int
    keys: dict[str, Any] = field(default_factory=dict)

    @property
    def cluster_size(self) -> int:
        return self.keys.get("cluster_size", 1)

    def draw(self, effect: float, trials: int, rng: np.random.Generator) -> tuple[Arm, Arm]:
        """Return the treated and the untreated arm. Attrition takes the same share of each."""
        treated = int(self.steps * self.keys.get("treated_share", 0.5) + 0.5)
        kept = 1.0 - self.keys.get("attrition", 0.0)
        size = self.cluster_size
        arms = []
        for steps, arm_effect in ((treated, effect), (self.steps - treated, 0.0)):
            shape = (steps, round(size * kept)) if size > 1 else (round(steps * kept), 1)
            arms.append(self._arm(arm_effect, (trials, *shape), rng))
        return arms[0], arms[1]

    def rejects(self, treated: Arm, untreated: Arm) -> Bools:
        """Return whether each trial's 95% interval excludes no effect."""
        estimate, se, dof = self.analyse(treated, untreated)
        with np.errstate(invalid="ignore"):
            return np.abs(estimate) > stats.t.isf(0.025, np.minimum(dof, 1e9)) * se

    def analyse(self, treated: Arm, untreated: Arm) -> tuple[Floats, Floats, Floats | float]:
        """Return each trial's estimate, its SE, and the degrees of freedom."""
        is_clustered = self.cluster_size > 1
        if self.measure == "hazard" and not is_clustered:
            return *_cox(treated, untreated), np.inf
        counts = np.array([treated.outcome.shape[1], untreated.outcome.shape[1]])[:, None]
        means, variances = np.swapaxes([_mean(arm, self) for arm in (treated, untreated)], 0, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.ratio and self.measure != "mean" and not is_clustered:
                # An arm without events gets half of one, as in a table of counts.
                half = 0.5 / counts / self.keys.get("follow_up", 1.0)
                variances = np.where(means == 0, 2.0 * half**2, variances)
                means = np.where(means == 0, half, means)
            if self.ratio:
                means, variances = np.log(means), variances / means**2
            # Bell and McCaffrey's degrees of freedom for clusters, and Welch's for units.
            parts = (
                1.0 / counts
                if is_clustered or (self.ratio and self.measure != "mean")
                else variances
            )
            dof = parts.sum(axis=0) ** 2 / (parts**2 / (counts - 1)).sum(axis=0)
        return means[0] - means[1], np.sqrt(variances.sum(axis=0)), dof

    def _arm(self, effect: float, shape: tuple[int, ...], rng: np.random.Generator) -> Arm:
        keys, icc = self.keys, self.keys.get("icc", 0.0)
        baseline, follow_up = keys.get("baseline", 0.0), keys.get("follow_up", 1.0)
        taken = baseline * np.exp(effect) if self.ratio else baseline + effect
        take_up = keys.get("take_up", 1.0)
        level = taken if take_up == 1 else np.where(rng.random(shape) < take_up, taken, baseline)
        clusters, ones = (*shape[:2], 1), np.ones((1, *shape[1:]))
        if self.measure == "mean":
            r2 = keys.get("r2", 0.0)
            covariate = rng.standard_normal(shape) if r2 else 0.0 * ones
            noise = np.sqrt(1.0 - icc) * rng.standard_normal(shape)
            noise += np.sqrt(icc) * rng.standard_normal(clusters)
            outcome = level + keys["sd"] * (np.sqrt(r2) * covariate + np.sqrt(1.0 - r2) * noise)
            return Arm(outcome, ones, covariate)
        if self.measure == "rate":
            expected = level * follow_up
            if icc:
                expected = rng.gamma(expected * (1.0 - icc) / icc, icc / (1.0 - icc), clusters)
            return Arm(rng.poisson(expected, shape) / follow_up, ones, 0.0 * ones)

        risk = average = level if self.measure == "risk" else -np.expm1(-level * follow_up)
        if icc:
            risk = rng.beta(risk * (1.0 - icc) / icc, (1.0 - risk) * (1.0 - icc) / icc, clusters)
        chance = rng.random(shape)
        event = chance < risk
        if self.measure == "risk":
            return Arm(1.0 * event, ones, 0.0 * ones)
        # Over all clusters the times are exponential, so the hazards are proportional.
        quantile = average * chance / np.maximum(risk, chance)
        return Arm(1.0 * event, -np.log1p(-quantile) / level, 0.0 * ones)


def _mean(arm: Arm, trial: TwoArms) -> tuple[Floats, Floats]:
    """Return an arm's mean or rate, and its variance from the scatter among clusters or units."""
    outcome, time = arm.outcome.sum(axis=2), arm.time.sum(axis=2)
    if trial.keys.get("r2"):
        covariate = arm.covariate.sum(axis=2)
        centred = covariate - covariate.mean(axis=1, keepdims=True)
        slope = np.vecdot(centred, outcome) / np.vecdot(centred, centred)
        outcome = outcome - slope[:, None] * covariate
    mean = outcome.sum(axis=1) / time.sum(axis=1)
    residuals = outcome - mean[:, None] * time
    return mean, residuals.var(axis=1, ddof=1) / outcome.shape[1] / time.mean(axis=1) ** 2


def _cox(treated: Arm, untreated: Arm) -> tuple[Floats, Floats]:
    """Return Cox's log hazard ratio and its SE, by Newton's method."""
    event, time = (np.hstack([treated[i][..., 0], untreated[i][..., 0]]) for i in (0, 1))
    is_treated = np.arange(event.shape[1]) < treated.outcome.shape[1]
    # From the last time to the first, with the units that had no event before all others.
    order = np.argsort(np.where(event > 0, -time, -np.inf), axis=1)
    first = event.shape[1] - int(event.sum(axis=1).max())
    arm, event = is_treated[order], np.take_along_axis(event, order, 1)[:, first:]
    at_risk, others = arm.cumsum(axis=1)[:, first:], (~arm).cumsum(axis=1)[:, first:]
    estimate = np.zeros(len(event))
    for _ in range(8):
        weighted = at_risk * np.exp(estimate)[:, None]
        share = weighted / (weighted + others)
        information = np.maximum(np.vecdot(event, share * (1.0 - share)), 1e-12)
        estimate += np.clip(np.vecdot(event, arm[:, first:] - share) / information, -2.0, 2.0)
    return estimate, information**-0.5
