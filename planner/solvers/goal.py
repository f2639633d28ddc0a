"""What a search is asked for, and what it answers."""

import math
from dataclasses import dataclass
from typing import Literal

from estimators.arrays import Floats

# Gaps below this are rounding, and count as 0.
RESOLUTION = 1e-9
# Plans whose values are this close are equally good.
TIE = 1e-12


@dataclass(frozen=True)
class Goal:
    """The plan of the greatest value within the budget, or the cheapest that reaches a target.

    Attributes
    ----------
    solver
        `exact`, `greedy`, `local` or `milp`.
    gap
        The search ends once no plan can be better by more than this share.
    target
        A value to reach at the least cost, whatever the budget.
    scale
        The gap is a share of the plan's value, or of this if it is larger. A net value may be 0.
    to_beat
        Only decide whether some plan's value exceeds this, or for a target whether some plan
        costs less. The search ends at the first such plan, or once its bound rules one out.
    nodes
        Give up on a proof, and even on a plan, once the tree has this many nodes.
    """

    solver: str = "exact"
    gap: float = 0.0
    target: float | None = None
    scale: float = 0.0
    to_beat: float | None = None
    nodes: float = math.inf


@dataclass(frozen=True)
class Solution:
    """A plan that has passed the exact check, with the proof of how good it is.

    Attributes
    ----------
    value
        Of the problem's objective.
    bound
        No plan has a greater value. For a target, no plan that reaches it costs less.
    gap
        By what share the best plan could be better than this one.
    reached
        False if the plan misses the target. It is then the best that any budget was found to buy.
    """

    counts: Floats
    value: float
    bound: float
    gap: float
    status: Literal["optimal", "feasible"]
    reached: bool = True


def relative_gap(value: float, bound: float, scale: float = 0.0) -> float:
    """Return how far a bound is above a value, as a share of the value or of a larger scale."""
    size = max(abs(value), scale)
    if bound - value <= RESOLUTION * size:
        return 0.0
    return (bound - value) / size if 0 < size < math.inf else math.inf
