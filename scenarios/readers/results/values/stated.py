"""Estimates and SEs as the table states them, from whichever of its columns give them."""

from collections.abc import Callable

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.errors import option
from scenarios.readers.results.columns import LIMITS
from scenarios.readers.results.values.numbers import RowNumbers

# Limits from a t distribution or a profile likelihood differ a little from ± 1.96 SE.
LIMITS_SLACK = 0.05


def stated_estimates(cells: RowNumbers) -> Floats:
    """Return each row's estimate, or the log of its ratio. Columns for it must agree."""
    plain, logged, ratio = cells["estimate"], cells["log_ratio"], cells["ratio"]
    cells.refuse(ratio < 0, "{} is no ratio. Put a log or a difference under estimate.", "ratio")
    log_of_ratio = np.log(ratio)
    for field in ("estimate", "log_ratio"):
        apart = _apart(cells, field, log_of_ratio, lambda: cells.rounding("ratio") / ratio)
        _refuse_disagreement(cells, apart, field, "ratio")
    apart = _apart(cells, "estimate", logged, lambda: cells.rounding("log_ratio"))
    _refuse_disagreement(cells, apart, "estimate", "log_ratio")
    return first_given(logged, first_given(plain, log_of_ratio))


def stated_errors(cells: RowNumbers, estimate: Floats, multiple: Floats | float | None) -> Floats:
    """Return each row's SE, from `se`, `variance` or limits that lie `multiple` SEs out."""
    for field in ("se", "variance"):
        cells.refuse(cells[field] <= 0, "{} must be above 0. Correct it.", field)
    root = np.sqrt(cells["variance"])
    apart = _apart(cells, "se", root, lambda: cells.rounding("variance") / (2 * root))
    _refuse_disagreement(cells, apart, "se", "variance")
    se = first_given(cells["se"], root)
    if multiple is None:
        return se
    return first_given(se, _se_from_limits(cells, estimate, se, multiple))


def roundings(
    cells: RowNumbers, estimate: Floats, multiple: Floats | float | None
) -> tuple[Floats, Floats]:
    """Return how far rounding may have moved each row's estimate and its SE."""

    def where_given(field: str, scale: Floats | float = 1.0) -> Floats:
        return np.where(np.isnan(cells[field]), np.nan, cells.rounding(field) / scale)

    of_estimate = np.fmin(where_given("estimate"), where_given("log_ratio"))
    of_estimate = np.fmin(of_estimate, where_given("ratio", cells["ratio"]))
    of_se = first_given(where_given("se"), where_given("variance", 2 * np.sqrt(cells["variance"])))
    if multiple is not None:
        of_limits = _limits_rounding(cells, _limits_are_ratios(cells, estimate)) / (2 * multiple)
        of_se = first_given(of_se, of_limits)
    return of_estimate, of_se


def first_given(values: Floats, fallback: Floats) -> Floats:
    return np.where(np.isnan(values), fallback, values)


def _limits_are_ratios(cells: RowNumbers, estimate: Floats) -> Bools:
    """Beside a log of a ratio, limits come on either scale: take the one that they centre on."""
    lower, upper = cells["lower"], cells["upper"]
    off_in_logs = np.abs(np.log(lower) + np.log(upper) - 2 * estimate)
    nearer_in_logs = off_in_logs < np.abs(lower + upper - 2 * estimate)
    return ~np.isnan(cells["ratio"]) | (~np.isnan(cells["log_ratio"]) & nearer_in_logs)


def _limits_rounding(cells: RowNumbers, of_ratio: Bools) -> Floats:
    lower, upper = (cells.rounding(f) / np.where(of_ratio, cells[f], 1.0) for f in LIMITS)
    return lower + upper


