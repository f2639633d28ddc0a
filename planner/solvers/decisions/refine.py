"""Hold the best plan at the assumed spreads to the intervals that the real estimator will give.

The analysis must learn each family's spread, so a real interval is wider than nominal and a
control is worth more. With several questions, the controls that they share and each question's
own studies are chosen again in turn. Small problems then go to the general search on real values.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from planner.solvers.clock import Clock
from planner.solvers.decisions.branch_and_price.options import OwnColumns
from planner.solvers.decisions.objective import Decisions
from planner.solvers.decisions.outlook import real_values
from planner.solvers.goal import Goal, Solution, relative_gap
from planner.solvers.heuristics.all_plans import all_plans
from planner.solvers.heuristics.real_search import MOST_LISTED, best_real
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

_ROUNDS = 3
# Each step is solved to this share of the gap, but no closer than forecasts are accurate.
_STEP_SHARE, _LEAST_GAP = 0.25, 2.5e-5
# The general search is used with up to this many questions, or where no listing is possible.
_FEW_QUESTIONS = 3
# A family's shared controls are tried at these multiples of their number.
_MULTIPLES = np.array([0.85, 1.15, 1.35, 1.6, 2.0, 2.7, 4.0])


def held_to_intervals(
    problem: Problem, solution: Solution, clock: Clock, gap: float = 1e-4
) -> Solution:
    """Return the best plan found by real intervals, with its real value and a bound on all others.

    No real value is above the nominal one, so the solution's bound holds unless a closer one is
    proven. A plan whose real value is within `gap` of its nominal one stands.
    """
    objective, subproblem = problem.objective, problem.subproblem
    assert isinstance(objective, Decisions)
    assert subproblem is not None
    real = partial(real_values, problem)
    held = replace(solution, value=float(real(solution.counts[None])[0]))
    if relative_gap(held.value, solution.value, objective.scale) > gap:
        own = OwnColumns(objective, problem.whole_subproblem())
        is_few = all_plans(subproblem, MOST_LISTED) is not None
        by_question = own.is_listable and not objective.worst and len(own.columns) > 1
        if by_question and not is_few:
            goal = Goal(gap=max(gap * _STEP_SHARE, _LEAST_GAP), scale=objective.scale)
            held = _rechosen(Incumbent(problem, goal, clock), own, subproblem, held)
        is_open = relative_gap(held.value, held.bound, objective.scale) > gap
        if is_open and (is_few or not by_question or len(own.columns) <= _FEW_QUESTIONS):
            nothing = np.zeros(len(held.counts))
            starts = [solution.counts, held.counts, *([nothing] if problem.fits(nothing) else [])]
            found = best_real(problem, real, starts, clock, objective.scale)
            bound = found.value if found.exhaustive else held.bound
            held = replace(held, counts=found.counts, value=found.value, bound=bound)
    proven = relative_gap(held.value, held.bound, objective.scale)
    return replace(
        held,
        bound=max(held.bound, held.value),
        gap=proven,
        status="optimal" if proven <= gap else "feasible",
    )


def _rechosen(
    search: Incumbent, own: OwnColumns, subproblem: Subproblem, held: Solution
) -> Solution:
    """Choose the shared controls and then each question's studies again, while that helps."""
    # Imported here, since it loads HiGHS.
    from planner.solvers.decisions.rechoose import Rechooser, shared_controls

    problem, scale = search.problem, search.goal.scale
    rechooser = Rechooser(search, own, subproblem)
    shared = shared_controls(problem, own, subproblem)
    for _ in range(_ROUNDS):
        counts, node = held.counts, subproblem
        if shared.size:
            counts = _with_better_controls(problem, own, counts, shared, rechooser.price)
            wanted, is_shared = subproblem.restrict(counts), np.isin(subproblem.columns, shared)
            lower, upper = wanted * is_shared, np.where(is_shared, wanted, subproblem.upper)
            node = subproblem.narrowed(lower, upper) or subproblem
        plans = [counts, rechooser.improved(counts, node)]
        fitting = [problem.tidied(plan) for plan in plans if plan is not None]
        fitting = [plan for plan in fitting if problem.fits(plan)]
        before = held.value
        held = replace(held, bound=min(held.bound, rechooser.bound))
        if fitting and (values := real_values(problem, np.array(fitting))).max() > before:
            held = replace(held, counts=fitting[values.argmax()], value=float(values.max()))
        left = relative_gap(held.value, held.bound, scale)
        gained = relative_gap(before, held.value, scale)
        is_proven = left <= search.gap / _STEP_SHARE
        if is_proven or gained <= max(search.gap, left / 50) or search.clock.expired:
            break
    return held


def _with_better_controls(
    problem: Problem, own: OwnColumns, counts: Floats, shared: Ints, price: float
) -> Floats:
    """Return the plan with the best number of shared controls in each family, at a price of money.

    It keeps every rule but perhaps the budget.
    """
    unlimited = problem.with_budget(np.inf)
    families = problem.pool.design.family[problem.layout.owner[shared]]
    plans, changed = [counts], [-1]
    for family in np.unique(families).tolist():
        for plan in _control_ladder(problem, own, counts, shared[families == family]):
            if unlimited.fits(plan := problem.tidied(plan)):
                plans.append(plan)
                changed.append(family)
    tried = np.array(plans)
    gains = real_values(problem, tried) - price * tried @ problem.prices.scaled
    better = counts.copy()
    for family in set(changed) - {-1}:
        best = np.argmax(np.where(np.isin(changed, [-1, family]), gains, -np.inf))
        moved = problem.tidied(better + tried[best] - counts)
        better = moved if unlimited.fits(moved) else better
    return better


def _control_ladder(
    problem: Problem, own: OwnColumns, counts: Floats, columns: Ints
) -> Iterator[Floats]:
    """Yield the plan with more or fewer of these controls, taking the best teachers first."""
    design, whole = problem.pool.design, own.whole
    columns = columns[whole.switch[columns] < 0]
    # What a control says about the spread grows as the square of its weight.
    teaching = kernel.study_sums(design.take(problem.layout.owner[columns])).sum(axis=0) ** 2
    columns = columns[np.argsort(whole.cost[columns] / teaching, kind="stable")]
    held = counts[columns]
    room = whole.upper[columns] - held
    for change in np.unique(np.rint(max(held.sum(), 3.0) * _MULTIPLES) - held.sum()):
        plan = counts.copy()
        if change > 0:
            plan[columns] += np.clip(change - (np.cumsum(room) - room), 0.0, room)
        else:
            plan[columns] -= np.clip(-change - (held.sum() - np.cumsum(held)), 0.0, held)
        yield plan
