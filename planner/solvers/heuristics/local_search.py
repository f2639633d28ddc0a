"""Local search: add, drop and swap studies while the plan improves."""

from collections.abc import Callable, Iterator

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.clock import Clock
from planner.solvers.heuristics.rounding import filled, likely_changes, pruned
from planner.solvers.model.precision import Precision
from planner.solvers.model.subproblem import Subproblem, affordable

SHORTLIST = 28
_MAX_STEPS = 200
_MAX_FLIPS = 12
# Swaps of a few units between sized studies can go on for hundreds of steps that gain less.
_LEAST_GAIN = 1e-5

# Scores each row of a matrix of a subproblem's counts; higher is better.
Merit = Callable[[Subproblem, Floats], Floats]


def value_merit(subproblem: Subproblem, plans: Floats) -> Floats:
    return subproblem.objective.values(plans)


def improved(subproblem: Subproblem, counts: Floats, price: float, clock: Clock) -> Floats:
    """Return a rounded plan after pruning, filling and swapping, as counts of the whole problem."""
    return swapped(subproblem, filled(subproblem, pruned(subproblem, counts), clock), price, clock)


def swapped(subproblem: Subproblem, counts: Floats, price: float, clock: Clock) -> Floats:
    """Return the plan after local search among its closest calls, as the whole problem's counts."""
    if len(subproblem) > SHORTLIST:
        whole = subproblem.expand(counts)
        if (part := around(subproblem, counts, closest_calls(subproblem, counts, price))) is None:
            return whole
        subproblem, counts = part, part.restrict(whole)
    return subproblem.expand(descend(subproblem, counts, value_merit, clock, _LEAST_GAIN))


def around(subproblem: Subproblem, counts: Floats, columns: Ints) -> Subproblem | None:
    """Return the subproblem in which only these columns of a plan may change."""
    lower, upper = counts.copy(), counts.copy()
    lower[columns], upper[columns] = 0.0, subproblem.upper[columns]
    return subproblem.narrowed(lower, upper)


def closest_calls(subproblem: Subproblem, counts: Floats, price: float) -> Ints:
    """Return the funded columns least worth their cost, and the others most worth theirs."""
    objective = subproblem.objective
    saving = (
        likely_changes(objective, counts, np.maximum(counts - 1, 0.0)) + price * subproblem.cost
    )
    profit = likely_changes(objective, counts, counts + 1) - price * subproblem.cost
    droppable, addable = counts > 0, counts < subproblem.upper
    allowed = addable
    if len(subproblem.rows):
        droppable &= (subproblem.rows.room(counts, -1) > 0) | ~subproblem.helps_a_rule
        allowed = addable & (subproblem.rows.room(counts, 1) > 0)
    return np.concatenate(
        [
            best_of(saving, droppable, 12),
            best_of(profit, allowed, 8),
            best_of(profit, addable & ~allowed, 4),
            best_of(
                profit + price * subproblem.cost,
                allowed & (subproblem.cost <= subproblem.spare(counts)),
                4,
            ),
        ]
    )


def best_of(score: Floats, eligible: np.ndarray, most: int) -> Ints:
    """Return up to `most` of the eligible positions, those of the highest score."""
    columns = np.flatnonzero(eligible)
    if len(columns) <= most:
        return columns
    return columns[np.argpartition(-score[columns], most)[:most]]


def descend(
    subproblem: Subproblem, counts: Floats, merit: Merit, clock: Clock, least_gain: float = 0.0
) -> Floats:
    """Take the best move until none is better, or as good and cheaper. For few columns only.

    It also ends after a move that gains less than the share `least_gain`.
    """
    matrix = subproblem.rows.dense(len(subproblem))
    for _ in range(_MAX_STEPS):
        if clock.expired or not len(subproblem):
            break
        plans = np.vstack([counts, _moves(subproblem, matrix, counts)])
        score = merit(subproblem, plans)
        top = score.max()
        best = np.argmin(np.where(score >= top - 1e-12 * abs(top), plans @ subproblem.cost, np.inf))
        if best == 0:
            break
        counts = plans[best]
        if 0 < top - score[0] < least_gain * abs(top):
            break
    return counts


