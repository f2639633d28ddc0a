"""How well a method's answers match the truth, with the Monte Carlo errors of those figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated.fit import Interval
from estimators.forecast.curve import Side


class Mean(NamedTuple):
    """A mean over the replications, and its Monte Carlo standard error."""

    value: float
    mc_se: float

    @classmethod
    def of(cls, mean: float, mean_square: float, reps: int) -> "Mean":
        return cls(mean, math.sqrt(max(mean_square - mean**2, 0.0) / max(reps - 1, 1)))


class Tally(NamedTuple):
    """One method on one block of replications. The last axis runs over the questions.

    Attributes
    ----------
    sums
        Of the error, its square, its fourth power, and the intervals that hold the truth.
    exclusions
        For each tested case, the numbers of intervals wholly above the threshold and below it.
    """

    sums: Floats
    exclusions: Floats
    widths: Floats

    @classmethod
    def of(cls, errors: Interval, cases: Sequence[Interval], threshold: Floats) -> "Tally":
        """Count answers less the true effects, and the answers in each tested case."""
        error = errors.estimate
        covered = (errors.lower <= 0) & (errors.upper >= 0)
        excluded = [(case.lower > threshold, case.upper < threshold) for case in cases]
        return cls(
            sums=np.sum([error, error**2, error**4, covered], axis=1),
            exclusions=np.sum(excluded, axis=2),
            widths=errors.upper - errors.lower,
        )


class Block(NamedTuple):
    """One block of replications.

    Attributes
    ----------
    gains
        The sums of the money gained and of its square, for each question and last for all of
        them: shape (2, questions + 1). None without stakes.
    """

    reps: int
    tallies: dict[str, Tally]
    gains: Floats | None

    @classmethod
    def of(cls, reps: int, tallies: dict[str, Tally], gains: Floats | None) -> "Block":
        if gains is None:
            return cls(reps, tallies, None)
        with_total = np.column_stack([gains, gains.sum(axis=1)])
        return cls(reps, tallies, np.sum([with_total, with_total**2], axis=1))


@dataclass(frozen=True)
class Performance:
    """How a method did. Each `*_mc_se` is the Monte Carlo standard error of its figure.

    Attributes
    ----------
    coverage, power
        The shares of 95% intervals that held the true effect, and that excluded the threshold.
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


def claimed_side(effect: float, threshold: float) -> Side:
    """Return the side of a margin on which an interval counts. Without one, both sides do.

    It is the side of the true effect, or if that is the margin itself, the side of no effect.
    """
    if not threshold:
        return None
    claimed = 0.0 if effect == threshold else effect
    return "below" if claimed < threshold else "above"


def performances(
    blocks: Sequence[Block], question: int, case: int = 0, side: Side = None
) -> dict[str, Performance]:
    """Score each method that has an answer to a question.

    `power` is that in this tested case, and counts only the intervals on `side` if it is given.
    """
    counted = np.array([side != "below", side != "above"])
    scores = {}
    for method in blocks[0].tallies:
        tallies = [block.tallies[method] for block in blocks]
        widths = np.concatenate([tally.widths[:, question] for tally in tallies])
        means = np.sum([tally.sums[:, question] for tally in tallies], axis=0) / len(widths)
        power = sum(counted @ tally.exclusions[case, :, question] for tally in tallies) / len(
            widths
        )
        if np.isfinite(means).all():
            scores[method] = _performance(means, float(power), widths)
    return scores


def money_gained(blocks: Sequence[Block], question: int = -1) -> Mean | None:
    """Return the mean gain on a question, or by default on all of them; None without stakes."""
    sums = [block.gains[:, question] for block in blocks if block.gains is not None]
    if not sums:
        return None
    reps = sum(block.reps for block in blocks)
    mean, mean_square = (np.sum(sums, axis=0) / reps).tolist()
    return Mean.of(mean, mean_square, reps)


def _performance(means: Floats, power: float, widths: Floats) -> Performance:
    reps = len(widths)
    bias, square, fourth, coverage = means.tolist()
    rmse = math.sqrt(square)
    # The median's rank is binomial, with this standard deviation.
    spread = 0.5 / math.sqrt(reps)
    low, median, high = np.quantile(widths, [0.5 - spread, 0.5, 0.5 + spread]).tolist()
    return Performance(
        rmse=rmse,
        rmse_mc_se=Mean.of(square, fourth, reps).mc_se / (2.0 * rmse) if rmse else 0.0,
        bias=bias,
        bias_mc_se=Mean.of(bias, square, reps).mc_se,
        coverage=coverage,
        coverage_mc_se=Mean.of(coverage, coverage, reps).mc_se,
        median_width=median,
        median_width_mc_se=(high - low) / 2,
        power=power,
        power_mc_se=Mean.of(power, power, reps).mc_se,
    )
