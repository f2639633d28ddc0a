"""Find the budgets at which a frontier's mix changes, and the plateau at which it ends."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from estimators.arrays import Floats
from estimators.errors import NoAnswerError
from planner.analysis.frontier.result import CHANGE_TOLERANCE, MixChange, Plateau, Point
from planner.analysis.plan.call import Plan
from planner.analysis.plan.explain.limits import limit_uses
from planner.analysis.plan.explain.variations import Variations
from planner.analysis.planning.optimum import find_optimum
from planner.analysis.planning.portfolio import score
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sweeps.gauge import Gauge
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.sweeps.summary import Summary
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem

MOST_CHANGES_REFINED = 12
# With nothing to pay at a budget of 0, bisection would never end.
_SMALLEST_SHARE = 1e-6
# Without stakes, a plateau is one that lasts to this many times the last budget.
_AMPLE = 4.0


class _Probe(NamedTuple):
    """A budget, and its plan's mix, cost and counts if it has one."""

    budget: float
    mix: Mix | None = None
    cost: float = 0.0
    counts: Floats | None = None

    @property
    def kind(self) -> str | None:
        return self.mix.kind if self.mix else None

    def at_its_cost(self, below: "_Probe") -> "_Probe":
        """Move down to the plan's own cost, at which it is the best plan too."""
        if self.mix and below.budget < self.cost < self.budget:
            return self._replace(budget=self.cost)
        return self


def mix_changes(
    problem: Problem, settings: PlanSettings, points: Sequence[Point], clock: Clock
) -> Iterator[MixChange]:
    """Yield each change between neighbouring points, narrowed while there is time."""
    probes = [
        _Probe(point.budget, point.mix, point.plan.cost, point.plan.counts)
        if point.plan
        else _Probe(point.budget)
        for point in points
    ]
    refined = 0
    for low, high in pairwise(probes):
        while low.mix != high.mix:
            same, other = low, high.at_its_cost(low)
            if low.kind != high.kind and refined < MOST_CHANGES_REFINED:
                refined += 1
                same, other = _narrowed(problem, settings, same, other, clock)
            if same.mix != low.mix:
                yield MixChange(low.budget, same.budget, low.mix, same.mix)
            yield MixChange(same.budget, other.budget, same.mix, other.mix)
            low = other


def _narrowed(
    problem: Problem, settings: PlanSettings, same: _Probe, other: _Probe, clock: Clock
) -> tuple[_Probe, _Probe]:
    """Return two close budgets whose plans differ in kind.

    A plan is the best from its own cost up, and a change is often where a plan can first be paid
    for. So the budget just below that cost is tried first, and the rest is bisection.
    """
    share = 1.0 - 0.99 * CHANGE_TOLERANCE
    first_try = share * other.budget if other.budget == other.cost else None
    while other.budget - same.budget > CHANGE_TOLERANCE * other.budget and not clock.expired:
        budget = first_try or (same.budget + other.budget) / 2
        first_try = None
        if budget < _SMALLEST_SHARE * problem.budget:
            break
        own = problem.with_budget(budget)
        turn = Clock(settings.time_limit, within=clock)
        try:
            optimum = find_optimum(own, settings, turn, same.counts, rival=False)
            plan = score(own, optimum.counts, optimum.width)
            middle = _Probe(budget, Mix.of(plan), plan.cost, plan.counts)
        except NoAnswerError:
            middle = _Probe(budget)
        if turn.expired:
            # A search that was cut short does not show which side this budget is on.
            break
        if middle.kind == same.kind:
            same = middle
        else:
            other = middle.at_its_cost(same)
    return same, other


def find_plateau(points: Sequence[Point], clock: Clock) -> Plateau | None:
    """Return where more money stops helping, and the limits that hold the plan there.

    By value there always is such a budget, since no plan is worth more than perfect information.
    Otherwise it is sought only if the last two budgets have the same plan.
    """
    last = points[-1].plan
    if last is None or clock.expired:
        return None
    settings = last.settings
    by_value = settings.objective == "value"
    if by_value:
        ample = last.budget + (last.perfect_value or 0.0)
    elif len(points) > 1 and last.cost <= points[-2].budget:
        ample = _AMPLE * last.budget
    else:
        return None
    problem = last.problem.with_budget(ample)
    turn = Clock(min(settings.time_limit, clock.remaining / 2), within=clock)
    plan = Plan.of(problem, settings, find_optimum(problem, settings, turn, last.counts))
    gauge = Gauge.of(last.scenario, settings.objective)
    best, present = Summary.of(plan), Summary.of(last)
    if gauge.loss(best) >= gauge.loss(present) - settings.gap * abs(gauge.loss(present)):
        best = present
    elif not by_value:
        return None
    uses = limit_uses(Variations(problem, plan.optimum, plan, clock))
    limits = [use.name for use in uses if use.binds]
    return Plateau(best, limits, finished=not (plan.stopped or clock.expired))
