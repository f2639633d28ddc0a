"""A comparison as plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from estimators.arrays import Floats
from estimators.errors import StudyfolioError
from planner.analysis.plan.call import Plan
from planner.analysis.planning.optimum import Optimum, problem_for
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.prospect import standard_error
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sensitivity.result import SensitivityData
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.summary import Summary
from planner.solvers.model.problem import Purchase
from scenarios.variation.grid import Cell, Grid

# Up to this many scenarios stand side by side in a report. More are summed up.
MOST_SIDE_BY_SIDE = 12


@dataclass(frozen=True)
class Attempt:
    """What planning one scenario gave: a search's result and its figures, or else an error.

    `fields` is the plan's JSON, if it was asked for. `out_of_time` marks an error that proves
    nothing, because the search was cut short.
    """

    optimum: Optimum | None = None
    summary: Summary | None = None
    fields: dict[str, Any] | None = None
    error: StudyfolioError | None = None
    out_of_time: bool = False


@dataclass(frozen=True, eq=False)
class ScenarioPlan:
    """One scenario of a comparison: its `plan`, or the `error` that it has instead."""

    grid: Grid
    cell: Cell
    settings: PlanSettings
    attempt: Attempt

    def __repr__(self) -> str:
        return f"ScenarioPlan({self.name!r}, {self.error or self.mix!r})"

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def values(self) -> dict[str, float]:
        """The value of each varied key."""
        return dict(zip(self.grid.axes, self.cell.values, strict=True))

    @property
    def error(self) -> StudyfolioError | None:
        return self.attempt.error

    @property
    def summary(self) -> Summary | None:
        return self.attempt.summary

    @property
    def mix(self) -> Mix | None:
        return self.summary.mix if self.summary else None

    @property
    def plan(self) -> Plan | None:
        """The same as `planner.plan` gives. It is put together anew, to save memory."""
        if self.attempt.optimum is None:
            return None
        problem = problem_for(self.grid.scenario(self.cell), self.settings)
        return Plan.of(problem, self.settings, self.attempt.optimum)


@dataclass(frozen=True, slots=True)
class Score:
    """A plan in one scenario. Its figures are NaN where the scenario cannot run it at all.

    Attributes
    ----------
    precision
        1/SE². Of several questions, one over their weighted mean variance.
    broken
        The rules that it breaks there, apart from the budget.
    net_value
        Under the objective `value`, at the real intervals.
    """

    precision: float = math.nan
    cost: float = math.nan
    within_budget: bool = False
    broken: tuple[str, ...] = ()
    net_value: float | None = None

    @property
    def se(self) -> float:
        return math.nan if math.isnan(self.precision) else standard_error(self.precision)

    @property
    def feasible(self) -> bool:
        return self.within_budget and not self.broken


@dataclass(frozen=True, eq=False)
class Compromise:
    """One plan that fits every scenario that has a plan.

    Its efficiency in a scenario is its precision there, over that of the scenario's own plan. Under
    the objective `value` its regret takes that place: the own plan's net value less its own.

    Attributes
    ----------
    portfolio
        The plan in the scenario where it costs most.
    scores, efficiencies, regrets
        One for each scenario of the comparison; NaN for one without a plan, and for the measure
        that does not apply.
    shown
        Its figures by the scenario's position: in all of a few, or in the worst of many.
    bound, gap, status
        No plan that fits every scenario has an efficiency above `bound`, or a regret below it.
    given_up
        The efficiency of the plan that was given up for narrower real intervals, if one was.
    stopped
        Whether the clock cut the search short.
    """

    portfolio: Portfolio
    scores: Sequence[Score]
    efficiencies: Floats
    regrets: Floats
    shown: Mapping[int, Summary]
    worst_efficiency: float | None
    expected_efficiency: float | None
    worst_regret: float | None
    expected_regret: float | None
    bound: float
    gap: float
    status: Literal["optimal", "feasible"]
    given_up: float | None
    stopped: bool

    def __repr__(self) -> str:
        name = "worst_efficiency" if self.worst_regret is None else "worst_regret"
        return f"Compromise({name}={getattr(self, name):.4g}, status={self.status!r})"

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.portfolio)

    @property
    def worst_case(self) -> int:
        """The position of the scenario in which it does worst."""
        losses = -self.efficiencies if self.worst_regret is None else self.regrets
        return int(np.nanargmax(losses))

    @property
    def selected(self) -> list[Purchase]:
        return self.portfolio.selected


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonData:
    """Each scenario's plan, each plan in the other scenarios, and the plans that fit them all.

    Attributes
    ----------
    scenarios
        In order, but for the `unreached` that Ctrl-C or the time limit left unplanned.
    budgets
        That of each scenario; NaN for one that is not valid.
    first
        The plan of the first scenario that has one.
    side_by_side
        For a few scenarios, [i][j] is plan i in scenario j.
    robust, expected
        The plans of the best worst efficiency and, if there are weights, the best expected one.
    obstacle
        Why there is no robust plan, if there is none.
    """

    grid: Grid
    objective: str
    scenarios: Sequence[ScenarioPlan]
    budgets: Sequence[float]
    first: Portfolio
    unreached: int
    interrupted: bool
    inputs: Sequence[str]
    side_by_side: Sequence[Sequence[Score]] = ()
    robust: Compromise | None = None
    expected: Compromise | None = None
    obstacle: str | None = None
    sensitivity: SensitivityData | None = None

    def __repr__(self) -> str:
        return f"Comparison(scenarios={len(self.scenarios)}, robust={self.robust!r})"

    @property
    def gauge(self) -> Gauge:
        return Gauge.of(self.first.scenario, self.objective)

    @cached_property
    def compromises(self) -> dict[str, Compromise]:
        """The plans for all of several scenarios by their names in a report, each plan once."""
        found = {"robust": self.robust, "best expected": self.expected}
        if self.robust and self.expected and self.robust.selected == self.expected.selected:
            del found["best expected"]
        return {name: plan for name, plan in found.items() if plan and len(self.scenarios) > 1}

    @cached_property
    def solved(self) -> list[Summary]:
        """The figures of each scenario's plan, for those that have one."""
        return [scenario.summary for scenario in self.scenarios if scenario.summary]

    @cached_property
    def always_funded(self) -> list[Purchase]:
        """The studies that every plan funds, each at the least that any plan buys of it."""
        least = {purchase.name: purchase for purchase in self.solved[0].selected}
        for plan in self.solved[1:]:
            least = {
                bought.name: min(bought, least[bought.name], key=lambda p: p.units or p.copies)
                for bought in plan.selected
                if bought.name in least
            }
        return list(least.values())
