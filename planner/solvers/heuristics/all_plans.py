"""List every plan of a small subproblem, by breadth-first enumeration with pruning."""

import numpy as np

from estimators.arrays import Floats
from planner.solvers.model.subproblem import Subproblem

# With more open columns than this, the plans are hardly ever few.
_MOST_COLUMNS = 48


def all_plans(subproblem: Subproblem, most: int) -> Floats | None:
    """Return the counts (plans, columns) of all that meet the budget and the rules.

    None if the list, or a stage on the way to it, would be longer than `most`.
    """
    columns = len(subproblem)
    if columns > _MOST_COLUMNS:
        return None
    matrix = np.vstack([subproblem.cost, subproblem.rows.dense(columns)])
    # The room in each row if every column that is still to be chosen does its best to help.
    relief = np.minimum(matrix, 0.0) * subproblem.upper
    room = np.append(subproblem.budget, subproblem.rows.limit) - relief.sum(axis=1)
    plans, rooms = np.zeros((1, columns)), room[None]
    # Prerequisites and dear columns come first, since they rule out the most.
    for column in np.lexsort((-subproblem.cost, ~subproblem.helps_a_rule)):
        rows = np.flatnonzero(matrix[:, column])
        values = matrix[rows, column]
        steps = (rooms[:, rows] + relief[rows, column]) / values
        fewest = np.ceil(steps[:, values < 0].max(axis=1, initial=0.0) - 1e-9)
        upper = subproblem.upper[column]
        largest = np.floor(steps[:, values > 0].min(axis=1, initial=upper) + 1e-9)
        choices = np.maximum(largest - fewest + 1, 0)
        if choices.sum() > most:
            return None
        parent = np.repeat(np.arange(len(plans)), choices.astype(int))
        first = np.cumsum(choices) - choices
        plans, rooms = plans[parent], rooms[parent]
        plans[:, column] = fewest[parent] + np.arange(len(parent)) - first[parent]
        rooms[:, rows] += relief[rows, column] - plans[:, column, None] * values
    return plans
