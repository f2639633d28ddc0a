"""List what can be bought for one question, as boxes of the counts of its own columns.

Boxes are arrays of shape (2, boxes, columns), which hold their low and their high corners. A
column with few counts takes each in turn. One with many, such as a size, takes a few ranges.
"""

from dataclasses import dataclass, field

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from planner.solvers.model.subproblem import Subproblem

# A column with more counts than this is cut into ranges, each of which spans `_RATIO`.
FEW_COUNTS = 12
_RATIO = 3.0
# Choices are compared in pairs, up to this many.
_MOST_COMPARED = 400


class OwnRules:
    """The rules of a whole problem, by the questions whose own columns they name.

    Attributes
    ----------
    setups, gates
        The set-ups that own columns require, and which do: a mask (set-ups, questions, width).
        A study of several questions counts as a set-up that it requires itself.
    owner
        For each rule that says only that, or names one question's columns alone, that question.
        It is -1 for the others.
    """

    def __init__(self, whole: Subproblem, own: Ints) -> None:
        """`own` holds each question's columns, padded with -1."""
        self._rows = rows = whole.rows
        size = np.bincount(rows.row, minlength=len(rows))
        is_own = np.isin(rows.column, own)
        needy = is_own & (rows.value == 1)
        most = rows.total(needy * whole.upper[rows.column])
        needed = ~is_own & (-rows.value >= np.maximum(most, 1.0)[rows.row])
        self._is_gate = (size == 2) & (rows.limit == 0)
        self._is_gate &= (rows.total(needy) == 1) & (rows.total(needed) == 1)
        in_gate = self._is_gate[rows.row]
        self.setups, setup = np.unique(rows.column[needed & in_gate], return_inverse=True)
        requires = np.zeros((len(self.setups), len(whole) + 1), dtype=bool)
        requires[setup, rows.column[needy & in_gate]] = True
        # A study that answers several questions is to each of them what a set-up is.
        holders = np.bincount(own[own >= 0], minlength=len(whole))
        joint = np.flatnonzero((holders > 1) & (whole.upper == 1))
        self.setups = np.append(self.setups, joint)
        self.gates = np.concatenate([requires[:, own], own == joint[:, None, None]])

        self.owner = np.full(len(rows), -1)
        self._entries = [np.flatnonzero(np.isin(rows.column, columns)) for columns in own]
        for question, entries in enumerate(self._entries):
            named, times = np.unique(rows.row[entries], return_counts=True)
            self.owner[named[(times == size[named]) | self._is_gate[named]]] = question

    def naming(self, question: int, columns: Ints) -> tuple[Ints, Floats]:
        """Return the rules, but for gates, that name a question's columns, and their matrix."""
        rows, entries = self._rows, self._entries[question]
        entries = entries[~self._is_gate[rows.row[entries]]]
        named, row = np.unique(rows.row[entries], return_inverse=True)
        matrix = np.zeros((len(named), len(columns)))
        matrix[row, np.searchsorted(columns, rows.column[entries])] = rows.value[entries]
        return named, matrix


