"""How often the default 95% interval holds the truth: `python -m benchmarks.coverage`."""

import argparse
import csv
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.harness import data_folder, print_table
from estimators import BiasModel, Design, Kind, constants, estimate_effect, fit_bias, kernel
from estimators.arrays import Floats
from estimators.calibrated import calibrated_interval, combine, held_out_p_values
from estimators.forecast.sampling import draw_errors
from planner.report.numbers import percent

REQUIRED, REMEASURED = 0.935, 0.945
CORRELATIONS = (0.0, 0.5, 0.9)
EXPERIMENTS = (0, 1, 2, 5)
SIZES = (
    *((1, 3), (1, 5), (1, 10), (1, 1000), (3, 3), (10, 3), (10, 10)),
    *((100, 5), (100, 100), (1000, 3), (1000, 1000)),
)
SPREADS = (0.0, 0.5, 1.0, 3.0)
# Unequal SEs, pairs, families.
STRUCTURES = tuple(itertools.product((False, True), (False, True), (1, 2, 3)))

TINY_FAMILIES = (2, 3, 8)
TINY_SIZES = ((1, 2), (1, 3), (2, 2), (3, 3), (1, 10))
# Spread, the ratio of the greatest spread to the least, and whether the controls repeat.
TINY_STRUCTURES = ((30, 1, False), (10, 3, False), (10, 1, True), (30, 3, True))


class Setting(NamedTuple):
    """Studies drawn from the model. The analysis learns the correlation, unless it is `stated`."""

    experiments: int
    studies: int
    controls: int
    spread: float
    unequal_ses: bool = False
    pairs: bool = False
    families: int = 1
    correlation: float = 0.9
    stated: bool = False
    spread_ratio: float = 1.0
    repeats: bool = False

    def design(self, rng: np.random.Generator) -> Design:
        """SEs are 1, or log-normal about 1; then the experiments are as precise as all the rest."""
        size = self.studies + self.controls
        partner = np.full((self.families, size), -1)
        if self.pairs:
            pairs = (min(self.studies, self.controls) + 1) // 2
            first = size * np.arange(self.families)[:, None]
            partner[:, self.studies : self.studies + pairs] = first + np.arange(pairs)
        kinds = [Kind.OBSERVATIONAL] * self.studies + [Kind.CALIBRATION] * self.controls
        questions = [0] * self.studies + [(1 + k) * self.repeats for k in range(self.controls)]
        trials = np.full(self.experiments, -1)
        spreads = self.spread * np.geomspace(1.0, self.spread_ratio, max(self.families, 1))
        design = Design(
            kind=kinds * self.families + [Kind.EXPERIMENT] * self.experiments,
            se=rng.lognormal(0.0, 0.6 * self.unequal_ses, size * self.families + self.experiments),
            family=np.concatenate([np.repeat(np.arange(self.families), size), trials]),
            partner=np.concatenate([partner.ravel(), trials]),
            question=questions * self.families + [0] * self.experiments,
            families=[BiasModel(spread, bias_mean=0.5) for spread in spreads[: self.families]],
            bias_correlation=self.correlation,
            correlation_use="stated" if self.stated else "learnt",
        )
        if self.unequal_ses:
            rest = kernel.precision(design.take(np.flatnonzero(design.family >= 0)))
            design.se[design.family < 0] *= np.sqrt(self.experiments / rest)
        return design


class Measured(NamedTuple):
    """The default's coverage and median width over that at known spreads; plug-in's coverage."""

    coverage: float
    width: float
    plug_in: float


def results(design: Design, reps: int, rng: np.random.Generator) -> Floats:
    """Results at an effect of 0. Every method here moves with the effect."""
    return draw_errors(design, reps, rng)


def covered(lower: Floats, upper: Floats) -> float:
    return float(np.mean((lower <= 0) & (upper >= 0)))


