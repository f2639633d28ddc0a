"""Choose cluster sizes inside the proof, without putting every size in the linear program.

All sizes of one study buy the same thing, information, and one of them buys it cheapest. So the
study is relaxed to any fraction of a cluster of that size. Where a limit on its units puts some
amounts out of that size's reach, a column of waste is held above the convex hull of what the
other sizes cost beyond it. The tree searches this relaxation. At each of its whole solutions the
Lagrangian bound prices every size, and the few that could still win get a search of their own.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.lagrangian import DualBound, Multipliers
from planner.solvers.clock import Clock
from planner.solvers.enumeration.branch_and_bound import Tree, branch_and_cut
from planner.solvers.enumeration.leaves import could_win
from planner.solvers.heuristics.from_relaxation import offer_repaired, offer_rounded
from planner.solvers.incumbent import Incumbent
from planner.solvers.milp.highs import Outcome
from planner.solvers.milp.program import Program
from planner.solvers.model.any_size import AnySize
from planner.solvers.model.subproblem import Subproblem

# The slopes of the lines that bound waste from below, in waste for each further cluster.
_RISING = np.geomspace(0.004, 8.0, 48)
_FALLING = -np.geomspace(0.02, 2.0, 10)


def branch_on_any_size(
    search: Incumbent, sizes: AnySize, outside: float, near: Sequence[Floats]
) -> None:
    """Solve a subproblem with choices of cluster size, beyond which no score is above `outside`."""
    program = Program.of(search, sizes.relaxed, [sizes.as_relaxed(counts) for counts in near])
    program.model.whole[sizes.clusters] = program.model.whole[sizes.waste] = False
    program.separators.append(_WasteCuts(program, sizes).separate)
    _AnySizeTree(search, program, outside, sizes).run(math.inf)
    if not search.finished:
        branch_and_cut(search, sizes.subproblem, outside, near)


class _WasteCuts:
    """Lines waste ≥ slope·clusters − height·funded, each of which touches the convex hull."""

    def __init__(self, program: Program, sizes: AnySize) -> None:
        self._model = program.model
        self._columns = np.column_stack([sizes.clusters, sizes.waste, sizes.funded])
        self._slopes = np.append(_RISING, _FALLING)
        heights = [
            np.maximum.reduceat((slopes - sizes.excess[:, None]) * ends[:, None], sizes.starts)
            for slopes, ends in ((_RISING, sizes.most), (_FALLING, sizes.least))
        ]
        self._heights = np.hstack(heights)

    def separate(self, values: Floats, tolerance: float) -> bool:
        clusters, waste, funded = values[self._columns].T
        is_forced = self._columns[:, 2] < 0
        lines = clusters[:, None] * self._slopes
        lines -= np.where(is_forced, 1.0, funded)[:, None] * self._heights
        best = lines.argmax(axis=1)
        studies = np.flatnonzero(lines.max(axis=1) - waste > tolerance * clusters + 1e-7)
        if studies.size:
            slope, height = self._slopes[best[studies]], self._heights[studies, best[studies]]
            forced = is_forced[studies]
            terms = np.column_stack([slope, -np.ones(len(slope)), -height * ~forced])
            self._model.add_dense(self._columns[studies], terms, height * forced, cuts=True)
        return bool(studies.size)


class _AnySizeTree(Tree):
    """A tree on the relaxation to any size, whose solutions must be turned into real plans."""

    def __init__(self, search: Incumbent, program: Program, outside: float, sizes: AnySize) -> None:
        super().__init__(search, program, outside, enumerates=False)
        self._sizes = sizes

    def salvage(self, counts: Floats) -> None:
        if (near := self._sizes.realised(counts)) is not None:
            offer_repaired(self.search, *near)

    def at_leaf(self, outcome: Outcome) -> float:
        assert outcome.values is not None
        if self.is_time_to_round():
            self._round_sizes(outcome)
        return math.inf

    def at_whole(self, outcome: Outcome, counts: Floats) -> float:
        search, sizes = self.search, self._sizes
        self._round_sizes(outcome)
        if self.program.score(outcome.bound) <= search.ceiling:
            return outcome.bound
        lower, upper = self.fixed(outcome)
        part = sizes.within(lower[: len(counts)], upper[: len(counts)])
        multipliers = self.linear.multipliers(outcome)
        if part is not None and multipliers is not None:
            part = could_win(search, self._proof(part, multipliers))
        # A bound on this part is none on the whole problem, so a copy of the search takes it.
        inner = copy.copy(search)
        inner.bound, inner.clock = self.program.score(outcome.bound), Clock(within=search.clock)
        if part is not None and len(part):
            branch_and_cut(
                inner, part, search.below_floor, [] if search.best is None else [search.best]
            )
        else:
            if part is not None:
                inner.offer(part.fixed)
            inner.limit(search.below_floor)
        if inner.best is not None:
            search.offer(inner.best)
        return self.program.goal(inner.bound)

    def _round_sizes(self, outcome: Outcome) -> None:
        assert outcome.values is not None
        if (
            near := self._sizes.realised(outcome.values[: len(self.program.subproblem)])
        ) is not None:
            offer_rounded(self.search, *near, self.linear.price(outcome))

    def _proof(self, part: Subproblem, multipliers: Multipliers) -> DualBound:
        """Return the bound on a part with all its sizes, at the prices of the relaxation.

        The rule that a study has one size is priced at what its best size is worth.
        """
        sizes, subproblem = self._sizes, self._sizes.subproblem
        rules = multipliers.rules.copy()
        rules[sizes.relaxed.row_ids[-2 * len(sizes.starts) :]] = 0.0
        worth = DualBound(subproblem, replace(multipliers, rules=rules)).reduced[sizes.switches]
        rules[sizes.one_size_rows] = np.maximum(np.maximum.reduceat(worth, sizes.starts), 0.0)
        return DualBound(part, replace(multipliers, rules=rules))
