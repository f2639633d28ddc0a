"""Where a condition on one number turns from false to true, by bisection."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats

# More halvings than this cannot narrow a bracket of floats that started at a sane size.
MAX_STEPS = 200


class Bracket(NamedTuple):
    """Two close values: the condition is false at `before` and true at `after`."""

    before: float
    after: float


def bisect(
    crossed: Callable[[float], bool],
    before: float,
    after: float,
    *,
    relative: float = 1e-9,
    absolute: float = 0.0,
    snap: Callable[[float], float] = float,
    steps: int = MAX_STEPS,
) -> Bracket:
    """Narrow a bracket until it is no wider than `absolute` + `relative`·|after|.

    The ends may be in either order, and are not tried. `snap` moves each midpoint to a value that
    the caller prefers, such as a round one; the search ends if that is not inside the bracket.
    """
    for _ in range(steps):
        if abs(after - before) <= absolute + relative * abs(after):
            break
        middle = snap((before + after) / 2)
        if not min(before, after) < middle < max(before, after):
            break
        if crossed(middle):
            after = middle
        else:
            before = middle
    return Bracket(before, after)


def first_crossing(crossed: Callable[[Floats], Bools], grid: Floats, rounds: int = 4) -> float:
    """The first value along `grid` at which a condition holds; infinite if it holds at none.

    This is for a condition that is cheap to test on many values at once, and that may turn more
    than once. Each round after the first narrows the bracket elevenfold.
    """
    holds = crossed(grid)
    if not holds.any():
        return np.inf
    if holds[0]:
        return float(grid[0])
    first = int(holds.argmax())
    for _ in range(rounds - 1):
        grid = np.linspace(grid[first - 1], grid[first], 12)
        first = 1 + int(np.append(crossed(grid[1:-1]), True).argmax())
    return float(grid[first - 1 : first + 1].mean())
