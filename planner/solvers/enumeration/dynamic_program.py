"""Solve a subproblem by dynamic programming over the partial plans that could still win.

A plan falls short of the proof's bound by a sum of losses that are never negative. So partial
plans are built section by section and family by family, and one is dropped as soon as its loss
passes the allowance, or another is both cheaper and better.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from estimators.arrays import Floats, totals
from estimators.kernel import DIRECT, FamilyTerms, pool_families
from planner.solvers.bounds.lagrangian import DualBound
from planner.solvers.clock import Clock
from planner.solvers.enumeration.sections import BLOCK, LONGEST_RULE, Section, sections
from planner.solvers.enumeration.states import NOTHING, Check, States, combined
from planner.solvers.model.precision import ON_THE_EFFECT
from planner.solvers.model.subproblem import Subproblem

# The pairs of partial plans worth listing before the integer program is likely to be faster.
_EFFORT, _EFFORT_A_COLUMN = 2_000_000, 20_000
_MAX_PAIRS = 4_000_000
_FIRST_COLUMNS = 32
# A join of about this many pairs costs as much as the calls around it.
_BLOCK_PAIRS, _LEAST_BLOCK = 8_000, 8
# The most combinations of families whose shared bias is worked out one by one.
_MAX_POOLED = 20_000

# Partial plans, and for each tagged column how many of its sections they cover.
_Piece = tuple[States, Counter[int]]


class TooManyStatesError(Exception):
    """The lists grew too long, or time ran out."""


def listings(proof: DualBound, floor: Callable[[], float], clock: Clock) -> Iterator["Listing"]:
    """List a subproblem's plans down to ever lower precisions, the last of which is `floor`."""
    subproblem = proof.subproblem
    effort = float(_EFFORT + _EFFORT_A_COLUMN * len(subproblem))
    losses = np.sort(np.abs(proof.reduced[proof.reduced != 0]))

    def opening(columns: int) -> float:
        """Return the allowance that leaves about this many columns open."""
        return losses[columns] if columns < len(losses) else math.inf

    allowance = opening(_FIRST_COLUMNS)
    if np.count_nonzero(subproblem.upper >= BLOCK) > 1:
        allowance = min(allowance, 2e-4 * proof.bound)
    allowance = max(allowance, 1e-7 * proof.bound)
    while True:
        columns = max(int(np.searchsorted(losses, allowance)), _FIRST_COLUMNS)
        # Nearly enough is not worth a round of its own.
        nearly = min(2 * allowance, max(opening(2 * columns), allowance)) >= proof.bound - floor()
        depth = floor() if nearly else proof.bound - allowance
        listing = Listing(proof, depth, effort, clock)
        yield listing
        allowance = min(3 * allowance, max(opening(3 * columns), 1.5 * allowance))
        effort = listing.effort_left


def _term_keys(family: int) -> range:
    """Return the keys of the tags that hold a family's terms. They follow those of its sums."""
    return range(-5 - 3 * family, -8 - 3 * family, -1)


def _grid(sizes: tuple[int, ...]) -> Floats:
    return np.indices(sizes, dtype=float).reshape(len(sizes), -1).T


_small_grid = cache(_grid)


