"""A line on stderr that shows a long search at work, with its gap so far."""

import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from planner.report.numbers import percent

if TYPE_CHECKING:
    from rich.status import Status

# Work that ends sooner shows nothing.
_QUIET_SECONDS = 1.0
_HINT = "Ctrl-C keeps what is done"


class SearchStatus:
    """A spinner with a few words. It appears only on a terminal, and only once work is slow."""

    def __init__(self) -> None:
        self._words = "Searching"
        self._spinner: Status | None = None
        self._timer: threading.Timer | None = None

    def show_gap(self, gap: float) -> None:
        if math.isfinite(gap):
            self._words = f"Searching: within {percent(gap)} of the best (gap)"
        if spinner := self._spinner:
            spinner.update(f"{self._words}. {_HINT}.")

    @contextmanager
    def paused(self, then: str) -> Iterator[None]:
        """Clear the line while something is printed, and go on with other words."""
        self.stop()
        yield
        self._words = then
        self.start()

    def start(self) -> None:
        if sys.stderr.isatty():
            self._timer = threading.Timer(_QUIET_SECONDS, self._appear)
            self._timer.daemon = True
            self._timer.start()

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._spinner:
            self._spinner.stop()
        self._spinner = None

    def _appear(self) -> None:
        from rich.console import Console

        spinner = Console(stderr=True).status(f"{self._words}. {_HINT}.", spinner="line")
        spinner.start()
        self._spinner = spinner


@contextmanager
def search_status() -> Iterator[SearchStatus]:
    status = SearchStatus()
    status.start()
    try:
        yield status
    finally:
        status.stop()
