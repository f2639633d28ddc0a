"""Coverage of the non-response interval, and RMSE beside the naive estimate and an exact GMLE.

python -m benchmarks.nonresponse [--reps N] [--only WORD]
"""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks.harness import data_folder, print_table
from benchmarks.populations import ATTEMPTS, POISSON, POPULATIONS, STRATA, draw
from estimators.nonresponse.estimate import likeliest_share
from estimators.nonresponse.grid import flat_for
from estimators.nonresponse.models import Strata
from estimators.nonresponse.shares import estimate_shares
from planner import nonresponse


class Setting(NamedTuple):
    """With a `floor`, the table is truncated, and the rates are squeezed to lie above it."""

    model: Strata
    tries: int | tuple[int, int]
    units: int = 1000
    weighted: bool = False
    floor: float = 0.0


SETTINGS = {
    "strata of 2": Setting(STRATA, 2),
    "strata of 4": Setting(STRATA, 4),
    "strata of 4, weighted": Setting(STRATA, 4, weighted=True),
    "strata of 3, truncated": Setting(STRATA, 3, floor=0.1),
    "strata of 1 to 12": Setting(STRATA, (1, 13), 200),
    "Poisson": Setting(POISSON, 4, 500),
    "Poisson, weighted": Setting(POISSON, 4, 500, weighted=True),
    "Poisson, truncated": Setting(POISSON, 4, 500, floor=0.1),
    "3 attempts": Setting(ATTEMPTS, 3),
    "8 attempts": Setting(ATTEMPTS, 8),
    "8 attempts, weighted": Setting(ATTEMPTS, 8, weighted=True),
    "5 attempts, truncated": Setting(ATTEMPTS, 5, floor=0.1),
    "Bernoulli": Setting(ATTEMPTS, 1),
    "Bernoulli, weighted": Setting(ATTEMPTS, 1, weighted=True),
}


def simulate(setting, population, reps, rng):
    """Coverage, width, rejected fits, and the RMSE of the default, naive and exact estimates."""

    def units(n):
        rate, share = population(rng, n)
        # Weights follow the outcome, as they do when a design oversamples on purpose.
        weight = rng.lognormal(0, 0.5, n) * (0.3 + share) if setting.weighted else np.ones(n)
        return setting.floor + (1 - setting.floor) * rate, share, weight

    _, shares, weights = units(1_000_000)
    truth, found = np.average(shares, weights=weights), []
    for _ in range(reps):
        tries = setting.tries
        tries = rng.integers(*tries, setting.units) if isinstance(tries, tuple) else tries
        sample = draw(rng, setting.model, tries, *units(setting.units), setting.floor > 0)
        floor = setting.floor
        if setting.model is POISSON:
            floor = -np.expm1(-tries * floor)
        (share,) = estimate_shares({"yes": sample}, floor=floor)
        assert share.lower <= share.estimate <= share.upper
        exact = likeliest_share(sample, flat_for(sample, floor))
        errors = np.array([share.estimate, share.naive, exact]) - truth
        rejected = share.check.p_value < 0.01
        found.append([share.lower <= truth <= share.upper, share.width, rejected, *errors**2])
    means = np.mean(found, axis=0)
    return np.r_[means[:3], np.sqrt(means[3:])]


def cells(figures):
    return [f"{value:.3f}" for value in figures[:3]] + [f"{value:.4f}" for value in figures[3:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=500)
    parser.add_argument("--only", default="", help="the settings whose name holds this")
    options = parser.parse_args()
    names = [name for name in SETTINGS if options.only in name]
    table = np.array(
        [
            [
                simulate(SETTINGS[name], population, options.reps, np.random.default_rng(seed))
                for seed, population in enumerate(
                    POPULATIONS.values(), 10 * list(SETTINGS).index(name)
                )
            ]
            for name in names
        ]
    )
    header = ["Least coverage", "Coverage", "Width", "Fit rejected", "RMSE", "Naive", "Exact GMLE"]
    for title, labels, axis in (("Model", names, 1), ("Population", POPULATIONS, 0)):
        rows = zip(labels, table[..., 0].min(axis), table.mean(axis), strict=True)
        print_table(
            f"By {title.lower()}, from {options.reps} surveys for each model and population",
            [title, *header],
            [[label, f"{least:.3f}", *cells(means)] for label, least, means in rows],
        )
    default, naive, exact = cells(table.mean(axis=(0, 1)))[3:]
    print(f"\nMean RMSE: {default} by default, {naive} naive, {exact} for an exact GMLE.")
    if folder := data_folder():
        share = nonresponse(folder / "brandsma_strata.csv")["yes"]
        print(f"Brandsma's schools, truth 0.0652: {share.estimate:.4f}", end=" ")
        print(f"({share.lower:.4f} to {share.upper:.4f}).")


if __name__ == "__main__":
    main()
