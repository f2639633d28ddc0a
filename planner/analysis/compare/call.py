"""`planner.compare`: plans across scenarios, and the one plan that serves them all."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

from estimators.errors import InputError, NoAnswerError, option
from planner.analysis.compare import view
from planner.analysis.compare.compromises import Compromises
from planner.analysis.compare.outcomes import plan_grid
from planner.analysis.compare.problems import shared_problems
from planner.analysis.compare.result import MOST_SIDE_BY_SIDE, ComparisonData, ScenarioPlan, Score
from planner.analysis.compare.scoring import cross_table, scores
from planner.analysis.parallel import Progress
from planner.analysis.planning.settings import DEFAULT_GAP, PlanSettings
from planner.analysis.result import CommandResult, View
from planner.analysis.sensitivity.call import around
from planner.analysis.sweeps.timing import Deadline
from planner.report.plain import builtin
from planner.solvers.model.problem import Problem, Purchase
from scenarios.loader import ScenarioSource, load
from scenarios.model import Scenario
from scenarios.variation.grid import Grid

if TYPE_CHECKING:
    from concurrent.futures import Executor

# Sensitivity makes dozens of plans for each family or question. Past this many it takes minutes.
_FEW = 20
# Scenarios × candidates: each scenario keeps a few numbers for every candidate.
MAX_CELLS = 20_000_000
# The cross table grows as the square of the scenarios. Beyond this, score single plans.
MAX_CROSS = 250
# Under a time limit, each stage may take this share of what is left if another follows.
_STAGE_SHARE = 0.6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(ComparisonData, CommandResult):
    """A comparison, with each scenario's problem, in which `score` can try any plan."""

    view: ClassVar[View] = view

    problems: Sequence[Problem | None]

    def score(self, selected: Sequence[Purchase]) -> list[Score]:
        """Return the figures of any plan's `selected` studies in every scenario."""
        return scores(selected, self.problems)

    @cached_property
    def cross(self) -> Sequence[Sequence[Score]] | None:
        """cross[i][j] is plan i in scenario j. None for more than 250 scenarios."""
        if len(self.scenarios) > MAX_CROSS:
            return None
        plans = [each.summary.selected if each.summary else None for each in self.scenarios]
        return self.side_by_side or cross_table(plans, self.problems)

    def to_dict(self) -> dict[str, Any]:
        return builtin(view.payload(replace(self, side_by_side=self.cross or ())))


def compare(
    scenarios: ScenarioSource | Iterable[ScenarioSource],
    *more: ScenarioSource,
    vary: Mapping[str, Iterable[float]] | None = None,
    variants: bool = True,
    sensitivity: bool | None = None,
    budget: float | None = None,
    objective: str | None = None,
    gap: float = DEFAULT_GAP,
    time_limit: float | None = None,
    columns: Mapping[str, str] | None = None,
    power: bool = False,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    proving: Callable[[float], None] | None = None,
) -> Comparison:
    """Plan for each scenario, and find the one plan whose worst case is the best.

    A scenario that has no plan is reported with its error. Ctrl-C returns what is done.

    Parameters
    ----------
    scenarios, more
        Scenarios or paths of their files, one by one or as a list.
    vary
        Values for keys such as `budget`, `family.claims.bias_sd` or `cost_factor.experiment`.
        Every scenario is planned at every combination.
    variants
        Whether each scenario's own variants are compared too.
    sensitivity
        Add `planner.sensitivity` of the first scenario. By default, only if it stands alone and
        has at most 20 families and questions.
    budget, objective, gap, columns
        As for `planner.plan`.
    time_limit
        Seconds for the whole call. Without it, each plan may take 60.
    power
        Work out all that `to_dict` gives of each plan, such as its `detectable_effect`, on the
        executor and within the time limit, rather than when it is asked for.
    executor
        Any `concurrent.futures.Executor`. The results do not depend on it.
    progress
        Called with the number of scenarios done and their total, and then likewise for the
        assumptions of a sensitivity analysis.
    proving
        Called with the gap so far, while the robust plan is sought.

    Raises
    ------
    InputError
        Before any solving, for a bad file, key or value, or a grid past the limit.
    NoAnswerError
        If no scenario has a plan.
    """
    deadline = Deadline.after(time_limit)
    sources = [scenarios] if isinstance(scenarios, Scenario | str | PathLike) else scenarios
    grid = _grid(load_all([*sources, *more], columns), vary or {}, variants, budget)
    base = grid.bases[0]
    settings = PlanSettings.of(base, objective, "exact", gap, deadline.longest_search)
    _check_alike(grid, objective)
    if sensitivity is None:
        sensitivity = len(grid) == 1 and len(base.all_families) + len(base.questions) <= _FEW
    stage = deadline.part(_STAGE_SHARE if len(grid) > 1 or sensitivity else 1.0)
    plans, interrupted = plan_grid(
        grid, settings, stage, with_fields=power, executor=executor, progress=progress
    )
    first = next((each.plan for each in plans if each.summary), None)
    if first is None:
        raise KeyboardInterrupt if interrupted else _no_plans(plans)
    problems = shared_problems(grid, settings, [each.cell for each in plans])
    result = Comparison(
        grid=grid,
        objective=settings.objective,
        scenarios=plans,
        budgets=[problem.budget if problem else math.nan for problem in problems],
        first=first,
        unreached=len(grid) - len(plans),
        interrupted=interrupted,
        inputs=[path for each in grid.bases for path in each.files],
        problems=problems,
    )
    try:
        if len(plans) <= MOST_SIDE_BY_SIDE:
            result = replace(result, side_by_side=result.cross or ())
        stage = deadline.part(_STAGE_SHARE if sensitivity else 1.0)
        result = _with_compromises(result, settings, stage, proving)
        if sensitivity and not result.interrupted:
            found = around(first, deadline, executor=executor, progress=progress)
            result = replace(result, sensitivity=found, interrupted=found.interrupted)
    except KeyboardInterrupt:
        result = replace(result, interrupted=True)
    return result


