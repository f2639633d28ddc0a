"""What every result can do: become a report, JSON, a file, or tables in a notebook."""

import math
from collections.abc import Mapping
from importlib import import_module
from os import PathLike, fspath
from typing import Any, ClassVar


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
    return import_module(f"planner.report.{name}")


def builtin(value: Any) -> Any:
    """In the types of strict JSON, with None for what is infinite or undefined."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [builtin(item) for item in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return builtin(value.tolist() if hasattr(value, "tolist") else float(value))