@dataclass(frozen=True)
class Lister:
    """One question's columns, with the rules that name them.

    Attributes
    ----------
    matrix, slack
        Those rules and last the budget, and the room that each leaves when every column stands
        where it helps that rule most.
    gates
        For each set-up that some of the columns only require, which do: shape (gates, columns).
        Those rules are not in `matrix`.
    bounds
        The least and the greatest counts: shape (2, columns).
    gains
        What each column adds to the question's sums: shape (columns, 4, groups).
    is_plain
        The columns that add a fixed amount to one family of this question, and to nothing else.
    is_shared
        The columns that other questions have too.
    tried
        For some columns, the only counts to list.
    """

    matrix: Floats
    slack: Floats
    gates: Floats
    bounds: Floats
    gains: Floats
    is_plain: Bools
    is_shared: Bools
    tried: dict[int, Floats] = field(default_factory=dict)

    def boxes(self, most: int) -> Floats | None:
        """Return boxes that hold a best choice under any prices; None if they exceed `most`."""
        lower, upper = self.bounds
        comparable = self.is_plain & (upper - lower < FEW_COUNTS)
        first_sum = (self.gains != 0).reshape(len(lower), 4 * self.gains.shape[2]).argmax(axis=1)
        sums = np.unique(first_sum[comparable])
        parts = [np.flatnonzero(comparable & (first_sum == each)) for each in sums]
        others = np.flatnonzero(~comparable)
        parts += list(others[np.argsort(upper[others])][:, None])
        boxes = self.bounds[:, None]
        for columns in parts:
            choices = self._choices(columns)
            if choices is None or boxes.shape[1] * choices.shape[1] > 2 * most:
                return None
            boxes = self._product(boxes, choices, columns)
        return boxes if boxes.shape[1] <= most else None

    def efficient(self, boxes: Floats, precision: Floats) -> Bools:
        """Mark the boxes that no single choice beats in both cost and precision.

        Only boxes that stand alike in every other rule, and in the shared columns, are compared.
        """
        (low, high), shared = boxes, self.is_shared
        rules, cost = self.matrix[:-1], low @ self.matrix[-1]
        used = low @ np.maximum(rules, 0.0).T + high @ np.minimum(rules, 0.0).T
        standing = np.hstack([used, low @ self.gates.T > 0, low[:, shared], high[:, shared]])
        order = np.lexsort((-precision, cost, *standing.T))
        kind = np.cumsum(np.diff(standing[order], axis=0, prepend=np.nan).any(axis=1))
        # Ranks, offset by kind, let one running maximum serve all the kinds.
        rank = np.searchsorted(np.sort(precision), precision)[order] + kind * len(order)
        is_point = (low == high).all(axis=1)[order]
        best_before = np.maximum.accumulate(np.append(-1, np.where(is_point, rank, -1)))[:-1]
        kept = np.empty(len(order), dtype=bool)
        kept[order] = rank > best_before
        return kept

    def _choices(self, columns: Ints) -> Floats | None:
        """Return the boxes over these columns alone, less those that another dominates."""
        choices = self.bounds[:, None]
        for done, column in enumerate(columns.tolist(), start=1):
            edges = _edges(*self.bounds[:, column])
            ends = [self.tried[column]] * 2 if column in self.tried else [edges[:-1], edges[1:] - 1]
            pieces = np.zeros((2, len(ends[0]), self.bounds.shape[1]))
            pieces[:, :, column] = ends
            choices = self._product(choices, pieces, np.array([column]))
            if choices.shape[1] > _MOST_COMPARED:
                return None
            if done > 1 and (done == len(columns) or choices.shape[1] > 32):
                choices = choices[:, self._undominated(choices[0], columns[:done])]
        return choices

    def _product(self, boxes: Floats, choices: Floats, columns: Ints) -> Floats:
        """Return every box with every choice of these columns, where the rules allow that."""
        product = boxes.repeat(choices.shape[1], axis=1)
        product[..., columns] = np.tile(choices[..., columns], (1, boxes.shape[1], 1))
        low, high = product - self.bounds[:, None]
        used = low @ np.maximum(self.matrix, 0.0).T + high @ np.minimum(self.matrix, 0.0).T
        return product[:, (used <= self.slack + 1e-9 * np.abs(self.slack)).all(axis=1)]

    def _undominated(self, counts: Floats, columns: Ints) -> Bools:
        """Mark the choices that no other beats, or equals and precedes, in every sum and rule."""
        counts = counts[:, columns]
        merits = np.hstack([self.gains[columns].sum(axis=2), -self.matrix[:, columns].T])
        closed = counts @ self.gates[:, columns].T == 0
        merit = np.hstack([counts @ merits[:, merits.any(axis=0)], closed])
        covers = (merit[:, None] >= merit).all(axis=2)
        return (covers & (~covers.T | np.triu(covers, 1))).sum(axis=0) == 0


def _edges(lower: float, upper: float) -> Floats:
    """Return the first count of each range, and one past the last. A count of 0 stands alone."""
    if upper - lower < FEW_COUNTS:
        return np.arange(lower, upper + 2)
    first = max(lower, 1.0)
    ranges = np.ceil(np.log((upper + 1) / first) / np.log(_RATIO))
    edges = np.rint(first * ((upper + 1) / first) ** (np.arange(ranges + 1) / ranges))
    return np.unique(np.append(lower, edges))
