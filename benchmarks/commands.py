"""Every command as a whole process and as a Python call, at three sizes, with peak memory."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.harness import machine, print_table, timed_command, timed_process
from scenarios.examples import EXAMPLES, write_example

# The first call pays for imports, so the second is timed. Both build the JSON fields.
_CALL = """
import time, planner
for _ in range(2):
    start = time.perf_counter()
    planner.{call}.to_dict()
print(time.perf_counter() - start)
"""


class Job(NamedTuple):
    """In `options` and `call`, {} stands for the input."""

    options: str
    call: str
    counted: str
    write: Callable[[Path, int, int], str]
    sizes: tuple[int, ...]


def _size_itself(_folder: Path, size: int, _seed: int) -> str:
    return str(size)


_LARGE = (100, 100_000, 1_000_000)
_CANDIDATES = ("candidates", inputs.scenario_file)
JOBS = (
    Job("plan {}", "plan('{}')", *_CANDIDATES, (100, 10_000, 100_000)),
    Job(
        "compare {} --vary budget=1e6,2e6,4e6",
        "compare('{}', vary={{'budget': [1e6, 2e6, 4e6]}})",
        *_CANDIDATES,
        (100, 1_000, 10_000),
    ),
    Job("frontier {}", "frontier('{}')", *_CANDIDATES, (100, 1_000, 10_000)),
    Job("simulate {} --reps 2000", "simulate('{}', reps=2000)", *_CANDIDATES, (100, 1_000, 10_000)),
    Job("estimate {}", "estimate('{}')", "studies", inputs.results_file, _LARGE),
    Job("bias {}", "bias('{}')", "studies", inputs.results_file, _LARGE),
    Job(
        "effect {} --outcome y --treatment treated --covariates a,b,c",
        "effect('{}', outcome='y', treatment='treated', covariates=['a', 'b', 'c'])",
        "units",
        inputs.units_file,
        _LARGE,
    ),
    Job("nonresponse {}", "nonresponse('{}')", "strata", inputs.strata_file, _LARGE),
    Job(
        "survey --budget {} --first-cost 10 --further-cost 4 --response 0.6 --share 0.2",
        "survey({}, 10, 4, response=0.6, share=0.2)",
        "budget",
        _size_itself,
        (10_000, 100_000, 1_000_000),
    ),
)


def start_up(folder: Path, seed: int) -> None:
    """Beside the import that most scientific scripts begin with."""
    base = timed_process(sys.executable, "-c", "import scipy.stats", repeats=7)
    runs = {"--help": ["--help"]}
    for name in EXAMPLES:
        runs[f"plan, {name}"] = ["plan", write_example(folder / f"{name}.toml", name)[0]]
    runs["plan, 100,000 candidates"] = ["plan", inputs.scenario_file(folder, 100_000, seed)]
    rows = [["import scipy.stats", base.wall, 1.0, base.peak_mb]]
    for label, arguments in runs.items():
        run = timed_command(*arguments, repeats=7)
        rows.append([label, run.wall, run.wall / base.wall, run.peak_mb])
    print_table("Whole processes", ["Process", "Seconds", "Over the import", "Peak MB"], rows)


def job_rows(job: Job, folder: Path, seed: int) -> list[list[object]]:
    rows: list[list[object]] = []
    for size in job.sizes:
        source = job.write(folder, size, seed)
        command = timed_command(*(word.format(source) for word in job.options.split()), patience=3)
        program = _CALL.format(call=job.call.format(source))
        call = float(timed_process(sys.executable, "-c", program, repeats=1).value)
        name = job.options.split()[0]
        rows.append([name, f"{size:,} {job.counted}", command.wall, command.peak_mb, call])
    # The last two sizes are a factor of ten apart.
    growth = [f"{b / a:.1f}" for a, b in zip(rows[-2][2:], rows[-1][2:], strict=True)]
    return [[*row, ""] for row in rows[:-1]] + [[*rows[-1], " / ".join(growth)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="commands to time; by default, all and start-up")
    parser.add_argument("--seed", type=int, default=0, help="of the random inputs")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not options.only or "start-up" in options.only:
            start_up(folder, options.seed)
        jobs = [job for job in JOBS if not options.only or job.options.split()[0] in options.only]
        rows = [row for job in jobs for row in job_rows(job, folder, options.seed)]
    header = ["Command", "Input", "Process, s", "Peak MB", "Python call, s", "Growth of each"]
    print_table("Every command; growth is for ten times the input", header, rows)


if __name__ == "__main__":
    main()
