"""`studyfolio frontier`."""

from typing import Any

import click

import planner
from planner.cli.shared.delivery import Delivery
from planner.cli.shared.options import NOT_NEGATIVE
from planner.cli.shared.sweeps import sweep_options
from planner.cli.shared.workers import progress_bar, workers
from scenarios.loader import load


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
    columns: dict[str, str],
    delivery: Delivery,
    **options: Any,
) -> None:
    """\b
    Examples:
      studyfolio frontier scenario.toml
      studyfolio frontier scenario.toml --from 1e5 --to 1e6 --steps 10

    Show what each budget buys, beside experiments only: the interval, or with stakes the net value.
    Mark the budgets at which the best mix changes, and the one beyond which money adds nothing.
    """
    loaded = load(scenario, columns=columns)
    delivery.check(loaded.files)
    with workers(jobs, scheduler) as executor, progress_bar("Planning") as progress:
        result = planner.frontier(loaded, executor=executor, progress=progress, **options)
        if progress:
            progress.describe("Finding where the plan changes")
        result = result.explain()
    delivery.deliver(result)
    if result.interrupted:
        raise KeyboardInterrupt