def _se_from_limits(
    cells: RowNumbers, estimate: Floats, se: Floats, multiple: Floats | float
) -> Floats:
    lower, upper = cells["lower"], cells["upper"]
    # Limits that round to one number are harmless beside an SE.
    backwards = (lower > upper) | ((lower == upper) & np.isfinite(lower) & np.isnan(se))
    cells.refuse(backwards, "{} must be below {}. Correct them.", *LIMITS)
    of_ratio = _limits_are_ratios(cells, estimate)
    cells.refuse(of_ratio & (lower < 0), "{} cannot be a limit of a ratio.", "lower")
    low, high = np.where(of_ratio, np.log(lower), lower), np.where(of_ratio, np.log(upper), upper)
    implied = (high - low) / (2 * multiple)
    margin = 1e-9 * np.abs(estimate) + np.where(np.isnan(se), 0.0, implied)
    outside = np.isfinite(estimate) & ((estimate < low - margin) | (estimate > high + margin))
    cells.refuse(outside, "the estimate is not between {} and {}.", *LIMITS)
    _refuse_hidden_ratios(cells, ~(np.abs(se - implied) <= LIMITS_SLACK * implied) & ~of_ratio)

    def slack() -> Floats:
        return _limits_rounding(cells, of_ratio) / (2 * multiple) + LIMITS_SLACK * implied

    finite = np.where(np.isinf(implied), np.nan, implied)
    apart = {
        "se": _apart(cells, "se", finite, slack),
        "variance": _apart(cells, "variance", finite**2, lambda: 2 * implied * slack()),
    }
    apart["variance"] &= np.isnan(cells["se"])
    if apart["se"].any():
        # Beside a ratio, Stata prints the delta-method SE of the ratio itself.
        scaled = implied * cells["ratio"]
        of_the_ratio = np.abs(cells["se"] - scaled) <= LIMITS_SLACK * scaled + cells.rounding("se")
        cells.refuse(
            apart["se"] & of_the_ratio,
            "{} disagrees with the limits: it is the SE of the ratio, not of its log. Read the "
            f"limits alone, with {_choice(cells, *LIMITS)}.",
            "se",
        )
    for field, rows in apart.items():
        if rows.any():
            remedy = (
                f"Correct one, read it alone with {_choice(cells, field)}, or give the limits' "
                f"level, as in {option('columns', {'level.all': '0.9'})}."
            )
            cells.refuse(
                rows, f"{{}} disagrees with the limits {{}} and {{}}. {remedy}", field, *LIMITS
            )
    return implied


def _refuse_hidden_ratios(cells: RowNumbers, in_doubt: Bools) -> None:
    """Refuse ratios under `estimate`, which show as limits that are symmetric only in logs."""
    estimate, lower, upper = cells["estimate"], cells["lower"], cells["upper"]
    judged = in_doubt & cells.sound & np.isfinite(estimate + lower + upper)
    off_centre = (lower + upper) / 2 - estimate
    off_in_logs = np.abs(np.sqrt(lower * upper) - estimate)
    suspect = judged & (lower > 0) & (off_in_logs < off_centre / 2)
    if not suspect.any():
        return
    # Rounding alone can tilt one row, but hardly all of them.
    if not ((lower[judged] > 0).all() and 2 * suspect.sum() > judged.sum()):
        rounding = sum(map(cells.rounding, LIMITS)) / 2 + cells.rounding("estimate")
        suspect &= off_centre > rounding
    choice = option("columns", {"ratio": cells.table.header("estimate")})
    cells.refuse(
        suspect,
        "{} looks like a ratio, since {} and {} are symmetric about it only in logs. Name the "
        f"column hr, rr or or, or give {choice}. If it is a difference, give se instead of limits.",
        *("estimate", *LIMITS),
    )


def _apart(cells: RowNumbers, field: str, implied: Floats, slack: Callable[[], Floats]) -> Bools:
    """Return the rows where a column differs from what others imply, beyond their rounding."""
    if field not in cells.table:
        return np.zeros(len(implied), bool)
    gap = np.abs(cells[field] - implied)
    apart = cells.sound & np.isfinite(gap) & (gap > 1e-3 * np.abs(implied))
    if apart.any():
        apart &= gap > 1.001 * (cells.rounding(field) + slack())
    return apart


def _refuse_disagreement(cells: RowNumbers, rows: Bools, field: str, other: str) -> None:
    if rows.any():
        remedy = f"Correct one, or choose one, as in {_choice(cells, other)}."
        cells.refuse(rows, f"{{}} disagrees with {{}}. {remedy}", field, other)


def _choice(cells: RowNumbers, *fields: str) -> str:
    return option("columns", {field: cells.table.header(field) for field in fields})
