"""Each row's estimate and SE on the analysis scale, from whichever columns give them."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from estimators.arrays import LARGEST, SMALLEST, Bools, Floats
from estimators.errors import MAX_FAULTS_SHOWN, InputError
from scenarios.tables import Table

Z_95 = 1.959963984540054
# Limits from a t distribution or a profile likelihood differ a little from ± 1.96 SE.
LIMITS_SLACK = 0.05

_DIGITS = re.compile(r"[.,](\d+)(?:[eE]([-+]?\d{1,3}))?\s*$|[eE]([-+]?\d{1,3})\s*$")


class Values(NamedTuple):
    """NaN marks what a row lacks. `ratio` says that the estimates are logs of ratios."""

    estimate: Floats
    se: Floats
    ratio: bool


def read_values(table: Table, wanted: Bools, faults: list[str]) -> Values:
    """The values of every row. What is wrong with the `wanted` rows is added to `faults`."""
    if not any(name in table for name in ("estimate", "log_ratio", "ratio")):
        raise InputError(
            f"{table.source} has no column of estimates. Name one 'estimate', or for ratios "
            f"'hr', 'rr' or 'or'. Its columns are: {', '.join(table.headers[:20]) or 'none'}."
        )
    if not ("se" in table or "variance" in table or ("lower" in table and "upper" in table)):
        raise InputError(
            f"{table.source} has no column of standard errors. Add 'se', or 'variance', or the "
            "95% limits 'lower' and 'upper'."
        )
    with np.errstate(all="ignore"):
        return _Reader(table, wanted, faults).values()


class _Reader:
    def __init__(self, table: Table, wanted: Bools, faults: list[str]) -> None:
        self.table, self.sound, self.faults = table, wanted.copy(), faults
        self.columns: dict[str, Floats] = {}
        self.roundings: dict[str, Floats] = {}
        for name in ("estimate", "log_ratio", "ratio", "se", "variance", "lower", "upper"):
            self.columns[name] = np.broadcast_to(np.nan, len(table))
            try:
                if name in table:
                    self.columns[name] = table.numbers(name)
            except InputError as error:
                faults.extend(error.faults)

    def values(self) -> Values:
        estimate = self._estimate()
        se, variance = self.columns["se"], self.columns["variance"]
        for name in ("se", "variance"):
            self._refuse(self.columns[name] <= 0, "{} must be above 0. Correct it.", name)
        root = np.sqrt(variance)
        self._compare("se", se, "variance", root, lambda: self._rounding("variance") / (2 * root))
        se = _first(se, root)
        if "lower" in self.table and "upper" in self.table:
            se = _first(se, self._se_from_limits(estimate, se))
        extreme = (np.isfinite(estimate) & (np.abs(estimate) > LARGEST)) | (se < SMALLEST)
        self._refuse(extreme, f"a number is outside {SMALLEST:g} to {LARGEST:g}. Change the unit.")
        ratio = "ratio" in self.table or "log_ratio" in self.table
        return Values(estimate, np.where(se > LARGEST, np.inf, se), ratio)

    def _estimate(self) -> Floats:
        plain, logged, ratio = (self.columns[name] for name in ("estimate", "log_ratio", "ratio"))
        self._refuse(
            ratio < 0, "{} is no ratio. Put a log or a difference under estimate.", "ratio"
        )
        for name in ("estimate", "log_ratio"):
            self._compare(
                name,
                self.columns[name],
                "ratio",
                np.log(ratio),
                lambda: self._rounding("ratio") / ratio,
            )
        self._compare("estimate", plain, "log_ratio", logged, lambda: self._rounding("log_ratio"))
        return _first(logged, _first(plain, np.log(ratio)))

    def _se_from_limits(self, estimate: Floats, se: Floats) -> Floats:
        lower, upper = self.columns["lower"], self.columns["upper"]
        # Limits that round to one number are harmless beside an SE.
        backwards = (lower > upper) | ((lower == upper) & np.isfinite(lower) & np.isnan(se))
        self._refuse(backwards, "{} must be below {}. Correct them.", "lower", "upper")
        logs = np.log(lower), np.log(upper)
        # Beside a log of a ratio, limits come on either scale: take the one that they centre on.
        nearer_in_logs = np.abs(sum(logs) - 2 * estimate) < np.abs(lower + upper - 2 * estimate)
        of_ratio = ~np.isnan(self.columns["ratio"]) | (
            ~np.isnan(self.columns["log_ratio"]) & nearer_in_logs
        )
        self._refuse(of_ratio & (lower < 0), "{} cannot be a limit of a ratio.", "lower")
        low, high = np.where(of_ratio, logs[0], lower), np.where(of_ratio, logs[1], upper)
        implied = (high - low) / (2 * Z_95)
        margin = 1e-9 * np.abs(estimate) + np.where(np.isnan(se), 0.0, implied)
        outside = np.isfinite(estimate) & ((estimate < low - margin) | (estimate > high + margin))
        self._refuse(outside, "the estimate is not between {} and {}.", "lower", "upper")

        def slack() -> Floats:
            moved = (self._rounding(n) / np.where(of_ratio, self.columns[n], 1.0) for n in _LIMITS)
            return sum(moved) / (2 * Z_95) + LIMITS_SLACK * implied

        self._refuse_hidden_ratios(~(np.abs(se - implied) <= LIMITS_SLACK * implied) & ~of_ratio)
        given = np.where(np.isinf(implied), np.nan, se)
        from_se = ~np.isnan(self.columns["se"])
        self._compare("se", np.where(from_se, given, np.nan), "limits", implied, slack)
        self._compare(
            "variance",
            np.where(from_se, np.nan, given**2),
            "limits",
            implied**2,
            lambda: 2 * implied * slack(),
        )
        return implied

    def _refuse_hidden_ratios(self, in_doubt: Bools) -> None:
        """Refuse ratios under `estimate`, which show as limits that are symmetric only in logs."""
        estimate, lower, upper = (self.columns[name] for name in ("estimate", *_LIMITS))
        judged = in_doubt & self.sound & np.isfinite(estimate + lower + upper)
        off_centre = (lower + upper) / 2 - estimate
        off_in_logs = np.abs(np.sqrt(lower * upper) - estimate)
        suspect = judged & (lower > 0) & (off_in_logs < off_centre / 2)
        if not suspect.any():
            return
        # Rounding alone can tilt one row, but hardly all of them.
        if not ((lower[judged] > 0).all() and 2 * suspect.sum() > judged.sum()):
            rounding = sum(map(self._rounding, _LIMITS)) / 2 + self._rounding("estimate")
            suspect &= off_centre > rounding
        self._refuse(
            suspect,
            "{} looks like a ratio, since {} and {} are symmetric about it only in logs. Name the "
            "column hr, rr or or; if it is a difference, give se instead of limits.",
            *("estimate", *_LIMITS),
        )

    def _compare(
        self, name: str, values: Floats, other: str, implied: Floats, slack: Callable[[], Floats]
    ) -> None:
        """Refuse rows where two columns say different things, beyond their rounding."""
        gap = np.abs(values - implied)
        if not (apart := self.sound & np.isfinite(gap) & (gap > 1e-3 * np.abs(implied))).any():
            return
        apart &= gap > 1.001 * (self._rounding(name) + slack())
        remedy = "Correct one, or leave it out."
        if other == "limits":
            text = f"{{}} disagrees with the 95% limits, {{}} and {{}}. {remedy}"
            self._refuse(apart, text, name, *_LIMITS)
        else:
            self._refuse(apart, f"{{}} disagrees with {{}}. {remedy}", name, other)

    def _rounding(self, name: str) -> Floats:
        """Half a unit of the last digit written, in each cell."""
        if name not in self.roundings:
            found = map(_DIGITS.search, self.table.text(name))
            places = [int(m[2] or m[3] or 0) - len(m[1] or "") if m else 0 for m in found]
            self.roundings[name] = 0.5 * 10.0 ** np.array(places, dtype=float)
        return self.roundings[name]

    def _refuse(self, wrong: Bools, message: str, *quoted: str) -> None:
        """Add a fault for each wrong row that has none yet, quoting its cells in the message."""
        rows = np.flatnonzero(wrong & self.sound)
        self.sound[rows] = False
        shown = rows[:MAX_FAULTS_SHOWN]
        for row in shown:
            cells = (f"{self.table.header(name)} {self.columns[name][row]:g}" for name in quoted)
            self.faults.append(f"{self.table.where(row)}: {message.format(*cells)}")
        # The rest are only counted, never shown.
        self.faults.extend([message] * (len(rows) - len(shown)))


_LIMITS = ("lower", "upper")


def _first(values: Floats, fallback: Floats) -> Floats:
    return np.where(np.isnan(values), fallback, values)