def _moves(subproblem: Subproblem, matrix: Floats, counts: Floats) -> Floats:
    """Return every feasible plan that drops some of at most one column and adds some of another."""
    unit = np.eye(len(subproblem))
    funded, wanted = np.flatnonzero(counts), np.flatnonzero(counts < subproblem.upper)
    several = funded[counts[funded] > 1]
    many = funded[counts[funded] > 8]
    drops = np.vstack(
        [
            unit[funded],
            unit[several] * counts,
            unit[many] * (counts // 2),
            unit[many] * (counts // 8),
        ]
    )
    reduced = np.vstack([counts, counts - drops])

    # After each drop, as many of a column as fit.
    most = affordable(subproblem.spare(reduced)[:, None], subproblem.cost[wanted])
    most = np.minimum(most, subproblem.upper[wanted] - reduced[:, wanted])
    if len(matrix):
        slack = subproblem.rows.limit - reduced @ matrix.T
        most = np.minimum(most, affordable(slack[..., None], matrix[:, wanted]).min(axis=1))
    start, added = np.nonzero(most > 0)
    plans = [reduced[1:], reduced[start] + unit[wanted[added]] * most[start, added, None]]
    start, added = np.nonzero(most > 1)
    plans.append(reduced[start] + unit[wanted[added]])

    # One more of a column, paid for by as few copies of another as it takes.
    if (payers := several[subproblem.cost[several] > 0]).size:
        needed = np.ceil(
            (subproblem.cost[wanted] - subproblem.spare(counts)) / subproblem.cost[payers, None]
        )
        payer, added = np.nonzero((needed > 1) & (needed <= counts[payers, None]))
        paid = unit[payers[payer]] * needed[payer, added, None]
        plans.append(counts - paid + unit[wanted[added]])

    moves = np.vstack(plans)
    feasible = subproblem.spare(moves) >= 0
    if len(matrix):
        feasible &= (moves @ matrix.T <= subproblem.rows.limit).all(axis=1)
    return moves[feasible]


def scattered(subproblem: Subproblem, number: int, rng: np.random.Generator) -> Floats:
    """Return distinct random plans that leave room for nothing more. For few columns only."""
    plans, every = np.zeros((number, len(subproblem))), np.arange(number)
    matrix = subproblem.rows.dense(len(subproblem))
    # A random share of what fits at first, and then all of it.
    for greed in (0.0, 1.0):
        for column in rng.random(plans.shape).argsort(axis=1).T:
            room = affordable(subproblem.spare(plans), subproblem.cost[column])
            room = np.minimum(room, subproblem.upper[column] - plans[every, column])
            if len(matrix):
                slack = subproblem.rows.limit - plans @ matrix.T
                room = np.minimum(room, affordable(slack, matrix[:, column].T).min(axis=1))
            share = np.maximum(rng.random(number), greed)
            plans[every, column] += np.maximum(np.minimum(np.floor(share * (room + 1)), room), 0.0)
    return np.unique(plans[(plans @ matrix.T <= subproblem.rows.limit).all(axis=1)], axis=0)


def flips(subproblem: Subproblem, counts: Floats) -> Iterator[Subproblem | None]:
    """Yield the subproblem with one family, or one dear prerequisite, the other way from this plan.

    A family needs two kinds at once, and a set-up pays only with its studies, so no single
    move opens either.
    """
    if isinstance(subproblem.objective, Precision):
        yield from _family_flips(subproblem, counts)
    for column in best_of(subproblem.cost, subproblem.helps_a_rule, _MAX_FLIPS):
        chosen = np.arange(len(subproblem)) == column
        if counts[column]:
            yield subproblem.narrowed(upper=np.where(chosen, 0.0, subproblem.upper))
        else:
            yield subproblem.narrowed(lower=chosen * 1.0)


def _family_flips(subproblem: Subproblem, counts: Floats) -> Iterator[Subproblem | None]:
    precision = subproblem.precision
    per_cost = precision.gains / np.maximum(subproblem.cost, 1e-100)
    for family in range(precision.groups - 1):
        members = precision.group == family
        if counts[members].any():
            yield subproblem.narrowed(upper=np.where(members, 0.0, subproblem.upper))
        elif members.any():
            lower = np.zeros(len(subproblem))
            for side in per_cost[:2]:
                lower[best_of(side, members & (side > 0), 1)] = 1.0
            yield subproblem.narrowed(lower)
