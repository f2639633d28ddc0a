"""Probabilities and quantiles of a smooth density that is known on an even grid."""

from collections.abc import Iterator

import numpy as np

from estimators.arrays import Floats, Ints

# Working arrays of this many elements stay in the processor's cache.
BLOCK = 2**16
UPSAMPLING = 4


def blocks(length: int, width: int, size: int = BLOCK) -> Iterator[slice]:
    """Slices of `length` rows, each with about `size` elements if a row has `width`."""
    step = max(1, size // max(width, 1))
    return (slice(start, start + step) for start in range(0, length, step))


def normalised(log_weight: Floats) -> Floats:
    """Log weights whose exponentials sum to 1 along the last axis."""
    shifted = log_weight - log_weight.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


class Cumulative:
    """The distribution functions of densities, one a row, that vanish at both ends of their grid.

    Positions count the grid's steps. The density's square root is interpolated by Fourier series:
    it is smoother than the density, and its square cannot be negative.
    """

    def __init__(self, density: Floats) -> None:
        size = density.shape[-1] + -density.shape[-1] % 8
        spectrum = np.fft.rfft(np.sqrt(density), size)
        spectrum[:, -1] /= 2
        fine = np.square(np.fft.irfft(spectrum, UPSAMPLING * size))
        fine /= fine.sum(axis=-1, keepdims=True)
        # The trapezoid rule, with the first term of Euler and Maclaurin's correction.
        below = fine.cumsum(axis=-1) - fine / 2
        below[:, 1:-1] -= (fine[:, 2:] - fine[:, :-2]) / 24
        self._slope, self._below = fine, below

    def quantiles(self, probabilities: Floats) -> Floats:
        """The position of each probability in each row."""
        # Rows are laid end to end, two units apart, so that one search serves them all.
        rows, size = self._below.shape
        row = np.arange(rows)[:, None]
        passed = np.searchsorted((self._below + 2 * row).ravel(), probabilities + 2 * row)
        cell = np.minimum(np.maximum(passed - size * row - 1, 0), size - 2)
        start, rise, left, right = self._cell(cell)
        share = np.clip((probabilities - start) / rise, 0.0, 1.0)
        return (cell + _hermite(share, 1.0 / left, 1.0 / right)) / UPSAMPLING

    def probability(self, position: Floats) -> Floats:
        """The probability below each position, of shape (rows, positions)."""
        position = np.clip(position * UPSAMPLING, 0.0, self._below.shape[-1] - 1.001)
        cell = position.astype(int)
        start, rise, left, right = self._cell(cell)
        return start + rise * _hermite(position - cell, left, right)

    def _cell(self, cell: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """The probability below a cell and in it, and the density at its ends over its mean."""
        rows = np.arange(len(cell))[:, None]
        start = self._below[rows, cell]
        rise = np.maximum(self._below[rows, cell + 1] - start, 1e-300)
        # Within these limits the cubic and its inverse both rise.
        left, right = np.clip(
            [self._slope[rows, cell], self._slope[rows, cell + 1]] / rise, 1 / 3, 3
        )
        return start, rise, left, right


def _hermite(x: Floats, left: Floats, right: Floats) -> Floats:
    """The cubic from (0, 0) to (1, 1) with these slopes at its ends."""
    return x + x * (1.0 - x) * ((1.0 - x) * (left - 1.0) - x * (right - 1.0))
