"""What a set of studies will tell about one question."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from estimators import forecast, kernel
from estimators.design import Design
from estimators.forecast import PowerCurve, Programme
from planner.solvers.heuristics.interval import TOLERATED, nominal_width
from scenarios.evidence.beliefs import Belief


def standard_error(precision: float) -> float:
    return precision**-0.5 if precision > 0 else math.inf


@dataclass(frozen=True, eq=False, repr=False)
class Prospect:
    """Figures on the analysis scale. Each forecast is made once, on first use.

    Attributes
    ----------
    question, label
        Its name, which is empty if the scenario names none, and its label among the `studies`.
    studies
        All that are funded or completed, on every question.
    belief
        The scenario's, updated by the results so far; None if it states none.
    interval_so_far
        The 95% limits that `estimate` gives for the completed studies.
    width_before, believed_width
        Of the 95% range today, and with a belief, of that range once the studies are in.
    value, perfect_value
        Of the studies, and of perfect information; None without stakes.
    known_precision, known_width, known_detectable_effect
        Figures that a search has computed already.
    """

    question: str
    label: int
    studies: Programme
    threshold: float = 0.0
    weight: float = 1.0
    belief: Belief | None = None
    interval_so_far: tuple[float, float] = (-math.inf, math.inf)
    width_before: float = math.inf
    believed_width: float | None = None
    value: float | None = None
    perfect_value: float | None = None
    known_precision: float | None = None
    known_width: float | None = None
    known_detectable_effect: float | None = None

    @cached_property
    def programme(self) -> Programme:
        """The studies, with this question as the effect."""
        return self.studies.asking(self.label)

    @property
    def design(self) -> Design:
        return self.programme.design

    @cached_property
    def precision(self) -> float:
        """1/SE² of the studies alone, at the scenario's spreads."""
        if self.known_precision is not None:
            return self.known_precision
        return kernel.precision(self.design)

    @property
    def se(self) -> float:
        return standard_error(self.precision)

    @cached_property
    def width(self) -> float:
        """The width of the 95% interval that `estimate` will give."""
        if self.known_width is not None:
            return self.known_width
        return forecast.stated_width(self.programme)

    @property
    def width_after(self) -> float:
        """The width of the 95% range once the studies are in, with the belief if there is one."""
        return self.width if self.believed_width is None else self.believed_width

    @property
    def is_wide(self) -> bool:
        """Whether the interval has limits, but is markedly wider than the SE suggests."""
        return TOLERATED * nominal_width(self.precision) < self.width < math.inf

    @cached_property
    def power_curve(self) -> PowerCurve:
        return forecast.power_curve(self.programme, threshold=self.threshold)

    @cached_property
    def detectable_effect(self) -> float:
        """The distance from the threshold at which `estimate` has 80% power."""
        if self.known_detectable_effect is not None:
            return self.known_detectable_effect
        return self.power_curve.detectable_effect(0.8)

    def side(self, effect: float) -> Literal["above", "below"] | None:
        """Return the side of a margin that this effect is on. With no margin, either counts."""
        if not self.threshold:
            return None
        return "below" if effect < self.threshold else "above"

    def is_shown(self, effect: float) -> bool:
        """Return whether the results so far clear a margin, on this effect's side of it."""
        lower, upper = self.interval_so_far
        side = self.side(effect)
        if side is None:
            return False
        return upper < self.threshold if side == "below" else lower > self.threshold

    def power(self, effect: float) -> float:
        """Return the chance that the 95% interval clears the threshold at this true effect."""
        return float(self.power_curve.power(effect, self.side(effect)))

    def average_power(self, effect: float) -> float | None:
        """Return that chance, for the same side, averaged over the belief if there is one."""
        if self.belief is None:
            return None
        return float(self.power_curve.average_power(*self.belief, self.side(effect)))
