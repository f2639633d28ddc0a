"""The one figure by which a report measures its plans, in the user's units."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol, Self

from planner.analysis.planning.words import subject, within, worth
from planner.report.drawing import label
from planner.report.numbers import number
from scenarios.model import Scenario


class Measured(Protocol):
    @property
    def se(self) -> float: ...

    @property
    def width(self) -> float: ...

    @property
    def net_value(self) -> float | None: ...


@dataclass(frozen=True)
class Gauge:
    """The net value for the objective `value`, and otherwise the width of the 95% interval.

    One question under the objective `variance` is measured by its SE. For several questions the
    width is their weighted root mean square.
    """

    scenario: Scenario
    figure: Literal["net_value", "width", "se"]

    @classmethod
    def of(cls, scenario: Scenario, objective: str) -> Self:
        if objective == "value":
            return cls(scenario, "net_value")
        by_se = objective == "variance" and len(scenario.questions) < 2
        return cls(scenario, "se" if by_se else "width")

    @property
    def in_money(self) -> bool:
        return self.figure == "net_value"

    @property
    def has_se(self) -> bool:
        """Whether a plan has one SE and one width, since there is one question."""
        return len(self.scenario.questions) < 2

    @property
    def title(self) -> str:
        """A column's heading."""
        return {"net_value": "Net value", "width": "Known to", "se": "SE"}[self.figure]

    @property
    def noun(self) -> str:
        interval = "interval" if self.has_se else "average interval"
        return {"net_value": "net value", "width": interval, "se": "SE"}[self.figure]

    @property
    def legend(self) -> str:
        """A sentence that says what a column of these figures means."""
        if self.in_money:
            return "Net value: the expected gain from better decisions, less the cost."
        if self.figure == "se":
            return ""
        which = "the 95% interval" if self.has_se else "the questions' average 95% interval"
        return f"Known to: {which}" + (f", in {self._unit}." if self._unit else ".")

    @property
    def axis(self) -> str:
        """An axis label for `plotted` figures."""
        scenario = self.scenario
        if self.in_money:
            return f"Net value ({label(scenario.currency)})" if scenario.currency else "Net value"
        if self.figure == "se":
            return "Standard error" + (" of the log ratio" if scenario.scale == "ratio" else "")
        unit = "%" if scenario.scale == "ratio" else label(self._unit)
        return f"95% interval (± {unit})" if unit else "95% interval (±)"

    def read(self, plan: Measured | None) -> float:
        """Return a plan's figure; NaN for no plan."""
        figure = None if plan is None else getattr(plan, self.figure)
        return math.nan if figure is None else figure

    def loss(self, plan: Measured) -> float:
        """Return the figure with the sign by which less is better."""
        return -self.read(plan) if self.in_money else self.read(plan)

    def cell(self, figure: float) -> str:
        if math.isnan(figure):
            return "n/a"
        if self.figure == "width":
            return within(self.scenario, figure, cell=True)
        return worth(figure) if self.in_money else number(figure)

    def words(self, figure: float, *, unit: bool = True) -> str:
        """Return a figure as it stands in a sentence."""
        scenario = self.scenario
        if self.figure == "width" and (unit or scenario.scale == "ratio"):
            return within(scenario, figure)
        if self.in_money and unit:
            return f"{worth(figure)} {scenario.currency}".rstrip()
        return self.cell(figure)

    def claim(self, figures: str) -> str:
        """Return a clause such as "the hazard ratio is known to within ±12%"."""
        if self.figure != "width":
            return f"the {self.noun} is {figures}"
        if self.has_se:
            return f"{subject(self.scenario, '')} is known to within {figures}"
        return f"the questions are known on average to within {figures}"

    def plotted(self, figure: float) -> float:
        """Return a figure in the units of `axis`; NaN if it cannot be drawn."""
        if not math.isfinite(figure):
            return math.nan
        if self.figure != "width":
            return figure
        if self.scenario.scale == "ratio":
            return 100 * math.expm1(min(figure / 2, 50.0))
        return self.scenario.unit_of()[0] * figure / 2

    @property
    def _unit(self) -> str:
        return "" if self.scenario.scale == "ratio" else self.scenario.unit_of()[1]
