"""The options of every command that makes plans."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from planner.analysis.planning.settings import DEFAULT_GAP, DEFAULT_TIME_LIMIT, OBJECTIVES, SOLVERS
from planner.cli.shared.options import NOT_NEGATIVE, Number

Command = TypeVar("Command", bound=Callable[..., Any])

budget_option = click.option("--budget", type=NOT_NEGATIVE, help="Replace the scenario's budget.")
objective_option = click.option(
    "--objective",
    type=click.Choice(OBJECTIVES, case_sensitive=False),
    help="The narrowest real interval (the default), the least variance at known spreads, or the "
    "greatest net value (the default with stakes).",
)
solver_option = click.option(
    "--solver",
    type=click.Choice(SOLVERS, case_sensitive=False),
    default=SOLVERS[0],
    show_default=True,
    help="plug-in is the published procedure.",
)
gap_option = click.option(
    "--gap",
    type=Number(0, 1, max_open=True),
    default=DEFAULT_GAP,
    show_default=True,
    help="Stop once no plan can be better by this share.",
)
time_limit_option = click.option(
    "--time-limit",
    type=NOT_NEGATIVE,
    default=DEFAULT_TIME_LIMIT,
    show_default=True,
    metavar="SECONDS",
    help="For the whole command. Then take the best plan so far.",
)
against_option = click.option(
    "--against", metavar="TABLE", help="Score your own plan too: name, count, units."
)


def settings_options(command: Command) -> Command:
    """--objective, --solver, --gap and --time-limit: the fields of `PlanSettings`."""
    return objective_option(solver_option(gap_option(time_limit_option(command))))
