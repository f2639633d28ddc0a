"""Branch and cut on the linear relaxation, in one tree that keeps its cuts and its basis.

Nodes are taken best bound first, with a dive from each. Set-ups and other prerequisites are
settled first: a fraction of a licence costs a fraction of its price, which leaves the bound too
loose to fix anything by. Once they are whole, a node is nearly a plain knapsack, and goes to the
dynamic program if that can take it. Other columns are chosen by their pseudo-costs.
"""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound
from planner.solvers.bounds.linear_program import LinearRelaxation
from planner.solvers.enumeration.leaves import enumerate_leaf
from planner.solvers.enumeration.sections import LONGEST_RULE
from planner.solvers.heuristics.local_search import improved
from planner.solvers.heuristics.rounding import floored
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.highs import Outcome

_WHOLE = 1e-6
# Rounding a column of more counts than this loses little.
_FINE = 64
# Cuts are added at a fractional node while it overstates by this share of its lead.
_CUT_SHARE = 0.3
_IDLE_SOLVES, _SOLVES_BETWEEN_PURGES = 60, 40
# Nodes whose whole solution neither stands nor can be cut off, before the search gives up.
_MAX_STALLS = 30


@dataclass(order=True)
class _Node:
    """Bounds on the model's columns, and the branch that made them.

    Attributes
    ----------
    priority
        Minus the parent's bound on the model's goal.
    column, up, distance
        The column that was branched on, which way, and how far that moved it.
    tried
        Whether a node above had whole prerequisites already.
    """

    priority: float
    lower: Floats = field(compare=False)
    upper: Floats = field(compare=False)
    column: int = -1
    up: bool = False
    distance: float = 0.0
    tried: bool = False


class _PseudoCosts:
    """What a branch on each column has lost so far, for each unit that it moved the column."""

    def __init__(self, cost: Floats) -> None:
        self._cost = cost + 1e-3 * cost.mean() + 1e-100
        self._loss = np.zeros((2, len(cost)))
        self._times = np.zeros((2, len(cost)))
        self._all_loss, self._all_cost = 1e-100, 1e-100

    def record(self, column: int, up: bool, loss: float) -> None:
        if column < len(self._cost):
            self._loss[int(up), column] += loss
            self._times[int(up), column] += 1.0
            self._all_loss += loss
            self._all_cost += self._cost[column]

    def best(self, columns: np.ndarray, part: Floats) -> int:
        """Return the position of the column whose two branches promise to lose the most."""
        if columns[-1] >= len(self._cost):
            return len(columns) - 1
        # A column that was never branched on is taken to lose in proportion to its cost.
        guess = self._cost[columns] * (self._all_loss / self._all_cost)
        down, up = (self._loss[:, columns] + 0.3 * guess) / (self._times[:, columns] + 0.3)
        return int(np.argmax(down * part * up * (1.0 - part)))