def meta_analysis(y: Floats, se: Floats) -> tuple[float, float]:
    """Coverage and RMSE of a plain random-effects meta-analysis by REML."""
    fit = fit_bias(y, se)
    return float(np.mean(np.abs(fit.mean) <= 1.96 * fit.mean_se)), rmse(fit.mean)


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def main_grid(full: bool) -> Iterator[Setting]:
    cells = itertools.product(EXPERIMENTS, SPREADS, SIZES)
    for index, (experiments, spread, sizes) in enumerate(cells):
        for turn, correlation in enumerate(CORRELATIONS):
            rotated = STRUCTURES[(index + 5 * turn) % len(STRUCTURES)]
            for structure in STRUCTURES if full else [rotated]:
                yield Setting(experiments, *sizes, spread, *structure, correlation)


def tiny_grid(full: bool) -> Iterator[Setting]:
    """Several tiny families whose spread is far above their SEs, with no experiment."""
    cells = itertools.product(TINY_FAMILIES, TINY_SIZES, CORRELATIONS, (False, True))
    for index, (families, sizes, correlation, stated) in enumerate(cells):
        rotated = TINY_STRUCTURES[index // 2 % len(TINY_STRUCTURES)]
        for spread, ratio, repeats in TINY_STRUCTURES if full else {rotated, TINY_STRUCTURES[0]}:
            setting = Setting(0, *sizes, spread, families=families, correlation=correlation)
            yield setting._replace(stated=stated, spread_ratio=ratio, repeats=repeats)


def measure(setting: Setting, reps: int) -> Measured:
    rng = np.random.default_rng([round(10 * value) for value in setting])
    design = setting.design(rng)
    y = results(design, reps, rng)
    _, _, lower, upper = calibrated_interval(design, y)
    coverage = covered(lower, upper)
    # Among this many settings the lowest are partly unlucky, so they are measured afresh.
    if coverage < REMEASURED:
        again = (calibrated_interval(design, results(design, reps, rng)) for _ in range(5))
        coverage = float(np.mean([covered(fit.lower, fit.upper) for fit in again]))
    plug_in = estimate_effect(design, y[: reps // 8], method="plug-in", fit="ml")
    width = np.median(upper - lower) * np.sqrt(kernel.precision(design)) / (2 * 1.96)
    return Measured(coverage, float(width), covered(plug_in.lower, plug_in.upper))


def grid(title: str, settings: Iterator[Setting], reps: int) -> bool:
    found = {setting: measure(setting, reps) for setting in settings}
    slices: dict[str, list[Setting]] = {"all": list(found)}
    for position, name in enumerate(Setting._fields):
        if len(values := sorted({setting[position] for setting in found})) > 1:
            for value in values:
                label = f"{name.replace('_', ' ')} = {value}"
                slices[label] = [setting for setting in found if setting[position] == value]
    rows = []
    for label, part in slices.items():
        default, width, plug_in = np.array([found[setting] for setting in part]).T
        shares = default.min(), np.median(default), plug_in.min(), np.median(plug_in)
        rows.append([label, len(part), *(percent(s, 1) for s in shares), float(np.median(width))])
    print_table(
        f"{title} ({reps:,} replications a setting, or {5 * reps:,} fresh ones if that gave under "
        f"{percent(REMEASURED, 1)}; {reps // 8:,} for plug-in)",
        ["Settings", "Number", "Default, least", "median", "Plug-in, least", "median", "Width"],
        rows,
    )
    worst = sorted(found, key=found.__getitem__)[:8]
    print_table(
        "The settings of least coverage",
        [*Setting._fields, "Default"],
        [[*setting, percent(found[setting].coverage, 1)] for setting in worst],
    )
    return found[worst[0]].coverage >= REQUIRED


def sensitivity_to_constants(reps: int) -> None:
    """Coverage and width where each constant for small families matters, at nearby values."""
    settings = [
        Setting(0, 1, 2, 30, families=3, correlation=0.0, stated=True),
        Setting(0, 1, 10, 30, families=8, correlation=0.0, stated=True),
        Setting(0, 1, 3, 30, families=8),
        Setting(0, 1, 20, 10, families=40, spread_ratio=3),
    ]
    tried = {
        "WEIGHT_CORRECTION": (0.0, 0.7, 2.1),
        "SHRINKAGE_MARGIN": (0.0, 1.0),
        "TINY_DOUBT": ((0.3, 0.6), (0.7, 1.0), (10.0, 20.0)),
        "MANY_FAMILIES": (4, 1000),
    }
    rows = []
    for name, values in tried.items():
        for value in (getattr(constants, name), *values):
            with patch.object(combine, name, value):
                found = [measure(setting, reps) for setting in settings]
            rows.append([f"{name} = {value}", *(f"{f.coverage:.1%}, {f.width:.2f}" for f in found)])
    names = [f"{s.families} × {s.controls} controls, ρ = {s.correlation}" for s in settings]
    print_table("Coverage, and width over that at known spreads", ["Constant", *names], rows)


def differing_experiments(reps: int) -> None:
    rows = []
    for spread, experiments in itertools.product((0.0, 2.0, 5.0), (2, 3, 5)):
        rng = np.random.default_rng(experiments)
        design = Setting(experiments, 0, 0, 0.0, families=0).design(rng)
        y = results(design.replace(experiment_sd=spread), reps, rng)
        estimate, _, lower, upper = calibrated_interval(design, y)
        widths = (upper - lower) * np.sqrt(experiments) / (2 * 1.96)
        shares = covered(lower, upper), meta_analysis(y, design.se)[0]
        figures = float(np.median(widths)), float(widths.mean()), rmse(estimate)
        rows.append([f"{spread:g}", experiments, *(percent(s, 1) for s in shares), *figures])
    print_table(
        "Experiments that differ: coverage of their mean, and width over the fixed-effect width",
        ["Spread, in SEs", "Experiments", "Default", "REML", "Median width", "Mean width", "RMSE"],
        rows,
    )


def held_out(folder: Path) -> None:
    sets: dict[tuple[str, ...], list[tuple[float, float]]] = defaultdict(list)
    with (folder / "ohdsi_legend_t2dm_negative_controls.csv").open(newline="") as file:
        for *group, _, estimate, se in itertools.islice(csv.reader(file), 1, None):
            sets[tuple(group)].append((float(estimate), float(se)))
    rng = np.random.default_rng(0)
    hits: dict[str, list[tuple[Floats, Floats]]] = defaultdict(list)
    for (*_, analysis), controls in sets.items():
        y, se = np.array(controls).T
        others = np.where(np.eye(len(y)), np.inf, se)
        everyone = held_out_p_values(y, se) >= 0.05, _plug_in_holds(y, se, y, others)
        six = rng.permuted(np.tile(np.arange(len(y)), (200, 1)), axis=1)[:, :6]
        y, se = y[six], se[six]
        default = held_out_p_values(y, se)[:, 0] >= 0.05
        five = default, _plug_in_holds(y[:, 0], se[:, 0], y[:, 1:], se[:, 1:])
        for label in ("all sets", analysis):
            hits[f"{label}, by all others"].append(everyone)
            hits[f"{label}, by 5 others"].append(five)
    rows = []
    for label, found in sorted(hits.items()):
        least = min(default.mean() for default, _ in found)
        shares = *np.hstack(found).mean(axis=1), least
        rows.append([label, len(found), *(percent(share, 1) for share in shares)])
    print_table(
        "LEGEND-T2DM: a held-out negative control, calibrated by others of its set",
        ["Controls", "Sets", "Default", "Plug-in", "Default, worst set"],
        rows,
    )


def _plug_in_holds(y: Floats, se: Floats, other_y: Floats, other_se: Floats) -> Floats:
    fit = fit_bias(other_y, other_se, "ml")
    return np.abs(y - fit.mean) <= 1.96 * np.hypot(se, fit.sd)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--full", action="store_true", help="every structure in every cell")
    parser.add_argument("--constants", action="store_true", help="vary the constants instead")
    options = parser.parse_args()
    if options.constants:
        sensitivity_to_constants(options.reps)
        return
    holds = grid("Coverage under the model", main_grid(options.full), options.reps)
    holds &= grid("Tiny families of large spread", tiny_grid(options.full), options.reps)
    differing_experiments(10 * options.reps)
    if folder := data_folder():
        held_out(folder)
    if not holds:
        sys.exit(f"A setting of the grid covers less than {percent(REQUIRED, 1)}.")


if __name__ == "__main__":
    main()
