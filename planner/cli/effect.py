"""studyfolio effect"""

from typing import Any

import click

import planner
from planner.cli.shared.delivery import Delivery, delivery_options, tell
from planner.cli.shared.options import Number, column_option


def _columns(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",") if name.strip()]


def _columns_option(flag: str, text: str) -> Any:
    return click.option(flag, multiple=True, callback=_columns, metavar="COL,...", help=text)


@click.command("effect")
@click.argument("units", type=click.Path())
@click.option("--outcome", metavar="COL", help="The outcome. Required.")
@click.option("--treatment", metavar="COL", help="The arm of each unit. Required.")
@click.option("--treated", metavar="LEVEL", help="The treated level, if its name does not say.")
@click.option("--untreated", metavar="LEVEL", help="The level to compare it with.")
@_columns_option("--covariates", "Measured before the treatment. Text is categorical.")
@_columns_option("--categorical", "Covariates whose numbers are categories.")
@click.option(
    "--method",
    type=click.Choice(["means", "ols", "lin", "ipw", "aipw", "matching"], case_sensitive=False),
    help="By default lin with covariates, and means without.",
)
@click.option(
    "--estimand",
    type=click.Choice(["ate", "att"], case_sensitive=False),
    default="ate",
    help="The average effect over all units (default), or over the treated.",
)
@click.option("--cluster", metavar="COL", help="Groups that were assigned or sampled whole.")
@_columns_option("--controls", "Outcomes that the treatment cannot affect.")
@click.option("--standardise", is_flag=True, help="Rescale each control to the outcome's SD.")
@_columns_option("--by", "Make one study of each group.")
@click.option("--matches", type=int, default=1, metavar="N", help="Matches for each unit (1).")
@click.option(
    "--unnormalised", is_flag=True, help="For ipw, Horvitz and Thompson's form, not Hájek's."
)
@click.option("--bootstrap", type=int, default=0, metavar="N", help="Take the SE from N resamples.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Seed for --bootstrap (0).")
@click.option("--level", type=Number(), default=0.95, help="Of the interval (0.95).")
@click.option("--kind", metavar="KIND", help="For --output: experiment or observational.")
@click.option("--name", help="For --output: the study's name, by default its file's.")
@click.option("--family", help="For --output: an observational study's family.")
@click.option(
    "--paired/--unpaired",
    default=None,
    help="For --output: whether controls share their study's very bias. A single one does.",
)
@column_option
@delivery_options("a table for `estimate`")
def command(
    units: str, unnormalised: bool, seed: int | None, delivery: Delivery, **options: Any
) -> None:
    """\b
    Example:
      studyfolio effect units.csv --outcome spend --treatment arm
      studyfolio effect units.csv --outcome spend --treatment arm \\
          --covariates age,region --kind experiment --output trial.csv

    Estimate one study's effect from UNITS, a table with a row for each person, school or site.
    """
    given = [key for key in ("kind", "name", "family", "paired") if options[key] is not None]
    if given and not delivery.output:
        raise click.UsageError(f"--{given[0]} describes the table of --output. Give that too.")
    if seed is not None and not options["bootstrap"]:
        raise click.UsageError("Only --bootstrap draws random numbers. Give it, or drop --seed.")
    delivery.check([units])
    result = planner.effect(units, normalised=not unnormalised, rng=seed or 0, **options)
    if delivery.as_json:
        for warning in result.warnings[:20]:
            tell(f"Warning: {warning}")
    delivery.deliver(result)
