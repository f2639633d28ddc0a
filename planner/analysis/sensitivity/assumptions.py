"""The assumptions of a scenario that a sensitivity analysis moves, and the values that it tries."""

from collections.abc import Iterator
from dataclasses import dataclass

from estimators.errors import InputError
from planner.analysis.plan.call import Plan
from planner.analysis.sensitivity.result import FACTORS
from scenarios.model import Scenario
from scenarios.validation.fields import KINDS
from scenarios.variation.changes import find_target

_NOUNS = ("experiments", "observational studies", "calibration studies")


@dataclass(frozen=True)
class Assumption:
    """A key with its present value, and the values to try each way, nearest first.

    If it is `idle`, a higher value only worsens studies that the plan does not buy.
    """

    key: str
    label: str
    value: float
    lower: tuple[float, ...]
    higher: tuple[float, ...]
    idle: bool = False


def assumptions_of(plan: Plan) -> list[Assumption]:
    return [*_costs(plan), *_spreads(plan)]


def _costs(plan: Plan) -> Iterator[Assumption]:
    scenario = plan.scenario
    priced = {s.kind for s in scenario.studies if s.cost or s.unit_cost or s.cluster_cost}
    funded = {study.kind for study in plan.studies}
    lower = tuple(1 / factor for factor in FACTORS)
    for kind, noun in zip(KINDS, _NOUNS, strict=True):
        if kind in priced:
            key = _cost_key(scenario, kind)
            yield Assumption(key, f"cost of {noun}", 1.0, lower, FACTORS, kind not in funded)


def _cost_key(scenario: Scenario, kind: str) -> str:
    try:
        return find_target(scenario, f"cost_factor.{kind}").key
    except InputError:
        # A study or a family is named after the kind.
        return f"cost_factor.kind.{kind}"


def _spreads(plan: Plan) -> Iterator[Assumption]:
    pool = plan.problem.pool

    def spread(key: str, label: str, value: float, group: int) -> Assumption:
        lower = (*(value / factor for factor in FACTORS), 0.0) if value else (0.0,)
        higher = tuple((value or plan.se / FACTORS[0]) * factor for factor in FACTORS)
        return Assumption(key, label, value, lower, higher, group not in plan.design.family)

    for index, (name, model) in enumerate(zip(pool.families, pool.design.families, strict=True)):
        if index in pool.design.family:
            where = f" in {name}" if len(pool.families) > 1 else ""
            yield spread(f"family.{name}.bias_sd", f"spread of bias{where}", model.bias_sd, index)
            yield spread(f"family.{name}.mismatch_sd", f"mismatch{where}", model.mismatch_sd, index)
    if -1 in pool.design.family:
        yield spread("experiment_sd", "spread among experiments", plan.scenario.experiment_sd, -1)
