"""Hold a plan to the interval that the real estimator will give it.

Precision takes each family's spread as known. The analysis must learn it, and with few or noisy
studies its interval is far wider than 1.96 standard errors. An optimiser finds just such plans.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import NormalDist

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.forecast import expected_widths
from planner.solvers import steps
from planner.solvers.clock import Clock
from planner.solvers.heuristics import local_search
from planner.solvers.incumbent import Incumbent
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule
from planner.solvers.model.subproblem import Subproblem

# A plan whose width is within this factor of nominal stands, since none can do much better.
TOLERATED = 1.10
NOMINAL_SES = 2 * NormalDist().inv_cdf(0.975)
_FLOOR_FACTORS = (2.0, 5.0, 15.0)
_DESCENTS = 3
_ROUNDS = 3
_DRAWN = 1000
# The most plans whose width is computed for one move, and the most counts held for them.
_MAX_SCORED, _MAX_CELLS = 150, 2_000_000


def nominal_width(precision: float) -> float:
    """The width of the 95% interval if every spread were known."""
    return NOMINAL_SES / precision**0.5 if precision > 0 else np.inf


def widths(problem: Problem, plans: Floats) -> Floats:
    """The expected width of each row of counts."""
    design, candidates = problem.pool.design, len(problem.layout.studies)
    counts = problem.pool.counts(plans[:, :candidates])
    # Each size of a sized study is a study of its own to the forecast.
    rows, se, sized = [np.arange(len(design.se))], [design.se], []
    for study, column in problem.layout.units.items():
        units = np.unique(plans[plans[:, column] > 0, column])
        rows.append(np.full(len(units), study))
        se.append(design.se[study] / np.sqrt(units))
        sized.append(plans[:, column, None] == units)
        counts[:, study] = 0.0
    row, counts = np.concatenate(rows), np.hstack([counts, *sized])
    design = replace(
        design,
        kind=design.kind[row],
        se=np.concatenate(se),
        family=design.family[row],
        partner=design.partner[row],
        count=counts[0],
    )
    funded = np.flatnonzero(counts.any(axis=0))
    return expected_widths(design.take(funded), counts[:, funded])


def width(problem: Problem, counts: Floats) -> float:
    return float(widths(problem, counts[None])[0])


def narrowest(problem: Problem, counts: Floats, rival: Floats | None, clock: Clock) -> Floats:
    """The most precise plan if its interval is good enough, or else the narrowest found.

    The result is never wider than `rival`, the best plan of experiments only.
    """
    plans = np.array([counts] if rival is None else [counts, rival])
    found = widths(problem, plans)
    if found[0] <= TOLERATED * nominal_width(problem.objective.precision(counts)):
        return plans[np.argmin(found * [1 - 1e-9, 1][: len(plans)])]
    best = counts
    for _ in range(_ROUNDS):
        starts = [*plans, *_restarts(problem, best, clock), *_scattered(problem, best)]
        plans = np.unique(starts, axis=0)
        leaders = plans[np.argsort(-_merit(problem, plans), kind="stable")[:_DESCENTS]]
        ends = [best, *leaders, *(_descend(problem, plan, clock) for plan in leaders)]
        plans = np.array([plan for plan in ends if problem.fits(plan)])
        before, best = best, plans[np.argmax(_merit(problem, plans))]
        if (best == before).all() or clock.expired:
            break
        plans = best[None]
    return problem.tidied(best)


def _merit(problem: Problem, plans: Floats) -> Floats:
    # The slight charge for money makes the search drop what adds nothing.
    spend = plans @ problem.prices.written / (problem.budget or 1.0)
    return widths(problem, plans) ** -2.0 * (1 - 1e-5 * spend)


def spread_information(problem: Problem) -> Floats:
    """What one copy of each row of the pool says about its family's spread: w²."""
    design = problem.pool.design
    squared = kernel.weight(design.se**2, kernel.spread_variances(design)) ** 2
    squared[list(problem.layout.units)] = 0.0
    return squared


