"""A plan and its explanations, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from planner.analysis.planning.optimum import Stop
from planner.analysis.planning.own_plan import OwnPlan
from planner.analysis.planning.portfolio import Claim, Portfolio
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.planning.targets import Target

if TYPE_CHECKING:
    from planner.analysis.stages.follow_up import FollowUp

_MOST_MARGINS = 12


@dataclass(frozen=True)
class Why:
    """The best plan that goes the other way on one candidate or family, or what bars that.

    Attributes
    ----------
    funded
        Whether the plan itself funds it. If so, `other` is the best plan without it. For a
        target, the best is the cheapest that reaches it.
    clashes
        The rules that simply adding it to the plan would break, the budget aside.
    idle_family
        If the candidate adds nothing to `other`, the answer for its family.
    finished
        False if time ran out: a better `other` may exist, and no obstacle is known.
    """

    name: str
    funded: bool
    other: Portfolio | None = None
    obstacle: str = ""
    clashes: tuple[str, ...] = ()
    idle_family: "Why | None" = None
    finished: bool = True


@dataclass(frozen=True)
class LimitUse:
    """How much of a limit a plan uses.

    Attributes
    ----------
    binds
        Whether the plan would be better without the limit; None if that was not settled.
    lifted
        If it binds, the best plan found without it.
    """

    name: str
    used: float
    least: float
    most: float
    binds: bool | None = None
    lifted: Portfolio | None = None


class Contribution(NamedTuple):
    """What a study, a set-up or a group of them costs and gives.

    Attributes
    ----------
    share
        Of the precision. What is short of 1 comes from completed studies and priors.
    loss
        The share of the precision, or of the value, that is lost without a study if nothing is
        bought in its place.
    """

    name: str
    cost: float
    share: float = 0.0
    loss: float = 0.0


@dataclass(frozen=True)
class Breakdown:
    """A plan's cost and precision by item, by kind and, given several, by family.

    Only the precision of one question divides into shares. Otherwise `has_shares` is false.
    """

    items: list[Contribution]
    has_shares: bool
    kinds: list[Contribution]
    families: list[Contribution]


class Task(NamedTuple):
    """When a study or set-up runs, in months from now."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class Schedule:
    """Everything starts as early as its prerequisites allow. The critical path ends last."""

    tasks: list[Task]
    critical_path: list[str]

    @property
    def months(self) -> float:
        return max(task.end for task in self.tasks)


@dataclass(frozen=True)
class MatchByExperiments:
    """The cheapest plan of experiments that is as precise as the plan; or else their best."""

    portfolio: Portfolio
    reached: bool
    finished: bool


class MoreBudget(NamedTuple):
    """The best plan found for a larger budget, and whether its search ran to the end."""

    extra: float
    portfolio: Portfolio
    finished: bool


class Reliance(NamedTuple):
    """What a plan's experiments give by themselves, and the missed bias that leaves no more."""

    experiments_width: float
    tipping_point: float


@dataclass(frozen=True)
class Checks:
    """What a plan's first screen says beside the plan itself.

    Attributes
    ----------
    experiments_only
        The best plan of experiments, beside what is completed or forced, if there is one.
    experiments_proven
        False if the clock cut its search short.
    tipping_points
        For the questions with the slightest leads over experiments only, the bias missed by all
        controls at which the two RMSEs meet. Infinite if they never do.
    value_tipping_point
        For a plan by value, the missed bias at which its net value falls to theirs.
    reliance
        For a plan that buys no observational study but rests on completed ones, how far it does.
    independent, best_if_independent
        The same studies, and the best found for the same money, if biases were independent.
    cheaper
        A plan that costs much less and gives nearly the same interval, if one was found.
    more_budget
        For a plan by value, what a larger budget would buy.
    money_left
        Why the plan does not spend it all; empty if it does.
    unanswered
        For each question of several that gets no study, the reason.
    """

    experiments_only: Portfolio | None
    experiments_proven: bool
    tipping_points: dict[str, float]
    value_tipping_point: float
    reliance: Reliance | None
    independent: Portfolio | None
    best_if_independent: Portfolio | None
    cheaper: Portfolio | None
    more_budget: MoreBudget | None
    money_left: str
    unanswered: dict[str, str]
    schedule: Schedule | None

    @property
    def tipping_missed_bias(self) -> float:
        """The least tipping point among the questions on which the plan leads; 0 if on none."""
        points = self.tipping_points.values()
        return min(filter(None, points), default=0.0) if points else math.inf


@dataclass(frozen=True)
class Reasons:
    """Why a plan is as it is, and what would change it.

    Attributes
    ----------
    more_budget
        What a budget a tenth larger would buy.
    unused_families
        For each family that adds nothing to the plan, the best plan in which it does.
    unused_setups
        The set-ups that no study requires.
    finished
        False if the clock cut any of these short. What was not found is then None.
    """

    breakdown: Breakdown
    published: Claim | None
    by_experiments: MatchByExperiments | None
    more_budget: MoreBudget | None
    unused_families: list[Why]
    unused_setups: list[str]
    limits: list[LimitUse]
    finished: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PlanData(Portfolio):
    """What to fund. It has passed an exact check of the budget and of every rule.

    Attributes
    ----------
    bound
        No plan within the budget and the rules has a greater precision or, by value, a greater
        net value. With several questions and no stakes, none has a smaller weighted variance.
    gap
        By what share of that figure the best plan could be better than this one.
    cost_bound
        For a target, a cost below which no plan has the SE that it takes.
    seconds
        Spent on solving.
    stopped
        Why the search ended before its proof, if it did.
    most_precise
        The plan that was given up for a narrower real interval, if one was.
    is_narrowest
        Whether every plan was listed, and none has a narrower real interval.
    claimed_se
        For the solver `plug-in`, the SE that the published procedure claims.
    rival
        The best plan of experiments only, if the search needed it.
    answers, own, after
        What `why`, `against` and `after` asked for.
    checks, reasons, frontier
        What `explain` has added. The frontier is the best plan at each of a range of budgets.
    """

    settings: PlanSettings
    target: Target | None
    bound: float
    gap: float
    cost_bound: float | None
    seconds: float
    stopped: Stop | None
    most_precise: Portfolio | None
    is_narrowest: bool
    claimed_se: float | None
    rival: Portfolio | None
    inputs: Sequence[str]
    own: OwnPlan | None = None
    answers: tuple[Why, ...] = ()
    after: "FollowUp | None" = None
    checks: Checks | None = None
    reasons: Reasons | None = None
    frontier: list[Portfolio] | None = None

    @property
    def status(self) -> Literal["optimal", "feasible"]:
        """`optimal` once the precision, and a target's cost, is proven within the gap."""
        tolerance = self.settings.gap
        if self.cost_bound is not None and self.cost_bound < self.cost * (1 - tolerance - 1e-9):
            return "feasible"
        return "optimal" if self.gap <= tolerance else "feasible"

    @property
    def has_margins(self) -> bool:
        """Whether the power to clear each threshold is given unasked. Each takes a simulation."""
        if self.by_value or (len(self.prospects) > _MOST_MARGINS and not self.target):
            return False
        return any(prospect.threshold for prospect in self.prospects.values())

    @property
    def by_value(self) -> bool:
        return self.settings.objective == "value"
