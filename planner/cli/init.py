"""`studyfolio init`."""

import click

from planner.cli.shared.output import tell
from scenarios.examples import DEFAULT_EXAMPLE, EXAMPLES, write_example


@click.command("init")
@click.argument("file")
@click.option(
    "--example",
    type=click.Choice(EXAMPLES, case_sensitive=False),
    default=DEFAULT_EXAMPLE,
    show_default=True,
    help="Which scenario to start from.",
)
def command(file: str, example: str) -> None:
    """\b
    Examples:
      studyfolio init scenario.toml
      studyfolio init drug.toml --example drug-safety

    Write a commented scenario that plans as it is. Nothing is ever overwritten.
    """
    for path in write_example(file, example):
        tell(f"Wrote {path}")
    tell(f"Next: studyfolio plan {file}")
