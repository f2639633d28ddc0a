"""The one plan for all scenarios: of the best worst efficiency, or the best expected one.

A plan's efficiency in a scenario is its precision there, over that of the scenario's own plan.
Each precision is concave, and so are their minimum and their mean. So the cuts of a single plan
bound them too, and the integer program is exact.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimators.arrays import Floats
from planner.solvers.bounds.relaxation import pruned
from planner.solvers.clock import Clock
from planner.solvers.heuristics import interval, local_search
from planner.solvers.incumbent import Solution
from planner.solvers.model.subproblem import Subproblem
from planner.solvers.robust.criterion import Criterion, RobustIncumbent, plan_precisions, sharpness
from planner.solvers.robust.scenario_set import ScenarioSet
from planner.solvers.solve import solve

# With more distinct precisions than this in a mean, the integer program is too large to help.
MAX_TERMS = 150
_FOCUS = 4
_ROUGH_GAP = 0.01
_DESCENTS = 3
# Past this many columns, a start for the search on widths is rounded: a proof can take minutes.
_MOST_PROVEN = 500


def most_efficient(
    joint: ScenarioSet,
    best: Floats,
    weights: Floats | None,
    gap: float,
    clock: Clock,
    starts: Sequence[Floats] = (),
    *,
    prove: bool = True,
) -> Solution | None:
    """The plan of the best worst efficiency, or with `weights` of the best expected one.

    `best` is the precision of each scenario's own plan. The solution's `precision` and `bound`
    are efficiencies. None if no plan fits every scenario, or time ran out before one was found.
    """
    groups = joint.alike(lambda problem: problem.objective)
    score = Criterion.of(joint, groups, best, weights, plan_precisions)
    search = RobustIncumbent(score, gap, clock)
    for counts in starts:
        search.offer(counts)
    if joint.problem.subproblem is None or not _solve_singly(
        search, "exact" if prove else "greedy"
    ):
        return None
    if not search.finished and len(joint.problem.subproblem):
        _improve(search)
        if prove and (score.worst or len(score.members) <= MAX_TERMS):
            # Imported here, since it loads HiGHS.
            from planner.solvers.robust.program import close_gap

            close_gap(search)
    _prune(search)
    return search.solution()


def _solve_singly(search: RobustIncumbent, solver: str) -> bool:
    """Solve for one term at a time. Often one scenario is always the worst, and that is all."""
    score, tried = search.score, set[int]()
    term = int(np.argmin(score.scale) if score.worst else np.argmax(score.scale))
    while term not in tried and len(tried) < _FOCUS and not search.proven:
        tried.add(term)
        problem = score.joint.aimed_at(score.members[term])
        # Beside other terms this only gives a start, so its proof need not be close.
        alone = len(score.members) == 1 or (score.worst and len(tried) == 1)
        gap = search.gap if alone else max(search.gap, _ROUGH_GAP / 10)
        if (found := solve(problem, solver, gap, search.clock, search.best)) is None:
            break
        search.offer(found.counts)
        if score.worst or len(score.members) == 1:
            search.limit(found.bound * score.scale[term])
        term = int(np.argmin(score.terms(found.counts[None])[:, 0]))
    if search.best is not None and not len(search.problem.subproblem or ()):
        search.limit(search.precision)
    return search.best is not None


def _improve(search: RobustIncumbent) -> None:
    assert search.best is not None
    score = search.score.focus(search.best, 2 * _FOCUS if search.score.worst else MAX_TERMS)
    objectives = [score.joint.aimed_at(j).objective for j in score.members]

    def merit(part: Subproblem, plans: Floats) -> Floats:
        precisions = [o.beyond(part.fixed, part.columns).precisions(plans) for o in objectives]
        terms = score.scale[:, None] * precisions
        return score.combined(terms) + 1e-10 * terms.mean(axis=0)

    search.offer(_descend(score, search.best, merit, search.clock))


def _descend(score: Criterion, counts: Floats, merit: local_search.Merit, clock: Clock) -> Floats:
    """Local search among the closest calls of the first few scenarios."""
    joint = score.joint
    if (subproblem := joint.problem.subproblem) is not None and len(
        subproblem
    ) > local_search.SHORTLIST:
        calls = []
        for j in score.members[:2]:
            own, places = joint.problems[j], joint.places(j)
            if own.subproblem is not None:
                calls += places[
                    own.subproblem.columns[interval.shortlist(own, own.subproblem, counts[places])]
                ].tolist()
        subproblem = local_search.around(
            subproblem,
            subproblem.restrict(counts),
            np.flatnonzero(np.isin(subproblem.columns, calls)),
        )
    return (
        counts
        if subproblem is None
        else subproblem.expand(
            local_search.descend(subproblem, subproblem.restrict(counts), merit, clock)
        )
    )


def _prune(search: RobustIncumbent) -> None:
    """Drop what is useless in every scenario."""
    joint, subproblem = search.score.joint, search.problem.subproblem
    assert subproblem is not None and search.best is not None
    counts, needed = subproblem.restrict(search.best), np.zeros(len(subproblem))
    for j in search.score.members:
        objective = joint.aimed_at(j).objective.beyond(subproblem.fixed, subproblem.columns)
        needed = np.maximum(needed, pruned(replace(subproblem, objective=objective), counts))
        if (needed == counts).all():
            return
    search.offer(subproblem.expand(needed))


def narrowest(
    joint: ScenarioSet,
    counts: Floats,
    best_widths: Floats,
    weights: Floats | None,
    clock: Clock,
    starts: Sequence[Floats] = (),
) -> Floats:
    """The plan itself if its real interval is near nominal in every scenario, as for any plan.

    Otherwise the best found by the same criterion, with 1/width² in the place of precision.
    Neither is worse by that criterion than the compromise of experiments only.
    """
    best = best_widths**-2.0
    score = Criterion.of(joint, joint.alike(lambda problem: problem.pool), best, weights, sharpness)
    real = score.terms(counts[None])[:, 0]
    nominal = (
        replace(score, measure=plan_precisions).terms(counts[None])[:, 0] / interval.NOMINAL_SES**2
    )
    if (real >= nominal * (1 - 1e-9)).all():
        return counts
    lead = joint.problems[joint.lead]
    in_a_family = np.flatnonzero(lead.pool.design.family[: len(lead.layout.studies)] >= 0)
    restrictions = [joint.restricted(joint.lead, lead.capped(in_a_family, 0.0))]
    too_wide = np.flatnonzero(real * interval.TOLERATED**2 < nominal)
    widest = too_wide[np.argsort(real[too_wide] / nominal[too_wide])][:2].tolist()
    for term in widest:
        j = score.members[term]
        variations = interval.variations(joint.problems[j], counts[joint.places(j)])
        restrictions += [joint.restricted(j, variation) for variation in variations]
    precisions = best * interval.NOMINAL_SES**2
    found = (
        most_efficient(
            each,
            precisions,
            weights,
            _ROUGH_GAP,
            clock,
            prove=len(each.problem.subproblem or ()) <= _MOST_PROVEN,
        )
        for each in restrictions
    )
    plans = [counts, *(solution.counts for solution in found if solution)]
    # Where there are many scenarios, the search looks at those that matter most to this plan.
    telling = np.argsort(real if score.worst else -real, kind="stable")[: 2 * _FOCUS].tolist()
    if too_wide.size:
        plans += [plan for plan in starts if joint.problem.fits(plan)]
        few = score.only(list(dict.fromkeys(widest + telling)))
        order = np.argsort(-few(np.array(plans)), kind="stable")
        plans += [_narrowed(few, plans[i], clock) for i in order[:_DESCENTS]]
    # The first is kept in a tie, since it is the one with a proof.
    others, merit = np.array(plans[1:]), score.combined(real[:, None])[0] * (1 + 1e-9)
    if score.worst and len(others):
        others = others[score.only(telling)(others) > merit]
    if len(others) and (merits := score(others)).max() > merit:
        return others[merits.argmax()]
    return counts


def _narrowed(score: Criterion, counts: Floats, clock: Clock) -> Floats:
    """Local search on the widths themselves."""
    objectives = [score.joint.aimed_at(j).objective for j in score.members]

    def merit(part: Subproblem, plans: Floats) -> Floats:
        # Widths are dear to compute, so only the most precise moves get one.
        precisions = [o.beyond(part.fixed, part.columns).precisions(plans) for o in objectives]
        promise = score.combined(score.scale[:, None] * precisions)
        promise[0] = np.inf
        scored = local_search.best_of(promise, promise > 0, 100)
        merits = np.full(len(plans), -1.0)
        merits[scored] = score(np.array([part.expand(plan) for plan in plans[scored]]))
        return merits

    end = _descend(score, counts, merit, clock)
    return end if score.joint.problem.fits(end) else counts
