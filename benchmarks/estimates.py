"""`estimate` as a whole process on its largest inputs: 200 families, and 20,000 groups."""

import argparse
import csv
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.harness import machine, print_table, timed_command


def _written(path: Path, columns: dict[str, Iterable[object]]) -> str:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return str(path)


def network_file(folder: Path, families: int, rng: np.random.Generator) -> str:
    """Write a cohort and the same 50 controls in each family, at a correlation of 0.9."""
    shape = (families, 51)
    shared = np.sqrt(0.9) * rng.normal(size=51) + np.sqrt(0.1) * rng.normal(size=shape)
    se = rng.uniform(0.08, 0.3, shape)
    estimate = rng.normal(rng.uniform(0.08, 0.2, (families, 1)) * shared, se)
    estimate[:, 0] += 0.4
    columns: dict[str, Iterable[object]] = {
        "family": np.arange(families).repeat(51),
        "kind": (["observational"] + ["calibration"] * 50) * families,
        "question": ["", *map(str, range(50))] * families,
        "estimate": estimate.ravel().round(4),
        "se": se.ravel().round(4),
    }
    return _written(folder / f"network-{families}.csv", columns)


def groups_file(folder: Path, groups: int, rng: np.random.Generator) -> str:
    """Write an experiment, 4 cohorts and 45 controls in each group."""
    kind = np.tile(["experiment"] + ["observational"] * 4 + ["calibration"] * 45, groups)
    se = rng.uniform(0.05, 0.2, len(kind))
    bias = rng.normal(0.1, 0.1, len(kind)) * (kind != "experiment")
    columns: dict[str, Iterable[object]] = {
        "group": np.arange(groups).repeat(50),
        "name": [f"study {index}" for index in range(50)] * groups,
        "kind": kind,
        "estimate": rng.normal(0.2 * (kind != "calibration") + bias, se).round(4),
        "se": se.round(4),
    }
    return _written(folder / f"groups-{groups}.csv", columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random inputs")
    rng = np.random.default_rng(parser.parse_args().seed)
    print(machine())
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs = {f"{size} families": [network_file(folder, size, rng)] for size in (20, 200)}
        for size in (2_000, 20_000):
            jobs[f"{size:,} groups"] = [groups_file(folder, size, rng), "--by", "group"]
        for label, arguments in jobs.items():
            screen = timed_command("estimate", *arguments, repeats=1)
            whole = timed_command("estimate", *arguments, "--json", repeats=1)
            rows.append([label, screen.wall, whole.wall, whole.peak_mb])
    print_table("`estimate`", ["Input", "First screen, s", "JSON, s", "Its peak MB"], rows)


if __name__ == "__main__":
    main()
