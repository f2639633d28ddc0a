"""The power of the default estimator, from a seeded simulation of it.

Without results on the effect, the estimator moves in step with the least-squares estimate. Draws in
which that estimate is 0 then give the whole curve: each shows how far the interval reaches from it.
"""

import math
from dataclasses import replace

import numpy as np

from estimators import kernel
from estimators.arrays import Floats
from estimators.calibrated import calibrated_interval
from estimators.design import Design, Kind
from estimators.distributions import normal_below, normal_quantile
from estimators.forecast.conditional import conditional_steps, conditional_width
from estimators.forecast.curve import MAX_STEPS, PowerCurve, Steps
from estimators.forecast.probe import FEWEST_REPS, Probe, affordable, compacted
from estimators.forecast.programme import Programme
from estimators.forecast.width import expected_widths

# The Monte Carlo error aimed at, in power.
TARGET_ERROR = 0.005
FIRST_REPS, CONDITIONAL_REPS = 384, 4000
# The effects, in SEs from the threshold, at which the studies' own SEs are worked out again.
GAIN_GRID = np.geomspace(1.0, 32.0, 13)


def power_curve(
    studies: Design | Programme, *, threshold: float = 0.0, rng: int | np.random.Generator = 0
) -> PowerCurve:
    """Return the power curve of a plan whose assumptions hold, with both guards on.

    Completed results are kept as they are, so after them it is the conditional power.
    """
    programme = compacted(Programme.of(studies))
    curve = _at_planned_ses(programme, threshold, np.random.default_rng(rng))
    return replace(curve, gains=_gains(programme, threshold))


def stated_width(studies: Design | Programme) -> float:
    """Return the width to state for a plan: that of `expected_widths`, or a simulated median.

    Two or more completed results have real residuals, on which the guards act. The estimator is
    then run on them.
    """
    programme = Programme.of(studies)
    if programme.completed.sum() < 2:
        design = programme.design
        return float(expected_widths(design, design.count[None])[0])
    programme = compacted(programme)
    if not len(programme.design.se):
        return math.inf
    probe = Probe(programme, np.random.default_rng(0))
    return conditional_width(probe, affordable(programme, FIRST_REPS))


def _gains(programme: Programme, threshold: float) -> tuple[Floats, Floats] | None:
    """Return `PowerCurve.gains`."""
    if not programme.formulas.any() or not (planned := kernel.precision(programme.design)):
        return None
    distances = np.concatenate([-GAIN_GRID[::-1], [0.0], GAIN_GRID]) / math.sqrt(planned)
    varied = [programme.at_effects([threshold + distance]) for distance in distances]
    if all(each is programme for each in varied):
        return None
    precisions = np.array([kernel.precision(each.design) for each in varied])
    return distances, np.log(np.maximum(precisions / planned, 1e-12)) / 2


def _at_planned_ses(programme: Programme, threshold: float, rng: np.random.Generator) -> PowerCurve:
    if not len(programme.design.se):
        return _curve(np.full((2, 1), np.inf), 0, threshold, 1.0)
    if (exact := _exact_reaches(programme)) is not None:
        return _curve(exact, 0, threshold, kernel.precision(programme.design) ** -0.5)

    probe = Probe(programme, rng)
    reps = affordable(programme, FIRST_REPS)
    if probe.doubt < math.inf:
        width = conditional_width(probe, reps)
        most = affordable(programme, CONDITIONAL_REPS if probe.noise < math.inf else FIRST_REPS)
        reps, above, below = conditional_steps(probe, threshold, most)
        noise = probe.noise if probe.noise < math.inf else probe.doubt
        return PowerCurve(width, reps, threshold, noise, above, below)

    reaches = _reaches(probe, reps)
    if probe.noise == math.inf or not np.isfinite(reaches).all():
        return _curve(np.full((2, 1), np.inf), 0, threshold, 1.0)
    symmetric = not programme.completed.any()
    needed = affordable(programme, _needed_reps(reaches, probe.noise, symmetric))
    if needed >= reps + FEWEST_REPS:
        reaches = np.hstack([reaches, _reaches(probe, needed - reps)])
    return _curve(reaches, reaches.shape[1], threshold, probe.noise, symmetric=symmetric)


def _reaches(probe: Probe, reps: int) -> Floats:
    """Return how far intervals extend below and above the estimate: shape (2, reps)."""
    return probe.limits(probe.draw(reps)) * [[-1.0], [1.0]]


def _needed_reps(reaches: Floats, noise: float, symmetric: bool) -> float:
    """Return the replications that give `TARGET_ERROR` near a power of 80%."""
    effect = np.quantile(reaches, 0.6) + normal_quantile(0.8) * noise
    chances = normal_below((effect - reaches) / noise)
    scatter = chances.mean(axis=0).var() if symmetric else chances.var()
    return float(scatter) / TARGET_ERROR**2


def _curve(
    reaches: Floats, reps: int, threshold: float, noise: float, *, symmetric: bool = True
) -> PowerCurve:
    width = float(np.median(reaches.sum(axis=0)))
    above, below = [Steps.of(reaches)] * 2 if symmetric else map(Steps.of, reaches)
    return PowerCurve(width, reps, threshold, noise, above, below)


def _exact_reaches(programme: Programme) -> Floats | None:
    """Return the reaches of one experiment, or of one family with known spreads; else None."""
    design = programme.analysis
    experiments = design.count[design.kind == Kind.EXPERIMENT].sum()
    if programme.completed.any() or experiments + len(design.families) > 1:
        return None
    if experiments and design.dof[0] < math.inf:
        se = design.se * _relative_ses(float(design.dof[0]))[:, None]
        return np.tile(calibrated_interval(design, np.zeros(se.shape), se=se).upper, (2, 1))
    if not experiments:
        is_scattered = design.count[design.kind == Kind.OBSERVATIONAL].sum() > 1
        if not design.families[0].bias_sd_known or (is_scattered and design.learns_correlation):
            return None
        if np.isfinite(design.dof).any() or (design.question > 0).any():
            return None
    if not (precision := kernel.precision(design)):
        return None
    return np.full((2, 1), normal_quantile(0.975) / math.sqrt(precision))


def _relative_ses(dof: float) -> Floats:
    """Return equally likely values of an estimated SE over the true one: quantiles of χ/√dof."""
    scale = math.sqrt(2.0 / dof)
    log_variance = np.linspace(-8.0 * scale - 30.0 / dof, min(8.0 * scale, 6.0), 4001)
    density = np.exp(dof / 2 * (log_variance - np.expm1(log_variance)))
    below = (density.cumsum() - density / 2) / density.sum()
    shares = (np.arange(MAX_STEPS) + 0.5) / MAX_STEPS
    return np.exp(np.maximum(np.interp(shares, below, log_variance), -28.0) / 2)
