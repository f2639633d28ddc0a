"""The calls of the default estimator, and their results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints
from estimators.calibrated.posterior import BLOCK_RESULTS, Guards, Posterior, data_blocks
from estimators.calibrated.quadrature import blocks
from estimators.design import Design
from estimators.errors import InputError


class Interval(NamedTuple):
    """The posterior median, half the central 68.27% interval, and the equal-tailed limits.

    With nothing to estimate from, `se` is infinite and the rest are NaN.
    """

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


class FamilyFit(NamedTuple):
    """One family in the estimate. What its studies cannot reveal is NaN.

    Attributes
    ----------
    status
        Values of `Status`: how it was used, or why it was left out.
    bias_mean, bias_sd
        The posterior mean of μ and the posterior median of γ, given all the studies.
    mismatch_sd
        τ as used: the design's value, or more if the family is in conflict.
    estimate, se
        The effect from this family alone, before any mismatch.
    conflict_p
        Its least p-value against the experiments and against the other families.
    """

    status: Ints
    bias_mean: Floats
    bias_sd: Floats
    mismatch_sd: Floats
    estimate: Floats
    se: Floats
    conflict_p: Floats


@dataclass(frozen=True)
class Calibrated:
    """The effect, as in `Interval`, and what lies behind it. Figures have the batch's shape.

    Attributes
    ----------
    p_value
        Twice the posterior probability on the far side of zero.
    conflict_p
        The least of the families' `conflict_p`; the guard acts below 0.01.
    experiment_sd
        The spread among experiments as used.
    """

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    p_value: Floats
    conflict_p: Floats
    experiment_sd: Floats
    experiments_estimate: Floats
    experiments_se: Floats
    families: tuple[FamilyFit, ...]


def calibrate(
    design: Design,
    y: ArrayLike,
    *,
    se: ArrayLike | None = None,
    level: float = 0.95,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Calibrated:
    """Estimate the effect from all the studies, integrating over each family's spread.

    Parameters
    ----------
    design
        The studies. A `count` above 1 stands for that many identical results.
    y
        Their estimates, of shape (..., studies): one data set for each leading index.
    se
        Replaces the design's SEs, and may differ among data sets. An infinite SE leaves a study
        out, so unlike data sets can be padded into one batch.
    guard_conflict, guard_spread
        Whether the design's `mismatch_sd` and `experiment_sd` are floors, and not fixed values.
    """
    shape, data = data_blocks(y, design.se if se is None else se, design.count)
    guards = Guards(guard_conflict, guard_spread)
    figures = _gathered(
        (_all_figures(Posterior(design, block, guards, screen=False), level) for block in data),
        shape,
    )
    size = len(FamilyFit._fields)
    overall = len(figures) - size * len(design.families)
    families = (FamilyFit(*figures[at : at + size]) for at in range(overall, len(figures), size))
    return Calibrated(*figures[:overall], families=tuple(families))  # type: ignore[arg-type, misc]


def calibrated_interval(
    design: Design,
    y: ArrayLike,
    *,
    se: ArrayLike | None = None,
    level: float = 0.95,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Interval:
    """The estimate and interval of `calibrate` alone, which is quicker."""
    shape, data = data_blocks(y, design.se if se is None else se, design.count)
    guards = Guards(guard_conflict, guard_spread)
    intervals = (_interval(Posterior(design, block, guards, screen=True), level) for block in data)
    return Interval(*_gathered(intervals, shape))


def with_and_without_guard(design: Design, y: Floats) -> tuple[Interval, Interval]:
    """95% intervals for rows of results, with the conflict guard on and off."""
    shape, data = data_blocks(y, design.se, design.count)
    posteriors = (Posterior(design, block, Guards(True, True), screen=True) for block in data)
    *guarded, acted = _gathered(([*_interval(j, 0.95), j.in_conflict] for j in posteriors), shape)
    unguarded = np.array(guarded)
    if acted.any():
        unguarded[:, acted] = calibrated_interval(design, y[acted], guard_conflict=False)
    return Interval(*guarded), Interval(*unguarded)


def leave_one_out(
    design: Design,
    y: ArrayLike,
    rows: ArrayLike,
    *,
    level: float = 0.95,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Interval:
    """The answer for one data set without each of these rows in turn."""
    rows = np.asarray(rows, dtype=int)
    intervals = (
        calibrated_interval(
            design,
            y,
            se=np.where(rows[part, None] == np.arange(len(design.se)), np.inf, design.se),
            level=level,
            guard_conflict=guard_conflict,
            guard_spread=guard_spread,
        )
        for part in blocks(len(rows), len(design.se), BLOCK_RESULTS)
    )
    return Interval(*_gathered(intervals, rows.shape))


def posterior_density(
    design: Design,
    y: ArrayLike,
    thetas: ArrayLike,
    *,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Floats:
    """The posterior density of the effect at `thetas`, for one data set."""
    [block] = data_blocks(y, design.se, design.count)[1]
    posterior = Posterior(design, block, Guards(guard_conflict, guard_spread), screen=True)
    return posterior.effect.density(np.asarray(thetas, dtype=float)[None])[0]


def bias_sd_quantiles(
    design: Design, y: ArrayLike, family: int, probabilities: ArrayLike
) -> Floats:
    """Quantiles of a family's γ given one data set; NaN if it has too few studies to tell."""
    [block] = data_blocks(y, design.se, design.count)[1]
    posterior = Posterior(design, block, Guards(conflict=True, spread=True), screen=True)
    wanted = np.asarray(probabilities, dtype=float)
    return posterior.bias(family, wanted.ravel())[1].reshape(wanted.shape)[()]


def _interval(posterior: Posterior, level: float) -> Interval:
    if not 0.0 < level < 1.0:
        raise InputError(f"The level is {level:g}. It must lie between 0 and 1, as 0.95 does.")
    figures = posterior.effect.summary((1.0 - level) / 2, (1.0 + level) / 2)
    return Interval(
        *np.where(posterior.informed, figures, [[np.nan], [np.inf], [np.nan], [np.nan]])
    )


def _all_figures(posterior: Posterior, level: float) -> list[np.ndarray]:
    """The fields of `Calibrated`, then those of each `FamilyFit`."""
    conflict_p = posterior.conflict.p_values()
    figures = [
        *_interval(posterior, level),
        np.where(posterior.informed, posterior.effect.p_value(), np.nan),
        np.fmin.reduce(conflict_p, axis=1, initial=np.nan),
        posterior.experiment_sd,
        np.where(
            np.isfinite(posterior.experiments_variance), posterior.experiments_estimate, np.nan
        ),
        np.sqrt(posterior.experiments_variance),
    ]
    for index, family in enumerate(posterior.families):
        bias_mean, bias_sd = posterior.bias(index, np.array([0.5]))
        figures += FamilyFit(
            family.status,
            bias_mean,
            bias_sd[:, 0],
            np.sqrt(posterior.mismatch_variances[:, index]),
            np.where(family.used, posterior.conflict.estimate[:, index], np.nan),
            np.sqrt(posterior.conflict.variance[:, index]),
            conflict_p[:, index],
        )
    return figures


def _gathered(parts: Iterable[Sequence[np.ndarray]], shape: tuple[int, ...]) -> list[np.ndarray]:
    """Each figure joined over the blocks, in the shape of the batch."""
    return [np.concatenate(figure).reshape(shape)[()] for figure in zip(*parts, strict=True)]
