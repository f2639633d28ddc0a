"""What stands between a portfolio and more precision: money, rules, or the model itself."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from estimators import kernel
from estimators.arrays import Floats
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.prospect import Prospect
from planner.analysis.planning.refusals import family_name, listed
from planner.solvers.model.problem import Problem
from planner.solvers.model.scenario_rules import plain

_MOST_TRIED = 60
_MOST_RULES, _MOST_FAMILIES = 6, 3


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
    new = [name for name in wanted if not counts[layout.column[name]]]
    studies = [name for name in new if layout.column[name] < len(layout.studies)]
    more = np.maximum(counts, problem.counts(map(problem.smallest, studies)))
    if counts[column]:
        steps = [layout.sized.steps[entry] for entry in layout.sized.of(column)]
        more[next((step for step in steps if counts[step]), column)] += 1
    return more


def additions(problem: Problem, counts: Floats) -> list[Addition]:
    """Return the cheapest single steps that would improve a plan, with the rules they break."""
    layout, objective = problem.layout, problem.objective
    gain = objective.changes(counts, counts + 1) * (counts < problem.upper)
    helpful = np.unique(layout.owner[gain > 1e-13 * abs(objective.value(counts))])
    cheapest = helpful[np.argsort(problem.prices.written[helpful], kind="stable")[:_MOST_TRIED]]
    found = []
    for column in cheapest.tolist():
        more = with_more(problem, counts, column)
        if (more <= problem.upper).all():
            broken = tuple(rule.text for rule in problem.rules.broken(more))
            found.append(Addition(layout.names[column], problem.cost(more - counts), broken))
    return sorted(found, key=lambda addition: addition.cost)


def why_money_is_left(problem: Problem, plan: Portfolio, *, by_value: bool) -> str:
    steps, left = additions(problem, plan.counts), plan.money_left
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
    if by_value:
        return "No further study is worth its cost."
    return "Nothing that is left on offer would add precision."


def caps(problem: Problem, best: Portfolio, prospect: Prospect) -> list[str]:
    """Say what keeps the best plan of an unlimited budget from telling more about a question.

    What the user can lift comes first, and then the floors that the model sets.
    """
    rules = [text for step in additions(problem, best.counts) for text in step.broken]
    rules += [rule.text for rule in problem.rules.labels if rule.topic == "barred"]
    found = [
        *list(dict.fromkeys(rules))[:_MOST_RULES],
        *_supply_caps(problem, best.counts),
        *islice(_family_caps(best, prospect), _MOST_FAMILIES),
        *_size_caps(best),
    ]
    return found or ["more of the unlimited studies adds next to nothing without other candidates"]


def _supply_caps(problem: Problem, counts: Floats) -> Iterator[str]:
    """Name the candidates of which no more can be bought."""
    layout, returned = problem.layout, problem.scenario.progress.returned
    full = (counts == problem.upper) & (counts > 0)
    full[layout.sized.switch] = full[layout.sized.study] = False
    full[len(layout.studies) : len(layout.names)] = full[list(layout.flags.values())] = False
    if names := [f"'{layout.names[column]}'" for column in layout.owner[full]]:
        yield f"these are funded up to their max_count or max_units: {listed(names)}"
    offers = zip(layout.studies, problem.upper, strict=False)
    if done := [f"'{study.name}'" for study, most in offers if returned[study.name] and not most]:
        yield f"these are done, so offer any repeat as a new study: {listed(done)}"


def _family_caps(best: Portfolio, prospect: Prospect) -> Iterator[str]:
    """Name the spreads that make up over a quarter of the variance of the observational studies."""
    design = prospect.design
    reduced, sums = kernel.reduced(design)
    weights = reduced.pooled(sums).weights[:-1]
    for family in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)].tolist():
        model, correlation = design.families[family], design.family_correlations[family]
        shared = model.bias_sd * correlation**0.5
        floors = []
        if weights.sum() * model.mismatch_sd**2 > 0.25:
            floors.append(f"its mismatch_sd of {model.mismatch_sd:.3g}")
        if weights.sum() * shared**2 > 0.25:
            floors.append(
                f"{shared:.3g}, the part of its bias_sd that they share at a bias_correlation of "
                f"{correlation:.3g}"
            )
        if floors:
            name = family_name(best.families[family])
            yield f"no number of studies takes {name} below {', or below '.join(floors)}"


def _size_caps(best: Portfolio) -> Iterator[str]:
    """Name the sized studies whose SE is already below a spread that no size reduces."""
    spreads, capped = best.bias_sds, defaultdict(list)
    for study, line in zip(best.studies, best.funded, strict=True):
        spread = spreads[line.family] if line.family else best.design.experiment_sd
        if study.is_sized and isinstance(line.se, float) and line.se < spread:
            key = "the family's bias_sd" if line.family else "experiment_sd"
            capped[key].append(f"'{line.name}'")
    for key, names in capped.items():
        yield f"no size takes {listed(names)} below {key}"


def clashes(problem: Problem, counts: Floats, columns: list[int]) -> tuple[str, ...]:
    """The rules, the budget aside, that bar adding any one of these studies."""
    rules = problem.rules
    each = [rules.broken(with_more(problem, counts, column)) for column in columns[:_MOST_TRIED]]
    first, *others = each or [[]]
    return tuple(rule.text for rule in first if all(rule in other for other in others))
