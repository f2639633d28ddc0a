"""Cuts for an option whose payoff depends on how well the linked families are calibrated.

Let M be the information on the linked mean biases that a plan buys outside a question. For any
vector γ there is an intercept for each of the question's options such that

    payoff of option k ≤ a_k(γ) + γᵀ·M·γ.

M is a sum over the controls and over the other questions' options, so this is linear in them all.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.kernel import Pooled, pool_families, pool_linked
from estimators.value import Payoff
from planner.solvers.decisions.branch_and_price.options import Options
from planner.solvers.decisions.score import DecisionScore

_FAN = np.array([1.0, 0.85, 1.18])
# CalibrationCuts count as one if they agree to one part in this many.
_STEPS = 20
# An intercept's iteration ends once the precision moves by less than this share.
_SETTLED = 2e-3
_MAX_STEPS = 12
# A payoff may start with an infinite slope, so no cut touches it below this share of its range.
_LEAST_SHARE = 1e-4


class CalibrationCuts(NamedTuple):
    """One cut a row: its question, and its γ of shape (cuts, L)."""

    question: Ints
    gamma: Floats

    @classmethod
    def none(cls, linked: int) -> "CalibrationCuts":
        return cls(np.zeros(0, np.int64), np.zeros((0, linked)))

    def take(self, chosen: Ints | Bools) -> "CalibrationCuts":
        return CalibrationCuts(self.question[chosen], self.gamma[chosen])

    def fanned(self, fan: Floats = _FAN) -> "CalibrationCuts":
        """Return each cut together with a gentler and a steeper one."""
        gamma = (self.gamma[:, None] * fan[:, None]).reshape(-1, self.gamma.shape[1])
        return CalibrationCuts(self.question.repeat(len(fan)), gamma)

    def distinct(self) -> "CalibrationCuts":
        """Return one of each set of cuts that agree to within a few percent."""
        largest = np.zeros(self.question.max(initial=0) + 1)
        np.maximum.at(largest, self.question, np.abs(self.gamma).max(axis=1))
        steps = np.rint(_STEPS * self.gamma / np.maximum(largest, 1e-300)[self.question, None])
        _, first = np.unique(np.column_stack([self.question, steps]), axis=0, return_index=True)
        first = first[steps[first].any(axis=1)]
        return CalibrationCuts(self.question[first], self.gamma[first])

    def joined(self, other: "CalibrationCuts") -> "CalibrationCuts":
        return CalibrationCuts(
            np.append(self.question, other.question), np.vstack([self.gamma, other.gamma])
        )


def pooled_at(score: DecisionScore, options: Options, means: Floats) -> Pooled:
    """Return each option's precision, given each question's M: shape (questions, L, L)."""
    kernel = score.kernel.of(options.question)
    inside = options.controls[:, :, None] * np.eye(score.kernel.linked)
    return pool_linked(
        options.terms, kernel.bias, kernel.mismatch, means[options.question] + inside
    )


def multipliers_at(score: DecisionScore, options: Options, means: Floats) -> CalibrationCuts:
    """Return for each option the γ whose cut touches its payoff at its question's M."""
    kernel = score.kernel.of(options.question)
    pooled, outside = pooled_at(score, options, means), means[options.question]
    y = (pooled.shift - kernel.bias * pooled.s[:, None])[:, : score.kernel.linked]
    low = pooled.precision - np.einsum("ki,kij,kj->k", y, outside, y)
    point = np.maximum(pooled.precision, _LEAST_SHARE * options.most)
    slope, _ = _line(score.payoff.at(options.question), low, point, options.most)
    return CalibrationCuts(options.question, np.sqrt(slope)[:, None] * y)


def intercepts(score: DecisionScore, options: Options, gamma: Floats) -> Floats:
    """Return a_k(γ) for each option and its row of `gamma`.

    For any c > 0 and y = γ/√c, precision ≤ ψ(y) + γᵀ·M·γ/c, where ψ is the kernel's objective
    with the linked means held at y. So a_k may be the most by which the payoff exceeds
    c·(precision − ψ). The best c is the payoff's slope at the precision to which it leads: a
    fixed point, which is found by iteration within a bracket.
    """
    least = score.payoff.at(options.question).value(options.most)
    rows = np.flatnonzero(gamma.any(axis=1) & options.precision[:, : gamma.shape[1]].any(axis=1))
    point = options.most[rows]
    low, below, above = point / 2, _LEAST_SHARE * point, point
    for _ in range(_MAX_STEPS):
        if not rows.size:
            break
        part = options.take(rows)
        payoff = score.payoff.at(part.question)
        slope, touch = _line(payoff, low, point, part.most)
        y = np.clip(gamma[rows] / np.sqrt(slope)[:, None], -1e50, 1e50)
        low, pull = _held_at(score, part, y)
        low = np.minimum(low, part.most)
        ends = np.array([low, np.clip(touch, low, part.most), part.most])
        least[rows] = np.minimum(
            least[rows], (payoff.value(ends) - slope * (ends - low)).max(axis=0)
        )
        moved = np.clip(low + pull, 0.0, part.most)
        going = (np.abs(moved - point) > _SETTLED * point) & (above > below * (1.0 + _SETTLED))
        below, above = np.where(moved > point, [point, above], [below, point])
        # A step that nearly undoes the last one would go on swinging.
        inside = (below < moved) & (moved < above) & (np.abs(moved - point) < (above - below) / 2)
        point = np.where(inside, moved, np.sqrt(below * above))[going]
        rows, below, above = rows[going], below[going], above[going]
        low = np.minimum(low[going], point)
    return least


def _line(payoff: Payoff, low: Floats, point: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return a slope that suits the payoff near `point`, and where a line of it touches.

    Between `low` and `high`, the payoff less that line is greatest at an end or at the touch.
    """
    inflection = payoff.inflection()
    touch = np.maximum(point, inflection)
    rise, run = payoff.value(high) - payoff.value(low), high - low
    chord = np.divide(rise, run, out=payoff.slope(high), where=run > 1e-9 * high)
    return np.maximum(np.where(high <= inflection, chord, payoff.slope(touch)), 1e-200), touch


def _held_at(score: DecisionScore, options: Options, y: Floats) -> tuple[Floats, Floats]:
    """Return ψ(y), and −½·y·∇ψ(y), which is yᵀ·M·y where y is best for M."""
    kernel = score.kernel.of(options.question)
    means = np.pad(y, [(0, 0), (0, score.kernel.groups - y.shape[1])])
    pooled = pool_families(options.terms, kernel.bias, kernel.mismatch, means)
    own = (options.controls * y**2).sum(axis=1)
    pull = means * (pooled.weights * options.exposure - options.insight * pooled.shift)
    return pooled.precision + own, pull.sum(axis=1) - own


def matching_pairs(asked: Ints, question: Ints) -> tuple[Ints, Ints]:
    """Return the index pairs at which `asked` equals the sorted `question`."""
    starts = np.searchsorted(question, asked)
    sizes = np.searchsorted(question, asked, side="right") - starts
    left = np.repeat(np.arange(len(asked)), sizes)
    return left, np.arange(len(left)) + (starts - (np.cumsum(sizes) - sizes))[left]
