"""The options that `compare` and `frontier` share."""

import click

from planner.analysis.planning.settings import DEFAULT_TIME_LIMIT
from planner.cli.shared import options, planning
from planner.cli.shared.delivery import Command, delivery_options

time_limit_option = click.option(
    "--time-limit",
    type=options.NOT_NEGATIVE,
    metavar="SECONDS",
    help=f"For the whole command.  [default: {DEFAULT_TIME_LIMIT:g} for each plan]",
)


def sweep_options(command: Command) -> Command:
    """Add the options for how to plan, where to work, and what to write."""
    decorators = [
        planning.objective_option,
        planning.gap_option,
        time_limit_option,
        options.column_option,
        options.jobs_option,
        options.scheduler_option,
    ]
    decorated = delivery_options("a row for each plan")(command)
    for option in reversed(decorators):
        decorated = option(decorated)
    return decorated
