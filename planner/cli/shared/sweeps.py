"""What `compare` and `frontier` share: their options, and how their results are delivered."""

from pathlib import Path
from typing import Any

import click

from planner.cli.shared import options, planning
from planner.cli.shared.output import show, tell
from planner.report.files import check_output


def sweep_options(command: planning.Command) -> planning.Command:
    """How to plan, where to work, and what to write."""
    output_option = click.option(
        "--output", type=options.OutputFile(".csv"), help="Save a row for each plan, as .csv."
    )
    for option in reversed(
        (
            *(planning.objective_option, planning.gap_option, planning.time_limit_option),
            *(options.jobs_option, options.scheduler_option),
            *(output_option, options.plot_option, options.report_option, options.json_option),
        )
    ):
        command = option(command)
    return command


def check_outputs(outputs: tuple[Path | None, ...], inputs: tuple[str, ...]) -> None:
    """Refuse to overwrite an input before a long sweep, rather than after it."""
    for path in filter(None, outputs):
        check_output(path, inputs=inputs)


def deliver(result: Any, output: Path | None, **shown: Any) -> None:
    """Save and show a result. One that Ctrl-C cut short still ends with that exit code."""
    if output:
        result.save(output)
        tell(f"Wrote {output}")
    show(result.report, result.to_dict, inputs=result.inputs, **shown)
    if result.interrupted:
        raise KeyboardInterrupt
