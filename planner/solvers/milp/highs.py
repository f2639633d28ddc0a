"""The one route to HiGHS: load a linear model, keep it up to date, and solve it again warm.

PuLP states an integer program. A relaxation is loaded as arrays, as are all later cuts.
"""

import math
import os
from typing import Any, NamedTuple

import highspy
import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.clock import Clock
from planner.solvers.milp.linear import CutRows, LinearModel
from planner.solvers.model.rules import Rows

# HiGHS drops small entries as it loads them, so these are set before any row is added.
_OPTIONS = {"output_flag": False, "small_matrix_value": 1e-12}
_RELAXATION_OPTIONS = {
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}
INTEGER_OPTIONS = {
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": 1e-9,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_detect_symmetry": False,
}
# These have a high fixed cost, and pay only on programs that a quick search fails to close.
_HEURISTICS = (
    "mip_heuristic_run_rins",
    "mip_heuristic_run_rens",
    "mip_heuristic_run_root_reduced_cost",
    "mip_allow_restart",
)
# A column of more counts than this goes to HiGHS in lots; in an integer program, only if one of
# its entries is this small.
_WIDE, _FAINT = 1e4, 1e-7
# HiGHS refuses a whole batch of rows or columns for one number that is much larger than this.
_HUGE = 1e15
# A relaxation of more columns than this may take long enough for a user to press Ctrl-C.
_SLOW_COLUMNS = 10_000
_STATUS = highspy.HighsModelStatus
_STOPPED = (_STATUS.kTimeLimit, _STATUS.kInterrupt)
_NONE = np.zeros(0)

if hasattr(os, "register_at_fork"):
    # A forked worker would wait for ever on HiGHS's threads, which it does not inherit.
    os.register_at_fork(before=lambda: highspy.Highs.resetGlobalScheduler(True))


class Outcome(NamedTuple):
    """One solve of a model.

    Attributes
    ----------
    values
        Of the columns; None if the model is infeasible, or HiGHS stopped without a solution.
    bound
        On the goal: minus infinity for an infeasible model, and infinity if nothing is known.
    duals, reduced
        For a relaxation, the price of each row and the reduced cost of each column.
    """

    values: Floats | None
    bound: float
    duals: Floats = _NONE
    reduced: Floats = _NONE


