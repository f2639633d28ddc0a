"""Power as a function of the true effect: a step function smoothed by a normal error."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.crossing import bisect
from estimators.distributions import normal_below
from estimators.errors import InputError

Side = Literal["above", "below"] | None

# Simulated steps are merged into at most this many.
MAX_STEPS = 256
# A belief is split into this many normals, each with this share of its SD.
BELIEF_NODES, NARROW = 31, 0.4


class Steps(NamedTuple):
    """The chance that the interval lies wholly on one side of the threshold.

    It changes by each height where the new studies' estimate passes that position. Positions are
    distances from the threshold, towards that side.
    """

    positions: Floats
    heights: Floats

    @classmethod
    def of(cls, positions: Floats) -> "Steps":
        """Return equally likely steps from 0 to 1. Neighbours are merged into their mean."""
        ordered = np.sort(positions, axis=None)
        groups = min(len(ordered), MAX_STEPS)
        starts = np.arange(groups) * len(ordered) // groups
        sizes = np.diff(starts, append=len(ordered))
        return cls(np.add.reduceat(ordered, starts) / sizes, sizes / len(ordered))

    def smoothed(self, distance: Floats, sd: Floats) -> Floats:
        """Return the chance, averaged over an estimate that is normal about `distance`."""
        return normal_below((distance[..., None] - self.positions) / sd) @ self.heights


@dataclass(frozen=True)
class PowerCurve:
    """The chance that the 95% interval excludes a threshold, as a function of the true effect.

    Where a method takes a `side`, only intervals wholly "above" or "below" the threshold count.

    Attributes
    ----------
    median_width
        Of the interval; infinite if the plan gives no answer.
    reps
        How many times the plan was simulated; 0 where a formula is exact.
    noise
        The SD of the new studies' estimate about the true effect.
    gains
        If the studies' SEs depend on the effect: distances from the threshold, and at each the
        log of the planned SE over the actual one. Power there is that at the stretched distance.
    """

    median_width: float
    reps: int
    threshold: float
    noise: float
    above: Steps
    below: Steps
    gains: tuple[Floats, Floats] | None = None

    def power(self, effect: ArrayLike, side: Side = None) -> Floats:
        """Return the power at an effect, or at each of an array of them."""
        return self.average_power(effect, 0.0, side)

    def average_power(self, mean: ArrayLike, sd: float, side: Side = None) -> Floats:
        """Return the power averaged over a normal belief about the effect (its assurance)."""
        if side not in (None, "above", "below"):
            raise InputError(f"There is no side {side!r}. Give 'above', 'below' or None.")
        distance = np.asarray(mean, dtype=float) - self.threshold
        if self.gains is None:
            return self._chance(distance, sd, side)
        if not sd:
            return self._chance(distance * np.exp(np.interp(distance, *self.gains)), 0.0, side)
        # The belief is a mixture of narrow normals, over each of which the SEs hardly change.
        nodes, weights = np.polynomial.hermite_e.hermegauss(BELIEF_NODES)
        centres = distance[..., None] + sd * math.sqrt(1.0 - NARROW**2) * nodes
        factors = np.exp(np.interp(centres, *self.gains))
        return (
            self._chance(centres * factors, NARROW * sd * factors, side) @ weights / weights.sum()
        )

    def detectable_effect(self, power: float = 0.8, side: Side = None) -> float:
        """Return the least distance from the threshold at which the power is this high.

        It is measured upwards, unless `side` is "below", and is infinite if there is none.
        """
        if not 0.0 < power < 1.0:
            raise InputError(f"The power is {power:g}. It must lie between 0 and 1, as 0.8 does.")
        sign, steps = (-1.0, self.below) if side == "below" else (1.0, self.above)

        def suffices(distance: float) -> bool:
            return bool(self.power(self.threshold + sign * distance, side) >= power)

        if suffices(0.0):
            return 0.0
        last = np.max(steps.positions, initial=0.0, where=np.isfinite(steps.positions))
        # After results the power can fall again, so the search walks outwards.
        before, after = 0.0, self.noise / 2
        while not suffices(after):
            if after > 4.0 * last + 20.0 * self.noise:
                return math.inf
            before, after = after, 1.4 * after
        return bisect(suffices, before, after).after

    def _chance(self, distance: Floats, sd: Floats | float, side: Side) -> Floats:
        spread = np.hypot(self.noise, sd)[..., None]
        above = 0.0 if side == "below" else self.above.smoothed(distance, spread)
        below = 0.0 if side == "above" else self.below.smoothed(-distance, spread)
        return np.clip(np.add(above, below), 0.0, 1.0)
