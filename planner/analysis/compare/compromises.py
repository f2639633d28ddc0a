"""The robust plan and the plan of best expected efficiency, scored in every scenario."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from estimators.arrays import Floats
from estimators.errors import NoAnswerError
from planner.analysis.compare.outcomes import Outcome
from planner.analysis.compare.scoring import Score, scores
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.refusals import listed
from planner.analysis.plan.settings import Settings
from planner.solvers.clock import Clock
from planner.solvers.conflicts import find_conflict
from planner.solvers.model.problem import Purchase
from planner.solvers.model.scenario_rules import plain
from planner.solvers.robust import search as robust
from planner.solvers.robust.scenario_set import ScenarioSet, grouped

_MOST_STARTS = 12
_EXPLAINING_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class Compromise:
    """One plan that fits every scenario that has a plan.

    Its efficiency in a scenario is its precision there, over that of the scenario's own plan.

    Attributes
    ----------
    portfolio
        The plan in the scenario where it costs most.
    scores, efficiencies
        One for each scenario of the comparison. The efficiency is NaN for one without a plan.
    bound, gap, status
        On the efficiency that it maximises: no plan that fits every scenario is above `bound`.
    given_up
        The efficiency of the plan that was given up for narrower real intervals, if one was.
    """

    portfolio: Portfolio
    scores: Sequence[Score]
    efficiencies: Floats
    worst_efficiency: float
    expected_efficiency: float | None
    bound: float
    gap: float
    status: Literal["optimal", "feasible"]
    given_up: float | None

    def __repr__(self) -> str:
        return f"Compromise(worst_efficiency={self.worst_efficiency:.4g}, status={self.status!r})"

    @property
    def selected(self) -> list[Purchase]:
        return self.portfolio.selected


class Compromises:
    """The joint problem of the scenarios that have a plan."""

    def __init__(self, outcomes: Sequence[Outcome], settings: Settings) -> None:
        self._outcomes, self._settings = outcomes, settings
        self._solved = [i for i, outcome in enumerate(outcomes) if outcome.lean_plan]
        self._plans = [outcome.lean_plan for outcome in outcomes if outcome.lean_plan]
        names = [outcomes[i].name for i in self._solved]
        self._joint = ScenarioSet([plan.problem for plan in self._plans], names)
        weights = np.array([outcomes[i].cell.weight or 0.0 for i in self._solved])
        self.weights = weights / weights.sum() if weights.any() else None
        # The plans of the tightest budgets are the likeliest to fit everywhere.
        distinct = [self._plans[g[0]] for g in grouped(p.counts.tobytes() for p in self._plans)]
        distinct.sort(key=lambda plan: plan.precision)
        starts = (self._joint.counts(plan.selected) for plan in distinct[:_MOST_STARTS])
        self._starts = [counts for counts in starts if counts is not None]

    def find(self, weights: Floats | None, clock: Clock) -> Compromise:
        """The best worst efficiency, or with `weights` the best expected one."""
        joint, plans, starts = self._joint, self._plans, self._starts
        best = np.array([plan.precision for plan in plans])
        found = robust.most_efficient(joint, best, weights, self._settings.gap, clock, starts)
        if found is None:
            raise self._refusal(clock)
        if found.precision <= 0:
            raise NoAnswerError("no plan that fits every scenario says anything in all of them.")
        counts = found.counts
        if self._settings.objective == "interval":
            widths = np.array([plan.width for plan in plans])
            counts = robust.narrowest(joint, counts, widths, weights, clock, starts)
        self._starts = [counts, *starts]
        purchases = joint.problem.purchases(counts)
        scored = scores(purchases, [outcome.problem for outcome in self._outcomes])
        efficiencies = np.full(len(scored), np.nan)
        efficiencies[self._solved] = own = [scored[i].precision for i in self._solved] / best
        reached = replace(found, precision=float(own.min() if weights is None else own @ weights))
        dearest = self._outcomes[max(self._solved, key=lambda i: scored[i].cost)]
        assert dearest.problem is not None
        return Compromise(
            Portfolio(dearest.problem, dearest.problem.counts(purchases)),
            scored,
            efficiencies,
            float(own.min()),
            None if self.weights is None else float(own @ self.weights),
            max(found.bound, reached.precision),
            reached.gap,
            reached.status,
            found.precision if (counts != found.counts).any() else None,
        )

    def _refusal(self, clock: Clock) -> NoAnswerError:
        joint = self._joint
        if clock.expired and joint.problem.subproblem is not None:
            return NoAnswerError("the search stopped before it found one. Raise the time limit.")
        conflict = find_conflict(joint.problem, Clock(_EXPLAINING_SECONDS))
        rules = [rule.text for rule in conflict.rules]
        if conflict.least is not None:
            rules.append(
                f"the budget in '{joint.names[joint.lead]}' is {plain(joint.problem.budget)}"
            )
        return NoAnswerError(f"no one plan meets all of these: {listed(rules, '; ')}.")
