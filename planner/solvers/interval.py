"""Hold a plan to the interval that the real estimator will give it.

Precision takes each family's spread as known. The analysis must learn it, and with few or noisy
studies its interval is far wider than 1.96 standard errors. An optimiser finds just such plans.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from estimators import kernel
from estimators.forecast import expected_widths
from estimators.model import Floats, Ints
from planner.solvers import local, steps
from planner.solvers.clock import Clock
from planner.solvers.core import Core
from planner.solvers.problem import Problem
from planner.solvers.rules import Rule
from planner.solvers.search import Search

# A plan whose width is within this factor of nominal stands, since none can do much better.
TOLERATED = 1.10
NOMINAL_SES = 2 * NormalDist().inv_cdf(0.975)
_FLOOR_FACTORS = (2.0, 5.0, 15.0)
_DESCENTS = 3
_ROUNDS = 3
_MAX_SCORED = 150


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
    best, seen = counts, {counts.tobytes()}
    for _ in range(_ROUNDS):
        starts = [plan for plan in _restarts(problem, best, clock) if plan.tobytes() not in seen]
        seen |= {plan.tobytes() for plan in starts}
        plans = np.unique([*plans, *starts], axis=0)
        leaders = plans[np.argsort(-_merit(problem, plans), kind="stable")[:_DESCENTS]]
        ends = np.array([*leaders, *(_descend(problem, plan, clock) for plan in leaders)])
        ends = ends[[problem.fits(plan) for plan in ends]]
        before, best = best, ends[np.argmax(_merit(problem, ends))]
        if (best == before).all() or clock.expired:
            break
        plans = best[None]
        if not any(_new(problem, before, best)):
            break
    return best


def _new(problem: Problem, before: Floats, after: Floats) -> Iterator[bool]:
    """Whether the new plan leans on a family that the old one did not."""
    objective = problem.objective
    had, has = (objective.group_precisions(objective.information(x)) for x in (before, after))
    yield from (has[:-1] > 2 * had[:-1])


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
            completed = 1.0 - squared[columns] @ counts[columns] / held
            rule = Rule("enough studies to learn the spread", "asked")
            yield from (problem.with_floor(rule, terms, f - completed) for f in _FLOOR_FACTORS)


def _restarts(problem: Problem, counts: Floats, clock: Clock) -> Iterator[Floats]:
    for variation in variations(problem, counts):
        search = Search(variation, 1e-3, clock)
        if variation.core is not None and not clock.expired:
            steps.relax_and_round(search, variation.core, swap=True)
        if search.best is not None:
            yield search.best


def _descend(problem: Problem, counts: Floats, clock: Clock) -> Floats:
    """Local search on the width itself."""
    core = problem.core
    assert core is not None

    def merit(part: Core, plans: Floats) -> Floats:
        # No interval is much narrower than nominal, which rules most moves out cheaply.
        precision = part.objective.precisions(plans)
        current = _merit(problem, part.expand(plans[0])[None])[0]
        hopeful = precision > 0.9 * current * NOMINAL_SES**2
        hopeful[0] = True
        precision[0] = np.inf
        scored = local.best_of(precision, hopeful, _MAX_SCORED)
        whole = np.tile(part.fixed, (len(scored), 1))
        whole[:, part.columns] += plans[scored]
        scores = np.full(len(plans), -1.0)
        scores[scored] = _merit(problem, whole)
        return scores

    for _ in range(_ROUNDS):
        part: Core | None = core
        if len(core) > local.SHORTLIST:
            part = local.around(core, core.restrict(counts), shortlist(problem, core, counts))
        if part is None:
            break
        before = counts
        counts = part.expand(local.descend(part, part.restrict(counts), merit, clock))
        if part is core or (counts == before).all():
            break
    return counts


def shortlist(problem: Problem, core: Core, counts: Floats) -> Ints:
    """The closest calls on precision, and the studies that teach a used family's spread cheaply."""
    held, objective = core.restrict(counts), core.objective
    price = objective.precision(held) / (problem.prices.scaled @ counts or 1.0)
    teaching = np.zeros(len(problem.layout))
    candidates = len(problem.layout.studies)
    teaching[:candidates] = spread_information(problem)[:candidates]
    used = objective.group_precisions(objective.information(held)) > 0
    used[-1] = False
    per_cost = teaching[core.columns] / np.maximum(core.cost, 1e-100)
    teachers = local.best_of(per_cost, used[objective.group] & (held < core.upper), 8)
    return np.concatenate([local.closest_calls(core, held, price), teachers])
