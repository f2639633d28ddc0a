"""Real controls, each held out and answered as an effect: `python -m benchmarks.networks`."""

import argparse
import csv
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import data_folder, print_table
from estimators import BiasModel, Design, Kind, estimate_effect, fit_bias
from estimators.arrays import Floats
from estimators.calibrated import calibrated_interval, fit_network
from planner.report.numbers import percent

Z = 1.959964
# A control is held out if this many databases ran it.
LEAST_DATABASES = 3
FEW_CONTROLS = 10
REQUIRED_ALL, REQUIRED_EACH, REQUIRED_FEW, REQUIRED_SCORE = 0.94, 0.925, 0.93, 0.95

Limits = tuple[Floats, Floats]


class ControlGrid(NamedTuple):
    """One design run in several databases: arrays of shape (databases, questions).

    An infinite SE marks a control that a database did not run.
    """

    name: str
    y: Floats
    se: Floats

    def design(self, **options: object) -> Design:
        """A study of the effect in each database, and then every control, database by database."""
        databases, questions = self.y.shape
        return Design(
            kind=[Kind.OBSERVATIONAL] * databases + [Kind.CALIBRATION] * self.y.size,
            se=np.concatenate([np.full(databases, np.inf), self.se.ravel()]),
            family=np.concatenate([np.arange(databases), np.arange(databases).repeat(questions)]),
            question=np.concatenate(
                [np.zeros(databases), np.tile(np.arange(questions), databases) + 1]
            ),
            families=[BiasModel()] * databases,
            **options,
        )


class HeldOut(NamedTuple):
    """Data sets, each of one question and its controls: (data sets, databases, 1 + controls)."""

    y: Floats
    se: Floats

    @classmethod
    def of(cls, grid: ControlGrid, controls: int | None, rng: np.random.Generator) -> "HeldOut":
        """Hold out each question, and keep all the others or a random few."""
        asked = np.flatnonzero(np.isfinite(grid.se).sum(axis=0) >= LEAST_DATABASES)
        if controls is None:
            columns = [np.r_[q, np.delete(np.arange(grid.y.shape[1]), q)] for q in asked]
        else:
            columns = [np.r_[q, rng.choice(asked[asked != q], controls, False)] for q in asked]
        return cls(grid.y[:, columns].swapaxes(0, 1), grid.se[:, columns].swapaxes(0, 1))

    def default(self, **options: object) -> Limits:
        design = ControlGrid("", self.y[0, :, 1:], self.se[0, :, 1:]).design(**options)
        y, se = (np.hstack([part[..., 0], part[..., 1:].reshape(len(part), -1)]) for part in self)
        return calibrated_interval(design, y, se=se)[2:]

    def pool_first(self) -> Limits:
        """Pool each question by DerSimonian-Laird, and then calibrate by the pooled controls."""
        pooled = fit_bias(self.y.swapaxes(1, 2), self.se.swapaxes(1, 2), "dl")
        null = fit_bias(pooled.mean[:, 1:], pooled.mean_se[:, 1:], "reml")
        estimate = pooled.mean[:, 0] - null.mean
        reach = Z * np.hypot(pooled.mean_se[:, 0], null.sd)
        return estimate - reach, estimate + reach


def read_grids(folder: Path) -> dict[str, list[ControlGrid]]:
    """The networks of each set."""
    cells: dict[tuple[str, str], list[tuple[str, ...]]] = defaultdict(list)
    with (folder / "ohdsi_legend_t2dm_negative_controls.csv").open(newline="") as file:
        for database, target, comparator, analysis, *result in list(csv.reader(file))[1:]:
            cells[f"LEGEND-T2DM, {analysis}", f"{target} v {comparator}"].append(
                (database, *result)
            )
    with (folder / "ohdsi_sccs_benchmark_controls.csv").open(newline="") as file:
        cells["SCCS benchmark", "all"] = [tuple(row) for row in csv.reader(file)][1:]
    sets = defaultdict(list)
    for (label, name), rows in sorted(cells.items()):
        database, question, y, se = np.array(rows).T
        where = tuple(np.unique(names, return_inverse=True)[1] for names in (database, question))
        shape = np.max(where, axis=1) + 1
        grid = ControlGrid(name, np.zeros(shape), np.full(shape, np.inf))
        grid.y[where], grid.se[where] = y.astype(float), se.astype(float)
        sets[label].append(grid)
    return sets


def covered(limits: Floats) -> float:
    return float(np.mean((limits[0] <= 0) & (limits[1] >= 0)))


