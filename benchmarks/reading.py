"""Reading tables: a million rows in each format, and how pooled rows are told from studies.

python -m benchmarks.reading [speed | pooled] [--reps N]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import machine, print_table, timed
from benchmarks.inputs import results_file
from estimators import fit_bias
from scenarios.readers.results.sheet import read_sheet


def speed(rows: int = 1_000_000) -> None:
    """Time a checked table of results, beside pandas's bare read of the same file."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain = Path(results_file(folder, rows, 0))
        frame = pd.read_csv(plain)
        frame.to_csv(folder / "quoted", index=False, quoting=2)
        frame.to_parquet(folder / "parquet")
        frame.to_stata(folder / "stata", write_index=False)
        files = {
            "CSV": (plain, pd.read_csv),
            "CSV, with quoted text": (folder / "quoted", pd.read_csv),
            "Parquet": (folder / "parquet", pd.read_parquet),
            "Stata": (folder / "stata", pd.read_stata),
        }
        table = [
            [title, *(timed(partial(read, path), repeats=2).cpu for read in (read_sheet, peer))]
            for title, (path, peer) in files.items()
        ]
    print_table(f"{rows:,} results, in CPU seconds", ["Format", "studyfolio", "pandas"], table)


def pooled(reps: int) -> None:
    """Draw forest tables, with and without a last row that pools them and has no known label."""
    rng, table = np.random.default_rng(1), []
    for size, digits in ((3, 2), (6, 2), (15, 2), (6, 3)):
        lost, found = np.zeros(2, int), np.zeros(2)
        for _ in range(reps):
            se = np.maximum(rng.lognormal(-1.6, 0.5, size), 0.02)
            y = rng.normal(0.2, np.hypot(se, 0.1))
            names = [f"Author {1990 + i}" for i in range(size)]
            lost += [size - _studies(labels, y, se, digits) for labels in (names, [""] * size)]
            for model, spread in enumerate((0.0, float(fit_bias(y, se, method="reml").sd))):
                weights = 1 / (se**2 + spread**2)
                pool = np.append(y, np.average(y, weights=weights))
                pool_se = np.append(se, weights.sum() ** -0.5)
                found[model] += _studies([*names, "Synthesis"], pool, pool_se, digits) == size
        table.append([size, digits, *lost.tolist(), *(f"{share:.1%}" for share in found / reps)])
    header = ["Studies", "Decimals", "Lost, named", "Lost, unnamed", "Fixed found", "REML found"]
    print_table(f"Pooled rows in {reps:,} tables each", header, table)


def _studies(names: list[str], y: np.ndarray, se: np.ndarray, digits: int) -> int:
    cells = {"estimate": y, "se": se}
    rounded = {key: [f"{value:.{digits}f}" for value in values] for key, values in cells.items()}
    return len(read_sheet({"study": names, **rounded}, "experiments").studies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "pooled"])
    parser.add_argument("--reps", type=int, default=1000)
    arguments = parser.parse_args()
    print(machine())
    if arguments.part in (None, "speed"):
        speed()
    if arguments.part in (None, "pooled"):
        pooled(arguments.reps)


if __name__ == "__main__":
    main()
