"""What more room would buy: a larger budget, or one limit lifted."""

import math
from dataclasses import replace

import numpy as np

from planner.analysis.plan.explain.variations import Variations
from planner.analysis.plan.explain.why import MOST_EXPLAINED
from planner.analysis.plan.result import LimitUse, MoreBudget
from planner.analysis.planning.portfolio import Portfolio, fields_of, score
from planner.solvers.goal import RESOLUTION
from planner.solvers.model.problem import Problem
from planner.solvers.model.scenario_rules import limit_terms
from planner.solvers.solve import optimise

MORE_BUDGET = 0.10


def more_budget(variations: Variations) -> MoreBudget | None:
    """Find the plan of a budget a tenth larger. A plan for a target has no budget."""
    if variations.plan.target or not variations.plan.budget or variations.clock.expired:
        return None
    return _raised(variations, MORE_BUDGET)


def next_purchase(variations: Variations) -> MoreBudget | None:
    """Find what a larger budget would buy, by value.

    Studies come whole, so a tenth more may buy nothing. The answer is then what a budget of up to
    twice the size buys, and how much more that takes.
    """
    plan = variations.plan
    if not plan.budget or variations.clock.expired:
        return None
    unchanged = MoreBudget(plan.budget, Portfolio(**fields_of(plan)), not plan.stopped)
    # Most often the budget does not bind, which shows at the stated spreads already.
    nominal, finished = variations.nominal(variations.problem.with_budget(2 * plan.budget))
    if nominal is None or nominal.cost <= plan.budget:
        return unchanged._replace(finished=finished and unchanged.finished)
    if (doubled := _raised(variations, 1.0)) is None:
        return None
    if doubled.portfolio.cost <= plan.budget:
        return unchanged._replace(finished=doubled.finished)
    needed = doubled._replace(extra=doubled.portfolio.cost - plan.budget)
    if needed.extra <= MORE_BUDGET * plan.budget:
        return needed
    tenth = _raised(variations, MORE_BUDGET)
    return tenth if tenth and tenth.portfolio.cost > plan.budget else needed


def _raised(variations: Variations, share: float) -> MoreBudget | None:
    plan = variations.plan
    extra = float(f"{share * plan.budget:.14g}")
    budget = float(f"{plan.budget + extra:.14g}")
    problem, objective = variations.problem.with_budget(budget), plan.settings.objective
    richer, finished = (None, True) if plan.by_value else variations.nominal(problem)
    # The search on real intervals is dear, and needless if the nominal optimum gains already.
    if richer is None or not richer.beats(plan, objective):
        richer, finished = variations.best(problem)
    return MoreBudget(extra, richer, finished and not plan.stopped) if richer else None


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
    if variations.clock.expired:
        return use
    freer = replace(problem, rules=problem.rules.only(kept))
    if plan.target:
        return _lifted_for_target(variations, use, freer)
    # Beating the plan's bound proves that the limit binds, however far the plan is from that bound.
    solution = variations.optimum.solution
    assert solution is not None
    to_beat = solution.bound + RESOLUTION * abs(solution.bound)
    other, finished = variations.nominal(
        freer, variations.goal(solver="exact", gap=0.0, to_beat=to_beat)
    )
    if other is None or freer.objective.value(other.counts) <= to_beat:
        return replace(use, binds=False if finished and solution.status == "optimal" else None)
    best = optimise(freer, variations.goal(), variations.turn(), other.counts)
    return replace(use, binds=True, lifted=score(freer, best.counts) if best else other)


def _lifted_for_target(variations: Variations, use: LimitUse, freer: Problem) -> LimitUse:
    plan = variations.plan
    other, finished = variations.best(freer)
    # Two searches for a target can end a little apart, so the saving must come from the limit.
    if other and other.cost < plan.cost and variations.problem.rules.broken(other.counts):
        return replace(use, binds=True, lifted=other)
    return replace(use, binds=False if finished and not plan.stopped else None)
