"""A plan as rows: a summary, and a table to fill in with results."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from estimators.errors import InputError
from planner.analysis.plan.result import PlanData

MAX_SAVED_ROWS = 1_000_000
_PLANNED = ("name", "kind", "family", "pairs_with", "count", "units", "cost", "planned_se")

Row = dict[str, Any]


def rows(plan: PlanData) -> list[Row]:
    """Return a row for each funded candidate and each set-up."""
    studies = [
        {
            "name": study.name,
            "kind": study.kind,
            "family": study.family,
            "count": study.copies,
            "units": study.units,
            "cost": study.cost,
            "se": study.se,
        }
        for study in plan.funded
    ]
    keys = studies[0] if studies else ()
    return studies + [dict.fromkeys(keys) | row for row in _setups(plan)]


def saved_rows(plan: PlanData) -> list[Row]:
    """Return a row for each copy to be run, each set-up, and each result that is in already."""
    if sum(purchase.copies for purchase in plan.selected) > MAX_SAVED_ROWS:
        raise InputError(
            f"The plan has over {MAX_SAVED_ROWS:,} copies, a row each. Save it as .json."
        )
    # Beside ratios, a column called "estimate" would invite a ratio where its log belongs.
    of_ratios = plan.scenario.scale == "ratio"
    results = ("ratio", "lower", "upper", "log_ratio") if of_ratios else ("estimate",)
    header = (*_PLANNED, *results, "se")
    completed = [
        result.model_dump() | {"count": 0, "cost": 0, "log_ratio": result.estimate}
        for result in plan.scenario.progress.results
    ]
    every_row = [*_copies(plan), *_setups(plan), *completed]
    return [{key: row.get(key) for key in header} for row in every_row]


def _copies(plan: PlanData) -> Iterator[Row]:
    progress = plan.scenario.progress
    for study, funded in zip(plan.studies, plan.funded, strict=True):
        numbered = (f"{study.name}#{n}" for n in count(1 + progress.returned[study.name]))
        unused = (name for name in numbered if name not in progress.done)
        for name in [study.name] if study.most_copies == 1 else islice(unused, funded.copies):
            yield {
                "name": name,
                "kind": study.kind,
                "family": funded.family,
                "pairs_with": study.pairs_with and progress.result_name(study.pairs_with),
                "count": 1,
                "units": funded.units,
                "cost": _tidy(funded.cost / funded.copies),
                "planned_se": funded.se,
            }


def _setups(plan: PlanData) -> list[Row]:
    return [
        {"name": name, "kind": "setup", "count": 1, "cost": _tidy(cost)}
        for name, cost in plan.setup_costs.items()
    ]


def _tidy(cost: float) -> float:
    rounded = float(f"{cost:.15g}")
    return int(rounded) if rounded.is_integer() else rounded
