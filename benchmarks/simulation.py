"""Whether plans deliver what they state, and how fast: `python -m benchmarks.simulation [PART]`.

The parts are `examples`, `widths` and `speed`. All are run by default.
"""

import itertools
import math
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import planner
import scenarios
from benchmarks.coverage import REQUIRED, Setting
from benchmarks.harness import machine, print_table, timed
from estimators.calibrated import calibrate, calibrated_interval
from estimators.forecast import expected_widths, power_curve, tipping_missed_bias
from estimators.forecast.sampling import draw_errors
from planner.analysis.simulate.trial import DEFAULT
from planner.report.numbers import percent
from scenarios.examples import EXAMPLES

REPS = 10_000
PEER_FITS = 300
CASES = Path(__file__).parents[1] / "tests" / "cases" / "model"
SECOND_ROUNDS = ("conflict.toml", "disagree.toml")


def plans() -> Iterator[tuple[str, "planner.Plan"]]:
    for name in EXAMPLES:
        yield name, planner.plan(scenarios.example(name))
    for name in SECOND_ROUNDS:
        yield name, planner.plan(CASES / name)


def examples() -> bool:
    """Simulate each plan as it stands, and at its tipping point."""
    rows, values, kept = [], [], True
    for name, plan in plans():
        run = planner.simulate(plan, reps=REPS)
        for question, simulated in run.questions.items():
            if not (found := simulated.methods.get(DEFAULT)):
                continue
            stated, tipping = simulated.predicted, _at_tipping_point(plan, question)
            ratio = found.median_width / stated.width
            kept &= abs(ratio - 1) <= 0.05 and abs(found.power - stated.power) <= 0.02
            kept &= tipping is None or abs(tipping - 1) <= 0.1
            kept &= found.coverage >= REQUIRED or name in SECOND_ROUNDS
            label = name if len(run.questions) == 1 else f"{name}: {question}"
            shares = (percent(share, 1) for share in (stated.power, found.power, found.coverage))
            ratios = (f"{x:.3f}" if x else "" for x in (ratio, found.rmse / stated.se, tipping))
            rows.append([label, *shares, *ratios])
        if plan.value and run.value is not None:
            kept &= abs(run.value / plan.value - 1) <= 0.05
            values.append([name, plan.value, run.value, run.value_mc_se])
    header = ["Stated power", "Power", "Coverage", "Width / stated", "RMSE / SE", "Tipping point"]
    print_table(f"Plans through the real estimator, {REPS:,} replications", ["Plan", *header], rows)
    print_table("The money gained", ["Plan", "Stated", "Simulated", "Its error"], values)
    return kept & _published_procedure()


def _at_tipping_point(plan: "planner.Plan", question: str) -> float | None:
    """Return the plan's RMSE over that of experiments only, at the stated missed bias."""
    if not (rival := plan.experiments_only):
        return None
    programmes = (each.prospects[question].programme for each in (plan, rival))
    if not 0 < (bias := tipping_missed_bias(*programmes)) < math.inf:
        return None
    run = planner.simulate(plan, reps=REPS // 2, missed_bias=bias)
    own, other = (run.plans[name].questions[question] for name in ("plan", "experiments_only"))
    return own.methods[DEFAULT].rmse / other.methods[DEFAULT].rmse


def _published_procedure() -> bool:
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


def widths() -> bool:
    """Compare the expected width with the simulated median, on plans that nobody optimised."""
    rng = np.random.default_rng(0)
    ratios: dict[tuple[int, int], list[float]] = {}
    grid = itertools.product((1, 3), (4, 10, 40), (0, 2), (1.0, 3.0), (False, True))
    for families, controls, experiments, spread, stated in grid:
        setting = Setting(
            experiments, 2, controls, spread, True, families=families, spread_ratio=1.5
        )
        design = setting._replace(stated=stated, correlation=0.0 if stated else 0.9).design(rng)
        _, _, lower, upper = calibrated_interval(design, draw_errors(design, 600, rng))
        expected = expected_widths(design, design.count[None])[0]
        ratios.setdefault((families, controls), []).append(expected / np.median(upper - lower))
    print_table(
        "Expected width over the simulated median, in eight plans each",
        ["Families", "Controls in each", "Least", "Greatest"],
        [[*key, min(found), max(found)] for key, found in ratios.items()],
    )
    return min(map(min, ratios.values())) >= 0.93


def speed() -> bool:
    from pymare.estimators import VarianceBasedLikelihoodEstimator

    rng = np.random.default_rng(0)
    design = Setting(1, 49, 50, 1.0, unequal_ses=True).design(rng)
    ys, variance = draw_errors(design, PEER_FITS, rng), design.se[:, None] ** 2

    def peer_fits() -> None:
        for y in ys:
            VarianceBasedLikelihoodEstimator("reml").fit(y[:, None], variance, np.ones((100, 1)))

    fits = timed(peer_fits).cpu * REPS / PEER_FITS
    paper = scenarios.example("paper")
    forced = [
        study if study.kind == "experiment" else study.replace(min_count=50)
        for study in paper.studies
    ]
    jobs = {
        "independent biases, with the two rival plans": paper,
        "a stated correlation of 0.9": paper.replace(bias_correlation=0.9, studies=forced),
        "a learnt correlation": paper.replace(bias_correlation=None, studies=forced),
    }
    rows = []
    for label, scenario in jobs.items():
        seconds = timed(partial(planner.simulate, scenario, reps=REPS)).cpu
        rows.append([label, seconds, fits, fits / seconds])
    print_table(
        f"CPU seconds for {REPS:,} replications of 100 studies, by four methods ({machine()}). "
        f"PyMARE's REML fits are scaled from {PEER_FITS}",
        ["simulate", "Ours", "PyMARE", "Ratio"],
        rows,
    )
    _forecast_times(rng)
    return min(row[-1] for row in rows) >= 20


def _forecast_times(rng: np.random.Generator) -> None:
    rows = []
    for families, size in ((1, 100), (1, 10_000), (1, 1_000_000), (20, 15), (200, 15)):
        setting = Setting(1, max(size // 10, 1), size - size // 10, 1.0, True, families=families)
        design = setting.design(rng)
        rival = design.take(np.flatnonzero(design.family < 0))
        calls = (
            partial(calibrate, design, draw_errors(design, 1, rng)[0]),
            partial(expected_widths, design, design.count[None]),
            partial(power_curve, design),
            partial(tipping_missed_bias, design, rival),
        )
        times = (1000 * timed(call, patience=2.0).cpu for call in calls)
        rows.append([families, len(design.se), *times])
    header = ["calibrate", "expected_widths", "power_curve", "tipping_missed_bias"]
    print_table("CPU ms by size", ["Families", "Studies", *header], rows)


def main() -> None:
    parts = {"examples": examples, "widths": widths, "speed": speed}
    missed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    if missed:
        sys.exit(f"A target was missed in: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
