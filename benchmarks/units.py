"""`effect`: its speed beside statsmodels, how matching scales, and its intervals' coverage.

python -m benchmarks.units [speed | matching | coverage] [--reps N]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import stdtrit

import planner
from benchmarks.harness import (
    data_folder,
    machine,
    print_table,
    timed,
    timed_command,
    timed_process,
)
from estimators.units import Settings, Units, unit_effect
from estimators.units.propensity import logistic

COVARIATES = ["primary2004", "yearofbirth", "hhsize", "sex"]
FORMULA = f"primary2006 ~ treat + {' + '.join(COVARIATES)}"
PEER_SCRIPT = f"""
import sys, pandas, statsmodels.formula.api as smf
voters = pandas.read_csv(sys.argv[1]).query("messages in ('Neighbors', 'Control')")
voters["treat"] = (voters.messages == "Neighbors") * 1
print(smf.ols("{FORMULA}", voters).fit(cov_type="HC2").bse["treat"])
"""


def speed(path: Path) -> None:
    import pandas as pd
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    voters = pd.read_csv(path).query("messages in ('Neighbors', 'Control')")
    voters["treat"] = (voters.messages == "Neighbors") * 1
    x = voters[COVARIATES].assign(sex=voters.sex == "male").to_numpy(float)
    y, treated = voters.primary2006.to_numpy(float), voters.treat.to_numpy(bool)
    units = Units(y, treated, x, tuple(COVARIATES))
    design = np.column_stack([np.ones(len(y)), treated, x])
    roles = {"outcome": "primary2006", "treatment": "treat", "covariates": COVARIATES}
    command = ["effect", path, "--outcome", "primary2006", "--treatment", "messages"]
    command += ["--treated", "Neighbors", "--covariates", ",".join(COVARIATES)]

    pairs = {
        "arrays": (
            timed(lambda: unit_effect(units, Settings("ols")).se, repeats=7),
            timed(lambda: sm.OLS(y, design).fit(cov_type="HC2").bse[1], repeats=7),
        ),
        "a pandas frame": (
            timed(lambda: planner.effect(voters, method="ols", **roles).se, repeats=7),
            timed(lambda: smf.ols(FORMULA, voters).fit(cov_type="HC2").bse["treat"], repeats=7),
        ),
    }
    for ours, theirs in pairs.values():
        np.testing.assert_allclose(ours.value, theirs.value, rtol=1e-6)
    pairs["the file, whole process"] = (
        timed_command(*command, "--method", "ols"),
        timed_process(sys.executable, "-c", PEER_SCRIPT, path),
    )
    print_table(
        f"Regression with HC2 errors on {len(y):,} voters, in CPU seconds",
        ["From", "studyfolio", "statsmodels", "Times faster"],
        [[name, a.cpu, b.cpu, b.cpu / a.cpu] for name, (a, b) in pairs.items()],
    )
    runs = {
        m: timed_command(*command, "--method", m, repeats=1) for m in ("lin", "aipw", "matching")
    }
    print_table(
        "Other methods on the voters, whole process",
        ["Method", "CPU s", "Peak MB"],
        [[method, run.cpu, run.peak_mb] for method, run in runs.items()],
    )


def matching() -> None:
    """Time matching, beside the same estimate with SciPy's k-d tree for every search."""
    from estimators.units import matching as module

    def seconds(size: int, terms: int) -> float:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(size, terms))
        treated = rng.random(size) < logistic(0.5 * x[:, 0])
        outcome = x.sum(axis=1) + treated + rng.normal(size=size)
        units = Units(outcome, treated, x, tuple(map(str, range(terms))))
        return timed(lambda: unit_effect(units, Settings("matching")), patience=1).cpu

    rows = []
    for size, terms in ((100_000, 3), (1_000_000, 3), (10_000, 10), (100_000, 10), (10_000, 20)):
        own = seconds(size, terms)
        with patch.object(module, "_FEW_DIMENSIONS", terms):
            plain = seconds(size, terms) if terms > 3 else own
        rows.append([size, terms, own, plain, plain / own])
    header = ["Units", "Covariates", "CPU s", "With SciPy's tree", "Times faster"]
    print_table("Matching on continuous covariates", header, rows)


