"""Frontiers, sensitivity analyses and large sweeps, and the search for the narrowest interval.

python -m benchmarks.sweeps [times | intervals]
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

import numpy as np

import planner
from benchmarks.catalogues import catalogue
from benchmarks.harness import machine, print_table, timed, timed_command
from benchmarks.programmes import programme, programme_toml
from estimators import NoAnswerError
from planner.cli.shared.workers import workers
from planner.solvers.heuristics import real_search
from scenarios import Scenario

# Sizes and seeds.
PROGRAMMES = ((40, 901), (70, 902), (100, 903))
SWEEP_CANDIDATES, SWEEP_SCENARIOS = 300, 500
INTERVAL_SEEDS = range(1000, 1150)


def frontier_row(size: int, seed: int, folder: Path) -> list[object]:
    """Time 20 budgets at once and apart. Every fourth `plan` command stands for its neighbours."""
    scenario = programme(size, seed)
    together = timed(lambda: planner.frontier(scenario), repeats=1)
    budgets = [point.budget for point in together.value.points if point.plan]

    def one_by_one() -> None:
        for point in together.value.points:
            with suppress(NoAnswerError):
                planner.plan(scenario, budget=point.budget)

    apart = timed(one_by_one, repeats=1)

    path = folder / f"{size}.toml"
    path.write_text(programme_toml(size, seed))
    command = timed_command("frontier", path, repeats=1).wall
    sample = [timed_command("plan", path, "--budget", each, repeats=1) for each in budgets[1::4]]
    commands = len(budgets) * float(np.mean([run.wall for run in sample]))
    return [size, command, command / commands, together.cpu, together.cpu / apart.cpu]


def sensitivity_row(size: int, seed: int) -> list[object]:
    scenario = programme(size, seed)
    one = timed(lambda: planner.plan(scenario))
    moved = timed(lambda: planner.compare(scenario), repeats=1)
    return [size, len(moved.value.sensitivity.assumptions), moved.cpu, moved.cpu / one.cpu]


def grid(scenarios: int) -> dict[str, np.ndarray]:
    return {
        "cost_factor.experiment": np.linspace(0.5, 2, scenarios // 25).round(4),
        "family.family 0.bias_sd": np.linspace(0.02, 0.5, 25).round(4),
    }


def sweep_rows(scenario: Scenario, size: int) -> list[list[object]]:
    """Time a grid. The scenarios' own plans run on the executor, and the robust plan after them."""

    def run(jobs: int) -> tuple[float, float, object]:
        start, ticks = time.perf_counter(), []
        with workers(jobs, None) as executor:
            result = planner.compare(
                scenario,
                vary=grid(size),
                executor=executor,
                progress=lambda *_: ticks.append(time.perf_counter()),
            )
        whole = time.perf_counter() - start
        plans = [outcome.summary.selected for outcome in result.scenarios]
        return ticks[-1] - start, whole, (plans, result.robust.selected)

    (*one, first), (*two, second) = run(1), run(2)
    same = "yes" if first == second else "NO"
    parts = zip(("Own plans", "With the robust plan"), one, two, strict=True)
    return [[part, size, alone, shared, alone / shared, same] for part, alone, shared in parts]


def times() -> None:
    planner.compare(programme(20, 0), vary={"bias_sd": [0.1, 0.2]})
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        rows = [frontier_row(size, seed, Path(folder)) for size, seed in PROGRAMMES]
    header = ["Candidates", "Command, s", "Over 20 commands", "Call, s", "Over 20 calls"]
    print_table("A frontier of 20 budgets", header, rows)
    rows = [sensitivity_row(size, seed) for size, seed in PROGRAMMES[:2]]
    print_table("Sensitivity", ["Candidates", "Assumptions", "CPU seconds", "Over one plan"], rows)
    header = ["Part", "Scenarios", "1 process", "2 processes", "Speed-up", "Identical"]
    title = "Sweep, seconds, start of the processes included (needs two idle cores)"
    print_table(title, header, sweep_rows(catalogue(SWEEP_CANDIDATES, 3, 0), SWEEP_SCENARIOS))


def intervals() -> None:
    """Compare the local search with the list of all plans, on programmes short of money."""
    gains, excesses = [], []
    for seed in INTERVAL_SEEDS:
        scenario = programme(14 + seed % 7, seed, correlation=(None, 0.0)[seed % 2])
        scenario = scenario.replace(budget=round(scenario.budget * (0.2 + seed % 5 / 10)))
        with suppress(NoAnswerError):
            listed = planner.plan(scenario)
            if listed.is_narrowest:
                with mock.patch.object(real_search, "MOST_LISTED", 0):
                    excesses.append(planner.plan(scenario).width / listed.width)
                gains.append(listed.width / (listed.most_precise or listed).width)
    exact = sum(excess < 1.001 for excess in excesses)
    finite = [gain for gain in gains if gain > 0]
    header = ["Searched", "Width over the most precise plan's", "Local search exact", "At worst"]
    row = [len(excesses), geometric_mean(finite), exact, max(excesses)]
    print_table("The narrowest interval", header, [row])


if __name__ == "__main__":
    {"times": times, "intervals": intervals}[sys.argv[1] if len(sys.argv) > 1 else "times"]()
