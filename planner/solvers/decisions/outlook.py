"""What a plan gives each question, at the interval that the real estimator will report."""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats
from estimators.value import SampleValue
from planner.solvers.decisions.objective import question_precisions, value_payoff
from planner.solvers.decisions.score import DecisionScore
from planner.solvers.decisions.widths import question_widths, real_precisions
from planner.solvers.model.problem import Problem


@dataclass(frozen=True)
class Outlook:
    """Figures for each question, on the analysis scale and in the order of `names`.

    Attributes
    ----------
    precision
        Of all the studies alone, completed ones included, at the assumed spreads.
    width, width_before
        Of the studies' 95% interval with the plan and without it; infinite if there is none.
    belief_mean, belief_sd
        Today's belief, updated by the completed studies. The SD is infinite if nothing is known.
    sd_after
        The SD of that belief once the plan's studies are in.
    value, perfect_value
        Of the plan's studies, and of perfect information. Both are NaN without stakes.
    """

    names: tuple[str, ...]
    precision: Floats
    width: Floats
    width_before: Floats
    belief_mean: Floats
    belief_sd: Floats
    sd_after: Floats
    weight: Floats
    value: Floats
    perfect_value: Floats
    cost: float

    @property
    def se(self) -> Floats:
        with np.errstate(divide="ignore"):
            return self.precision**-0.5

    @property
    def net_value(self) -> float:
        return float(self.value.sum()) - self.cost


def outlook(problem: Problem, counts: Floats) -> Outlook:
    """Return what a plan gives each question, whatever the problem's objective."""
    scenario, pool = problem.scenario, problem.pool
    score = problem.objective
    if not isinstance(score, DecisionScore):
        score = question_precisions(problem)
    plans = np.array([counts, np.zeros(len(counts))])
    nominal, widths = score.precisions(plans), question_widths(problem, plans)
    after, before = real_precisions(widths, nominal)
    if scenario.questions:
        mean, sd = np.array([pool.so_far.belief(name) for name in pool.questions]).T
    else:
        mean, sd = np.zeros(1), np.where(before > 0, before, 1.0) ** -0.5
        sd[before == 0] = np.inf
    value = perfect = np.full(len(sd), np.nan)
    if scenario.has_stakes:
        payoff = score.payoff
        if not isinstance(payoff, SampleValue):
            payoff = value_payoff(problem, score)
        value, perfect = payoff.value(after), payoff.perfect()
    with np.errstate(divide="ignore"):
        sd_after = (sd**-2.0 + np.maximum(after - before, 0.0)) ** -0.5
    return Outlook(
        names=pool.questions,
        precision=nominal[0],
        width=widths[0],
        width_before=widths[1],
        belief_mean=mean,
        belief_sd=sd,
        sd_after=sd_after,
        weight=np.array([question.weight for question in scenario.questions.values()] or [1.0]),
        value=value,
        perfect_value=perfect,
        cost=problem.cost(counts),
    )


def real_values(problem: Problem, plans: Floats) -> Floats:
    """Return the objective of each plan with every precision held to its real interval.

    It is never above `problem.objective.values`, so any bound on those holds for these.
    """
    score = problem.objective
    assert isinstance(score, DecisionScore)
    widths = question_widths(problem, plans)
    return score.total(real_precisions(widths, score.precisions(plans)), plans)
