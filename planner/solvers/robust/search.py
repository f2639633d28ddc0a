"""The one plan for all scenarios: of the best worst case, or the best on average.

This is constraint generation. The plan is solved for a few of the scenarios, scored in all, and
solved again with its worst scenario added, until that is among those already held.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal, Solution
from planner.solvers.heuristics.real_search import best_real
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.problem import Problem
from planner.solvers.robust.criterion import Criterion
from planner.solvers.robust.scenario_set import ScenarioSet
from planner.solvers.solve import optimise

# With more distinct terms than this in a mean, the integer program is too large to help.
MAX_TERMS = 150
# The search on real intervals looks at so many terms of a mean, and at first of a minimum.
_REAL_TERMS_OF_MEAN, _REAL_TERMS_OF_LEAST = 8, 2
_REAL_ROUNDS = 6

# The real value of each of (plans, columns) in one scenario's problem.
RealValues = Callable[[Problem, Floats], Floats]


@dataclass(frozen=True)
class Terms:
    """The criterion of a set of scenarios, with one term for each distinct objective.

    `members` are the scenarios that stand for the terms.
    """

    joint: ScenarioSet
    members: Sequence[int]
    criterion: Criterion

    @classmethod
    def of(
        cls, joint: ScenarioSet, best: Floats, weights: Floats | None, money: float | None = None
    ) -> Self:
        """Judge each scenario beside `best`, the value of its own plan.

        A term is the value over the size of the best. If the values are money, of about the size
        `money`, it is the value less the best: minus the regret.
        """
        scale = 1.0 / np.abs(best) if money is None else np.ones(len(best))
        offset = np.zeros(len(best)) if money is None else -best
        groups = joint.alike(lambda problem: problem.objective)
        if weights is None:
            # Of scenarios with one objective, that of the best own plan is always the worst.
            members = [max(group, key=best.__getitem__) for group in groups]
            scale, offset = scale[members], offset[members]
        else:
            groups = [group for group in groups if weights[group].any()]
            members = [group[0] for group in groups]
            scale = np.array([weights[group] @ scale[group] for group in groups])
            offset = np.array([weights[group] @ offset[group] for group in groups])
        parts = [joint.objective(member) for member in members]
        return cls(joint, members, Criterion(parts, scale, offset, weights is None, money or 1.0))

    @property
    def problem(self) -> Problem:
        """The joint problem, whose objective is the criterion."""
        return replace(self.joint.problem, objective=self.criterion)

    def only(self, kept: Sequence[int]) -> Self:
        members = [self.members[term] for term in kept]
        return replace(self, members=members, criterion=self.criterion.only(kept))

    def real_parts(self, real: RealValues, plans: Floats) -> Floats:
        """Return the real values (terms, plans) of plans in joint columns, before any scaling."""
        joint = self.joint
        return np.array([real(joint.problems[j], plans[:, joint.places(j)]) for j in self.members])


def best_compromise(
    terms: Terms, goal: Goal, clock: Clock, starts: Sequence[Floats] = ()
) -> Solution | None:
    """Return the plan that is best by the criterion, with its proof.

    None if no plan fits every scenario, or time ran out before one was found.
    """
    criterion = terms.criterion
    search = Incumbent(terms.problem, goal, clock)
    for counts in starts:
        search.offer(counts)
    if criterion.worst:
        _generate(terms, search)
    elif len(criterion.parts) <= MAX_TERMS:
        _solve(terms, search, goal)
    else:
        _solve(terms.only(_spread_out(criterion, MAX_TERMS)), search, goal, bounds=False)
    return search.solution()


def _generate(terms: Terms, search: Incumbent) -> None:
    """Find the terms that matter by rounding, which is quick, and then prove the plan."""
    criterion = terms.criterion
    first = np.argmin(criterion.scale) if search.best is None else _worst(criterion, search.best)
    held = [int(first)]
    for solver in dict.fromkeys(["local", search.goal.solver]):
        while True:
            counts = _solve(terms.only(held), search, replace(search.goal, solver=solver))
            if search.finished and search.best is not None:
                return
            if counts is None or (worst := _worst(criterion, counts)) in held:
                break
            held.append(worst)


def _solve(terms: Terms, search: Incumbent, goal: Goal, *, bounds: bool = True) -> Floats | None:
    """Solve for some terms, and offer the plan. If they `bound` the whole, record that too."""
    criterion, problem = terms.criterion, terms.problem
    scale = 1.0
    if len(criterion.parts) == 1 and not criterion.offset.any():
        # One scenario's own objective has faster solvers.
        problem = replace(problem, objective=criterion.parts[0])
        scale = float(criterion.scale[0])
    solution = optimise(problem, goal, search.clock, search.best)
    if solution is None:
        return None
    search.offer(solution.counts)
    if bounds:
        search.limit(scale * solution.bound)
    return solution.counts


def _worst(criterion: Criterion, counts: Floats) -> int:
    return int(criterion.terms(criterion.part_values(counts)).argmin())


def _spread_out(criterion: Criterion, most: int) -> list[int]:
    """Return a systematic sample of the terms, which stands in for their mean."""
    last = len(criterion.parts) - 1
    return np.unique(np.linspace(0, last, min(most, last + 1)).round()).astype(int).tolist()


def best_real_compromise(
    terms: Terms, real: RealValues, starts: Sequence[Floats], clock: Clock, scale: float = 0.0
) -> Floats:
    """Return the plan that is found best by the criterion on real values.

    It is no worse than any of the starts, which must fit. The first is kept in a tie.
    """
    criterion = terms.criterion
    parts = terms.real_parts(real, np.array(starts))
    merits = criterion.combined(parts)
    best = int(merits.argmax())
    counts, merit = starts[best], merits[best]
    if criterion.worst:
        held = np.argsort(criterion.terms(parts)[:, best])[:_REAL_TERMS_OF_LEAST].tolist()
    else:
        held = _spread_out(criterion, _REAL_TERMS_OF_MEAN)
    for _ in range(_REAL_ROUNDS):
        few = terms.only(held)

        def real_criterion(plans: Floats, few: Terms = few) -> Floats:
            return few.criterion.combined(few.real_parts(real, plans))

        found = best_real(few.problem, real_criterion, [*starts, counts], clock, scale).counts
        parts = terms.real_parts(real, found[None])
        if (value := criterion.combined(parts)[0]) > merit + 1e-9 * abs(merit):
            counts, merit = found, value
        worst = int(criterion.terms(parts).argmin())
        if not criterion.worst or worst in held or clock.expired:
            break
        held.append(worst)
    return counts
