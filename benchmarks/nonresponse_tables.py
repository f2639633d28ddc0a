"""Tables 1 and 2 of the non-response paper, which takes them from Greenshtein and Ritov (2022).

python -m benchmarks.nonresponse_tables [--reps N]
"""

import argparse

import numpy as np

from benchmarks.harness import print_table
from benchmarks.populations import STRATA, draw, two_ranges, two_types
from estimators.nonresponse.estimate import em_share, fit_population

# The setting, the population, the sample in a stratum, and the printed naive and GMLE means.
TABLES = {
    "Table 1": [
        ("δ = 0.3", two_types(0.3), 4, 0.559, 0.502),
        ("δ = 0.2", two_types(0.2), 4, 0.522, 0.504),
        ("δ = 0.1", two_types(0.1), 4, 0.504, 0.501),
    ],
    "Table 2": [
        ("κ = 1", two_ranges, 1, 0.544, 0.530),
        ("κ = 2", two_ranges, 2, 0.528, 0.502),
        ("κ = 3", two_ranges, 3, 0.522, 0.498),
        ("κ = 4", two_ranges, 4, 0.517, 0.499),
        ("κ = 5", two_ranges, 5, 0.512, 0.501),
    ],
}


def exact_naive(delta, sampled=4):
    """The limit of the naive estimate in Table 1: each type counts by its chance of a response."""
    types = np.array([0.5 - delta, 0.5 + delta])
    return np.average(types, weights=1 - (1 - types) ** sampled)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=300)
    reps, rng, worst = parser.parse_args().reps, np.random.default_rng(0), 0.0
    for title, settings in TABLES.items():
        rows = []
        for name, population, sampled, naive, gmle in settings:
            samples = (draw(rng, STRATA, sampled, *population(rng, 1000)) for _ in range(reps))
            found = np.array(
                [[s.naive, em_share(s, 0), fit_population(s, 0).share] for s in samples]
            )
            ours = [f"{column.mean():.3f} ({column.std():.3f})" for column in found.T]
            rows.append([name, naive, ours[0], gmle, *ours[1:]])
            worst = max(worst, abs(found[:, 1].mean() - gmle))
        header = ["", "Naive, printed", "Naive", "GMLE, printed", "GMLE by EM", "Default"]
        print_table(f"{title}: mean (SD) of {reps} surveys; the truth is 0.5", header, rows)
    print(f"\nThe GMLE means are within {worst:.4f} of the printed ones.")
    exact = ", ".join(f"{exact_naive(delta):.3f}" for delta in (0.3, 0.2, 0.1))
    print(f"Table 1's printed naive column does not fit its design, for which it is {exact}.")


if __name__ == "__main__":
    main()
