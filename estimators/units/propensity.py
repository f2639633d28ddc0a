"""The chance of treatment, by logistic regression, and what it shows about overlap."""

import math
from dataclasses import dataclass

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.units.linear import with_intercept
from estimators.units.sample import Units

_STEPS = 60
# A unit has almost no counterpart when the other arm is this much rarer among units like it
# than in the whole study.
_RARE = 0.1
# This many units of each arm show the overlap as well as all of them.
_SAMPLE = 5_000


@dataclass(frozen=True)
class Propensity:
    """A logistic fit.

    Attributes
    ----------
    separated
        The units whose arm the covariates predict perfectly.
    direction
        The last step of the coefficients, which under separation points to its cause.
    """

    design: Floats
    log_odds: Floats
    separated: Bools
    direction: Floats

    @property
    def score(self) -> Floats:
        return logistic(self.log_odds)


def logistic(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(log_odds, -700)))


def information(design: Floats, score: Floats) -> Floats:
    return (design.T * (score * (1 - score))) @ design


def fit_propensity(units: Units) -> Propensity:
    """Fit a logistic regression by Newton's method, halving any step that loses likelihood."""
    design, treated = with_intercept(units.covariates), units.treated * 1.0
    log_odds = np.full(len(units), math.log(treated.sum() / (1 - treated).sum()))
    against = 1 - 2 * treated
    for _ in range(_STEPS):
        score = logistic(log_odds)
        gradient = (treated - score) @ design
        direction = np.linalg.lstsq(information(design, score), gradient, rcond=1e-15)[0]
        step = design @ direction
        # A step this short always raises the likelihood, which is dear to compute.
        if np.abs(step).max() > 1:
            loss = np.logaddexp(0, against * log_odds).sum()
            while np.logaddexp(0, against * (log_odds + step)).sum() > loss + 1e-12:
                step /= 2
        log_odds = log_odds + step
        if gradient @ direction < 1e-9:
            break
    # At a finite optimum the steps vanish. Separated units' log odds go on growing by about 1.
    return Propensity(design, log_odds, against * step < -0.1, direction.astype(float))


def unmatched_share(units: Units, estimand: str) -> float:
    """Return the share of the target that has almost no counterpart in the other arm."""
    rng = np.random.default_rng(0)
    arms = [np.flatnonzero(~units.treated), np.flatnonzero(units.treated)]
    drawn = [
        arm if len(arm) <= _SAMPLE else rng.choice(arm, _SAMPLE, replace=False) for arm in arms
    ]
    sample = units.take(np.concatenate(drawn))
    stands_for = np.array([len(arm) / len(part) for arm, part in zip(arms, drawn, strict=True)])
    log_odds = fit_propensity(sample).log_odds + math.log(stands_for[1] / stands_for[0])
    other = logistic(np.where(sample.treated, -log_odds, log_odds))
    share = len(arms[1]) / len(units)
    usual = np.minimum(np.where(sample.treated, 1 - share, share), 0.5)
    weights = stands_for[sample.treated * 1] * sample.target(estimand)
    return float(np.average(other < _RARE * usual, weights=weights))
