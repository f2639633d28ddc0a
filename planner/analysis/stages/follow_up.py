"""Plan the second stage of a saved plan, and find the branch that its results fall in."""

import math
from os import PathLike
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from estimators.errors import InputError, option
from planner.analysis.planning.portfolio import Portfolio
from planner.analysis.planning.words import entries
from planner.analysis.stages.trials import Signal
from planner.analysis.stages.wording import signal_name, signal_value
from planner.analysis.stages.worlds import UnknownSpreads
from planner.report.numbers import money
from planner.solvers.model.money import decimal
from planner.solvers.model.problem import Problem
from scenarios.model import Limit, Scenario
from scenarios.tables import read_text


class FollowUp(NamedTuple):
    """The branch that the first results fall in, counted from 1, and whether the plan buys it."""

    branch: int | None
    when: str | None
    agrees: bool
    text: str


class _Condition(BaseModel):
    of: Literal["spread", "estimate"]
    name: str
    low: float | None = Field(alias="from")
    below: float | None

    @property
    def signal(self) -> Signal:
        return Signal(self.of, self.name)


class _SavedRule(BaseModel):
    branch: int
    conditions: list[_Condition]


class _SavedPart(BaseModel):
    selected: list[dict[str, Any]]
    cost: float


class _SavedBranch(_SavedPart):
    when: str


class _SavedStages(BaseModel):
    months: float
    uses: dict[str, float]
    branches: list[_SavedBranch] = Field(min_length=1)
    rules: list[_SavedRule] = Field(min_length=1)


class FirstStage(_SavedPart):
    """What a saved plan in two stages says: the fields of its JSON that the second stage needs."""

    budget: float | None
    goal: dict[str, float | None] | None = Field(alias="target")
    stages: _SavedStages

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        try:
            stage = cls.model_validate_json(read_text(path))
            if all(0 <= rule.branch < len(stage.stages.branches) for rule in stage.stages.rules):
                return stage
        except ValidationError:
            pass
        raise InputError(
            f"{path} is no plan in two stages. Save one as .json, with {option('stages', 2)}."
        )

    @property
    def target(self) -> tuple[float | None, float | None, float | None]:
        """The SE, the power and the effect that it was planned for."""
        goal = self.goal or {}
        return goal.get("se"), goal.get("power"), goal.get("effect")

    def remaining(self, scenario: Scenario) -> Scenario:
        """Return the scenario less the money, time and resources that the first stage took."""
        if not scenario.progress.returned:
            raise InputError(
                "The scenario has no result of the first stage. Name their table under `results`."
            )
        changes: dict[str, Any] = {"limits": dict(scenario.limits)}
        if (budget := self.budget or scenario.budget) is not None:
            changes["budget"] = _less(budget, self.cost)
        if scenario.deadline_months is not None:
            changes["deadline_months"] = _less(scenario.deadline_months, self.stages.months)
        for name, used in self.stages.uses.items():
            if limit := scenario.limits.get(name):
                changes["limits"][name] = Limit(
                    min=_less(limit.min, used), max=_less(limit.max, used)
                )
        return scenario.replace(**changes)

    def verdict(self, problem: Problem, plan: Portfolio) -> FollowUp:
        """Say which branch the results fall in, and why the plan differs from it, if it does."""
        scenario, shown = problem.scenario, _shown(problem)
        needed = [each.signal for rule in self.stages.rules for each in rule.conditions]
        returned = scenario.progress.returned
        waiting = [
            e["name"] for e in self.selected if returned[e.get("name", "")] < e.get("count", 1)
        ]
        if missing := [signal for signal in needed if signal not in shown]:
            name = signal_name(scenario, missing[0])
            return FollowUp(
                None, None, False, f"The results do not give {name}, so no branch applies."
            )

        rule = next(
            (r for r in self.stages.rules if all(_holds(each, shown) for each in r.conditions)),
            self.stages.rules[-1],
        )
        branch = self.stages.branches[rule.branch]
        readings = [
            f"{signal_name(scenario, signal)} is {signal_value(scenario, signal, value, 3)}"
            for signal, value in shown.items()
            if signal in needed
        ]
        text = f"The results fall in branch {rule.branch + 1}"
        text += f": {', and '.join(readings[:3])}." if readings else "."
        agrees = _sizes(branch.selected) == _sizes(entries(plan.funded))
        if agrees:
            text += " This plan is that branch."
        else:
            action = f"spends {money(branch.cost)}" if branch.selected else "stops"
            text += f" That branch {action}. This plan differs, as {self._why(plan, waiting)}."
        return FollowUp(rule.branch + 1, branch.when, agrees, text)

    def _why(self, plan: Portfolio, waiting: list[str]) -> str:
        if waiting:
            return f"not all of '{waiting[0]}' has come in"
        if plan.revisions:
            return "the results have changed the assumptions"
        if self.goal:
            return "it is sized for the likeliest spread, and the branch for a somewhat larger one"
        return "it fits these very results, and the branch had to serve a whole range of them"


def _less(amount: float, used: float) -> float:
    return amount if math.isinf(amount) else max(float(decimal(amount) - decimal(used)), 0.0)


def _shown(problem: Problem) -> dict[Signal, float]:
    """Return the value of each signal that the results so far give."""
    pool, unknown = problem.pool, UnknownSpreads(problem)
    medians = unknown.quantiles(np.full((1, len(unknown.families)), 0.5))[0].tolist()
    spreads = zip(unknown.families, medians, strict=True)
    shown = {Signal("spread", pool.families[family]): median for family, median in spreads}
    for name, finding in pool.so_far.answers.items():
        shown[Signal("estimate", name)] = finding.estimate
    return shown


def _holds(condition: _Condition, shown: dict[Signal, float]) -> bool:
    value = shown[condition.signal]
    is_above = condition.low is None or value >= condition.low
    return is_above and (condition.below is None or value < condition.below)


def _sizes(selected: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    return [(entry.get("name"), entry.get("count"), entry.get("units")) for entry in selected]
