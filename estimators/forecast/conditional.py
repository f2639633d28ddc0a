"""Power and width when completed studies already say something about the effect.

The limits then no longer move in step with the new studies' estimate: far from the completed
results the guards widen the interval. So each draw is analysed at its own value of that estimate.
It is importance sampling: pilot draws find where the verdict is in doubt, and most go there.
"""

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.forecast.curve import MAX_STEPS, Steps
from estimators.forecast.probe import Probe

# Points from -1 to 1 span the threshold, the completed estimate, and this many SDs beyond both.
MARGIN = 6.0
_TAIL = np.array([1.3, 2.5, 20.0])
GRID = np.concatenate([-_TAIL[::-1], np.linspace(-1.0, 1.0, 15), _TAIL])
PILOT_REPS = 160
# The share of the draws that is spread evenly over the grid.
EVEN_SHARE = 0.2
# The doubt at a pilot draw comes from the verdicts of its neighbours, with these weights.
NEIGHBOURS = 0.03 + np.pad(np.ones(5), 12)
# The draws for each pair of pilot draws that disagree. They give an error of about 0.7 points.
REPS_PER_DOUBT = 120


def conditional_width(probe: Probe, reps: int) -> float:
    """Return the median width over the posterior of the effect."""
    lower, upper = probe.limits(probe.draw(reps), probe.likely_estimates(reps))
    return float(np.median(np.nan_to_num(upper - lower, nan=np.inf, posinf=np.inf)))


def conditional_steps(probe: Probe, threshold: float, most: int) -> tuple[int, Steps, Steps]:
    """Return the number of draws, and the chances of an interval above and below the threshold."""

    def verdicts(distances: Floats) -> Bools:
        lower, upper = probe.limits(probe.draw(len(distances)), threshold + distances)
        return np.array([lower > threshold, upper < threshold])

    if probe.noise == np.inf:
        above, below = verdicts(np.zeros(most)).mean(axis=1, keepdims=True)
        always = np.array([-np.inf])
        return most, Steps(always, above), Steps(always, below)

    middle = (probe.centre - threshold) / 2
    grid = middle + (abs(middle) + MARGIN * probe.noise) * GRID

    def at(places: Floats) -> Floats:
        return np.interp(places, np.linspace(0.0, 1.0, len(grid)), grid)

    pilot = max(min(PILOT_REPS, most // 4), len(NEIGHBOURS) + 1)
    places = np.linspace(0.0, 1.0, pilot)
    found = verdicts(at(places))
    closer = _where_in_doubt(places, _differences(found), pilot)
    places, found = np.append(places, closer), np.hstack([found, verdicts(at(closer))])
    order = np.argsort(places)
    differ = _differences(found[:, order])
    reps = max(min(REPS_PER_DOUBT * int(differ.sum()), most), pilot)
    # The pilots chose the places, so only fresh draws are unbiased.
    distances = at(_where_in_doubt(places[order], differ, reps))
    above, below = verdicts(distances)
    return reps, _steps(distances, above), _steps(-distances[::-1], below[::-1])


def _differences(verdicts: Bools) -> Bools:
    """Mark the gaps between neighbouring draws whose verdicts differ."""
    return (verdicts[:, 1:] != verdicts[:, :-1]).any(axis=0)


def _where_in_doubt(places: Floats, differ: Bools, size: int) -> Floats:
    """Return rising places from 0 to 1, closest around the gaps that are marked."""
    gaps = np.diff(places)
    doubt = gaps * np.sqrt(np.convolve(differ, NEIGHBOURS, "same"))
    mass = EVEN_SHARE * gaps + (1.0 - EVEN_SHARE) * doubt / (doubt.sum() or 1.0)
    below = np.append(0.0, mass.cumsum())
    return np.interp((np.arange(size) + 0.5) / size * below[-1], below, places)


def _steps(distances: Floats, clear: Bools) -> Steps:
    """Return the step function that takes the mean verdict of each run of neighbouring draws."""
    size = len(distances)
    starts = np.arange(0, size, max(size // MAX_STEPS, 1))
    heights = np.diff(
        np.add.reduceat(clear * 1.0, starts) / np.diff(starts, append=size), prepend=0.0
    )
    positions = np.append(-np.inf, (distances[starts[1:]] + distances[starts[1:] - 1]) / 2)
    return Steps(positions[heights != 0], heights[heights != 0])
