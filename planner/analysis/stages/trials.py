"""Judge one first part: draw what it may show, and fit the best second part to each finding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.distributions import normal_quantile
from planner.analysis.stages.aims import Aim, CheapestToTarget, Look, NetValue, Scored
from planner.analysis.stages.decision_list import DecisionList, fit_decision_list
from planner.analysis.stages.sequel import Sequel
from planner.analysis.stages.worlds import Worlds, latin_hypercube, new_controls
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise

# A branch must add this share of the expected utility, or it is not worth a committee's time.
_LEAST_GAIN = 5e-4
# How often a plan is solved again for a higher precision, when its real interval is too wide.
_TIGHTENINGS = 3


class Signal(NamedTuple):
    """What a first part shows: a family's spread, or the estimate of a question's effect."""

    of: Literal["spread", "estimate"]
    name: str


class Policy(NamedTuple):
    """A first part, and the whole plan to go on to for each finding.

    Attributes
    ----------
    rules
        Its boxes index `signals`, and its choices the rows of `plans`.
    worth
        The mean utility on the draws that it was fitted to.
    """

    first: Floats
    signals: tuple[Signal, ...]
    rules: DecisionList
    plans: Floats
    worth: float


@dataclass(frozen=True)
class Draws:
    """Random numbers that all first parts share, so that they are compared on like draws."""

    worlds: Worlds
    world: Ints
    noise: Floats
    seed: int

    @classmethod
    def of(cls, worlds: Worlds, size: int, rng: np.random.Generator) -> "Draws":
        questions = len(worlds.unknown.problem.pool.questions)
        noise = np.vectorize(normal_quantile)(latin_hypercube(size, 1, rng)[:, 0])
        by_question = rng.permuted(np.tile(noise[:, None], questions), axis=0)
        return cls(worlds, np.arange(size) % len(worlds), by_question, int(rng.integers(2**53)))


@dataclass(frozen=True)
class Judge:
    """Values plans in stages, on one set of draws."""

    aim: Aim
    draws: Draws

    @property
    def problem(self) -> Problem:
        return self.draws.worlds.unknown.problem

    def scored(self, plans: Floats) -> Scored:
        cost = plans @ self.problem.prices.written
        return Scored(plans, cost, *self.draws.worlds.precisions(plans))

    def look(self, first: Floats) -> tuple[Look, tuple[Signal, ...], Floats]:
        """Draw a first part's results. Return what is then known, its signals and their values."""
        return self._look(self.scored(np.array([0 * first, first])))

    def _look(self, before_and_after: Scored) -> tuple[Look, tuple[Signal, ...], Floats]:
        draws, pool = self.draws, self.problem.pool
        first, (known, real) = before_and_after.counts[1], before_and_after.real
        look = Look(draws.world, known, np.ones(known.shape), np.zeros(draws.noise.shape))
        shown = self._spreads(first)
        if isinstance(aim := self.aim, NetValue):
            sd = aim.sd_after(real, known)
            movement = np.sqrt(np.maximum(aim.sd**2 - sd**2, 0.0))
            look = look._replace(sd=sd, mean=aim.mean + movement[draws.world] * draws.noise)
            for label in np.flatnonzero((real > known * (1 + 1e-6)).all(axis=0)).tolist():
                # The estimate, made under a flat prior, that moves the belief to this mean.
                stated = self.problem.scenario.decision(pool.questions[label])
                mean, precision = look.mean[:, label], real[draws.world, label]
                estimate = mean + (mean - stated.mean) / (precision * stated.sd**2)
                shown[Signal("estimate", stated.name)] = estimate
        values = np.array(list(shown.values())).reshape(len(shown), len(draws.world)).T
        return look, tuple(shown), values

    def policy(
        self, first: Floats, menu: Scored, more: Sequence[Floats] = (), *, fitted: bool = True
    ) -> Policy | None:
        """Return the best policy over a menu and `more` plans; None if none follows the first part.

        Unless it is `fitted`, each draw takes its own best plan: the worth is then an upper bound,
        and the rules are empty.
        """
        # One batch, since each forecast of intervals has a fixed cost.
        scored = self.scored(np.array([0 * first, first, *more]))
        menu = menu.joined(scored.take(list(range(2, 2 + len(more)))))
        allowed = np.flatnonzero(Sequel(self.problem, first).allows(menu.counts))
        if not allowed.size:
            return None
        plans = _undominated(menu.take(allowed))
        look, signals, values = self._look(scored.take([0, 1]))
        utility = self.aim.utility(look, plans)
        means = utility.mean(axis=0)
        rules, worth = DecisionList((), int(means.argmax())), float(utility.max(axis=1).mean())
        if fitted:
            starts = [rules.otherwise, int(plans.cost.argmin())]
            least_gain = _LEAST_GAIN * abs(worth)
            rules, worth = fit_decision_list(utility, values, starts, least_gain)
        return Policy(first, signals, rules, plans.counts, worth)

    def solved(self, first: Floats, look: Look, draw: int, seconds: float) -> list[Floats]:
        """Return what the planner buys after a first part, if it knows all about one draw."""
        worlds, aim, clock = self.draws.worlds, self.aim, Clock(seconds)
        world = look.world[draw]
        problem = worlds.unknown.problem_at(worlds.spreads[world])
        problem = Sequel(self.problem, first).restricted(problem)
        found: list[Floats] = []
        for _ in range(1 + _TIGHTENINGS):
            solution = optimise(*aim.posed(problem, first, look, draw), clock)
            if solution is None:
                break
            found.append(solution.counts)
            if not isinstance(aim, CheapestToTarget) or not isinstance(self.aim, CheapestToTarget):
                break
            shortfall = self.aim.shortfall(self.scored(solution.counts[None]))[0, world]
            if shortfall.max() <= 1 + 1e-9 or not solution.reached:
                break
            aim = replace(aim, floors=aim.floors * np.clip(1.01 * shortfall, 1.0, 2.0))
        return found

    def _spreads(self, first: Floats) -> dict[Signal, Floats]:
        """Draw the first part's controls, and return the spread that each family's would show."""
        problem, draws = self.problem, self.draws
        unknown, shown = draws.worlds.unknown, {}
        for place, family in enumerate(unknown.families):
            se = problem.design(first).se[new_controls(problem, first, family)]
            if not len(se):
                continue
            rng = np.random.default_rng((draws.seed, family))
            mean_noise, *noise = rng.standard_normal((1 + len(se), len(draws.world)))
            spread = draws.worlds.spreads[draws.world, place]
            y = np.transpose(noise) * np.hypot(se, spread[:, None])
            y += unknown.mean_bias(family, spread, mean_noise)[:, None]
            values = unknown.shown(family, y, se)
            if np.ptp(values) > 0:
                shown[Signal("spread", problem.pool.families[family])] = values
        return shown


def _undominated(plans: Scored) -> Scored:
    """Drop each plan that tells no more, in any world, than one that costs no more."""
    told = np.hstack([plans.real, plans.nominal] if plans.real.shape[1] > 1 else [plans.real])
    told = told.reshape(len(told), -1)
    waiting = np.lexsort((-told.sum(axis=1), plans.cost))
    kept = []
    while waiting.size:
        kept.append(int(waiting[0]))
        waiting = waiting[(told[waiting] > told[kept[-1]] * (1 + 1e-9)).any(axis=1)]
    return plans.take(kept)
