"""What `estimate` and `bias` share: they answer for each group of a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli.shared import options
from planner.cli.shared.output import show, tell
from planner.report.files import write_whole

if TYPE_CHECKING:
    from planner.analysis.groups.result import Grouped

by_option = click.option(
    "--by",
    multiple=True,
    metavar="COL,...",
    callback=lambda _context, _option, given: ",".join(given),
    help="Answer for each group of these columns.",
)
level_option = click.option(
    "--level",
    type=options.NUMBER,
    default=0.95,
    help="Of the intervals: 0.95 by default.",
)
output_option = click.option(
    "--output", type=options.OutputFile(".csv"), help="Save a row for each answer in a .csv file."
)


def show_records(
    result: "Grouped[Any]",
    *,
    as_json: bool,
    output: Path | None,
    plot: Path | None,
    page: Path | None,
    inputs: Sequence[str],
) -> None:
    if output:
        from planner.analysis.groups.view import csv

        write_whole(output, csv(result), inputs=inputs)
        tell(f"Wrote {output}")
    show(result.report, result.to_dict, as_json=as_json, plot=plot, page=page, inputs=inputs)
