"""`planner.plan`: from a scenario to the best portfolio."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np

from estimators.arrays import LARGEST
from estimators.errors import InputError, option
from planner.analysis.plan import view
from planner.analysis.plan.explain import gather, tradeoffs
from planner.analysis.plan.explain import why as whys
from planner.analysis.plan.explain.variations import Variations
from planner.analysis.plan.result import PlanData
from planner.analysis.planning.optimum import Optimum, find_optimum, gap_of, problem_for
from planner.analysis.planning.own_plan import own_plan
from planner.analysis.planning.portfolio import Claim, Portfolio, fields_of, score
from planner.analysis.planning.settings import (
    DEFAULT_GAP,
    DEFAULT_TIME_LIMIT,
    PlanSettings,
    stated_effect,
)
from planner.analysis.planning.targets import Target, find_cheapest
from planner.analysis.result import CommandResult, View
from planner.report.document import Report
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Problem
from scenarios.loader import ScenarioSource, load
from scenarios.tables import ColumnChoices, TableSource

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from planner.analysis.parallel import Progress
    from planner.analysis.stages.call import StagedPlan

# The search may take this share of the time limit. The rest is for explaining its plan.
_SEARCH_SHARE, _SEARCH_SHARE_WITH_WHY = 0.9, 0.7


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(PlanData, CommandResult):
    """A plan, with the problem and the search from which `explain` can go on."""

    view: ClassVar[View] = view

    problem: Problem
    optimum: Optimum
    time_left: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        settings: PlanSettings,
        optimum: Optimum,
        target: Target | None = None,
    ) -> Self:
        """Return the plan that a search found. For a target, its budget is its cost."""
        if target:
            problem = problem.with_budget_of(optimum.counts)
        portfolio = score(problem, optimum.counts, optimum.width, optimum.detectable_effect)
        given_up, rival = optimum.most_precise, optimum.experiments_only
        bound = optimum.bound
        if len(portfolio.prospects) > 1 and settings.objective != "value":
            # The solvers maximise minus the weighted variance.
            bound = -bound if bound <= 0 else math.inf
        time_left = settings.time_limit - optimum.seconds
        return cls(
            **fields_of(portfolio),
            settings=settings,
            target=target,
            bound=bound,
            gap=gap_of(problem, optimum),
            cost_bound=optimum.cost_bound,
            seconds=optimum.seconds,
            stopped=optimum.stopped,
            most_precise=None if given_up is None else score(problem, given_up),
            is_narrowest=optimum.is_narrowest,
            claimed_se=optimum.claimed_se,
            rival=None if rival is None else score(problem, rival),
            inputs=problem.scenario.files,
            problem=problem,
            optimum=optimum,
            time_left=0.0 if optimum.stopped == "interrupted" else time_left,
        )

    def explain(self, *, details: bool = False, frontier: bool = False) -> Self:
        """Return the plan with its `checks`, and if asked its `reasons` and its `frontier`.

        These take further solves, which share what is left of the time limit. At Ctrl-C, those
        that are done are kept.
        """
        plan = self if self.checks else self._checked
        if details and plan.reasons is None:
            plan = plan._with("reasons", gather.reasons)
        if frontier and plan.frontier is None:
            plan = plan._with("frontier", gather.frontier)
        return plan

    @cached_property
    def experiments_only(self) -> Portfolio | None:
        """The best plan of experiments, beside what is completed or forced, if there is one."""
        if self.checks:
            return self.checks.experiments_only
        return tradeoffs.experiments_only(self._variations()).portfolio

    @cached_property
    def published(self) -> Claim | None:
        """The plan of the published procedure; None if it finds none within the rules."""
        return tradeoffs.published(self._variations())

    def report(self) -> Report:
        """Explain the plan in full, and return its report."""
        return view.report(self.explain(details=True, frontier=True))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of --json, with `reasons` if `explain` has added them."""
        return CommandResult.to_dict(self.explain())

    def show(self, *, details: bool = False) -> None:
        from planner.report.terminal import print_report

        print_report(view.report(self.explain(details=details)).whole())

    def _repr_html_(self) -> str:
        from planner.report.html import fragment

        return fragment(view.report(self.explain()))

    def _saved_rows(self) -> list[dict[str, Any]]:
        return view.saved_rows(self)

    @cached_property
    def _checked(self) -> Self:
        return self._with("checks", gather.checks)

    def _variations(self) -> Variations:
        return Variations(self.problem, self.optimum, self, Clock(self.time_left))

    def _with(self, field: str, compute: Callable[[Variations], Any]) -> Self:
        """Return the plan with one more explanation, and with less time left for the others."""
        variations = self._variations()
        with variations.clock.interruptible():
            explanation = compute(variations)
        return replace(self, time_left=variations.clock.remaining, **{field: explanation})


