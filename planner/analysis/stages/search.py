"""Search for the best first part: screen many, then solve second parts for the best few."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from estimators.arrays import Floats
from planner.analysis.parallel import Progress, sweep
from planner.analysis.stages.aims import MISS_PRICE, CheapestToTarget, Look, NetValue, Scored
from planner.analysis.stages.first_parts import Part, first_parts, neighbours
from planner.analysis.stages.sequel import Sequel, first_stage_problem
from planner.analysis.stages.trials import Draws, Judge, Policy
from planner.solvers.clock import Clock
from planner.solvers.heuristics.all_plans import all_plans
from planner.solvers.model.problem import Problem

if TYPE_CHECKING:
    from concurrent.futures import Executor

Item = TypeVar("Item")
Found = TypeVar("Found")

SCREENING_DRAWS, FITTING_DRAWS = 640, 6_400
# Every plan is tried if there are this few: at known spreads, and otherwise.
_MOST_LISTED, _MOST_LISTED_IF_UNKNOWN = 2_000, 300
_MOST_SCREENED = 80
_FINALISTS, _LISTED_FINALISTS = 3, 12
_DESCENTS = 3
# How many draws the planner solves for one first part, and the time that each may take.
_STATES = 12
_SOLVE_SHARE = 0.02


@dataclass
class StageSearch:
    """The state of the search.

    Attributes
    ----------
    judge
        Holds the draws on which policies are fitted. Screening uses fewer.
    menu
        Every whole plan that has been found, each of which fits the problem.
    listed
        Whether the menu holds every plan, and every first part was tried.
    """

    judge: Judge
    rng: np.random.Generator
    clock: Clock
    executor: "Executor | None" = None
    progress: Progress | None = None
    listed: bool = False
    interrupted: bool = False
    cut_short: bool = False
    tried: set[bytes] = field(default_factory=set)
    menu: Scored = field(init=False)

    @property
    def problem(self) -> Problem:
        return self.judge.problem

    @property
    def is_over(self) -> bool:
        return self.interrupted or self.clock.expired

    def best_policy(self, single: Floats) -> Policy | None:
        """Return the best policy found, given the best plan in one stage."""
        self.menu = self.judge.scored(single[None])
        most = _MOST_LISTED_IF_UNKNOWN if len(self.judge.draws.worlds) > 1 else _MOST_LISTED
        plans = _listed(self.problem, most)
        firsts = None if plans is None else _listed(first_stage_problem(self.problem), most)
        if plans is not None:
            self.add(plans)
        else:
            self._solve_for([0 * single], self._imagined_look(single))
        self._price_a_miss()
        screening = replace(
            self.judge, draws=Draws.of(self.judge.draws.worlds, SCREENING_DRAWS, self.rng)
        )
        if firsts is not None:
            finalists = self._screened(screening, list(firsts), joined=False)[:_LISTED_FINALISTS]
            self.listed = not self.cut_short
        else:
            finalists = self._searched(screening)
        fitted = self._map(partial(self.judge.policy, menu=self.menu), [p.first for p in finalists])
        if finalists and not fitted:
            # The time is up, but one fit is quick.
            fitted = [self.judge.policy(finalists[0].first, self.menu)]
        return max(filter(None, fitted), key=lambda policy: policy.worth, default=None)

    def add(self, plans: Iterable[Floats]) -> None:
        """Put those of these plans on the menu that fit the problem and are new."""
        if new := _new_plans(self.problem, self.menu, plans):
            self.menu = self.menu.joined(self.judge.scored(np.array(new)))

    def _searched(self, screening: Judge) -> list[Policy]:
        """Screen pieces of good plans, descend from the best, and give the best few own plans."""
        parts = first_parts(screening.draws.worlds.unknown, self.menu.counts)
        ranked = self._screened(screening, self._untried(parts))
        leaders = [policy.first for policy in ranked[: 2 * _FINALISTS]]
        self._solve_for(leaders[:_FINALISTS])
        ranked = self._screened(screening, leaders) or ranked
        for _ in range(_DESCENTS if ranked else 0):
            best = ranked[0]
            parts = neighbours(self.problem, best.first, self.menu.counts)
            ranked = _by_worth([*ranked, *self._screened(screening, self._untried(parts))])
            if ranked[0] is best:
                break
        self._solve_for(
            [best.first for best in ranked[:1] if not _among(best.first, leaders[:_FINALISTS])]
        )
        self.add(plan for policy in ranked[:_FINALISTS] for plan in policy.plans)
        return ranked[:_FINALISTS]

    def _untried(self, parts: Iterable[Part]) -> list[Floats]:
        """Return the first of these parts that keep the rules and have not been tried."""
        problem, firsts = first_stage_problem(self.problem), []
        for part in parts:
            first = problem.counts(part)
            if first.any() and first.tobytes() not in self.tried and problem.fits(first):
                self.tried.add(first.tobytes())
                firsts.append(first)
            if len(firsts) == _MOST_SCREENED:
                break
        return firsts

    def _screened(self, judge: Judge, firsts: list[Floats], *, joined: bool = True) -> list[Policy]:
        self.tried.update(first.tobytes() for first in firsts)
        job = partial(_screen, judge, self.menu, joined)
        return _by_worth(filter(None, self._map(job, [first for first in firsts if first.any()])))

    def _solve_for(self, firsts: Sequence[Floats], imagined: Look | None = None) -> None:
        """Add the planner's plans for a spread of draws, after each of these first parts."""
        states = []
        for first in firsts:
            look = _few_draws(self.judge, imagined or self.judge.look(first)[0])
            states += [(first, look, draw) for draw in range(len(look.world))]
        seconds = max(_SOLVE_SHARE * self.clock.remaining, 0.05)
        found = self._map(partial(_solve, self.judge, seconds), states)
        self.add(plan for plans in found for plan in plans)

    def _imagined_look(self, single: Floats) -> Look:
        """Return findings of every kind, for use before any first part is known."""
        look, aim = self.judge.look(0 * single)[0], self.judge.aim
        if not isinstance(aim, NetValue):
            return look
        return look._replace(mean=aim.mean + aim.sd * self.judge.draws.noise)

    def _price_a_miss(self) -> None:
        if isinstance(aim := self.judge.aim, CheapestToTarget):
            costs = np.where(aim.reached(self.menu), self.menu.cost[:, None], np.inf).min(axis=0)
            dearest = costs[np.isfinite(costs)].max(initial=self.menu.cost[0])
            self.judge = replace(self.judge, aim=replace(aim, miss_price=MISS_PRICE * dearest))

    def _map(self, job: Callable[[Item], Found], items: Sequence[Item]) -> list[Found]:
        if self.is_over:
            self.cut_short = True
            return []
        seconds = self.clock.remaining
        done = sweep(job, items, executor=self.executor, progress=self.progress, seconds=seconds)
        self.interrupted = done.interrupted
        self.cut_short |= len(done.results) < len(items)
        return list(done.results.values())


