"""Plans in two stages: beside exact dynamic programming, through the estimator, and timed."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import planner
import scenarios
from benchmarks.harness import machine, print_table, timed_command
from scenarios.examples import EXAMPLES
from tests.support.two_stages import exact_net_values, staged_scenario

PILOT_TARGET = 0.09


def exact(seed: int) -> None:
    rows = []
    for questions in (1, 2):
        shares, gains = [], []
        for number in range(seed, seed + 20):
            scenario = staged_scenario(number, questions)
            at_once, staged = exact_net_values(scenario)
            found = planner.plan(scenario, stages=2).expected.net_value
            shares.append(found / staged)
            gains.append(found / at_once)
        figures = (min(shares), np.mean(shares), min(gains))
        rows.append([questions, len(shares), *(f"{figure:.4f}" for figure in figures)])
    header = ["Questions", "Scenarios", "Least", "Mean", "Least over one stage"]
    print_table("Expected net value, over that of exact dynamic programming", header, rows)


def simulated(seed: int) -> None:
    pilot, channels = scenarios.example("pilot-first"), scenarios.example("channels")
    staked = {"kidney injury": {"threshold": 1.3, "belief": [0.8, 1.8], "stake": 60e6}}
    cases = {
        "pilot-first, to a target": (pilot, {"target_se": PILOT_TARGET}),
        "pilot-first, within its budget": (pilot, {}),
        "pilot-first, with a stake": (pilot.replace(questions=staked), {}),
        "channels": (channels, {}),
    }
    rows = []
    for name, (scenario, options) in cases.items():
        plan = planner.plan(scenario, stages=2, rng=seed, time_limit=600, **options)
        run = planner.simulate(plan, reps=20_000, rng=seed + 1)
        answered = [each for each in run.questions.values() if each.answered]
        value = run.net_value and run.net_value.value / plan.expected.net_value
        single = plan.single_expected
        gain = plan.gain / (single.net_value or single.variance or single.cost)
        coverage = min(each.coverage.value for each in answered)
        false_positives = max(each.false_positives.value for each in answered)
        percents = [f"{share:.1%}" for share in (coverage, false_positives)]
        rows.append([name, f"{gain:.1%}", run.cost.value / plan.expected.cost, value, *percents])
    header = ["Plan", "Gain", "Cost", "Net value", "Least coverage", "Most false positives"]
    print_table("Simulated over stated, in 20,000 runs", header, rows)


def speed(_seed: int) -> None:
    print(machine())
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        jobs = [(name, []) for name in EXAMPLES] + [("pilot-first", ["--target-se", PILOT_TARGET])]
        for number, (name, options) in enumerate(jobs):
            [path, *_] = scenarios.write_example(Path(scratch, f"{number}.toml"), name)
            single = timed_command("plan", path, *options).wall
            staged = timed_command("plan", path, *options, "--stages", 2, repeats=1).wall
            rows.append([" ".join(map(str, [name, *options])), single, staged, staged / single])
    print_table("Whole commands, in seconds", ["Example", "plan", "--stages 2", "Ratio"], rows)


def main() -> None:
    parts = {"exact": exact, "simulated": simulated, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default, all")
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    for name in [options.part] if options.part else parts:
        parts[name](options.seed)


if __name__ == "__main__":
    main()
