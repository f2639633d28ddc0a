"""Options and types that several commands share."""

import math
from pathlib import Path
from typing import Any

import click

from planner.report.files import check_output

LARGEST_NUMBER = 1e100


class Number(click.FloatRange):
    """A finite number, optionally in a range: `Number(0, 1, min_open=True)`."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            parsed = float(value)
        except ValueError:
            self.fail(
                f"{value!r} is not a number. Write it like 1500000, 1.5e6 or 0.05.", param, ctx
            )
        if not math.isfinite(parsed) or abs(parsed) > LARGEST_NUMBER:
            self.fail(f"{value!r} is not a finite number below {LARGEST_NUMBER:g}.", param, ctx)
        return super().convert(parsed, param, ctx)

    def _describe_range(self) -> str:
        return "" if self.min is None and self.max is None else super()._describe_range()


class OutputFile(click.ParamType):
    """A file to write, checked before the work starts: `OutputFile(".csv")`."""

    name = "file"

    def __init__(self, *suffixes: str) -> None:
        self.suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = Path(value)
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            self.fail(f"{str(value)!r} must end in {' or '.join(self.suffixes)}.", param, ctx)
        check_output(path)
        return path


NUMBER = Number()
POSITIVE = Number(min=0, min_open=True)
NOT_NEGATIVE = Number(min=0)

jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Work in N local processes."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address."
)


def _named_columns(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    columns: dict[str, str] = {}
    for entry in given:
        field, _, header = map(str.strip, entry.partition("="))
        if not (field and header):
            raise click.BadParameter(f"{entry!r} is not FIELD=HEADER, as se=StdErr is.")
        if field in columns and ("." not in field or field.endswith(".all")):
            raise click.BadParameter(f"{field} is given twice. Keep one.")
        # More words for one meaning, as in kind.experiment, add up.
        columns[field] = f"{columns[field]};{header}" if field in columns else header
    return columns


column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=HEADER",
    callback=_named_columns,
    help="Name the column that holds a field. Repeatable.",
)
