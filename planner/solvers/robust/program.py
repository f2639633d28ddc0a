"""The integer program of a plan for many scenarios, with the cuts of a single plan for each.

Its relaxation prices every study. The closest calls are then settled, and more of them until
those left out are proven not to matter: by listing while that is quick, and else by HiGHS.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import highspy
import numpy as np

from estimators.arrays import Floats
from planner.solvers.incumbent import RESOLUTION, TIE
from planner.solvers.milp.integer import cutting_rounds
from planner.solvers.milp.linear import SHARED_OPTIONS, SPAN, LinearModel
from planner.solvers.milp.outer_approximation import NARROW_FAN, OuterApproximation
from planner.solvers.model.objective import Objective
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem
from planner.solvers.robust.criterion import Criterion, RobustIncumbent
from planner.solvers.robust.enumeration import TooManyPlansError, near_plans

_FIRST_COLUMNS = 20
_CUT_ROUNDS = 40


class _Root(NamedTuple):
    """The relaxation's counts, the loss for a step from them or for money left, and its bound."""

    counts: Floats
    reduced: Floats
    price: float
    bound: float


class _Program:
    """A subproblem's model, in thousandths of an efficiency.

    A minimum holds only some of its terms, which keeps it an upper bound, and takes in any other
    that a solution fails.
    """

    def __init__(
        self, search: RobustIncumbent, subproblem: Subproblem, held: list[int], near: Floats
    ) -> None:
        self.search, self.subproblem, self.held = search, subproblem, held
        self.model = LinearModel.of(subproblem)
        self.parts: list[tuple[Problem, Subproblem, OuterApproximation]] = []
        most = SPAN * min(search.bound, SPAN) if search.score.worst else 0.0
        self._least = int(self.model.add_columns([most])[0])
        self._goal = {self._least: 1.0}
        for term in held:
            self._add(search.score.only([term]), near)

    def goal(self) -> Floats:
        goal = np.zeros(len(self.model.upper))
        goal[list(self._goal)] = list(self._goal.values())
        return goal

    def take_in_worst(self, counts: Floats) -> bool:
        """False if the worst term at these counts of the whole problem is held already."""
        if (term := _worst_unheld(self.search.score, self.held, counts)) is None:
            return False
        self._add(self.search.score.only([term]), counts)
        return True

    def _add(self, term: Criterion, near: Floats) -> None:
        subproblem, problem = self.subproblem, term.joint.aimed_at(term.members[0])
        own = replace(
            subproblem, objective=problem.objective.beyond(subproblem.fixed, subproblem.columns)
        )
        share = 1.0 if term.worst else 1 / len(self.search.score.members)
        cuts = OuterApproximation(self.model, own, share / term.scale[0])
        cuts.touch(subproblem.restrict(near))
        self.parts.append((problem, own, cuts))
        if term.worst:
            self.model.add_dense([[self._least, cuts.total]], [[1.0, -1.0]], 0.0)
        else:
            self._goal[cuts.total] = share

    def relax(self) -> _Root | None:
        """None if HiGHS gives up, or time runs out."""
        model, search, counted = self.model, self.search, len(self.subproblem)
        highs: Any = highspy.Highs()
        for option, value in SHARED_OPTIONS.items():
            highs.setOptionValue(option, value)
        blocks = 0
        for _ in range(_CUT_ROUNDS):
            first, goal = highs.getNumCol(), self.goal()
            highs.addVars(len(goal) - first, model.lower[first:], model.upper[first:])
            highs.changeColsCost(len(goal), np.arange(len(goal)), -goal)
            new, blocks = model.rows(blocks), len(model.blocks)
            starts, free = np.searchsorted(new.row, np.arange(len(new))), np.full(len(new), -np.inf)
            highs.addRows(len(new), free, new.limit, len(new.value), starts, new.column, new.value)
            highs.setOptionValue("time_limit", highs.getRunTime() + search.clock.remaining)
            highs.run()
            if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                return None
            rows, solution = model.rows(), highs.getSolution()
            values = np.array(solution.col_value)
            for _, _, cuts in self.parts:
                cuts.separate(values, max(search.gap / 10, 1e-7))
            self.take_in_worst(self.subproblem.expand(values[:counted]))
            if len(model.blocks) == blocks:
                break
        # The bound follows from the duals alone, so it does not rest on HiGHS's tolerances.
        duals = np.maximum(-np.array(solution.row_dual), 0.0)
        reduced = goal - np.bincount(rows.column, rows.value * duals[rows.row], len(goal))
        bound = duals @ rows.limit + np.maximum(reduced, 0.0) @ model.upper[: len(goal)]
        # Row 0 is the budget, which the model may have rescaled.
        money = model.blocks[0].value.sum() / (self.subproblem.cost.sum() or 1.0)
        counts = self.subproblem.expand(values[:counted])
        return _Root(counts, reduced[:counted] / SPAN, duals[0] * money / SPAN, float(bound) / SPAN)

    def solve(self, outside: float) -> None:
        """Offer the best plans of the subproblem. No plan beyond it is above `outside`."""
        search, subproblem = self.search, self.subproblem
        assert search.best is not None
        for _, _, cuts in self.parts:
            cuts.touch(subproblem.restrict(search.best), NARROW_FAN)
        grown = True
        while grown:
            grown = False
            rounds = cutting_rounds(
                self.model,
                self.goal(),
                self.parts,
                lambda: search.floor * SPAN,
                search.gap / 2,
                search.clock,
            )
            for counts, bound in rounds:
                if counts is not None:
                    search.offer(subproblem.expand(counts))
                search.limit(max(bound / SPAN, outside))
                if search.finished or bound / SPAN <= search.precision * (
                    1 + max(search.gap, RESOLUTION)
                ):
                    return
                if grown := counts is not None and self.take_in_worst(subproblem.expand(counts)):
                    break


