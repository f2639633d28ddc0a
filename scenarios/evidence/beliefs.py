"""Update a question's normal belief by an estimate."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from estimators.distributions import normal_quantile

if TYPE_CHECKING:
    from scenarios.draft import Decision


class Finding(NamedTuple):
    """An estimate of one effect, with its interval at `level`."""

    estimate: float
    se: float
    lower: float
    upper: float
    conflict_p: float
    level: float = 0.95

    @property
    def sd(self) -> float:
        """The SD of a normal whose interval is as wide, or the SE if that is larger."""
        z = normal_quantile((1.0 + self.level) / 2)
        return max(self.se, (self.upper - self.lower) / (2 * z))


class Belief(NamedTuple):
    """N(mean, sd²) on the analysis scale. `sd` is infinite if nothing is known."""

    mean: float
    sd: float


def updated_belief(decision: Decision, finding: Finding | None) -> Belief:
    """Return the posterior of the question's belief, given an estimate made under a flat prior."""
    if finding is None:
        return Belief(decision.mean, decision.sd)
    prior, data = decision.sd**-2, finding.sd**-2
    mean = (prior * decision.mean + data * finding.estimate) / (prior + data)
    return Belief(mean, (prior + data) ** -0.5)
