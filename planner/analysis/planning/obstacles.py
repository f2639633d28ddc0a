"""What stands between a portfolio and more precision: money, rules, or the model itself."""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Floats
from estimators.design import Kind
from planner.analysis.planning.refusals import listed
from planner.solvers.model.problem import Problem, Purchase
from planner.solvers.model.scenario_rules import plain

_MOST_TRIED = 60
_MOST_RULES = 6


@dataclass(frozen=True)
class Addition:
    """One more copy or unit of a candidate, with all that it requires."""

    name: str
    cost: float
    broken: tuple[str, ...]


def with_more(problem: Problem, counts: Floats, column: int) -> Floats:
    """Return the counts with one more copy or unit of a study, and its prerequisites."""
    layout = problem.layout
    wanted, waiting = {layout.names[column]}, [layout.names[column]]
    while waiting:
        unmet = [n for n in problem.prerequisites.waits_for(waiting.pop()) if n not in wanted]
        waiting += [name for name in unmet if not counts[layout.column[name]]]
        wanted.update(waiting)
    studies = [layout.studies[i] for n in wanted if (i := layout.column[n]) < len(layout.studies)]
    least = problem.counts(Purchase(s.name, 1, int(s.unit_range[0])) for s in studies)
    more = np.maximum(counts, least)
    if counts[column]:
        more[layout.units.get(column, column)] += 1
    return more


def additions(problem: Problem, counts: Floats) -> list[Addition]:
    """The cheapest single steps that would add precision, and the rules that each would break."""
    layout = problem.layout
    gain = problem.objective.changes(counts, counts + 1) * (counts < problem.upper)
    helpful = np.unique(layout.owner[gain > 1e-13 * problem.objective.value(counts)])
    cheapest = helpful[np.argsort(problem.prices.written[helpful], kind="stable")[:_MOST_TRIED]]
    if not problem.rules.labels:
        cheapest = cheapest[:1]
    found = []
    for column in cheapest.tolist():
        more = with_more(problem, counts, column)
        if (more <= problem.upper).all():
            broken = tuple(rule.text for rule in problem.rules.broken(more))
            found.append(Addition(layout.names[column], problem.cost(more - counts), broken))
    return sorted(found, key=lambda addition: addition.cost)


def why_money_is_left(problem: Problem, counts: Floats, left: float) -> str:
    steps = additions(problem, counts)
    affordable = [step for step in steps if step.cost <= left]
    if any(not step.broken for step in affordable):
        name = next(step.name for step in affordable if not step.broken)
        return f"It could buy more of '{name}', but this search found no gain worth that."
    if affordable:
        rules = list(dict.fromkeys(text for step in affordable for text in step.broken))
        return f"What it could still buy is barred: {listed(rules, '; ')}."
    if allowed := [step for step in steps if not step.broken]:
        return f"The cheapest useful addition, '{allowed[0].name}', costs {plain(allowed[0].cost)}."
    if steps:
        return "Every useful addition costs more than this, and would also break a rule."
    return "Every candidate that adds precision is funded up to its max_count or max_units."


def caps(problem: Problem, counts: Floats) -> list[str]:
    """What keeps the best plan of an unlimited budget from being better."""
    design, layout = problem.pool.design, problem.layout
    found = []
    precisions = problem.objective.group_precisions(problem.objective.information(counts))
    for name, model, precision in zip(
        problem.pool.families, design.families, precisions, strict=False
    ):
        if precision * model.mismatch_sd**2 > 0.25:
            found.append(
                f"no number of studies takes family '{name}' below its mismatch_sd of "
                f"{model.mismatch_sd:g}"
            )
    for study, units in layout.units.items():
        if problem.objective.saturation[units] * counts[units] > 1:
            key = (
                "experiment_sd" if design.kind[study] == Kind.EXPERIMENT else "its family's bias_sd"
            )
            found.append(f"no size takes '{layout.names[study]}' below {key}")
    rules = [text for step in additions(problem, counts) for text in step.broken]
    rules += [rule.text for rule in problem.rules.labels if rule.topic == "barred"]
    found += list(dict.fromkeys(rules))[:_MOST_RULES]
    full = (counts == problem.upper) & problem.objective.gains.any(axis=0)
    if names := [f"'{layout.names[column]}'" for column in layout.owner[full]]:
        found.append(f"these are funded up to their max_count or max_units: {listed(names)}")
    return found or ["more of the unlimited studies adds next to nothing without other candidates"]


def clashes(problem: Problem, counts: Floats, columns: list[int]) -> tuple[str, ...]:
    """The rules, the budget aside, that bar adding any one of these studies."""
    rules = problem.rules
    each = [rules.broken(with_more(problem, counts, column)) for column in columns[:_MOST_TRIED]]
    first, *others = each or [[]]
    return tuple(rule.text for rule in first if all(rule in other for other in others))
