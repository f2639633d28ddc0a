"""What every command's result can do: become a report, JSON, rows or a file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

from planner.report.document import Report
from planner.report.files import TABLES, FilePath, check_output, write_whole
from planner.report.plain import builtin

Row = dict[str, Any]


class View(Protocol):
    """A command's `view` module. Its functions format a result's data and compute nothing."""

    def report(self, data: Any, /) -> Report: ...

    def payload(self, data: Any, /) -> Mapping[str, Any]: ...

    def rows(self, data: Any, /) -> list[Row]: ...


class CommandResult:
    """Joins a command's plain data to its view: `class Plan(PlanData, CommandResult)`.

    Attributes
    ----------
    inputs
        The files that the result was read from. `save` never overwrites them.
    """

    view: ClassVar[View]
    inputs: Sequence[str]

    def report(self) -> Report:
        """Return what the command shows, as blocks. Each `Figure` has a `draw(ax)`."""
        return self.view.report(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that the command prints with --json."""
        return builtin(self.view.payload(self))

    def rows(self) -> list[Row]:
        """Return the main table as flat dicts, ready for a data frame."""
        return self.view.rows(self)

    def show(self, *, details: bool = False) -> None:
        """Print the command's first screen, or with `details` the whole report."""
        from planner.report.terminal import print_report

        report = self.report()
        print_report(report.whole() if details else report)

    def save(self, path: FilePath) -> None:
        """Write a table (.csv, .xlsx), .json, a page (.html, .md) or plots (.png, .svg, .pdf).

        The file is written whole or not at all, and never over an input or a file of results.
        """
        check_output(path, inputs=self.inputs)
        suffix = Path(path).suffix.lower()
        if suffix in TABLES:
            from planner.analysis.saved_tables import save_table

            save_table(path, self._saved_rows())
        elif suffix == ".json":
            write_whole(path, json.dumps(self.to_dict(), allow_nan=False) + "\n")
        else:
            from planner.report.saving import save

            save(self.report(), path)

    def _saved_rows(self) -> list[Row]:
        """Return the rows of a saved table. Override it where they differ from `rows`."""
        return self.rows()

    def _repr_html_(self) -> str:
        from planner.report.html import fragment

        return fragment(self.report())
