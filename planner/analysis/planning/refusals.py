"""Say why a valid scenario has no plan, and what would give it one."""

import math
from collections.abc import Sequence

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from estimators.errors import NoAnswerError, option
from planner.analysis.planning.portfolio import Portfolio, score
from planner.solvers.clock import Clock
from planner.solvers.conflicts import Conflict, find_conflict
from planner.solvers.goal import Goal
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem
from planner.solvers.model.scenario_rules import plain
from planner.solvers.solve import optimise
from scenarios.evidence.copies import DEFAULT_FAMILY
from scenarios.model import Scenario
from scenarios.validation.faults import Origin

# The least and the most seconds for saying why there is no plan.
_LEAST_SECONDS, _MOST_SECONDS = 1.0, 10.0
_MOST_LISTED = 8


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def family_name(name: str) -> str:
    """Name a family in a sentence. The default one has no name that the user knows."""
    return "the observational evidence" if name == DEFAULT_FAMILY else f"family '{name}'"


def no_answer(scenario: Scenario, text: str, *more: str) -> NoAnswerError:
    return NoAnswerError(Origin(scenario.source).fault(text), *more)


def _explaining(clock: Clock) -> Clock:
    return Clock(min(max(clock.remaining, _LEAST_SECONDS), _MOST_SECONDS))


def _out_of_time(problem: Problem) -> NoAnswerError:
    return no_answer(
        problem.scenario, "the search stopped before it found a plan. Raise the time limit."
    )


def no_plan(problem: Problem, clock: Clock) -> NoAnswerError:
    if clock.expired and problem.subproblem is not None:
        return _out_of_time(problem)
    conflict = find_conflict(problem, _explaining(clock))
    rules = [f"  - {rule.text}" for rule in conflict.rules]
    if conflict.least is not None:
        advice = "Raise the budget, or relax these:"
        return no_answer(problem.scenario, f"{shortfall(problem, conflict.least)} {advice}", *rules)
    if len(rules) == 1:
        text = "this rule cannot be met by the studies on offer. Relax it, or raise a max_count:"
        return no_answer(problem.scenario, text, *rules)
    return no_answer(problem.scenario, "these rules cannot all be met. Relax one of them:", *rules)


def barred(problem: Problem, conflict: Conflict) -> str:
    """A conflict in one sentence, without the rule of the question that was asked."""
    if conflict.least is not None:
        return shortfall(problem, conflict.least)
    return listed([rule.text for rule in conflict.rules if rule.topic != "asked"], "; ") + "."


def shortfall(problem: Problem, least: Floats) -> str:
    needed = score(problem, least)
    spend = np.bincount(problem.layout.owner, least * problem.prices.written)
    order = np.argsort(-spend, kind="stable")[: np.count_nonzero(spend)]
    parts = [f"'{problem.layout.names[column]}' ({plain(spend[column])})" for column in order]
    return (
        f"the least that meets the rules costs {plain(needed.cost)}, which is "
        f"{plain(-needed.money_left)} over the budget of {plain(problem.budget)}: {listed(parts)}."
    )


def no_information(problem: Problem, bound: float, clock: Clock) -> NoAnswerError:
    """The best plan has a precision of 0."""
    clock = _explaining(clock)
    if not isinstance(problem.objective, Precision):
        budget = f"a budget of {plain(problem.budget)}"
        return no_answer(problem.scenario, f"{budget} buys no information about any question.")
    if bound > 0 and (found := optimise(problem, Goal(gap=0.5), clock)) and found.value > 0:
        return no_answer(
            problem.scenario,
            "this search found no plan that says anything. Use the solver exact, with more time.",
        )
    ample = optimise(problem, Goal(target=_least_precision(problem)), clock)
    if ample and ample.value > 0:
        least = score(problem, ample.counts)
        names = listed([f"'{name}'" for name in [*(p.name for p in least.selected), *least.setups]])
        return no_answer(
            problem.scenario,
            f"a budget of {plain(problem.budget)} buys no information about the effect. "
            f"The cheapest plan that does costs {plain(least.cost)}: {names}.",
        )
    if clock.expired:
        return _out_of_time(problem)
    rules = [f"  - {rule.text}" for rule in problem.rules.labels if rule.topic == "barred"]
    return no_answer(
        problem.scenario,
        "no budget buys any information about the effect. That takes an experiment, or in one "
        "family an observational study together with a control or a bias_mean_se, that the rules "
        "allow.",
        *rules,
    )


def _least_precision(problem: Problem) -> float:
    """A precision that every plan with any information exceeds."""
    design = problem.pool.design
    doubts = [m.bias_mean_se**2 for m in design.families if m.bias_mean_se < math.inf]
    spreads = [m.bias_sd**2 + m.mismatch_sd**2 for m in design.families]
    variance = (
        design.se.max() ** 2 + design.experiment_sd**2 + max([0, *spreads]) + max([0, *doubts])
    )
    return 0.4 / variance


def no_interval(portfolio: Portfolio, *, proven: bool) -> NoAnswerError:
    """The plan has a precision, but too few studies for the estimator to learn a spread."""
    design, names = portfolio.design, portfolio.families
    used = np.unique(design.family[design.kind == Kind.OBSERVATIONAL])
    families = listed([family_name(names[family]) for family in used])
    none = "no plan within the budget has" if proven else "the search found no plan that has"
    return no_answer(
        portfolio.scenario,
        f"{none} enough studies to learn the spread of bias in {families}, so the analysis could "
        "give no interval. Offer more controls or a larger budget, or set bias_sd_known = true. "
        f"{option('objective', 'variance')} plans as if the spread were known.",
    )


def no_published_plan(problem: Problem) -> NoAnswerError:
    """The published procedure finds nothing, although a plan exists."""
    text = "the solver plug-in finds no plan that says anything"
    if unmet := problem.rules.broken(np.zeros(len(problem.layout))):
        text += f" and meets these rules: {listed([rule.text for rule in unmet], '; ')}"
    return no_answer(problem.scenario, f"{text}. Use the solver exact.")