class Listing:
    """The plans of a subproblem that may reach a precision, as two halves to be joined.

    Attributes
    ----------
    depth
        Every plan of this precision is listed, or replaced by a better one. It is at most `floor`.
    """

    def __init__(self, proof: DualBound, floor: float, effort: float, clock: Clock) -> None:
        self._clock, self.effort_left = clock, effort
        self.depth = floor
        self._halves: tuple[States, ...] = ()
        if (subproblem := proof.within(floor)) is None:
            return
        if len(subproblem.rows) and np.bincount(subproblem.rows.row).max() > LONGEST_RULE:
            raise TooManyStatesError
        self._subproblem: Subproblem = subproblem
        self._proof = DualBound(subproblem, proof.multipliers)
        self._allowance = self._proof.bound - floor + 1e-12 * proof.bound
        self._options: list[float] = (subproblem.upper + 1).tolist()
        parts = sections(self._proof)
        self._sections_with = Counter(column for part in parts for column in part.borrowed)
        self._sections_with.update(list(self._sections_with))
        listed = [self._section(part) for part in parts]
        families = subproblem.precision.groups - 1
        pieces = [self._family(f, listed[2 * f], listed[2 * f + 1]) for f in range(families)]
        if not subproblem.precision.kernel.is_additive:
            pieces = self._pooled(pieces)
        elif families > 1 and not len(proof.subproblem.rows):
            pieces = self._less_sure_losses(pieces, proof.subproblem.cost.max(initial=0.0))
        pieces += listed[2 * families :]
        pieces = [piece for piece in pieces if piece[0] is not NOTHING]
        # Pieces that share a column go first, since the last two are matched by cost alone.
        while len(pieces) > 2 or any(states.tags for states, _ in pieces):
            pieces.sort(key=lambda piece: (not piece[0].tags, len(piece[0])))
            states, covered = self._joined(pieces[0], pieces[1])
            pieces[:2] = [(self._best(states), covered)]
        self._halves = (NOTHING, NOTHING, *(states for states, _ in pieces))[-2:]
        factors = proof.multipliers.s**2 + proof.multipliers.t**2
        self._constant = subproblem.precision.base[DIRECT, -1] + factors

    def most_precise(self) -> float:
        """Return the best precision listed within the budget, or minus infinity."""
        if not self._halves:
            return -math.inf
        first, second = self._halves
        match = np.searchsorted(second.cost, self._subproblem.budget - first.cost, side="right") - 1
        fits = match >= 0
        values = first.value[fits] + second.value[match[fits]]
        return float(self._constant + values.max(initial=-np.inf))

    def cheapest(self, floor: float) -> Floats | None:
        """Return the cheapest listed plan of this precision, as counts of the whole problem."""
        if not self._halves:
            return None
        first, second = self._halves
        match = np.searchsorted(second.value, floor - self._constant - first.value)
        states = np.flatnonzero(match < len(second))
        cost = first.cost[states] + second.cost[match[states]]
        if not states.size or cost.min() > self._subproblem.budget:
            return None
        state = int(states[cost.argmin()])
        plan = np.zeros(len(self._subproblem))
        first.write(state, plan)
        second.write(int(match[state]), plan)
        return self._subproblem.expand(plan)

    def _section(self, section: Section) -> _Piece:
        """List a section's partial plans. Taking its columns in blocks saves most of the joins."""
        states, checks = NOTHING, section.checks
        waits = Counter(column for check in checks for column in check.terms)
        waiting = section.columns[::-1]
        while waiting:
            block = self._block(section, self._next_block(waiting, len(states) or 1), waits)
            if states is NOTHING and not checks:
                states = block
                continue
            known = states.tags.keys() | block.tags.keys()
            ready = [check for check in checks if check.terms.keys() <= known]
            checks = [check for check in checks if not check.terms.keys() <= known]
            waits.subtract(column for check in ready for column in check.terms)
            done = {c for c in known if c >= 0 and not waits[c] and c not in self._sections_with}
            states = self._best(self._combined(states, block, ready, done))
        return states, Counter(column for column in states.tags if column >= 0)

    def _next_block(self, waiting: list[int], listed: int) -> list[int]:
        """Take the next few columns off a list: fewer, the more states they are to be joined to."""
        most = min(BLOCK, max(_LEAST_BLOCK, _BLOCK_PAIRS // listed))
        block = [waiting.pop()]
        options = self._options[block[0]]
        while waiting and options * self._options[waiting[-1]] <= most:
            block.append(waiting.pop())
            options *= self._options[block[-1]]
        return block

    def _block(self, section: Section, members: list[int], waits: Counter[int]) -> States:
        """List every count of a few columns. Those that a rule still `waits` for become tags."""
        subproblem, columns = self._subproblem, np.array(members)
        sizes = tuple(int(most) + 1 for most in subproblem.upper[columns].tolist())
        if sizes[0] > BLOCK:
            self._spend(sizes[0])
        counts = (_small_grid if sizes[0] <= BLOCK else _grid)(sizes)
        tagged = (i for i, c in enumerate(members) if waits[c] or c in self._sections_with)
        tags = {members[place]: counts[:, place] for place in tagged}
        if section.borrowed:
            own = [place for place, column in enumerate(members) if column not in section.borrowed]
            columns, counts = columns[own], counts[:, own]
        gains = subproblem.precision.gains[:, columns]
        sums = gains @ (counts / (1.0 + subproblem.precision.saturation[columns] * counts)).T
        # A paired control adds to several sums. Those that are not the section's become tags.
        others = (
            part
            for part, adds in enumerate(np.count_nonzero(gains, axis=1))
            if adds and part != section.part
        )
        tags |= {-1 - part: sums[part] for part in others}
        cost, loss = counts @ subproblem.cost[columns], self._proof.loss(columns, counts)
        return self._best(States(cost, sums[section.part], loss, tags, (), columns, counts))

    def _family(self, family: int, studies: _Piece, controls: _Piece) -> _Piece:
        """Turn a family's sums into its part of the bound, less than its tangent said."""
        precision, multipliers = self._subproblem.precision, self._proof.multipliers
        pairs, covered = self._joined(studies, controls)
        sums = np.empty((4, len(pairs)))
        for part, base in enumerate(precision.base[:, family]):
            sums[part] = base + pairs.tags.pop(-1 - part, 0.0)
        for part, (side, index) in enumerate(pairs.parts):
            sums[part] += side.value[index]
        group = slice(family, family + 1)
        terms = precision.terms(sums, group)
        value = precision.at_factors(terms, group, multipliers.s, multipliers.t)
        slopes = multipliers.slopes[:, family]
        tangent = slopes[slopes > 0] @ sums[slopes > 0]
        if constant := multipliers.constants[family]:
            tangent += constant * (sums[ON_THE_EFFECT] > 0).any(axis=0)
        pairs = replace(pairs, value=value, loss=pairs.loss + np.maximum(tangent - value, 0.0))
        if precision.kernel.is_additive:
            return self._best(pairs), covered
        # At other factors the order could differ, so states are compared by the family's terms.
        keys = _term_keys(family)[: 1 if precision.is_series else 3]
        pairs.tags.update(zip(keys[1:], terms[1:], strict=False))
        best = self._best(replace(pairs, value=terms.precision))
        best.tags[keys[0]] = best.value
        value = precision.at_factors(
            self._terms(best, [family]), group, multipliers.s, multipliers.t
        )
        return replace(best, value=value[:, 0]), covered

    def _less_sure_losses(self, pieces: list[_Piece], dearest: float) -> list[_Piece]:
        """Count only what each family loses beyond its least, which takes the listing deeper.

        Whole studies cost every family some loss. A plan that was left out for one part's loss
        has the others' least losses too, unless it was lack of money that set those.
        """
        subproblem = self._subproblem
        spend = totals(subproblem.precision.group, subproblem.cost * subproblem.upper, len(pieces))
        if not all(len(states) for states, _ in pieces):
            return pieces
        least = np.array([states.loss.min() for states, _ in pieces])
        least *= spend[: len(pieces)] + dearest <= subproblem.budget
        if (deeper := least.sum() - least.max()) <= least.max():
            return pieces
        self.depth -= deeper
        self._allowance -= least.max()
        return [
            (self._best(replace(states, loss=states.loss - sure)), covered)
            for (states, covered), sure in zip(pieces, least, strict=True)
        ]

    def _terms(self, states: States, families: list[int]) -> FamilyTerms:
        """Return the terms that states carry as tags, each of shape (states, families)."""
        tags = [[states.tags.get(key) for key in _term_keys(family)] for family in families]
        precision, exposure, insight = zip(*tags, strict=True)
        if self._subproblem.precision.is_series:
            return FamilyTerms(np.column_stack(precision), np.ones(1), np.zeros(1))
        return FamilyTerms(*map(np.column_stack, (precision, exposure, insight)))

    def _pooled(self, pieces: list[_Piece]) -> list[_Piece]:
        """Join families that share their bias, and give each combination its true precision.

        None of the combinations can replace another until then. If they are too many, the
        families stay apart at the proof's factors, and listed values are only upper bounds.
        """
        multipliers, kernel = self._proof.multipliers, self._subproblem.precision.kernel
        (states, covered), *others = sorted(pieces, key=lambda piece: len(piece[0]))
        for other in others:
            if len(states) > _MAX_POOLED or len(states) * len(other[0]) > _MAX_PAIRS / 4:
                break
            states, covered = self._joined((states, covered), other)
        else:
            if len(states) <= _MAX_POOLED:
                terms = self._terms(states, list(range(len(pieces))))
                value = pool_families(terms, kernel.bias[:-1], kernel.mismatch[:-1]).precision
                value -= multipliers.s**2 + multipliers.t**2
                loss = states.loss + np.maximum(states.value - value, 0.0)
                pieces = [(replace(states, value=value, loss=loss), covered)]
        return [
            (
                self._best(replace(states, tags={k: v for k, v in states.tags.items() if k >= 0})),
                covered,
            )
            for states, covered in pieces
        ]

    def _joined(self, first: _Piece, second: _Piece) -> _Piece:
        """Pair two pieces, and forget the shared columns that no other piece names."""
        covered = first[1] + second[1]
        done = {column for column, seen in covered.items() if seen == self._sections_with[column]}
        return self._combined(first[0], second[0], [], done), covered

    def _combined(
        self, first: States, second: States, checks: list[Check], done: set[int]
    ) -> States:
        self._spend(len(first) * len(second))
        return combined(first, second, self._allowance, checks, done)

    def _best(self, states: States) -> States:
        return states.best(self._allowance, self._subproblem.budget)

    def _spend(self, pairs: int) -> None:
        self.effort_left -= pairs
        if pairs > _MAX_PAIRS or self.effort_left < 0 or self._clock.expired:
            raise TooManyStatesError