def close_gap(search: RobustIncumbent) -> None:
    """Prove the best plan so far, or find a better one and prove that."""
    score, subproblem = search.score, search.problem.subproblem
    assert subproblem is not None and search.best is not None
    order = np.argsort(score.terms(search.best[None])[:, 0], kind="stable").tolist()
    held = order[:2] if score.worst else order
    whole = _Program(search, subproblem, held, search.best)
    if (root := whole.relax()) is None:
        whole.solve(-np.inf)
        return
    search.limit(root.bound)
    losses, columns, listable = np.sort(np.abs(root.reduced)), _FIRST_COLUMNS, True
    while not search.finished:
        enough = root.bound - search.floor + 1e-12 * root.bound
        # Nearly enough is not worth a round of its own.
        partial = columns < len(subproblem) and losses[columns] < 0.7 * enough
        allowance = losses[columns] if partial else enough
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            reach = np.floor(allowance / np.abs(root.reduced))
        lower = np.where(root.reduced > 0, subproblem.upper - reach, 0.0)
        rest = subproblem.narrowed(lower, np.where(root.reduced < 0, reach, subproblem.upper))
        if rest is not None and listable:
            reduced = root.reduced[np.searchsorted(subproblem.columns, rest.columns)]
            listable = _offer_best(
                search, rest, held, near_plans(rest, reduced, root.price, allowance)
            )
            if not listable and len(rest) > 4 * _FIRST_COLUMNS and columns > 2 * _FIRST_COLUMNS:
                # A better plan, from a small program, leaves the large one less to do.
                columns = 2 * _FIRST_COLUMNS
                continue
        if rest is None or listable:
            search.limit(root.bound - allowance)
        elif not search.clock.expired:
            _Program(search, rest, held, root.counts).solve(root.bound - allowance)
        if not partial:
            return
        columns = columns * 3 // 2 if listable else 6 * columns


def _offer_best(
    search: RobustIncumbent, subproblem: Subproblem, held: list[int], batches: Iterator[Floats]
) -> bool:
    """Offer the best of the listed plans. False unless all of them were seen."""
    score = search.score

    @cache
    def objective(term: int) -> Objective:
        return score.joint.aimed_at(score.members[term]).objective.beyond(
            subproblem.fixed, subproblem.columns
        )

    with suppress(TooManyPlansError):
        for plans in batches:
            terms = [score.scale[term] * objective(term).precisions(plans) for term in held]
            values = score.combined(np.array(terms))
            while values.max() > search.precision * (1 + TIE) and not search.clock.expired:
                counts = subproblem.expand(plans[values.argmax()])
                search.offer(counts)
                values[values.argmax()] = -np.inf
                if (term := _worst_unheld(score, held, counts)) is not None:
                    values = np.minimum(
                        values, score.scale[term] * objective(term).precisions(plans)
                    )
            if search.clock.expired:
                return False
        return True
    return False


def _worst_unheld(score: Criterion, held: list[int], counts: Floats) -> int | None:
    """The worst term of a minimum at these counts, if it is new. It is held from now on."""
    if not score.worst or (term := int(np.argmin(score.terms(counts[None])))) in held:
        return None
    held.append(term)
    return term
