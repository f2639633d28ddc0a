"""`planner.compare`: plans across scenarios, and the one plan that serves them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, ClassVar

from estimators.errors import InputError, NoAnswerError
from planner.analysis.compare.compromises import Compromise, Compromises
from planner.analysis.compare.outcomes import Outcome, plan_grid
from planner.analysis.compare.scoring import Score, scores
from planner.analysis.parallel import Progress
from planner.analysis.plan.settings import DEFAULT_GAP, DEFAULT_TIME_LIMIT, Settings
from planner.analysis.tabled import Tabled
from planner.solvers.clock import Clock
from planner.solvers.model.problem import Purchase
from scenarios.loader import ScenarioSource, load
from scenarios.model import Scenario
from scenarios.variation.grid import Grid

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from planner.analysis.sensitivity.call import Sensitivity

# Sensitivity makes dozens of plans for each family, which past this many takes minutes.
_FEW_FAMILIES = 20

# Scenarios × candidates: each scenario keeps a few numbers for every candidate.
MAX_CELLS = 20_000_000
# The cross table grows as the square of the scenarios. Beyond this, score single plans.
MAX_CROSS = 250


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabled):
    """Each scenario's plan, each plan in the other scenarios, and the plans that fit them all.

    Attributes
    ----------
    scenarios
        In order. After Ctrl-C, only those that finished.
    robust, expected
        The plans of the best worst efficiency and, if there are weights, the best expected one.
    obstacle
        Why there is no robust plan, if there is none.
    """

    command: ClassVar[str] = "compare"

    grid: Grid
    scenarios: Sequence[Outcome]
    interrupted: bool
    robust: Compromise | None = None
    expected: Compromise | None = None
    obstacle: str | None = None
    sensitivity: "Sensitivity | None" = None

    def __repr__(self) -> str:
        return f"Comparison(scenarios={len(self.scenarios)}, robust={self.robust!r})"

    @property
    def inputs(self) -> list[str]:
        return [path for base in self.grid.bases for path in base.files]

    def score(self, selected: Sequence[Purchase]) -> list[Score]:
        """Any plan's `selected` studies, in every scenario."""
        return scores(selected, [outcome.problem for outcome in self.scenarios])

    @cached_property
    def cross(self) -> list[list[Score]] | None:
        """cross[i][j] is plan i in scenario j. None for more than 250 scenarios."""
        if len(self.scenarios) > MAX_CROSS:
            return None
        plans = [tuple(o.lean_plan.selected) if o.lean_plan else None for o in self.scenarios]
        rows = {plan: self.score(plan) for plan in set(plans) if plan is not None}
        return [[Score()] * len(plans) if plan is None else rows[plan] for plan in plans]

    @cached_property
    def always_funded(self) -> list[Purchase]:
        """The studies that every plan funds, each at the least that any plan buys of it."""
        least: dict[str, Purchase] | None = None
        for outcome in self.scenarios:
            if (plan := outcome.lean_plan) and least != {}:
                bought = {p.name: p for p in plan.problem.purchases(plan.counts)}
                least = {
                    name: min(purchase, bought[name], key=lambda p: p.units or p.copies)
                    for name, purchase in (least or bought).items()
                    if name in bought
                }
        return list((least or {}).values())


