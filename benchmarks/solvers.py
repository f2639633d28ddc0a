"""The solver beside SCIP, on the same problems, objective and gap; and alone on hard or huge ones.

Each part can be run alone, as in `python -m benchmarks.solvers programmes`.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import planner
from benchmarks.catalogues import catalogue
from benchmarks.harness import (
    data_folder,
    machine,
    print_table,
    timed,
    timed_command,
    timed_process,
)
from benchmarks.programmes import field_trials, programme, programme_toml
from benchmarks.scip_model import solve_with_scip
from scenarios import Scenario, load

GAP = 1e-4
CORRELATIONS = (0.0, 0.9)
SMALLEST_PROGRAMME = 20
CATALOGUES = {
    "small": ("30 to 300", (30, 100, 300), False),
    "large": ("1,000 to 10,000", (1_000, 3_000, 10_000), False),
    "rules": ("50 to 5,000, with rules", (50, 200, 1_000, 5_000), True),
}
BEST_KNOWN = {"jooken_400": 50_111_076, "jooken_1000": 100_012_158, "mknapcb4-0": 23_064}
_HUGE = """
import planner
from benchmarks.catalogues import catalogue
scenario = catalogue({size}, 3, {seed})
def seconds():
    plan = planner.plan(scenario, objective="variance")
    assert plan.status == "optimal"
    return plan.seconds
