"""The executor behind --jobs and --scheduler, and the progress bar of a sweep."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from estimators.errors import InputError
from planner.cli.shared.output import tell

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from planner.analysis.parallel import Progress

CONNECT_SECONDS = 10
QUIET_SECONDS = 0.5


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator["Executor | None"]:
    """The executor that the options ask for, or None to work in this process."""
    if jobs is not None and scheduler is not None:
        raise InputError("Give --jobs or --scheduler, not both.")
    with ExitStack() as stack:
        if scheduler is not None:
            yield stack.enter_context(_cluster(scheduler))
        elif jobs is not None and jobs > 1:
            yield stack.enter_context(_processes(min(jobs, os.cpu_count() or 1)))
        else:
            yield None


@contextmanager
def progress_bar(label: str) -> Iterator["Progress | None"]:
    """A bar on stderr, if that is a terminal and the work lasts long enough to need one."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        label,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, start = bar.add_task(label), time.monotonic()

    def advance(done: int, total: int) -> None:
        if done == 0:
            bar.reset(task)
        bar.update(task, completed=done, total=total)
        if not bar.live.is_started and time.monotonic() - start > QUIET_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        bar.stop()


@contextmanager
def _processes(number: int) -> Iterator["Executor"]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    class Pool(ProcessPoolExecutor):
        def submit(self, *arguments: Any, **keywords: Any) -> Any:
            # Stopping the workers ends every job. Python 3.11 fails on any that was cancelled too.
            future: Any = super().submit(*arguments, **keywords)
            future.cancel = lambda: False
            return future

    # The processes already fill the cores, so threads inside them would only compete.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    others = set(multiprocessing.active_children())
    # Forking would copy the solver's threads' locks, but not the threads.
    with Pool(number, multiprocessing.get_context("spawn")) as pool:
        # Workers started now inherit deafness to Ctrl-C, which is for this process to handle.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(number):
                pool.submit(int)
        finally:
            signal.signal(signal.SIGINT, handler)
        try:
            yield pool
        finally:
            # After Ctrl-C a worker may be deep in a solve that nobody is waiting for.
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()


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
