"""The cheapest plan that reaches a standard error, or a power."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from estimators.arrays import LARGEST, SMALLEST, Floats
from estimators.distributions import NOMINAL_SES
from estimators.errors import InputError, NoAnswerError, option
from planner.analysis.planning import obstacles, refusals
from planner.analysis.planning.optimum import (
    Optimum,
    Stop,
    check_size,
    find_optimum,
    held_to_intervals,
    only_experiments,
)
from planner.analysis.planning.portfolio import Portfolio, score
from planner.analysis.planning.prospect import Prospect
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.planning.words import an_effect, beyond
from planner.solvers.clock import Clock
from planner.solvers.goal import Goal, Solution
from planner.solvers.heuristics.interval import TOLERATED
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise
from scenarios.model import Scenario

_MOST_TIGHTENINGS = 30
_MOST_LOOSENINGS = 8
_MOST_REVISIONS = 3
# Simulated power is known to about 0.4 points, or 1% of precision. A search for it ends once the
# precision is bracketed this closely, and its trials are solved to this gap.
_CLOSE_ENOUGH = 1.004
_TRIAL_GAP = 0.002
# Where a formula gives the power, the search goes on to the last unit.
_EXACT = 1 + 1e-7
# Experiments alone are tried if the real estimator raises the nominal cost by more than this.
_MUCH_DEARER = 1.02
# The shares of the time left that one trial and one proof may take.
_TRIAL_SHARE, _PROOF_SHARE = 0.25, 0.7
# Once the time is up, a few quick trials are still made, so that there is a plan.
_LATE_TRIALS, _LATE_SECONDS = 4, 0.25


@dataclass(frozen=True)
class Target:
    """What every question must reach: an SE, or a power at an effect on the analysis scale."""

    se: float | None = None
    power: float | None = None
    effect: float | None = None

    @classmethod
    def of(
        cls, scenario: Scenario, se: float | None, power: float | None, effect: float | None
    ) -> Self | None:
        """Check what was asked for, and return it as a target; None if nothing was."""
        if (power, effect) == (None, None):
            if se is not None:
                _check_range("target SE", se, se)
            return None if se is None else cls(se)
        if se is not None:
            raise InputError("Give a target SE, or a power with an effect, but not both.")
        thresholds = _thresholds(scenario)
        if power is None or (effect is None and not thresholds.all()):
            example = f"{option('power', 0.8)} {option('effect', 0.2)}"
            raise InputError(
                f"A power needs the effect to detect. Give both, as {example}; or give each "
                "question a threshold to rule out."
            )
        if not 0.1 <= power <= 0.9999:
            raise InputError(f"The power is {power:g}. Give a share from 0.1 to 0.9999, as 0.8 is.")
        effect = effect or 0.0
        for distance, threshold in zip(np.abs(effect - thresholds), thresholds, strict=True):
            if threshold and distance < SMALLEST:
                given = option("ratio" if scenario.scale == "ratio" else "effect")
                raise InputError(
                    "The effect is on a threshold, so no study can tell them apart. "
                    f"{given} is the true effect that you expect: leave it out if that is none."
                )
            _check_range("effect", effect, distance)
        return cls(None, power, effect)

    def nominal_ses(self, scenario: Scenario) -> Floats:
        """Return the SE at which each question reaches the target by the normal formula."""
        thresholds = _thresholds(scenario)
        if self.power is None or self.effect is None:
            return np.full(len(thresholds), self.se)
        normal, critical = NormalDist(), NOMINAL_SES / 2
        one_sided = two_sided = critical + normal.inv_cdf(self.power)
        # Without a margin both tails count toward power, which matters only when it is low.
        for _ in range(20):
            two_sided = critical + normal.inv_cdf(self.power - normal.cdf(-critical - two_sided))
        return np.abs(self.effect - thresholds) / np.where(thresholds, one_sided, two_sided)

    def excess(self, prospect: Prospect, objective: str) -> float:
        """Return the factor by which a question is too uncertain: at most 1 if it is not."""
        if self.power is not None and self.effect is not None:
            distance = self.effect - prospect.threshold
            side = prospect.side(self.effect)
            if distance < 0:
                # Designs and completed results give the two directions different power.
                side = "below"
            detected = prospect.power_curve.detectable_effect(self.power, side)
            return detected / abs(distance) * (1 - 1e-7)
        assert self.se is not None
        factor = prospect.se / self.se * (1 - 1e-11)
        if objective == "interval":
            factor = max(factor, prospect.width / (TOLERATED * NOMINAL_SES * self.se))
        return factor


def _thresholds(scenario: Scenario) -> Floats:
    return np.array([scenario.decision(name).threshold for name in scenario.questions] or [0.0])


def _check_range(what: str, value: float, size: float) -> None:
    if not SMALLEST <= size <= LARGEST:
        raise InputError(f"The {what} is {value:g}. Give a size from {SMALLEST:g} to {LARGEST:g}.")


class _Trial(NamedTuple):
    """The cheapest plan found for floors on the precisions, and how far it is from the target.

    `resolution` is the least factor on a precision that the forecasts can tell from 1.
    """

    floors: Floats
    solution: Solution
    portfolio: Portfolio
    excess: Floats
    resolution: float

    @property
    def passes(self) -> bool:
        return bool(self.excess.max() <= 1)

    @property
    def precisions(self) -> Floats:
        """The floors that a plan must exceed to do better than this one where it fails."""
        reached = [prospect.precision for prospect in self.portfolio.prospects.values()]
        return np.where(self.excess > 1, np.maximum(self.floors, reached), self.floors)


@dataclass
class _TargetSearch:
    """Root-finding on the precision asked of the solver, until the real estimator is enough."""

    problem: Problem
    settings: PlanSettings
    target: Target
    clock: Clock
    cut_short: bool = False

    def turn(self, share: float) -> Clock:
        clock = self.clock
        if clock.remaining * share < _LATE_SECONDS:
            return Clock(_LATE_SECONDS)
        return Clock(share * clock.remaining, within=clock, progress=clock.progress)

    def attempt(self, floors: Floats, near: _Trial | None, *, prove: bool = False) -> _Trial:
        """Find the cheapest plan of these precisions, and forecast how it does."""
        problem, settings, value = self.problem, self.settings, float(floors[0])
        if len(floors) > 1:
            from planner.solvers.decisions.objective import with_floors

            problem, value = with_floors(problem, floors), 1.0
        is_exact = near is not None and near.resolution == _EXACT
        gap = settings.gap if prove or is_exact else max(settings.gap, _TRIAL_GAP)
        clock = self.turn(_PROOF_SHARE if prove else _TRIAL_SHARE)
        solution = optimise(
            problem, Goal(settings.solver, gap, value), clock, near and near.solution
        )
        if solution is None:
            raise refusals.no_plan(problem, clock)
        self.cut_short |= clock.expired
        if near and (solution.counts == near.solution.counts).all():
            return near._replace(floors=floors, solution=solution)
        portfolio = score(self.problem, solution.counts)
        if settings.objective == "interval" and portfolio.is_doubtful:
            portfolio = self.narrowed(problem, solution) or portfolio
        is_exact = self.target.power is not None and not any(
            prospect.power_curve.reps for prospect in portfolio.prospects.values()
        )
        resolution = _EXACT if is_exact else _CLOSE_ENOUGH
        return _Trial(floors, solution, portfolio, self.excess(portfolio), resolution)

    def narrowed(self, problem: Problem, solution: Solution) -> Portfolio | None:
        """Return the plan of the same cost whose real intervals do best."""
        nominal = Optimum(solution.counts, math.inf, solution=solution)
        at_cost = problem.with_budget_of(solution.counts)
        try:
            held = held_to_intervals(at_cost, nominal, self.settings, self.turn(_TRIAL_SHARE))
        except NoAnswerError:
            return None
        return score(self.problem, held.counts, held.width)

    def excess(self, portfolio: Portfolio) -> Floats:
        prospects = portfolio.prospects.values()
        return np.array([self.target.excess(each, self.settings.objective) for each in prospects])

    def tightened(self, trial: _Trial) -> tuple[_Trial, _Trial]:
        """Raise the floors where they fail. Return the last trial to fail and the first to pass."""
        late = 0
        for _ in range(_MOST_TIGHTENINGS):
            late += self.clock.expired
            if not trial.solution.reached or late > _LATE_TRIALS:
                break
            least = 1.03**late if late else trial.resolution
            factors = np.where(trial.excess > 1, np.clip(trial.excess**2, least, 2.0), 1.0)
            failed, trial = trial, self.attempt(trial.precisions * factors, trial)
            if trial.passes:
                return failed, trial
        raise self.out_of_reach(trial)

    def loosened(self, failed: _Trial, best: _Trial) -> _Trial:
        """Tightening may overshoot, so bisect between floors that failed and those of `best`."""
        low, high, is_stuck = failed.precisions, best.floors, False
        for _ in range(_MOST_LOOSENINGS):
            is_tight = best.excess.max() ** 2 * best.resolution >= 1
            if is_tight or (high <= low * best.resolution).all():
                break
            if self.clock.expired:
                self.cut_short = True
                break
            # If halving gave the same plan again, the next plan above the failed one settles it.
            floors = np.minimum(low * best.resolution, high) if is_stuck else np.sqrt(low * high)
            trial = self.attempt(floors, best)
            is_stuck = trial.portfolio is best.portfolio
            if not trial.passes:
                low = np.minimum(trial.precisions, high)
                continue
            high = trial.floors
            if trial.portfolio.cost < best.portfolio.cost:
                best = trial
        return best

    def cheapest_from(self, first: _Trial) -> _Trial:
        """Return the cheapest trial that passes, starting from that of the nominal precision."""
        return first if first.passes else self.loosened(*self.tightened(first))

    def or_experiments(self, first: _Trial) -> _Trial:
        """Search from the first trial, and then among experiments alone if they could cost less.

        Experiments lose almost nothing between their precision and their power, and others do.
        """
        trials, refusal = [], None
        try:
            trials.append(self.cheapest_from(first))
        except NoAnswerError as error:
            refusal = error
        most = trials[0].portfolio.cost if trials else math.inf
        if first.portfolio.buys_observational and most > _MUCH_DEARER * first.portfolio.cost:
            rival = replace(self, problem=only_experiments(self.problem))
            with suppress(NoAnswerError):
                nominal = rival.attempt(first.floors, None)
                if nominal.solution.reached and nominal.portfolio.cost < most:
                    trials.append(rival.cheapest_from(nominal))
        if refusal and not trials:
            raise refusal
        return min(trials, key=lambda trial: trial.portfolio.cost)

    def best_at_its_cost(self, portfolio: Portfolio) -> Optimum:
        """Bound the precision at the plan's cost, and take a better plan that the money buys."""
        at_cost = self.problem.with_budget_of(portfolio.counts)
        own = Optimum(portfolio.counts, math.inf, width=portfolio.prospect.known_width)
        try:
            found = find_optimum(at_cost, self.settings, self.turn(_PROOF_SHARE), portfolio.counts)
        except NoAnswerError:
            return own
        self.cut_short |= bool(found.stopped)
        if (found.counts != portfolio.counts).any():
            other = score(at_cost, found.counts, found.width)
            if self.excess(other).max() > 1:
                found = replace(found, counts=own.counts, width=own.width, most_precise=None)
            elif other.cost < portfolio.cost:
                found = replace(found, experiments_only=None)
        return found

    def out_of_reach(self, trial: _Trial) -> NoAnswerError:
        problem, target, best = self.problem, self.target, trial.portfolio
        worst = list(best.prospects.values())[trial.excess.argmax()]
        if worst.precision <= 0 and len(best.prospects) == 1:
            return refusals.no_information(problem, 0.0, self.clock)
        reach = f"an SE of {worst.se:.4g}"
        if target.power is not None and target.effect is not None:
            aim = f"at {an_effect(problem.scenario, target.effect, worst.question)}"
            if worst.threshold:
                aim = f"to show that {beyond(problem.scenario, worst, target.effect)}"
            wanted = f"{100 * target.power:.4g}% power {aim}"
            reach += f", and {math.floor(100 * worst.power(target.effect))}% power"
        else:
            wanted = f"an SE of {target.se:.4g}"
            if worst.se <= (target.se or 0.0):
                reach += f", but a real interval {worst.width:.4g} wide"
        if len(best.prospects) > 1:
            wanted += f" for '{worst.question}'"
        if math.isfinite(worst.width_before) and problem.scenario.results:
            reach += ", given the results so far"
        if self.cut_short or self.clock.expired:
            text = f"the search stopped before it reached {wanted}. The best so far has {reach}."
            return refusals.no_answer(problem.scenario, f"{text} Raise the time limit.")
        caps = [f"  - {cap}" for cap in obstacles.caps(problem, best, worst)]
        text = f"no budget reaches {wanted}. The best has {reach}. What caps it:"
        return refusals.no_answer(problem.scenario, text, *caps, *best.revisions[:_MOST_REVISIONS])


