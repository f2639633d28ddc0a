"""The `studyfolio` command: it loads the one subcommand asked for, and sets the exit code."""

import errno
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

BAD_INPUT, NO_ANSWER, INTERRUPTED = 2, 3, 130

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO)

# The summaries stand here so that --help imports no command.
COMMANDS = {
    "init": "Write a commented scenario to start from.",
    "plan": "Find the portfolio of studies that is worth most for a budget.",
    "compare": "Compare plans across scenarios, and find a robust one.",
    "frontier": "Show what each budget buys.",
    "simulate": "Run a plan many times, to check its error and power.",
    "estimate": "Estimate the effect from completed studies.",
    "bias": "Fit the distribution of bias from negative controls.",
    "effect": "Estimate one study's effect from unit-level data.",
    "nonresponse": "Estimate a population share despite non-response.",
    "survey": "Weigh sample size against call attempts, under a budget.",
}


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        """Run a command. A stdout that is closed or full ends it with a short message."""
        if sys.stdout is None:
            sys.exit("Error: cannot print the result: stdout is closed.")
        try:
            return super().main(*args, **options)
        except OSError as error:
            if error.filename or error.errno not in _UNWRITABLE:
                raise
            # Otherwise Python would fail again when it flushes stdout at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(f"Error: cannot print the result: {error.strerror}.")

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return self
            from estimators.errors import suggestion

            ctx.fail(f"No such command {cmd_name!r}. {suggestion(cmd_name, COMMANDS)}")
        return import_module(f"planner.cli.{cmd_name}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from estimators.errors import ON_COMMAND_LINE, NoAnswerError, StudyfolioError

        # Imports and large tables make many objects that all live on; searching them is wasted.
        gc.set_threshold(50_000)
        # Plots go to files and need no backend, but a bad one would stop matplotlib's import.
        os.environ.pop("MPLBACKEND", None)
        spelling = ON_COMMAND_LINE.set(True)
        try:
            super().invoke(ctx)
            # Inside click's own handling of a closed pipe, rather than at exit.
            sys.stdout.flush()
        except StudyfolioError as error:
            from planner.report.text import lines

            no_answer = isinstance(error, NoAnswerError)
            message = "\n".join(lines(str(error)))
            click.echo(f"{'No answer' if no_answer else 'Error'}: {message}", err=True)
            ctx.exit(NO_ANSWER if no_answer else BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        finally:
            ON_COMMAND_LINE.reset(spelling)


@click.group("studyfolio", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="studyfolio", prog_name="studyfolio")
def main() -> None:
    """\b
    Example:
      studyfolio init scenario.toml
      studyfolio plan scenario.toml

    Choose the experiments, observational studies and negative controls that measure an effect
    most precisely for a budget. Then estimate the effect from their results.

    Run 'studyfolio COMMAND --help' for a command's own example and options.
    """
