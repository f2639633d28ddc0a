"""Results that can also be saved as a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from planner.analysis.shown import Shown, presenter


class Tabled(Shown, ABC):
    """A result whose module in `planner.report` also has `csv(result)`."""

    @property
    @abstractmethod
    def inputs(self) -> Iterable[str]:
        """The files that it was read from, which are never overwritten."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write a table (.csv), a page (.html, .md) or the plots (.png, .svg, .pdf)."""
        if Path(path).suffix.lower() == ".csv":
            text = presenter(self.command).csv(self)
            # The mark makes Excel read the names as UTF-8.
            presenter("files").write_whole(
                path, "\ufeff" * (not text.isascii()) + text, inputs=self.inputs
            )
        else:
            presenter("saving").save(self.report(), path, inputs=self.inputs)