def score(limits: Floats) -> float:
    """The mean interval score of 95% intervals: width, plus 40 times the distance of a miss."""
    lower, upper = limits
    return float(np.mean(upper - lower + 40 * (np.maximum(lower, 0) + np.maximum(-upper, 0))))


def hold_out(sets: dict[str, list[ControlGrid]], controls: int | None, draws: int) -> bool:
    rng = np.random.default_rng(0)
    found: dict[str, Floats] = {}
    for label, grids in sets.items():
        cases = [HeldOut.of(grid, controls, rng) for grid in grids for _ in range(draws)]
        independent = {"bias_correlation": 0.0, "correlation_use": "fixed"}
        found[label] = np.concatenate(
            [[case.default(), case.pool_first(), case.default(**independent)] for case in cases],
            axis=-1,
        )
    found["All"] = np.concatenate(list(found.values()), axis=-1)

    rows, holds = [], True
    for label, (default, first, independent) in found.items():
        shares = covered(default), covered(first), covered(independent)
        relative = score(default) / score(first)
        width = float(np.median(np.diff(default, axis=0) / np.diff(first, axis=0)))
        size = default.shape[1] // draws
        rows.append([label, size, *(percent(share, 1) for share in shares), relative, width])
        if controls is None:
            holds &= shares[0] >= REQUIRED_EACH and relative <= REQUIRED_SCORE
    print_table(
        f"Coverage of the 95% interval, calibrated by {controls or 'all the'} other controls; "
        "score and median width are the default's over those of pooling first",
        ["Networks", "Questions", "Default", "Pool first", "Independence", "Score", "Width"],
        rows,
    )
    return holds and covered(found["All"][0]) >= (REQUIRED_FEW if controls else REQUIRED_ALL)


def correlations(sets: dict[str, list[ControlGrid]]) -> Iterator[list[object]]:
    for label, grids in sets.items():
        for grid in grids:
            fit = fit_network(grid.design(), np.r_[np.zeros(len(grid.y)), grid.y.ravel()])
            spread = float(np.nanmedian(fit.bias_sd[:, 0]))
            yield [
                f"{label}: {grid.name}",
                fit.repeats,
                *fit.correlation.tolist(),
                spread,
                fit.widening,
            ]


def emulations(folder: Path) -> bool:
    """Predict each trial of RCT-DUPLICATE from its emulation, calibrated by the other pairs."""
    with (folder / "rct_duplicate.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    y, lower, upper = np.log([[float(row[k]) for row in rows] for k in ("hr", "lower", "upper")])
    se = (upper - lower) / (2 * Z)
    kind = np.array([row["kind"] for row in rows])
    label = np.unique([row["question"] for row in rows], return_inverse=True)[1] + 1
    results = []
    for held in range(1, label.max() + 1):
        [trial] = np.flatnonzero((label == held) & (kind == "experiment"))
        [study] = np.flatnonzero((label == held) & (kind != "experiment"))
        design = Design(
            kind, se, families=[BiasModel()], question=np.where(label == held, 0, label)
        )
        fit = estimate_effect(design, y, se=np.where(np.arange(len(y)) == trial, np.inf, se))
        # The trial's own noise is part of what must be predicted.
        reach = np.hypot((fit.upper - fit.lower) / 2, Z * se[trial])
        plain = Z * np.hypot(se[study], se[trial])
        results.append(
            [
                [abs(fit.estimate - y[trial]) <= reach, fit.upper - fit.lower, 2 * reach],
                [abs(y[study] - y[trial]) <= plain, 2 * Z * se[study], 2 * plain],
            ]
        )
    hits, medians = np.sum(results, axis=0)[:, 0].astype(int), np.median(results, axis=0)[:, 1:]
    print_table(
        f"RCT-DUPLICATE: {len(results)} trials, each from its emulation; median log widths",
        ["Emulation", "Trials predicted", "Interval", "Prediction"],
        [
            [name, int(hits[index]), *medians[index].tolist()]
            for index, name in enumerate(("Calibrated by the other pairs", "As published"))
        ],
    )
    return bool(hits[0] >= 27 and medians[0, 1] < 0.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=3, help="sets of few controls a question")
    options = parser.parse_args()
    if not (folder := data_folder()):
        return
    sets = read_grids(folder)
    header = ["Network", "Repeats", "Correlation", "2.5%", "97.5%", "Median spread", "Widening"]
    print_table("What each network's controls say", header, correlations(sets))
    holds = [
        hold_out(sets, None, 1),
        hold_out(sets, FEW_CONTROLS, options.draws),
        emulations(folder),
    ]
    if not all(holds):
        sys.exit("A figure is short of its target.")


if __name__ == "__main__":
    main()
