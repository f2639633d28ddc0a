"""How well a method's answers match the truth, with the Monte Carlo errors of those figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats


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
            rmse=rmse,
            rmse_mc_se=error(square, fourth) / (2.0 * rmse),
            bias=bias,
            bias_mc_se=error(bias, square),
            coverage=coverage,
            coverage_mc_se=error(coverage, coverage),
            median_width=median,
            median_width_mc_se=(high - low) / 2,
            power=power,
            power_mc_se=error(power, power),
        )
