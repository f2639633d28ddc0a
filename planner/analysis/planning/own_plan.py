"""Score the plan that a user already has in mind."""

from collections import Counter
from dataclasses import dataclass

from estimators.errors import MAX_FAULTS_SHOWN, InputError, suggestion
from planner.analysis.planning.portfolio import Portfolio, broken_rules, fields_of, score
from planner.solvers.model.problem import Problem, Purchase
from scenarios.evidence.copies import candidate_name
from scenarios.readers.plans import Selection, read_selections
from scenarios.tables import TableSource


@dataclass(frozen=True, eq=False, repr=False)
class OwnPlan(Portfolio):
    """The user's plan, and the rules that it breaks, the budget included."""

    broken: list[str]


def own_plan(problem: Problem, source: TableSource) -> OwnPlan:
    """Return the portfolio in a table or saved plan, with the set-ups that it requires."""
    layout, scenario = problem.layout, problem.scenario
    studies = {study.name: study for study in layout.studies}
    others = {entry.name for entry in scenario.setups} | {
        result.name for result in scenario.results
    }
    copies: Counter[str] = Counter()
    units: dict[str, int | None] = {}
    faults: list[str] = []
    for row in read_selections(source, studies):
        name = candidate_name(row.name, studies)
        if not row.copies or (name is None and row.name in others):
            continue
        if name is None:
            hint = suggestion(row.name, studies) if len(faults) < MAX_FAULTS_SHOWN else ""
            faults.append(f"{row.where}: '{row.name}' is no candidate. {hint}")
        elif fault := _wrong_size(row, studies[name].is_sized, copies[name]):
            faults.append(f"{row.where}: {fault}")
        else:
            copies[name] += row.copies
            units[name] = row.units
    faults += _wrong_pairs(problem, copies)
    if faults:
        raise InputError(*faults)
    counts = problem.counts(Purchase(name, count, units[name]) for name, count in copies.items())
    return OwnPlan(**fields_of(score(problem, counts)), broken=broken_rules(problem, counts))


def _wrong_size(row: Selection, sized: bool, earlier: int) -> str:
    if sized and not row.units:
        return f"'{row.name}' is a sized study. Give its size under `units`."
    if sized and earlier + row.copies > 1:
        return f"'{row.name}' is a sized study, and so a single copy. List it once."
    if not sized and row.units:
        return f"'{row.name}' has a fixed size. Clear its `units`, and give copies under `count`."
    return ""


def _wrong_pairs(problem: Problem, copies: Counter[str]) -> list[str]:
    """Pairs outside the model have no precision to report, unlike other broken rules."""
    layout, progress = problem.layout, problem.scenario.progress
    partners = Counter(result.pairs_with for result in progress.results if result.pairs_with)
    partners = Counter(set(partners))
    faults = []
    for name, count in copies.items():
        if partner := layout.studies[layout.column[name]].pairs_with:
            partners[progress.result_name(partner)] += count
            if copies[partner] + (partner in progress.done) != 1:
                faults.append(
                    f"'{name}' pairs with '{partner}'. Fund one copy of that, or neither."
                )
    return faults + [
        f"'{partner}' can have only one paired control. Keep one."
        for partner, controls in partners.items()
        if controls > 1
    ]
