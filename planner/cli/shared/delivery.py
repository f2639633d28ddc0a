"""The last step of every command: save the files asked for, and print the result."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from planner.analysis.result import CommandResult
from planner.cli.shared.options import OutputFile
from planner.report.files import PAGES, PICTURES, TABLES, FilePath, check_output
from planner.report.text import one_line

Command = Callable[..., None]


@dataclass(frozen=True)
class Delivery:
    """Where a result goes, as the output options ask."""

    output: Path | None
    plot: Path | None
    page: Path | None
    details: bool
    as_json: bool

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.output, self.plot, self.page) if path]

    def check(self, inputs: Iterable[FilePath | None]) -> None:
        """Refuse to overwrite an input. Call it before long work, to fail early."""
        inputs = tuple(inputs)
        for path in self.paths:
            check_output(path, inputs=inputs)

    def save(self, result: CommandResult) -> None:
        self.check(result.inputs)
        for path in self.paths:
            result.save(path)
            tell(f"Wrote {path}")

    def deliver(self, result: CommandResult) -> None:
        # Files come first, so that a reader who closes the pipe early still gets them.
        self.save(result)
        if self.as_json:
            click.echo(json.dumps(result.to_dict(), allow_nan=False))
        else:
            result.show(details=self.details)


def delivery_options(saves: str) -> Callable[[Command], Command]:
    """Add the output options to a command, which receives them as one keyword, `delivery`.

    `saves` completes the help of --output, as in "Save a row for each plan".
    """
    output_file = OutputFile(*TABLES, ".json", ".md")
    options = [
        click.option("--details", is_flag=True, help="Print the whole report."),
        click.option("--output", type=output_file, help=f"Save {saves}: .csv, .xlsx or .json."),
        click.option("--plot", type=OutputFile(*PICTURES), help="Save plots: .png, .svg or .pdf."),
        click.option("--report", "page", type=OutputFile(*PAGES), help="Save a page: .html, .md."),
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not tables."),
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_delivery(**given: Any) -> None:
            chosen = {field.name: given.pop(field.name) for field in fields(Delivery)}
            command(delivery=Delivery(**chosen), **given)

        decorated: Command = with_delivery
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def tell(message: str) -> None:
    """Print a message for the person at the terminal, apart from the result."""
    click.echo(one_line(message), err=True)
