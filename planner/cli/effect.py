"""studyfolio effect"""

from pathlib import Path
from typing import Any

import click

from planner.cli.shared.options import Number, OutputFile, json_option, plot_option, report_option


def _columns(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",") if name.strip()]


def _columns_option(flag: str, text: str) -> Any:
    return click.option(flag, multiple=True, callback=_columns, metavar="COL,...", help=text)


@click.command("effect")
@click.argument("units", type=click.Path())
@click.option("--outcome", required=True, metavar="COL", help="The outcome.")
@click.option("--treatment", required=True, metavar="COL", help="The arm of each unit.")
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
@click.option("--output", type=OutputFile(".csv"), help="Save a .csv table for `estimate`.")
@click.option("--kind", metavar="KIND", help="For --output: experiment or observational.")
@click.option("--name", help="For --output: the study's name, by default its file's.")
@click.option("--family", help="For --output: an observational study's family.")
@click.option(
    "--paired/--unpaired",
    default=None,
    help="For --output: whether controls share their study's very bias. A single one does.",
)
@json_option
@plot_option
@report_option
def command(
    units: str,
    unnormalised: bool,
    seed: int | None,
    output: Path | None,
    as_json: bool,
    plot: Path | None,
    page: Path | None,
    **options: Any,
) -> None:
    """\b
    Example:
      studyfolio effect units.csv --outcome spend --treatment arm
      studyfolio effect units.csv --outcome spend --treatment arm \\
          --covariates age,region --kind experiment --output trial.csv

    Estimate one study's effect from UNITS, a table with a row for each person, school or site.
    """
    from planner.analysis.effect.call import effect
    from planner.analysis.effect.view import studies_csv
    from planner.cli.shared.output import show, tell
    from planner.report.files import write_whole

    labels = {key: options.pop(key) for key in ("kind", "name", "family", "paired")}
    if not output and (given := [key for key, value in labels.items() if value is not None]):
        raise click.UsageError(f"--{given[0]} describes the table of --output. Give that too.")
    if seed is not None and not options["bootstrap"]:
        raise click.UsageError("Only --bootstrap draws random numbers. Give it, or drop --seed.")
    result = effect(units, normalised=not unnormalised, rng=seed or 0, **options)
    if output:
        write_whole(output, studies_csv(result.studies(**labels)), inputs=[units])
        tell(f"Wrote {output}")
    if as_json:
        for warning in result.warnings[:20]:
            tell(f"Warning: {warning}")
    show(
        result.report,
        result.to_dict,
        as_json=as_json,
        plot=plot,
        page=page,
        inputs=[units],
    )
