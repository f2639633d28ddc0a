"""`studyfolio frontier`."""

from pathlib import Path
from typing import Any

import click

import planner
import scenarios
from planner.cli.shared.options import NOT_NEGATIVE
from planner.cli.shared.sweeps import check_outputs, deliver, sweep_options
from planner.cli.shared.workers import progress_bar, workers


@click.command("frontier")
@click.argument("scenario")
@click.option("--from", "start", type=NOT_NEGATIVE, help="The first budget.  [default: one step]")
@click.option("--to", "stop", type=NOT_NEGATIVE, help="The last.  [default: twice the scenario's]")
@click.option("--steps", type=int, default=20, show_default=True, help="The number of budgets.")
@sweep_options
def command(
    scenario: str,
    jobs: int | None,
    scheduler: str | None,
    output: Path | None,
    plot: Path | None,
    page: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """\b
    Examples:
      studyfolio frontier scenario.toml
      studyfolio frontier scenario.toml --from 1e5 --to 1e6 --steps 10

    Show the SE that each budget buys, beside that of experiments only, and the budgets at which
    the best mix of studies changes.
    """
    loaded = scenarios.load(scenario)
    check_outputs((output, plot, page), loaded.files)
    with workers(jobs, scheduler) as executor, progress_bar("Planning") as progress:
        result = planner.frontier(loaded, executor=executor, progress=progress, **options)
    deliver(result, output, as_json=as_json, plot=plot, page=page)
