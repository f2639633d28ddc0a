"""Split a subproblem on its set-ups and prerequisites.

A fraction of a licence costs a fraction of its price, which leaves the bound too loose to fix
anything by. Once such columns are whole, each part is nearly a plain knapsack.
"""

import heapq
import math
from collections.abc import Callable, Iterator

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import Relaxation
from planner.solvers.bounds.relaxation import Relaxed

MAX_NODES = 400


class Tree:
    """The parts of a subproblem that may still hold a plan above `floor`, best bound first."""

    def __init__(self, relaxed: Relaxed, floor: Callable[[], float]) -> None:
        self._relaxed, self._floor = relaxed, floor
        self._open: list[tuple[float, int, Floats, Floats, Relaxation]] = []
        self._nodes = 0
        subproblem = relaxed.subproblem
        self._push(np.zeros(len(subproblem)), subproblem.upper, relaxed.root)

    @property
    def bound(self) -> float:
        """On the precision in the parts not yet handed out."""
        return -self._open[0][0] if self._open else -math.inf

    @property
    def complete(self) -> bool:
        return not self._open or self.bound < self._floor()

    def leaves(self) -> Iterator[Relaxation]:
        """Each part that needs no more splitting, until none is left or there are too many."""
        relaxed = self._relaxed
        while not self.complete and self._nodes < MAX_NODES and not relaxed.clock.expired:
            _, _, lower, upper, node = heapq.heappop(self._open)
            counts = relaxed.counts(node)
            column = self._column(counts, node)
            if column is None:
                yield node
                continue
            for bounds in relaxed.split(lower, upper, column, math.floor(counts[column])):
                self._push(*bounds, relaxed.within(*bounds))

    def _column(self, counts: Floats, node: Relaxation) -> int | None:
        subproblem = self._relaxed.subproblem
        part = np.abs(counts - np.rint(counts)) * (
            subproblem.helps_a_rule & (subproblem.upper == 1)
        )
        if not (part > 1e-6).any():
            return None
        return int(np.argmax((subproblem.cost + 1e-9) * part * (part > 1e-6)))

    def _push(self, lower: Floats, upper: Floats, node: Relaxation | None) -> None:
        self._nodes += 1
        if node is not None:
            heapq.heappush(self._open, (-node.bound, self._nodes, lower, upper, node))
