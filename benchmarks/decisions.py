"""Plans for several questions: against enumeration, beside SCIP, and as the questions grow.

python -m benchmarks.decisions [enumeration | scip | growth] ...
"""

import math
import sys
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import machine, print_table, timed
from planner.solvers.clock import Clock
from planner.solvers.decisions.objective import for_decisions
from planner.solvers.decisions.refine import held_to_intervals
from planner.solvers.goal import Goal, Solution
from planner.solvers.model.build import build_problem
from planner.solvers.solve import optimise
from scenarios import Scenario

GAP, VALUE_GAP = 1e-4, 5e-3
SCIP_SECONDS = 8.0


def programme(
    questions: int, seed: int, *, shared: bool, sized: bool = False, known: bool = True
) -> Scenario:
    """Return an invented programme with ten candidates for each question.

    If `shared`, the questions use two licensed databases, their controls and the same staff, and
    every experiment can be a benchmark. Otherwise each has a family and controls of its own.
    """
    rng = np.random.default_rng([questions, seed])
    families, studies, asked = {}, [], {}

    def around(middle: float, spread: float = 0.4) -> float:
        return float(f"{middle * rng.lognormal(0, spread):.3g}")

    def add_family(name: str, controls: int, **rules: object) -> None:
        spreads = {"bias_sd": around(0.1), "mismatch_sd": around(0.04), "bias_sd_known": known}
        families[name] = spreads
        control = {"kind": "calibration", "family": name, "se": around(0.1), "cost": around(2000)}
        studies.append({"name": f"{name} control", "max_count": controls, **control, **rules})

    databases = ["claims", "records"] if shared else []
    for name in databases:
        add_family(name, 60, requires=[f"{name} licence"])
    for number in range(questions):
        name, half = f"question {number}", around(0.4, 0.3)
        mean = float(rng.normal(0, half / 3))
        asked[name] = {"belief": [mean - half, mean + half], "weight": around(1.0, 0.6)}
        asked[name]["stake"] = around(6e6, 0.7)
        if not shared:
            add_family(name, 10)
        for index in range(4):
            se = around(0.16, 0.5)
            trial = {"name": f"{name} trial {index}", "kind": "experiment", "question": name}
            trial |= {"se": se, "cost": around(15_000 + 1_200 / se**2, 0.3)}
            if sized and index == 0:
                trial |= {"se": None, "cost": around(20_000), "unit_sd": 5.0}
                trial |= {"unit_cost": around(50, 0.3), "min_units": 100, "max_units": 20_000}
            studies.append(trial | ({"uses": {"staff": int(rng.integers(1, 4))}} if shared else {}))
        for index in range(6 if shared else 5):
            family = databases[index % 2] if shared else name
            cohort = {"name": f"{name} cohort {index}", "kind": "observational", "question": name}
            cohort |= {"family": family, "se": around(0.08, 0.5), "cost": around(12_000, 0.5)}
            studies.append(cohort | ({"requires": [f"{family} licence"]} if shared else {}))
    return Scenario(
        budget=110_000 * questions,
        bias_correlation=0.9,
        families=families,
        questions=asked,
        studies=studies,
        setups=[{"name": f"{n} licence", "cost": around(6_000 * questions)} for n in databases],
        limits={"staff": math.ceil(1.5 * questions)} if shared else {},
    )


def planned(scenario: Scenario, objective: str, gap: float, solver: str = "exact") -> Solution:
    """Build the problem and solve it at the assumed spreads."""
    problem = for_decisions(build_problem(scenario), objective)
    solution = optimise(problem, Goal(solver, gap, scale=problem.objective.scale), Clock(600.0))
    assert solution is not None
    return solution


def against_enumeration(scenarios: int = 240) -> None:
    from tests.support.questions import enumerated

    rows = []
    for objective in ("variance", "value"):
        shortfalls = {solver: [] for solver in ("exact", "milp", "local", "greedy")}
        for seed in range(1000, 1000 + scenarios):
            problem, best = enumerated(seed, objective)
            scale = problem.objective.scale
            for solver in shortfalls if best is not None else ():
                found = optimise(problem, Goal(solver, scale=scale))
                size = max(abs(best), scale) or 1.0
                assert found.bound >= best - 1e-7 * size, (seed, objective, solver)
                shortfalls[solver].append((best - found.value) / size)
        for solver, short in shortfalls.items():
            rows.append([objective, solver, len(short), sum(s < 1e-7 for s in short)])
    print_table("Against enumeration", ["Objective", "Solver", "Scenarios", "At the best"], rows)


def beside_scip(sizes: tuple[int, ...] = (5, 10, 20, 50)) -> None:
    from benchmarks.scip_questions import least_variance

    rows, ratios = [], []
    for shared in (False, True):
        for questions in sizes:
            scenario = programme(questions, 100, shared=shared)
            ours = timed(lambda scenario=scenario: planned(scenario, "variance", GAP), patience=1.0)
            theirs = least_variance(scenario, GAP, SCIP_SECONDS)
            ratios.append(theirs.seconds / ours.wall)
            row = ["set-ups, staff, controls" if shared else "budget", questions, ours.wall]
            rows.append([*row, -ours.value.value, theirs.seconds, theirs.variance, theirs.gap])
            rows[-1].append(ratios[-1])
    header = ["Shared", "Questions", "Seconds", "Variance", "SCIP", "Its variance", "Its gap"]
    print_table(f"Weighted variance; SCIP stops at {SCIP_SECONDS:g} s", [*header, "Ratio"], rows)
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.1f}")


def growth() -> None:
    rows = []
    cases = [(True, 30, 1), (True, 30, 6), (False, 30, 6)]
    for shared, questions, cut in cases + [(False, size, 1) for size in (30, 100, 200)]:
        scenario = programme(questions, 100, shared=shared, known=False)
        scenario = scenario.replace(budget=scenario.budget // cut)
        variance = timed(lambda scenario=scenario: planned(scenario, "variance", GAP), patience=1.0)
        value = timed(lambda scenario=scenario: planned(scenario, "value", VALUE_GAP), patience=1.0)
        problem = for_decisions(build_problem(scenario), "value")
        real = timed(
            lambda p=problem, s=value.value: held_to_intervals(p, s, Clock(), VALUE_GAP), repeats=1
        )
        row = ["set-ups, staff, controls" if shared else "budget", questions, scenario.budget]
        rows.append([*row, variance.wall, value.wall, value.value.gap, real.wall, real.value.gap])
    header = ["Shared", "Questions", "Budget", "Variance", "Value", "Gap", "Real", "Its gap"]
    print_table("Seconds as the questions grow", header, rows)


PARTS = {"enumeration": against_enumeration, "scip": beside_scip, "growth": growth}

if __name__ == "__main__":
    print(machine())
    for part in sys.argv[1:] or ["scip", "growth"]:
        PARTS[part]()
