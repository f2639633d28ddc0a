"""What more room would buy: a larger budget, or one limit lifted."""

import math
from dataclasses import replace

import numpy as np

from planner.analysis.plan.explain.variations import Alternative, Variations
from planner.analysis.plan.explain.why import MOST_EXPLAINED
from planner.analysis.plan.result import LimitUse
from planner.solvers.model.scenario_rules import limit_terms

MORE_BUDGET = 0.10


def more_budget(variations: Variations) -> Alternative:
    """Find the plan of a budget a tenth larger."""
    budget = float(f"{variations.plan.budget * (1 + MORE_BUDGET):.14g}")
    return variations.best(variations.problem.with_budget(budget))


def limit_uses(variations: Variations) -> list[LimitUse]:
    """List each limit and the deadline, and every resource that the plan uses without a limit."""
    problem, plan = variations.problem, variations.plan
    scenario = plan.scenario
    unlimited = {name for study in plan.studies for name in study.uses} - set(scenario.limits)
    uses = []
    for name in [*scenario.limits, *sorted(unlimited)]:
        terms, returned = limit_terms(scenario, problem.layout, name)
        used = returned + math.fsum(plan.counts[column] * each for column, each in terms.items())
        limit = scenario.limits.get(name)
        least, most = (limit.min, limit.max) if limit else (0.0, math.inf)
        uses.append(LimitUse(name, used, least, most))
    if (deadline := scenario.deadline_months) is not None:
        ends = [problem.prerequisites.finish(study.name) for study in plan.studies]
        uses.append(LimitUse("deadline_months", max(ends, default=0.0), 0.0, deadline))
    return [_lifted(variations, use) for use in uses[:MOST_EXPLAINED]] + uses[MOST_EXPLAINED:]


def _lifted(variations: Variations, use: LimitUse) -> LimitUse:
    """Solve without one limit. It binds if a better plan breaks it."""
    problem, plan = variations.problem, variations.plan
    key = f"limits.{use.name}" if use.name in plan.scenario.limits else use.name
    kept = np.array([rule.key != key for rule in problem.rules.labels], dtype=bool)
    if kept.all():
        return replace(use, binds=False)
    freer = replace(problem, rules=problem.rules.only(kept))
    if plan.target:
        other, finished = variations.best(freer)
        # Two searches for a target can end a little apart, so the saving must come from the limit.
        better = bool(other and other.cost < plan.cost and problem.rules.broken(other.counts))
    else:
        other, finished = variations.most_precise(freer)
        better = bool(other and other.precision > plan.bound * (1 + 1e-9))
    if better:
        return replace(use, binds=True, lifted=other)
    return replace(use, binds=False if finished and not plan.stopped else None)
