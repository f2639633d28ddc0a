"""What each size of a study costs and gives, from its `unit_sd` or its design."""

import math
from dataclasses import dataclass
from decimal import Decimal

from estimators.study_designs import FITTED_MEANS, StudyDesign
from scenarios.parts import Study

# The keys of a study that `StudyDesign` takes under the same names.
FORMULA_KEYS = (
    *("measure", "sd", "baseline", "follow_up"),
    *("treated_share", "r2", "attrition", "take_up", "icc"),
)
DESIGN_KEYS = (*FORMULA_KEYS, "cluster_size", "cluster_cost")


@dataclass(frozen=True)
class Sizing:
    """A study that is bought in steps. A step is one unit, or one cluster of `cluster_size`.

    Attributes
    ----------
    fixed_cost
        Paid whatever the size.
    step_sd
        se = step_sd / √steps.
    min_steps, max_steps
        The range on offer, which is empty if the least is above the most.
    step_units, step_events
        Individuals and expected events in a step. A mean has no events.
    step_dof
        What a step adds to the degrees of freedom of the study's SE: 1, or less where units are
        lost or events are scarcer than steps.
    """

    cluster_size: int | None
    fixed_cost: float
    step_cost: float
    step_sd: float
    min_steps: float
    max_steps: float
    step_units: float
    step_events: float | None
    step_dof: float

    def cost(self, steps: float) -> float:
        # Rounded, so that decimals which add up to the budget still fit it.
        return float(f"{self.fixed_cost + steps * self.step_cost:.15g}")

    def se(self, steps: float) -> float:
        return self.step_sd / math.sqrt(steps)

    def dof(self, steps: float) -> float:
        return steps * self.step_dof - FITTED_MEANS

    def units(self, steps: float) -> int:
        return round(steps * self.step_units)

    def events(self, steps: float) -> float | None:
        return None if self.step_events is None else steps * self.step_events


def sizings(study: Study, *, ratio: bool, effect: float = 0.0) -> tuple[Sizing, ...]:
    """Return one sizing for each cluster size on offer, in rising order.

    A design takes the larger of its variances at no effect and at `effect`. Too few units,
    clusters or events to estimate an SE from are never on offer.
    """
    if study.se is not None:
        return ()
    if study.unit_sd is not None:
        return (_sizing(study, None, study.unit_sd**2, None),)
    given = {key: getattr(study, key) for key in FORMULA_KEYS if getattr(study, key) is not None}
    design = StudyDesign(ratio=ratio, **given)
    worst = max(0.0, effect, key=design.variance)
    variance, events = design.variance(worst), design.events_per_unit(worst)
    if study.cluster_size is None:
        return (_sizing(study, None, variance, events),)
    return tuple(
        _sizing(study, size, variance * design.design_effect(size), events)
        for size in cluster_sizes(study)
    )


def cluster_sizes(study: Study) -> range:
    """Return the cluster sizes that a clustered study offers."""
    if isinstance(study.cluster_size, tuple):
        return range(int(study.cluster_size[0]), int(study.cluster_size[1]) + 1)
    size = int(study.cluster_size or 1)
    return range(size, size + 1)


def _sizing(
    study: Study, cluster_size: int | None, variance: float, unit_events: float | None
) -> Sizing:
    size = cluster_size or 1
    step_units: float = size
    if study.units is None:
        least, most = study.unit_range
        min_steps = math.ceil(least / size)
        max_steps = most // size if most < math.inf else most
    else:
        min_steps = max_steps = math.ceil(study.units / size)
        if not study.is_sized:
            # The last cluster may be short, so that the units are those given.
            step_units = study.units / min_steps
    step_events = None if unit_events is None else unit_events * step_units
    step_dof = min(1.0, step_units * (1.0 - (study.attrition or 0.0)), step_events or math.inf)
    unit_costs = Decimal(repr(study.unit_cost or 0.0)) * Decimal(repr(step_units))
    return Sizing(
        cluster_size=cluster_size,
        fixed_cost=study.cost,
        step_cost=float(unit_costs + Decimal(repr(study.cluster_cost or 0.0))),
        step_sd=math.sqrt(variance / step_units),
        min_steps=max(min_steps, math.ceil((FITTED_MEANS + 1) / step_dof - 1e-9)),
        max_steps=max_steps,
        step_units=step_units,
        step_events=step_events,
        step_dof=step_dof,
    )
