"""The robust plan and the best expected plan, scored in every scenario."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Floats
from estimators.errors import NoAnswerError, option
from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, Compromise, ScenarioPlan
from planner.analysis.compare.scoring import scores
from planner.analysis.planning.optimum import only_experiments, problem_for
from planner.analysis.planning.portfolio import score
from planner.analysis.planning.refusals import listed
from planner.analysis.planning.settings import PlanSettings
from planner.solvers.clock import Clock
from planner.solvers.conflicts import find_conflict
from planner.solvers.goal import Goal, Solution, relative_gap
from planner.solvers.heuristics import interval
from planner.solvers.model.problem import Problem
from planner.solvers.model.scenario_rules import plain
from planner.solvers.robust.scenario_set import ScenarioSet, grouped
from planner.solvers.robust.search import Terms, best_compromise, best_real_compromise

_MOST_STARTS = 12
_WORST_SHOWN = 5
_EXPLAINING_SECONDS = 10.0
# The proof may take this share of the time, so that the real intervals can still be checked.
_PROOF_SHARE = 0.8
# The compromise of experiments only is just a plan to beat, so its proof need not be close.
_ROUGH_GAP = 0.01


class Compromises:
    """The joint problem of the scenarios that have a plan.

    Attributes
    ----------
    weights
        Those of the scenarios that have a plan, summing to 1; None if they have none.
    """

    def __init__(
        self,
        scenarios: Sequence[ScenarioPlan],
        problems: Sequence[Problem | None],
        settings: PlanSettings,
    ) -> None:
        self._scenarios = scenarios
        self._problems = problems
        self._settings = settings
        self._solved = [index for index, each in enumerate(scenarios) if each.summary]
        own = [p for p, each in zip(problems, scenarios, strict=True) if p and each.summary]
        self._joint = ScenarioSet(own, [scenarios[index].name for index in self._solved])
        weights = np.array([scenarios[index].cell.weight or 0.0 for index in self._solved])
        self.weights = weights / weights.sum() if weights.any() else None

        self._plans = [each.answer.optimum.counts for each in scenarios if each.answer.optimum]
        pairs = zip(own, self._plans, strict=True)
        self._best = np.array([problem.objective.value(counts) for problem, counts in pairs])
        # The plans of the tightest budgets are the likeliest to fit everywhere.
        distinct = [group[0] for group in grouped(counts.tobytes() for counts in self._plans)]
        distinct.sort(key=self._best.__getitem__)
        bought = (own[j].purchases(self._plans[j]) for j in distinct[:_MOST_STARTS])
        starts = (self._joint.counts(purchases) for purchases in bought)
        self._starts = [c for c in starts if c is not None and self._joint.problem.fits(c)]

    def find(self, weights: Floats | None, clock: Clock) -> Compromise:
        """Return the plan of the best worst case, or with `weights` the best on average."""
        terms = Terms.of(self._joint, self._best, weights)
        proof_time = Clock(_PROOF_SHARE * clock.remaining, within=clock)
        solution = best_compromise(terms, Goal(gap=self._settings.gap), proof_time, self._starts)
        if solution is None:
            raise self._refusal(proof_time)
        if solution.value <= 0:
            if proof_time.expired:
                raise self._refusal(proof_time)
            raise NoAnswerError("no plan that fits every scenario says anything in all of them.")
        counts = solution.counts
        if self._settings.objective == "interval":
            counts = self._held_to_intervals(counts, weights, clock)
        self._starts.insert(0, counts)
        return self._scored(counts, solution, weights)

    def _held_to_intervals(self, counts: Floats, weights: Floats | None, clock: Clock) -> Floats:
        """Return the plan if its real intervals are all near nominal, as for a single plan.

        Otherwise return the best found by the same criterion on the real intervals. Neither is
        worse by that criterion than the compromise of experiments only.
        """
        joint, real = self._joint, interval.real_precisions
        widths = np.array([each.summary.width for each in self._scenarios if each.summary])
        terms = Terms.of(joint, (interval.NOMINAL_SES / widths) ** 2, weights)
        ratio = terms.real_parts(real, counts[None]) / terms.criterion.part_values(counts)
        if ratio.min() >= 1 - 1e-9:
            return counts
        plans = [counts]
        trials = joint.within(only_experiments(joint.problem))
        if rival := best_compromise(replace(terms, joint=trials), Goal(gap=_ROUGH_GAP), clock):
            plans.append(rival.counts)
        if ratio.min() * interval.TOLERATED**2 >= 1:
            merits = terms.criterion.combined(terms.real_parts(real, np.array(plans)))
            return counts if merits[0] >= merits[-1] * (1 - 1e-9) else plans[-1]
        counts = best_real_compromise(terms, real, [*plans, *self._starts], clock)
        if not terms.real_parts(real, counts[None]).all() and weights is None:
            raise NoAnswerError("no plan was found that gives an interval in every scenario.")
        return counts

    def _scored(self, counts: Floats, solution: Solution, weights: Floats | None) -> Compromise:
        joint, solved = self._joint, self._solved
        purchases = joint.problem.purchases(counts)
        scored = scores(purchases, self._problems)
        own = np.array([scored[index].precision for index in solved]) / self._best
        efficiencies = np.full(len(scored), np.nan)
        efficiencies[solved] = own
        reached = float(own.min() if weights is None else own @ weights)
        gap = relative_gap(reached, solution.bound)

        dearest = self._scenarios[max(solved, key=lambda index: scored[index].cost)]
        problem = problem_for(dearest.grid.scenario(dearest.cell), self._settings)
        shown = list(range(len(own)))
        if len(scored) > MOST_SIDE_BY_SIDE:
            shown = np.argsort(own, kind="stable")[:_WORST_SHOWN].tolist()
        there = {solved[j]: score(joint.problems[j], counts[joint.places(j)]) for j in shown}
        return Compromise(
            portfolio=score(problem, problem.counts(purchases)),
            scores=scored,
            efficiencies=efficiencies,
            widths={index: portfolio.width for index, portfolio in there.items()},
            worst_efficiency=float(own.min()),
            expected_efficiency=None if self.weights is None else float(own @ self.weights),
            bound=max(solution.bound, reached),
            gap=gap,
            status="optimal" if gap <= self._settings.gap else "feasible",
            given_up=solution.value if (counts != solution.counts).any() else None,
        )

    def _refusal(self, clock: Clock) -> NoAnswerError:
        joint = self._joint
        if clock.expired and joint.problem.subproblem is not None:
            remedy = f"Raise {option('time_limit')}."
            return NoAnswerError(f"the search stopped before it found one. {remedy}")
        conflict = find_conflict(joint.problem, Clock(_EXPLAINING_SECONDS, within=clock))
        rules = [rule.text for rule in conflict.rules]
        if conflict.least is not None:
            lead = joint.names[joint.lead]
            rules.append(f"the budget in '{lead}' is {plain(joint.problem.budget)}")
        return NoAnswerError(f"no one plan meets all of these: {listed(rules, '; ')}.")
