"""Measure a policy on fresh draws, beside the best plan in one stage."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from planner.analysis.stages.aims import CheapestToTarget, LeastVariance, Look, Scored
from planner.analysis.stages.decision_list import Clause, DecisionList
from planner.analysis.stages.result import Expectation
from planner.analysis.stages.trials import Judge, Policy
from planner.analysis.stages.wording import intervals, only_signal, rounded

# A branch that is rarer than this is left to the others.
_RAREST = 0.002


class Appraisal(NamedTuple):
    """A policy whose choices are 0, 1, ..., with the chance of each.

    `error` is the Monte Carlo SE of the figure that the policy is for.
    """

    policy: Policy
    probabilities: Floats
    expected: Expectation
    error: float


def appraise(judge: Judge, policy: Policy) -> Appraisal:
    """Round the policy's limits, and follow it through the judge's draws."""
    look, signals, values = judge.look(policy.first)
    assert signals == policy.signals
    rules = rounded(judge.problem.scenario, policy.rules, signals, values)
    shares = np.bincount(rules.taken(values), minlength=len(rules.options)) / len(values)
    common = [each for each, share in zip(rules.clauses, shares, strict=False) if share >= _RAREST]
    if shares[-1] < _RAREST:
        rules = DecisionList(tuple(common[:-1]), common[-1].choice)
    else:
        rules = replace(rules, clauses=tuple(common))
    rules, order = _numbered(rules)
    policy = policy._replace(rules=rules, plans=policy.plans[order])
    choices = rules.choices(values)
    expected, by_draw = _expectation(judge, look, judge.scored(policy.plans), choices)
    probabilities = np.bincount(choices, minlength=len(order)) / len(choices)
    return Appraisal(policy, probabilities, expected, float(by_draw.std() / len(by_draw) ** 0.5))


def best_single_stage(
    judge: Judge, plans: Floats, reaches: float | None
) -> tuple[Floats, Expectation]:
    """Return the best of these plans, bought at once. The first wins a tie.

    Given a chance of reaching the target, it is the cheapest that does so as often, if any does.
    """
    scored, aim = judge.scored(plans), judge.aim
    look = judge.look(0 * plans[0])[0]
    # Nothing is seen before buying, so one draw of each world is exact.
    worlds = len(judge.draws.worlds)
    look = look._replace(world=look.world[:worlds], mean=look.mean[:worlds])
    merit = aim.utility(look, scored).mean(axis=0)
    if isinstance(aim, CheapestToTarget) and reaches is not None:
        chance = aim.reached(scored).mean(axis=1)
        merit = np.where(chance >= min(reaches, chance.max()) - 1e-9, -scored.cost, -np.inf)
    best = int(np.argmax(merit >= merit.max() - 1e-9 * abs(merit.max())))
    return plans[best], _expectation(judge, look, scored, np.full(worlds, best))[0]


def gain_over(staged: Expectation, single: Expectation) -> float:
    """Return what is gained in net value, or else saved in variance or in cost."""
    if staged.net_value is not None and single.net_value is not None:
        return staged.net_value - single.net_value
    if staged.variance is not None and single.variance is not None:
        return single.variance - staged.variance
    return single.cost - staged.cost


def _expectation(
    judge: Judge, look: Look, plans: Scored, choices: Ints
) -> tuple[Expectation, Floats]:
    """Return the means, and each draw's value of the figure that the aim is about."""
    aim, cost = judge.aim, plans.cost[choices]
    if isinstance(aim, CheapestToTarget):
        reaches = float(aim.reached(plans)[choices, look.world].mean())
        return Expectation(float(cost.mean()), reaches=reaches), cost
    utility = aim.utility(look, plans)[np.arange(len(choices)), choices]
    if isinstance(aim, LeastVariance):
        variance = -utility / aim.payoff.weight.sum()
        return Expectation(float(cost.mean()), variance=float(variance.mean())), variance
    return Expectation(float(cost.mean()), net_value=float(utility.mean())), utility


def _numbered(rules: DecisionList) -> tuple[DecisionList, list[int]]:
    """Number the choices as the report lists them. Also return the old number of each."""
    if (signal := only_signal(rules)) is None:
        boxes = (clause.box for clause in rules.clauses)
        clauses = tuple(Clause(box, number) for number, box in enumerate(boxes))
        return DecisionList(clauses, len(clauses)), rules.options
    spans = intervals(rules, signal)
    order = list(dict.fromkeys(choice for _, choice in spans))
    *bounded, last = (Clause({signal: ends}, order.index(choice)) for ends, choice in spans)
    return DecisionList(tuple(bounded), last.choice), order
