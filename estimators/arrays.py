"""Array types, the range of users' numbers, and sums by group."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# The range of users' numbers. Their fourth powers stay far from overflow and underflow.
SMALLEST, LARGEST = 1e-30, 1e30


def totals(group: Ints, values: Floats | Bools, groups: int = 0) -> Floats:
    """The sum of the values in each group, for at least this many groups."""
    return np.bincount(group, values, groups).astype(float, copy=False)
