"""Run many independent jobs, in series or on any `concurrent.futures.Executor`."""

import math
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")
Value = TypeVar("Value")

Progress = Callable[[int, int], object]
"""Called with the number of jobs finished, and the number in all."""

# Enough to keep a cluster busy, and few enough that sending each its job costs little.
MAX_BATCHES = 500
# How often an executor is given the work that is left, before this process takes it over.
ATTEMPTS = 3
_PROBE_SECONDS = 1.0


@dataclass(frozen=True)
class Sweep(Generic[Value]):
    """Results by the position of their item, in order.

    Every item has one, unless Ctrl-C `interrupted` the sweep or its time ran out.
    """

    results: dict[int, Value]
    interrupted: bool


class _LostWorkError(Exception):
    """The executor failed, and not a job: a worker was killed, or a scheduler was lost."""


def sweep(
    job: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    seconds: float = math.inf,
) -> Sweep[Value]:
    """Run `job` on every item. Ctrl-C, or the end of `seconds`, keeps what is done.

    Whatever a job raises is raised here, so a job returns an expected failure as data. Work that
    the executor loses is sent again, and in the end is done in this process, with a logged warning.

    For other processes, `job` must pickle: use a module's function, or a `functools.partial` of
    one that holds what the items share. It should return plain data.
    """
    results: dict[int, Value] = {}
    deadline = time.monotonic() + seconds

    def collect(stream: Generator[dict[int, Value]]) -> None:
        with closing(stream):
            for finished in stream:
                results.update(finished)
                if progress:
                    progress(len(results), len(items))

    def waiting() -> dict[int, Item]:
        return {index: item for index, item in enumerate(items) if index not in results}

    interrupted = False
    try:
        if progress:
            progress(0, len(items))
        for attempt in range(1, ATTEMPTS + 1):
            if executor is None:
                break
            try:
                collect(_in_batches(job, waiting(), executor, deadline))
                break
            except _LostWorkError as error:
                if attempt == ATTEMPTS:
                    _warn_of_loss(error, len(items) - len(results))
        collect(_in_series(job, waiting(), deadline))
    except KeyboardInterrupt:
        interrupted = True
    return Sweep(results=dict(sorted(results.items())), interrupted=interrupted)


def _in_series(
    job: Callable[[Item], Value], items: dict[int, Item], deadline: float
) -> Generator[dict[int, Value]]:
    for index, item in items.items():
        if time.monotonic() > deadline:
            return
        yield {index: job(item)}


def _in_batches(
    job: Callable[[Item], Value], items: dict[int, Item], executor: "Executor", deadline: float
) -> Generator[dict[int, Value]]:
    from concurrent.futures import FIRST_COMPLETED, wait

    pending: set[Future] = set()

    def submit(*call: Any) -> "Future":
        try:
            return executor.submit(*call)
        except Exception as error:
            # An executor that takes no work cannot cancel any either.
            pending.clear()
            raise _LostWorkError(repr(error)) from error

    pairs = list(items.items())
    size = max(1, math.ceil(len(pairs) / MAX_BATCHES))
    loss = None
    try:
        for start in range(0, len(pairs), size):
            pending.add(submit(_run_batch, job, pairs[start : start + size]))
        while pending and (remaining := deadline - time.monotonic()) > 0:
            done, pending = wait(pending, min(remaining, _PROBE_SECONDS), FIRST_COMPLETED)
            if not done:
                # Dask leaves futures pending once its scheduler is gone, but refuses new work.
                submit(int)
            for future in done:
                if future.cancelled():
                    loss = "the work was cancelled"
                elif future.exception():
                    loss = repr(future.exception())
                elif isinstance(outcome := future.result(), Exception):
                    raise outcome
                else:
                    yield outcome
    finally:
        for future in pending:
            future.cancel()
    if loss:
        raise _LostWorkError(loss)


def _run_batch(
    job: Callable[[Item], Value], batch: Sequence[tuple[int, Item]]
) -> dict[int, Value] | Exception:
    """Return a job's exception as a value, which tells it apart from the executor's own."""
    try:
        return {index: job(item) for index, item in batch}
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return error


def _warn_of_loss(error: _LostWorkError, jobs: int) -> None:
    import logging

    logging.getLogger("studyfolio").warning(
        "The workers were lost: %.200s. The %d jobs that are left now run in this process. "
        "Ctrl-C keeps what is done.",
        error,
        jobs,
    )