def _screen(judge: Judge, menu: Scored, joined: bool, first: Floats) -> Policy | None:
    """Value a first part roughly. If `joined`, it may also be added to any plan of the menu."""
    more: list[Floats] = []
    if joined:
        sequel = Sequel(judge.problem, first)
        more = _new_plans(judge.problem, menu, [first, *map(sequel.joined, menu.counts)])
    # At known spreads the signals tell all, so the bound is near what rules can reach.
    return judge.policy(first, menu, more, fitted=len(judge.draws.worlds) > 1 or joined)


def _solve(judge: Judge, seconds: float, state: tuple[Floats, Look, int]) -> list[Floats]:
    return judge.solved(*state, seconds)


def _few_draws(judge: Judge, look: Look) -> Look:
    """Return draws that range from the smallest spreads to the largest, or from near to far."""
    worlds, aim = judge.draws.worlds, judge.aim
    order = np.argsort(worlds.probabilities.sum(axis=1)[look.world], kind="stable")
    if isinstance(aim, NetValue) and len(worlds) == 1:
        order = np.argsort((np.abs(look.mean - aim.threshold) / aim.sd).sum(axis=1), kind="stable")
    chosen = order[np.linspace(0, len(order) - 1, _STATES).astype(int)]
    world, mean = look.world[chosen], look.mean[chosen]
    if isinstance(aim, NetValue):
        # With several questions, no one draw is typical for all of them, or close for all.
        typical = aim.threshold + np.median(np.abs(look.mean - aim.threshold), axis=0)
        world = np.append(world, [world[_STATES // 2]] * 2)
        mean = np.vstack([mean, typical, aim.threshold])
    return look._replace(world=world, mean=mean)


def _listed(problem: Problem, most: int) -> Floats | None:
    """Return every plan without an idle set-up, if there are few."""
    subproblem = problem.subproblem
    if subproblem is None or math.isinf(subproblem.upper.sum()):
        return None
    if (plans := all_plans(subproblem, most)) is None:
        return None
    whole = [problem.tidied(subproblem.expand(plan)) for plan in plans]
    return np.unique([plan for plan in whole if problem.fits(plan)], axis=0)


def _new_plans(problem: Problem, menu: Scored, plans: Iterable[Floats]) -> list[Floats]:
    known = {plan.tobytes() for plan in menu.counts + 0.0}
    distinct = {(plan + 0.0).tobytes(): plan for plan in plans}
    return [plan for key, plan in distinct.items() if key not in known and problem.fits(plan)]


def _among(plan: Floats, plans: Iterable[Floats]) -> bool:
    return any((plan == other).all() for other in plans)


def _by_worth(policies: Iterable[Policy]) -> list[Policy]:
    return sorted(policies, key=lambda policy: -policy.worth)
