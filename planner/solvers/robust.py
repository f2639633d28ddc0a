"""The one plan for all scenarios: of the best worst efficiency, or the best expected one.

A plan's efficiency in a scenario is its precision there, over that of the scenario's own plan.
Each precision is concave, and so are their minimum and their mean. So the cuts of a single plan
bound them too, and the integer program is exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimators.model import Floats
from planner.solvers import interval, local
from planner.solvers.clock import Clock
from planner.solvers.core import Core
from planner.solvers.joint import Joint
from planner.solvers.problem import Problem
from planner.solvers.relaxation import pruned
from planner.solvers.search import TIE, Search, Solution
from planner.solvers.solve import solve

# With more distinct precisions than this in a mean, the integer program is too large to help.
MAX_TERMS = 150
_FOCUS = 4
_ROUGH_GAP = 0.01
_DESCENTS = 3


@dataclass(frozen=True)
class _Score:
    """The least, or else the sum, of scale × a measure, with one term for each distinct measure.

    `members` are the scenarios that stand for the terms.
    """

    joint: Joint
    members: Sequence[int]
    scale: Floats
    worst: bool
    measure: Callable[[Problem, Floats], Floats]

    @classmethod
    def of(
        cls,
        joint: Joint,
        groups: list[list[int]],
        best: Floats,
        weights: Floats | None,
        measure: Callable[[Problem, Floats], Floats],
    ) -> "_Score":
        if weights is None:
            scale = [1 / best[group].max() for group in groups]
        else:
            groups = [group for group in groups if weights[group].any()]
            scale = [(weights[group] / best[group]).sum() for group in groups]
        return cls(joint, [group[0] for group in groups], np.array(scale), weights is None, measure)

    def terms(self, plans: Floats) -> Floats:
        """Of shape (terms, plans)."""
        joint = self.joint
        measured = [
            self.measure(joint.problems[j], plans[:, joint.places(j)]) for j in self.members
        ]
        return self.scale[:, None] * measured

    def combined(self, terms: Floats) -> Floats:
        return terms.min(axis=0) if self.worst else terms.sum(axis=0)

    def __call__(self, plans: Floats) -> Floats:
        return self.combined(self.terms(plans))

    def only(self, terms: Sequence[int]) -> "_Score":
        members = [self.members[term] for term in terms]
        return replace(self, members=members, scale=self.scale[list(terms)])

    def focus(self, counts: Floats, most: int) -> "_Score":
        """The terms that matter most to this plan."""
        terms = self.terms(counts[None])[:, 0]
        return self.only(np.argsort(terms if self.worst else -terms, kind="stable")[:most].tolist())


def _precisions(problem: Problem, plans: Floats) -> Floats:
    return np.array([problem.objective.precision(plan) for plan in plans])


def _sharpness(problem: Problem, plans: Floats) -> Floats:
    return interval.widths(problem, plans) ** -2.0


class _Search(Search):
    """A search whose `precision` is the score."""

    def __init__(self, score: _Score, gap: float, clock: Clock) -> None:
        super().__init__(score.joint.problem, gap, clock)
        self.score = score

    def offer(self, counts: Floats) -> bool:
        if not self.problem.fits(counts):
            return False
        value = float(self.score(counts[None])[0])
        dearer = self.best is not None and self.problem.prices.scaled @ (counts - self.best) >= 0
        if value <= self.precision * (1 + TIE if dearer else 1 - TIE):
            return False
        self.best, self.precision = counts, value
        return True


def most_efficient(
    joint: Joint,
    best: Floats,
    weights: Floats | None,
    gap: float,
    clock: Clock,
    starts: Sequence[Floats] = (),
) -> Solution | None:
    """The plan of the best worst efficiency, or with `weights` of the best expected one.

    `best` is the precision of each scenario's own plan. The solution's `precision` and `bound`
    are efficiencies. None if no plan fits every scenario, or time ran out before one was found.
    """
    groups = joint.alike(lambda problem: problem.objective)
    score = _Score.of(joint, groups, best, weights, _precisions)
    search = _Search(score, gap, clock)
    for counts in starts:
        search.offer(counts)
    if joint.problem.core is None or not _solve_singly(search):
        return None
    if not search.finished and len(joint.problem.core):
        _improve(search)
        if score.worst or len(score.members) <= MAX_TERMS:
            _integer_program(search)
    _prune(search)
    return search.solution()


def _solve_singly(search: _Search) -> bool:
    """Solve for one term at a time. Often one scenario is always the worst, and that is all."""
    score, tried = search.score, set[int]()
    term = int(np.argmin(score.scale) if score.worst else np.argmax(score.scale))
    while term not in tried and len(tried) < _FOCUS and not search.proven:
        tried.add(term)
        problem = score.joint.aimed_at(score.members[term])
        # Beside other terms this only gives a start, so its proof need not be close.
        alone = len(score.members) == 1 or (score.worst and len(tried) == 1)
        gap = search.gap if alone else max(search.gap, _ROUGH_GAP / 10)
        if (found := solve(problem, "exact", gap, search.clock, search.best)) is None:
            break
        search.offer(found.counts)
        if score.worst or len(score.members) == 1:
            search.limit(found.bound * score.scale[term])
        term = int(np.argmin(score.terms(found.counts[None])[:, 0]))
    if search.best is not None and not len(search.problem.core or ()):
        search.limit(search.precision)
    return search.best is not None


def _improve(search: _Search) -> None:
    assert search.best is not None
    score = search.score.focus(search.best, 2 * _FOCUS if search.score.worst else MAX_TERMS)
    objectives = [score.joint.aimed_at(j).objective for j in score.members]

    def merit(part: Core, plans: Floats) -> Floats:
        precisions = [o.beyond(part.fixed, part.columns).precisions(plans) for o in objectives]
        terms = score.scale[:, None] * precisions
        return score.combined(terms) + 1e-10 * terms.mean(axis=0)

    search.offer(_descend(score, search.best, merit, search.clock))


def _descend(score: _Score, counts: Floats, merit: local.Merit, clock: Clock) -> Floats:
    """Local search among the closest calls of the first few scenarios."""
    joint = score.joint
    if (core := joint.problem.core) is not None and len(core) > local.SHORTLIST:
        calls = []
        for j in score.members[:2]:
            own, places = joint.problems[j], joint.places(j)
            if own.core is not None:
                calls += places[
                    own.core.columns[interval.shortlist(own, own.core, counts[places])]
                ].tolist()
        core = local.around(
            core, core.restrict(counts), np.flatnonzero(np.isin(core.columns, calls))
        )
    return (
        counts
        if core is None
        else core.expand(local.descend(core, core.restrict(counts), merit, clock))
    )


def _integer_program(search: _Search) -> None:
    """Close the gap. A minimum starts with a few terms, and takes in any that a solution fails."""
    from planner.solvers.cuts import PrecisionCuts
    from planner.solvers.integer import cutting_rounds
    from planner.solvers.linear import SPAN, LinearModel

    score, core = search.score, search.problem.core
    assert core is not None and search.best is not None
    model = LinearModel.of(core)
    parts: list[tuple[Problem, Core, PrecisionCuts]] = []
    held: set[int] = set()
    least = int(model.add_columns([SPAN * min(search.bound, SPAN) * score.worst])[0])
    goal = {least: 1.0}

    def take_in(chosen: _Score, counts: Floats) -> None:
        for j, scale in zip(chosen.members, chosen.scale.tolist(), strict=True):
            if j not in held:
                held.add(j)
                problem = score.joint.aimed_at(j)
                own = replace(core, objective=problem.objective.beyond(core.fixed, core.columns))
                # The model's units are thousandths of an efficiency, or of a term's share in it.
                share = 1.0 if score.worst else 1 / len(score.members)
                cuts = PrecisionCuts(model, own, share / scale)
                cuts.touch(core.restrict(counts))
                parts.append((problem, own, cuts))
                if score.worst:
                    model.add_dense([[least, cuts.total]], [[1.0, -1.0]], 0.0)
                else:
                    goal[cuts.total] = share

    take_in(score.focus(search.best, 2 if score.worst else MAX_TERMS), search.best)
    vector = np.zeros(len(model.upper))
    vector[list(goal)] = list(goal.values())
    before = 0
    while len(held) > before and not search.finished:
        before = len(held)
        rounds = cutting_rounds(
            model, vector, parts, lambda: search.floor * SPAN, search.gap / 2, search.clock
        )
        for counts, bound in rounds:
            if counts is not None:
                search.offer(core.expand(counts))
            search.limit(bound / SPAN)
            if counts is not None and not search.finished:
                take_in(score.focus(core.expand(counts), 1), core.expand(counts))
            if search.finished or len(held) > before:
                break


def _prune(search: _Search) -> None:
    """Drop what is useless in every scenario."""
    joint, core = search.score.joint, search.problem.core
    assert core is not None and search.best is not None
    counts, needed = core.restrict(search.best), np.zeros(len(core))
    for j in search.score.members:
        objective = joint.aimed_at(j).objective.beyond(core.fixed, core.columns)
        needed = np.maximum(needed, pruned(replace(core, objective=objective), counts))
        if (needed == counts).all():
            return
    search.offer(core.expand(needed))


def narrowest(
    joint: Joint,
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
    score = _Score.of(joint, joint.alike(lambda problem: problem.pool), best, weights, _sharpness)
    real = score.terms(counts[None])[:, 0]
    nominal = (
        replace(score, measure=_precisions).terms(counts[None])[:, 0] / interval.NOMINAL_SES**2
    )
    if (real >= nominal * (1 - 1e-9)).all():
        return counts
    lead = joint.problems[joint.lead]
    in_a_family = np.flatnonzero(lead.pool.design.family[: len(lead.layout.studies)] >= 0)
    restrictions = [joint.restricted(joint.lead, lead.capped(in_a_family, 0.0))]
    too_wide = np.flatnonzero(real * interval.TOLERATED**2 < nominal)
    for term in too_wide[np.argsort((real / np.maximum(nominal, 1e-300))[too_wide])][:2]:
        j = score.members[term]
        variations = interval.variations(joint.problems[j], counts[joint.places(j)])
        restrictions += [joint.restricted(j, variation) for variation in variations]
    precisions = best * interval.NOMINAL_SES**2
    found = (most_efficient(each, precisions, weights, _ROUGH_GAP, clock) for each in restrictions)
    plans = [counts, *(solution.counts for solution in found if solution)]
    if too_wide.size:
        plans += [plan for plan in starts if joint.problem.fits(plan)]
        order = np.argsort(-score(np.array(plans)), kind="stable")
        plans += [_narrowed(score, plans[i], clock) for i in order[:_DESCENTS]]
    # The first is kept in a tie, and it is the one with a proof.
    merits = score(np.array(plans))
    merits[0] *= 1 + 1e-9
    return plans[int(np.argmax(merits))]


def _narrowed(score: _Score, counts: Floats, clock: Clock) -> Floats:
    """Local search on the widths themselves."""
    score = score.focus(counts, _FOCUS)
    objectives = [score.joint.aimed_at(j).objective for j in score.members]

    def merit(part: Core, plans: Floats) -> Floats:
        # Widths are dear to compute, so only the most precise moves get one.
        precisions = [o.beyond(part.fixed, part.columns).precisions(plans) for o in objectives]
        promise = score.combined(score.scale[:, None] * precisions)
        promise[0] = np.inf
        scored = local.best_of(promise, promise > 0, 100)
        merits = np.full(len(plans), -1.0)
        merits[scored] = score(np.array([part.expand(plan) for plan in plans[scored]]))
        return merits

    end = _descend(score, counts, merit, clock)
    return end if score.joint.problem.fits(end) else counts
