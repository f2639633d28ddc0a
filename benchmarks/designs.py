"""A design's stated power beside trials drawn unit by unit: `python -m benchmarks.designs`.

With the argument `other`, it takes baselines and an ICC on which the formulas were not developed.
"""

import sys
from collections.abc import Iterator

import numpy as np

import planner
from benchmarks.harness import print_table
from benchmarks.trials import TwoArms
from estimators.forecast.curve import Side
from scenarios import Scenario, Study

TRIALS, TOLERANCE = 10_000, 0.02
SIDES: tuple[Side, ...] = ("above", "below")
# The most outcomes that are drawn at once.
BLOCK = 2_000_000
# For each measure, its keys and the events that one untreated unit is expected to have.
MEASURES = {
    "mean": ({"sd": 1.0, "baseline": 5.0}, None),
    "risk": ({"baseline": 0.15}, 0.15),
    "rate": ({"baseline": 0.2, "follow_up": 1.5}, 0.3),
    "hazard": ({"baseline": 0.1, "follow_up": 2.0}, 0.181),
}
OTHER_MEASURES = {
    "mean": ({"sd": 30.0, "baseline": 80.0}, None),
    "risk": ({"baseline": 0.35}, 0.35),
    "rate": ({"baseline": 2.0, "follow_up": 0.4}, 0.8),
    "hazard": ({"baseline": 0.5, "follow_up": 1.0}, 0.393),
}


def settings(other: bool = False) -> Iterator[tuple[str, TwoArms]]:
    """Yield each measure and scale, at sizes from very small to usual."""
    for measure, (given, events) in (OTHER_MEASURES if other else MEASURES).items():
        for ratio in (True,) if measure == "hazard" else (False, True):
            # A difference of means has no baseline.
            keys = {"sd": given["sd"]} if measure == "mean" and not ratio else given
            sizes: dict[str, tuple[int, dict[str, float]]] = {"600 units": (600, {})}
            if events:
                sizes["30 events"] = 2 * round(15 / events), {}
            else:
                sizes["12 units"] = 12, {}
            for clusters in (4, 5, 7, 10, 30):
                size, icc = (40, 0.03) if other else (20 if clusters > 10 else 100, 0.01)
                sizes[f"{clusters} clusters"] = clusters, {"cluster_size": size, "icc": icc}
            sizes["a quarter treated"] = 600, {"treated_share": 0.25, "attrition": 0.1}
            sizes["70% take-up"] = 600, {"take_up": 0.7}
            if measure == "mean":
                sizes["a covariate"] = 200, {"r2": 0.4}
            for label, (steps, more) in sizes.items():
                yield label, TwoArms(measure, ratio, steps, keys | more)


def scenario_of(trial: TwoArms) -> Scenario:
    units = trial.steps * trial.cluster_size
    study = Study(
        name="trial", kind="experiment", cost=1, measure=trial.measure, units=units, **trial.keys
    )
    return Scenario(budget=1, scale="ratio" if trial.ratio else "difference", studies=[study])


def stated_power(trial: TwoArms, effect: float) -> float:
    return planner.plan(scenario_of(trial)).power(effect)


def detectable_effect(trial: TwoArms, side: Side) -> float | None:
    """Return the effect on this side whose stated power is 80%.

    It is None if that is over fivefold, or takes a risk above 90%.
    """
    curve = planner.plan(scenario_of(trial)).prospect.power_curve
    effect = curve.detectable_effect(0.8, side) * (1 if side == "above" else -1)
    if not trial.ratio and trial.measure == "mean":
        return effect
    factor = np.exp(effect) if trial.ratio else 1.0 + effect / trial.keys["baseline"]
    most = min(5.0, 0.9 / trial.keys["baseline"]) if trial.measure == "risk" else 5.0
    return effect if 0.2 <= factor <= most else None


def simulated_power(trial: TwoArms, effect: float, trials: int, rng: np.random.Generator) -> float:
    step = max(BLOCK // (trial.steps * trial.cluster_size), 1)
    sizes = [min(step, trials - start) for start in range(0, trials, step)]
    return sum(int(trial.rejects(*trial.draw(effect, size, rng)).sum()) for size in sizes) / trials


def main() -> None:
    rng = np.random.default_rng(0)
    table: dict[str, dict[str, str]] = {}
    gaps = []
    for label, trial in settings("other" in sys.argv[1:]):
        cells = []
        for side in SIDES:
            if (effect := detectable_effect(trial, side)) is None:
                cells.append("-")
                continue
            gaps.append(simulated_power(trial, effect, TRIALS, rng) - stated_power(trial, effect))
            cells.append(f"{100 * gaps[-1]:+.1f}")
        column = f"{trial.measure} {'ratio' if trial.ratio else 'difference'}"
        table.setdefault(label, {})[column] = " / ".join(cells)
    columns = list(table["600 units"])
    print_table(
        f"Simulated less stated power, in points, for a rise / a fall; {TRIALS:,} trials each",
        ["Trial", *columns],
        [[label, *(row.get(column, "") for column in columns)] for label, row in table.items()],
    )
    within = np.abs(gaps) <= TOLERANCE
    print(f"\n{within.sum()} of {len(gaps)} are within {100 * TOLERANCE:g} points.")
    if not within.all():
        sys.exit("A stated power is more than 2 points from the simulated one.")


if __name__ == "__main__":
    main()
