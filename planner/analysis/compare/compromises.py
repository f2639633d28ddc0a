"""The robust plan and the plan of best expected efficiency, scored in every scenario."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Floats
from estimators.errors import NoAnswerError
from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, Compromise, ScenarioPlan
from planner.analysis.compare.scoring import scores
from planner.analysis.planning.optimum import problem_for
from planner.analysis.planning.portfolio import score
from planner.analysis.planning.refusals import listed
from planner.analysis.planning.settings import Settings
from planner.solvers.clock import Clock
from planner.solvers.conflicts import find_conflict
from planner.solvers.model.problem import Problem
from planner.solvers.model.scenario_rules import plain
from planner.solvers.robust import search as robust
from planner.solvers.robust.scenario_set import ScenarioSet, grouped

_MOST_STARTS = 12
_EXPLAINING_SECONDS = 10.0


class Compromises:
    """The joint problem of the scenarios that have a plan."""

    def __init__(
        self,
        scenarios: Sequence[ScenarioPlan],
        problems: Sequence[Problem | None],
        settings: Settings,
    ) -> None:
        self._scenarios, self._problems, self._settings = scenarios, problems, settings
        self._solved = [i for i, each in enumerate(scenarios) if each.summary]
        self._plans = [each.summary for each in scenarios if each.summary]
        own = [p for p, each in zip(problems, scenarios, strict=True) if p and each.summary]
        self._joint = ScenarioSet(own, [scenarios[i].name for i in self._solved])
        weights = np.array([scenarios[i].cell.weight or 0.0 for i in self._solved])
        self.weights = weights / weights.sum() if weights.any() else None
        # The plans of the tightest budgets are the likeliest to fit everywhere.
        distinct = [self._plans[g[0]] for g in grouped(tuple(p.selected) for p in self._plans)]
        distinct.sort(key=lambda plan: -plan.se)
        starts = (self._joint.counts(plan.selected) for plan in distinct[:_MOST_STARTS])
        self._starts = [counts for counts in starts if counts is not None]

    def find(self, weights: Floats | None, clock: Clock) -> Compromise:
        """Return the plan of the best worst efficiency, or with `weights` the best expected one."""
        joint, plans, starts = self._joint, self._plans, self._starts
        pairs = zip(joint.problems, plans, strict=True)
        best = np.array([p.objective.value(p.counts(plan.selected)) for p, plan in pairs])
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
        scored = scores(purchases, self._problems)
        efficiencies = np.full(len(scored), np.nan)
        efficiencies[self._solved] = own = [scored[i].precision for i in self._solved] / best
        reached = replace(found, precision=float(own.min() if weights is None else own @ weights))
        dearest = self._scenarios[max(self._solved, key=lambda i: scored[i].cost)]
        problem = problem_for(dearest.grid.scenario(dearest.cell), self._settings)
        shown = range(len(own))
        if len(self._scenarios) > MOST_SIDE_BY_SIDE:
            shown = np.argsort(own, kind="stable")[:5].tolist()
        return Compromise(
            portfolio=score(problem, problem.counts(purchases)),
            scores=scored,
            efficiencies=efficiencies,
            widths={
                self._solved[j]: score(joint.problems[j], counts[joint.places(j)]).width
                for j in shown
            },
            worst_efficiency=float(own.min()),
            expected_efficiency=None if self.weights is None else float(own @ self.weights),
            bound=max(found.bound, reached.precision),
            gap=reached.gap,
            status=reached.status,
            given_up=found.precision if (counts != found.counts).any() else None,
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
