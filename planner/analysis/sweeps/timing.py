"""Share one time limit among the searches of a command, wherever they run."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from planner.analysis.parallel import Item, Progress, Sweep, Value, sweep
from planner.analysis.planning.budgets import GREED
from planner.analysis.planning.settings import DEFAULT_TIME_LIMIT
from planner.solvers.clock import Clock

if TYPE_CHECKING:
    from concurrent.futures import Executor

# After the deadline, jobs that only round a relaxation may still start for this long.
GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class Deadline:
    """When a command must end, in seconds since the epoch so that other machines can read it.

    Without a limit it is infinite, and each search has the default time limit of a plan.
    """

    time: float = math.inf
    longest_search: float = DEFAULT_TIME_LIMIT

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls() if seconds is None else cls(time.time() + seconds, seconds)

    @property
    def remaining(self) -> float:
        return max(0.0, self.time - time.time())

    @property
    def passed(self) -> bool:
        return self.remaining == 0.0

    def part(self, share: float) -> "Deadline":
        """Return the end of this share of the time that is left."""
        return Deadline(time.time() + share * self.remaining, self.longest_search)

    def clock(self, waiting: int = 1, within: Clock | None = None) -> Clock:
        """Return the time for one search, of so many that are still to be done."""
        share = min(1.0, GREED / waiting)
        return Clock(min(self.longest_search, share * self.remaining), within)


@contextmanager
def passing_on_ctrl_c(clock: Clock) -> Iterator[None]:
    """Let Ctrl-C end the searches on this clock cleanly, HiGHS's included, and then raise it."""
    try:
        with clock.interruptible():
            yield
    finally:
        if clock.interrupted:
            raise KeyboardInterrupt


def sweep_until(
    deadline: Deadline,
    job: Callable[[Item], Value],
    items: Sequence[Item],
    executor: "Executor | None",
    progress: Progress | None,
) -> Sweep[Value]:
    """Run a job on every item that there is time for, and at least on the first."""
    seconds = deadline.remaining + GRACE_SECONDS
    swept = sweep(job, items, executor=executor, progress=progress, seconds=seconds)
    if swept.results or swept.interrupted:
        return swept
    return sweep(job, items[:1])
