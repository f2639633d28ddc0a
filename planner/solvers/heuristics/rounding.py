"""Turn fractional counts into a plan: round down, drop what is useless, and spend the rest."""

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.clock import GRACE_SECONDS, Clock
from planner.solvers.model.objective import Objective
from planner.solvers.model.precision import Precision
from planner.solvers.model.subproblem import Subproblem, affordable

_WHOLE = 1e-9


def likely_changes(objective: Objective, counts: Floats, new_counts: Floats) -> Floats:
    """Return `objective.changes`, or a quicker estimate that will do for a heuristic."""
    if isinstance(objective, Precision):
        return objective.hopeful_changes(counts, new_counts)
    return objective.changes(counts, new_counts)


def floored(subproblem: Subproblem, fractional: Floats) -> Floats:
    """Round down, taking what is a hair short of whole as whole if the money allows."""
    counts = np.floor(fractional + _WHOLE)
    if subproblem.spare(counts) >= 0:
        return counts
    fewer = np.maximum(counts - (subproblem.cost > 0), 0.0)
    short = np.flatnonzero(counts > fewer)
    short = short[np.argsort(subproblem.cost[short], kind="stable")]
    fewer[short[np.cumsum(subproblem.cost[short]) <= subproblem.spare(fewer)]] += 1
    return fewer


def unsettled(subproblem: Subproblem, fractional: Floats, counts: Floats) -> Ints:
    """Return the columns whose rounding down breaks a rule, the dearest doubt first."""
    rows = subproblem.rows
    culprits = np.unique(rows.column[(rows.slack(counts) < 0)[rows.row] & (rows.value < 0)])
    culprits = culprits[fractional[culprits] > counts[culprits]]
    part = (fractional - counts)[culprits]
    doubt = (subproblem.cost[culprits] + 1e-9) * np.minimum(part, 1.0 - part)
    return culprits[np.argsort(-doubt, kind="stable")]


def repaired(subproblem: Subproblem, near: Floats) -> Floats | None:
    """Return a plan of the best of these counts that fit, with all that they need; or None.

    It solves no relaxation, so it serves when the time is up.
    """
    switch = subproblem.switch
    wanted = np.rint(near) * ((switch < 0) | (near[switch] >= 0.5))
    worth = -likely_changes(subproblem.objective, wanted, np.zeros(len(near)))
    useful = np.flatnonzero(worth > 0)
    per_cost = worth[useful] / np.maximum(wanted[useful] * subproblem.cost[useful], 1e-100)
    order = useful[np.argsort(-per_cost, kind="stable")]
    # Bisect on how many of them are kept. Propagation brings in their prerequisites.
    plan, fewest, most = None, 0, len(order)
    while fewest <= most:
        kept = (fewest + most + 1) // 2
        lower = np.zeros(len(near))
        lower[order[:kept]] = wanted[order[:kept]]
        if (part := subproblem.narrowed(lower)) is None:
            most = kept - 1
        else:
            plan, fewest = subproblem.restrict(part.fixed), kept + 1
    return plan if plan is not None and (subproblem.rows.slack(plan) >= 0).all() else None


def filled(subproblem: Subproblem, counts: Floats, clock: Clock) -> Floats:
    """Spend what is left, on the best value per cost first."""
    counts, grace = counts.copy(), Clock(GRACE_SECONDS)
    while not (grace.expired and clock.expired):
        room = np.minimum(
            subproblem.upper - counts, affordable(subproblem.spare(counts), subproblem.cost)
        )
        if len(subproblem.rows):
            room = np.minimum(room, subproblem.rows.room(counts, 1))
        if not (room > 0).any():
            return counts
        # Half at a time, since the other side of a family may then be the better buy.
        step = np.ceil(np.maximum(room, 0.0) / 2)
        gain = likely_changes(subproblem.objective, counts, counts + step)
        free = (gain > 0) & (subproblem.cost == 0)
        if free.any() and not len(subproblem.rows):
            counts[free] = subproblem.upper[free]
            continue
        best = np.argmax(gain / np.maximum(step * subproblem.cost, 1e-100))
        if gain[best] <= 0:
            return counts
        counts[best] += step[best]
    return counts


def pruned(subproblem: Subproblem, counts: Floats) -> Floats:
    """Drop whatever adds no value, unless a rule needs it."""
    counts, objective = counts.copy(), subproblem.objective
    negligible = 1e-13 * abs(objective.value(counts))
    while True:
        spare = counts * (likely_changes(objective, counts, np.zeros_like(counts)) >= -negligible)
        if len(subproblem.rows):
            spare = np.clip(subproblem.rows.room(counts, -1), 0.0, spare)
        if not spare.any():
            return counts
        if len(subproblem.rows) and (subproblem.rows.slack(counts - spare) < 0).any():
            # Each could go, but not all together: the dearest goes first.
            dearest = np.argmax(np.where(spare > 0, subproblem.cost, -1.0))
            spare[subproblem.helps_a_rule & (np.arange(len(subproblem)) != dearest)] = 0.0
        counts -= spare
