"""Gather a plan's explanations: the few checks of its first screen, and all its reasons."""

from planner.analysis.plan.explain import limits, tradeoffs
from planner.analysis.plan.explain.breakdown import breakdown, schedule
from planner.analysis.plan.explain.variations import Alternative, Variations
from planner.analysis.plan.explain.why import unused_families
from planner.analysis.plan.result import Checks, Reasons
from planner.analysis.planning.obstacles import why_money_is_left


def checks(variations: Variations) -> Checks:
    rival = tradeoffs.experiments_only(variations)
    return Checks(
        experiments_only=rival.portfolio,
        schedule=schedule(variations.problem, variations.plan),
        unfinished=_unfinished(experiments_only=rival),
    )


def reasons(variations: Variations, checked: Checks) -> Reasons:
    problem, plan = variations.problem, variations.plan
    # The published procedure has reasons of its own, which are not those of an optimum.
    optimised = plan.claimed_se is None
    richer = Alternative(None, True)
    if optimised and plan.budget > 0 and not plan.target:
        richer = limits.more_budget(variations)
    money_left = ""
    if optimised and plan.money_left > 0:
        money_left = why_money_is_left(problem, plan.counts, plan.money_left)
    rival, mismatch, match = checked.experiments_only, None, None
    if plan.buys_observational:
        match = tradeoffs.match_by_experiments(variations)
        if rival and rival.precision > 0:
            mismatch = tradeoffs.break_even_mismatch(problem, plan, rival)
    required = {name for needs in problem.prerequisites.needs.values() for name in needs}
    return Reasons(
        breakdown=breakdown(problem, plan),
        limits=limits.limit_uses(variations) if optimised else [],
        unused_families=unused_families(variations) if optimised else [],
        published=tradeoffs.published(variations) if optimised else None,
        by_experiments=match,
        break_even_mismatch=mismatch,
        money_left=money_left,
        more_budget=richer.portfolio,
        unused_setups=[setup.name for setup in plan.scenario.setups if setup.name not in required],
        unfinished=_unfinished(more_budget=richer),
    )


def _unfinished(**searches: Alternative) -> frozenset[str]:
    return frozenset(name for name, search in searches.items() if not search.finished)
