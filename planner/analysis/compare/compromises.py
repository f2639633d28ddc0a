"""The robust plan and the best expected plan, scored in every scenario."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from estimators.arrays import Floats
from estimators.distributions import NOMINAL_SES
from estimators.errors import NoAnswerError, option
from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, Compromise, ScenarioPlan
from planner.analysis.compare.scoring import real_values, scores
from planner.analysis.planning.optimum import goal_for, only_experiments, problem_for
from planner.analysis.planning.portfolio import Portfolio, score
from planner.analysis.planning.refusals import listed
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.sweeps.summary import Summary
from planner.solvers.clock import Clock
from planner.solvers.conflicts import find_conflict
from planner.solvers.goal import Goal, Solution, relative_gap
from planner.solvers.heuristics.interval import TOLERATED
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.model.scenario_rules import plain
from planner.solvers.robust.scenario_set import ScenarioSet, grouped
from planner.solvers.robust.search import Terms, best_compromise, best_real_compromise

_MOST_STARTS = 12
_WORST_SHOWN = 3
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

        self._optima = [each.attempt.optimum for each in scenarios if each.attempt.optimum]
        plans = [optimum.counts for optimum in self._optima]
        self._goal = Goal(gap=settings.gap)
        # How much money is at stake; None unless plans are judged by their regret.
        self._money: float | None = None
        if settings.objective == "value":
            self._best = self._best_real
            least = max(goal_for(problem, settings).scale for problem in own)
            self._money = max(least, float(np.abs(self._best).max()))
            self._goal = Goal(gap=settings.gap, scale=self._money)
        else:
            pairs = zip(own, plans, strict=True)
            self._best = np.array([problem.objective.value(counts) for problem, counts in pairs])

        # The plans of the tightest budgets are the likeliest to fit everywhere.
        distinct = [group[0] for group in grouped(counts.tobytes() for counts in plans)]
        distinct.sort(key=self._best.__getitem__)
        bought = (own[j].purchases(plans[j]) for j in distinct[:_MOST_STARTS])
        starts = (self._joint.counts(purchases) for purchases in bought)
        self._starts = [c for c in starts if c is not None and self._joint.problem.fits(c)]

    def find(self, weights: Floats | None, clock: Clock) -> Compromise:
        """Return the plan of the best worst case, or with `weights` the best on average."""
        terms = Terms.of(self._joint, self._best, weights, self._money)
        proof_time = Clock(_PROOF_SHARE * clock.remaining, clock, clock.progress)
        solution = best_compromise(terms, self._goal, proof_time, self._starts)
        if solution is None or (self._is_one_precision and solution.value <= 0):
            if solution is None or proof_time.expired:
                raise self._refusal(proof_time)
            raise NoAnswerError("no plan that fits every scenario says anything in all of them.")
        stopped = solution.status != "optimal" and proof_time.expired
        counts = solution.counts
        if self._settings.objective != "variance":
            counts = self._held_to_intervals(counts, weights, clock)
        self._starts.insert(0, counts)
        return self._scored(counts, solution, weights, stopped)

    @property
    def _is_one_precision(self) -> bool:
        return isinstance(self._joint.problem.objective, Precision)

    @cached_property
    def _best_real(self) -> Floats:
        """The real value of each scenario's own plan."""
        values = []
        for problem, optimum in zip(self._joint.problems, self._optima, strict=True):
            if self._is_one_precision and optimum.width is not None:
                values.append((NOMINAL_SES / optimum.width) ** 2)
            else:
                values.append(real_values(problem, optimum.counts[None])[0])
        return np.array(values)

    def _held_to_intervals(self, counts: Floats, weights: Floats | None, clock: Clock) -> Floats:
        """Return the plan if its real intervals are all near nominal, as for a single plan.

        Otherwise return the best found by the same criterion on the real intervals. Neither is
        worse by that criterion than the compromise of experiments only.
        """
        joint = self._joint
        terms = Terms.of(joint, self._best_real, weights, self._money)
        nominal = terms.criterion.part_values(counts)
        real = terms.real_parts(real_values, counts[None])
        if (real >= nominal - 1e-9 * np.abs(nominal)).all():
            return counts
        plans = [counts]
        trials = replace(terms, joint=joint.within(only_experiments(joint.problem)))
        if rival := best_compromise(trials, replace(self._goal, gap=_ROUGH_GAP), clock):
            plans.append(rival.counts)
        # Several questions' values are minus a variance, which a wider interval makes larger.
        tolerated = np.minimum(nominal / TOLERATED**2, nominal * TOLERATED**2)
        if self._money is None and (real >= tolerated).all():
            merits = terms.criterion.combined(terms.real_parts(real_values, np.array(plans)))
            return counts if merits[0] >= merits[-1] - 1e-9 * abs(merits[0]) else plans[-1]
        counts = best_real_compromise(terms, real_values, [*plans, *self._starts], clock)
        needs_all = self._is_one_precision and weights is None
        if needs_all and not terms.real_parts(real_values, counts[None]).all():
            raise NoAnswerError("no plan was found that gives an interval in every scenario.")
        return counts

    def _scored(
        self, counts: Floats, solution: Solution, weights: Floats | None, stopped: bool
    ) -> Compromise:
        joint, solved = self._joint, self._solved
        purchases = joint.problem.purchases(counts)
        scored = scores(purchases, self._problems)
        if self._money is None:
            values = [
                p.objective.value(counts[joint.places(j)]) for j, p in enumerate(joint.problems)
            ]
            terms = values / np.abs(self._best)
        else:
            terms = np.array([scored[index].net_value for index in solved]) - self._best
        worst = float(terms.min())
        mean = None if self.weights is None else float(terms @ self.weights)
        reached = worst if weights is None else float(terms @ weights)
        gap = relative_gap(reached, solution.bound, self._goal.scale)

        stated, blank = np.full((2, len(scored)), np.nan)
        stated[solved] = [self._stated(term) for term in terms]
        stated_mean = None if mean is None else self._stated(mean)
        in_money = self._money is not None
        traded = (counts != solution.counts).any() and not in_money
        shown = list(range(len(solved)))
        if len(scored) > MOST_SIDE_BY_SIDE:
            shown = np.argsort(terms, kind="stable")[:_WORST_SHOWN].tolist()
        dearest = max(solved, key=lambda index: scored[index].cost)
        return Compromise(
            portfolio=self._portfolio(dearest, purchases),
            scores=scored,
            efficiencies=blank if in_money else stated,
            regrets=stated if in_money else blank,
            shown={solved[j]: Summary.of(self._portfolio(solved[j], purchases)) for j in shown},
            worst_efficiency=None if in_money else self._stated(worst),
            expected_efficiency=None if in_money else stated_mean,
            worst_regret=self._stated(worst) if in_money else None,
            expected_regret=stated_mean if in_money else None,
            bound=self._stated(max(solution.bound, reached)),
            gap=gap,
            status="optimal" if gap <= self._settings.gap else "feasible",
            given_up=self._stated(solution.value) if traded else None,
            stopped=stopped,
        )

    def _stated(self, term: float) -> float:
        """Return a term of the criterion as a regret or an efficiency."""
        if self._money is not None:
            return 0.0 - term
        if self._is_one_precision:
            return term
        # The term is minus the weighted variance, over that of the own plan.
        return -1.0 / term if term < 0 else math.inf

    def _portfolio(self, index: int, purchases: Sequence[Purchase]) -> Portfolio:
        scenario = self._scenarios[index]
        problem = problem_for(scenario.grid.scenario(scenario.cell), self._settings)
        return score(problem, problem.counts(purchases))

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
