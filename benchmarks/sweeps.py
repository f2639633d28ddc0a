"""A frontier beside separate plans, and a large sweep in one and in two processes.

python -m benchmarks.sweeps [SCENARIOS]
"""

import sys
import time
import tracemalloc

import numpy as np

import planner
from benchmarks.catalogues import catalogue
from benchmarks.harness import machine, print_table, timed
from planner.cli.shared.workers import workers
from scenarios import Scenario

CANDIDATES, POINTS = 300, 50


def frontier_row(label: str, scenario: Scenario, points: int) -> list[object]:
    """Both sides give each plan with its width and the best plan of experiments only."""
    ends = {"start": scenario.budget / 10, "stop": 2 * scenario.budget, "steps": points}

    def read(plans: list) -> np.ndarray:
        return np.array([(p.se, p.width, p.experiments_only.se) for p in plans])

    def at_once() -> tuple:
        result = planner.frontier(scenario, **ends)
        return result, read([point.plan for point in result.points])

    together = timed(at_once)
    result, figures = together.value
    budgets = [point.budget for point in result.points]
    apart = timed(lambda: read([planner.plan(scenario, budget=budget) for budget in budgets]))
    changes = timed(lambda: len(result.changes), repeats=1)
    difference = float(np.abs(figures / apart.value - 1)[:, [0, 2]].max())
    ratios = together.cpu / apart.cpu, (together.cpu + changes.cpu) / apart.cpu
    return [label, points, apart.cpu, together.cpu, *ratios, f"{difference:.0e}"]


def grid(scenarios: int) -> dict[str, np.ndarray]:
    return {
        "cost_factor.experiment": np.linspace(0.5, 2, scenarios // 25).round(4),
        "family.family 0.bias_sd": np.linspace(0.02, 0.5, 25).round(4),
    }


def sweep_rows(scenario: Scenario, size: int) -> list[list[object]]:
    """The scenarios' own plans run on the executor, and the robust plan after them."""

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
        plans = [outcome.lean_plan.counts.tobytes() for outcome in result.scenarios]
        return ticks[-1] - start, whole, (plans, result.robust.selected)

    (*one, first), (*two, second) = run(1), run(2)
    same = "yes" if first == second else "NO"
    parts = zip(("Own plans", "With the robust plan"), one, two, strict=True)
    return [[part, size, alone, shared, alone / shared, same] for part, alone, shared in parts]


def memory_row(scenario: Scenario, size: int) -> list[object]:
    """What this process holds at its peak, beside what the result holds."""
    with workers(2, None) as executor:
        tracemalloc.start()
        result = planner.compare(scenario, vary=grid(size), executor=executor)
        kept, peak = (amount / 2**20 for amount in tracemalloc.get_traced_memory())
        tracemalloc.stop()
    return [len(result.scenarios), kept, peak - kept]


def main() -> None:
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    scenario = catalogue(CANDIDATES, 3, seed=0)
    planner.compare(scenario, vary={"bias_sd": [0.1, 0.2], "cost_factor.experiment": [1, 2]})
    print(machine())
    rows = [
        frontier_row(
            f"{families} families, seed {seed}", catalogue(CANDIDATES, families, seed), POINTS
        )
        for families, seed in ((2, 1), (3, 0), (5, 2))
    ]
    rows.append(frontier_row("3 families, with rules", catalogue(CANDIDATES, 3, 0, rules=True), 20))
    header = [
        "Catalogue",
        "Budgets",
        "Separate",
        "Frontier",
        "Ratio",
        "With changes",
        "SEs differ by",
    ]
    print_table(f"Frontier on {CANDIDATES} candidates, CPU seconds", header, rows)
    header = ["Part", "Scenarios", "1 process", "2 processes", "Speed-up", "Identical"]
    title = "Sweep, seconds, start of the processes included (needs two idle cores)"
    print_table(title, header, sweep_rows(scenario, size))
    rows = [memory_row(scenario, n) for n in (size // 10, size // 2)]
    print_table("Memory of the parent, MB", ["Scenarios", "Result", "Peak beyond it"], rows)


if __name__ == "__main__":
    main()
