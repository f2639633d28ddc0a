"""`planner.plan(..., stages=2)`: what to buy now, and what to do after each finding."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from estimators.arrays import Floats
from estimators.distributions import NOMINAL_SES
from estimators.errors import InputError, option
from estimators.value import WeightedVariance
from planner.analysis.parallel import Progress
from planner.analysis.planning.optimum import Optimum, Stop, find_optimum, gap_of
from planner.analysis.planning.portfolio import Portfolio, fields_of, score
from planner.analysis.planning.saved_rows import saved_rows
from planner.analysis.planning.settings import PlanSettings
from planner.analysis.planning.targets import Target, find_cheapest
from planner.analysis.result import CommandResult, View
from planner.analysis.stages import view
from planner.analysis.stages.aims import Aim, CheapestToTarget, LeastVariance, NetValue
from planner.analysis.stages.appraisal import Appraisal, appraise, best_single_stage, gain_over
from planner.analysis.stages.decision_list import DecisionList
from planner.analysis.stages.result import Branch, Expectation, StagedData
from planner.analysis.stages.search import FITTING_DRAWS, StageSearch
from planner.analysis.stages.sequel import Sequel
from planner.analysis.stages.trials import Draws, Judge, Policy
from planner.analysis.stages.wording import conditions
from planner.analysis.stages.worlds import UnknownSpreads, Worlds
from planner.solvers.clock import Clock
from planner.solvers.decisions.objective import Decisions, for_decisions
from planner.solvers.heuristics.interval import TOLERATED
from planner.solvers.model.problem import Problem

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FITTING_WORLDS, _FRESH_WORLDS, _FRESH_DRAWS = 64, 200, 40_000
# The shares of the time limit by which the single-stage plan, and then the search, must end.
_SINGLE_SHARE, _SEARCH_SHARE = 0.4, 0.85
# Staging must gain this many Monte Carlo SEs, and this share of the single stage's figure.
_LEAST_ERRORS, _LEAST_SHARE = 2.0, 0.002


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StagedPlan(StagedData, CommandResult):
    """A plan in two stages, with the problem on which `simulate` runs it."""

    view: ClassVar[View] = view

    problem: Problem

    def _saved_rows(self) -> list[dict[str, Any]]:
        return saved_rows(self)


def check_stages(stages: object) -> None:
    if stages not in (1, 2):
        raise InputError(
            f"{option('stages')} is {stages}. Give 1 or 2. For a further look, plan in two stages "
            "again once the first results are in."
        )


def plan_in_stages(
    problem: Problem,
    settings: PlanSettings,
    target: Target | None,
    rng: int | np.random.Generator = 0,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> StagedPlan:
    """Choose a first part on one set of draws, and measure its worth on fresh ones."""
    seed = int(rng.integers(2**53)) if isinstance(rng, np.random.Generator) else rng
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"The seed is {seed}. Give a whole number of at least 0.")
    if settings.solver == "plug-in":
        raise InputError("The solver plug-in plans one stage only. Use another solver.")
    clock = Clock(_SEARCH_SHARE * settings.time_limit)
    turn = Clock(_SINGLE_SHARE * settings.time_limit, within=clock)
    with clock.interruptible():
        if target:
            optimum = find_cheapest(problem, settings, target, turn)
        else:
            optimum = find_optimum(problem, settings, turn)

    generator, unknown = np.random.default_rng(seed), UnknownSpreads(problem)
    aim = _aim(problem, settings, target, optimum.counts)
    fitting = Draws.of(Worlds(unknown, _FITTING_WORLDS, generator), FITTING_DRAWS, generator)
    search = StageSearch(Judge(aim, fitting), generator, clock, executor, progress)
    # Without a stake or an unknown spread, nothing that a first part shows can change the second.
    can_learn = bool(unknown.families) or isinstance(aim, NetValue)
    policy = search.best_policy(optimum.counts) if can_learn else None

    fresh = Draws.of(Worlds(unknown, _FRESH_WORLDS, generator), _FRESH_DRAWS, generator)
    judge = replace(search.judge, draws=fresh)
    rivals = search.menu.counts if unknown.families else optimum.counts[None]
    staged = appraise(judge, policy) if policy else None
    if staged and staged.expected.reaches is not None:
        rivals = np.vstack([rivals, *_as_likely(judge, staged.expected.reaches, clock)])
    single, single_expected = best_single_stage(judge, rivals, staged and staged.expected.reaches)
    if staged is None or not _gains(staged, single_expected):
        single, single_expected = best_single_stage(judge, rivals, None)
        at_once = Policy(single, (), DecisionList((), 0), single[None], 0.0)
        staged = Appraisal(at_once, np.ones(1), single_expected, 0.0)

    first = staged.policy.first
    is_planners_own = not unknown.families and (single == optimum.counts).all()
    return StagedPlan(
        **fields_of(score(problem, first)),
        settings=settings,
        target=target,
        signals=staged.policy.signals,
        rules=staged.policy.rules,
        branches=_branches(problem, staged),
        months=Sequel(problem, first).months,
        expected=staged.expected,
        single_stage=score(problem, single),
        single_expected=single_expected,
        single_gap=_gap(problem, optimum) if is_planners_own else None,
        gain=gain_over(staged.expected, single_expected),
        gain_mc_se=staged.error,
        first_parts=len(search.tried),
        listed=search.listed,
        draws=_FRESH_DRAWS,
        seed=int(seed),
        seconds=clock.elapsed,
        stopped=_stopped(search, optimum, can_learn=can_learn),
        inputs=problem.scenario.files,
        problem=problem,
    )


def _aim(problem: Problem, settings: PlanSettings, target: Target | None, single: Floats) -> Aim:
    scenario, pool = problem.scenario, problem.pool
    if target and target.se is not None:
        tolerance = TOLERATED**2 if settings.objective == "interval" else 1e9
        return CheapestToTarget(target.nominal_ses(scenario) ** -2.0, tolerance)
    if target:
        # The single-stage plan's simulated power shows how narrow an interval the power takes.
        prospects = score(problem, single).prospects.values()
        widths = [each.width / target.excess(each, settings.objective) for each in prospects]
        return CheapestToTarget((NOMINAL_SES / np.array(widths)) ** 2, 1.0)
    if settings.objective == "value":
        decisions = [scenario.decision(name) for name in pool.questions]
        mean, sd = np.array([pool.so_far.belief(name) for name in pool.questions]).T
        stake, threshold = np.array([(each.stake, each.threshold) for each in decisions], float).T
        return NetValue(stake, threshold, mean, sd)
    objective = for_decisions(problem, "variance").objective
    assert isinstance(objective, Decisions) and isinstance(objective.payoff, WeightedVariance)
    return LeastVariance(objective.payoff)


def _as_likely(judge: Judge, chance: float, clock: Clock) -> list[Floats]:
    """Return the planner's single-stage plans for the worlds about this quantile of the spreads."""
    worlds, nothing = judge.draws.worlds, np.zeros(len(judge.problem.layout))
    order = np.argsort(worlds.probabilities.sum(axis=1), kind="stable")
    rank = int(np.ceil(chance * len(worlds) - 1e-9)) - 1
    look = judge.look(nothing)[0]
    draws = order[np.unique(np.clip([rank, rank + 1], 0, len(order) - 1))].tolist()
    seconds = max(clock.remaining / 4, 0.1)
    return [plan for draw in draws for plan in judge.solved(nothing, look, draw, seconds)]


