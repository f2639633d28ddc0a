"""studyfolio estimate"""

from pathlib import Path
from typing import Any

import click

from planner.cli.shared import options
from planner.cli.shared.records import by_option, level_option, output_option, show_records


@click.command("estimate")
@click.argument("tables", nargs=-1, metavar="TABLE...")
@click.option(
    "--experiments", multiple=True, metavar="TABLE", help="A table whose rows are all experiments."
)
@click.option(
    "--method",
    default="calibrated",
    metavar="NAME",
    help="calibrated (default), experiments, zero-mean, illusion, plug-in, paired-sure, "
    "nonparametric, oracle, or all.",
)
@click.option(
    "--fit",
    type=str.lower,
    metavar="NAME",
    help="For plug-in: ml (default), reml, moments, pm, dl. For zero-mean: ml, moments, split.",
)
@by_option
@click.option("--each", is_flag=True, help="Calibrate each observational study by itself.")
@click.option("--scenario", metavar="FILE", help="Take priors, floors and earlier results from it.")
@click.option("--bias-sd", type=options.NOT_NEGATIVE, help="Fix the spread of the biases.")
@click.option("--bias-mean", type=options.NUMBER, help="Fix the mean bias.")
@click.option(
    "--mismatch-sd",
    type=options.NOT_NEGATIVE,
    help="Fix the spread of the bias that controls miss, even in a conflict.",
)
@click.option(
    "--experiment-sd",
    type=options.NOT_NEGATIVE,
    help="Fix the spread among experiments, even if they disagree.",
)
@level_option
@output_option
@options.plot_option
@options.report_option
@options.json_option
def command(
    tables: tuple[str, ...],
    output: Path | None,
    plot: Path | None,
    page: Path | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """\b
    Example:
      studyfolio estimate results.csv
      studyfolio estimate ohdsi.csv --experiments trial.csv --plot effect.png

    Estimate the effect from experiments, observational studies and negative controls together.

    A TABLE is CSV, TSV or XLSX, with the columns name, kind, estimate and se, and optionally
    family and pairs_with. Ratios go under hr, rr or or, with lower and upper. The columns of
    metafor and OHDSI are read as they are.
    """
    from planner import estimate

    result = estimate(*tables, **choices)
    scenario = result.assumptions.scenario
    inputs = [*tables, *choices["experiments"], *(scenario.files if scenario else ())]
    show_records(result, as_json=as_json, output=output, plot=plot, page=page, inputs=inputs)
