"""What a first part leaves open: the rules that tie a second part to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimators.arrays import Bools, Floats
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule, RuleBook


def first_stage_problem(problem: Problem) -> Problem:
    """Return the problem without the rules that demand a least amount, which may be met later."""
    return replace(problem, rules=problem.rules.only(problem.rules.stated.limit >= 0))


@dataclass(frozen=True)
class Sequel:
    """The whole plans that begin with `first`. Each holds it, and pays its set-ups once."""

    problem: Problem
    first: Floats

    @cached_property
    def months(self) -> float:
        """When the first part ends, and so the second starts."""
        finish = self.problem.prerequisites.finish
        return max(map(finish, self._funded(self.first)), default=0.0)

    def ends(self, whole: Floats) -> float:
        """Return the month in which a whole plan ends."""
        added = self._funded(whole - self.first)
        return max((self._finishes[name] for name in added), default=self.months)

    @cached_property
    def upper(self) -> Floats:
        """The most of each column. What is too slow, or has been sized, stays as it is."""
        problem, layout = self.problem, self.problem.layout
        closed = np.isin(layout.owner, layout.sized.study) & (self.first[layout.owner] > 0)
        if (deadline := problem.scenario.deadline_months) is not None:
            late = np.array([self._finishes[name] > deadline for name in layout.names])
            closed |= late[layout.owner]
        return np.where(closed, self.first, problem.upper)

    def allows(self, plans: Floats) -> Bools:
        """Mark the plans that follow the first part. They must fit the problem too."""
        return np.asarray(((plans >= self.first) & (plans <= self.upper)).all(axis=1))

    def joined(self, plan: Floats) -> Floats:
        """Return the first part with all that it can still take from another plan."""
        return self.problem.tidied(np.clip(plan, self.first, self.upper))

    def restricted(self, problem: Problem) -> Problem:
        """Return a problem with the same columns, whose plans must follow the first part."""
        book = RuleBook(problem.rules)
        rule = Rule("the first stage is bought", "asked")
        for column in np.flatnonzero(self.first).tolist():
            book.at_least(rule, {column: 1.0}, self.first[column])
        return replace(problem, rules=book.rules(), upper=self.upper)

    @cached_property
    def _finishes(self) -> dict[str, float]:
        """The month in which each study or set-up would end, were it bought in the second part."""
        prerequisites, done = self.problem.prerequisites, set(self._funded(self.first))
        finishes: dict[str, float] = {}
        # `starts` lists prerequisites before what needs them.
        for name in dict.fromkeys([*prerequisites.starts, *self.problem.layout.names]):
            if name not in self.problem.layout.column:
                continue
            waits = (finishes[need] for need in prerequisites.waits_for(name) if need not in done)
            duration = prerequisites.finish(name) - prerequisites.start(name)
            finishes[name] = round(max(waits, default=self.months) + duration, 9)
        return finishes

    def _funded(self, counts: Floats) -> list[str]:
        names = self.problem.layout.names
        return [names[column] for column in np.flatnonzero(counts[: len(names)])]
