"""Branch and cut on the linear relaxation, in one tree that keeps its cuts and its basis.

Nodes are taken best bound first, with a dive from each. Set-ups and other prerequisites are
settled first: a fraction of a licence costs a fraction of its price, which leaves the bound too
loose to fix anything by. Once they are whole, a node is nearly a plain knapsack. It is rounded,
and goes to the dynamic program if that can take it. Otherwise the branching goes on.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.bounds.lagrangian import DualBound
from planner.solvers.bounds.linear_program import LinearRelaxation
from planner.solvers.clock import GRACE_SECONDS
from planner.solvers.enumeration.leaves import enumerate_leaf
from planner.solvers.enumeration.pseudo_costs import PseudoCosts
from planner.solvers.enumeration.sections import LONGEST_RULE
from planner.solvers.heuristics.from_relaxation import offer_repaired, offer_rounded
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.highs import Outcome
from planner.solvers.milp.integer import solve_integer
from planner.solvers.milp.program import Program
from planner.solvers.model.subproblem import Subproblem

_WHOLE = 1e-6
_FINEST = 1e-11
# Rounding a column of more counts than this loses little.
_FINE = 64
# Cuts are added at a fractional node while it overstates by this share of its lead.
_CUT_SHARE = 0.3
_IDLE_SOLVES, _NODES_BETWEEN_PURGES = 60, 40
# Nodes whose whole solution neither stands nor can be cut off, before HiGHS takes over.
_MAX_STALLS = 30
# HiGHS, with its heuristics, also takes over after this many nodes, or nodes × columns. It must
# start afresh for each round of cuts, so it comes early only to a linear program or a knapsack.
_MAX_NODES, _FEW_NODES, _MAX_EFFORT = 30_000, 300, 20_000_000


def branch_and_cut(
    search: Incumbent, subproblem: Subproblem, outside: float, near: Sequence[Floats]
) -> None:
    """Solve a subproblem, beyond which no plan's score is above `outside`."""
    program = Program.of(search, subproblem, near)
    tree = Tree(search, program, outside)
    most = min(_MAX_NODES, _MAX_EFFORT // len(program.model.upper))
    if program.model.is_linear or subproblem.is_knapsack:
        most = _FEW_NODES
    tree.run(min(most, search.goal.nodes))
    search.gap = search.goal.gap
    if not search.finished and tree.nodes < search.goal.nodes:
        solve_integer(search, program, max(outside, search.below_floor), heuristics=True)


@dataclass(order=True)
class _Node:
    """Bounds on the model's columns, and the branch that made them.

    Attributes
    ----------
    priority
        Minus the parent's bound on the model's goal.
    column, up, distance
        The column that was branched on, which way, and how far that moved it.
    is_settled
        Whether a node above had whole prerequisites already.
    """

    priority: float
    lower: Floats = field(compare=False)
    upper: Floats = field(compare=False)
    column: int = -1
    up: bool = False
    distance: float = 0.0
    is_settled: bool = False


class Tree:
    """Searches a program for plans above a search's floor. Bounds here are on the model's goal."""

    def __init__(
        self, search: Incumbent, program: Program, outside: float, *, enumerates: bool = True
    ) -> None:
        self.search, self.program, self.model = search, program, program.model
        self.linear = LinearRelaxation(program, search.clock)
        self.nodes = 0
        subproblem = program.subproblem
        self._lower, self._upper = self.model.lower.copy(), self.model.upper.copy()
        self._gates = subproblem.helps_a_rule & (subproblem.upper == 1)
        self._pseudo_costs = PseudoCosts(subproblem.cost)
        self._open = [_Node(-program.goal(program.most), self._lower, self._upper)]
        self._closed = program.goal(outside)
        self._root: Outcome | None = None
        self._latest: Floats | None = None
        self._stalls = 0
        self._next_rounding = 0
        longest_rule = np.bincount(subproblem.rows.row).max(initial=0)
        self._enumerates = (
            enumerates and longest_rule <= LONGEST_RULE and not subproblem.is_knapsack
        )
        if not self._enumerates:
            search.gap = search.goal.gap

    def run(self, most_nodes: float) -> None:
        """Search until the plan is proven, time is up, or so many nodes are solved.

        The model is left with the bounds that hold for all plans above the floor.
        """
        search, node = self.search, None
        while node or self._open:
            if self.nodes and (search.finished or self.nodes >= most_nodes):
                break
            node = self._explore(node or heapq.heappop(self._open))
            top = max(-node.priority if node else -math.inf, self._best_open, self._closed)
            search.limit(self.program.score(top))
            if self._stalls > _MAX_STALLS:
                break
        self._set_bounds(self._lower, self._upper)
        if search.finished and (search.proven or not search.clock.expired):
            return
        if self._latest is not None:
            self.salvage(self._latest)
        if self._root is not None and self._root.bound >= self.program.goal(search.floor):
            self._set_bounds(*self.fixed(self._root))

    def salvage(self, counts: Floats) -> None:
        """Offer a plan near the last relaxation, in case no dive has ended yet."""
        offer_repaired(self.search, self.program.subproblem, counts)

    def at_whole(self, outcome: Outcome, counts: Floats) -> float:
        """Offer a solution in which only sizes are fractions.

        Return a bound on its node if that settles it, and else infinity.
        """
        if self.program.target is None:
            self.search.offer(self.program.subproblem.expand(np.floor(counts + _WHOLE)))
        else:
            self.search.offer(self.program.subproblem.expand(np.ceil(counts - _WHOLE) + 0.0))
        return math.inf

    def at_leaf(self, outcome: Outcome) -> float:
        """Round and enumerate a node whose prerequisites are whole. Return a bound on it."""
        search, subproblem, model = self.search, self.program.subproblem, self.model
        if not (self._enumerates or self.is_time_to_round()):
            return math.inf
        part = subproblem.narrowed(model.lower[: len(subproblem)], model.upper[: len(subproblem)])
        if part is None:
            return -math.inf
        leaf = self.linear.relaxation(part, outcome)
        offer_rounded(search, part, leaf.counts, leaf.price)
        if not (self._enumerates and isinstance(leaf.proof, DualBound)):
            search.gap = search.goal.gap
            self._enumerates = False
            return math.inf
        bound = enumerate_leaf(search, leaf.proof)
        if bound > search.ceiling:
            search.gap = search.goal.gap
            self._enumerates = False
        return self.program.goal(bound)

    def is_time_to_round(self) -> bool:
        """Return True ever more rarely as the tree grows, since rounding is dearer than a node."""
        if is_due := self.nodes >= self._next_rounding:
            self._next_rounding = 2 * self.nodes + 10
        return is_due

    @property
    def _best_open(self) -> float:
        return -self._open[0].priority if self._open else -math.inf

    def _is_closed(self, bound: float) -> bool:
        """Close a part with this bound, if it can hold no plan that matters."""
        if self.program.score(bound) > self.search.ceiling:
            return False
        self._closed = max(self._closed, bound)
        return True

    def _explore(self, node: _Node) -> _Node | None:
        """Solve a node. Return the child to dive into, if there is one."""
        if self._is_closed(-node.priority):
            return None
        self.nodes += 1
        self._set_bounds(node.lower, node.upper)
        outcome = self._solve(self._tolerance, _CUT_SHARE)
        self._learn(node, outcome)
        bound, is_tight = min(outcome.bound, -node.priority), False
        while not self._is_closed(bound):
            if outcome.values is None:
                # HiGHS gave up, so this part keeps the bound that it has.
                self._closed, self._stalls = max(self._closed, bound), _MAX_STALLS + 1
                return None
            values = np.clip(outcome.values, self.model.lower, self.model.upper)
            self._latest = values[: len(self._gates)]
            columns = np.flatnonzero((np.abs(values - np.rint(values)) > _WHOLE) & self.model.whole)
            counted = columns[columns < len(self._gates)]
            gates = counted[self._gates[counted]]
            is_leaf = not (gates.size or node.is_settled)
            is_whole = (self._upper[columns] > _FINE).all()
            if not is_tight and (is_whole or (is_leaf and self._enumerates)):
                # A solution that overstates at all would miss a target.
                must_reach = is_whole and self.program.target is not None
                outcome = self._solve(_FINEST if must_reach else self._tolerance)
                is_tight = True
                bound = min(bound, outcome.bound)
                continue
            if is_whole and (rest := self.at_whole(outcome, self._latest)) < math.inf:
                self._closed = max(self._closed, min(rest, bound))
                return None
            if is_leaf and not self._is_closed(bound):
                node.is_settled = True
                bound = min(bound, self.at_leaf(outcome))
            if not self._is_closed(bound):
                return self._branch(node, outcome, values, gates if gates.size else columns, bound)
        return None

    def _set_bounds(self, lower: Floats, upper: Floats) -> None:
        """Give the model a node's bounds. Columns that it has gained since keep their own."""
        model = self.model
        model.lower[:], model.upper[:] = self._lower, self._upper
        model.lower[: len(lower)], model.upper[: len(upper)] = lower, upper

    @property
    def _tolerance(self) -> float:
        """The share by which a relaxation may overstate, where it should close its node."""
        if self._stalls:
            return _FINEST
        return max(self.search.gap / 10, 1e-6 if self.search.best is None else _FINEST)

    def _solve(self, tolerance: float, share: float = 0.0) -> Outcome:
        search, model, highs = self.search, self.model, self.linear.highs
        outcome = self.linear.solve(tolerance, self.program.goal(search.ceiling), share)
        self._lower = np.append(self._lower, model.lower[len(self._lower) :])
        self._upper = np.append(self._upper, model.upper[len(self._upper) :])
        if outcome.values is None:
            return outcome
        if len(outcome.values) < len(model.upper):
            return highs.relax(GRACE_SECONDS)
        if share and self.nodes % _NODES_BETWEEN_PURGES == 0 and not search.clock.expired:
            highs.forget_idle_cuts(_IDLE_SOLVES, outcome.values)
            return highs.relax(GRACE_SECONDS)
        return outcome

    def _learn(self, node: _Node, outcome: Outcome) -> None:
        if self.nodes == 1 and outcome.values is not None:
            self._root = outcome
        if node.distance > _WHOLE and outcome.bound < math.inf:
            loss = -node.priority - max(outcome.bound, self.program.goal(self.search.floor))
            if loss < math.inf:
                self._pseudo_costs.record(node.column, node.up, max(loss, 0.0) / node.distance)

    def _branch(
        self, node: _Node, outcome: Outcome, values: Floats, columns: Ints, bound: float
    ) -> _Node | None:
        lower, upper = self.fixed(outcome)
        if columns.size:
            column = self._pseudo_costs.best(columns, values)
            most = math.floor(values[column])
        elif (unfixed := np.flatnonzero(self.model.whole & (lower < upper))).size:
            # Only a tolerance keeps this node open, so split the column that is least whole.
            self._stalls += 1
            column = int(unfixed[np.abs(values - np.rint(values))[unfixed].argmax()])
            most = int(np.clip(np.floor(values[column]), lower[column], upper[column] - 1))
        else:
            self.at_whole(outcome, lower[: len(self._gates)])
            return None
        part = values[column] - most
        lowered, raised = upper.copy(), lower.copy()
        lowered[column], raised[column] = most, most + 1
        down = _Node(-bound, lower, lowered, column, False, part, node.is_settled)
        up = _Node(-bound, raised, upper, column, True, 1.0 - part, node.is_settled)
        children = (down, up) if part > 0.5 else (up, down)
        waiting = [child for child in children if child.lower[column] <= child.upper[column]]
        # A dive goes on while it stays in the better half of what is still possible.
        halfway = (self.program.goal(self.search.floor) + self._best_open) / 2
        dive = waiting.pop() if waiting and bound >= halfway else None
        for child in waiting:
            heapq.heappush(self._open, child)
        return dive

    def fixed(self, outcome: Outcome) -> tuple[Floats, Floats]:
        """Return the model's bounds, less the counts whose reduced cost exceeds a solve's lead."""
        lower, upper = self.model.lower.copy(), self.model.upper.copy()
        reduced, known = outcome.reduced, len(outcome.reduced)
        allowance = outcome.bound - self.program.goal(self.search.floor) + 1e-9
        losing = np.abs(reduced) * (upper - lower)[:known] > max(allowance, 0.0)
        if (tight := np.flatnonzero(losing & self.model.whole[:known])).size:
            reach = np.floor(max(allowance, 0.0) / np.abs(reduced[tight]))
            is_high, low, high = reduced[tight] > 0, lower[tight], upper[tight]
            lower[tight] = np.where(is_high, high - reach, low)
            upper[tight] = np.where(is_high, high, low + reach)
            self._closed = max(self._closed, self.program.goal(self.search.below_floor))
        return lower, upper
