"""Why a question of several gets no study."""

import numpy as np

from estimators.arrays import Floats
from planner.analysis.plan.result import PlanData
from planner.analysis.planning.obstacles import with_more
from planner.analysis.planning.words import worth
from planner.solvers.model.problem import Problem

_MOST_TRIED = 12


def unanswered(problem: Problem, plan: PlanData) -> dict[str, str]:
    """Give the reason for each question that no funded study asks. It takes no solve."""
    if len(plan.prospects) == 1:
        return {}
    asked = {name for line in plan.funded if line.kind != "calibration" for name in line.questions}
    offers: dict[str, list[int]] = {name: [] for name in plan.prospects if name not in asked}
    for column, study in enumerate(problem.layout.studies):
        if study.kind != "calibration" and problem.upper[column]:
            for name in offers.keys() & set(plan.scenario.questions_of(study)):
                offers[name].append(column)
    return {name: _reason(problem, plan, name, columns) for name, columns in offers.items()}


def _reason(problem: Problem, plan: PlanData, question: str, columns: list[int]) -> str:
    if not columns:
        return "no study is left to buy" if plan.scenario.results else "no study is on offer"
    if not plan.by_value and not plan.scenario.questions[question].weight:
        return "its weight is 0"
    columns = sorted(columns, key=lambda column: problem.prices.written[column])[:_MOST_TRIED]
    additions = np.array([with_more(problem, plan.counts, column) for column in columns])
    extra_costs = additions @ problem.prices.written - plan.cost
    perfect = plan.prospects[question].perfect_value
    if plan.by_value and perfect is not None and perfect < extra_costs.min():
        return f"even certainty is worth only {worth(perfect)}"
    gains = problem.objective.values(additions) - problem.objective.value(plan.counts)
    if gains.max() <= 0:
        return "no single study would pay" if plan.by_value else "no single study would help"
    return _obstacle(problem, plan, additions[gains > 0])


def _obstacle(problem: Problem, plan: PlanData, additions: Floats) -> str:
    """Say what keeps out additions that would each improve the plan."""
    broken = [problem.rules.broken(counts) for counts in additions]
    if all(broken):
        rule = broken[0][0]
        if rule.key.startswith("limits."):
            return f"{rule.key.removeprefix('limits.')} do more elsewhere"
        return "it would miss the deadline" if rule.key == "deadline_months" else rule.text
    if any(problem.fits(counts) for counts in additions):
        return "the search found no gain worth it"
    return "the money does more elsewhere" if plan.selected else "the budget is too small"
