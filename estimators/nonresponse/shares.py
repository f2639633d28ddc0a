"""The population's share of each answer, with its interval."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from estimators.nonresponse.estimate import Fit, em_share, fit_population, share_interval
from estimators.nonresponse.expected import FitCheck, check_fit, lasting_width
from estimators.nonresponse.sample import ResponseSample


@dataclass(frozen=True)
class Share:
    """One answer. `naive` is its share among respondents; `worst_case` assumes nothing."""

    answer: str
    estimate: float
    lower: float
    upper: float
    naive: float
    worst_case: tuple[float, float]
    level: float
    sample: ResponseSample = field(repr=False)
    fit: Fit = field(repr=False)

    @property
    def width(self) -> float:
        return self.upper - self.lower

    @cached_property
    def lasting_width(self) -> float:
        """The part of the width that no number of units, surveyed in this way, would remove."""
        return min(lasting_width(self.sample, self.fit, self.level), self.width)

    @cached_property
    def check(self) -> FitCheck:
        return check_fit(self.sample, self.fit.population)


def estimate_shares(
    samples: Mapping[str, ResponseSample],
    *,
    floor: float = 0.0,
    level: float = 0.95,
    em: bool = False,
) -> tuple[Share, ...]:
    """Fit each answer against all the others, and return its share and interval.

    With several answers, their parts of the non-respondents are scaled so that the shares sum
    to 1.
    """
    fits = [fit_population(sample, floor) for sample in samples.values()]
    estimates = np.array(
        [
            em_share(sample, floor) if em else fit.share
            for sample, fit in zip(samples.values(), fits, strict=True)
        ]
    )
    if len(samples) > 1:
        certain = np.array([sample.worst_case[0] for sample in samples.values()])
        taken = np.maximum(estimates - certain, 1e-12)
        estimates = certain + taken * max(1.0 - certain.sum(), 0.0) / taken.sum()
    shares = []
    for (answer, sample), fit, value in zip(samples.items(), fits, estimates, strict=True):
        estimate = float(np.clip(value, 0.0, 1.0))
        lower, upper = share_interval(sample, fit, level)
        held = estimate, float(min(lower, estimate)), float(max(upper, estimate))
        shares.append(Share(answer, *held, sample.naive, sample.worst_case, level, sample, fit))
    return tuple(shares)
