"""The last step of every command: save the files asked for, and print the result."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from planner.report.files import FilePath, check_output
from planner.report.text import one_line

if TYPE_CHECKING:
    from planner.report.document import Report


def show(
    report: Callable[[], "Report"],
    payload: Callable[[], Mapping[str, Any]],
    *,
    as_json: bool,
    plot: FilePath | None = None,
    page: FilePath | None = None,
    inputs: Iterable[FilePath | None] = (),
) -> None:
    """Print the report, or the payload as JSON. Only what is needed gets built."""
    report = cache(report)
    outputs, inputs = [path for path in (plot, page) if path], tuple(inputs)
    for path in outputs:
        check_output(path, inputs=inputs)
    # Files come first, so that a reader who closes the pipe early still gets them.
    for path in outputs:
        from planner.report.saving import save

        save(report(), path)
        tell(f"Wrote {path}")
    if as_json:
        click.echo(json.dumps(payload(), allow_nan=False))
    else:
        from planner.report.terminal import print_report

        print_report(report())


def tell(message: str) -> None:
    """A message for the person at the terminal, kept out of the result."""
    click.echo(one_line(message), err=True)