class HighsModel:
    """A linear model in HiGHS. Each solve first takes in what has changed in the model."""

    def __init__(self, model: LinearModel, clock: Clock, *, integer: bool = False) -> None:
        self.model = model
        self._clock = clock
        self._integer = integer
        self._lower = self._upper = self._goal = _NONE
        self._blocks = 0
        self.rows = model.rows(len(model.blocks))
        # For how many solves each cut has had no price; minus infinity for other rows.
        self._idle = _NONE
        self._lots = _lot_sizes(model, integer)
        if integer:
            self._highs = _stated_by_pulp(model, self._lots)
            self._note_loaded(model.rows())
            self._set(INTEGER_OPTIONS)
            self.use_heuristics(False)
            # Python handles signals only while it runs, and this callback lets it.
            self._highs.cbMipInterrupt += lambda event: event.interrupt(clock.expired)
        else:
            self._highs = highspy.Highs()
            self._set(_OPTIONS | _RELAXATION_OPTIONS)
            if len(model.upper) > _SLOW_COLUMNS:
                self._highs.cbSimplexInterrupt += lambda event: event.interrupt(clock.interrupted)

    def use_heuristics(self, on: bool) -> None:
        self._set(dict.fromkeys(_HEURISTICS, on))

    def set_limit(self, row: int, limit: float) -> None:
        """Change the right-hand side of a row, for this copy of the model only."""
        self._update()
        if self.rows.limit[row] != limit:
            self.rows.limit[row] = limit
            self._highs.changeRowBounds(row, -np.inf, limit)

    def relax(self, least_seconds: float = 0.0) -> Outcome:
        """Solve the relaxation. It may take `least_seconds` in all, even once the time is up."""
        self._update()
        highs = self._highs
        # HiGHS's limit is on all its runs together.
        seconds = max(highs.getRunTime() + self._clock.remaining, least_seconds)
        highs.setOptionValue("time_limit", seconds)
        highs.run()
        status = highs.getModelStatus()
        if status == _STATUS.kInfeasible:
            return Outcome(None, -math.inf)
        solution, rows = highs.getSolution(), self.rows
        # What HiGHS has at the time limit may break rows, but it is a guide, and gives a bound.
        is_cut_short = status in _STOPPED and solution.value_valid and solution.dual_valid
        if status != _STATUS.kOptimal and not is_cut_short:
            return Outcome(None, math.inf)
        # The bound follows from the duals alone, so it does not rest on HiGHS's tolerances.
        duals = np.maximum(-np.array(solution.row_dual), 0.0)
        self._idle += 1.0
        self._idle[(duals > 0) & (self._idle > 0)] = 0.0
        charges = np.bincount(rows.column, rows.value * duals[rows.row], len(self._goal))
        reduced = self._goal - charges
        bound = duals @ rows.limit + reduced @ np.where(reduced > 0, self._upper, self._lower)
        return Outcome(self._lots * solution.col_value, float(bound), duals, reduced)

    def forget_idle_cuts(self, solves: int, values: Floats) -> None:
        """Delete the cuts that are slack at `values`, and have had no price for so many solves.

        The model forgets them too. Rows before its first cut keep their places.
        """
        self._update()
        idle = (self._idle >= solves) & (self.rows.slack(values) > 1e-6)
        if (rows := np.flatnonzero(idle)).size:
            self._highs.deleteRows(len(rows), rows)
            self.rows, self._idle = self.rows.only(~idle), self._idle[~idle]
            self.model.blocks[:] = [self.rows]
            self._blocks = 1

    def maximise(self, floor: float, gap: float) -> Outcome:
        """Solve the integer program to a relative gap, looking only above `floor`."""
        if self._clock.expired:
            return Outcome(None, math.inf)
        self._update()
        highs = self._highs
        highs.clearSolver()
        self._set(
            {"mip_rel_gap": gap, "objective_bound": -floor, "time_limit": self._clock.remaining}
        )
        highs.run()
        status, info = highs.getModelStatus(), highs.getInfo()
        if status in (_STATUS.kInfeasible, _STATUS.kObjectiveBound):
            return Outcome(None, floor)
        values = None
        if info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible:
            values = self._lots * highs.getSolution().col_value
        trusted = status in (_STATUS.kOptimal, *_STOPPED)
        return Outcome(values, max(-info.mip_dual_bound, floor) if trusted else math.inf)

    def _set(self, options: dict[str, Any]) -> None:
        for option, value in options.items():
            if self._highs.setOptionValue(option, value) != highspy.HighsStatus.kOk:
                raise RuntimeError(f"HiGHS does not accept {option} = {value!r}")

    def _update(self) -> None:
        model, highs, known = self.model, self._highs, len(self._goal)
        if added := len(model.goal) - known:
            self._lots = np.append(self._lots, np.ones(len(model.goal) - len(self._lots)))
            highs.addVars(added, *_loadable_bounds(model, self._lots, slice(known, None)))
            if self._integer and (whole := known + np.flatnonzero(model.whole[known:])).size:
                kinds = np.full(len(whole), highspy.HighsVarType.kInteger)
                highs.changeColsIntegrality(len(whole), whole, kinds)
        moved = (model.lower[:known] != self._lower) | (model.upper[:known] != self._upper)
        if (columns := np.flatnonzero(moved)).size:
            highs.changeColsBounds(
                len(columns), columns, *_loadable_bounds(model, self._lots, columns)
            )
        if added or (model.goal != self._goal).any():
            highs.changeColsCost(
                len(model.goal), np.arange(len(model.goal)), -model.goal * self._lots
            )
        rows = self.rows
        if self._blocks < len(model.blocks):
            new = model.rows(self._blocks)
            starts = np.searchsorted(new.row, np.arange(len(new)))
            free = np.full(len(new), -np.inf)
            value, limit = _loadable_rows(new, self._lots)
            highs.addRows(len(new), free, limit, len(value), starts, new.column, value)
            rows = Rows.stacked([rows, new])
            ages = [
                np.full(len(block), 0.0 if isinstance(block, CutRows) else -np.inf)
                for block in model.blocks[self._blocks :]
            ]
            self._idle = np.concatenate([self._idle, *ages])
        self._note_loaded(rows)

    def _note_loaded(self, rows: Rows) -> None:
        model = self.model
        self._lower, self._upper = model.lower.copy(), model.upper.copy()
        self._goal = model.goal.copy()
        self.rows, self._blocks = rows, len(model.blocks)


