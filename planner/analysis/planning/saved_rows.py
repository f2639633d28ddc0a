"""A portfolio as rows: a summary, and a table to fill in with results."""

from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any

from estimators.errors import InputError
from planner.analysis.planning.funded import Funded
from planner.analysis.planning.portfolio import Portfolio

# From this many degrees of freedom on, the t quantile is the normal one to four digits.
_MANY_DOF = 10_000
MAX_SAVED_ROWS = 1_000_000
_PLANNED = ("name", "kind", "family", "pairs_with", "count", "units", "cost", "planned_se")
# These are left out if no row has them.
_OPTIONAL = ("question", "clusters", "cluster_size", "dof")

Row = dict[str, Any]


def rows(plan: Portfolio) -> list[Row]:
    """Return a row for each funded candidate and each set-up."""
    studies = [
        {
            "name": study.name,
            "kind": study.kind,
            "family": study.family,
            "questions": "; ".join(study.questions) or None,
            "count": study.copies,
            "units": study.units,
            "clusters": study.clusters,
            "cluster_size": study.cluster_size,
            "cost": study.cost,
            "se": None if isinstance(study.se, dict) else study.se,
        }
        for study in plan.funded
    ]
    keys = studies[0] if studies else ()
    return studies + [dict.fromkeys(keys) | row for row in _setups(plan)]


def saved_rows(plan: Portfolio) -> list[Row]:
    """Return a row for each copy to be run, each set-up, and each result that is in already."""
    if sum(purchase.copies for purchase in plan.selected) > MAX_SAVED_ROWS:
        raise InputError(
            f"The plan has over {MAX_SAVED_ROWS:,} copies, a row each. Save it as .json."
        )
    # Beside ratios, a column called "estimate" would invite a ratio where its log belongs.
    of_ratios = plan.scenario.scale == "ratio"
    results = ("ratio", "lower", "upper", "log_ratio") if of_ratios else ("estimate",)
    completed = [
        result.model_dump() | {"count": 0, "cost": 0, "log_ratio": result.estimate}
        for result in plan.scenario.progress.results
    ]
    every_row = [*_copies(plan), *_setups(plan), *completed]
    optional = [key for key in _OPTIONAL if any(row.get(key) for row in every_row)]
    header = (*_PLANNED, *optional, *results, "se")
    return [{key: row.get(key) for key in header} for row in every_row or [{}]]


def _copies(plan: Portfolio) -> Iterator[Row]:
    progress = plan.scenario.progress
    for study, funded in zip(plan.studies, plan.funded, strict=True):
        numbered = (f"{study.name}#{n}" for n in count(1 + progress.returned[study.name]))
        unused = (name for name in numbered if name not in progress.done)
        for name in [study.name] if study.most_copies == 1 else islice(unused, funded.copies):
            row = {
                "name": name,
                "kind": study.kind,
                "family": funded.family,
                "pairs_with": study.pairs_with and progress.result_name(study.pairs_with),
                "count": 1,
                "units": funded.units,
                "cost": _tidy(funded.cost / funded.copies),
                "clusters": funded.clusters,
                "cluster_size": funded.cluster_size,
                "dof": round(funded.dof, 2) if funded.dof < _MANY_DOF else None,
            }
            for question, se in _planned_ses(plan, funded).items():
                yield row | {"question": question, "planned_se": se}
                # The further answers of one study are neither copies nor costs.
                row |= {"count": 0, "cost": 0}


def _planned_ses(plan: Portfolio, funded: Funded) -> Mapping[str | None, float]:
    """Return a copy's SE by question. On a control, a question would declare it to repeat."""
    if isinstance(funded.se, dict):
        return dict(funded.se.items())
    is_named = len(plan.prospects) > 1 or any(result.question for result in plan.scenario.results)
    if is_named and funded.questions and funded.kind != "calibration":
        return {funded.questions[0]: funded.se}
    return {None: funded.se}


def _setups(plan: Portfolio) -> list[Row]:
    return [
        {"name": name, "kind": "setup", "count": 1, "cost": _tidy(cost)}
        for name, cost in plan.setup_costs.items()
    ]


def _tidy(cost: float) -> float:
    rounded = float(f"{cost:.15g}")
    return int(rounded) if rounded.is_integer() else rounded
