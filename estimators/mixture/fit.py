"""The nonparametric maximum-likelihood estimate (NPMLE, or GMLE) of a mixing distribution."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats
from estimators.errors import InputError, suggestion
from estimators.mixture.newton import MAX_STEPS, TOLERANCE, NewtonResult, em_step, maximise

EM_STEPS = 1_000
METHODS = ("newton", "em")
SAFE_SCALE = 1e100
# A row with less than this share of the greatest weight is lost in the rounding of the sum.
NEGLIGIBLE = 1e-16


@dataclass(frozen=True)
class Mixture:
    """A fitted mixing distribution.

    Attributes
    ----------
    weights
        The probability of each grid point.
    log_likelihood
        Σ row weight · log(likelihood · weights).
    gap
        The certificate: no mixture on this grid has a log-likelihood that is higher by more than
        `gap` for each unit of row weight.
    converged
        Whether `gap` is below the tolerance.
    """

    weights: Floats
    log_likelihood: float
    gap: float
    converged: bool
    steps: int
    likelihood: Floats = field(repr=False)

    def mean(self, values: ArrayLike) -> Floats:
        """Return the mean of a function of the parameter, given by its values on the grid."""
        return self.weights @ self._on_grid(values)

    def posterior_mean(self, values: ArrayLike) -> Floats:
        """Return that mean for each row, given its data: NaN if the fit rules the row out."""
        support = np.flatnonzero(self.weights)
        joint = self.likelihood.take(support, axis=1) * self.weights[support]
        with np.errstate(invalid="ignore"):
            joint /= joint.sum(axis=1, keepdims=True)
        return joint @ self._on_grid(values)[support]

    def _on_grid(self, values: ArrayLike) -> Floats:
        array = _numbers(values, "values")
        if array.ndim not in (1, 2) or len(array) != len(self.weights):
            raise InputError(
                f"values has shape {array.shape}. Give one value, or one row of values, for each "
                f"of the {len(self.weights):,} grid points."
            )
        return array


def npmle(
    likelihood: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    method: str = "newton",
    tolerance: float = TOLERANCE,
    max_steps: int | None = None,
) -> Mixture:
    """Fit the distribution on a grid that makes the data most likely.

    Parameters
    ----------
    likelihood
        Rows by grid points: the density of each observation at each value of the parameter. A
        row may be scaled by any positive number.
    weights
        How much each row counts; 1 by default.
    method
        `newton` reaches the optimum. `em` takes EM steps from the uniform distribution, as
        Greenshtein and Ritov do, and usually stops short of it.
    tolerance
        Stop once `gap` is below this.
    max_steps
        By default 500 Newton steps, or 1,000 of EM.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method '{method}'. {suggestion(method, METHODS)}")
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance is {tolerance}. It must lie between 0 and 1.")
    if max_steps is None:
        max_steps = EM_STEPS if method == "em" else MAX_STEPS
    if not isinstance(max_steps, int | np.integer) or max_steps < 0:
        raise InputError(f"max_steps is {max_steps}. It must be a whole number, 0 or more.")
    matrix = _numbers(likelihood, "likelihood")
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"likelihood has shape {matrix.shape}. Give rows by grid points.")
    rows, counts, totals, log_scale = _usable_rows(matrix, _row_weights(weights, len(matrix)))
    frequency = counts / counts.sum()
    if method == "em":
        fit = _em(rows, frequency, tolerance, max_steps)
    else:
        fit = maximise(rows, frequency, totals=totals, tolerance=tolerance, max_steps=max_steps)
    log_likelihood = float(counts @ (np.log(fit.fitted) + log_scale))
    return Mixture(fit.weights, log_likelihood, fit.gap, fit.gap < tolerance, fit.steps, matrix)


def _em(likelihood: Floats, frequency: Floats, tolerance: float, max_steps: int) -> NewtonResult:
    # A thousand passes repay the merging of equal rows.
    seen: dict[bytes, int] = {}
    leader = [seen.setdefault(row.tobytes(), i) for i, row in enumerate(likelihood)]
    leaders = list(seen.values())
    seen.clear()
    rows, shares = likelihood[leaders], np.bincount(leader, frequency)[leaders].astype(float)
    weights = np.full(rows.shape[1], 1.0 / rows.shape[1])
    steps = 0
    while True:
        gap = float(((shares / (rows @ weights)) @ rows).max()) - 1.0
        if gap < tolerance or steps == max_steps:
            return NewtonResult(weights, likelihood @ weights, max(gap, 0.0), steps)
        stride = min(20, max_steps - steps)
        for _ in range(stride):
            weights = em_step(rows, shares, weights)
        # Subnormal numbers would slow every later step.
        weights[weights < 1e-200] = 0.0
        steps += stride


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _row_weights(weights: ArrayLike | None, rows: int) -> Floats:
    if weights is None:
        return np.ones(rows)
    counts = _numbers(weights, "weights")
    if counts.shape != (rows,):
        raise InputError(f"weights has shape {counts.shape}. Give one for each of {rows:,} rows.")
    _refuse(~((counts >= 0) & (counts < SAFE_SCALE)), "weights", "must be finite and 0 or more")
    if not counts.any():
        raise InputError("Every weight is 0. Give at least one row a positive weight.")
    return counts


def _refuse(wrong: Bools, name: str, rule: str) -> None:
    if wrong.any():
        raise InputError(f"{name}[{wrong.argmax()}] {rule}.")


def _usable_rows(matrix: Floats, counts: Floats) -> tuple[Floats, Floats, Floats, Floats | float]:
    """Return the rows that count, their weights and sums, and the log of each one's divisor."""
    ones = np.ones(matrix.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        totals = matrix @ ones
    kept = counts > NEGLIGIBLE * counts.max()
    if not matrix.min() >= 0:
        rule = "holds NaN or a negative value: give densities, not their logs"
        _refuse(~(matrix.min(axis=1) >= 0), "likelihood", rule)
    if kept.all() and totals.min() > 1 / SAFE_SCALE and totals.max() < SAFE_SCALE:
        return matrix, counts, totals, 0.0
    scale = matrix.max(axis=1)
    _refuse(np.isinf(scale), "likelihood", "holds an infinite value")
    _refuse(kept & (scale == 0), "likelihood", "is 0 at every grid point: widen the grid")
    rows = matrix[kept]
    rows /= scale[kept, None]
    return rows, counts[kept], rows @ ones, np.log(scale[kept])
