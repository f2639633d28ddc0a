"""`planner.plan`: from a scenario to the best portfolio."""

import math
from collections.abc import Sequence
from dataclasses import replace

from estimators.arrays import LARGEST
from estimators.errors import InputError
from planner.analysis.plan.optimum import best_plan
from planner.analysis.plan.result import Plan
from planner.analysis.plan.settings import DEFAULT_GAP, DEFAULT_TIME_LIMIT, Settings
from planner.solvers.clock import Clock
from planner.solvers.model.build import build_problem
from scenarios.loader import ScenarioSource, load
from scenarios.model import Scenario
from scenarios.tables import TableSource

# From this size on, an effect is more likely a ratio typed as it is than the log of one.
_LARGEST_LIKELY_LOG = 0.7


def plan(
    scenario: ScenarioSource,
    *,
    budget: float | None = None,
    objective: str = "interval",
    solver: str = "exact",
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT,
    target_se: float | None = None,
    power: float | None = None,
    effect: float | None = None,
    ratio: float | None = None,
    why: str | Sequence[str] = (),
    against: TableSource | None = None,
) -> Plan:
    """Find the most precise portfolio for a budget, or the cheapest that reaches a target.

    Parameters
    ----------
    scenario
        A `scenarios.Scenario`, or the path of its file.
    budget
        Replaces the scenario's own.
    objective
        `variance` is the proven optimum of precision. `interval` gives some of it up, if that
        narrows the interval which the real estimator would give.
    solver
        `exact`, `greedy`, `local`, `milp`, or the published procedure, `plug-in`.
    gap
        Stop once no plan can be more precise, or cheaper for a target, by more than this share.
    time_limit
        In seconds. At the limit, or at Ctrl-C, the best plan so far is returned with its true gap.
    target_se, power, effect
        Ask instead for the cheapest plan with this SE, or with this power at this effect (a log,
        for ratios), whatever the budget.
    ratio
        The effect as a ratio, in place of its log.
    why
        Candidates to explain, in the result's `answers`.
    against
        A table of your own plan (`name`, `count`, `units`) or a saved plan, scored as `own`.

    Raises
    ------
    InputError
        If the scenario or an option is wrong.
    NoAnswerError
        If the rules cannot be met, the target is out of reach, or the budget buys no information.
    """
    settings = Settings(objective, solver, gap, time_limit)
    scenario = load(scenario)
    effect = stated_effect(scenario, effect, ratio)
    has_target = (target_se, power, effect) != (None, None, None)
    if budget is not None and has_target:
        raise InputError("A target sets its own budget. Give a budget or a target, not both.")
    if budget is not None and not 0 <= budget <= LARGEST:
        raise InputError(f"The budget is {budget:g}. Give an amount from 0 to {LARGEST:g}.")
    clock = Clock(time_limit)
    problem = build_problem(scenario, math.inf if has_target else budget)
    names = [why] if isinstance(why, str) else list(why)
    if names:
        from planner.analysis.plan.explain import reasons

        reasons.check_names(problem, names)
    if against is not None:
        from planner.analysis.plan.own_plan import own_plan

        own = own_plan(problem, against)
    with clock.interruptible():
        if has_target:
            from planner.analysis.plan.targets import cheapest_plan

            result = cheapest_plan(problem, settings, clock, target_se, power, effect)
        else:
            result = best_plan(problem, settings, clock)
    if against is not None:
        # Beside a target there is no budget to break.
        result = replace(result, own=own)
    if names:
        result = replace(result, answers=tuple(reasons.why(result, name) for name in names))
    return result


def stated_effect(scenario: Scenario, effect: float | None, ratio: float | None) -> float | None:
    """The effect on the analysis scale."""
    if ratio is None:
        if scenario.scale == "ratio" and effect is not None and _LARGEST_LIKELY_LOG <= effect < 50:
            raise InputError(
                f"For ratios --effect is a log, so {effect:g} would be a ratio of "
                f"{math.exp(effect):.3g}. Say --ratio {effect:g} or --ratio {math.exp(effect):.6g}."
            )
        return effect
    if effect is not None or scenario.scale != "ratio":
        raise InputError('Give --ratio only in place of --effect, and with scale = "ratio".')
    if not 0 < ratio <= LARGEST or ratio == 1:
        raise InputError(f"The ratio is {ratio:g}. Give one above 0 that is not 1, such as 1.3.")
    return math.log(ratio)
