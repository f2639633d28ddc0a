"""The executor behind --jobs and --scheduler, and the progress bar of a sweep."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from estimators.errors import InputError
from planner.cli.shared.delivery import tell

if TYPE_CHECKING:
    from concurrent.futures import Executor


CONNECT_SECONDS = 10
QUIET_SECONDS = 0.5
# An idle worker exits after this long, so none outlives a parent that was killed outright.
IDLE_SECONDS = 60
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator["Executor | None"]:
    """Yield the executor that the options ask for, or None to work in this process.

    Meanwhile SIGTERM acts as Ctrl-C does: what is done is kept, and the workers are stopped.
    """
    if jobs is not None and scheduler is not None:
        raise InputError("Give --jobs or --scheduler, not both.")
    with ExitStack() as stack:
        stack.enter_context(_handling(signal.SIGTERM, signal.default_int_handler))
        if scheduler is not None:
            yield stack.enter_context(_cluster(scheduler))
        elif jobs is not None and jobs > 1:
            yield stack.enter_context(_processes(min(jobs, os.cpu_count() or 1)))
        else:
            yield None


class ProgressBar:
    """A `Progress` callback that draws on stderr, once the work has lasted long enough."""

    def __init__(self, label: str) -> None:
        from rich import progress
        from rich.console import Console

        self._label = label
        self._bar = progress.Progress(
            progress.SpinnerColumn("line", finished_text="-"),
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(label, total=None)
        self._timer = threading.Timer(QUIET_SECONDS, self._bar.start)
        self._timer.start()

    def __call__(self, done: int, total: int) -> None:
        if done == 0:
            self._bar.reset(self._task, description=self._label)
        self._bar.update(self._task, completed=done, total=total)

    def describe(self, words: str) -> None:
        """Name the step that follows the counted jobs."""
        self._bar.update(self._task, description=words)

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._bar.live.is_started:
            self._bar.stop()


@contextmanager
def progress_bar(label: str) -> Iterator[ProgressBar | None]:
    """Yield a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    with closing(ProgressBar(label)) as bar:
        yield bar


@contextmanager
def _handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    """Replace a signal's handler for a while. Only the main thread can."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def _processes(number: int) -> Iterator["Executor"]:
    from concurrent.futures import Executor
    from multiprocessing import active_children

    from loky import get_reusable_executor

    # The processes already fill the cores, so threads inside them would only compete.
    threads = {name: os.environ.get(name, "1") for name in _THREAD_VARIABLES}
    # Ctrl-C reaches the whole process group, and is for this process alone to handle.
    current_pool = partial(
        get_reusable_executor,
        number,
        timeout=IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env=threads,
    )

    class Restarting(Executor):
        """Submits to loky's shared pool, which loky replaces after a worker is killed."""

        def submit(self, *arguments: Any, **keywords: Any) -> Any:
            return current_pool().submit(*arguments, **keywords)

    others = set(active_children())
    try:
        # Workers that start now ignore Ctrl-C even before their initializer has run.
        with _handling(signal.SIGINT, signal.SIG_IGN):
            current_pool().submit(int)
        yield Restarting()
    finally:
        # After Ctrl-C a worker may be deep in a solve that nobody is waiting for. Loky's own
        # `kill_workers` would do, but it fails on futures that were cancelled.
        pool = current_pool()
        for worker in set(active_children()) - others:
            worker.terminate()
        pool.shutdown()


@contextmanager
def _cluster(address: str) -> Iterator["Executor"]:
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'studyfolio[dask]'.") from error
    try:
        # Checked first, since a client with a malformed address hangs when it is dropped.
        get_address_host_port(address)
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({error}). "
            "Check that it is running; an address looks like tcp://HOST:8786."
        ) from error
    with client:
        if not client.nthreads():
            tell("The cluster has no workers yet. Waiting for one; Ctrl-C stops.")
        yield client.get_executor(pure=False)