@overload
def plan(scenario: ScenarioSource, *, stages: Literal[1] = 1, **options: Any) -> Plan: ...
@overload
def plan(scenario: ScenarioSource, *, stages: int, **options: Any) -> "Plan | StagedPlan": ...
def plan(  # type: ignore[misc]
    scenario: ScenarioSource,
    *,
    budget: float | None = None,
    objective: str | None = None,
    solver: str = "exact",
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT,
    target_se: float | None = None,
    power: float | None = None,
    effect: float | None = None,
    ratio: float | None = None,
    why: str | Sequence[str] = (),
    against: TableSource | None = None,
    columns: ColumnChoices | None = None,
    progress: Callable[[float], None] | None = None,
    found: Callable[[Plan], None] | None = None,
    stages: int = 1,
    after: str | PathLike[str] | None = None,
    rng: int | np.random.Generator = 0,
    executor: "Executor | None" = None,
    stage_progress: "Progress | None" = None,
) -> "Plan | StagedPlan":
    """Find the best portfolio for a budget, or the cheapest that reaches a target.

    Parameters
    ----------
    scenario
        A `scenarios.Scenario`, or the path of its file.
    budget
        Replaces the scenario's own.
    objective
        `variance` is the proven optimum of precision. `interval` gives some of it up, if that
        narrows the interval which the real estimator would give. `value`, the default if
        the questions have stakes, is the greatest net value.
    solver
        `exact`, `greedy`, `local`, `milp`, or the published procedure, `plug-in`.
    gap
        Stop once no plan can be better, or cheaper for a target, by more than this share.
    time_limit
        In seconds. At the limit, or at Ctrl-C, the best plan so far is returned with its true gap.
        It bounds the explanations too.
    target_se, power, effect
        Ask instead for the cheapest plan with this SE, or with this power at this effect (a log,
        for ratios), whatever the budget. Against a threshold, the effect is 0 by default.
    ratio
        The effect as a ratio, in place of its log.
    why
        Candidates to explain, in the result's `answers`.
    against
        A table of your own plan (`name`, `count`, `units`) or a saved plan, scored as `own`.
    columns
        For a field of the scenario's tables, the header of its column.
    progress, found
        Called with the gap so far during the search, and with the plan before `why` is answered.
    stages, rng, executor, stage_progress
        With 2 stages the result is a `StagedPlan`, found by a simulation: its seed, where to run
        it, and a function of how many of its steps are done and in all.
    after
        The saved JSON of a plan in two stages, whose first results the scenario now has.

    Raises
    ------
    InputError
        If the scenario or an option is wrong.
    NoAnswerError
        If the rules cannot be met, the target is out of reach, or the budget buys no information.
    """
    scenario = load(scenario, columns=columns)
    aim = target_se, power, stated_effect(scenario, effect, ratio)
    first_stage = None
    if after is not None:
        from planner.analysis.stages.follow_up import FirstStage

        first_stage = FirstStage.read(after)
        scenario = first_stage.remaining(scenario)
        if budget is None and aim == (None, None, None):
            aim = first_stage.target
    target = Target.of(scenario, *aim)
    if target and budget is not None:
        raise InputError("A target sets its own budget. Give a budget or a target, not both.")
    if budget is not None and not 0 <= budget <= LARGEST:
        raise InputError(f"The budget is {budget:g}. Give an amount from 0 to {LARGEST:g}.")
    if target and objective is None:
        objective = "interval"
    settings = PlanSettings.of(scenario, objective, solver, gap, time_limit)
    names = [why] if isinstance(why, str) else list(why)
    share = _SEARCH_SHARE_WITH_WHY if names else _SEARCH_SHARE
    clock = Clock(share * time_limit, progress=progress)
    problem = problem_for(scenario, settings, math.inf if target else budget)
    if stages != 1:
        from planner.analysis.stages.call import check_stages, plan_in_stages

        check_stages(stages)
        if names or against is not None or after is not None:
            others = f"{option('why')}, {option('against')} and {option('after')}"
            raise InputError(
                f"{others} are for a single stage. Drop them, or drop {option('stages', 2)}."
            )
        return plan_in_stages(problem, settings, target, rng, executor, stage_progress)
    whys.check_names(problem, names)
    # Beside a target there is no budget to break.
    own = None if against is None else own_plan(problem, against)
    with clock.interruptible():
        if target:
            optimum = find_cheapest(problem, settings, target, clock)
        else:
            optimum = find_optimum(problem, settings, clock)
    result = Plan.of(problem, settings, optimum, target)
    files = [fspath(source) for source in (against, after) if isinstance(source, str | PathLike)]
    if own or first_stage:
        verdict = first_stage.verdict(problem, result) if first_stage else None
        result = replace(result, inputs=(*result.inputs, *files), own=own, after=verdict)
    if found:
        result = result.explain()
        found(result)
    return result._with("answers", partial(whys.answers, names)) if names else result
