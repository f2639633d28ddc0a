"""The assumptions of a scenario that a sensitivity analysis moves, and the values that it tries."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from estimators.errors import InputError
from planner.analysis.plan.call import Plan
from planner.analysis.sensitivity.result import FACTORS
from scenarios.model import Scenario
from scenarios.validation.fields import KINDS
from scenarios.variation.changes import find_target

_NOUNS = ("experiments", "observational studies", "controls")
# The designs of so many studies are moved: the dearest that are funded, and then others.
MOST_DESIGNS = 6
_DESIGN_WORDS = {
    "sd": "SD of the outcome",
    "baseline": "baseline",
    "follow_up": "follow-up",
    "treated_share": "share treated",
    "r2": "variance explained",
    "attrition": "attrition",
    "take_up": "take-up",
    "icc": "ICC",
    "cluster_size": "cluster size",
    "units": "size",
}
_SHARES = ("treated_share", "r2", "attrition", "take_up", "icc")
# What a share of 0 is raised to, and one of 1 is lowered by.
_FROM_AN_END = (0.1, 0.2, 0.5)
# A belief's centre moves by these shares of its 95% range, which are about 1, 2 and 4 SDs.
_SHIFTS = (0.25, 0.5, 1.0)

FLIP_TOLERANCE = 0.02
_FEW_HALVINGS = 2

Steps = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class Assumption:
    """A key with its present value, and the values to try each way, nearest first.

    Attributes
    ----------
    idle
        Whether a higher value only worsens studies that the plan does not buy.
    is_factor, is_whole
        Whether the values multiply what the scenario states, and whether they are whole numbers.
    tolerance, halvings
        The search for a flip ends within this share of its value, or after so many steps.
    stands_for
        Where a value is not what a scenario states: the key that it sets, and how it is written.
    """

    key: str
    label: str
    value: float
    lower: tuple[float, ...]
    higher: tuple[float, ...]
    idle: bool = False
    is_factor: bool = False
    is_whole: bool = False
    tolerance: float = FLIP_TOLERANCE
    halvings: int = 12
    stands_for: tuple[str, Callable[[float], object]] | None = None


def assumptions_of(plan: Plan) -> list[Assumption]:
    """Return the assumptions to move. With several questions, flips are sought less far and finely.

    Each plan then takes longer, and nearly every assumption flips some question.
    """
    every = [
        *_costs(plan),
        *_spreads(plan),
        *_correlation(plan),
        *_designs(plan),
        *_decisions(plan),
    ]
    if len(plan.scenario.questions) < 2:
        return every
    return [
        replace(each, lower=each.lower[:1], higher=each.higher[:1], halvings=_FEW_HALVINGS)
        for each in every
    ]


def _costs(plan: Plan) -> Iterator[Assumption]:
    scenario = plan.scenario
    priced = {s.kind for s in scenario.studies if s.cost or s.unit_cost or s.cluster_cost}
    funded = {study.kind for study in plan.studies}
    for kind, noun in zip(KINDS, _NOUNS, strict=True):
        if kind in priced:
            key = _cost_key(scenario, kind)
            idle = kind not in funded
            yield Assumption(key, f"cost of {noun}", 1.0, *_scaled(1.0), idle, is_factor=True)


def _cost_key(scenario: Scenario, kind: str) -> str:
    try:
        return find_target(scenario, f"cost_factor.{kind}").key
    except InputError:
        # A study or a family is named after the kind.
        return f"cost_factor.kind.{kind}"


def _spreads(plan: Plan) -> Iterator[Assumption]:
    pool = plan.problem.pool
    errors = [prospect.se for prospect in plan.prospects.values() if prospect.se < math.inf]
    noise = min(errors, default=float(pool.design.se.min()))

    def spread(key: str, label: str, value: float, group: int) -> Assumption:
        lower = (*(value / factor for factor in FACTORS), 0.0) if value else (0.0,)
        higher = tuple((value or noise / FACTORS[0]) * factor for factor in FACTORS)
        return Assumption(key, label, value, lower, higher, group not in plan.design.family)

    for index, (name, model) in enumerate(zip(pool.families, pool.design.families, strict=True)):
        if index in pool.design.family:
            where = f" in {name}" if len(pool.families) > 1 else ""
            yield spread(f"family.{name}.bias_sd", f"spread of bias{where}", model.bias_sd, index)
            yield spread(f"family.{name}.mismatch_sd", f"mismatch{where}", model.mismatch_sd, index)
    if -1 in pool.design.family:
        yield spread("experiment_sd", "spread among experiments", plan.scenario.experiment_sd, -1)


def _correlation(plan: Plan) -> Iterator[Assumption]:
    """Move the correlation of biases to half its value and to 0, and up as far as is allowed."""
    scenario = plan.scenario
    if (plan.problem.pool.design.family < 0).all():
        return
    within = [family.bias_correlation for family in scenario.families.values()]
    most = min((each for each in within if each is not None), default=1.0)
    value = plan.bias_correlation
    label = "bias shared between studies"
    yield Assumption("bias_correlation", label, value, (value / 2, 0.0), (max(most, value),))


def _designs(plan: Plan) -> Iterator[Assumption]:
    """Move each number that a design states. Shares move by their odds, so they stay in range."""
    spent = {study.name: study.cost for study in plan.funded}
    designed = [study for study in plan.scenario.studies if study.measure]
    designed.sort(key=lambda study: -spent.get(study.name, -1.0))
    for study in designed[:MOST_DESIGNS]:
        for field, words in _DESIGN_WORDS.items():
            value = getattr(study, field)
            if not isinstance(value, int | float):
                continue
            is_whole = field in ("cluster_size", "units")
            is_share = field in _SHARES or (field == "baseline" and study.measure == "risk")
            steps = _by_odds(value) if is_share else _scaled(value, is_whole)
            key, label = f"study.{study.name}.{field}", f"{words} in {study.name}"
            yield Assumption(key, label, value, *steps, is_whole=is_whole)


def _decisions(plan: Plan) -> Iterator[Assumption]:
    """Move each stake, and the centre and the width of each belief, in a plan by value."""
    scenario = plan.scenario
    if plan.settings.objective != "value":
        return
    is_ratio = scenario.scale == "ratio"
    for name, question in scenario.questions.items():
        assert question.stake is not None and question.belief is not None
        key = f"question.{name}"
        where = f" for {name}" if len(scenario.questions) > 1 else ""
        if question.stake:
            stake = question.stake
            yield Assumption(f"{key}.stake", f"stake{where}", stake, *_scaled(stake))
        low, high = map(math.log, question.belief) if is_ratio else question.belief
        middle, span = (low + high) / 2, high - low
        written = math.exp if is_ratio else float
        lower = tuple(written(middle - shift * span) for shift in _SHIFTS)
        higher = tuple(written(middle + shift * span) for shift in _SHIFTS)
        centre = written(middle)
        yield Assumption(
            f"{key}.belief.centre",
            f"believed effect{where}",
            centre,
            lower,
            higher,
            # A share of the centre itself would say nothing, since that may be near 0 or 1.
            tolerance=0.0,
            halvings=5,
            stands_for=(f"{key}.belief", partial(_belief, is_ratio, span, factor=1.0)),
        )
        yield Assumption(
            f"{key}.belief.width",
            f"width of the belief{where}",
            1.0,
            *_scaled(1.0),
            is_factor=True,
            stands_for=(f"{key}.belief", partial(_belief, is_ratio, span, centre)),
        )


def _belief(is_ratio: bool, span: float, centre: float, factor: float) -> tuple[float, float]:
    """Return the range around a centre that is `factor` times `span` wide on the analysis scale."""
    half = factor * span / 2
    if is_ratio:
        return centre * math.exp(-half), centre * math.exp(half)
    return centre - half, centre + half


def _scaled(value: float, is_whole: bool = False) -> Steps:
    lower = tuple(value / factor for factor in FACTORS)
    if is_whole:
        lower = tuple(max(1, round(each)) for each in lower)
    return lower, tuple(value * factor for factor in FACTORS)


def _by_odds(share: float) -> Steps:
    if share == 0:
        return (0.0,), _FROM_AN_END
    if share == 1:
        return tuple(1 - step for step in _FROM_AN_END), (1.0,)
    lower, higher = _scaled(share / (1 - share))
    return tuple(odds / (1 + odds) for odds in lower), tuple(odds / (1 + odds) for odds in higher)
