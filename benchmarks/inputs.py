"""Random input files of any size, one writer for each kind that a command reads."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.catalogues import catalogue


def _table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return str(path)


def scenario_file(folder: Path, size: int, seed: int) -> str:
    scenario = catalogue(size, 3, seed)
    rows = ((s.name, s.kind, s.family, f"{s.se:.4g}", int(s.cost)) for s in scenario.studies)
    table = folder / f"candidates-{size}.csv"
    _table(table, ("name", "kind", "family", "se", "cost"), rows)
    lines = [f"budget = {scenario.budget}", f'studies = "{table.name}"']
    for name, family in scenario.families.items():
        lines += [f'[family."{name}"]', f"bias_sd = {family.bias_sd}"]
        lines.append(f"mismatch_sd = {family.mismatch_sd}")
    table.with_suffix(".toml").write_text("\n".join(lines))
    return str(table.with_suffix(".toml"))


def results_file(folder: Path, size: int, seed: int) -> str:
    rng = np.random.default_rng([size, seed])
    kind = rng.choice(["experiment", "observational", "calibration"], size, p=[0.04, 0.3, 0.66])
    se = rng.lognormal(-1.8, 0.5, size)
    bias = rng.normal(0.1, 0.15, size) * (kind != "experiment")
    estimate = 0.3 * (kind != "calibration") + bias + rng.normal(0, se)
    rows = zip(
        map("study {}".format, range(size)), kind, estimate.round(5), se.round(5), strict=True
    )
    return _table(folder / f"results-{size}.csv", ("name", "kind", "estimate", "se"), rows)


def units_file(folder: Path, size: int, seed: int) -> str:
    rng = np.random.default_rng([size, seed])
    x = rng.normal(size=(3, size))
    treated = rng.random(size) < 1 / (1 + np.exp(-0.5 * x[0]))
    outcome = 0.4 * treated + x.sum(axis=0) + rng.normal(size=size)
    rows = zip(outcome.round(4), treated.astype(int), *x.round(4), strict=True)
    return _table(folder / f"units-{size}.csv", ("y", "treated", "a", "b", "c"), rows)


def strata_file(folder: Path, size: int, seed: int) -> str:
    rng = np.random.default_rng([size, seed])
    rate, sampled = rng.beta(4, 2, size), rng.integers(2, 9, size)
    responded = rng.binomial(sampled, rate)
    rows = zip(sampled, responded, rng.binomial(responded, 0.6 - 0.4 * rate), strict=True)
    return _table(folder / f"strata-{size}.csv", ("sampled", "responded", "yes"), rows)
