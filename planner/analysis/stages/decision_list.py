"""Fit a short decision list: ordered rules, each a box of signals, and a choice for the rest.

Rules are added greedily, and refined by coordinate ascent. The best interval of one signal is a
maximum subarray of the draws' gains, in the order of that signal.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints

MOST_BRANCHES = 5
_MOST_CONDITIONS = 3
_SHORTLIST = 6
_SWEEPS = 2

# For each signal that a rule looks at, the interval low ≤ signal < high.
Box = Mapping[int, tuple[float, float]]


class Clause(NamedTuple):
    """If the signals lie in `box`, take `choice`."""

    box: Box
    choice: int


@dataclass(frozen=True)
class DecisionList:
    """The first clause that holds decides. If none does, the choice is `otherwise`."""

    clauses: tuple[Clause, ...]
    otherwise: int

    def taken(self, signals: Floats) -> Ints:
        """Return the clause that each row of (draws, signals) takes: one past the last for none."""
        taken = np.full(len(signals), len(self.clauses))
        for index in reversed(range(len(self.clauses))):
            taken[inside(self.clauses[index].box, signals)] = index
        return taken

    @property
    def options(self) -> list[int]:
        return [*(clause.choice for clause in self.clauses), self.otherwise]

    def choices(self, signals: Floats) -> Ints:
        return np.array(self.options)[self.taken(signals)]


def inside(box: Box, signals: Floats) -> Bools:
    holds = np.ones(len(signals), dtype=bool)
    for signal, (low, high) in box.items():
        holds &= (low <= signals[:, signal]) & (signals[:, signal] < high)
    return holds


def fit_decision_list(
    utility: Floats, signals: Floats, starts: list[int], least_gain: float
) -> tuple[DecisionList, float]:
    """Return the list of the greatest mean utility that is found, and that mean.

    `utility` has the shape (draws, choices). Each of `starts` is tried as the choice for the rest.
    A clause must raise the mean by `least_gain`.
    """
    fitter = _Fitter(utility, signals, least_gain * len(utility))
    best = max(
        map(fitter.grown, dict.fromkeys(starts)), key=lambda found: fitter.earned(found).sum()
    )
    return best, float(fitter.earned(best).mean())


class _Fitter:
    def __init__(self, utility: Floats, signals: Floats, least_gain: float) -> None:
        self._utility, self._signals, self._least_gain = utility, signals, least_gain
        self._order = np.argsort(signals.T, axis=1)
        self._sorted = np.take_along_axis(signals.T, self._order, axis=1)

    def earned(self, rules: DecisionList) -> Floats:
        return self._utility[np.arange(len(self._utility)), rules.choices(self._signals)]

    def grown(self, otherwise: int) -> DecisionList:
        rules = DecisionList((), otherwise)
        # One round more than there are clauses, since refining may drop one.
        for _ in range(MOST_BRANCHES if self._signals.size else 0):
            if len(rules.options) == MOST_BRANCHES:
                break
            # A new clause may override all the others, or take only what they leave.
            added = (self._new_clause(rules, place) for place in {0, len(rules.clauses)})
            gain, grown = max(added, key=lambda found: found[0])
            if gain <= self._least_gain:
                break
            rules = grown
            for _ in range(_SWEEPS):
                rules = self._refined(rules)
        return self._with_best_choices(rules)

    def _new_clause(self, rules: DecisionList, place: int) -> tuple[float, DecisionList]:
        """Return the most that a clause at this place is found to gain, and the list with it."""
        arrives = rules.taken(self._signals) >= place
        gains = (self._utility - self.earned(rules)[:, None]) * arrives[:, None]
        hopeful = np.argsort(-np.maximum(gains, 0.0).sum(axis=0), kind="stable")[:_SHORTLIST]
        boxes = [(*self._best_box(gains[:, choice]), choice) for choice in hopeful.tolist()]
        gain, box, choice = max(boxes, key=lambda found: found[0])
        clauses = (*rules.clauses[:place], Clause(box, choice), *rules.clauses[place:])
        return gain, replace(rules, clauses=clauses)

    def _refined(self, rules: DecisionList) -> DecisionList:
        """Refit each clause's box given the others, and drop one that no longer pays."""
        rules = self._with_best_choices(rules)
        clauses = list(rules.clauses)
        for index in reversed(range(len(clauses))):
            box, choice = clauses[index]
            without = DecisionList((*clauses[:index], *clauses[index + 1 :]), rules.otherwise)
            arrives = without.taken(self._signals) >= index
            gains = (self._utility[:, choice] - self.earned(without)) * arrives
            gain, box = self._best_box(gains, box)
            clauses[index : index + 1] = [Clause(box, choice)] if gain > self._least_gain else []
        # A clause without conditions takes every draw that comes to it.
        for index, clause in enumerate(clauses):
            if not clause.box:
                return DecisionList(tuple(clauses[:index]), clause.choice)
        return DecisionList(tuple(clauses), rules.otherwise)

    def _with_best_choices(self, rules: DecisionList) -> DecisionList:
        members = rules.taken(self._signals) == np.arange(len(rules.options))[:, None]
        best = (members @ self._utility).argmax(axis=1)
        *choices, otherwise = np.where(members.any(axis=1), best, rules.options).tolist()
        boxes = (clause.box for clause in rules.clauses)
        return DecisionList(tuple(map(Clause, boxes, choices)), otherwise)

    def _best_box(self, gains: Floats, start: Box | None = None) -> tuple[float, Box]:
        """Return the greatest sum of gains that is found within a box, and that box."""
        box = dict(start or {})
        total = float(gains @ inside(box, self._signals))
        for _ in range(_MOST_CONDITIONS + 1):
            sums = self._running_sums(gains, box)
            rises = sums - np.minimum.accumulate(sums, axis=1)
            best = rises.max(axis=1)
            if len(box) == _MOST_CONDITIONS:
                best[~np.isin(np.arange(len(best)), list(box))] = -np.inf
            signal = int(best.argmax())
            needed = 0.0 if signal in box or not box else self._least_gain
            if best[signal] <= total + needed + 1e-12 * abs(total):
                break
            total = float(best[signal])
            box[signal] = self._interval(signal, sums[signal], rises[signal])
            if len(self._order) == 1:
                break
        return total, {s: ends for s, ends in box.items() if ends != (-np.inf, np.inf)}

    def _running_sums(self, gains: Floats, box: Box) -> Floats:
        """Sum the gains along each signal, of the draws that meet the other signals' conditions."""
        counted = np.tile(gains * inside(box, self._signals), (len(self._order), 1))
        for signal in box:
            others = {other: ends for other, ends in box.items() if other != signal}
            counted[signal] = gains * inside(others, self._signals)
        sums = np.zeros((len(counted), len(gains) + 1))
        np.cumsum(np.take_along_axis(counted, self._order, axis=1), axis=1, out=sums[:, 1:])
        return sums

    def _interval(self, signal: int, sums: Floats, rises: Floats) -> tuple[float, float]:
        """Return the widest of the best intervals. It is open where it reaches the last draw."""
        values = self._sorted[signal]
        end = len(values) - int(rises[::-1].argmax())
        start = int(sums[: end + 1].argmin())
        low = float(values[start - 1 : start + 1].mean()) if start else -np.inf
        high = float(values[end - 1 : end + 1].mean()) if 0 < end < len(values) else np.inf
        return low, high
