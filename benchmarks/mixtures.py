"""`npmle` beside R's mixsqp on normal means: time, likelihood and memory.

    python -m benchmarks.mixtures [--full]

Needs Rscript with the mixsqp package, on PATH or named by STUDYFOLIO_RSCRIPT. Both solvers get
the same matrix, run with their defaults, and are timed in CPU seconds without reading the data.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import machine, print_table, timed
from estimators import npmle

MIXSQP = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); m <- as.integer(a[3])
L <- matrix(readBin(a[1], "double", n * m), n, m, byrow = TRUE)
invisible(loadNamespace("mixsqp"))
times <- c()
while (length(times) < 3 && sum(times) < 2) {
  used <- system.time(fit <- mixsqp::mixsqp(L, control = list(verbose = FALSE)))
  times <- c(times, used[[1]] + used[[2]])
}
cat(sprintf("%.17g", c(min(times), sum(log(L %*% (fit$x / sum(fit$x)))))))
"""
MEANS = {
    "sparse": lambda rng, n: np.where(rng.random(n) < 0.8, 0.0, rng.normal(3, 1, n)),
    "heavy-tailed": lambda rng, n: 1.5 * rng.standard_t(4, n),
    "normal": lambda rng, n: rng.normal(0, 2, n),
}
SIZES = [(rows, points) for rows in (1_000, 10_000, 100_000) for points in (100, 300)]


def normal_means(shape, rows, points):
    rng = np.random.default_rng(rows + points)
    y = MEANS[shape](rng, rows) + rng.normal(size=rows)
    return np.exp(-0.5 * (y[:, None] - np.linspace(y.min(), y.max(), points)) ** 2)


def find_rscript():
    rscript = shutil.which(os.environ.get("STUDYFOLIO_RSCRIPT", "Rscript"))
    if rscript and not subprocess.run([rscript, "-e", "library(mixsqp)"], check=False).returncode:
        return rscript
    print("Skipping mixsqp: put an Rscript that has it on PATH, or in STUDYFOLIO_RSCRIPT.")
    return None


def mixsqp(rscript, likelihood):
    with tempfile.TemporaryDirectory() as folder:
        matrix, script = Path(folder, "matrix"), Path(folder, "fit.R")
        likelihood.tofile(matrix)
        script.write_text(MIXSQP)
        command = [rscript, script, matrix, *map(str, likelihood.shape)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    return map(float, done.stdout.split())


def extra_memory(likelihood):
    tracemalloc.start()
    npmle(likelihood)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / likelihood.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", action="store_true", help="every shape at every size")
    cases = [(shape, *size) for size in SIZES for shape in MEANS]
    if not parser.parse_args().full:
        # mixsqp takes minutes over all the largest; these two are the hardest for npmle.
        cases = [case for case in cases if case[1] < 100_000 or case[0] == "heavy-tailed"]
    rscript, table, ratios = find_rscript(), [], []
    for case in cases:
        likelihood = normal_means(*case)
        ours = timed(partial(npmle, likelihood), repeats=5, patience=1.0)
        row = [*case, ours.cpu, f"{ours.value.gap:.0e}", 1 + extra_memory(likelihood)]
        if rscript:
            seconds, log_likelihood = mixsqp(rscript, likelihood)
            ratios.append(seconds / ours.cpu)
            row += [seconds, ratios[-1], f"{ours.value.log_likelihood - log_likelihood:+.1e}"]
        table.append(row)
    header = ["Means", "Rows", "Grid", "npmle s", "Gap", "Memory / matrix"]
    if rscript:
        header += ["mixsqp s", "Times faster", "Log-likelihood gained"]
    print_table(f"Grid NPMLE ({machine()})", header, table)
    if ratios:
        print(f"\nTimes faster: least {min(ratios):.0f}, median {np.median(ratios):.0f}.")


if __name__ == "__main__":
    main()
