"""Numbers as people read them. No result holds a space, but for `interval` and `count`."""

import math

UNDEFINED = "n/a"
# Outside this range, writing every digit makes a number harder to read, not easier.
SMALLEST_IN_FULL, LARGEST_IN_FULL = 1e-6, 1e15


def number(x: float | None, digits: int = 3) -> str:
    """`digits` significant digits, but all of those before the point: 0.0123, 1.50, 12,346."""
    if x is None or not math.isfinite(x):
        return _not_finite(x)
    if x == 0:
        return "0"
    scientific = f"{x:.{digits - 1}e}"
    if not SMALLEST_IN_FULL <= abs(x) < LARGEST_IN_FULL:
        return scientific
    exponent = int(scientific.partition("e")[2])
    return f"{x:,.{max(digits - 1 - exponent, 0)}f}"


def money(x: float | None) -> str:
    """An amount, with decimals only where they matter: 1,250,000, 12.50, 0.004."""
    if x is None or not abs(x) < LARGEST_IN_FULL:
        return number(x)
    if 0 < abs(x) < 1:
        return f"{x:.3g}"
    return f"{x + 0.0:,.2f}".removesuffix(".00")


def percent(x: float | None, decimals: int | None = None) -> str:
    """A share as a percentage. By default, only 0 shows as 0% and only 1 as 100%."""
    if x is None or not abs(x) < 1e6:
        return _not_finite(x) if x is None or not math.isfinite(x) else f"{x:.2e}×100%"
    if decimals is not None:
        return f"{x:z,.{decimals}%}"
    if 1e-12 < x < 0.00005:
        return "<0.01%"
    if 0.99995 <= x < 1 - 1e-12:
        return ">99.99%"
    from_an_end = round(min(abs(x), abs(1 - x)), 12)
    if from_an_end == 0 or from_an_end >= 0.0995 or abs(x) > 1:
        return f"{x:z,.0%}"
    return f"{x:z.{1 if from_an_end >= 0.001 else 2}%}".replace(".0%", "%")


def p_value(p: float | None) -> str:
    """Two significant digits, or more where rounding would land on the customary 0.05."""
    if p is not None and p < 0.0001:
        return "<0.0001"
    return number(p, 3 if p is not None and abs(p - 0.05) < 0.001 else 2)


def interval(lower: float | None, upper: float | None, digits: int = 3) -> str:
    """Both limits, with enough digits to tell them apart."""
    while digits < 15 and lower != upper and number(lower, digits) == number(upper, digits):
        digits += 1
    return f"{number(lower, digits)} to {number(upper, digits)}"


def count(n: float, singular: str, plural: str | None = None) -> str:
    """A count with its noun: 1 study, 1,200 studies."""
    return f"{n:,.0f} {singular if n == 1 else plural or singular + 's'}"


def _not_finite(x: float | None) -> str:
    if x is None or math.isnan(x):
        return UNDEFINED
    return "∞" if x > 0 else "-∞"
