"""When no plan meets the rules, find a few of them that conflict."""

import math
from dataclasses import dataclass, replace

import numpy as np

from estimators.arrays import Floats
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule
from planner.solvers.solve import optimise


@dataclass(frozen=True)
class Conflict:
    """Rules that cannot all be met, of which none can be left out.

    Attributes
    ----------
    least
        If more money would meet every rule, the cheapest plan that does. `rules` then conflict
        with the budget.
    """

    rules: list[Rule]
    least: Floats | None


def find_conflict(problem: Problem, clock: Clock) -> Conflict:
    """Explain a problem that has no plan."""
    unbudgeted = problem.with_budget(math.inf)
    least = (
        optimise(problem, Goal(target=-math.inf), clock) if feasible(unbudgeted, clock) else None
    )
    suspects = list(dict.fromkeys(r for r in problem.rules.labels if r.topic != "definition"))
    culprits = _smallest(problem if least else unbudgeted, [], suspects, clock)
    return Conflict(culprits, least.counts if least else None)


def _smallest(problem: Problem, kept: list[Rule], suspects: list[Rule], clock: Clock) -> list[Rule]:
    """Return the suspects that a conflict needs beside those kept: Junker's QuickXplain."""
    if len(suspects) <= 1 or clock.expired:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]

    def needed(known: list[Rule], candidates: list[Rule]) -> list[Rule]:
        chosen = set(kept + known)
        rows = np.array([r in chosen or r.topic == "definition" for r in problem.rules.labels])
        if known and not feasible(replace(problem, rules=problem.rules.only(rows)), clock):
            return []
        return _smallest(problem, kept + known, candidates, clock)

    from_second = needed(first, second)
    return needed(from_second, first) + from_second


def feasible(problem: Problem, clock: Clock) -> bool:
    """Return whether any plan meets the rules; True also if time ran out first."""
    if (subproblem := problem.subproblem) is None:
        return False
    if problem.fits(subproblem.fixed):
        return True
    if not len(subproblem):
        return False
    from planner.solvers.milp.integer import is_feasible

    return is_feasible(subproblem, clock)
