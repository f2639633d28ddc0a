"""The cheapest plan that reaches a standard error, or a power."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

from estimators.arrays import LARGEST, SMALLEST, Floats
from estimators.errors import InputError, NoAnswerError, option
from planner.analysis.planning import obstacles, refusals
from planner.analysis.planning.optimum import Optimum, find_optimum
from planner.analysis.planning.portfolio import Portfolio, score
from planner.analysis.planning.settings import PlanSettings
from planner.solvers.clock import Clock
from planner.solvers.heuristics.interval import NOMINAL_SES, TOLERATED
from planner.solvers.model.problem import Problem
from planner.solvers.solve import optimise

_TIGHTENINGS = 30
_HALVINGS = 10
# A search by trial ends once the cost is bracketed this closely.
_CLOSE_ENOUGH = 1.002


@dataclass(frozen=True)
class Target:
    """What a plan must reach: an SE, or a power at an effect on the analysis scale."""

    se: float | None = None
    power: float | None = None
    effect: float | None = None

    def __post_init__(self) -> None:
        if self.se is not None:
            if (self.power, self.effect) != (None, None):
                raise InputError("Give a target SE, or a power with an effect, but not both.")
            _check_range("target SE", self.se, self.se)
        elif self.power is None or self.effect is None:
            example = f"{option('power', 0.8)} {option('effect', 0.2)}"
            raise InputError(f"A power needs the effect to detect. Give both, as {example}.")
        elif not 0.1 <= self.power <= 0.9999:
            raise InputError(
                f"The power is {self.power:g}. Give a share from 0.1 to 0.9999, as 0.8 is."
            )
        else:
            _check_range("effect", self.effect, abs(self.effect))

    @property
    def nominal_se(self) -> float:
        """The SE that reaches the target by the normal formula."""
        if self.power is None or self.effect is None:
            return self.se or math.inf
        normal, critical = NormalDist(), NOMINAL_SES / 2
        ses = critical + normal.inv_cdf(self.power)
        # Both tails count toward power, which matters only when it is low.
        for _ in range(20):
            ses = critical + normal.inv_cdf(self.power - normal.cdf(-critical - ses))
        return abs(self.effect) / ses

    def excess(self, portfolio: Portfolio, objective: str) -> float:
        """Return the factor by which a plan is too uncertain: at most 1 if it meets the target."""
        if self.power is not None and self.effect is not None:
            detected = portfolio.prospect.power_curve.detectable_effect(self.power)
            return detected / abs(self.effect) * (1 - 1e-7)
        factor = portfolio.se / self.nominal_se * (1 - 1e-11)
        if objective == "interval":
            factor = max(factor, portfolio.width / (TOLERATED * NOMINAL_SES * self.nominal_se))
        return factor


def _check_range(what: str, value: float, size: float) -> None:
    if not SMALLEST <= size <= LARGEST:
        raise InputError(f"The {what} is {value:g}. Give a size from {SMALLEST:g} to {LARGEST:g}.")


def find_cheapest(
    problem: Problem, settings: PlanSettings, target: Target, clock: Clock
) -> Optimum:
    """Start from the cheapest plan of the nominal precision, and tighten until it is enough."""
    if settings.solver == "plug-in":
        raise InputError("The solver plug-in plans for a budget only. Use another for a target.")
    precision, low, cost_bound = target.nominal_se**-2, 0.0, None
    for _ in range(_TIGHTENINGS):
        found = optimise(problem, replace(settings.goal, target=precision), clock)
        if found is None:
            raise refusals.no_plan(problem, clock)
        trial = score(problem, found.counts)
        cost_bound = found.bound if cost_bound is None else cost_bound
        if math.isinf(cost_bound):
            break
        reached, cost, factor = trial.precision, trial.cost, math.inf
        if held := _optimum_at(problem.with_budget_of(trial.counts), settings, clock, trial.counts):
            trial = score(problem, held.counts, held.width)
            factor = target.excess(trial, settings.objective)
        if held and factor <= 1:
            best = _cheapened(problem, settings, target, held, low, clock)
            cost_bound = min(cost_bound, problem.cost(best.counts))
            return replace(
                best, cost_bound=cost_bound, seconds=clock.elapsed, experiments_only=None
            )
        low = cost
        if not found.reached or clock.expired:
            break
        precision = reached * min(max(factor**2, 1.005), 2.0)
    raise _out_of_reach(problem, trial, target, clock)


def _optimum_at(
    problem: Problem, settings: PlanSettings, clock: Clock, start: Floats | None
) -> Optimum | None:
    try:
        return find_optimum(problem, settings, clock, start)
    except NoAnswerError:
        return None


def _cheapened(
    problem: Problem,
    settings: PlanSettings,
    target: Target,
    best: Optimum,
    low: float,
    clock: Clock,
) -> Optimum:
    """Tightening may overshoot, so bisect between a cost that failed and that of `best`."""
    for _ in range(_HALVINGS):
        high = problem.cost(best.counts)
        if not low or high <= low * _CLOSE_ENOUGH or clock.expired:
            break
        budget = (low + high) / 2
        trial = _optimum_at(problem.with_budget(budget), settings, clock, None)
        if (
            trial
            and target.excess(score(problem, trial.counts, trial.width), settings.objective) <= 1
        ):
            best = trial
        else:
            low = budget
    return best


def _out_of_reach(problem: Problem, best: Portfolio, target: Target, clock: Clock) -> NoAnswerError:
    if best.precision <= 0:
        return refusals.no_information(problem, 0.0)
    reach = f"an SE of {best.se:.4g}"
    if target.power is not None and target.effect is not None:
        wanted = f"{target.power:.4g} power at an effect of {target.effect:.4g}"
        reach += f", and {best.power(target.effect):.2f} power"
    else:
        wanted = f"an SE of {target.se:.4g}"
        if best.se <= target.nominal_se:
            reach += (
                f", but with so little to learn the spread from, an interval {best.width:.4g} wide"
            )
    if clock.expired:
        return refusals.no_answer(
            problem.scenario,
            f"the search stopped before it reached {wanted}. The best so far has {reach}. "
            "Raise the time limit.",
        )
    caps = [f"  - {cap}" for cap in obstacles.caps(problem, best.counts)]
    text = f"no budget reaches {wanted}. The best has {reach}. What caps it:"
    return refusals.no_answer(problem.scenario, text, *caps)
