"""The calls of the default estimator."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.calibrated.data import BLOCK_RESULTS, design_blocks, per_data_set
from estimators.calibrated.family.controls import bias_quantiles
from estimators.calibrated.guards import Guards
from estimators.calibrated.posterior import Posterior
from estimators.calibrated.quadrature import blocks
from estimators.calibrated.questions.correlation import CorrelationSource
from estimators.calibrated.result import Calibrated, FamilyFindings, Inference, Interval, gathered
from estimators.design import Design, Kind

BOTH_GUARDS = Guards(conflict=True, spread=True)


class NetworkFit(NamedTuple):
    """What the controls and benchmarks of one data set say about bias.

    Attributes
    ----------
    correlation
        Its posterior median and limits, or a given value three times.
    repeats
        How many control questions are asked more than once.
    widening
        As in `Calibrated`.
    bias_mean, bias_sd
        Each family's posterior median and limits: shape (families, 3). NaN if it cannot tell.
    mismatch_sd
        Each family's τ, raised by what its benchmarks show beyond its controls.
    """

    correlation: Floats
    correlation_source: CorrelationSource
    repeats: int
    widening: float
    bias_mean: Floats
    bias_sd: Floats
    mismatch_sd: Floats


def calibrate(
    design: Design,
    y: ArrayLike,
    *,
    se: ArrayLike | None = None,
    dof: ArrayLike | None = None,
    level: float = 0.95,
    threshold: ArrayLike = 0.0,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Calibrated:
    """Estimate the effect from all the studies, integrating over the spreads and the correlation.

    Parameters
    ----------
    design
        The studies. A `count` above 1 stands for that many identical results.
    y
        Their estimates, of shape (..., studies): one data set for each leading index.
    se, dof
        Replace the design's, and may differ among data sets. An infinite SE leaves a study out,
        so unlike data sets can be padded into one batch.
    threshold
        The effect to which `p_above` refers: one value, or one for each data set.
    guard_conflict, guard_spread
        Whether the design's `mismatch_sd` and `experiment_sd` are floors, and not fixed values.
    """
    shape, data = design_blocks(design, y, se, dof)
    guards = Guards(guard_conflict, guard_spread)
    thresholds = per_data_set(threshold, shape, "threshold")
    results = []
    for block in data:
        posterior = Posterior(design, block, guards, screen=False)
        results.append(_result(posterior, level, thresholds[block.part]))
    return Calibrated.joined(results, shape)


def calibrated_interval(
    design: Design,
    y: ArrayLike,
    *,
    se: ArrayLike | None = None,
    dof: ArrayLike | None = None,
    level: float = 0.95,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Interval:
    """The estimate and interval of `calibrate` alone, which is quicker."""
    shape, data = design_blocks(design, y, se, dof)
    guards = Guards(guard_conflict, guard_spread)
    posteriors = (Posterior(design, block, guards, screen=True) for block in data)
    return Interval(
        *gathered((Inference(part.effect, level).interval for part in posteriors), shape)
    )


def with_and_without_guard(
    design: Design, y: Floats, se: Floats | None = None
) -> tuple[Interval, Interval]:
    """95% intervals for rows of results, with the conflict guard on and off."""
    shape, data = design_blocks(design, y, se)

    def figures() -> Iterator[list[np.ndarray]]:
        for block in data:
            posterior = Posterior(design, block, BOTH_GUARDS, screen=True)
            yield [*Inference(posterior.effect, 0.95).interval, posterior.guard_acted]

    *guarded, acted = gathered(figures(), shape)
    unguarded = np.array(guarded)
    if acted.any():
        se = se[acted] if se is not None and se.ndim > 1 else se
        unguarded[:, acted] = calibrated_interval(design, y[acted], se=se, guard_conflict=False)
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
    """The answer for one data set without each of these rows in turn.

    What repeated controls say about the correlation and the tails stays as in the whole data set.
    """
    rows = np.asarray(rows, dtype=int)
    guards = Guards(guard_conflict, guard_spread)
    network = None
    if design.question.max() > 0:
        network = one_posterior(design, y, guards).network
    intervals = []
    for part in blocks(len(rows), len(design.se), BLOCK_RESULTS):
        se = np.where(rows[part, None] == np.arange(len(design.se)), np.inf, design.se)
        for block in design_blocks(design, y, se)[1]:
            posterior = Posterior(design, block, guards, screen=True, network=network)
            intervals.append(Inference(posterior.effect, level).interval)
    return Interval(*gathered(intervals, rows.shape))


def one_posterior(design: Design, y: ArrayLike, guards: Guards = BOTH_GUARDS) -> Posterior:
    """The posterior of a single data set."""
    [block] = design_blocks(design, y)[1]
    return Posterior(design, block, guards, screen=True)


def posterior_density(
    design: Design,
    y: ArrayLike,
    thetas: ArrayLike,
    *,
    guard_conflict: bool = True,
    guard_spread: bool = True,
) -> Floats:
    """The posterior density of the effect at `thetas`, for one data set."""
    posterior = one_posterior(design, y, Guards(guard_conflict, guard_spread))
    return posterior.effect.product.density(np.asarray(thetas, dtype=float)[None])[0]


def bias_sd_quantiles(
    design: Design, y: ArrayLike, family: int, probabilities: ArrayLike
) -> Floats:
    """Quantiles of a family's γ given one data set; NaN if it has too few studies to tell."""
    wanted = np.asarray(probabilities, dtype=float)
    return one_posterior(design, y).bias(family, wanted.ravel())[1].reshape(wanted.shape)[()]


