"""studyfolio bias"""

from pathlib import Path
from typing import Any

import click

from planner.cli.shared import options
from planner.cli.shared.records import by_option, level_option, output_option, show_records


@click.command("bias")
@click.argument("table")
@click.option(
    "--fit",
    default="reml",
    type=str.lower,
    metavar="NAME",
    help="reml (default), ml, pm, dl, moments or sure.",
)
@by_option
@level_option
@output_option
@options.plot_option
@options.report_option
@options.json_option
def command(
    table: str,
    output: Path | None,
    plot: Path | None,
    page: Path | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """\b
    Example:
      studyfolio bias controls.csv
      studyfolio bias controls.csv --by database --output biases.csv

    Fit the distribution of bias to negative controls, and print the [family] block for a scenario.

    TABLE is a table of results, as for estimate. Only its controls are used; if it has no column
    of kind or truth, all its rows are taken as controls.
    """
    from planner import bias

    result = bias(table, **choices)
    show_records(result, as_json=as_json, output=output, plot=plot, page=page, inputs=[table])
