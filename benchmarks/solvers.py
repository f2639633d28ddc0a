"""The solver beside SCIP, on the same catalogues, objective and gap; and on 100,000 candidates."""

import argparse
import statistics
import sys
from typing import NamedTuple

import planner
from benchmarks.catalogues import catalogue
from benchmarks.harness import machine, print_table, timed, timed_process
from benchmarks.scip_model import solve_with_scip
from planner.analysis.planning.portfolio import score

GAP = 1e-4
FAMILIES = (1, 3, 5)
SUITES = (
    ("Budget alone, 30 to 300 candidates", (30, 100, 300), False),
    ("Budget alone, 1,000 to 10,000 candidates", (1_000, 3_000, 10_000), False),
    ("Licences, prerequisites and sized trials", (50, 200, 1_000, 5_000), True),
)
_LARGE = """
import time, planner
from benchmarks.catalogues import catalogue
scenario = catalogue({size}, 3, {seed})
def seconds():
    plan = planner.plan(scenario, objective="variance")
    assert plan.status == "optimal"
    return plan.seconds
print(min(seconds() for _ in range(7)))
"""


class Race(NamedTuple):
    """A lead is the share by which our plan is more precise than SCIP's. `exact` is at gap 0."""

    ours: float
    scip: float
    scip_proven: bool
    lead: float
    exact: float
    exact_lead: float


def race(size: int, families: int, seed: int, rules: bool, time_limit: float) -> Race:
    """We are timed from the scenario object to the checked plan; SCIP only while it solves."""
    scenario = catalogue(size, families, seed, rules=rules)
    ours = timed(lambda: planner.plan(scenario, objective="variance", gap=GAP))
    assert ours.value.status == "optimal"
    peer = solve_with_scip(scenario, GAP, time_limit)
    problem = ours.value.problem
    counts = problem.counts(peer.purchases)
    rival = score(problem, counts, width=0.0)
    assert not problem.fits(counts) or rival.precision <= ours.value.bound * (1 + 1e-9)
    exact = timed(
        lambda: planner.plan(scenario, objective="variance", gap=0, time_limit=time_limit)
    )
    lead, exact_lead = (
        run.value.precision / max(rival.precision, 1e-300) - 1 for run in (ours, exact)
    )
    return Race(ours.wall, peer.solving_seconds, peer.proven, lead, exact.wall, exact_lead)


def _row(label: object, races: list[Race]) -> list[object]:
    mean = statistics.geometric_mean
    return [
        label,
        mean(r.ours for r in races) * 1000,
        mean(r.scip for r in races) * 1000,
        mean(r.scip / r.ours for r in races),
        min(r.scip / r.ours for r in races),
        f"{sum(not r.scip_proven for r in races)} of {len(races)}",
        f"{min(r.lead for r in races):+z.4%}",
        mean(r.scip / r.exact for r in races),
        f"{min(r.exact_lead for r in races):+z.4%}",
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first catalogue")
    parser.add_argument("--seeds", type=int, default=1, help="catalogues of each size and shape")
    parser.add_argument("--time-limit", type=float, default=20.0, help="seconds, for SCIP")
    options = parser.parse_args(arguments)
    print(machine())
    seeds = range(options.seed, options.seed + options.seeds)
    header = [
        "Candidates",
        "Ours, ms",
        "SCIP, ms",
        "Speed-up",
        "Least",
        "SCIP cut off",
        "Least lead",
        "Speed-up, ours at gap 0",
        "Its least lead",
    ]
    for title, sizes, rules in SUITES:
        races = {
            size: [
                race(size, f, seed, rules, options.time_limit) for f in FAMILIES for seed in seeds
            ]
            for size in sizes
        }
        everything = [each for group in races.values() for each in group]
        print_table(title, header, [*map(_row, races, races.values()), _row("All", everything)])
    rows = []
    for size in (10_000, 100_000):
        program = _LARGE.format(size=size, seed=options.seed)
        run = timed_process(sys.executable, "-c", program, repeats=1)
        rows.append([size, float(run.value), run.peak_mb])
    print_table("Large catalogues", ["Candidates", "Seconds", "Peak MB of the process"], rows)


if __name__ == "__main__":
    main()
