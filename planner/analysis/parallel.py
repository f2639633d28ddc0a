"""Many independent jobs, in series or on any `concurrent.futures.Executor`."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from estimators.errors import StudyfolioError

if TYPE_CHECKING:
    from collections.abc import Generator
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")
Value = TypeVar("Value")

Progress = Callable[[int, int], object]
"""Called with the number of jobs finished, and the number in all."""

# Long enough to hide the cost of sending a batch, short enough to keep every worker busy.
BATCH_SECONDS = 0.25
MAX_BATCHES_IN_FLIGHT = 1024


@dataclass(frozen=True)
class Sweep(Generic[Value]):
    """Outcomes by the position of their item, in order. After Ctrl-C, some items have none."""

    results: dict[int, Value]
    failures: dict[int, StudyfolioError]
    interrupted: bool


def sweep(
    job: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    keep: Callable[[Value], Value] | None = None,
) -> Sweep[Value]:
    """Run `job` on every item. A failure does not stop the rest, and Ctrl-C keeps what is done.

    For other processes, `job` must pickle: use a module's function, or a `functools.partial` of
    one that holds whatever the items share. Items are read only as workers become free. `keep`
    runs in this process on each result as it arrives, and what it returns is stored instead.
    """
    outcomes: dict[int, Value | StudyfolioError] = {}
    interrupted = False
    stream = _in_series(job, items) if executor is None else _in_batches(job, items, executor)
    try:
        with closing(stream):
            if progress:
                progress(0, len(items))
            for finished in stream:
                for i, outcome in finished.items():
                    if keep and not isinstance(outcome, StudyfolioError):
                        outcome = keep(outcome)
                    outcomes[i] = outcome
                if progress:
                    progress(len(outcomes), len(items))
    except KeyboardInterrupt:
        interrupted = True
    in_order = [(i, outcomes[i]) for i in sorted(outcomes)]
    return Sweep(
        {i: outcome for i, outcome in in_order if not isinstance(outcome, StudyfolioError)},
        {i: outcome for i, outcome in in_order if isinstance(outcome, StudyfolioError)},
        interrupted,
    )


def _in_series(
    job: Callable[[Item], Value], items: Sequence[Item]
) -> "Generator[dict[int, Value | StudyfolioError]]":
    for i, item in enumerate(items):
        yield {i: _attempt(job, item)}


def _in_batches(
    job: Callable[[Item], Value], items: Sequence[Item], executor: "Executor"
) -> "Generator[dict[int, Value | StudyfolioError]]":
    from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait

    pending: dict[Future, tuple[range, float]] = {}
    sent, size, window = 0, 1, 16
    try:
        while pending or sent < len(items):
            while sent < len(items) and len(pending) < window:
                # Batches shrink toward the end, so that the workers finish together.
                batch = range(sent, sent + max(1, min(size, (len(items) - sent) // window)))
                sent = batch.stop
                try:
                    future = executor.submit(_run_batch, job, [items[i] for i in batch])
                    pending[future] = batch, time.monotonic()
                except BrokenExecutor as error:
                    yield dict.fromkeys(batch, _failure(error))
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                batch, since = pending.pop(future)
                try:
                    outcomes, seconds = future.result()
                except Exception as error:
                    yield dict.fromkeys(batch, _failure(error))
                    continue
                size = min(4 * len(batch), int(len(batch) * BATCH_SECONDS / (seconds + 1e-6)))
                # An executor does not tell its size. A batch that hardly queued shows idle workers.
                if time.monotonic() - since < 2 * seconds:
                    window = min(window + 1, MAX_BATCHES_IN_FLIGHT)
                yield dict(zip(batch, outcomes, strict=True))
    finally:
        for future in pending:
            future.cancel()


def _run_batch(
    job: Callable[[Item], Value], items: Sequence[Item]
) -> tuple[list[Value | StudyfolioError], float]:
    start = time.monotonic()
    return [_attempt(job, item) for item in items], time.monotonic() - start


def _attempt(job: Callable[[Item], Value], item: Item) -> Value | StudyfolioError:
    try:
        return job(item)
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> StudyfolioError:
    """A copy without the traceback, which would keep the failed job's data alive."""
    if isinstance(error, StudyfolioError):
        return type(error)(*error.faults)
    return StudyfolioError(f"The job failed with {type(error).__name__}: {error}")
