"""studyfolio estimate"""

from typing import Any

import click

from planner.cli.shared import options
from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.records import results_options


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
@click.option("--each", is_flag=True, help="Calibrate each observational study by itself.")
@click.option("--scenario", metavar="FILE", help="Take priors, results and decisions from it.")
@click.option(
    "--threshold",
    type=options.NUMBER,
    help="Give the chance that the effect is above this. Write a ratio as a ratio.",
)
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
@click.option(
    "--bias-correlation",
    type=options.Number(0, 1),
    help="Fix the correlation of two studies' biases on one question; 0 makes them independent.",
)
@results_options
@delivery_options("a row for each answer")
def command(tables: tuple[str, ...], delivery: Delivery, **choices: Any) -> None:
    """\b
    Example:
      studyfolio estimate results.csv
      studyfolio estimate ohdsi.csv --experiments trial.csv --plot effect.png
      studyfolio estimate network/ --pool databaseId --threshold 1.3

    Estimate the effect from experiments, observational studies and negative controls together.

    A TABLE is CSV, TSV or XLSX, with the columns name, kind, estimate and se, and optionally
    question, family and pairs_with. Ratios go under hr, rr or or, with lower and upper. Counts, and
    the exports of OHDSI, RevMan, metafor and Stata, are read as they are.
    """
    from planner import estimate

    delivery.deliver(estimate(*tables, **choices))
