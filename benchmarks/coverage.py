"""How often the default 95% interval holds the truth: `python -m benchmarks.coverage`."""

import argparse
import csv
import itertools
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import data_folder, print_table
from estimators import BiasModel, Design, Kind, estimate_effect, fit_bias, kernel
from estimators.arrays import Floats
from estimators.calibrated import calibrated_interval, held_out_p_values
from estimators.forecast.sampling import own_errors, shared_errors
from planner.report.numbers import percent

REQUIRED, REMEASURED = 0.935, 0.945
EXPERIMENTS = (0, 1, 2, 5)
SIZES = (
    *((1, 3), (1, 5), (1, 10), (1, 1000), (3, 3), (10, 3), (10, 10)),
    *((100, 5), (100, 100), (1000, 3), (1000, 1000)),
)
SPREADS = (0.0, 0.5, 1.0, 3.0)
# Unequal SEs, pairs, families.
STRUCTURES = tuple(itertools.product((False, True), (False, True), (1, 2, 3)))


class Setting(NamedTuple):
    experiments: int
    studies: int
    controls: int
    spread: float
    unequal_ses: bool = False
    pairs: bool = False
    families: int = 1

    def design(self, rng: np.random.Generator) -> Design:
        """SEs are 1, or log-normal about 1; then the experiments are as precise as all the rest."""
        size = self.studies + self.controls
        partner = np.full((self.families, size), -1)
        if self.pairs:
            pairs = (min(self.studies, self.controls) + 1) // 2
            first = size * np.arange(self.families)[:, None]
            partner[:, self.studies : self.studies + pairs] = first + np.arange(pairs)
        kinds = [Kind.OBSERVATIONAL] * self.studies + [Kind.CALIBRATION] * self.controls
        kind = np.array(kinds * self.families + [Kind.EXPERIMENT] * self.experiments)
        trials = np.full(self.experiments, -1)
        design = Design(
            kind,
            np.exp(rng.normal(0.0, 0.6 * self.unequal_ses, len(kind))),
            np.concatenate([np.repeat(np.arange(self.families), size), trials]),
            np.concatenate([partner.ravel(), trials]),
            np.ones(len(kind)),
            (BiasModel(self.spread, bias_mean=0.5),) * self.families,
        )
        if self.unequal_ses:
            rest = kernel.precision(design.take(np.flatnonzero(design.family >= 0)))
            design.se[design.family < 0] *= np.sqrt(self.experiments / rest)
        return design


def results(design: Design, reps: int, rng: np.random.Generator) -> Floats:
    """Results at an effect of 0. Every method here moves with the effect."""
    return shared_errors(design, reps, rng) + own_errors(design, reps, rng)


def covered(lower: Floats, upper: Floats) -> float:
    return float(np.mean((lower <= 0) & (upper >= 0)))


def default_coverage(design: Design, y: Floats) -> float:
    return covered(*calibrated_interval(design, y)[2:])


def plug_in_coverage(design: Design, y: Floats) -> float:
    fit = estimate_effect(design, y, method="plug-in", fit="ml")
    return covered(fit.lower, fit.upper)


def meta_analysis(y: Floats, se: Floats) -> tuple[float, float]:
    """Coverage and RMSE of a plain random-effects meta-analysis by REML."""
    fit = fit_bias(y, se)
    return float(np.mean(np.abs(fit.mean) <= 1.96 * fit.mean_se)), rmse(fit.mean)


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def grid(reps: int, full: bool) -> bool:
    coverage = {}
    cells = itertools.product(EXPERIMENTS, SPREADS, SIZES)
    for index, (experiments, spread, sizes) in enumerate(cells):
        for structure in STRUCTURES if full else [STRUCTURES[index % len(STRUCTURES)]]:
            setting = Setting(experiments, *sizes, spread, *structure)
            rng = np.random.default_rng([index, STRUCTURES.index(structure)])
            design = setting.design(rng)
            y = results(design, reps, rng)
            default = default_coverage(design, y)
            # Among this many settings the lowest are partly unlucky, so they are measured afresh.
            if default < REMEASURED:
                again = [default_coverage(design, results(design, reps, rng)) for _ in range(5)]
                default = float(np.mean(again))
            coverage[setting] = default, plug_in_coverage(design, y[: reps // 8])

    slices: dict[str, list[Setting]] = {"all": list(coverage)}
    for position, name in enumerate(Setting._fields):
        for value in sorted({setting[position] for setting in coverage}):
            label = f"{name.replace('_', ' ')} = {value}"
            slices[label] = [setting for setting in coverage if setting[position] == value]
    rows = []
    for label, settings in slices.items():
        default, plug_in = np.array([coverage[setting] for setting in settings]).T
        figures = default.min(), np.median(default), plug_in.min(), np.median(plug_in)
        rows.append([label, len(settings), *(percent(figure, 1) for figure in figures)])
    print_table(
        f"Coverage under the model ({reps:,} replications a setting, or {5 * reps:,} fresh ones "
        f"if that gave under {percent(REMEASURED, 1)}; {reps // 8:,} for plug-in)",
        ["Settings", "Number", "Default, least", "median", "Plug-in, least", "median"],
        rows,
    )
    worst = sorted(coverage, key=coverage.__getitem__)[:5]
    print_table(
        "The five settings of least coverage",
        [*Setting._fields, "Default", "Plug-in"],
        [[*setting, *(percent(share, 1) for share in coverage[setting])] for setting in worst],
    )
    return coverage[worst[0]][0] >= REQUIRED


def differing_experiments(reps: int) -> None:
    rows = []
    for spread, experiments in itertools.product((0.0, 2.0, 5.0), (2, 3, 5)):
        rng = np.random.default_rng(experiments)
        design = Setting(experiments, 0, 0, 0.0, families=0).design(rng)
        y = results(replace(design, experiment_sd=spread), reps, rng)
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


def mismatch(reps: int) -> None:
    rows = []
    rng = np.random.default_rng(0)
    design = Setting(1, 50, 50, 1.0).design(rng)
    agreeing, effects = results(design, reps, rng), design.kind != Kind.CALIBRATION
    for shift in (0, 0.5, 1, 2, 3, 6, 12):
        y = agreeing + shift * (design.kind == Kind.OBSERVATIONAL)
        row: list[object] = [f"{shift:g}"]
        for guard in (True, False):
            estimate, _, lower, upper = calibrated_interval(design, y, guard_conflict=guard)
            row += [percent(covered(lower, upper), 1), rmse(estimate)]
        share, error = meta_analysis(y[:, effects], design.se[effects])
        rows.append([*row, percent(share, 1), error])
    print_table(
        "A bias that the controls miss: 1 experiment, 50 studies, 50 controls, SEs and spread 1",
        ["Shift", "Default", "RMSE", "No guard", "RMSE", "REML, no controls", "RMSE"],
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
    parser.add_argument("--reps", type=int, default=4000)
    parser.add_argument("--full", action="store_true", help="every structure in every cell")
    options = parser.parse_args()
    holds = grid(options.reps, options.full)
    differing_experiments(10 * options.reps)
    mismatch(options.reps)
    if folder := data_folder():
        held_out(folder)
    if not holds:
        sys.exit(f"A setting of the grid covers less than {percent(REQUIRED, 1)}.")


if __name__ == "__main__":
    main()
