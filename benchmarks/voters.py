"""The calibration paper's semi-synthetic study (its section 5), on a voter-turnout experiment.

These are not the paper's data, which are on water use. They are Gerber, Green and Larimer's (2008)
Neighbors mailing against no mailing, confounded through turnout in 2004.

python -m benchmarks.voters [--splits N] [--strength BETA]
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.harness import data_folder, print_table
from estimators import estimate_effect
from estimators.arrays import Floats
from estimators.units import split_experiment
from planner.report.numbers import interval, number
from scenarios.readers.units import Roles, read_units

METHODS = {
    "calibrated (default)": {},
    "plug-in, moment fit": {"method": "plug-in", "fit": "moments"},
    "illusion": {"method": "illusion"},
    "the small experiment": {"method": "experiments"},
}
Z = ndtri(0.975)


def read_voters(path: Path) -> tuple[Floats, Floats, Floats]:
    roles = Roles("primary2006", "messages", covariates=("primary2004",))
    table = read_units(path, roles, "Neighbors", "Control", adjusted=True)
    units = table.units(table.outcome, table.groups[0][1])
    return units.outcome, units.treated * 1.0, units.covariates[:, 0]


def table_one(fits: dict[str, Floats], effect: float, effect_se: float) -> None:
    """Each row of a fit is its estimate, SE and limits; each answer is taken as normal."""
    limits = effect - Z * effect_se, effect + Z * effect_se
    first = {name: fit[:, 0] for name, fit in fits.items()}
    first["the whole experiment"] = np.array([effect, effect_se, *limits])
    risk = {name: (row[0] - effect) ** 2 + row[1] ** 2 for name, row in first.items()}
    print_table(
        "The paper's Table 1, for the first split",
        ["Method", "Estimate", "95% interval", "P(in the whole's interval)", "Relative precision"],
        [
            [
                name,
                float(estimate),
                interval(lower, upper),
                f"{np.diff(ndtr((np.array(limits) - estimate) / se))[0]:.3f}",
                float(risk["the small experiment"] / risk[name]),
            ]
            for name, (estimate, se, lower, upper) in first.items()
        ],
    )


def over_splits(fits: dict[str, Floats], effect: float) -> None:
    rows = []
    for name, (estimate, _, lower, upper) in fits.items():
        error, root = estimate - effect, np.sqrt(len(estimate))
        rmse, covered = np.sqrt(np.mean(error**2)), (lower <= effect) & (effect <= upper)
        rows.append(
            [
                name,
                f"{number(rmse)} ± {number(np.std(error**2) / (2 * rmse * root), 1)}",
                f"{number(error.mean(), 2)} ± {number(error.std() / root, 1)}",
                f"{covered.mean():.1%} ± {100 * covered.std() / root:.1f}",
                float(np.median(upper - lower)),
            ]
        )
    print_table(
        f"Against the whole experiment's {number(effect)}, over {len(estimate):,} splits",
        ["Method", "RMSE", "Bias", "Coverage", "Median width"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--strength", type=float, default=0.5)
    arguments = parser.parse_args()
    if not (folder := data_folder()):
        return
    voters = read_voters(folder / "social_pressure.csv.gz")
    print(f"{len(voters[0]):,} voters. These are not the paper's data.")
    splits = [
        split_experiment(*voters, strength=arguments.strength, rng=seed)
        for seed in range(arguments.splits)
    ]
    y, se = np.array([s.y for s in splits]), np.array([s.design.se for s in splits])
    fits = {}
    for name, options in METHODS.items():
        fit = estimate_effect(splits[0].design, y, se=se, **options)
        fits[name] = np.array([fit.estimate, fit.se, fit.lower, fit.upper])
    effect = splits[0].effect
    table_one(fits, effect, splits[0].effect_se)
    over_splits(fits, effect)
    observational, controls = np.split(y[:, 1:], 2, axis=1)
    print(
        f"\nMean bias of the observational studies {number(observational.mean() - effect)}; "
        f"mean of the controls {number(controls.mean())}."
    )


if __name__ == "__main__":
    main()
