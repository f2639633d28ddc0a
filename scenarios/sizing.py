"""What each size of a study costs and gives, from its `unit_sd` or its design."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.study_designs import FITTED_MEANS, StudyDesign
from scenarios.parts import Study

# The keys of a study that `StudyDesign` takes under the same names.
FORMULA_KEYS = (
    *("measure", "sd", "baseline", "follow_up"),
    *("treated_share", "r2", "attrition", "take_up", "icc"),
)
DESIGN_KEYS = (*FORMULA_KEYS, "cluster_size", "cluster_cost")
# An arm of one unit or cluster has no variance to estimate.
_LEAST_IN_AN_ARM = 2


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
    smaller_share
        The share of the steps that is in the smaller arm of a design; None for a `unit_sd`.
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
    smaller_share: float | None

    def cost(self, steps: float) -> float:
        # Rounded, so that decimals which add up to the budget still fit it.
        return float(f"{self.fixed_cost + steps * self.step_cost:.15g}")

    def se(self, steps: float) -> float:
        return self.step_sd / math.sqrt(steps)

    def dof(self, steps: float) -> float:
        """Return the degrees of freedom of the SE: Bell and McCaffrey's, for a design's arms."""
        pooled = steps * self.step_dof - FITTED_MEANS
        if self.smaller_share is None:
            return pooled
        smaller = math.floor(steps * self.smaller_share + 0.5)
        arms = smaller, steps - smaller
        if min(arms) < _LEAST_IN_AN_ARM:
            return min(pooled, 1.0)
        noise = sum(1.0 / (arm * arm * (arm - 1.0)) for arm in arms)
        return min(pooled, sum(1.0 / arm for arm in arms) ** 2 / noise)

    def units(self, steps: float) -> int:
        return round(steps * self.step_units)

    def events(self, steps: float) -> float | None:
        return None if self.step_events is None else steps * self.step_events


@dataclass(frozen=True, eq=False)
class Sizings(Sequence[Sizing]):
    """A study's `Sizing` at each cluster size on offer, with its fields as arrays over the sizes.

    The cluster size of a study without clusters is 0 here, and any other None is NaN.
    """

    cluster_size: Ints
    fixed_cost: Floats
    step_cost: Floats
    step_sd: Floats
    min_steps: Floats
    max_steps: Floats
    step_units: Floats
    step_events: Floats
    step_dof: Floats
    smaller_share: Floats

    def __len__(self) -> int:
        return len(self.cluster_size)

    def __getitem__(self, index: int) -> Sizing:  # type: ignore[override]
        events, share = float(self.step_events[index]), float(self.smaller_share[index])
        return Sizing(
            cluster_size=int(self.cluster_size[index]) or None,
            fixed_cost=float(self.fixed_cost[index]),
            step_cost=float(self.step_cost[index]),
            step_sd=float(self.step_sd[index]),
            min_steps=int(self.min_steps[index]),
            max_steps=float(self.max_steps[index]),
            step_units=float(self.step_units[index]),
            step_events=None if math.isnan(events) else events,
            step_dof=float(self.step_dof[index]),
            smaller_share=None if math.isnan(share) else share,
        )


def sizings(study: Study, *, ratio: bool) -> Sizings:
    """Return one sizing for each cluster size on offer, in rising order; none for a plain `se`.

    A design has its variance at no effect. Too few units, clusters or events to estimate an SE
    from are never on offer.
    """
    if study.se is not None or study.unit_sd is not None:
        sizes = np.zeros(0 if study.unit_sd is None else 1, dtype=np.int64)
        return _sizings(study, sizes, (study.unit_sd or 0.0) ** 2, None)
    given = {key: getattr(study, key) for key in FORMULA_KEYS if getattr(study, key) is not None}
    design = StudyDesign(ratio=ratio, **given)
    if study.cluster_size is None:
        return _sizings(study, np.zeros(1, dtype=np.int64), design.variance(), design)
    offered = cluster_sizes(study)
    sizes = np.arange(offered.start, offered.stop)
    return _sizings(study, sizes, design.variance() * design.design_effect(sizes), design)


def cluster_sizes(study: Study) -> range:
    """Return the cluster sizes that a clustered study offers."""
    if isinstance(study.cluster_size, tuple):
        return range(int(study.cluster_size[0]), int(study.cluster_size[1]) + 1)
    size = int(study.cluster_size or 1)
    return range(size, size + 1)


def _sizings(
    study: Study, cluster_size: Ints, variance: Floats | float, design: StudyDesign | None
) -> Sizings:
    step_units = size = np.maximum(cluster_size, 1.0)
    if study.units is None:
        least, most = study.unit_range
        min_steps, max_steps = np.ceil(least / size), np.floor(most / size)
    else:
        min_steps = max_steps = np.ceil(study.units / size)
        if not study.is_sized:
            # The last cluster may be short, so that the units are those given.
            step_units = study.units / min_steps
    unit_events, share = None, math.nan
    if design is not None:
        unit_events = design.events_per_unit()
        share = min(design.treated_share, 1.0 - design.treated_share)
        in_each_arm = math.ceil((_LEAST_IN_AN_ARM - 0.5) / share - 1e-9)
        min_steps = np.maximum(min_steps, max(in_each_arm, 2 * _LEAST_IN_AN_ARM))
    step_events = step_units * (math.nan if unit_events is None else unit_events)
    analysed = step_units * (1.0 - (study.attrition or 0.0))
    step_dof = np.fmin(np.minimum(analysed, 1.0), step_events)
    per_unit, per_cluster = study.unit_cost or 0.0, study.cluster_cost or 0.0
    step_cost = per_unit * step_units + per_cluster
    if per_unit % 1.0 or per_cluster % 1.0:
        # In decimals, so that 3 units at 0.1 cost 0.3.
        unit, cluster = Decimal(repr(per_unit)), Decimal(repr(per_cluster))
        step_cost = np.array(
            [float(unit * Decimal(repr(n)) + cluster) for n in step_units.tolist()]
        )
    return Sizings(
        cluster_size=cluster_size,
        fixed_cost=np.full(len(size), study.cost),
        step_cost=step_cost,
        step_sd=np.sqrt(variance / step_units),
        min_steps=np.maximum(min_steps, np.ceil((FITTED_MEANS + 1) / step_dof - 1e-9)),
        max_steps=max_steps,
        step_units=step_units,
        step_events=step_events,
        step_dof=step_dof,
        smaller_share=np.full(len(size), share),
    )