print(min(seconds() for _ in range(3)))
"""


class Race(NamedTuple):
    """Seconds for us and for SCIP. `lead` is the share by which our plan is the more precise."""

    ours: float
    scip: float
    scip_proven: bool
    lead: float
    command: float | None = None


def race(scenario: Scenario, time_limit: float) -> Race:
    """We are timed from the scenario object to the checked plan; SCIP only while it solves."""
    ours = timed(lambda: planner.plan(scenario, objective="variance", gap=GAP), patience=0.3)
    plan = ours.value
    assert plan.status == "optimal"
    peer = solve_with_scip(scenario, GAP, time_limit)
    counts = plan.problem.counts(peer.purchases)
    precision = plan.problem.objective.value(counts)
    # The two models share no code, so each checks the other.
    assert not plan.problem.fits(counts) or precision <= plan.bound * (1 + 1e-9)
    assert not peer.proven or abs(peer.precision / plan.precision - 1) < 1e-3
    lead = plan.precision / precision - 1 if precision else np.inf
    return Race(ours.wall, peer.solving_seconds, peer.proven, lead)


_RACE_HEADER = ["Ours, ms", "SCIP, ms", "Times faster", "Least", "SCIP cut off", "Least lead"]


def _summary(races: list[Race]) -> list[object]:
    mean = statistics.geometric_mean
    return [
        mean(r.ours for r in races) * 1000,
        mean(r.scip for r in races) * 1000,
        mean(r.scip / r.ours for r in races),
        min(r.scip / r.ours for r in races),
        f"{sum(not r.scip_proven for r in races)} of {len(races)}",
        f"{min(r.lead for r in races):+z.4%}",
    ]


def programmes(options: argparse.Namespace) -> None:
    """Race on realistic programmes, and time the whole default command on each."""
    sizes = np.geomspace(SMALLEST_PROGRAMME, options.largest, options.programmes).round()
    rows = []
    for correlation in options.correlations:
        races = []
        for seed, size in enumerate(sizes.astype(int).tolist(), start=options.seed):
            result = race(programme(size, seed, correlation), options.time_limit)
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "programme.toml")
                file.write_text(programme_toml(size, seed, correlation))
                races.append(result._replace(command=timed_command("plan", file, repeats=1).wall))
        command = statistics.geometric_mean(r.command for r in races)
        over_scip = command / statistics.geometric_mean(r.scip for r in races)
        rows.append([correlation, *_summary(races), command * 1000, over_scip])
    header = ["Correlation", *_RACE_HEADER, "Whole command, ms", "Over SCIP's solve"]
    title = f"{len(sizes)} programmes of {SMALLEST_PROGRAMME} to {options.largest} candidates"
    print_table(title, header, rows)


def catalogues(options: argparse.Namespace) -> None:
    """Race on catalogues with 1, 3 and 5 families."""
    rows = []
    for suite in options.catalogues:
        title, sizes, rules = CATALOGUES[suite]
        for correlation in options.correlations:
            scenarios = (
                catalogue(size, families, options.seed, rules=rules)
                for size in sizes
                for families in (1, 3, 5)
            )
            races = [
                race(each.replace(bias_correlation=correlation), options.time_limit)
                for each in scenarios
            ]
            rows.append([title, correlation, *_summary(races)])
    print_table("Catalogues", ["Candidates", "Correlation", *_RACE_HEADER], rows)


def clusters(options: argparse.Namespace) -> None:
    """Time 100 trials whose cluster size is chosen beside the same trials at one size."""

    def seconds(clustered: bool, capped: bool) -> float:
        seeds = range(options.seed, options.seed + 5)
        return _mean_seconds(
            field_trials(100, s, clustered=clustered, capped=capped) for s in seeds
        )

    rows = []
    for label, capped in (("Unlimited units", False), ("With max_units", True)):
        one_size, any_size = seconds(False, capped), seconds(True, capped)
        rows.append([label, one_size * 1000, any_size * 1000, any_size / one_size])
    print_table("100 sized trials", ["", "One size, ms", "56 sizes, ms", "Ratio"], rows)


def _mean_seconds(scenarios: Iterable[Scenario]) -> float:
    return statistics.geometric_mean(
        timed(lambda scenario=scenario: planner.plan(scenario, objective="variance")).wall
        for scenario in scenarios
    )


def limits(options: argparse.Namespace) -> None:
    """Show the plans that a time limit leaves, and time huge catalogues."""
    rows = []
    if folder := data_folder():
        for name, best in BEST_KNOWN.items():
            plan = planner.plan(load(folder / "knapsack" / f"{name}.toml"), time_limit=10)
            rows.append(
                [name, plan.seconds, f"{1 - plan.precision / best:z.3%}", f"{plan.gap:.3%}"]
            )
        print_table("Hard knapsacks", ["", "Seconds", "Short of the best known", "Gap"], rows)
    rows = []
    for label, scenario in (
        ("A catalogue with rules, 200 families", catalogue(3_000, 200, options.seed, rules=True)),
        ("A programme", programme(3_000, options.seed)),
    ):
        run = timed(lambda scenario=scenario: planner.plan(scenario, time_limit=3), repeats=1)
        rows.append([label, run.wall, f"{run.value.gap:.3%}"])
    print_table("3,000 candidates at a time limit of 3 s", ["", "Seconds", "Gap"], rows)
    rows = []
    for size in (10_000, 100_000):
        program = _HUGE.format(size=size, seed=options.seed)
        process = timed_process(sys.executable, "-c", program, repeats=1)
        rows.append([size, float(process.value), process.peak_mb])
    print_table("Huge catalogues", ["Candidates", "Seconds", "Peak MB of the process"], rows)


PARTS = {part.__name__: part for part in (programmes, catalogues, clusters, limits)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=1_000, help="of the first problem")
    parser.add_argument("--programmes", type=int, default=20, help="how many, at each correlation")
    parser.add_argument("--largest", type=int, default=300, help="candidates in a programme")
    parser.add_argument("--catalogues", nargs="+", choices=CATALOGUES, default=list(CATALOGUES))
    parser.add_argument("--correlations", nargs="+", type=float, default=CORRELATIONS)
    parser.add_argument("--time-limit", type=float, default=20.0, help="seconds, for SCIP")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(machine())
    # The first plan of a process also loads libraries.
    planner.plan(programme(SMALLEST_PROGRAMME, 0))
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