def fit_network(design: Design, y: ArrayLike, level: float = 0.95) -> NetworkFit:
    """Fit the biases to one data set's controls and benchmarks, whatever else it holds."""
    of_effect = (design.question == 0) & (design.kind != Kind.CALIBRATION)
    # Without their studies, the effect's paired controls are one more control question.
    label = design.question.max(initial=0) + 1
    question = np.where(design.question == 0, label, design.question)
    kept = np.flatnonzero(~of_effect)
    controls = design.take(kept).replace(question=question[kept])
    posterior = one_posterior(controls, np.asarray(y, dtype=float)[kept])

    wanted = [0.5, (1.0 - level) / 2, (1.0 + level) / 2]
    families = posterior.families
    present = (
        np.isfinite(controls.se) & (controls.kind == Kind.CALIBRATION) & (controls.question > 0)
    )
    _, position = np.unique(controls.question[present], return_inverse=True)
    return NetworkFit(
        correlation=posterior.correlation.quantiles(wanted)[0],
        correlation_source=CorrelationSource(posterior.correlation.source[0]),
        repeats=int((np.bincount(position, controls.count[present]) > 1).sum()),
        widening=float(posterior.network.widening[0]),
        bias_mean=np.reshape([bias_quantiles(family, wanted) for family in families], (-1, 3)),
        bias_sd=np.reshape([family.sd_quantiles(np.array(wanted)) for family in families], (-1, 3)),
        mismatch_sd=np.sqrt(posterior.effect.mismatch_variances[0]),
    )


def _result(posterior: Posterior, level: float, threshold: Floats) -> Calibrated:
    biases = FamilyFindings.unknown(*posterior.effect.floors.shape)
    biases.weight[:] = posterior.effect.product.shares[:-1].T
    for index in range(len(posterior.families)):
        biases.status[:, index] = posterior.status(index)
        biases.mean[:, index], biases.sd[:, index, None] = posterior.bias(index, np.array([0.5]))
    return Inference(posterior.effect, level).result(
        biases,
        threshold,
        bias_correlation=posterior.correlation.quantiles([0.5])[:, 0],
        correlation_source=posterior.correlation.source,
        widening=posterior.network.widening,
    )
