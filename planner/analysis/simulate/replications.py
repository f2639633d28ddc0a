"""Draw a design's results many times, analyse them, and score the answers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated.fit import Calibrated, Interval, with_and_without_guard
from estimators.design import Design, Kind
from estimators.errors import NoAnswerError
from estimators.forecast.sampling import own_errors, shared_errors
from estimators.methods import estimate_effect

DEFAULT, UNGUARDED = "calibrated", "calibrated-unguarded"


class Trial(NamedTuple):
    """What a replication needs. Results are drawn from `truth` and analysed as `assumed`."""

    assumed: Design
    truth: Design
    bias_shape: str
    missed_bias: float
    effect: float


class Tally(NamedTuple):
    """One method on one block of replications."""

    # Of the error, its square and its fourth power; of intervals that hold the truth, or exclude 0.
    sums: Floats
    widths: Floats


@dataclass(frozen=True)
class Performance:
    """How a method did. Each `*_mc_se` is the Monte Carlo standard error of its figure.

    Attributes
    ----------
    coverage, power
        The shares of 95% intervals that held the true effect, and that excluded zero.
    """

    rmse: float
    rmse_mc_se: float
    bias: float
    bias_mc_se: float
    coverage: float
    coverage_mc_se: float
    median_width: float
    median_width_mc_se: float
    power: float
    power_mc_se: float

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "Performance":
        widths = np.concatenate([tally.widths for tally in tallies])
        reps = len(widths)
        means = np.sum([tally.sums for tally in tallies], axis=0) / reps
        bias, square, fourth, coverage, power = means.tolist()

        def error(mean: float, mean_square: float) -> float:
            return math.sqrt(max(mean_square - mean**2, 0.0) / max(reps - 1, 1))

        # The median's rank is binomial, with this standard deviation.
        spread = 0.5 / math.sqrt(reps)
        low, median, high = np.quantile(widths, [0.5 - spread, 0.5, 0.5 + spread]).tolist()
        rmse = math.sqrt(square)
        return cls(
            *(rmse, error(square, fourth) / (2.0 * rmse)),
            *(bias, error(bias, square)),
            *(coverage, error(coverage, coverage)),
            *(median, (high - low) / 2),
            *(power, error(power, power)),
        )


def replicate(trial: Trial, reps: int, seed: Sequence[int]) -> dict[str, Tally]:
    """Tallies by method, leaving out any method that has no answer for this design."""
    assumed, truth = _single_copies(trial.assumed), _single_copies(trial.truth)
    rng = np.random.default_rng(seed)
    # Every method moves with the effect, so it is added to the answers and not to the results.
    y = shared_errors(truth, reps, rng) + own_errors(truth, reps, rng, trial.bias_shape)
    y += trial.missed_bias * (truth.kind == Kind.OBSERVATIONAL)
    answers: dict[str, Interval | Calibrated] = {}
    answers[DEFAULT], answers[UNGUARDED] = with_and_without_guard(assumed, y)
    for method in ("plug-in", "experiments"):
        with suppress(NoAnswerError):
            answers[method] = estimate_effect(assumed, y, method=method)
    tallies = {}
    for name, answer in answers.items():
        error, lower, upper = answer.estimate, answer.lower, answer.upper
        if np.isfinite(error).all():
            covered = (lower <= 0) & (upper >= 0)
            detected = (lower > -trial.effect) | (upper < -trial.effect)
            sums = np.sum([error, error**2, error**4, covered, detected], axis=1)
            tallies[name] = Tally(sums, upper - lower)
    return tallies


def _single_copies(design: Design) -> Design:
    copies = design.take(np.repeat(np.arange(len(design.se)), design.count.astype(int)))
    return replace(copies, count=np.ones(len(copies.se)))
