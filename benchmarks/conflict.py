"""What a bias that the controls miss does to the answer: `python -m benchmarks.conflict`."""

import argparse
import sys

import numpy as np

from benchmarks.coverage import REQUIRED, covered, rmse
from benchmarks.harness import print_table
from estimators import BiasModel, Design, Kind, kernel
from estimators.calibrated import calibrate, calibrated_interval
from estimators.constants import CONFLICT_LEVEL
from estimators.forecast.sampling import draw_errors
from planner.report.numbers import percent

# Missed biases, in SEs of the pooled experiments.
MISSED = (0, 1, 2, 3, 4, 5, 6, 9, 12)
MOST_FALSE_CONFLICTS = 0.03
# Experiments, families, and each family's studies and controls.
SHAPES = ((1, 1, 1, 10), (1, 1, 9, 50), (2, 1, 1, 20), (3, 1, 3, 20), (1, 3, 1, 20))
STUDIES = "Experiments, families × (studies + controls)"


def design_of(experiments: int, families: int, studies: int, controls: int) -> Design:
    """The experiments together have an SE of 1. Every other SE, and the spread of bias, is 0.25."""
    kinds = [Kind.OBSERVATIONAL] * studies + [Kind.CALIBRATION] * controls
    return Design(
        kind=[Kind.EXPERIMENT] * experiments + kinds * families,
        se=[experiments**0.5] * experiments + [0.25] * len(kinds) * families,
        family=np.r_[np.full(experiments, -1), np.arange(families).repeat(len(kinds))],
        families=[BiasModel(bias_sd=0.25)] * families,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=8000)
    reps = parser.parse_args().reps
    coverage, false_conflicts, costs = [], [], []
    holds = True
    for shape in SHAPES:
        design = design_of(*shape)
        errors = draw_errors(design, reps, np.random.default_rng(shape))
        name = "{}, {} × ({} + {})".format(*shape)
        shares = []
        for missed in MISSED:
            fit = calibrate(design, errors + missed * (design.kind == Kind.OBSERVATIONAL))
            both = (fit.conflict_p < CONFLICT_LEVEL) & (fit.lower > 0)
            shares.append((covered(fit.lower, fit.upper), float(both.mean())))
            holds &= both.mean() <= MOST_FALSE_CONFLICTS and (
                missed < 6 or shares[-1][0] >= REQUIRED
            )
        coverage.append([name, *(percent(share, 1) for share, _ in shares)])
        false_conflicts.append([name, *(percent(share, 1) for _, share in shares)])

        effect = 2.8 / np.sqrt(kernel.precision(design))
        fits = [calibrated_interval(design, errors, guard_conflict=on) for on in (True, False)]
        powers = (percent(float(np.mean(fit.lower + effect > 0)), 1) for fit in fits)
        costs.append([name, *powers, rmse(fits[0].estimate) / rmse(fits[1].estimate)])

    header = [STUDIES, *map(str, MISSED)]
    print_table(f"Coverage, by missed bias ({reps:,} replications)", header, coverage)
    print_table(
        "A reported conflict, and a false effect on the side of the bias", header, false_conflicts
    )
    header = [STUDIES, "Power", "Power without the guard", "RMSE over that without it"]
    print_table("What the guard costs when nothing is missed", header, costs)
    if not holds:
        sys.exit("A figure is short of its target.")


if __name__ == "__main__":
    main()