class Tree:
    """Searches the program of a linear relaxation for plans above a search's floor."""

    def __init__(self, search: Incumbent, linear: LinearRelaxation, outside: float) -> None:
        self._search, self._linear = search, linear
        self._program = program = linear.program
        self._model = program.model
        subproblem = program.subproblem
        counted = len(subproblem)
        self._model.lower[:counted], self._model.upper[:counted] = 0.0, subproblem.upper
        self._lower, self._upper = self._model.lower.copy(), self._model.upper.copy()
        self._gates = subproblem.helps_a_rule & (subproblem.upper == 1)
        self._pseudo_costs = _PseudoCosts(subproblem.cost)
        self._open = [_Node(-program.goal(program.most), self._lower, self._upper)]
        # The highest bound on the model's goal among the parts that are closed.
        self._closed = program.goal(outside)
        self._stalls = 0
        self._next_heuristic = 0
        self._enumerates = np.bincount(subproblem.rows.row).max(initial=0) <= LONGEST_RULE
        self._may_enumerate = True
        self.nodes = 0
        self.root: Outcome | None = None

    def run(self, most_nodes: int) -> None:
        """Search until the plan is proven, time is up, or so many nodes are solved."""
        search, node = self._search, None
        while node or self._open:
            if search.finished or self.nodes >= most_nodes or self._stalls > _MAX_STALLS:
                break
            node = self._explore(node or heapq.heappop(self._open))
            top = max(-node.priority if node else -math.inf, self._best_open, self._closed)
            search.limit(self._program.score(top))
        if node:
            heapq.heappush(self._open, node)
        self._set_bounds(self._lower, self._upper)

    @property
    def _best_open(self) -> float:
        return -self._open[0].priority if self._open else -math.inf

    def _is_closed(self, bound: float) -> bool:
        """Close a part with this bound, if it can hold no plan that matters."""
        if self._program.score(bound) > self._search.ceiling:
            return False
        self._closed = max(self._closed, bound)
        return True

    def _explore(self, node: _Node) -> _Node | None:
        """Solve a node. Return the child to dive into, if there is one."""
        if self._is_closed(-node.priority):
            return None
        self.nodes += 1
        self._set_bounds(node.lower, node.upper)
        outcome = self._solve(_CUT_SHARE)
        if node.distance > _WHOLE and outcome.bound < math.inf:
            floor = self._program.goal(self._search.floor)
            if (loss := -node.priority - max(outcome.bound, floor)) < math.inf:
                self._pseudo_costs.record(node.column, node.up, max(loss, 0.0) / node.distance)
        bound, is_tight = min(outcome.bound, -node.priority), False
        while not self._is_closed(bound):
            if outcome.values is None:
                # HiGHS gave up, so this part keeps the bound that it has.
                self._closed, self._stalls = max(self._closed, bound), _MAX_STALLS + 1
                return None
            self.root = self.root or outcome
            values = np.clip(outcome.values, self._model.lower, self._model.upper)
            columns = np.flatnonzero(
                (np.abs(values - np.rint(values)) > _WHOLE) & self._model.whole
            )
            counted = columns[columns < len(self._gates)]
            gates = counted[self._gates[counted]]
            is_leaf = not gates.size and not node.tried
            is_whole = (self._upper[columns] > _FINE).all()
            if (is_whole or (is_leaf and self._enumerates)) and not is_tight:
                outcome, is_tight = self._solve(0.0), True
                bound = min(bound, outcome.bound)
                continue
            if is_whole:
                self._offer_rounded(values)
            if is_leaf:
                node.tried = True
                bound = min(bound, self._try_leaf(outcome))
            if self._is_closed(bound):
                break
            first = gates if gates.size and (self._enumerates or GATES_FIRST) else columns
            return self._branch(node, outcome, values, first, bound)
        return None

    def _set_bounds(self, lower: Floats, upper: Floats) -> None:
        model = self._model
        model.lower[:], model.upper[:] = self._lower, self._upper
        model.lower[: len(lower)], model.upper[: len(upper)] = lower, upper

    def _solve(self, share: float) -> Outcome:
        search, model = self._search, self._model
        tolerance = max(search.gap / 10, 1e-10 if self._stalls or search.best is not None else 1e-6)
        outcome = self._linear.solve(tolerance, self._program.goal(search.ceiling), share)
        if len(model.upper) > len(self._upper):
            self._lower = np.append(self._lower, model.lower[len(self._lower) :])
            self._upper = np.append(self._upper, model.upper[len(self._upper) :])
            if outcome.values is not None and len(outcome.values) < len(model.upper):
                return self._linear.highs.relax()
        if outcome.values is not None and share and self.nodes % _SOLVES_BETWEEN_PURGES == 0:
            self._purge_due = True
            self._linear.highs.forget_idle_cuts(_IDLE_SOLVES, outcome.values)
            return self._linear.highs.relax()
        return outcome

    def _offer_rounded(self, values: Floats) -> None:
        """Offer a solution in which only sizes are fractions: rounded up to keep a target."""
        subproblem = self._program.subproblem
        counts = values[: len(subproblem)]
        if self._program.target is None:
            self._search.offer(subproblem.expand(np.floor(counts + _WHOLE)))
        else:
            self._search.offer(subproblem.expand(np.ceil(counts - _WHOLE) + 0.0))

    def _try_leaf(self, outcome: Outcome) -> float:
        """Round and enumerate a node whose prerequisites are whole. Return a bound on its goal."""
        search, program, model = self._search, self._program, self._model
        rounds = program.target is None and (self._enumerates or self.nodes >= self._next_heuristic)
        if not (rounds or self._enumerates):
            return math.inf
        subproblem = program.subproblem
        part = subproblem.narrowed(model.lower[: len(subproblem)], model.upper[: len(subproblem)])
        if part is None:
            return -math.inf
        leaf = self._linear.relaxation(part, outcome)
        if rounds and (part.rows.slack(counts := floored(part, leaf.counts)) >= 0).all():
            self._next_heuristic = HEUR * self.nodes + 10
            search.offer(improved(part, counts, leaf.price, search.clock))
        if not (self._enumerates and isinstance(leaf.proof, DualBound)):
            return math.inf
        bound = enumerate_leaf(search, leaf.proof)
        if bound > search.ceiling:
            self._enumerates, search.gap = False, search.goal.gap
        return program.goal(bound)

    def _branch(
        self, node: _Node, outcome: Outcome, values: Floats, columns: np.ndarray, bound: float
    ) -> _Node | None:
        lower, upper = self._fixed(outcome)
        if columns.size:
            part = values[columns] - np.floor(values[columns])
            column = int(columns[self._pseudo_costs.best(columns, part)])
            most = math.floor(values[column])
        elif (unfixed := np.flatnonzero(self._model.whole & (lower < upper))).size:
            # Only a tolerance keeps this node open, so split the column that is least whole.
            self._stalls += 1
            column = int(unfixed[np.abs(values - np.rint(values))[unfixed].argmax()])
            most = int(np.clip(np.floor(values[column]), lower[column], upper[column] - 1))
        else:
            self._search.offer(self._program.subproblem.expand(lower[: len(self._gates)]))
            return None
        part = values[column] - most
        lowered, raised = upper.copy(), lower.copy()
        lowered[column], raised[column] = most, most + 1
        down = _Node(-bound, lower, lowered, column, False, part, node.tried)
        up = _Node(-bound, raised, upper, column, True, 1.0 - part, node.tried)
        near, far = (up, down) if part > UP else (down, up)
        if far.lower[column] <= far.upper[column]:
            heapq.heappush(self._open, far)
        if near.lower[column] > near.upper[column]:
            return None
        # A dive goes on while it stays in the better half of what is still possible.
        floor = self._program.goal(self._search.floor)
        if bound >= DIVE * floor + (1 - DIVE) * self._best_open:
            return near
        heapq.heappush(self._open, near)
        return None

    def _fixed(self, outcome: Outcome) -> tuple[Floats, Floats]:
        """Return the node's bounds, less the counts whose reduced cost exceeds its lead."""
        model = self._model
        lower, upper = model.lower.copy(), model.upper.copy()
        floor = self._program.goal(self._search.floor)
        allowance, reduced = outcome.bound - floor + 1e-9, outcome.reduced
        tight = np.flatnonzero((np.abs(reduced) * (upper - lower) > allowance) & model.whole)
        if tight.size:
            reach = np.floor(allowance / np.abs(reduced[tight]))
            is_high = reduced[tight] > 0
            low, high = lower[tight], upper[tight]
            lower[tight] = np.where(is_high, high - reach, low)
            upper[tight] = np.where(is_high, high, low + reach)
            self._closed = max(self._closed, self._program.goal(self._search.below_floor))
        return lower, upper


GATES_FIRST, HEUR, UP, DIVE = True, 2, 0.5, 0.5
