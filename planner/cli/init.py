"""`studyfolio init`."""

import shlex
from pathlib import Path

import click

from planner.cli.shared.delivery import tell
from scenarios.examples import DEFAULT_EXAMPLE, EXAMPLES, SHEET_EXAMPLE, write_example


@click.command("init")
@click.argument("file")
@click.option(
    "--example",
    type=click.Choice(EXAMPLES, case_sensitive=False),
    help="Which scenario to start from: starter by default, or sheet for an .xlsx file.",
)
def command(file: str, example: str | None) -> None:
    """\b
    Examples:
      studyfolio init scenario.toml
      studyfolio init drug.toml --example drug-safety
      studyfolio init candidates.xlsx

    Write a commented scenario that plans as it is. For an .xlsx file, write a sheet of candidates
    to fill in, with its scenario beside it. Nothing is ever overwritten.
    """
    if Path(file).suffix.lower() == ".xlsx":
        from planner.analysis.init import write_sheet

        written = write_sheet(Path(file), example or SHEET_EXAMPLE)
    else:
        written = write_example(file, example or DEFAULT_EXAMPLE)
    for path in written:
        tell(f"Wrote {path}")
    tell(f"Next: studyfolio plan {shlex.quote(str(written[0]))}")
