"""The best plan of a problem under given settings, or the reason that there is none."""

import math
from dataclasses import replace

from estimators.arrays import Floats
from estimators.errors import InputError
from planner.analysis.plan import refusals
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan, claim, only_experiments
from planner.analysis.plan.settings import Settings
from planner.solvers.cheapest import cheapest_of_equals
from planner.solvers.clock import Clock
from planner.solvers.heuristics.interval import narrowest
from planner.solvers.model.problem import Problem
from planner.solvers.solve import solve
from scenarios.validation.fields import MAX_COUNT


def best_plan(
    problem: Problem, settings: Settings, clock: Clock | None = None, start: Floats | None = None
) -> Plan:
    """Solve, and hold the plan to its real interval if the objective asks for that.

    `start` is a plan to beat, such as that of a smaller budget.
    """
    clock = clock or Clock(settings.time_limit)
    if settings.solver == "plug-in":
        return _published(problem, settings, clock)
    solution = solve(problem, settings.solver, settings.gap, clock, start)
    if solution is None:
        raise refusals.no_plan(problem, clock)
    if solution.precision <= 0:
        raise refusals.no_information(problem, solution.bound)
    counts = solution.counts
    if (counts >= MAX_COUNT).any():
        name = problem.layout.names[problem.layout.owner[counts.argmax()]]
        if problem.upper[counts.argmax()] > MAX_COUNT:
            raise InputError(
                f"The budget buys more than {MAX_COUNT:,} copies or units of '{name}', which is "
                "the limit. Check its cost, or count in larger units."
            )
    if settings.gap == 0 and settings.solver in ("exact", "milp") and not clock.expired:
        # Breaking a tie must not take much longer than the proof did.
        counts = cheapest_of_equals(problem, counts, Clock(5.0 + clock.elapsed, within=clock))
    plan = Plan(problem, counts, solution.bound, settings, 0.0)
    if settings.objective == "interval":
        plan = _held_to_interval(plan, clock)
    return _timed(plan, clock, unfinished=solution.status != "optimal")


def _timed(plan: Plan, clock: Clock, *, unfinished: bool) -> Plan:
    if clock.interrupted:
        plan = replace(plan, stopped="interrupted")
    elif clock.expired and unfinished:
        plan = replace(plan, stopped="time limit")
    return replace(plan, seconds=clock.elapsed)


def _held_to_interval(plan: Plan, clock: Clock) -> Plan:
    problem, rival = plan.problem, None
    if plan.buys_observational:
        solution = solve(only_experiments(problem), "exact", plan.settings.gap, clock)
        rival = plan.known["experiments"] = solution.counts if solution else None
    counts = narrowest(problem, plan.counts, rival, clock)
    if (counts != plan.counts).any():
        plan = replace(plan, counts=counts, most_precise=Portfolio(problem, plan.counts))
    if math.isinf(plan.width):
        raise refusals.no_interval(plan)
    return plan


def _published(problem: Problem, settings: Settings, clock: Clock) -> Plan:
    # The true relaxation shows how far the published plan is from the best.
    reference = solve(problem, "greedy", settings.gap, clock)
    if reference is None:
        raise refusals.no_plan(problem, clock)
    found = claim(problem, clock)
    if reference.precision <= 0:
        raise refusals.no_information(problem, reference.bound)
    if found is None or found.precision <= 0:
        unmet = [rule.text for rule in problem.rules.broken(0 * reference.counts)]
        within = f" and meets these rules: {refusals.listed(unmet, '; ')}" if unmet else ""
        text = f"the solver plug-in finds no plan that says anything{within}. Use the solver exact."
        raise refusals.no_answer(problem, text)
    bound = max(reference.bound, found.precision)
    plan = Plan(problem, found.counts, bound, settings, 0.0, claimed_se=found.claimed_se)
    return _timed(plan, clock, unfinished=False)
