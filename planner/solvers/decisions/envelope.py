"""An S-shaped payoff in a linear model: a concave envelope, split where it is too high.

A piece of the curve lies under its envelope: a chord from its left end, and then tangents. Where
a whole-number solution sits on a chord, the piece is split there, with a binary column that fills
the left part before the right. This is the incremental model of a piecewise-linear function, grown
only where the search needs it.
"""

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

from estimators.arrays import Floats
from estimators.value import Payoff
from planner.solvers.milp.linear import LinearModel

# Points that are closer than this share of the precision count as one.
_SAME = 1e-9
_KNEE_GRID = np.linspace(0.0, 1.0, 33) ** 3


@dataclass
class _Piece:
    """The curve from `low` to `high`.

    The column `run` holds how far precision has gone into it, and `rise` holds `offset` plus what
    that has paid. From `knee` on, the envelope is the curve itself.
    """

    low: float
    high: float
    knee: float
    run: int
    rise: int
    offset: float = 0.0
    touched: list[float] = field(default_factory=list)


class Envelope:
    """Holds a model's column `rise` to payoff(low + run_unit·run)/unit, up to precision `high`."""

    def __init__(
        self,
        model: LinearModel,
        payoff: Payoff,
        span: tuple[float, float],
        run: tuple[int, float],
        rise: tuple[int, float],
    ) -> None:
        self._model = model
        self._payoff = payoff
        self._run_unit, self._unit = run[1], rise[1]
        self._binaries: list[int] = []
        low, high = span
        self._pieces = [self._piece(low, high, run[0], rise[0], self._height(low))]

    def touch(self, points: Floats) -> None:
        """Add the tangents at those of these precisions where the envelope is the curve."""
        for piece in self._pieces:
            inside = points[(points >= piece.knee) & (points <= piece.high)]
            if piece.knee < piece.high and inside.size:
                self._add_tangents(piece, inside)

    def split(self, point: float, values: Floats) -> None:
        """Make the bound exact at a precision that lies under a chord."""
        chosen = values[[binary for binary in self._binaries if binary < len(values)]]
        if (np.abs(chosen - np.rint(chosen)) > 1e-6).any():
            # Branching on the earlier splits comes first.
            return
        index = max(bisect_right([piece.low for piece in self._pieces], point) - 1, 0)
        piece = self._pieces[index]
        if not piece.low * (1 + _SAME) < point < min(piece.knee, piece.high * (1 - _SAME)):
            return
        model = self._model
        ends = np.array([piece.low, point, piece.high])
        lengths = np.diff(ends) / self._run_unit
        left, right = model.add_columns(lengths)
        rises = model.add_columns(np.diff(self._payoff.value(ends)) / self._unit)
        [binary] = model.add_columns([1.0], whole=True)
        model.add_dense([piece.run, left, right], [[1.0, -1.0, -1.0], [-1.0, 1.0, 1.0]], 0.0)
        model.add_dense([piece.rise, *rises], [[1.0, -1.0, -1.0]], piece.offset)
        model.add_dense(
            [[left, binary], [right, binary]], [[-1, lengths[0]], [1, -lengths[1]]], 0.0
        )
        self._binaries.append(int(binary))
        self._pieces[index : index + 1] = [
            self._piece(piece.low, point, left, rises[0]),
            self._piece(point, piece.high, right, rises[1]),
        ]

    def _height(self, precision: float) -> float:
        return float(self._payoff.value(np.array(precision))) / self._unit

    def _piece(self, low: float, high: float, run: int, rise: int, offset: float = 0.0) -> _Piece:
        piece = _Piece(low, high, self._knee(low, high), run, rise, offset)
        if piece.knee < high:
            self._add_tangents(piece, piece.knee + (high - piece.knee) * _KNEE_GRID[::4])
        else:
            slope = (self._height(high) - self._height(low)) / (high - low or 1.0) * self._run_unit
            self._model.add_dense([rise, run], [[1.0, -slope]], offset)
        return piece

    def _knee(self, low: float, high: float) -> float:
        """Return where a tangent passes through the curve's point at `low`, or else `high`.

        It errs to the left, by far less than any gap: tangents there are lifted to stay valid.
        """
        payoff = self._payoff
        left, right = min(max(float(payoff.inflection()), low), high), high
        if left == low:
            return low
        start = payoff.value(np.array(low))
        for _ in range(6):
            points = left + (right - left) * _KNEE_GRID
            clears = payoff.value(points) - payoff.slope(points) * (points - low) > start
            if not clears.any():
                return right
            first = int(clears.argmax())
            left, right = points[max(first - 1, 0)], points[first]
        return float(left)

    def _add_tangents(self, piece: _Piece, points: Floats) -> None:
        if piece.touched:
            distance = np.abs(points[:, None] - piece.touched).min(axis=1)
            points = points[distance > _SAME * points]
        if not points.size:
            return
        piece.touched += points.tolist()
        slope = self._payoff.slope(points) / self._unit
        at_low = self._payoff.value(points) / self._unit - slope * (points - piece.low)
        lift = np.maximum(at_low - self._height(piece.low), 0.0)
        values = np.column_stack([np.ones(len(points)), -slope * self._run_unit])
        self._model.add_dense([piece.rise, piece.run], values, piece.offset + lift)
