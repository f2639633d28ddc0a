"""State a scenario's questions as the objective of its problem."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints, totals
from estimators.errors import InputError, option
from estimators.kernel.questions import reduced_by_question
from estimators.value import Payoff, SampleValue, ShareOfFloor, WeightedVariance
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.decisions.widths import question_widths, real_precisions
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.build import column_sums
from planner.solvers.model.precision import Precision
from planner.solvers.model.problem import Problem
from planner.solvers.model.subproblem import Subproblem
from scenarios.validation.faults import Origin

if TYPE_CHECKING:
    from planner.solvers.decisions.cuts import ScoreCuts
    from planner.solvers.milp.linear import LinearModel

# A net value may be 0, so its gap is a share of at least this part of the perfect value.
_LEAST_SCALE = 1e-3
# A question with neither a belief nor evidence costs this many times the worst answers to all.
_UNANSWERED = 10.0


@dataclass(frozen=True, kw_only=True)
class Decisions(DecisionScore):
    """A score with the means to bound it and to search it.

    Attributes
    ----------
    scale
        The least value of which a gap is a share: see `Goal.scale`.
    """

    scale: float = 0.0

    def cuts(
        self, model: "LinearModel", subproblem: Subproblem, scale: float | None
    ) -> "ScoreCuts":
        from planner.solvers.decisions.cuts import ScoreCuts

        cuts = ScoreCuts(model, subproblem, self)
        cuts.hold(np.arange(self.kernel.questions))
        return cuts

    def information_of(self, columns: Ints, cost: Floats) -> Floats | None:
        price = self.price[columns]
        if not np.allclose(price * cost.sum(), cost * price.sum(), rtol=1e-12, atol=0.0):
            return None
        return totals(self.column, self.gains.sum(axis=0), len(self.saturation))[columns]

    def with_waste(self, waste: Ints, like: Ints) -> "Decisions":
        price = self.price.copy()
        price[waste] = price[like]
        return replace(self, price=price)

    def search(self, search: Incumbent, subproblem: Subproblem) -> bool:
        """Search by decomposition. False leaves the problem to the general solvers."""
        from planner.solvers.decisions.branch_and_price.floors import search_floors
        from planner.solvers.decisions.branch_and_price.search import search_by_question

        if search.goal.solver == "milp" or not len(subproblem):
            return False
        if self.worst and search.goal.target is not None:
            search_floors(search, subproblem)
            return search.proven
        if self.worst or search.goal.target is not None:
            return False
        if not search_by_question(search, subproblem):
            return False
        share = 1.0 if search.best is None else self._answered_share(subproblem, search.best)
        if share < 0.5:
            # The gap is a share of the score, which a question without an answer has swamped.
            goal = search.goal
            search.goal = replace(goal, gap=goal.gap * share)
            search.gap = search.goal.gap
            search_by_question(search, subproblem)
            search.goal, search.gap = goal, goal.gap
        return True

    def _answered_share(self, subproblem: Subproblem, counts: Floats) -> float:
        """Return the share of a weighted variance that comes from questions with an answer."""
        if not isinstance(self.payoff, WeightedVariance):
            return 1.0
        precisions = self.precisions(subproblem.restrict(counts))
        variances = -self.payoff.value(precisions)
        answered = self.payoff.prior + precisions >= self.payoff.least
        return float(variances[answered].sum() / variances.sum()) if variances.any() else 1.0


def for_decisions(problem: Problem, objective: str) -> Problem:
    """Return the problem of the greatest net value, or else of the least weighted variance."""
    score = question_precisions(problem)
    if objective == "value":
        payoff = value_payoff(problem, score)
        perfect = float(payoff.perfect().sum())
        size = perfect or problem.prices.written.max(initial=0.0) or 1.0
        price, scale = problem.prices.written, _LEAST_SCALE * size
        net_value = replace(score, payoff=payoff, price=price, size=size, scale=scale)
        return replace(problem, objective=net_value)
    variances, size = _variance_payoff(problem, score)
    return replace(problem, objective=replace(score, payoff=variances, size=size))


def with_floors(problem: Problem, precisions: Floats) -> Problem:
    """Return the problem whose value is the least of each question's precision over its floor.

    The floors must be positive. A plan of value 1 meets them all.
    """
    payoff = ShareOfFloor(np.asarray(precisions, dtype=float))
    return replace(
        problem, objective=replace(question_precisions(problem), payoff=payoff, worst=True)
    )


def value_payoff(problem: Problem, score: DecisionScore) -> SampleValue:
    """Return the value of each question's precision, with beliefs updated by the results."""
    scenario, pool = problem.scenario, problem.pool
    if not scenario.has_stakes:
        raise InputError(
            Origin(scenario.source).fault(
                f"{option('objective', 'value')} needs a question with a stake and a belief. "
                "Give both under [question.NAME]."
            )
        )
    decisions = [scenario.decision(name) for name in pool.questions]
    mean, sd = np.array([pool.so_far.belief(name) for name in pool.questions]).T
    nothing = np.zeros((1, len(problem.layout)))
    return SampleValue(
        stake=np.array([decision.stake for decision in decisions], dtype=float),
        distance=np.abs(mean - [decision.threshold for decision in decisions]),
        sd=sd,
        known=real_precisions(question_widths(problem, nothing), score.precisions(nothing))[0],
    )


