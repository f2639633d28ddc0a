"""A plan as a file: JSON, a page, or a CSV to fill in with results."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from estimators.errors import InputError
from planner.analysis.plan.result import Plan
from planner.report.files import FilePath, check_output, csv_text, write_whole

MAX_CSV_ROWS = 1_000_000
_PLANNED = ("name", "kind", "family", "pairs_with", "count", "units", "cost", "planned_se")
_ESTIMATES = ("estimate", "ratio", "log_ratio")


def save_plan(plan: Plan, path: Path, *, inputs: Iterable[FilePath | None] = ()) -> None:
    inputs = (*inputs, *plan.scenario.files)
    check_output(path, inputs=inputs)
    if path.suffix.lower() == ".csv":
        _keep_results(plan, path)
        write_whole(path, _csv(plan))
    elif path.suffix.lower() == ".json":
        write_whole(path, json.dumps(plan.to_dict(), allow_nan=False) + "\n")
    else:
        from planner.report.saving import save

        save(plan.report(), path)


def _keep_results(plan: Plan, path: Path) -> None:
    """An earlier plan at this path may have been filled in since."""
    if not path.exists():
        return
    from scenarios.tables import read_table

    known, typed = {result.name for result in plan.scenario.results}, []
    with suppress(InputError):
        table = read_table(path, dict.fromkeys((*_PLANNED, *_ESTIMATES), ()))
        for column in _ESTIMATES:
            if column in table:
                cells = zip(table.text("name"), table.text(column), strict=True)
                typed += [name for name, cell in cells if cell and name not in known]
    if typed:
        raise InputError(
            f"Cannot write {path}: it holds a result for '{typed[0]}', which would be lost. "
            "Choose another name."
        )


def _csv(plan: Plan) -> str:
    if sum(purchase.copies for purchase in plan.selected) > MAX_CSV_ROWS:
        raise InputError(
            f"The plan has over {MAX_CSV_ROWS:,} copies, a row each. Save it as .json."
        )
    # Beside ratios, a column called "estimate" would invite a ratio where its log belongs.
    of_ratios = plan.scenario.scale == "ratio"
    results = ("ratio", "lower", "upper", "log_ratio") if of_ratios else ("estimate",)
    header = (*_PLANNED, *results, "se")
    return csv_text(header, ([row.get(key) for key in header] for row in _rows(plan)))


def _rows(plan: Plan) -> Iterator[dict[str, Any]]:
    """A row for each copy to be run, for each set-up, and for each result that is in already."""
    scenario, layout = plan.scenario, plan.problem.layout
    progress, se = scenario.progress, plan.problem.design(plan.counts).se
    for name, copies, units in plan.selected:
        study = layout.studies[layout.column[name]]
        numbered = (f"{name}#{number}" for number in count(1 + progress.returned[name]))
        unused = (copy for copy in numbered if copy not in progress.done)
        for copy in [name] if study.most_copies == 1 else islice(unused, copies):
            yield {
                "name": copy,
                "kind": study.kind,
                "family": scenario.family_of(study),
                "pairs_with": study.pairs_with and progress.result_name(study.pairs_with),
                "count": 1,
                "units": units,
                "cost": _tidy(study.cost + (units or 0) * (study.unit_cost or 0)),
                "planned_se": float(se[layout.column[name]]),
            }
    for name in plan.setups:
        cost = plan.problem.prices.written[layout.column[name]]
        yield {"name": name, "kind": "setup", "count": 1, "cost": _tidy(cost)}
    for result in progress.results:
        yield result.model_dump() | {"count": 0, "cost": 0, "log_ratio": result.estimate}


def _tidy(cost: float) -> float:
    rounded = float(f"{cost:.15g}")
    return int(rounded) if rounded.is_integer() else rounded
