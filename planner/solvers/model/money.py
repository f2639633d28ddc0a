"""Exact sums of the decimals that users wrote, and costs as whole numbers for the search."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from estimators.arrays import Floats

# Far above the rounding error of a float sum, relative to the sum of the terms' sizes.
ROUNDING = 1e-12
_EXACT_BELOW = 2.0**53


def decimal(value: float) -> Fraction:
    """Return the shortest decimal that reads as this float: 0.1 is one tenth."""
    return Fraction(repr(float(value)))


def at_least(amount: Fraction) -> float:
    """Return the nearest float whose decimal is not below this amount."""
    nearest = float(amount)
    return nearest if decimal(nearest) >= amount else math.nextafter(nearest, math.inf)


def exact_sum(amounts: Floats, counts: Floats) -> Fraction:
    """Return Σ amount·count without rounding."""
    used = np.flatnonzero(counts)
    amounts, counts = amounts[used], counts[used]
    whole, unit = as_whole(amounts)
    if unit and np.abs(whole) @ counts < _EXACT_BELOW:
        return unit * int(whole @ counts)
    terms = zip(amounts.tolist(), counts.tolist(), strict=True)
    return sum((decimal(amount) * int(count) for amount, count in terms), Fraction())


def as_whole(amounts: Floats) -> tuple[Floats, Fraction | None]:
    """Return the amounts as multiples of their greatest common divisor, and that divisor.

    Amounts of more than 15 digits come back unchanged, with None.
    """
    largest = float(np.abs(amounts).max(initial=0.0))
    if largest == 0:
        return amounts, Fraction(1)
    places = min(max(0, 14 - math.floor(math.log10(largest))), 22)
    whole = np.rint(amounts * 10.0**places)
    if largest >= _EXACT_BELOW or (whole / 10.0**places != amounts).any():
        return amounts, None
    divisor = int(np.gcd.reduce(whole.astype(np.int64)))
    return whole / divisor, Fraction(divisor, 10**places)


@dataclass(frozen=True)
class Prices:
    """Each column's cost, as written and in the search's own unit.

    In that unit float sums are exact, and are the same whatever the unit of money.
    """

    written: Floats
    scaled: Floats
    unit: Fraction | None

    @classmethod
    def of(cls, written: Floats) -> "Prices":
        return cls(written, *as_whole(written))

    def scale(self, budget: float) -> tuple[float, float]:
        """Return the budget in the search's unit, rounded up, and how far it may be too high."""
        if self.unit is None or budget == math.inf:
            return budget * (1 + ROUNDING / 10), budget * ROUNDING / 5
        whole = float(decimal(budget) // self.unit)
        slop = 0.0 if whole < _EXACT_BELOW else whole * ROUNDING / 10
        return whole + slop, 2 * slop

    def money(self, scaled: float) -> float:
        return at_least(Fraction(scaled) * self.unit) if self.unit else scaled

    def total(self, counts: Floats) -> Fraction:
        return exact_sum(self.written, counts)

    def fit(self, counts: Floats, budget: float) -> bool:
        spend = self.written @ counts
        if abs(spend - budget) > ROUNDING * spend:
            return bool(spend < budget)
        return self.total(counts) <= decimal(budget)
