"""Score the plan that a user already has in mind."""

from collections import Counter
from dataclasses import dataclass

from estimators.errors import MAX_FAULTS_SHOWN, InputError, suggestion
from planner.analysis.planning.portfolio import Portfolio, broken_rules, fields_of, score
from planner.solvers.model.problem import Problem, Purchase
from scenarios.model import Study
from scenarios.readers.plans import Selection, read_selections
from scenarios.readers.results.studies import candidate_name
from scenarios.sizing import cluster_sizes
from scenarios.tables import TableSource, unread_sentence


@dataclass(frozen=True, eq=False, repr=False)
class OwnPlan(Portfolio):
    """The user's plan, and the rules that it breaks, the budget included.

    `notes` name the columns of its table that were not read.
    """

    broken: list[str]
    notes: list[str]


def own_plan(problem: Problem, source: TableSource) -> OwnPlan:
    """Return the portfolio in a table or saved plan, with the set-ups that it requires."""
    layout, scenario = problem.layout, problem.scenario
    studies = {study.name: study for study in layout.studies}
    others = {entry.name for entry in scenario.setups} | {
        result.name for result in scenario.results
    }
    copies: Counter[str] = Counter()
    last: dict[str, Selection] = {}
    faults: list[str] = []
    selections = read_selections(source, studies)
    for row in selections:
        name = candidate_name(row.name, studies)
        if not row.copies or (name is None and row.name in others):
            continue
        if name is None:
            hint = suggestion(row.name, studies) if len(faults) < MAX_FAULTS_SHOWN else ""
            faults.append(f"{row.where}: '{row.name}' is no candidate. {hint}")
        elif fault := _wrong_size(row, studies[name], copies[name]):
            faults.append(f"{row.where}: '{row.name}' {fault}")
        else:
            copies[name] += row.copies
            last[name] = row
    faults += _wrong_pairs(problem, copies)
    if faults:
        raise InputError(*faults)
    counts = problem.counts(
        Purchase(name, copies[name], row.units, row.clusters, row.cluster_size)
        for name, row in last.items()
    )
    notes = [unread_sentence(selections.source, selections.unread)] if selections.unread else []
    portfolio = score(problem, counts)
    return OwnPlan(**fields_of(portfolio), broken=broken_rules(problem, counts), notes=notes)


def _wrong_size(row: Selection, study: Study, earlier: int) -> str:
    """Say what is wrong with a row's size, after the study's name; nothing if it is right."""
    if not study.is_sized:
        if row.units and row.units != study.units:
            return "has a fixed size. Clear its `units`, and give copies under `count`."
        return ""
    if not row.units and not (row.clusters and study.cluster_size):
        return "is a sized study. Give its size under `units`."
    if earlier + row.copies > 1:
        return "is a sized study, and so a single copy. List it once."
    sizes = cluster_sizes(study)
    if len(sizes) > 1 and row.cluster_size is None:
        return "has a range of cluster sizes. Give yours under `cluster_size`."
    if row.cluster_size and row.cluster_size not in sizes:
        offered = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
        return f"offers clusters of {offered}. Choose from those, or widen its cluster_size."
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
