"""What a survey saw, for one answer, and what can be said of it without a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimators.arrays import Floats
from estimators.nonresponse.models import Attempts, Poisson, Strata

MAX_DISTINCT = 500


@dataclass(frozen=True)
class ResponseSample:
    """Rows of `count` alike units, each unit of the given `weight`. Inner code trusts them.

    Attributes
    ----------
    tries
        People sampled in the stratum, or attempts made on the person.
    max_attempts
        For call attempts, the number after which a person counts as not responding.
    truncated
        Units without any response are missing, and were not counted.
    """

    model: Strata
    tries: Floats
    responded: Floats
    yes: Floats
    count: Floats
    weight: Floats
    max_attempts: int = 0
    truncated: bool = False

    @cached_property
    def frequency(self) -> Floats:
        mass = self.count * (self.weight / self.weight.max())
        return mass / mass.sum()

    @cached_property
    def observed(self) -> Floats:
        """Each unit's share of yes among its respondents; 0 if it has none."""
        return self.yes / np.maximum(self.responded, 1.0)

    @property
    def planned(self) -> Floats:
        """The tries that each unit was allowed."""
        return (
            np.full(len(self.tries), self.max_attempts * 1.0) if self.max_attempts else self.tries
        )

    @property
    def weighted(self) -> bool:
        return bool(np.ptp(self.weight) > 0)

    @property
    def naive(self) -> float:
        """The mean over the units that responded, as if the others were missing at random."""
        return float(self.frequency @ self.observed / (self.frequency @ (self.responded > 0)))

    @property
    def worst_case(self) -> tuple[float, float]:
        """The sample's share if all who did not respond would say no, and if all would say yes."""
        if self.truncated:
            return 0.0, 1.0
        asked = self.tries
        if isinstance(self.model, Attempts | Poisson):
            asked = np.maximum(self.responded, 1.0)
        no = self.responded - self.yes
        return float(self.frequency @ (self.yes / asked)), float(self.frequency @ (1 - no / asked))

    @cached_property
    def size(self) -> float:
        """The number of unweighted units that would be as informative.

        Kish's formula is too hopeful when heavy units also have the unusual outcomes, so the
        design effects of the two extreme imputations are tried as well.
        """
        squares = self.frequency**2 / self.count
        size = 1.0 / squares.sum()
        for values in (self.observed, self.observed + (self.responded == 0)):
            deviations = (values - self.frequency @ values) ** 2
            if squares @ deviations > 1e-20 / size:
                size = min(size, self.frequency @ deviations / (squares @ deviations))
        return max(float(size), 1.0)

    @cached_property
    def exact(self) -> "ResponseSample":
        """Equal rows merged, with their frequencies as weights."""
        return self._merged(self.tries, self.responded, self.yes)

    @property
    def grouped(self) -> bool:
        return len(self.exact.tries) > MAX_DISTINCT

    @cached_property
    def distinct(self) -> "ResponseSample":
        """The rows to fit: `exact`, or if those are too many, the means of similar ones.

        That holds the time of a fit constant. Small strata, where single people matter, are the
        last to be grouped, and never with strata that have no respondent.
        """
        merged = self.exact
        few = 1.0 / np.sqrt(merged.responded + 1.0)
        places = (
            few - np.log1p(merged.responded) / 20,
            np.log(merged.tries * few**2) * (few + 0.1) / 2,
            np.arcsin(np.sqrt(merged.observed)),
        )
        step, coarse = 0.004, merged
        while len(coarse.tries) > MAX_DISTINCT:
            coarse = merged._merged(*(np.ceil(place / step) for place in places), few == 1)
            step *= 1.2
        return coarse

    def _merged(self, *keys: Floats) -> "ResponseSample":
        group = np.zeros(len(self.tries), dtype=int)
        for key in keys:
            levels, index = np.unique(key, return_inverse=True)
            group = np.unique(group * len(levels) + index, return_inverse=True)[1]
        mass = np.bincount(group, self.frequency)
        tries, responded, observed = (
            np.round(np.bincount(group, self.frequency * values) / mass, 9)
            for values in (self.tries, self.responded, self.observed)
        )
        rows = {"tries": tries, "responded": responded, "yes": observed * responded}
        return replace(self, count=np.ones(len(mass)), weight=mass, **rows)  # type: ignore[arg-type]
