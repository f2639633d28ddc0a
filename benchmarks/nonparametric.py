"""Coverage and RMSE of the nonparametric method beside the default, under four shapes of bias.

python -m benchmarks.nonparametric [--reps N]
"""

import argparse

import numpy as np

from benchmarks.harness import print_table
from estimators import BiasModel, Design, Kind, estimate_effect, fit_bias
from estimators.calibrated import calibrate
from estimators.methods.nonparametric.shape import check_shape

EFFECT = 0.5
# Each has a standard deviation of about 1.
BIASES = {
    "normal": lambda rng, n: rng.normal(0.3, 1, n),
    "skewed": lambda rng, n: rng.exponential(1, n),
    "bimodal": lambda rng, n: rng.choice([-0.7, 1.3], n) + rng.normal(0, 0.1, n),
    "heavy-tailed": lambda rng, n: 0.3 + rng.standard_t(3, n) / 3**0.5,
}
# Observational studies, controls, the range of their SEs, and the correlation of biases.
SIZES = [
    (100, 100, 0.1, 0.4, 0.0),
    (20, 20, 0.05, 0.1, 0.0),
    (3, 12, 0.1, 0.4, 0.0),
    (1, 50, 0.1, 0.6, 0.9),
    (9, 50, 0.1, 0.4, 0.9),
]


def simulate(shape, size, reps):
    """A correlation of 0 is stated to the analysis, and any other is left for it to learn."""
    studies, controls, *noise, correlation = size
    rng, n = np.random.default_rng([list(BIASES).index(shape), studies]), studies + controls
    kind = np.repeat([Kind.OBSERVATIONAL, Kind.CALIBRATION], [studies, controls])
    se = rng.uniform(*noise, n)
    design = Design(kind, se, families=[BiasModel()], bias_correlation=None if correlation else 0.0)
    shared, own = BIASES[shape](rng, (2, reps, n))
    shared[:, :studies] = shared[:, :1]
    y = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own + se * rng.normal(size=(reps, n))
    y[:, :studies] += EFFECT
    flagged = 0
    for data in y:
        bias = fit_bias(data[studies:], se[studies:])
        flagged += check_shape(data[studies:], se[studies:], bias.mean, bias.sd).fault is not None
    fit = estimate_effect(design, y, method="nonparametric")
    free = np.column_stack([fit.estimate, fit.lower, fit.upper])
    answered = ~np.isnan(free[:, 0])
    normal = calibrate(design, y[answered])
    figures = []
    for estimate, lower, upper in (free[answered].T, (normal.estimate, normal.lower, normal.upper)):
        figures.append(f"{np.mean((lower <= EFFECT) & (upper >= EFFECT)):.3f}")
        figures.append(float(np.sqrt(np.mean((estimate - EFFECT) ** 2))))
    refused = int(reps - answered.sum())
    setting = shape, studies, controls, correlation
    return [*setting, *figures, figures[1] / figures[3], refused, flagged / reps]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=400)
    reps = parser.parse_args().reps
    header = ["Biases", "J", "K", "ρ", "Coverage", "RMSE", "Default: coverage", "Default: RMSE"]
    print_table(
        f"{reps} data sets a row; the SE of a coverage of 0.95 is {(0.0475 / reps) ** 0.5:.3f}",
        [*header, "RMSE ratio", "Refused", "Shape flagged"],
        [simulate(shape, size, reps) for size in SIZES for shape in BIASES],
    )


if __name__ == "__main__":
    main()
