"""Search for the plan that is best by its real intervals, for any objective.

A problem's objective is nominal: it takes each family's spread as known. The real value puts the
precision of the forecast interval in its place. It is dear to compute and not concave, but never
much above the nominal one. So few plans are listed in order of nominal value, and many are
searched by local descent from several starts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal
from planner.solvers.heuristics import local_search
from planner.solvers.heuristics.all_plans import all_plans
from planner.solvers.model.problem import Problem
from planner.solvers.model.rules import Rule
from planner.solvers.model.subproblem import Subproblem
from planner.solvers.solve import optimise

# The real value of each row of a (plans, columns) matrix of the whole problem's counts.
Real = Callable[[Floats], Floats]

# A real value is taken to pass the nominal one by at most this share.
OPTIMISM = 0.05
RESTART_GOAL = Goal("exact", 0.03, nodes=200)
MOST_LISTED = 20_000
# The most listed plans whose real value is computed, and how many of them at first.
_MOST_FORECAST, _FIRST_BATCH = 4_000, 64
# Real values this close are equal, and the cheaper plan is taken.
_TIE = 1e-6
# Restarts ask for so many times the information on a spread, in so many families.
_FLOOR_FACTORS = (2.0, 6.0)
_DESCENTS = 3
_ROUNDS = 3
# A descent goes on while a step gains this share of the value, and restarts while a round does.
_STEP_GAIN, _ROUND_GAIN = 0.004, 0.02
_DRAWN = 400
_MOST_FAMILIES = 3
# The most plans that are scored for one move, and the most counts held for them.
_MAX_SCORED, _MAX_CELLS = 80, 2_000_000


class Found(NamedTuple):
    """A plan and its real value. If the search was `exhaustive`, no plan has a greater one."""

    counts: Floats
    value: float
    exhaustive: bool = False


def best_real(
    problem: Problem,
    real: Real,
    starts: Sequence[Floats],
    clock: Clock,
    scale: float = 0.0,
    restarts: Iterable[Floats] = (),
    enough: float = np.inf,
) -> Found:
    """Return the plan of the greatest real value that is found, which is no worse than any start.

    The starts must fit the problem, and the first is the nominal optimum. `scale` is the size of
    a value, where values may be near 0. `restarts` are further starts, which are read only if the
    plans are too many to list. No more starts are sought once a value is `enough`.
    """
    search = _Search(problem, real, clock, scale)
    search.score(np.array(starts))
    subproblem = problem.subproblem
    assert subproblem is not None
    listed = all_plans(subproblem, MOST_LISTED)
    if listed is not None and search.settle(subproblem, listed):
        return search.found._replace(exhaustive=True)
    starts = [*starts, *restarts]
    search.score(np.array(starts))
    search.descend(search.found.counts)
    for _ in range(_ROUNDS):
        before = search.found.value
        if before >= enough or clock.expired:
            break
        search.improve(starts)
        if search.found.value <= before + search.margin(_ROUND_GAIN):
            break
        starts = []
    return search.found


class _Search:
    """Computes each plan's real value once, and holds the best plan that fits."""

    def __init__(self, problem: Problem, real: Real, clock: Clock, scale: float) -> None:
        self.problem = problem
        self.clock = clock
        self.found = Found(np.zeros(0), -np.inf)
        self._real = real
        self._scale = scale
        self._known: dict[bytes, float] = {}

    def score(self, plans: Floats) -> Floats:
        """Return the real values of plans of the whole problem, and keep the best."""
        keys = [plan.tobytes() for plan in plans + 0.0]
        new = {key: index for index, key in enumerate(keys) if key not in self._known}
        if new:
            fresh = plans[list(new.values())]
            values = self._real(fresh)
            self._known.update(zip(new, values.tolist(), strict=True))
            for index in np.flatnonzero(values >= self.found.value - self.margin(_TIE)):
                self._offer(fresh[index], float(values[index]))
        return np.array([self._known[key] for key in keys])

    def settle(self, subproblem: Subproblem, plans: Floats) -> bool:
        """Score listed plans, best nominal value first. Return whether none is left in doubt."""
        nominal = subproblem.objective.values(plans)
        order = np.argsort(-nominal, kind="stable")
        done, batch = 0, _FIRST_BATCH
        while (hopeful := int(self._could_beat(nominal, self.found.value).sum())) > done:
            if done >= _MOST_FORECAST or self.clock.expired:
                return False
            chosen = order[done : min(done + batch, hopeful)]
            self.score(_expanded(subproblem, plans[chosen]))
            done, batch = done + len(chosen), min(2 * batch, 1024)
        return True

    def improve(self, starts: Sequence[Floats]) -> None:
        """Descend from the best few of these plans, of restarts, and of random plans."""
        best = self.found.counts
        plans = np.unique([best, *starts, *self._restarts(best), *self._scattered(best)], axis=0)
        for plan in plans[np.argsort(-self.score(plans), kind="stable")[:_DESCENTS]]:
            self.descend(plan)

    def descend(self, counts: Floats) -> None:
        """Add, drop and swap studies for as long as that gains enough."""

        def merit(part: Subproblem, plans: Floats) -> Floats:
            merits = self._merit(part, plans)
            merits[0] += self.margin(_STEP_GAIN)
            return merits

        if (part := self._nearby(counts)) is not None:
            local_search.descend(part, part.restrict(counts), merit, self.clock)

    def _offer(self, counts: Floats, value: float) -> None:
        found = self.found
        if len(found.counts) and value <= found.value + self.margin(_TIE):
            cheaper = self.problem.prices.scaled @ (counts - found.counts) < 0
            if not cheaper or value < found.value - self.margin(_TIE):
                return
        if self.problem.fits(counts):
            self.found = Found(counts, value)

    def margin(self, share: float) -> float:
        """Return this share of the best value so far."""
        size = max(abs(self.found.value), self._scale)
        return share * size if np.isfinite(size) else 0.0

    def _could_beat(self, nominal: Floats, value: float) -> np.ndarray:
        return nominal + OPTIMISM * np.maximum(np.abs(nominal), self._scale) > value

    def _merit(self, part: Subproblem, plans: Floats, most: int = _MAX_SCORED) -> Floats:
        """Return the real values of the first plan and of the likeliest to beat it; else -inf."""
        nominal = part.objective.values(plans)
        current = self.score(part.expand(plans[0])[None])[0]
        nominal[0] = np.inf
        most = max(2, min(most, _MAX_CELLS // len(part.fixed)))
        scored = local_search.best_of(nominal, self._could_beat(nominal, current), most)
        merits = np.full(len(plans), -np.inf)
        merits[scored] = self.score(_expanded(part, plans[scored]))
        return merits

    def _restarts(self, counts: Floats) -> Iterator[Floats]:
        for variation in _variations(self.problem, counts):
            if self.clock.expired:
                return
            if solution := optimise(variation, RESTART_GOAL, self.clock):
                yield solution.counts

    def _scattered(self, counts: Floats) -> list[Floats]:
        """Return the best of many random plans, since the best may be several swaps away."""
        if (part := self._nearby(counts)) is None or not len(part):
            return []
        drawn = local_search.scattered(part, _DRAWN, np.random.default_rng(0))
        plans = np.vstack([part.restrict(counts), drawn])
        scores = self._merit(part, plans, _DRAWN // 2)
        chosen = local_search.best_of(scores, scores > -np.inf, _DESCENTS)
        return list(_expanded(part, plans[chosen]))

    def _nearby(self, counts: Floats) -> Subproblem | None:
        """Return as many of the choices around a plan as a descent can afford to look at."""
        subproblem = self.problem.subproblem
        if subproblem is None or len(subproblem) <= local_search.SHORTLIST:
            return subproblem
        calls = _shortlist(self.problem, subproblem, counts)
        return local_search.around(subproblem, subproblem.restrict(counts), calls)


def _expanded(subproblem: Subproblem, plans: Floats) -> Floats:
    whole = np.tile(subproblem.fixed, (len(plans), 1))
    whole[:, subproblem.columns] += plans
    return whole


def _spread_information(problem: Problem) -> Floats:
    """Return what one copy of each row of the pool says about its family's spread: w²."""
    design = problem.pool.design
    spreads = np.array([*(model.bias_sd for model in design.families), design.experiment_sd])
    squared = (design.se**2 + spreads[design.family] ** 2 + 1e-100) ** -2.0
    squared[problem.layout.sized.study] = 0.0
    return squared


def _variations(problem: Problem, counts: Floats) -> Iterator[Problem]:
    """Yield the problem without each family that must learn its spread, and with more to learn."""
    design, candidates = problem.design(counts), len(problem.layout.studies)
    squared = _spread_information(problem)
    learning = [index for index, model in enumerate(design.families) if not model.bias_sd_known]
    studies = np.bincount(design.family + 1, design.count, len(design.families) + 1)[1:]
    # Those with the fewest studies know their spread the least.
    funded = sorted((family for family in learning if studies[family]), key=studies.__getitem__)
    for family in funded[:_MOST_FAMILIES]:
        members = design.family == family
        columns = np.flatnonzero(members[:candidates])
        yield problem.capped(columns, 0.0)
        if held := float(squared[members] @ design.count[members]):
            terms = dict(zip(columns.tolist(), (squared[columns] / held).tolist(), strict=True))
            completed = 1.0 - float(squared[columns] @ counts[columns]) / held
            rule = Rule("enough studies to learn the spread", "asked")
            yield from (problem.with_floor(rule, terms, f - completed) for f in _FLOOR_FACTORS)


def _shortlist(problem: Problem, subproblem: Subproblem, counts: Floats) -> Ints:
    """Return the closest calls, and the studies that teach a used family's spread cheaply."""
    held = subproblem.restrict(counts)
    price = abs(subproblem.objective.value(held)) / (float(problem.prices.scaled @ counts) or 1.0)
    candidates = len(problem.layout.studies)
    family = problem.pool.design.family[:candidates]
    used = np.isin(family, family[counts[:candidates] > 0]) & (family >= 0)
    teaching = np.zeros(len(counts))
    teaching[:candidates] = _spread_information(problem)[:candidates] * used
    per_cost = teaching[subproblem.columns] / np.maximum(subproblem.cost, 1e-100)
    teachers = local_search.best_of(per_cost, (per_cost > 0) & (held < subproblem.upper), 8)
    return np.concatenate([local_search.closest_calls(subproblem, held, price), teachers])
