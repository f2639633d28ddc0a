"""studyfolio nonresponse"""

from typing import Any

import click

import planner
from planner.cli.shared import options
from planner.cli.shared.delivery import Delivery, delivery_options

level_option = click.option(
    "--level", type=options.NUMBER, default=0.95, help="Of the interval: 0.95 by default."
)


@click.command("nonresponse")
@click.argument("table")
@click.option(
    "--model",
    metavar="NAME",
    help="strata, poisson, attempts or bernoulli. By default the columns decide.",
)
@click.option(
    "--max-attempts", type=int, metavar="N", help="Allowed for a person: by default, the most made."
)
@click.option(
    "--truncated", is_flag=True, help="Non-respondents were not counted. Needs --min-response."
)
@click.option(
    "--min-response",
    type=options.NUMBER,
    default=0.0,
    help="The least probability that anyone responds: 0 by default.",
)
@click.option(
    "--method",
    default="regularised",
    metavar="NAME",
    help="regularised (default), or em: the published estimate.",
)
@level_option
@options.column_option
@delivery_options("a row for each answer")
def command(table: str, delivery: Delivery, **choices: Any) -> None:
    """\b
    Example:
      studyfolio nonresponse strata.csv
      studyfolio nonresponse calls.csv --max-attempts 4 --plot fit.png

    Estimate a population share when those who do not respond may differ from those who do.

    TABLE has the columns sampled, responded and yes, one row a stratum; or attempts, answer (empty
    for no response) and count. Either may have a weight.
    """
    delivery.check([table])
    delivery.deliver(planner.nonresponse(table, **choices))
