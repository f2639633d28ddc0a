"""Choose the column to branch on from what earlier branches lost (Bénichou and others, 1971)."""

import numpy as np

from estimators.arrays import Floats, Ints

# A column is taken to lose in proportion to its cost. That guess counts as this many branches.
_GUESS_WEIGHT = 0.3


class PseudoCosts:
    """What a branch down (0) and up (1) on each column has lost, for each unit that it moved."""

    def __init__(self, cost: Floats) -> None:
        self._cost = cost + 1e-3 * cost.mean() + 1e-100
        self._loss = np.zeros((2, len(cost)))
        self._times = np.zeros((2, len(cost)))
        self._all_loss = self._all_cost = 1e-100

    def record(self, column: int, up: bool, loss: float) -> None:
        if column < len(self._cost):
            self._loss[int(up), column] += loss
            self._times[int(up), column] += 1.0
            self._all_loss += loss
            self._all_cost += self._cost[column]

    def best(self, columns: Ints, values: Floats) -> int:
        """Return the fractional column whose two branches promise the greatest product of losses.

        A column that is no count, but part of an objective's own model, goes first.
        """
        if columns[-1] >= len(self._cost):
            return int(columns[-1])
        guess = _GUESS_WEIGHT * self._cost[columns] * (self._all_loss / self._all_cost)
        down, up = (self._loss[:, columns] + guess) / (self._times[:, columns] + _GUESS_WEIGHT)
        part = values[columns] % 1.0
        return int(columns[np.argmax(down * part * up * (1.0 - part))])
