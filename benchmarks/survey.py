"""The design that `survey` picks, simulated beside its neighbours at the same budget.

python -m benchmarks.survey [--reps N]
"""

import argparse

import numpy as np

from benchmarks.harness import print_table
from benchmarks.populations import draw
from estimators.nonresponse.shares import estimate_shares
from planner import survey
from planner.analysis.survey.call import MODELS

# The budget, the two costs (all illustrative) and the population.
CASES = {
    "attempts, dear call-backs": (
        (6_000, 10, 25),
        {"groups": [(6, 0.8, 0.3), (3, 0.5, 0.5), (1, 0.02, 0.6)]},
    ),
    "attempts, few can be reached": (
        (20_000, 10, 30),
        {"groups": [(7, 0.6, 0.2), (3, 0.0, 0.4)]},
    ),
    "strata, two types": (
        (50_000, 8, 6),
        {"model": "strata", "groups": [(1, 0.3, 0.2), (1, 0.8, 0.8)]},
    ),
    "strata, ready response": ((30_000, 10, 8), {"model": "strata", "response": 0.8, "share": 0.2}),
}


def simulate(result, option, reps, rng):
    """The width of each survey's interval, and whether it held the truth."""
    population, found = result.populations["yes"], []
    for _ in range(reps):
        cells = rng.choice(
            population.mass.size, option.units, p=population.mass.ravel() / population.mass.sum()
        )
        rate, share = np.unravel_index(cells, population.mass.shape)
        units = population.rates[rate], population.shares[share]
        (fit,) = estimate_shares({"yes": draw(rng, MODELS[result.model], option.tries, *units)})
        found.append([fit.width, fit.lower <= population.share <= fit.upper])
    return np.array(found).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=1000)
    reps, rng = parser.parse_args().reps, np.random.default_rng(0)
    for title, (money, assumed) in CASES.items():
        result = survey(*money, **assumed)
        at, rows, means = result.options.index(result.best), [], {}
        for option in result.options[max(at - 2, 0) : at + 3]:
            widths, covered = simulate(result, option, reps, rng)
            means[option] = widths.mean()
            name = f"{option.tries}{' (picked)' * (option is result.best)}"
            simulated = f"{widths.mean():.4f} ± {widths.std() / reps**0.5:.4f}"
            rows.append([name, option.units, f"{option.width:.4f}", simulated, covered.mean()])
        print_table(title, ["Tries", "Units", "Forecast width", "Mean width", "Coverage"], rows)
        print(
            f"\nThe pick is {means[result.best] / min(means.values()) - 1:.1%} wider than the best."
        )


if __name__ == "__main__":
    main()
