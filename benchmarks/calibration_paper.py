"""The calibration paper's section 4 simulation: `python -m benchmarks.calibration_paper`.

One experiment, J observational studies and J controls. By default θ = 1, μ = 0.5, γ = 1 and every
SE is 1. Biases are independent, and the analysis is told so. The paper does not list the
values in its second and third panels; these are ours.
"""

import argparse
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from benchmarks.harness import print_table
from estimators import BiasModel, Design, Kind, estimate_effect
from estimators.arrays import Floats
from estimators.calibrated import calibrated_interval
from estimators.calibrated.quadrature import blocks
from estimators.forecast.sampling import draw_errors
from planner.report.document import Figure, Report
from planner.report.drawing import COLOURS
from planner.report.saving import save

SIZES = (5, 10, 50, 100, 200, 500, 1000)
METHODS = {
    "moments": partial(estimate_effect, method="plug-in", fit="moments"),
    "likelihood": partial(estimate_effect, method="plug-in", fit="ml"),
    "oracle": partial(estimate_effect, method="oracle"),
    "experiment": partial(estimate_effect, method="experiments"),
    "default": calibrated_interval,
    "default, no conflict guard": partial(calibrated_interval, guard_conflict=False),
}


class Setting(NamedTuple):
    experiment_se: float = 1.0
    study_se: float = 1.0
    effect: float = 1.0


PANELS = {
    "Experiment's SE": {se: Setting(experiment_se=se) for se in (0.5, 1.0, 2.0)},
    "Studies' SE": {se: Setting(study_se=se) for se in (0.5, 1.0, 2.0)},
    "Effect": {effect: Setting(effect=effect) for effect in (0.0, 1.0, 5.0)},
}


@cache
def mean_squared_errors(setting: Setting, reps: int) -> Floats:
    """Shape (methods, sizes)."""
    totals = np.zeros((len(METHODS), len(SIZES)))
    rng = np.random.default_rng([round(10 * value) for value in setting])
    for column, size in enumerate(SIZES):
        kind = np.repeat(list(Kind), [1, size, size])
        design = Design(
            kind,
            se=np.array([setting.experiment_se, setting.study_se, 1.0])[kind],
            families=[BiasModel(bias_sd=1.0, bias_mean=0.5)],
            bias_correlation=0.0,
        )
        for part in blocks(reps, len(kind), 2**20):
            count = len(range(reps)[part])
            y = draw_errors(design, count, rng)
            y += setting.effect * (kind != Kind.CALIBRATION)
            for row, method in enumerate(METHODS.values()):
                estimate = method(design, y).estimate
                totals[row, column] += np.sum((estimate - setting.effect) ** 2)
    return totals / reps


def slope(errors: Floats) -> float:
    """Of log MSE on log J."""
    return float(np.polyfit(np.log(SIZES), np.log(errors), 1)[0])


def draw(curves: dict[str, Floats], what: str, ax: Axes) -> None:
    for style, (setting, errors) in zip(("-", "--", ":"), curves.items(), strict=False):
        for colour, method, row in zip(COLOURS, METHODS, errors, strict=False):
            label = method if style == "-" else None
            ax.loglog(SIZES, row, style, color=colour, label=label)
        ax.plot([], [], style, color="black", label=setting)
    ax.set(xlabel="J = K", ylabel=what)
    ax.legend(ncols=2, fontsize="small", loc="lower left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=10_000)
    parser.add_argument("--plot", help="save the four panels in this .png, .svg or .pdf file")
    options = parser.parse_args()
    print(f"{options.reps:,} replications: each MSE is good to {(2 / options.reps) ** 0.5:.1%}.")
    header = [*(f"J = {size:,}" for size in SIZES), "Slope"]
    figures = []
    for title, settings in PANELS.items():
        curves = {
            f"{title} {value:g}": mean_squared_errors(setting, options.reps)
            for value, setting in settings.items()
        }
        rows = [
            [f"{value:g}", method, *row.tolist(), f"{slope(row):.2f}"]
            for value, errors in zip(settings, curves.values(), strict=True)
            for method, row in zip(METHODS, errors, strict=True)
        ]
        print_table(f"Mean squared error by {title}", [title, "Method", *header], rows)
        figures.append(Figure(title, partial(draw, curves, "Mean squared error")))

    errors = mean_squared_errors(Setting(), options.reps)
    relative = errors / errors[list(METHODS).index("experiment")]
    title = "MSE over the experiment's"
    rows = [
        [name, *row.tolist(), f"{slope(row):.2f}"]
        for name, row in zip(METHODS, relative, strict=True)
    ]
    print_table(title, ["Method", *header], rows)
    figures.append(Figure(title, partial(draw, {"Default setting": relative}, title)))
    if options.plot:
        save(Report("The calibration paper's simulation", figures), options.plot)


if __name__ == "__main__":
    main()
