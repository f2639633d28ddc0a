"""`studyfolio plan`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

import planner
from estimators.errors import InputError
from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.options import (
    NUMBER,
    POSITIVE,
    column_option,
    jobs_option,
    scheduler_option,
)
from planner.cli.shared.planning import against_option, budget_option, settings_options
from planner.cli.shared.search_status import search_status
from planner.report.document import Report
from planner.report.files import TABLES

if TYPE_CHECKING:
    from planner.analysis.plan.call import Plan


@click.command("plan")
@click.argument("scenario")
@budget_option
@click.option("--target-se", type=POSITIVE, help="Find the cheapest plan with this SE.")
@click.option("--power", type=NUMBER, help="Find the cheapest plan with this power, such as 0.8.")
@click.option("--effect", type=NUMBER, help="The effect to detect; its log, for ratios.")
@click.option("--ratio", type=POSITIVE, help="The effect to detect, as a ratio such as 1.3.")
@click.option("--why", multiple=True, metavar="NAME", help="Explain a candidate. Repeatable.")
@against_option
@click.option(
    "--stages", type=int, default=1, metavar="N", help="2: buy a first part, look, and then decide."
)
@click.option("--after", metavar="JSON", help="Plan the second stage of this saved plan.")
@click.option(
    "--seed", "rng", type=int, default=0, metavar="N", help="Of the draws for stages (0)."
)
@column_option
@settings_options
@jobs_option
@scheduler_option
@delivery_options("the plan, to fill in with results")
def command(delivery: Delivery, jobs: int | None, scheduler: str | None, **options: Any) -> None:
    """\b
    Examples:
      studyfolio plan scenario.toml
      studyfolio plan scenario.toml --why "registry cohort"
      studyfolio plan scenario.toml --power 0.8 --effect 0.2

    Find the portfolio of studies that tells most within the budget, or is worth most if the
    questions have stakes, and prove that no other does better. Ctrl-C gives the best plan so far.
    """
    delivery.check([options["scenario"], options["against"], options["after"]])
    if options["stages"] != 1:
        _in_stages(delivery, jobs, scheduler, options)
    elif jobs or scheduler:
        raise InputError(
            "--jobs and --scheduler serve --stages 2. One stage is planned in one process."
        )
    else:
        _in_one_stage(delivery, options)


def _in_stages(
    delivery: Delivery, jobs: int | None, scheduler: str | None, options: dict[str, Any]
) -> None:
    from planner.cli.shared.workers import progress_bar, workers

    with workers(jobs, scheduler) as executor, progress_bar("Staging") as progress:
        plan = planner.plan(**options, executor=executor, stage_progress=progress)
    delivery.deliver(plan)
    if plan.stopped == "interrupted":
        raise KeyboardInterrupt


def _in_one_stage(delivery: Delivery, options: dict[str, Any]) -> None:
    from planner.analysis.plan import view
    from planner.report.terminal import print_report

    has_page = any(path.suffix.lower() not in (*TABLES, ".json") for path in delivery.paths)
    details = delivery.details or has_page
    # Reasons take further solves, so a reader who must wait for them sees the plan first.
    in_two_parts = not delivery.as_json and bool(details or options["why"])

    with search_status() as status:

        def show_first(plan: "Plan") -> None:
            delivery.check(plan.inputs)
            # A reader who closes the pipe early must still get the files. Rich then asks to exit.
            closed_pipe = (BrokenPipeError, SystemExit) if delivery.paths else ()
            with status.paused("Finding the reasons"), suppress(*closed_pipe):
                print_report(Report(plan.scenario.name, list(view.first_screen(plan))))

        plan = planner.plan(
            **options, progress=status.show_gap, found=show_first if in_two_parts else None
        )
        plan = plan.explain(details=details, frontier=has_page)
    if in_two_parts:
        delivery.save(plan)
        print_report(Report("", list(view.later_blocks(plan, details=delivery.details))))
    else:
        delivery.deliver(plan)
