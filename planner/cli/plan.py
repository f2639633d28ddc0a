"""`studyfolio plan`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

import planner
from planner.cli.shared.delivery import Delivery, delivery_options
from planner.cli.shared.options import NUMBER, POSITIVE, column_option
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
@column_option
@settings_options
@delivery_options("the plan, to fill in with results")
def command(delivery: Delivery, **options: Any) -> None:
    """\b
    Examples:
      studyfolio plan scenario.toml
      studyfolio plan scenario.toml --why "registry cohort"
      studyfolio plan scenario.toml --power 0.8 --effect 0.2

    Find the portfolio of studies that tells most within the budget, or is worth most if the
    questions have stakes, and prove that no other does better. Ctrl-C gives the best plan so far.
    """
    from planner.analysis.plan import view
    from planner.report.terminal import print_report

    delivery.check([options["scenario"], options["against"]])
    has_page = any(path.suffix.lower() not in (*TABLES, ".json") for path in delivery.paths)
    details = delivery.details or has_page
    # Reasons take further solves, so a reader who must wait for them sees the plan first.
    in_two_parts = not delivery.as_json and bool(details or options["why"])

    with search_status() as status:

        def show_first(plan: "Plan") -> None:
            delivery.check(plan.inputs)
            with status.paused("Finding the reasons"), suppress(BrokenPipeError):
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
