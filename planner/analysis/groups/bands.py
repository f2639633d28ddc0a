"""The band in which a family's controls put a study of no effect, at each standard error."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.calibrated import ControlsPosterior

Points = tuple[Floats, Floats]


class Band(NamedTuple):
    """Estimates and SEs to plot, and the band's limits and middle at each of the SEs `heights`."""

    name: str
    controls: Points
    studies: Points
    heights: Floats
    low: Floats
    middle: Floats
    high: Floats


def fit_band(name: str, controls: Points, studies: Points | None, level: float) -> Band:
    """Fit the band to two or more controls."""
    y, se = controls
    studies = studies or (y[:0], se[:0])
    # A few controls with huge SEs say nothing, and would flatten all the rest.
    top = 1.08 * max(min(se.max(), 8 * np.median(se)), studies[1].max(initial=0.0))
    heights = top * np.linspace(0.0, 1.0, 16) ** 1.5
    posterior, tails = ControlsPosterior(y, se), ((1.0 - level) / 2, 0.5, (1.0 + level) / 2)
    low, middle, high = np.array([posterior.prediction_quantiles(tails, h) for h in heights]).T
    return Band(name, controls, studies, heights, low, middle, high)