def compare(
    scenarios: ScenarioSource | Iterable[ScenarioSource],
    *,
    vary: Mapping[str, Iterable[float]] | None = None,
    variants: bool = True,
    sensitivity: bool | None = None,
    budget: float | None = None,
    objective: str = "interval",
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT,
    power: bool = False,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> Comparison:
    """Plan for each scenario, and find the one plan whose worst efficiency is the best.

    A scenario that has no plan is reported with its error. Ctrl-C returns those that are done.

    Parameters
    ----------
    scenarios
        One or more scenarios, or paths of their files.
    vary
        Values for keys such as `budget`, `family.claims.bias_sd` or `cost_factor.experiment`.
        Every scenario is planned at every combination.
    variants
        Whether each scenario's own variants are compared too.
    sensitivity
        Add `planner.sensitivity` of the first scenario. By default, only if it stands alone and
        has at most 20 families.
    budget, objective, gap, time_limit
        As for `planner.plan`. The time limit is for each plan.
    power
        Simulate each plan's `detectable_effect` on the executor, rather than when it is asked for.
    executor
        Any `concurrent.futures.Executor`. The results do not depend on it.
    progress
        Called with the number of scenarios done and their total.

    Raises
    ------
    InputError
        Before any solving, for a bad file, key or value, or a grid past the limit.
    NoAnswerError
        If no scenario has a plan.
    """
    settings = Settings(objective, "exact", gap, time_limit)
    grid = _grid(scenarios, vary or {}, variants, budget)
    outcomes, interrupted = plan_grid(
        grid, settings, power=power, executor=executor, progress=progress
    )
    if not any(outcome.lean_plan for outcome in outcomes):
        raise KeyboardInterrupt if interrupted else _no_plans(outcomes)
    result = Comparison(grid, outcomes, interrupted)
    try:
        if not result.interrupted:
            result = _with_compromises(result, settings)
        if sensitivity is None:
            sensitivity = len(outcomes) == 1 and len(grid.bases[0].all_families) <= _FEW_FAMILIES
        if sensitivity and not result.interrupted:
            from planner.analysis.sensitivity.call import around

            first = next(outcome.plan for outcome in outcomes if outcome.lean_plan)
            assert first is not None
            found = around(first, executor=executor, progress=progress)
            result = replace(result, sensitivity=found, interrupted=found.interrupted)
    except KeyboardInterrupt:
        result = replace(result, interrupted=True)
    return result


def _grid(
    sources: ScenarioSource | Iterable[ScenarioSource],
    vary: Mapping[str, Iterable[float]],
    variants: bool,
    budget: float | None,
) -> Grid:
    loaded = []
    faults: list[str] = []
    for source in [sources] if isinstance(sources, Scenario | str | PathLike) else sources:
        try:
            scenario = load(source)
            loaded.append(scenario if budget is None else scenario.replace(budget=budget))
        except InputError as error:
            faults += error.faults
    if budget is not None and "budget" in vary:
        faults.append("Give one budget, or vary it, but not both.")
    if faults or not loaded:
        raise InputError(*faults or ["There is no scenario to compare. Give one or more."])
    grid = Grid.of(loaded, vary, variants=variants)
    if "budget" not in vary and (unset := [b for b in grid.bases if b.budget is None]):
        place = unset[0].source or unset[0].name
        raise InputError(f"{place}: budget is missing. Give it in the scenario, or with --budget.")
    candidates = max(len(base.studies) for base in grid.bases)
    if len(grid) * candidates > MAX_CELLS:
        raise InputError(
            f"That makes {len(grid):,} scenarios. With {candidates:,} candidates the limit is "
            f"{MAX_CELLS // candidates:,}. Vary fewer keys or values."
        )
    return grid


def _no_plans(outcomes: Sequence[Outcome]) -> Exception:
    errors = {str(o.error): o for o in reversed(outcomes)}
    faults = [f"'{outcome.name}': {text}" for text, outcome in reversed(errors.items())]
    bad_input = all(isinstance(outcome.error, InputError) for outcome in outcomes)
    return (InputError if bad_input else NoAnswerError)(*faults)


def _with_compromises(result: Comparison, settings: Settings) -> Comparison:
    joint = Compromises(result.scenarios, settings)

    def find(weighted: bool) -> Compromise | None:
        nonlocal result
        clock = Clock(settings.time_limit)
        try:
            with clock.interruptible():
                return joint.find(joint.weights if weighted else None, clock)
        except NoAnswerError as error:
            result = replace(result, obstacle=str(error))
            return None
        finally:
            result = replace(result, interrupted=clock.interrupted)

    robust = find(weighted=False)
    expected = None if joint.weights is None or result.interrupted else find(weighted=True)
    return replace(result, robust=robust, expected=expected)
