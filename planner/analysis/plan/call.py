"""`planner.plan`: from a scenario to the best portfolio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any, ClassVar, Self

from estimators.arrays import LARGEST
from estimators.errors import InputError
from planner.analysis.plan import view
from planner.analysis.plan.explain import gather, tradeoffs
from planner.analysis.plan.explain import why as whys
from planner.analysis.plan.explain.variations import Variations
from planner.analysis.plan.result import PlanData
from planner.analysis.planning.optimum import Optimum, find_optimum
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
from planner.solvers.goal import relative_gap
from planner.solvers.model.build import build_problem
from planner.solvers.model.problem import Problem
from scenarios.loader import ScenarioSource, load
from scenarios.tables import TableSource


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(PlanData, CommandResult):
    """A plan, with the problem and the search from which `explain` can go on."""

    view: ClassVar[View] = view

    problem: Problem
    optimum: Optimum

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
        given_up = optimum.most_precise
        return cls(
            **fields_of(portfolio),
            settings=settings,
            target=target,
            bound=optimum.bound,
            gap=relative_gap(portfolio.precision, optimum.bound),
            cost_bound=optimum.cost_bound,
            seconds=optimum.seconds,
            stopped=optimum.stopped,
            most_precise=None if given_up is None else score(problem, given_up),
            claimed_se=optimum.claimed_se,
            inputs=problem.scenario.files,
            problem=problem,
            optimum=optimum,
        )

    def explain(self, *, details: bool = False, clock: Clock | None = None) -> Self:
        """Return the plan with its `checks`, and with `details` its `reasons` too.

        Each takes further solves, which share what is left of the time limit.
        """
        variations = self._variations(clock)
        checks = self.checks or gather.checks(variations)
        reasons = self.reasons
        if details and reasons is None:
            reasons = gather.reasons(variations, checks)
        return replace(self, checks=checks, reasons=reasons)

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
        return view.report(self.explain(details=True))

    def to_dict(self) -> dict[str, Any]:
        return CommandResult.to_dict(self.explain())

    def _saved_rows(self) -> list[dict[str, Any]]:
        return view.saved_rows(self)

    def _variations(self, clock: Clock | None = None) -> Variations:
        if clock is None:
            clock = Clock(0.0 if self.stopped else self.settings.time_limit - self.seconds)
        return Variations(self.problem, self.optimum, self, clock)


def plan(
    scenario: ScenarioSource,
    *,
    budget: float | None = None,
    objective: str = "interval",
    solver: str = "exact",
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT,
    target_se: float | None = None,
    power: float | None = None,
    effect: float | None = None,
    ratio: float | None = None,
    why: str | Sequence[str] = (),
    against: TableSource | None = None,
) -> Plan:
    """Find the most precise portfolio for a budget, or the cheapest that reaches a target.

    Parameters
    ----------
    scenario
        A `scenarios.Scenario`, or the path of its file.
    budget
        Replaces the scenario's own.
    objective
        `variance` is the proven optimum of precision. `interval` gives some of it up, if that
        narrows the interval which the real estimator would give.
    solver
        `exact`, `greedy`, `local`, `milp`, or the published procedure, `plug-in`.
    gap
        Stop once no plan can be more precise, or cheaper for a target, by more than this share.
    time_limit
        In seconds. At the limit, or at Ctrl-C, the best plan so far is returned with its true gap.
    target_se, power, effect
        Ask instead for the cheapest plan with this SE, or with this power at this effect (a log,
        for ratios), whatever the budget.
    ratio
        The effect as a ratio, in place of its log.
    why
        Candidates to explain, in the result's `answers`.
    against
        A table of your own plan (`name`, `count`, `units`) or a saved plan, scored as `own`.

    Raises
    ------
    InputError
        If the scenario or an option is wrong.
    NoAnswerError
        If the rules cannot be met, the target is out of reach, or the budget buys no information.
    """
    settings = PlanSettings(objective, solver, gap, time_limit)
    scenario = load(scenario)
    effect = stated_effect(scenario, effect, ratio)
    target = None
    if (target_se, power, effect) != (None, None, None):
        if budget is not None:
            raise InputError("A target sets its own budget. Give a budget or a target, not both.")
        target = Target(target_se, power, effect)
    elif budget is not None and not 0 <= budget <= LARGEST:
        raise InputError(f"The budget is {budget:g}. Give an amount from 0 to {LARGEST:g}.")
    clock = Clock(time_limit)
    problem = build_problem(scenario, math.inf if target else budget)
    names = [why] if isinstance(why, str) else list(why)
    whys.check_names(problem, names)
    # Beside a target there is no budget to break.
    own = None if against is None else own_plan(problem, against)
    with clock.interruptible():
        if target:
            optimum = find_cheapest(problem, settings, target, clock)
        else:
            optimum = find_optimum(problem, settings, clock)
        found = Plan.of(problem, settings, optimum, target)
        answers = tuple(whys.why(found._variations(clock), name) for name in names)
    inputs = list(found.inputs)
    if isinstance(against, str | PathLike):
        inputs.append(fspath(against))
    return replace(found, own=own, answers=answers, inputs=inputs)
