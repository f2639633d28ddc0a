"""Random results for a design, under the model or under other shapes of bias."""

from collections.abc import Callable

import numpy as np

from estimators import kernel
from estimators.arrays import Floats
from estimators.design import Design, Kind

# Distributions of a study's bias about its family's mean, each with mean 0 and variance 1.
BIAS_SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "skewed": lambda rng, size: rng.standard_exponential(size) - 1.0,
    "heavy-tailed": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3.0),
}


def shared_errors(design: Design, reps: int, rng: np.random.Generator) -> Floats:
    """The error that a study shares with its family: μ, drawn from its prior if any, and δ."""
    size = (reps, len(design.families) + 1)
    means = np.array([model.bias_mean for model in design.families] + [0.0])
    doubts = np.array([model.bias_mean_se for model in design.families] + [0.0])
    mean = rng.normal(means, np.where(np.isfinite(doubts), doubts, 0.0), size)
    mismatch = rng.normal(0.0, np.sqrt(kernel.mismatch_variances(design)), size)
    # Experiments have family -1, and so read the last column, which is 0.
    return mean[:, design.family] + mismatch[:, design.family] * (design.kind == Kind.OBSERVATIONAL)


def own_errors(
    design: Design, reps: int, rng: np.random.Generator, bias_shape: str = "normal"
) -> Floats:
    """The rest of the error of one copy of each study. A paired control has its partner's bias."""
    size = (reps, len(design.se))
    bias = BIAS_SHAPES[bias_shape](rng, size)
    experiments = design.kind == Kind.EXPERIMENT
    bias[:, experiments] = rng.standard_normal((reps, int(experiments.sum())))
    paired = design.partner >= 0
    bias[:, paired] = bias[:, design.partner[paired]]
    return bias * np.sqrt(kernel.spread_variances(design)) + design.se * rng.standard_normal(size)
