"""Plans made in bulk: each passes Ctrl-C on, and travels between processes without its problem."""

from dataclasses import dataclass, fields
from typing import Any

from estimators.arrays import Floats
from planner.analysis.plan.optimum import best_plan
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan
from planner.analysis.plan.settings import Settings
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem


def one_of_many(problem: Problem, settings: Settings, start: Floats | None = None) -> Plan:
    """The best plan. Ctrl-C ends its search cleanly, and is then raised."""
    clock = Clock(settings.time_limit)
    try:
        with clock.interruptible():
            return best_plan(problem, settings, clock, start)
    finally:
        if clock.interrupted:
            raise KeyboardInterrupt


@dataclass(frozen=True)
class Detached:
    """A plan's own fields, and the figures that were computed for it."""

    own: dict[str, Any]
    most_precise: Floats | None
    figures: dict[str, float]

    @classmethod
    def of(cls, plan: Plan, *figures: str) -> "Detached":
        rival = plan.experiments_only
        own = {field.name: getattr(plan, field.name) for field in fields(plan)}
        own["known"] = plan.known | {"experiments": rival and rival.counts}
        del own["problem"], own["most_precise"]
        given_up = plan.most_precise.counts if plan.most_precise else None
        return cls(own, given_up, {name: getattr(plan, name) for name in figures})

    def attach(self, problem: Problem) -> Plan:
        given_up = None if self.most_precise is None else Portfolio(problem, self.most_precise)
        plan = Plan(problem=problem, most_precise=given_up, **self.own)
        # These fill the plan's cached properties, so that the work is not done again.
        vars(plan).update(self.figures)
        return plan