def _lot_sizes(model: LinearModel, integer: bool) -> Floats:
    """Return how many of each column make one of HiGHS's. A column in lots may be fractional.

    A billion entries that are each below HiGHS's tolerances can still add up to much.
    """
    wide = model.whole & (model.upper > _WIDE)
    if integer:
        rows = model.rows()
        wide &= np.bincount(rows.column, np.abs(rows.value) < _FAINT, len(wide)) > 0
    return np.where(wide, 2.0 ** (np.frexp(model.upper)[1] - 10), 1.0)


def _loadable_bounds(
    model: LinearModel, lots: Floats, columns: Ints | slice
) -> tuple[Floats, Floats]:
    """Return these columns' bounds in lots, loosened where HiGHS would refuse them."""
    lower, upper = model.lower[columns] / lots[columns], model.upper[columns] / lots[columns]
    return np.minimum(lower, _HUGE), np.maximum(upper, -_HUGE)


def _loadable_rows(rows: Rows, lots: Floats) -> tuple[Floats, Floats]:
    """Return the entries in lots and the limits. A row that HiGHS would refuse is emptied.

    That can only loosen a bound, and every plan is checked apart from the model.
    """
    value = rows.value * lots[rows.column]
    if np.abs(value).max(initial=0.0) < _HUGE and rows.limit.min(initial=0.0) > -_HUGE:
        return value, rows.limit
    kept = (rows.total(~(np.abs(value) < _HUGE)) == 0) & (rows.limit > -_HUGE)
    return np.where(kept[rows.row], value, 0.0), np.where(kept, rows.limit, 1.0)


def _stated_by_pulp(model: LinearModel, lots: Floats) -> Any:
    """Return a HiGHS that holds the model, with its columns and rows in their order."""
    import pulp

    program = pulp.LpProblem("portfolio", pulp.LpMinimize)
    whole = model.whole & (lots == 1)
    least, most = _loadable_bounds(model, lots, slice(None))
    bounds = zip(least.tolist(), most.tolist(), whole, strict=True)
    # PuLP 3 orders columns by name, and keeps only those that an expression names.
    variables = [
        program.add_variable(f"x{index:08}", lower, upper, "Integer" if is_whole else "Continuous")
        for index, (lower, upper, is_whole) in enumerate(bounds)
    ]
    expression = getattr(pulp.LpAffineExpression, "from_list", pulp.LpAffineExpression)
    program += expression(list(zip(variables, (-model.goal * lots).tolist(), strict=True)))
    rows = model.rows()
    values, limits = _loadable_rows(rows, lots)
    named = [variables[column] for column in rows.column.tolist()]
    terms = list(zip(named, values.tolist(), strict=True))
    ends = np.searchsorted(rows.row, np.arange(len(rows) + 1)).tolist()
    for start, end, limit in zip(ends, ends[1:], limits.tolist(), strict=False):
        program += expression(terms[start:end] or [(variables[0], 0.0)]) <= limit
    solver = pulp.HiGHS(msg=False, **_OPTIONS)
    if hasattr(solver, "createAndConfigureSolver"):
        # A step of its own until PuLP 4.
        solver.createAndConfigureSolver(program)
    solver.buildSolverModel(program)
    return program.solverModel