def _gains(staged: Appraisal, single: Expectation) -> bool:
    figure = next(x for x in (single.net_value, single.variance, single.cost) if x is not None)
    needed = max(_LEAST_ERRORS * staged.error, _LEAST_SHARE * abs(figure))
    return len(staged.probabilities) > 1 and gain_over(staged.expected, single) > needed


def _branches(problem: Problem, staged: Appraisal) -> list[Branch]:
    policy, branches = staged.policy, []
    sequel, first_cost = Sequel(problem, policy.first), problem.prices.total(policy.first)
    findings = conditions(problem.scenario, policy.rules, policy.signals)
    for when, chance, whole in zip(findings, staged.probabilities, policy.plans, strict=True):
        second: Portfolio = score(problem, whole - policy.first)
        branches.append(
            Branch(
                when=when,
                probability=float(chance),
                funded=second.funded,
                setups=second.setups,
                cost=float(problem.prices.total(whole) - first_cost),
                whole=score(problem, whole),
                months=sequel.ends(whole),
            )
        )
    return branches


def _gap(problem: Problem, optimum: Optimum) -> float:
    if optimum.cost_bound is None:
        return gap_of(problem, optimum)
    return 1.0 - optimum.cost_bound / (problem.cost(optimum.counts) or 1.0)


def _stopped(search: StageSearch, optimum: Optimum, *, can_learn: bool) -> Stop | None:
    if search.interrupted or search.clock.interrupted:
        return "interrupted"
    return "time limit" if can_learn and search.cut_short else optimum.stopped