def question_precisions(problem: Problem) -> Decisions:
    """Return the objective whose payoff is each question's precision."""
    pool, candidates = problem.pool, len(problem.layout.studies)
    questions = len(pool.questions)
    several, cell_of, base = reduced_by_question(pool.design, questions, pool.serves)
    row, gains, saturation = column_sums(replace(pool, early_controls=()), problem.layout)
    column = np.flatnonzero(row >= 0)
    row, gains = row[column], gains[:, column]

    # A study also adds the rows of its further questions, and re-pairs a control that came early.
    further = candidates + np.flatnonzero(pool.candidate[candidates:] >= 0)
    study, ordinary, paired = np.array(pool.early_controls, dtype=np.int64).reshape(-1, 3).T
    extra = np.concatenate([further, paired, ordinary])
    sign = np.repeat([1.0, -1.0], [len(extra) - len(ordinary), len(ordinary)])
    column = np.concatenate([column, pool.candidate[further], study, study])
    gains = np.hstack([gains, kernel.study_sums(pool.design)[:, extra] * sign])
    cell = cell_of[np.append(row, extra)]
    counted = np.flatnonzero((cell < several.cells - 1) & gains.any(axis=0))
    counted = counted[np.argsort(cell[counted], kind="stable")]
    return Decisions(
        kernel=several,
        column=column[counted],
        cell=cell[counted],
        gains=gains[:, counted],
        saturation=saturation,
        base=base,
        payoff=ShareOfFloor(np.ones(questions)),
        price=np.zeros(len(saturation)),
        spent=0.0,
        size=1.0,
        single=_single(problem),
    )


def _single(problem: Problem) -> Precision | None:
    if len(problem.pool.questions) > 1:
        return None
    objective = problem.objective
    return objective.single if isinstance(objective, DecisionScore) else problem.precision


def _variance_payoff(problem: Problem, score: DecisionScore) -> tuple[Payoff, float]:
    """Return the weighted variances, and about how large their sum is in a good plan."""
    scenario, pool = problem.scenario, problem.pool
    decisions = [scenario.decision(name) for name in scenario.questions]
    weight = np.array([decision.weight for decision in decisions] or [1.0])
    prior = np.array([decision.sd for decision in decisions] or [math.inf]) ** -2.0

    # An even share of all that the budget buys shows the scale of a plan.
    whole = problem.whole_subproblem()
    most = np.where(whole.cost > 0, np.minimum(whole.upper, whole.budget), whole.upper)
    even = most * min(1.0, whole.budget / (whole.cost @ most or 1.0))
    total = prior + score.precisions(even)
    # A question that no plan can answer has no say.
    hopeless = (prior == 0) & (score.precision_range(np.minimum(problem.upper, 1e9))[1] == 0)
    weight = np.where(hopeless, 0.0, weight)
    size = float(np.divide(weight, total, out=np.zeros(len(total)), where=total > 0).sum())

    # No answer is noisier than a few of the noisiest studies together.
    design = pool.design
    spreads = [model.bias_sd**2 + model.mismatch_sd**2 for model in design.families]
    spreads += [model.bias_mean_se**2 for model in design.families if model.prior_weight]
    noisiest = design.se.max() ** 2 + max([design.experiment_sd**2, *spreads])
    penalty = _UNANSWERED * min(4.0 * noisiest * weight.sum(), 1e3 * size or math.inf)
    least = np.where(weight > 0, 2.0 * weight / (penalty or 1.0), 1.0)
    least = np.where(prior > 0, np.minimum(least, prior), least)
    return WeightedVariance(weight=weight, prior=prior, least=least), size or penalty or 1.0
