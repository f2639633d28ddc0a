"""What precision is worth: the expected value of sample information, or a smaller variance.

A decision flips at a threshold, and a wrong one loses a stake for each unit by which the effect
is on the other side. Under a normal belief the value of new evidence has a closed form, the unit
normal loss integral. docs/methods/decisions.md derives it.
"""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats, Ints

# Beyond this many SDs the normal density is 0 in floating point.
_FAR = 40.0


def sample_value(
    stake: ArrayLike, distance: ArrayLike, sd: ArrayLike, sd_after: ArrayLike = 0.0
) -> Floats:
    """Return the expected gain from deciding once the belief's SD has fallen to `sd_after`.

    `distance` is that of the belief's mean from the threshold. At the default `sd_after` this is
    the value of perfect information, which is also the expected loss of deciding now.
    """
    movement = np.sqrt(np.maximum(np.square(sd) - np.square(sd_after), 0.0))
    return np.multiply(stake, _expected_crossing(np.abs(distance), movement))


def _expected_crossing(distance: Floats, movement: Floats) -> Floats:
    """Return E max(0, X − distance) for X ~ N(0, movement²)."""
    from scipy.special import ndtr

    z = _standardised(distance, movement)
    return movement * np.maximum(_density(z) - z * ndtr(-z), 0.0)


def _standardised(distance: Floats, movement: Floats) -> Floats:
    return np.minimum(distance / np.maximum(movement, 1e-150), _FAR)


def _density(z: Floats) -> Floats:
    return np.exp(-0.5 * z**2) / math.sqrt(2.0 * math.pi)


@dataclass(frozen=True)
class Payoff:
    """A rising function of each question's precision, convex up to a point and then concave.

    Every field has one entry for each question, and methods broadcast against them.
    """

    def value(self, precision: Floats) -> Floats:
        raise NotImplementedError

    def slope(self, precision: Floats) -> Floats:
        """Return the derivative. At a corner, it is that of a point just above."""
        raise NotImplementedError

    def inflection(self) -> Floats:
        """Return the precision from which the function is concave."""
        raise NotImplementedError

    def at(self, questions: Ints | int) -> Self:
        """Return the payoffs of these questions, by an index of any shape."""
        return type(self)(*(getattr(self, field.name)[questions] for field in fields(self)))


@dataclass(frozen=True)
class SampleValue(Payoff):
    """`sample_value` as a function of the precision of all the studies.

    Attributes
    ----------
    sd
        Of the belief, once the completed studies have updated it.
    known
        The precision of those studies. Only what lies above it is new.
    """

    stake: Floats
    distance: Floats
    sd: Floats
    known: Floats

    def value(self, precision: Floats) -> Floats:
        gain = self._gain(precision)
        movement = self.sd * np.sqrt(gain / (1.0 + gain))
        return self.stake * _expected_crossing(self.distance, movement)

    def slope(self, precision: Floats) -> Floats:
        # On the threshold the value starts as a square root, whose slope is infinite.
        gain = np.maximum(self._gain(precision), 1e-14)
        share = np.sqrt(gain / (1.0 + gain))
        density = _density(_standardised(self.distance, self.sd * share))
        return self.stake * self.sd**3 * density / (2.0 * share * (1.0 + gain) ** 2)

    def inflection(self) -> Floats:
        # With d = distance/sd, the slope peaks at the root of 4·gain² + (1 − d²)·gain − d².
        squared = (self.distance / self.sd) ** 2
        gain = (squared - 1.0 + np.sqrt((1.0 - squared) ** 2 + 16.0 * squared)) / 8.0
        return self.known + gain / self.sd**2

    def perfect(self) -> Floats:
        """Return the value of perfect information."""
        return sample_value(self.stake, self.distance, self.sd)

    def sd_after(self, precision: Floats) -> Floats:
        return self.sd / np.sqrt(1.0 + self._gain(precision))

    def _gain(self, precision: Floats) -> Floats:
        """Return the new precision as a multiple of the belief's."""
        return np.maximum(precision - self.known, 0.0) * self.sd**2


@dataclass(frozen=True)
class WeightedVariance(Payoff):
    """Minus weight/(prior + precision), where `prior` is the precision of a belief.

    Attributes
    ----------
    least
        Below this total precision the curve follows its tangent. A question with neither a belief
        nor evidence then costs a large finite amount, 2·weight/least.
    """

    weight: Floats
    prior: Floats
    least: Floats

    def value(self, precision: Floats) -> Floats:
        total = self.prior + precision
        held = np.maximum(total, self.least)
        return -self.weight / held * (2.0 - total / held)

    def slope(self, precision: Floats) -> Floats:
        return self.weight / np.maximum(self.prior + precision, self.least) ** 2

    def inflection(self) -> Floats:
        return np.zeros_like(self.weight)


@dataclass(frozen=True)
class ShareOfFloor(Payoff):
    """Precision as a share of the least that is asked for."""

    floor: Floats

    def value(self, precision: Floats) -> Floats:
        return precision / self.floor

    def slope(self, precision: Floats) -> Floats:
        return np.ones_like(precision) / self.floor

    def inflection(self) -> Floats:
        return np.zeros_like(self.floor)
