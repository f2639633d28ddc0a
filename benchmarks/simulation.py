"""Whether plans deliver what they predict, and how fast: `python -m benchmarks.simulation`."""

import sys
from functools import partial

import numpy as np
import pymare
from pymare.estimators import VarianceBasedLikelihoodEstimator

import planner
import scenarios
from benchmarks.coverage import REQUIRED, Setting, results
from benchmarks.harness import machine, print_table, timed
from estimators.calibrated import calibrate
from estimators.forecast import expected_widths, power_curve
from planner.analysis.simulate.replications import DEFAULT, UNGUARDED
from planner.report.numbers import percent
from scenarios.examples import EXAMPLES

REPS = 10_000
PEER_FITS = 300
# The spread, and rows of (kind, SE, copies): plans whose real interval is ever wider than nominal.
HARD_PLANS = (
    (0.15, ("observational", 0.08, 27), ("calibration", 0.1, 65)),
    (0.15, ("observational", 0.08, 1), ("calibration", 0.1, 5)),
    (0.02, ("observational", 0.02, 1), ("calibration", 0.2, 50)),
    (0.05, ("observational", 0.05, 1), ("calibration", 0.05, 1), ("calibration", 1.0, 4)),
)


def examples() -> bool:
    rows, kept = [], True
    for name in EXAMPLES:
        run = planner.simulate(scenarios.example(name), reps=REPS)
        default, unguarded = run.methods[DEFAULT], run.methods[UNGUARDED]
        width, error = default.median_width / run.plan.width, unguarded.rmse / run.predicted_se
        kept &= default.coverage >= REQUIRED and abs(default.power - 0.8) <= 0.03
        kept &= abs(width - 1) <= 0.12 and abs(error - 1) <= 0.1
        shares = default.coverage, default.power, default.rmse / unguarded.rmse - 1
        coverage, power, cost = (percent(share, 1) for share in shares)
        rows.append([name, coverage, power, f"{width:.3f}", f"{error:.3f}", cost])
    print_table(
        f"The bundled examples at their detectable effects, {REPS:,} replications",
        ["Example", "Coverage", "Power", "Width / plan's", "RMSE / SE, no guard", "Guard's cost"],
        rows,
    )
    return kept


def hard_plans() -> bool:
    rows, kept = [], True
    for spread, *parts in HARD_PLANS:
        studies = [
            scenarios.Study(name=f"study {i}", kind=kind, se=se, cost=1, min_count=n, max_count=n)
            for i, (kind, se, n) in enumerate(parts)
        ]
        families = {"family": scenarios.Family(bias_sd=spread)}
        plan = planner.plan(scenarios.Scenario(budget=100, families=families, studies=studies))
        nominal = planner.simulate(plan, reps=REPS, effect=2.8 * plan.se).methods[DEFAULT]
        detectable = planner.simulate(plan, reps=REPS).methods[DEFAULT]
        stated = plan.power(2.8 * plan.se)
        kept &= abs(plan.width / nominal.median_width - 1) <= 0.12
        kept &= max(abs(stated - nominal.power), abs(0.8 - detectable.power)) <= 0.03
        label = " + ".join(f"{n} ({se:g})" for _, se, n in parts)
        widths = (width / (3.92 * plan.se) for width in (plan.width, nominal.median_width))
        powers = (percent(power, 1) for power in (stated, nominal.power, detectable.power))
        rows.append([label, f"{spread:g}", *widths, *powers])
    print_table(
        "Stated and simulated: width over ±1.96 SE, and power at 2.8 SE",
        [
            "Studies + controls (SE)",
            "Spread",
            "Width",
            "simulated",
            "Power",
            "simulated",
            "At the detectable effect",
        ],
        rows,
    )
    return kept


def published_procedure() -> bool:
    run = planner.simulate(scenarios.example("paper"), reps=REPS)
    ours, theirs = run.methods[DEFAULT], run.others["published"].methods["plug-in"]
    print_table(
        f"The paper's setting, costs 10:1:1: {theirs.rmse / ours.rmse:.2f} times less error",
        ["Plan and estimator", "Claimed SE", "RMSE", "Coverage"],
        [
            ["ours", run.predicted_se, ours.rmse, percent(ours.coverage, 1)],
            ["published", run.plan.published.claimed_se, theirs.rmse, percent(theirs.coverage, 1)],
        ],
    )
    return theirs.rmse >= 3 * ours.rmse


def speed() -> None:
    rng = np.random.default_rng(0)
    design = Setting(1, 49, 50, 1.0, unequal_ses=True).design(rng)
    ys, variance = results(design, PEER_FITS, rng), design.se[:, None] ** 2

    def peer_fits() -> None:
        for y in ys:
            VarianceBasedLikelihoodEstimator("reml").fit(y[:, None], variance, np.ones((100, 1)))

    def peer_tables() -> None:
        for y in ys[:30]:
            pymare.meta_regression(y, variance).to_df()

    fits, table = timed(peer_fits).cpu * REPS / PEER_FITS, timed(peer_tables).cpu / 30
    whole = timed(partial(planner.simulate, scenarios.example("paper"), reps=REPS)).cpu
    posterior = timed(lambda: [calibrate(design, y) for y in ys[:30]]).cpu / 30
    print_table(
        f"CPU seconds for 100 studies ({machine()}); PyMARE's fits are scaled from {PEER_FITS}",
        ["Job", "Ours", "PyMARE", "Ratio"],
        [
            ["simulate, 3 plans and 4 methods / 10,000 REML fits", whole, fits, fits / whole],
            [
                "the default posterior / meta_regression().to_df()",
                posterior,
                table,
                table / posterior,
            ],
        ],
    )
    rows = []
    for size in (100, 1_000, 10_000, 100_000, 1_000_000):
        design = Setting(1, size // 2, size // 2, 1.0, unequal_ses=True).design(rng)
        calls = (
            partial(calibrate, design, results(design, 1, rng)[0]),
            partial(expected_widths, design, design.count[None]),
            partial(power_curve, design),
        )
        rows.append([size, *(1000 * timed(call).cpu for call in calls)])
    print_table("CPU ms by size", ["Studies", "calibrate", "expected_widths", "power_curve"], rows)


def main() -> None:
    kept = [examples(), hard_plans(), published_procedure()]
    speed()
    if not all(kept):
        sys.exit("A plan did not deliver what it predicts.")


if __name__ == "__main__":
    main()
