"""When a search must stop: at its time limit, or at Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# What a step that no plan can do without may still take, once the time is up.
GRACE_SECONDS = 0.5


class Clock:
    """Counts from its creation. Searches look at it between steps, so none is left half done.

    Attributes
    ----------
    progress
        Called with the gap so far whenever a search on this very clock narrows it.
    """

    def __init__(
        self,
        limit: float = math.inf,
        within: "Clock | None" = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self._start = time.perf_counter()
        self._limit, self._within = limit, within
        self._interrupted = False
        self.progress = progress

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C has ended this clock, or one that it runs within."""
        return self._interrupted or (self._within is not None and self._within.interrupted)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        own = 0.0 if self._interrupted else max(0.0, self._limit - self.elapsed)
        return min(own, self._within.remaining) if self._within else own

    @property
    def expired(self) -> bool:
        return self.remaining == 0.0

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Within this, a first Ctrl-C ends the time, and only a second one raises."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def stop(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
