"""`planner.sensitivity`: how far each assumption moves the SE, and where the advice flips."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from estimators.arrays import Floats
from estimators.errors import InputError, NoAnswerError
from planner.analysis.parallel import Progress, sweep
from planner.analysis.plan.portfolio import Portfolio
from planner.analysis.plan.result import Plan
from planner.analysis.plan.settings import DEFAULT_GAP, DEFAULT_TIME_LIMIT, Settings
from planner.analysis.sweeps.bulk import one_of_many
from planner.analysis.sweeps.mixes import Mix
from planner.analysis.tabled import Tabled
from planner.solvers.model.build import build_problem
from scenarios.loader import ScenarioSource, load
from scenarios.model import Scenario
from scenarios.validation.fields import KINDS
from scenarios.variation.changes import changed, find_target

if TYPE_CHECKING:
    from concurrent.futures import Executor

# The first factor gives the range of the SE. The others only look for a flip.
FACTORS = (2.0, 4.0, 16.0)
FLIP_TOLERANCE = 0.02
_MAX_HALVINGS = 12


@dataclass(frozen=True)
class Setting:
    """One value of an assumption.

    Attributes
    ----------
    se, mix
        Of the best plan at that value: infinite and None if there is no plan.
    kept_se, kept_cost
        Of the present plan, if that value turns out to be true.
    """

    value: float
    se: float
    mix: Mix | None
    kept_se: float
    kept_cost: float


@dataclass(frozen=True)
class Swing:
    """One assumption, moved down and up with all others held.

    Attributes
    ----------
    key
        As `compare` takes it in `vary`.
    flip_below, flip_above
        The nearest values found at which the best plan has another mix.
    """

    key: str
    label: str
    value: float
    low: Setting
    high: Setting
    flip_below: Setting | None
    flip_above: Setting | None

    @property
    def size(self) -> float:
        """How far the SE moves from the low to the high value."""
        return 0.0 if self.high.se == self.low.se else abs(self.high.se - self.low.se)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Tabled):
    """A plan, and its assumptions from the most to the least influential."""

    command: ClassVar[str] = "sensitivity"

    plan: Plan
    assumptions: Sequence[Swing]
    failures: Sequence[str]
    interrupted: bool

    def __repr__(self) -> str:
        return f"Sensitivity({[swing.key for swing in self.assumptions]})"

    @property
    def inputs(self) -> Sequence[str]:
        return self.plan.scenario.files


@dataclass(frozen=True)
class _Assumption:
    """`steps` are the values to try each way, nearest first. If `idle`, the plan ignores it."""

    key: str
    label: str
    value: float
    steps: tuple[tuple[float, ...], tuple[float, ...]]
    idle: bool = False


def sensitivity(
    scenario: ScenarioSource,
    *,
    budget: float | None = None,
    objective: str = "interval",
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> Sensitivity:
    """Halve and double the cost of each kind and each spread, and plan again.

    A spread of 0 is raised to the plan's own SE instead. The search for a flip goes on to a
    factor of 16 each way, and for spreads down to 0. The options are those of `planner.compare`.
    """
    settings, scenario = Settings(objective, "exact", gap, time_limit), load(scenario)
    if budget is not None:
        scenario = scenario.replace(budget=budget)
    plan = one_of_many(build_problem(scenario), settings)
    return around(plan, executor=executor, progress=progress)


def around(plan: Plan, *, executor: "Executor | None", progress: Progress | None) -> Sensitivity:
    """The sensitivity of a plan that has been found already."""
    assumptions = list(_assumptions(plan))
    job = partial(_swing, plan.scenario, plan.settings, plan.counts)
    swept = sweep(job, assumptions, executor=executor, progress=progress)
    ranked = sorted(swept.results.values(), key=lambda swing: -swing.size)
    failures = [f"{assumptions[i].key}: {error}" for i, error in swept.failures.items()]
    return Sensitivity(plan, ranked, failures, swept.interrupted)


def _assumptions(plan: Plan) -> Iterator[_Assumption]:
    scenario, pool = plan.scenario, plan.problem.pool
    nouns = ("experiments", "observational studies", "calibration studies")
    priced = {study.kind for study in scenario.studies if study.cost or study.unit_cost}
    for kind, noun in zip(KINDS, nouns, strict=True):
        if kind in priced:
            key = f"cost_factor.{kind}"
            try:
                find_target(scenario, key)
            except InputError:
                # A study or a family is named after the kind.
                key = f"cost_factor.kind.{kind}"
            yield _Assumption(key, f"cost of {noun}", 1.0, (tuple(1 / f for f in FACTORS), FACTORS))

    def spread(key: str, label: str, value: float, group: int) -> _Assumption:
        lower = (*(value / factor for factor in FACTORS), 0.0) if value else (0.0,)
        higher = tuple((value or plan.se / FACTORS[0]) * factor for factor in FACTORS)
        return _Assumption(key, label, value, (lower, higher), group not in plan.design.family)

    for index, (name, model) in enumerate(zip(pool.families, pool.design.families, strict=True)):
        if index in pool.design.family:
            where = f" in {name}" if len(pool.families) > 1 else ""
            yield spread(f"family.{name}.bias_sd", f"spread of bias{where}", model.bias_sd, index)
            yield spread(f"family.{name}.mismatch_sd", f"mismatch{where}", model.mismatch_sd, index)
    if -1 in pool.design.family:
        yield spread("experiment_sd", "spread among experiments", scenario.experiment_sd, -1)


def _swing(
    scenario: Scenario, settings: Settings, counts: Floats, assumption: _Assumption
) -> Swing:
    target = find_target(scenario, assumption.key)

    def at(value: float) -> Setting:
        problem = build_problem(changed(scenario, [(target, value)], scenario.name))
        kept = Portfolio(problem, counts)
        # Making worse what the plan does not use cannot change it.
        if value == assumption.value or (assumption.idle and value > assumption.value):
            return Setting(value, kept.se, Mix.of(kept), kept.se, kept.cost)
        try:
            plan = one_of_many(problem, settings, counts)
        except NoAnswerError:
            return Setting(value, math.inf, None, kept.se, kept.cost)
        return Setting(value, plan.se, Mix.of(plan), kept.se, kept.cost)

    now = at(assumption.value)

    def flip(first: Setting, further: Sequence[float]) -> Setting | None:
        same, other = now, first
        for value in further:
            if other.mix == now.mix:
                same, other = other, at(value)
        if other.mix == now.mix:
            return None
        for _ in range(_MAX_HALVINGS):
            if abs(other.value - same.value) <= FLIP_TOLERANCE * other.value:
                break
            # Three digits, so that the value shown is the very one that was solved.
            middle = at(float(f"{(same.value + other.value) / 2:.3g}"))
            if middle.value in (same.value, other.value):
                break
            same, other = (middle, other) if middle.mix == now.mix else (same, middle)
        return other

    (lower, *lowest), (higher, *highest) = assumption.steps
    low, high = at(lower), at(higher)
    flips = flip(low, lowest), flip(high, highest)
    return Swing(assumption.key, assumption.label, assumption.value, low, high, *flips)
