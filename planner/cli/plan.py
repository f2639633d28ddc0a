"""`studyfolio plan`."""

from typing import Any

import click

import planner
from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.options import NUMBER, POSITIVE
from planner.cli.shared.planning import against_option, budget_option, settings_options


@click.command("plan")
@click.argument("scenario")
@budget_option
@click.option("--target-se", type=POSITIVE, help="Find the cheapest plan with this SE.")
@click.option("--power", type=NUMBER, help="Find the cheapest plan with this power, such as 0.8.")
@click.option("--effect", type=NUMBER, help="The effect to detect; its log, for ratios.")
@click.option("--ratio", type=POSITIVE, help="The effect to detect, as a ratio such as 1.3.")
@click.option("--why", multiple=True, metavar="NAME", help="Explain a candidate. Repeatable.")
@against_option
@settings_options
@delivery_options("the plan, to fill in with results")
def command(delivery: Delivery, **options: Any) -> None:
    """\b
    Examples:
      studyfolio plan scenario.toml
      studyfolio plan scenario.toml --why "registry cohort"
      studyfolio plan scenario.toml --power 0.8 --effect 0.2

    Find the portfolio of studies that measures the effect most precisely within the budget, and
    prove that no other does better. Ctrl-C gives the best plan so far.
    """
    delivery.deliver(planner.plan(**options))
