"""The options that `estimate` and `bias` share: how a table of results is read and grouped."""

from collections.abc import Callable

import click

from planner.cli.shared import options

_OPTIONS = [
    click.option(
        "--by",
        multiple=True,
        metavar="COL,...",
        callback=lambda _context, _option, given: ",".join(given),
        help="Answer for each group of these columns.",
    ),
    click.option(
        "--pool", metavar="COL", help="Take this column's values as families of one question."
    ),
    options.column_option,
    click.option(
        "--measure",
        type=click.Choice(["difference", "ratio", "odds"], case_sensitive=False),
        help="What to compute from counts.",
    ),
    click.option("--unblind", is_flag=True, help="Also use results that failed their diagnostics."),
    click.option(
        "--level", type=options.NUMBER, default=0.95, help="Of the intervals: 0.95 by default."
    ),
]


def results_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
