"""A frontier as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

from planner.analysis.plan.call import Plan
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.summary import Summary

# A change in the kind of plan is located to within this share of its budget.
CHANGE_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Point:
    """A budget and its plan, or the reason that it has none.

    Attributes
    ----------
    summary, experiments_only
        The figures of the plan, and of the best plan of experiments if there is one.
    """

    budget: float
    plan: Plan | None = None
    summary: Summary | None = None
    experiments_only: Summary | None = None
    error: str | None = None

    @property
    def mix(self) -> Mix | None:
        return self.summary.mix if self.summary else None


@dataclass(frozen=True)
class MixChange:
    """The mix is `before` at the budget `above`, and `after` at `budget`. None is no plan."""

    above: float
    budget: float
    before: Mix | None
    after: Mix | None


@dataclass(frozen=True)
class Plateau:
    """The best plan when money is no object. Its cost is the best budget: more buys nothing.

    Attributes
    ----------
    limits
        The names of the limits, and `deadline_months`, without which a better plan exists.
    finished
        False if time ran out. The plan may then not be the best, and other limits may bind.
    """

    plan: Summary
    limits: Sequence[str]
    finished: bool


@dataclass(frozen=True)
class Landmarks:
    """What further planning has found between and beyond a frontier's points."""

    changes: Sequence[MixChange]
    plateau: Plateau | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FrontierData:
    """The best plan at each budget, in rising order.

    Attributes
    ----------
    unreached
        The budgets that Ctrl-C or the time limit left unplanned. They have no point.
    landmarks
        What `explain` has added.
    """

    points: Sequence[Point]
    objective: str
    unreached: Sequence[float]
    interrupted: bool
    inputs: Sequence[str]
    landmarks: Landmarks | None = None

    def __repr__(self) -> str:
        ends = f"{self.points[0].budget:.15g} to {self.points[-1].budget:.15g}"
        return f"Frontier({len(self.points)} budgets, {ends})"

    @property
    def last_plan(self) -> Portfolio:
        """The plan of the largest budget that has one."""
        return next(point.plan for point in reversed(self.points) if point.plan)

    @property
    def gauge(self) -> Gauge:
        return Gauge.of(self.last_plan.scenario, self.objective)

    @property
    def names_families(self) -> bool:
        return len(self.last_plan.families) > 1

    @property
    def found_changes(self) -> Sequence[MixChange]:
        return self.landmarks.changes if self.landmarks else []

    @property
    def found_plateau(self) -> Plateau | None:
        return self.landmarks.plateau if self.landmarks else None
