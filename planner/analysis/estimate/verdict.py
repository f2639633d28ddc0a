"""The decision on one of a scenario's questions, from its belief and an estimate."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal, NamedTuple

from estimators.value import sample_value
from scenarios.evidence.beliefs import Finding, updated_belief

if TYPE_CHECKING:
    from scenarios.draft import Decision


class Verdict(NamedTuple):
    """On which side of its threshold to act, under the belief as the estimate updates it.

    Attributes
    ----------
    threshold, mean, sd
        The threshold and the updated belief, on the analysis scale.
    p_wrong
        The probability that the effect is on the other side.
    expected_loss
        In money, or None without a stake. It is also the most that any evidence could be worth.
    """

    act: Literal["above", "below"]
    threshold: float
    mean: float
    sd: float
    p_wrong: float
    expected_loss: float | None


def decide(
    decision: Decision, finding: Finding | None = None, p_above: float = math.nan
) -> Verdict:
    """Return the verdict. Without a belief, the estimate's own `p_above` gives the risk."""
    mean, sd = updated_belief(decision, finding)
    distance = abs(mean - decision.threshold)
    above = mean > decision.threshold
    p_wrong = NormalDist().cdf(-distance / sd)
    if math.isinf(decision.sd):
        p_wrong = 1.0 - p_above if above else p_above
    loss = None if decision.stake is None else float(sample_value(decision.stake, distance, sd))
    return Verdict(
        act="above" if above else "below",
        threshold=decision.threshold,
        mean=mean,
        sd=sd,
        p_wrong=p_wrong,
        expected_loss=loss,
    )
