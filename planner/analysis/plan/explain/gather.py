"""Gather a plan's explanations: the few checks of its first screen, and all its reasons."""

import math

import numpy as np

from planner.analysis.plan.explain import limits, tipping, tradeoffs
from planner.analysis.plan.explain.breakdown import breakdown, schedule
from planner.analysis.plan.explain.unanswered import unanswered
from planner.analysis.plan.explain.variations import Variations
from planner.analysis.plan.explain.why import unused_families
from planner.analysis.plan.result import Checks, Reasons
from planner.analysis.planning.budgets import optima_at
from planner.analysis.planning.obstacles import why_money_is_left
from planner.analysis.planning.portfolio import Portfolio, score
from planner.solvers.clock import Clock

# The page's frontier has this many budgets, up to twice the plan's own.
_FRONTIER_STEPS = 12
_FRONTIER_SECONDS = 20.0
_TIPPING_QUESTIONS = 3


def checks(variations: Variations) -> Checks:
    """Compute what the first screen needs. Its solves are few, and most are rough."""
    problem, plan = variations.problem, variations.plan
    rival = tradeoffs.experiments_only(variations)
    most = 1 if plan.by_value or variations.clock.expired else _TIPPING_QUESTIONS
    points = tipping.by_question(plan, rival.portfolio, most)
    independent = tradeoffs.independent_problem(variations)
    for_precision = not (plan.by_value or plan.target or plan.claimed_se)
    money_left = ""
    if plan.claimed_se is None and plan.money_left > 0:
        money_left = why_money_is_left(problem, plan, by_value=plan.by_value)
    return Checks(
        experiments_only=rival.portfolio,
        experiments_proven=rival.finished,
        tipping_points=points,
        value_tipping_point=tipping.of_value(plan, rival.portfolio)
        if points and plan.by_value
        else math.inf,
        reliance=tipping.of_results(plan),
        independent=score(independent, plan.counts) if independent else None,
        best_if_independent=tradeoffs.best_if_independent(variations, independent)
        if independent
        else None,
        cheaper=tradeoffs.cheaper(variations, rival.portfolio) if for_precision else None,
        more_budget=limits.next_purchase(variations) if plan.by_value else None,
        money_left=money_left,
        unanswered=unanswered(problem, plan),
        schedule=schedule(problem, plan),
    )


def reasons(variations: Variations) -> Reasons:
    """Compute every reason, the most useful first, in case the time runs out."""
    problem, plan = variations.problem, variations.plan
    # The published procedure's plan is no optimum, so nothing is known to bind it.
    optimised = plan.claimed_se is None
    uses = limits.limit_uses(variations) if optimised else []
    more = plan.checks.more_budget if plan.checks else None
    if optimised and more is None:
        more = limits.more_budget(variations)
    families = unused_families(variations) if optimised else []
    match = tradeoffs.match_by_experiments(variations)
    published = None
    if optimised and not variations.clock.expired:
        published = tradeoffs.published(variations)
    searches = [more, *families, match]
    required = {name for needs in problem.prerequisites.needs.values() for name in needs}
    return Reasons(
        breakdown=breakdown(problem, plan),
        limits=uses,
        more_budget=more,
        unused_families=families,
        by_experiments=match,
        published=published,
        unused_setups=[setup.name for setup in plan.scenario.setups if setup.name not in required],
        finished=all(s is None or s.finished for s in searches) and not variations.clock.expired,
    )


def frontier(variations: Variations) -> list[Portfolio]:
    """Plan at a range of budgets around the plan's own, as far as the time allows."""
    problem, plan = variations.problem, variations.plan
    if not plan.budget or variations.clock.expired:
        return []
    budgets = (2 * plan.budget * np.arange(1, _FRONTIER_STEPS + 1) / _FRONTIER_STEPS).tolist()
    # Drawing the page takes time too.
    clock = Clock(min(0.7 * variations.clock.remaining, _FRONTIER_SECONDS), within=variations.clock)
    optima = optima_at(problem, variations.settings(), budgets, clock)
    return [
        score(problem.with_budget(budget), optimum.counts, optimum.width)
        for budget, optimum in zip(budgets, optima, strict=True)
        if optimum and not optimum.stopped
    ]
