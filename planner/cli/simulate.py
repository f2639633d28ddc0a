"""`studyfolio simulate`."""

from typing import Any

import click

import planner
from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.options import (
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    Number,
    column_option,
    jobs_option,
    scheduler_option,
)
from planner.cli.shared.planning import against_option, budget_option, settings_options


def _by_family(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> float | dict[str, float] | None:
    values = {
        name: NOT_NEGATIVE.convert(value, param, ctx)
        for name, _, value in (text.rpartition("=") for text in given)
    }
    if len(values) < len(given) or ("" in values and len(values) > 1):
        raise click.BadParameter("give one value for all families, or FAMILY=SD once for each.")
    return values.get("", values or None)


def _spread_option(flag: str, text: str) -> Any:
    return click.option(flag, multiple=True, callback=_by_family, metavar="[FAMILY=]SD", help=text)


@click.command("simulate")
@click.argument("scenario")
@click.option("--reps", type=int, metavar="N", help="How often to run each plan (10000).")
@click.option("--seed", "rng", type=int, default=0, metavar="N", help="Of the random results (0).")
@click.option(
    "--effect",
    type=NUMBER,
    help="The true effect; its log, for ratios. Default: the detectable one; 0 for a margin.",
)
@click.option("--ratio", type=POSITIVE, help="The true effect, as a ratio such as 1.3.")
@_spread_option("--true-bias-sd", "Draw biases with another spread.")
@_spread_option("--true-mismatch-sd", "Draw another spread of bias that controls miss.")
@click.option(
    "--true-experiment-sd", type=NOT_NEGATIVE, metavar="SD", help="Let experiments' effects differ."
)
@click.option(
    "--true-bias-correlation",
    type=Number(0, 1),
    metavar="R",
    help="Draw the biases of one question with another correlation.",
)
@click.option(
    "--missed-bias", type=NUMBER, default=0.0, help="Add this to observational studies alone."
)
@click.option(
    "--bias-shape",
    default="normal",
    metavar="SHAPE",
    help="normal (default), skewed or heavy-tailed.",
)
@click.option(
    "--bias-table", is_flag=True, help="Table false positives and power against missed bias."
)
@click.option(
    "--table-bias",
    "biases",
    type=NUMBER,
    multiple=True,
    metavar="X",
    help="A missed bias for that table, in place of the default range. Repeatable.",
)
@click.option("--target-se", type=POSITIVE, help="Simulate the cheapest plan with this SE.")
@click.option("--power", type=NUMBER, help="Or the cheapest with this power at the effect.")
@click.option("--stages", type=int, default=1, metavar="N", help="2: follow a plan in two stages.")
@against_option
@column_option
@budget_option
@settings_options
@jobs_option
@scheduler_option
@delivery_options("a row for each plan and method")
def command(
    delivery: Delivery,
    jobs: int | None,
    scheduler: str | None,
    biases: tuple[float, ...],
    **options: Any,
) -> None:
    """\b
    Examples:
      studyfolio simulate scenario.toml
      studyfolio simulate scenario.toml --true-bias-sd 0.3 --bias-shape skewed
      studyfolio simulate scenario.toml --bias-table
      studyfolio simulate scenario.toml --against my-plan.csv

    Plan SCENARIO, draw the plan's results many times, and analyse each set as `estimate` would.
    Shows the interval, coverage, power and value that it delivers, beside what it states.
    """
    from planner.cli.shared.workers import progress_bar, workers

    options["bias_table"] = biases or options["bias_table"]
    delivery.check([options["scenario"], options["against"]])
    with workers(jobs, scheduler) as executor, progress_bar("Simulating") as progress:
        result = planner.simulate(executor=executor, progress=progress, **options)
    delivery.deliver(result)
    if result.interrupted:
        raise KeyboardInterrupt
