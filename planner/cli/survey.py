"""studyfolio survey"""

from typing import Any

import click

import planner
from planner.cli.nonresponse import level_option
from planner.cli.shared import options
from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.options import NUMBER


@click.command("survey")
@click.option("--budget", type=NUMBER, required=True, help="The money for fieldwork.")
@click.option(
    "--first-cost",
    type=NUMBER,
    required=True,
    help="Of a first attempt, or of a stratum with its first person.",
)
@click.option(
    "--further-cost", type=NUMBER, required=True, help="Of each further attempt, or person."
)
@click.option("--pilot", metavar="TABLE", help="Attempts or strata, as nonresponse reads them.")
@click.option("--response", type=NUMBER, help="The assumed chance of a response at one try.")
@click.option("--share", type=NUMBER, help="The assumed share of yes.")
@click.option(
    "--group",
    "groups",
    type=(NUMBER, NUMBER, NUMBER),
    multiple=True,
    metavar="SIZE RESPONSE SHARE",
    help="One group of an assumed population. Repeat it for each.",
)
@click.option("--model", metavar="NAME", help="attempts or strata: the pilot's, or else attempts.")
@click.option(
    "--up-to",
    type=int,
    default=20,
    metavar="N",
    help="The most attempts, or people a stratum, that you accept: 20 by default.",
)
@click.option("--max-attempts", type=int, metavar="N", help="The attempts that the pilot allowed.")
@click.option("--truncated", is_flag=True, help="The pilot did not count its non-respondents.")
@click.option(
    "--min-response", type=NUMBER, default=0.0, help="The floor that the analysis will assume."
)
@level_option
@options.column_option
@delivery_options("a row for each design")
def command(delivery: Delivery, **choices: Any) -> None:
    """\b
    Example:
      studyfolio survey --budget 50000 --first-cost 12 --further-cost 5 \\
          --response 0.35 --share 0.2

    Choose the sample size and the number of call attempts that give the narrowest interval; or,
    with --model strata, the number of strata and the sample in each.

    Describe the population by --pilot, by --response with --share, or by --group.
    """
    delivery.check([choices["pilot"]])
    delivery.deliver(planner.survey(**choices))