def load_all(
    sources: Iterable[ScenarioSource], columns: Mapping[str, str] | None
) -> list[Scenario]:
    """Load every scenario, and raise the faults of all of them together."""
    loaded = []
    faults: list[str] = []
    for source in sources:
        try:
            loaded.append(load(source, columns=columns))
        except InputError as error:
            faults += error.faults
    if faults or not loaded:
        raise InputError(*faults or ["There is no scenario to compare. Give one or more."])
    return loaded


def _grid(
    loaded: list[Scenario],
    vary: Mapping[str, Iterable[float]],
    variants: bool,
    budget: float | None,
) -> Grid:
    if budget is not None:
        if "budget" in vary:
            raise InputError("Give one budget, or vary it, but not both.")
        loaded = [scenario.replace(budget=budget) for scenario in loaded]
    grid = Grid.of(loaded, vary, variants=variants)
    if "budget" not in vary and (unset := [b for b in grid.bases if b.budget is None]):
        place = unset[0].source or unset[0].name
        remedy = f"Give it in the scenario, or with {option('budget')}."
        raise InputError(f"{place}: budget is missing. {remedy}")
    candidates = max(len(base.studies) for base in grid.bases)
    if len(grid) * candidates > MAX_CELLS:
        raise InputError(
            f"That makes {len(grid):,} scenarios. With {candidates:,} candidates the limit is "
            f"{MAX_CELLS // candidates:,}. Vary fewer keys or values."
        )
    return grid


def _check_alike(grid: Grid, objective: str | None) -> None:
    """Refuse scenarios whose plans no one measure can compare."""
    first, *others = grid.bases
    for other in others:
        both = f"'{first.name}' and '{other.name}'"
        several = max(len(first.questions), len(other.questions)) > 1
        if several and set(first.questions) != set(other.questions):
            raise InputError(f"{both} ask different questions. Give both the same ones.")
        if objective is None and first.has_stakes != other.has_stakes:
            remedy = f"Give both stakes, or compare them with {option('objective', 'interval')}."
            raise InputError(f"Only one of {both} has stakes. {remedy}")


def _no_plans(plans: Sequence[ScenarioPlan]) -> Exception:
    first_with: dict[str, str] = {}
    for each in plans:
        first_with.setdefault(str(each.error), each.name)
    faults = [f"'{name}': {text}" for text, name in first_with.items()]
    bad_input = all(isinstance(each.error, InputError) for each in plans)
    return InputError(*faults) if bad_input else NoAnswerError(*faults)


def _with_compromises(
    result: Comparison,
    settings: PlanSettings,
    deadline: Deadline,
    proving: Callable[[float], None] | None,
) -> Comparison:
    """Add the robust plan and, if there are weights, the best expected one.

    Neither is sought while some scenario's own plan is unknown, since it might not fit there.
    """
    if result.interrupted:
        return result
    cut_short = sum(each.attempt.out_of_time for each in result.scenarios)
    if result.unreached or cut_short:
        return replace(result, obstacle="the time ran out before every scenario had a plan.")
    joint = Compromises(result.scenarios, result.problems, settings)
    searches = {"robust": None} | ({} if joint.weights is None else {"expected": joint.weights})
    for done, (name, weights) in enumerate(searches.items()):
        clock = deadline.part(1 / (len(searches) - done)).clock()
        clock.progress = proving
        try:
            with clock.interruptible():
                found: dict[str, Any] = {name: joint.find(weights, clock)}
        except NoAnswerError as error:
            found = {"obstacle": str(error)}
        result = replace(result, interrupted=clock.interrupted, **found)
        if result.interrupted:
            break
    return result