def variations(problem: Problem, counts: Floats) -> Iterator[Problem]:
    """The problem without each family that must learn its spread, and with more to learn from."""
    design, candidates = problem.design(counts), len(problem.layout.studies)
    squared = spread_information(problem)
    for family, model in enumerate(design.families):
        members = design.family == family
        if model.bias_sd_known or not design.count[members].any():
            continue
        columns = np.flatnonzero(members[:candidates])
        yield problem.capped(columns, 0.0)
        if held := float(squared[members] @ design.count[members]):
            terms = dict(zip(columns.tolist(), (squared[columns] / held).tolist(), strict=True))
            completed = 1.0 - float(squared[columns] @ counts[columns]) / held
            rule = Rule("enough studies to learn the spread", "asked")
            yield from (problem.with_floor(rule, terms, f - completed) for f in _FLOOR_FACTORS)


def _restarts(problem: Problem, counts: Floats, clock: Clock) -> Iterator[Floats]:
    for variation in variations(problem, counts):
        search = Incumbent(variation, 1e-3, clock)
        if variation.subproblem is not None and not clock.expired:
            steps.relax_and_round(search, variation.subproblem, swap=True)
        if search.best is not None:
            yield search.best


def _nearby(problem: Problem, counts: Floats) -> Subproblem | None:
    """The choices around a plan that a search on its width can afford to look at."""
    subproblem = problem.subproblem
    if subproblem is None or len(subproblem) <= local_search.SHORTLIST:
        return subproblem
    return local_search.around(
        subproblem, subproblem.restrict(counts), shortlist(problem, subproblem, counts)
    )


def _hopeful_merit(problem: Problem, part: Subproblem, plans: Floats, most: int) -> Floats:
    """The merit of the first plan and of those that could beat it; -1 for the others."""
    precision = part.objective.precisions(plans)
    current = _merit(problem, part.expand(plans[0])[None])[0]
    precision[0] = np.inf
    # No interval is much narrower than nominal, which rules most plans out cheaply.
    hopeful = precision > 0.9 * current * NOMINAL_SES**2
    scored = local_search.best_of(
        precision, hopeful, max(2, min(most, _MAX_CELLS // len(part.fixed)))
    )
    whole = np.tile(part.fixed, (len(scored), 1))
    whole[:, part.columns] += plans[scored]
    scores = np.full(len(plans), -1.0)
    scores[scored] = _merit(problem, whole)
    return scores


def _scattered(problem: Problem, counts: Floats) -> list[Floats]:
    """The narrowest of many random plans: the best may be several swaps from any good one."""
    if (part := _nearby(problem, counts)) is None or not len(part):
        return []
    drawn = local_search.scattered(part, _DRAWN, np.random.default_rng(0))
    plans = np.vstack([part.restrict(counts), drawn])
    scores = _hopeful_merit(problem, part, plans, _DRAWN // 2)
    return [
        part.expand(plan) for plan in plans[local_search.best_of(scores, scores > 0, _DESCENTS)]
    ]


def _descend(problem: Problem, counts: Floats, clock: Clock) -> Floats:
    """Local search on the width itself."""
    if (part := _nearby(problem, counts)) is None:
        return counts
    merit = partial(_hopeful_merit, problem, most=_MAX_SCORED)
    return part.expand(local_search.descend(part, part.restrict(counts), merit, clock))


def shortlist(problem: Problem, subproblem: Subproblem, counts: Floats) -> Ints:
    """The closest calls on precision, and the studies that teach a used family's spread cheaply."""
    held, objective = subproblem.restrict(counts), subproblem.objective
    price = objective.precision(held) / (float(problem.prices.scaled @ counts) or 1.0)
    teaching = np.zeros(len(problem.layout))
    candidates = len(problem.layout.studies)
    teaching[:candidates] = spread_information(problem)[:candidates]
    used = objective.group_precisions(objective.information(held)) > 0
    used[-1] = False
    per_cost = teaching[subproblem.columns] / np.maximum(subproblem.cost, 1e-100)
    teachers = local_search.best_of(per_cost, used[objective.group] & (held < subproblem.upper), 8)
    return np.concatenate([local_search.closest_calls(subproblem, held, price), teachers])
