"""The integer program: a linear model in HiGHS, cut again until it is exact."""

import math
from collections.abc import Iterator

import numpy as np

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.curves import NARROW_FAN
from planner.solvers.milp.cuts import rounds_of_cuts
from planner.solvers.milp.highs import HighsModel, Outcome
from planner.solvers.milp.linear import LinearModel
from planner.solvers.milp.program import Program
from planner.solvers.model.money import decimal, exact_sum
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

_DIGIT = 10_000
_MAX_ROUNDS = 200


def solve_integer(search: Incumbent, program: Program, outside: float, *, heuristics: bool) -> None:
    """Solve a program, beyond which no plan's score is above `outside`."""
    subproblem, model = program.subproblem, program.model
    search.limit(max(program.most, outside))
    if search.finished:
        return
    if search.best is not None:
        program.cuts.touch(subproblem.restrict(search.best), NARROW_FAN)
    highs = HighsModel(model, search.clock, integer=True)
    highs.use_heuristics(heuristics)
    exact_rows: set[int] = set()

    def solve() -> Outcome:
        # Halfway between two whole costs, no tolerance can lose the plans at the floor.
        floor = (search.floor + search.below_floor) / 2 if search.best is not None else search.floor
        return highs.maximise(program.goal(floor), search.gap / 2)

    def separate(values: Floats) -> bool:
        blocks, counts = len(model.blocks), program.counts(values)
        if program.cuts.separate(values, 1e-11):
            program.cuts.touch(counts, NARROW_FAN)
        for row, amounts, limit in _overruns(search.problem, subproblem.expand(counts)):
            if row not in exact_rows:
                exact_rows.add(row)
                _add_exact_row(model, subproblem, amounts, limit)
        return len(model.blocks) > blocks

    for outcome in rounds_of_cuts(solve, separate, _MAX_ROUNDS):
        if outcome.values is not None:
            search.offer(subproblem.expand(program.counts(outcome.values)))
        search.limit(max(program.score(outcome.bound), outside))
        if search.finished:
            break


def is_feasible(subproblem: Subproblem, clock: Clock) -> bool:
    """Return whether any counts meet the budget and the rules; True if time ran out first."""
    highs = HighsModel(LinearModel.of(subproblem), clock, integer=True)
    return highs.maximise(-math.inf, 0.0).bound > -math.inf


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