# Each setting's size, and the methods whose assumptions it meets.
SETTINGS = {
    "linear": (500, ("lin", "ipw", "aipw", "matching")),
    "small": (100, ("lin", "ipw", "aipw", "matching")),
    "curved outcome": (500, ("ipw", "aipw", "matching")),
    "curved propensity": (500, ("lin", "aipw", "matching")),
    "discrete, binary outcome": (500, ("ipw", "aipw", "matching")),
    "skewed errors": (500, ("lin", "ipw", "aipw", "matching")),
    "30 clusters": (600, ("lin", "ipw", "aipw", "matching")),
}


def _draw(setting: str, size: int, rng: np.random.Generator) -> tuple[Units, np.ndarray]:
    """Confounded units, and the expected effect on each."""
    x = rng.normal(size=(size, 3))
    if setting.startswith("discrete"):
        x = np.clip(np.round(x), -1, 1)
    log_odds = -0.4 + 0.6 * x[:, 0] - 0.4 * x[:, 1]
    base = x[:, 0] - x[:, 1] + 0.5 * x[:, 2]
    effect = 1 + 0.3 * x[:, 0]
    noise = rng.normal(size=size) * (1 + 0.5 * (x[:, 0] > 0))
    clusters = None
    if setting == "curved outcome":
        base += np.abs(x[:, 0]) + np.sin(2 * x[:, 1])
    elif setting == "curved propensity":
        log_odds += np.abs(x[:, 0]) - 0.8
    elif setting == "skewed errors":
        noise = rng.exponential(size=size) - 1
    treated = rng.random(size) < logistic(log_odds)
    if setting == "30 clusters":
        clusters = rng.integers(30, size=size)
        treated = clusters % 3 == 0
        noise += 0.5 * rng.normal(size=30)[clusters]
    y = base + effect * treated + noise
    if setting.startswith("discrete"):
        y = (rng.random(size) < logistic(base + effect * treated)) * 1.0
        effect = logistic(base + effect) - logistic(base)
    return Units(y, treated, x, ("a", "b", "c"), clusters), effect


def _coverage_rows(reps: int) -> Iterator[list[object]]:
    for setting, (size, methods) in SETTINGS.items():
        rng = np.random.default_rng(1)
        population, effects = _draw(setting, 1_000_000, rng)
        samples = [_draw(setting, size, rng)[0] for _ in range(reps)]
        for estimand in ("ate", "att"):
            truth = effects[population.target(estimand)].mean()
            cells = dict.fromkeys(SETTINGS["linear"][1], "")
            for method in methods:
                fits = [unit_effect(units, Settings(method, estimand)) for units in samples]
                estimate, se, df = np.array([(f.estimate, f.se, f.df) for f in fits]).T
                covered = np.abs(estimate - truth) <= stdtrit(df, 0.975) * se
                cells[method] = (
                    f"{covered.mean():.1%} ({np.sqrt(np.mean(se**2)) / estimate.std():.2f})"
                )
            yield [setting, size, estimand, *cells.values()]


def coverage(reps: int) -> None:
    print_table(
        f"Coverage of 95% intervals (and stated over true SE), {reps:,} samples a row, "
        f"±{100 * np.sqrt(0.95 * 0.05 / reps):.1f} points",
        ["Setting", "Units", "Estimand", *SETTINGS["linear"][1]],
        _coverage_rows(reps),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "matching", "coverage"])
    parser.add_argument("--reps", type=int, default=4000)
    arguments = parser.parse_args()
    print(machine())
    if arguments.part in (None, "speed") and (folder := data_folder()):
        speed(folder / "social_pressure.csv.gz")
    if arguments.part in (None, "matching"):
        matching()
    if arguments.part in (None, "coverage"):
        coverage(arguments.reps)


if __name__ == "__main__":
    main()
