"""Draw a design's results many times, analyse them, and score the answers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from estimators.calibrated.fit import Calibrated, Interval, with_and_without_guard
from estimators.design import Design, Kind
from estimators.errors import NoAnswerError
from estimators.forecast.sampling import own_errors, shared_errors
from estimators.methods import estimate_effect
from planner.analysis.simulate.scoring import Tally

DEFAULT, UNGUARDED = "calibrated", "calibrated-unguarded"


class Trial(NamedTuple):
    """What a replication needs. Results are drawn from `truth` and analysed as `assumed`."""

    assumed: Design
    truth: Design
    bias_shape: str
    missed_bias: float
    effect: float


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
    return copies.replace(count=np.ones(len(copies.se)))
