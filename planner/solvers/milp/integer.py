"""The integer program: a linear model through PuLP and HiGHS, cut again until it is exact."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import highspy
import numpy as np
import pulp

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.milp.linear import SHARED_OPTIONS, LinearModel
from planner.solvers.milp.outer_approximation import OuterApproximation
from planner.solvers.model.money import decimal, exact_sum
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem

_OPTIONS = SHARED_OPTIONS | {
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-9,
    # These look for good plans, which the search usually has already, at a high fixed cost.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_detect_symmetry": False,
    "mip_allow_restart": False,
}
_DIGIT = 10_000
_MAX_ROUNDS = 200


class Round(NamedTuple):
    """One solve: the best values found, if any, and a bound on the goal of all others."""

    values: Floats | None
    bound: float


class _Highs(pulp.HiGHS):
    """Refuses unknown options, and stops at Ctrl-C without printing."""

    def __init__(self, clock: Clock, options: dict[str, Any]) -> None:
        super().__init__(msg=False)
        self._clock, self._options = clock, options

    def callSolver(self, lp: Any) -> None:
        highs = lp.solverModel
        for option, value in (self._options | {"time_limit": self._clock.remaining}).items():
            if highs.setOptionValue(option, value) != highspy.HighsStatus.kOk:
                raise RuntimeError(f"HiGHS does not accept {option} = {value!r}")
        # Python handles signals only while it runs, and this callback lets it.
        highs.cbMipInterrupt += lambda event: event.interrupt(self._clock.expired)
        highs.run()

    def findSolutionValues(self, lp: Any) -> tuple[int, int]:
        # PuLP calls a time limit "optimal", so the caller reads HiGHS's own verdict instead.
        return pulp.LpStatusNotSolved, pulp.LpSolutionNoSolutionFound


def maximise(model: LinearModel, goal: Floats, floor: float, gap: float, clock: Clock) -> Round:
    """Maximise goal·values, looking only above `floor`."""
    if clock.expired:
        return Round(None, math.inf)
    program = pulp.LpProblem("portfolio", pulp.LpMinimize)
    bounds = zip(model.lower.tolist(), model.upper.tolist(), model.whole.tolist(), strict=True)
    variables = [
        program.add_variable(f"x{index:08}", lower, upper, "Integer" if whole else "Continuous")
        for index, (lower, upper, whole) in enumerate(bounds)
    ]
    # Columns added since the goal was set count for nothing.
    negated = np.pad(-goal, (0, len(variables) - len(goal)))
    program += pulp.LpAffineExpression(zip(variables, negated.tolist(), strict=True))
    rows = model.rows()
    terms = list(
        zip([variables[c] for c in rows.column.tolist()], rows.value.tolist(), strict=True)
    )
    ends = np.searchsorted(rows.row, np.arange(len(rows) + 1)).tolist()
    for start, end, limit in zip(ends, ends[1:], rows.limit.tolist(), strict=False):
        program += pulp.LpAffineExpression(terms[start:end]) <= limit
    program.solve(_Highs(clock, _OPTIONS | {"mip_rel_gap": gap, "objective_bound": -floor}))

    highs, statuses = program.solverModel, highspy.HighsModelStatus
    status, info = highs.getModelStatus(), highs.getInfo()
    if status in (statuses.kInfeasible, statuses.kObjectiveBound):
        return Round(None, floor)
    values = None
    if info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible:
        values = np.array(highs.getSolution().col_value)[[variable.index for variable in variables]]
    trusted = status in (statuses.kOptimal, statuses.kTimeLimit, statuses.kInterrupt)
    return Round(values, max(-info.mip_dual_bound, floor) if trusted else math.inf)


def cutting_rounds(
    model: LinearModel,
    goal: Floats,
    parts: Sequence[tuple[Problem, Subproblem, OuterApproximation]],
    floor: Callable[[], float],
    gap: float,
    clock: Clock,
) -> Iterator[tuple[Floats | None, float]]:
    """Solve, tighten the model where its solution is wrong, and solve again.

    Yields the counts of each solution, which may fail the exact check, with a bound on the goal.
    Each part is a problem whose subproblem has the model's first columns.
    """
    counted, exact_rows = len(parts[0][1]), set()
    for _ in range(_MAX_ROUNDS):
        values, bound = maximise(model, goal, floor(), gap, clock)
        counts = None if values is None else np.rint(values[:counted]) + 0.0
        yield counts, bound
        if values is None or counts is None:
            return
        blocks = len(model.blocks)
        for index, (problem, subproblem, cuts) in enumerate(parts):
            cuts.separate(values, 1e-11)
            for row, amounts, limit in _overruns(problem, subproblem.expand(counts)):
                if (index, row) not in exact_rows:
                    exact_rows.add((index, row))
                    _add_exact_row(model, subproblem, amounts, limit)
        if len(model.blocks) == blocks:
            return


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
