"""Power and width when completed studies already say something about the effect.

The limits then no longer move in step with the new studies' estimate: far from the completed
results the guards widen the interval. So each draw is analysed at its own value of that estimate.
It is importance sampling: pilot draws find where the verdict is in doubt, and most go there.
"""

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.forecast.curve import MAX_STEPS, PowerCurve, Steps
from estimators.forecast.probe import Probe

# Points from -1 to 1 span the threshold, the completed estimate, and this many SDs beyond both.
MARGIN = 6.0
_TAIL = np.array([1.3, 2.5, 20.0])
GRID = np.concatenate([-_TAIL[::-1], np.linspace(-1.0, 1.0, 15), _TAIL])
PILOT_REPS = 160
# The share of the draws that is spread evenly over the grid.
EVEN_SHARE = 0.12
# The doubt at a pilot draw comes from the verdicts of its neighbours, with these weights.
NEIGHBOURS = 0.1 + np.pad(np.ones(7), 17)
# Draws go within about this many SDs of an effect with 80% power, and elsewhere at this rate.
RELEVANT_SDS, ELSEWHERE = 1.2, 0.1
# The draws for each pair of pilot draws that disagree. They give an error of about 0.6 points.
REPS_PER_DOUBT = 90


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
    closer = _spread(places, _doubt(found), pilot)
    places, found = np.append(places, closer), np.hstack([found, verdicts(at(closer))])
    order = np.argsort(places)
    places, found = places[order], found[:, order]
    reps = max(min(REPS_PER_DOUBT * int(_differences(found).sum()), most), pilot)
    need = _doubt(found) * _relevance(at(places), found, probe.noise)
    # The pilots chose the places, so only fresh draws are unbiased.
    distances = at(_spread(places, need, reps))
    above, below = verdicts(distances)
    return reps, _steps(distances, above), _steps(-distances[::-1], below[::-1])


def _differences(verdicts: Bools) -> Bools:
    """Mark the gaps between neighbouring draws whose verdicts differ."""
    return (verdicts[:, 1:] != verdicts[:, :-1]).any(axis=0)


def _doubt(verdicts: Bools) -> Floats:
    """Return, for each gap between draws, a guess at the SD of a verdict there."""
    return np.sqrt(np.convolve(_differences(verdicts), NEIGHBOURS, "same"))


def _relevance(distances: Floats, verdicts: Bools, noise: float) -> Floats:
    """Weigh each gap by how much it bears on the effects, on either side, that have 80% power."""
    above, below = _steps(distances, verdicts[0]), _steps(-distances[::-1], verdicts[1, ::-1])
    rough = PowerCurve(np.nan, 0, 0.0, noise, above, below)
    effects = rough.detectable_effect(0.8, "above"), -rough.detectable_effect(0.8, "below")
    scores = (distances[1:, None] - effects) / (RELEVANT_SDS * noise)
    return ELSEWHERE + np.exp(-(scores**2) / 2).max(axis=1)


def _spread(places: Floats, need: Floats, size: int) -> Floats:
    """Return rising places from 0 to 1, whose density between the given ones follows `need`."""
    gaps = np.diff(places)
    mass = EVEN_SHARE * gaps + (1.0 - EVEN_SHARE) * gaps * need / (gaps @ need or 1.0)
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
