"""What every result can do: become a report, JSON, a file, or tables in a notebook."""

from importlib import import_module
from os import PathLike
from typing import Any, ClassVar

from planner.report.plain import builtin


class Shown:
    """A result whose `report(result)` and `payload(result)` are in `planner.report.<command>`.

    Reports are built on results, so this module finds them by name when one is asked for.
    """

    command: ClassVar[str]

    def report(self) -> Any:
        """What the command shows, as a `Report` of blocks. Each `Figure` has a `draw(ax)`."""
        return presenter(self.command).report(self)

    def to_dict(self) -> dict[str, Any]:
        """The fields that the command prints with --json."""
        return builtin(presenter(self.command).payload(self))

    def show(self) -> None:
        """Print what the command prints."""
        presenter("terminal").print_report(self.report())

    def save(self, path: str | PathLike[str]) -> None:
        """Write a page (.html, .md), or the plots (.png, .svg, .pdf)."""
        presenter("saving").save(self.report(), path)

    def _repr_html_(self) -> str:
        return presenter("html").fragment(self.report())


def presenter(name: str) -> Any:
    views = {"plan": "plan.view.page", "plan_files": "plan.view.files"}
    if name in ("terminal", "saving", "html", "files"):
        return import_module(f"planner.report.{name}")
    return import_module(f"planner.analysis.{views.get(name, f'{name}.view')}")
