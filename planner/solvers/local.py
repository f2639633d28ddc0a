"""Local search: add, drop and swap studies while the plan improves."""

from collections.abc import Callable, Iterator

import numpy as np

from estimators.model import Floats, Ints
from planner.solvers.clock import Clock
from planner.solvers.core import Core, affordable

SHORTLIST = 28
_MAX_STEPS = 200
_MAX_FLIPS = 12

# Scores each row of a matrix of a core's counts; higher is better.
Merit = Callable[[Core, Floats], Floats]


def precision_merit(core: Core, plans: Floats) -> Floats:
    return core.objective.precisions(plans)


def swapped(core: Core, counts: Floats, price: float, clock: Clock) -> Floats:
    """A plan, as counts of the whole problem, that no move among the closest calls improves."""
    if len(core) > SHORTLIST:
        whole = core.expand(counts)
        if (part := around(core, counts, closest_calls(core, counts, price))) is None:
            return whole
        core, counts = part, part.restrict(whole)
    return core.expand(descend(core, counts, precision_merit, clock))


def around(core: Core, counts: Floats, columns: Ints) -> Core | None:
    """The core in which only these columns of a plan may change."""
    lower, upper = counts.copy(), counts.copy()
    lower[columns], upper[columns] = 0.0, core.upper[columns]
    return core.narrowed(lower, upper)


def closest_calls(core: Core, counts: Floats, price: float) -> Ints:
    """The funded columns least worth their cost, and the unfunded ones most worth theirs."""
    objective = core.objective
    saving = objective.changes(counts, np.maximum(counts - 1, 0.0)) + price * core.cost
    profit = objective.changes(counts, counts + 1) - price * core.cost
    droppable, addable = counts > 0, counts < core.upper
    allowed = addable
    if len(core.rows):
        droppable &= (core.rows.room(counts, -1) > 0) | ~core.helps_a_rule
        allowed = addable & (core.rows.room(counts, 1) > 0)
    return np.concatenate(
        [
            best_of(saving, droppable, 12),
            best_of(profit, allowed, 8),
            best_of(profit, addable & ~allowed, 4),
            best_of(profit + price * core.cost, allowed & (core.cost <= core.spare(counts)), 4),
        ]
    )


def best_of(score: Floats, eligible: np.ndarray, most: int) -> Ints:
    columns = np.flatnonzero(eligible)
    if len(columns) <= most:
        return columns
    return columns[np.argpartition(-score[columns], most)[:most]]


def descend(core: Core, counts: Floats, merit: Merit, clock: Clock) -> Floats:
    """Take the best move until none is better, or as good and cheaper. For few columns only."""
    matrix = core.rows.dense(len(core))
    for _ in range(_MAX_STEPS):
        if clock.expired or not len(core):
            break
        plans = np.vstack([counts, _moves(core, matrix, counts)])
        score = merit(core, plans)
        top = score.max()
        best = np.argmin(np.where(score >= top - 1e-12 * abs(top), plans @ core.cost, np.inf))
        if best == 0:
            break
        counts = plans[best]
    return counts


def _moves(core: Core, matrix: Floats, counts: Floats) -> Floats:
    """Every feasible plan that drops some of at most one column and adds some of another."""
    unit = np.eye(len(core))
    funded, wanted = np.flatnonzero(counts), np.flatnonzero(counts < core.upper)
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
    most = affordable(core.spare(reduced)[:, None], core.cost[wanted])
    most = np.minimum(most, core.upper[wanted] - reduced[:, wanted])
    if len(matrix):
        slack = core.rows.limit - reduced @ matrix.T
        most = np.minimum(most, affordable(slack[..., None], matrix[:, wanted]).min(axis=1))
    start, added = np.nonzero(most > 0)
    plans = [reduced[1:], reduced[start] + unit[wanted[added]] * most[start, added, None]]
    start, added = np.nonzero(most > 1)
    plans.append(reduced[start] + unit[wanted[added]])

    # One more of a column, paid for by as few copies of another as it takes.
    if (payers := several[core.cost[several] > 0]).size:
        needed = np.ceil((core.cost[wanted] - core.spare(counts)) / core.cost[payers, None])
        payer, added = np.nonzero((needed > 1) & (needed <= counts[payers, None]))
        paid = unit[payers[payer]] * needed[payer, added, None]
        plans.append(counts - paid + unit[wanted[added]])

    moves = np.vstack(plans)
    feasible = core.spare(moves) >= 0
    if len(matrix):
        feasible &= (moves @ matrix.T <= core.rows.limit).all(axis=1)
    return moves[feasible]


def scattered(core: Core, number: int, rng: np.random.Generator) -> Floats:
    """Distinct random plans that leave room for nothing more. For few columns only."""
    plans, every = np.zeros((number, len(core))), np.arange(number)
    matrix = core.rows.dense(len(core))
    # A random share of what fits at first, and then all of it.
    for greed in (0.0, 1.0):
        for column in rng.random(plans.shape).argsort(axis=1).T:
            room = affordable(core.spare(plans), core.cost[column])
            room = np.minimum(room, core.upper[column] - plans[every, column])
            if len(matrix):
                slack = core.rows.limit - plans @ matrix.T
                room = np.minimum(room, affordable(slack, matrix[:, column].T).min(axis=1))
            share = np.maximum(rng.random(number), greed)
            plans[every, column] += np.maximum(np.minimum(np.floor(share * (room + 1)), room), 0.0)
    return np.unique(plans[(plans @ matrix.T <= core.rows.limit).all(axis=1)], axis=0)


def flips(core: Core, counts: Floats) -> Iterator[Core | None]:
    """The core with one family, or one dear prerequisite, the other way from this plan.

    A family needs two kinds at once, and a set-up pays only with its studies, so no single
    move opens either.
    """
    objective = core.objective
    per_cost = objective.gains / np.maximum(core.cost, 1e-100)
    for family in range(objective.groups - 1):
        members = objective.group == family
        if counts[members].any():
            yield core.narrowed(upper=np.where(members, 0.0, core.upper))
        elif members.any():
            lower = np.zeros(len(core))
            for side in per_cost[:2]:
                lower[best_of(side, members & (side > 0), 1)] = 1.0
            yield core.narrowed(lower)
    for column in best_of(core.cost, core.helps_a_rule, _MAX_FLIPS):
        chosen = np.arange(len(core)) == column
        if counts[column]:
            yield core.narrowed(upper=np.where(chosen, 0.0, core.upper))
        else:
            yield core.narrowed(lower=chosen * 1.0)
