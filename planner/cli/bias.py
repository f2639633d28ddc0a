"""studyfolio bias"""

from typing import Any

import click

from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.records import results_options


@click.command("bias")
@click.argument("table")
@click.option(
    "--fit",
    default="reml",
    type=str.lower,
    metavar="NAME",
    help="reml (default), ml, pm, dl, moments or sure.",
)
@results_options
@delivery_options("a row for each family")
def command(table: str, delivery: Delivery, **choices: Any) -> None:
    """\b
    Example:
      studyfolio bias controls.csv
      studyfolio bias controls.csv --pool database --output biases.csv

    Fit the distribution of bias to controls or benchmarks, and print a block for a scenario.

    TABLE is a table of results, as for estimate. If it has no column of kind or truth, all its rows
    are taken as controls. A benchmark is a question that has both an experiment and an
    observational study.
    """
    from planner import bias

    delivery.deliver(bias(table, **choices))
