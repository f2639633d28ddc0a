"""`studyfolio plan`."""

from pathlib import Path
from typing import Any

import click

import planner
from planner.cli.shared.options import (
    NUMBER,
    POSITIVE,
    OutputFile,
    json_option,
    plot_option,
    report_option,
)
from planner.cli.shared.output import show, tell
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
@click.option(
    "--output",
    type=OutputFile(".csv", ".json", ".md"),
    help="Save the plan: .csv to fill in with results, .json or .md.",
)
@plot_option
@report_option
@json_option
def command(
    output: Path | None, plot: Path | None, page: Path | None, as_json: bool, **options: Any
) -> None:
    """\b
    Examples:
      studyfolio plan scenario.toml
      studyfolio plan scenario.toml --why "registry cohort"
      studyfolio plan scenario.toml --power 0.8 --effect 0.2

    Find the portfolio of studies that measures the effect most precisely within the budget, and
    prove that no other does better. Ctrl-C gives the best plan so far.
    """
    result = planner.plan(**options)
    inputs = (*result.scenario.files, options["against"])
    if output:
        from planner.analysis.plan.view.files import save_plan

        save_plan(result, output, inputs=inputs)
        tell(f"Wrote {output}")
    show(result.report, result.to_dict, as_json=as_json, plot=plot, page=page, inputs=inputs)
