"""Where to start: a small problem that resembles a large one, and a mixture that fits every row."""

import numpy as np

from estimators.arrays import Floats, Ints

FIRST_COLUMNS = 16


def summary(likelihood: Floats, frequency: Floats, totals: Floats) -> tuple[Ints, Floats]:
    """Return one row to stand for each group of similar rows, and the groups' frequencies.

    Rows are alike if they have the same centre and spread along the grid. That is only a guess,
    but a wrong one costs no more than time: the final steps use every row.
    """
    rows, columns = likelihood.shape
    position = np.linspace(0.0, 1.0, columns)
    centre = likelihood @ position / totals
    spread = np.log(np.abs(likelihood @ position**2 / totals - centre**2) + columns**-2.0)
    across = centre * (0.2 * rows**0.5 / np.exp(spread.mean() / 2))
    up = (spread.max() - spread) * (0.2 * rows**0.25)
    group = across.astype(int) + (int(across.max()) + 1) * up.astype(int)
    mass = np.bincount(group, frequency).astype(float)
    used = np.flatnonzero(mass)
    mass[mass == 0] = 1.0
    distance = np.zeros(rows)
    for place in (across, up):
        distance += (place - (np.bincount(group, frequency * place) / mass)[group]) ** 2
    least = np.full(len(mass), np.inf)
    np.minimum.at(least, group, distance)
    central = np.flatnonzero(distance == least[group])
    leader = np.zeros(len(mass), dtype=int)
    leader[group[central]] = central
    return leader[used], mass[used]


def spread_out(columns: int) -> Floats:
    """Return equal weights on a few columns, evenly spaced."""
    weights = np.zeros(columns)
    weights[np.arange(FIRST_COLUMNS) * (columns - 1) // (FIRST_COLUMNS - 1)] = 1.0
    return weights / weights.sum()


def cover(
    likelihood: Floats, frequency: Floats, totals: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return `weights`, with mass added for rows that they nearly rule out, and the fit.

    At the optimum, no row's likelihood is below its frequency times its best column's.
    """
    fitted = likelihood @ weights
    fair = totals * frequency / len(weights)
    starved = np.flatnonzero(fitted < fair)
    if not starved.size:
        return weights.copy(), fitted
    weights = weights.copy()
    while starved.size:
        rows = starved[:: -(-starved.size // FIRST_COLUMNS)]
        best = likelihood[rows].argmax(axis=1)
        np.add.at(weights, best, 2.0 * frequency[rows])
        starved = starved[likelihood[np.ix_(starved, best)] @ weights[best] < fair[starved]]
    weights /= weights.sum()
    return weights, likelihood @ weights
