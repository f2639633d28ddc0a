"""What the benchmarks share: clocks, whole-process runs, plain tables and the real data."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from planner.report.numbers import number

T = TypeVar("T")

STUDYFOLIO = (sys.executable, "-c", "from planner.cli.main import main; main()")

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
wall = time.perf_counter() - start
used = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "w") as file:
    print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss, file=file)
sys.exit(code)
"""


@dataclass(frozen=True)
class Timing(Generic[T]):
    """The fastest of several runs, in seconds, and what it returned."""

    wall: float
    cpu: float
    value: T
    peak_mb: float | None = None


def timed(call: Callable[[], T], *, repeats: int = 3, patience: float = 5.0) -> Timing[T]:
    """Time a call. It is not repeated once `patience` seconds are spent."""
    runs: list[Timing[T]] = []
    while len(runs) < repeats and sum(run.wall for run in runs) <= patience:
        wall, cpu = time.perf_counter(), time.process_time()
        value = call()
        runs.append(Timing(time.perf_counter() - wall, time.process_time() - cpu, value))
    return min(runs, key=lambda run: run.wall)


def timed_process(*command: object, repeats: int = 3, patience: float = 5.0) -> Timing[str]:
    """Time a whole process, with its peak memory and stdout. It must exit with 0."""
    runs: list[Timing[str]] = []
    with tempfile.NamedTemporaryFile("r") as figures:
        while len(runs) < repeats and sum(run.wall for run in runs) <= patience:
            done = subprocess.run(
                [sys.executable, "-S", "-c", _MEASURE, figures.name, *map(str, command)],
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr}")
            wall, cpu, peak = map(float, Path(figures.name).read_text().split())
            megabyte = 2**20 if sys.platform == "darwin" else 2**10
            runs.append(Timing(wall, cpu, done.stdout, peak / megabyte))
    return min(runs, key=lambda run: run.wall)


def timed_command(*arguments: object, repeats: int = 3, patience: float = 5.0) -> Timing[str]:
    """Time `studyfolio ARGUMENTS` as a whole process."""
    return timed_process(*STUDYFOLIO, *arguments, repeats=repeats, patience=patience)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print an aligned table that is also Markdown. Floats get three significant digits."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"\n{title}\n")
    for first, *rest in cells:
        padded = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print("|", " | ".join(padded), "|", flush=True)


def data_folder() -> Path | None:
    """The folder of real data sets, or None after saying why it is missing."""
    folder = os.environ.get("STUDYFOLIO_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    print("Skipping the real data sets: set STUDYFOLIO_DATA to their folder.")
    return None


def machine() -> str:
    """The hardware and interpreter, to print beside timings."""
    system = f"{platform.system()} {platform.machine()}"
    return f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}"


def _cell(value: object) -> str:
    if value is None or isinstance(value, float):
        return number(value)
    return f"{value:,}" if type(value) is int else str(value)
