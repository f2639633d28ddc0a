"""Power and width when completed studies already say something about the effect.

The limits then no longer move in step with the new studies' estimate: far from the completed
results the guards widen the interval. So a few draws trace each limit over a grid of that estimate,
and many draws are analysed only where the trace crosses the threshold.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.distributions import normal_quantile
from estimators.forecast.curve import Steps
from estimators.forecast.probe import Probe

TRACED_REPS = 8
# Points between -1 and 1 span the threshold, the completed estimate, and this many SDs beyond both.
MARGIN = 4.0
_TAIL = np.array([1.3, 2.0, 4.0, 20.0])
GRID = np.concatenate([-_TAIL[::-1], np.linspace(-1.0, 1.0, 17), _TAIL])


def conditional_width(probe: Probe, reps: int) -> float:
    """Return the median width over the posterior of the effect, by stratified sampling."""
    estimates = np.zeros(reps)
    if probe.noise < np.inf:
        scores = np.array([normal_quantile((i + 0.5) / reps) for i in range(reps)])
        estimates = probe.centre + np.hypot(probe.noise, probe.doubt) * scores
    lower, upper = probe.limits(probe.draw(reps), estimates)
    return float(np.median(np.nan_to_num(upper - lower, nan=np.inf, posinf=np.inf)))


def conditional_steps(probe: Probe, threshold: float, reps: int) -> tuple[Steps, Steps]:
    """Return the chances that the interval lies above the threshold, and that it lies below."""
    results = probe.draw(reps)
    if probe.noise == np.inf:
        lower, upper = probe.limits(results)
        above, below = np.mean([lower > threshold, upper < threshold], axis=1, keepdims=True)
        always = np.array([-np.inf])
        return Steps(always, above), Steps(always, below)

    middle = (probe.centre - threshold) / 2
    grid = middle + (abs(middle) + MARGIN * probe.noise) * GRID
    limits = probe.limits(probe.draw(TRACED_REPS), threshold + grid[:, None])
    lower, upper = np.median(limits, axis=-1) - threshold
    steps = []
    # The lower side is the mirror image of the upper one.
    for limit, sign, points, trace in ((0, 1, grid, lower), (1, -1, -grid[::-1], -upper[::-1])):
        crossings = _crossings(points, trace, Steps(np.zeros(1), np.ones(1))).positions
        anchor = min(crossings[np.isfinite(crossings)], key=abs, default=None)
        if anchor is None:
            anchor = points[np.argmin(np.abs(trace))]
        clearance = sign * (probe.limits(results, threshold + sign * anchor)[limit] - threshold)
        offsets = Steps.of(clearance - np.interp(anchor, points, trace))
        steps.append(_crossings(points, trace, offsets))
    return steps[0], steps[1]


def _crossings(points: Floats, trace: Floats, offsets: Steps) -> Steps:
    """Return the steps of the chance that the trace, plus a random offset, is above 0."""
    values = trace + offsets.positions[:, None]
    clear = values > 0
    draw, cell = np.nonzero(clear[:, 1:] != clear[:, :-1])
    left, right = values[draw, cell], values[draw, cell + 1]
    positions = points[cell] + np.diff(points)[cell] * left / (left - right)
    heights = offsets.heights[draw] * np.sign(right - left)
    return Steps(np.append(positions, -np.inf), np.append(heights, offsets.heights @ clear[:, 0]))