def _first_floors(problem: Problem, target: Target) -> Floats:
    """Return the nominal precisions. A margin that the results have cleared asks for no more."""
    floors = target.nominal_ses(problem.scenario) ** -2.0
    if target.effect is None or not problem.scenario.results:
        return floors
    today = score(problem, np.zeros(len(problem.layout)))
    for index, prospect in enumerate(today.prospects.values()):
        if prospect.is_shown(target.effect):
            floors[index] = min(floors[index], prospect.precision / _CLOSE_ENOUGH)
    return floors


def find_cheapest(
    problem: Problem, settings: PlanSettings, target: Target, clock: Clock
) -> Optimum:
    """Start from the cheapest plan of the nominal precision, and tighten until it is enough."""
    if settings.solver == "plug-in":
        raise InputError("The solver plug-in plans for a budget only. Use another for a target.")
    if settings.objective == "value":
        raise InputError(
            f"A target asks for the least cost. Leave out {option('objective', 'value')}."
        )
    search = _TargetSearch(problem, settings, target, clock)
    floors = _first_floors(problem, target)
    # The nominal plan seldom has the power asked for, so its proof waits until it is seen to.
    first = search.attempt(floors, None, prove=target.power is None)
    if not first.solution.reached:
        raise search.out_of_reach(first)
    best = first
    if not first.passes:
        best = search.or_experiments(first)
    elif target.power is not None:
        first = search.attempt(floors, first, prove=True)
        best = first if first.passes else search.cheapest_from(first)
    check_size(problem, best.portfolio.counts)
    optimum = Optimum(best.portfolio.counts, math.inf)
    if len(floors) == 1:
        optimum = search.best_at_its_cost(best.portfolio)
    stopped: Stop | None = "time limit" if search.cut_short else None
    return replace(
        optimum,
        cost_bound=min(first.solution.bound, problem.cost(optimum.counts)),
        seconds=clock.elapsed,
        stopped="interrupted" if clock.interrupted else stopped,
    )
