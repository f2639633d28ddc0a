"""How a plan stands beside others: experiments alone, a cheaper one, and other assumptions."""

import math
from dataclasses import replace
from operator import attrgetter

from estimators.crossing import bisect
from estimators.distributions import NOMINAL_SES
from planner.analysis.plan.explain.variations import Alternative, Variations
from planner.analysis.plan.result import MatchByExperiments
from planner.analysis.planning.optimum import only_experiments, problem_for
from planner.analysis.planning.portfolio import Claim, Portfolio, fields_of, score
from planner.analysis.planning.prospect import standard_error
from planner.solvers.model.problem import Problem
from planner.solvers.published import published_plan
from planner.solvers.solve import optimise

# A plan is pointed out if it costs at most this share, and its interval is at most this much wider.
MUCH_LESS = 0.8
NEARLY_AS_NARROW = 1.05
_ROUGH_GAP, _ROUGH_COST, _MOST_HALVINGS = 0.01, 0.07, 7


def experiments_only(variations: Variations) -> Alternative:
    """Find the best plan of experiments, beside what is completed or forced."""
    problem, plan = variations.problem, variations.plan
    if plan.rival:
        return Alternative(plan.rival, not plan.stopped)
    if not plan.buys_observational and plan.settings.solver != "plug-in":
        return Alternative(Portfolio(**fields_of(plan)), not plan.stopped)
    goal = variations.goal(solver="exact", gap=plan.settings.gap)
    return variations.nominal(only_experiments(problem), goal)


def cheaper(variations: Variations, rival: Portfolio | None) -> Portfolio | None:
    """Look for a plan that costs much less and has nearly the same interval.

    Any such plan proves the point, so a few rough solves bisect on the budget.
    """
    problem, plan = variations.problem, variations.plan
    if not plan.cost or math.isinf(plan.typical_width):
        return None
    clock, goal = variations.turn(), variations.goal(solver="exact", gap=_ROUGH_GAP)
    floor = _eased(problem.objective.value(plan.counts), NEARLY_AS_NARROW)
    widest = NEARLY_AS_NARROW * plan.typical_width
    found = [rival] if rival and rival.typical_width <= widest else []

    def suffices(budget: float) -> bool:
        lean, start = problem.with_budget(budget), variations.optimum.solution
        # The first plan above the floor will do, unless its real interval is too wide.
        for attempt in (replace(goal, to_beat=floor), goal):
            start = None if clock.expired else optimise(lean, attempt, clock, start)
            if start is None or start.value < floor:
                return False
            if (other := score(problem, start.counts)).typical_width <= widest:
                found.append(other)
                return True
        return False

    most = MUCH_LESS * plan.cost
    if suffices(most):
        bisect(suffices, 0.0, found[-1].cost, relative=_ROUGH_COST, steps=_MOST_HALVINGS)
    return min(
        (other for other in found if other.cost <= most), key=attrgetter("cost"), default=None
    )


def _eased(value: float, factor: float) -> float:
    """Return the value of intervals so much wider. It is a precision, or minus a variance."""
    return value / factor**2 if value > 0 else value * factor**2


def independent_problem(variations: Variations) -> Problem | None:
    """Return the problem with independent biases, unless that would change nothing."""
    plan = variations.plan
    scenario, design = plan.scenario, plan.design
    is_shared = design.family_correlations.any()
    if not is_shared or all(study.kind == "experiment" for study in scenario.studies):
        return None
    families = {
        name: family.model_copy(update={"bias_correlation": None})
        for name, family in scenario.families.items()
    }
    changed = scenario.model_copy(update={"bias_correlation": 0.0, "families": families})
    problem = problem_for(changed, plan.settings, plan.budget)
    # Results may refute independence, and then the scenario's value gives way to theirs.
    return None if problem.pool.design.correlation else problem


def best_if_independent(variations: Variations, independent: Problem) -> Portfolio | None:
    """Find, roughly, what the same money would buy if biases were independent."""
    plan = variations.plan
    if variations.clock.expired or plan.claimed_se is not None:
        return None
    other, finished = variations.nominal(independent, variations.goal(gap=_ROUGH_GAP))
    if other is None or not finished:
        return None
    # Too few controls may leave that optimum a wider real interval than this plan has.
    plans = score(independent, plan.counts), other
    return max(plans, key=lambda portfolio: portfolio.merit(plan.settings.objective))


def published(variations: Variations) -> Claim | None:
    """Return the plan of the published procedure; None if it finds none within the rules."""
    plan = variations.plan
    if len(plan.prospects) > 1 or plan.by_value:
        return None
    found = published_plan(variations.problem, variations.turn())
    if found is None:
        return None
    portfolio = score(variations.problem, found.counts)
    return Claim(**fields_of(portfolio), claimed_se=standard_error(found.claimed))


def match_by_experiments(variations: Variations) -> MatchByExperiments | None:
    """Price the plan's precision in experiments.

    A plan whose real interval is wide gets credit only for the precision of that interval.
    """
    problem, plan, clock = variations.problem, variations.plan, variations.turn()
    if len(plan.prospects) > 1 or plan.by_value or not plan.buys_observational or clock.expired:
        return None
    precision = (NOMINAL_SES / plan.width) ** 2 if plan.is_wide else plan.precision
    goal = variations.goal(solver="exact", target=precision)
    found = optimise(only_experiments(problem), goal, clock)
    if found is None:
        return None
    return MatchByExperiments(score(problem, found.counts), found.reached, not clock.expired)
