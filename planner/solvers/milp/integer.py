"""The integer program: a linear model in HiGHS, cut again until it is exact."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.curves import NARROW_FAN
from planner.solvers.milp.cuts import Cuts, cuts_for, rounds_of_cuts
from planner.solvers.milp.highs import HighsModel
from planner.solvers.milp.linear import SPAN, LinearModel
from planner.solvers.model.money import decimal, exact_sum
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

_DIGIT = 10_000
_MAX_ROUNDS = 200


def solve_integer(search: Incumbent, subproblem: Subproblem, near: Floats | None = None) -> None:
    """Solve a subproblem outside of which no plan's score is above the search's floor.

    `near` is where the best plan is likely to be, as fractional counts of the whole problem.
    """
    outside, target = search.floor, search.goal.target
    if not len(subproblem):
        search.offer(subproblem.fixed)
        search.limit(outside)
        return
    model = LinearModel.of(subproblem)
    known = target is None and 0 < search.bound < math.inf
    cuts = cuts_for(
        model, subproblem, search.bound if known else target if target and target > 0 else None
    )
    if near is not None:
        cuts.touch(subproblem.restrict(near))
    if search.best is not None:
        cuts.touch(subproblem.restrict(search.best), NARROW_FAN)
    # The search's score is offset + unit × the model's goal.
    if target is None:
        offset, unit = 0.0, cuts.unit
        model.goal[cuts.total] = 1.0
        search.limit(max(cuts.most, outside))
    elif target > cuts.most:
        search.rule_out_the_rest()
        return
    else:
        offset = -float(search.problem.prices.scaled @ subproblem.fixed)
        # Whole costs let HiGHS round its bounds.
        whole = search.problem.prices.unit and subproblem.budget < 1e7
        unit = 1.0 if whole else (subproblem.budget or 1.0) / SPAN
        model.goal[: len(subproblem)] = -subproblem.cost / unit
        model.lower[cuts.total] = max(model.lower[cuts.total], target / cuts.unit)
    slack = 0.0 if target is None else 1e-2 if unit == 1.0 else 1e-7

    def floor() -> float:
        return (search.floor - offset) / unit - slack

    parts = [(search.problem, subproblem, cuts)]
    for counts, bound in cutting_rounds(
        model, model.goal, parts, floor, search.gap / 2, search.clock
    ):
        if counts is not None:
            search.offer(subproblem.expand(counts))
        search.limit(max(offset + unit * bound, outside - slack * unit))
        if search.finished:
            break


def is_feasible(subproblem: Subproblem, clock: Clock) -> bool:
    """Return whether any counts meet the budget and the rules; True if time ran out first."""
    highs = HighsModel(LinearModel.of(subproblem), clock, integer=True)
    return highs.maximise(-math.inf, 0.0).bound > -math.inf


def cutting_rounds(
    model: LinearModel,
    goal: Floats,
    parts: Sequence[tuple[Problem, Subproblem, Cuts]],
    floor: Callable[[], float],
    gap: float,
    clock: Clock,
) -> Iterator[tuple[Floats | None, float]]:
    """Yield the counts of each solution, which may fail the exact check, with a bound."""
    if clock.expired:
        return
    model.goal[: len(goal)] = goal
    counted, exact_rows = len(parts[0][1]), set()
    highs = HighsModel(model, clock, integer=True)

    def separate(values: Floats) -> bool:
        blocks = len(model.blocks)
        for index, (problem, subproblem, cuts) in enumerate(parts):
            cuts.separate(values, 1e-11)
            counts = subproblem.expand(np.floor(values[:counted] + 1e-6))
            for row, amounts, limit in _overruns(problem, counts):
                if (index, row) not in exact_rows:
                    exact_rows.add((index, row))
                    _add_exact_row(model, subproblem, amounts, limit)
        return len(model.blocks) > blocks

    for values, bound, *_ in rounds_of_cuts(
        lambda: highs.maximise(floor(), gap), separate, _MAX_ROUNDS
    ):
        yield None if values is None else np.floor(values[:counted] + 1e-6) + 0.0, bound


def _overruns(problem: Problem, counts: Floats) -> Iterator[tuple[int, Floats, float]]:
    """The budget and the limits that these counts pass by less than HiGHS can see."""
    if not problem.prices.fit(counts, problem.budget):
        yield -1, problem.prices.written, problem.budget
    rules = problem.rules
    for row in rules.broken_rows(counts).tolist():
        entries = rules.stated.row == row
        if (rules.scaled_by[entries] < 0).all():
            amounts = np.zeros(len(counts))
            amounts[rules.stated.column[entries]] = rules.stated.value[entries]
            yield row, amounts, rules.stated.limit[row]


def _add_exact_row(
    model: LinearModel, subproblem: Subproblem, amounts: Floats, limit: float
) -> None:
    """State Σ amount·count ≤ limit as long addition, one row of small whole numbers a digit.

    That cuts off the plan that failed and every other near miss, which no tolerance would.
    """
    columns = np.flatnonzero(amounts[subproblem.columns])
    exact = [decimal(amount) for amount in amounts[subproblem.columns[columns]]]
    scale = math.lcm(*(amount.denominator for amount in exact))
    numbers = [int(amount * scale) for amount in exact]
    numbers.append(math.floor((decimal(limit) - exact_sum(amounts, subproblem.fixed)) * scale))
    most_carry = subproblem.upper[columns].sum() + 1
    carry: list[int] = []
    while max(map(abs, numbers)) >= _DIGIT:
        numbers, digits = map(list, zip(*(divmod(n, _DIGIT) for n in numbers), strict=True))
        onward = int(model.add_columns([most_carry], whole=True)[0])
        values = [*digits[:-1], *[1] * len(carry), -_DIGIT]
        model.add_dense([[*columns, *carry, onward]], [np.array(values, float)], digits[-1])
        carry = [onward]
    values = [*numbers[:-1], *[1] * len(carry)]
    model.add_dense([[*columns, *carry]], [np.array(values, float)], numbers[-1])
