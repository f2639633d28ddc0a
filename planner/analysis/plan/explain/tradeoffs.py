"""How a plan stands beside others: experiments alone, a cheaper one, and other assumptions."""

import math

from planner.analysis.plan.explain.variations import Alternative, Variations
from planner.analysis.plan.result import MatchByExperiments
from planner.analysis.planning.optimum import only_experiments, problem_for
from planner.analysis.planning.portfolio import Claim, Portfolio, fields_of, score, standard_error
from planner.solvers.goal import Goal
from planner.solvers.heuristics.interval import NOMINAL_SES
from planner.solvers.model.problem import Problem
from planner.solvers.published import published_plan
from planner.solvers.solve import optimise

# A plan is pointed out if it costs at most this share, and its interval is at most this much wider.
MUCH_LESS = 0.8
NEARLY_AS_NARROW = 1.05


def experiments_only(variations: Variations) -> Alternative:
    """Find the best plan of experiments, beside what is completed or forced."""
    problem, plan = variations.problem, variations.plan
    if plan.rival:
        return Alternative(plan.rival, not plan.stopped)
    if not plan.buys_observational and plan.settings.solver != "plug-in":
        return Alternative(Portfolio(**fields_of(plan)), not plan.stopped)
    goal = variations.goal(solver="exact", gap=plan.settings.gap)
    return variations.nominal(only_experiments(problem), goal)


def cheaper(variations: Variations) -> Portfolio | None:
    """Look for a plan that costs much less and has nearly the same interval.

    Any such plan proves the point, so a loose gap is enough.
    """
    problem, plan = variations.problem, variations.plan
    if not plan.cost or math.isinf(plan.typical_width) or variations.clock.expired:
        return None
    clock, own = variations.turn(), problem.objective.value(plan.counts)
    goal = variations.goal(solver="exact", gap=0.01)
    lean = problem.with_budget(MUCH_LESS * plan.cost)
    within = optimise(lean, goal, clock, variations.optimum.solution)
    if within is None or within.value < _eased(own, NEARLY_AS_NARROW):
        return None
    # The cheapest of that precision may have a wide real interval, so a dearer one is tried too.
    for factor in (NEARLY_AS_NARROW, NEARLY_AS_NARROW**0.5, 1.0):
        found = within
        if within.value > (floor := _eased(own, factor)):
            found = optimise(lean, Goal("exact", 0.01, floor), clock, within) or within
        other = score(problem, found.counts)
        if other.typical_width <= NEARLY_AS_NARROW * plan.typical_width:
            return other
    return None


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
