"""The cheapest plan that reaches a standard error, or a power."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

from estimators.arrays import LARGEST, SMALLEST
from estimators.errors import InputError, NoAnswerError
from planner.analysis.plan import refusals
from planner.analysis.plan.explain import obstacles
from planner.analysis.plan.optimum import best_plan
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan, Target
from planner.analysis.plan.settings import Settings
from planner.solvers.cheapest import cheapest
from planner.solvers.clock import Clock
from planner.solvers.heuristics.interval import NOMINAL_SES, TOLERATED
from planner.solvers.model.problem import Problem

_TIGHTENINGS = 30
_HALVINGS = 10
# A search by trial ends once the cost is bracketed this closely.
_CLOSE_ENOUGH = 1.002

# By what factor a plan's uncertainty is too large; at most 1 if it meets the target.
Excess = Callable[[Portfolio], float]


def cheapest_plan(
    problem: Problem,
    settings: Settings,
    clock: Clock,
    se: float | None,
    power: float | None,
    effect: float | None,
) -> Plan:
    """Start from the cheapest plan of the nominal precision, and tighten until it is enough."""
    nominal_se, excess = _goal(problem, settings, se, power, effect)
    precision, low, cost_bound = nominal_se**-2, 0.0, None
    for _ in range(_TIGHTENINGS):
        found = cheapest(problem, precision, settings.solver, settings.gap, clock)
        if found is None:
            raise refusals.no_plan(problem, clock)
        trial: Portfolio = Portfolio(problem, found.counts)
        cost_bound = found.cost_bound if cost_bound is None else cost_bound
        if math.isinf(cost_bound):
            break
        held = _plan_at(problem.with_budget_of(trial.counts), settings, clock, trial)
        factor = excess(held) if held else math.inf
        if held and factor <= 1:
            plan = _cheapened(held, low, excess, clock)
            target = Target(se, power, effect, min(cost_bound, plan.cost))
            at_cost = problem.with_budget_of(plan.counts)
            return replace(plan, problem=at_cost, target=target, seconds=clock.elapsed, known={})
        low, reached = trial.cost, trial.precision
        trial = held or trial
        if not found.reached or clock.expired:
            break
        precision = reached * min(max(factor**2, 1.005), 2.0)
    raise _out_of_reach(trial, clock, se, power, effect)


def _goal(
    problem: Problem,
    settings: Settings,
    se: float | None,
    power: float | None,
    effect: float | None,
) -> tuple[float, Excess]:
    if settings.solver == "plug-in":
        raise InputError("The solver plug-in plans for a budget only. Use another for a target.")
    if se is not None:
        if (power, effect) != (None, None):
            raise InputError("Give a target SE, or a power with an effect, but not both.")
        if not SMALLEST <= se <= LARGEST:
            raise InputError(f"The target SE is {se:g}. Give one from {SMALLEST:g} to {LARGEST:g}.")
        widest = TOLERATED * NOMINAL_SES * se if settings.objective == "interval" else None
        return se, lambda p: max(p.se / se * (1 - 1e-11), p.width / widest if widest else 0.0)
    if power is None or effect is None:
        raise InputError(
            "A power needs the effect to detect. Give both, as --power 0.8 --effect 0.2."
        )
    if not 0.1 <= power <= 0.9999:
        raise InputError(f"The power is {power:g}. Give a share from 0.1 to 0.9999, as 0.8 is.")
    if not SMALLEST <= abs(effect) <= LARGEST:
        raise InputError(f"The effect is {effect:g}. Give a size from {SMALLEST:g} to {LARGEST:g}.")
    # Both tails count toward power, which matters only when it is low.
    normal, critical = NormalDist(), NOMINAL_SES / 2
    ses = critical + normal.inv_cdf(power)
    for _ in range(20):
        ses = critical + normal.inv_cdf(power - normal.cdf(-critical - ses))
    size = abs(effect)
    return size / ses, lambda p: p.power_curve.detectable_effect(power) / size * (1 - 1e-7)


def _plan_at(
    problem: Problem, settings: Settings, clock: Clock, start: Portfolio | None
) -> Plan | None:
    try:
        return best_plan(problem, settings, clock, start.counts if start else None)
    except NoAnswerError:
        return None


def _cheapened(plan: Plan, low: float, excess: Excess, clock: Clock) -> Plan:
    """Tightening may overshoot, so halve the range between a cost that failed and this one."""
    for _ in range(_HALVINGS):
        if not low or plan.cost <= low * _CLOSE_ENOUGH or clock.expired:
            break
        budget = (low + plan.cost) / 2
        trial = _plan_at(plan.problem.with_budget(budget), plan.settings, clock, None)
        if trial and excess(trial) <= 1:
            plan = trial
        else:
            low = budget
    return plan


def _out_of_reach(
    best: Portfolio, clock: Clock, se: float | None, power: float | None, effect: float | None
) -> NoAnswerError:
    if best.precision <= 0:
        return refusals.no_information(best.problem, 0.0)
    reach = f"an SE of {best.se:.4g}"
    if power is not None and effect is not None:
        wanted = f"{power:.4g} power at an effect of {effect:.4g}"
        reach += f", and {best.power(effect):.2f} power"
    else:
        wanted = f"an SE of {se:.4g}"
        if se is not None and best.se <= se:
            reach += (
                f", but with so little to learn the spread from, an interval {best.width:.4g} wide"
            )
    if clock.expired:
        return refusals.no_answer(
            best.problem,
            f"the search stopped before it reached {wanted}. The best so far has {reach}. "
            "Raise the time limit.",
        )
    caps = [f"  - {cap}" for cap in obstacles.caps(best)]
    return refusals.no_answer(
        best.problem, f"no budget reaches {wanted}. The best has {reach}. What caps it:", *caps
    )
