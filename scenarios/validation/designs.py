"""Faults in how a study states its precision: by `se`, by `unit_sd`, or by a design."""

import math
from collections.abc import Iterator

from estimators.arrays import LARGEST, SMALLEST
from scenarios.draft import Draft
from scenarios.parts import Study
from scenarios.sizing import DESIGN_KEYS, cluster_sizes
from scenarios.validation.fields import MAX_CLUSTER_SIZES

_UNIT_KEYS = ("unit_cost", "min_units", "max_units", "units")
_SIZE_KEYS = frozenset({*_UNIT_KEYS, *DESIGN_KEYS, "unit_sd"})
_OUTCOME_KEYS = {
    "sd": "the SD of one unit's outcome",
    "baseline": "the untreated {measure}",
    "follow_up": "how long each unit is followed, in the time unit of the baseline",
}
_NEEDED = {
    "mean": ("sd",),
    "risk": ("baseline",),
    "rate": ("baseline", "follow_up"),
    "hazard": ("baseline", "follow_up"),
}


def size_faults(scenario: Draft, study: Study) -> list[str]:
    """Return each fault of the study's SE, size and design, with its remedy."""
    if study.se is not None and _SIZE_KEYS.isdisjoint(study.model_fields_set):
        return []
    faults = list(_source_faults(study))
    if faults or study.se is not None:
        return faults
    if study.measure:
        faults += _outcome_faults(study, ratio=scenario.scale == "ratio")
        faults += _cluster_faults(study)
    faults += _unit_faults(study)
    return faults or list(_smallness_faults(scenario, study))


def _given(study: Study, keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if getattr(study, key) is not None]


def _source_faults(study: Study) -> Iterator[str]:
    """A study gives exactly one of `se`, `unit_sd` and a design."""
    stated, design = _given(study, ("se", "unit_sd")), _given(study, DESIGN_KEYS)
    if len(stated) > 1:
        yield "it has both se and unit_sd. Keep se for a fixed size, or unit_sd to have it sized."
    elif stated and design:
        yield f"it has both {stated[0]} and a design ({', '.join(design)}). Keep one of the two."
    elif design and study.measure is None:
        yield f"measure is missing beside {design[0]}. Choose from: {', '.join(_NEEDED)}."
    elif not stated and not design:
        yield "se is missing. Give it, or describe the study by its measure, or give unit_sd."
    elif study.se is not None and _given(study, _UNIT_KEYS):
        yield "only a sized study has units. Replace se with unit_sd, or drop the unit keys."


def _outcome_faults(study: Study, *, ratio: bool) -> Iterator[str]:
    measure = str(study.measure)
    needed = ("sd", "baseline") if measure == "mean" and ratio else _NEEDED[measure]
    for key, meaning in _OUTCOME_KEYS.items():
        given = getattr(study, key) is not None
        if key in needed and not given:
            yield f"{key} is missing. For a {measure}, give {meaning.format(measure=measure)}."
        elif given and key not in (*needed, "baseline"):
            yield f"{key} does not go with a {measure}. Remove it, or correct the measure."
    if measure == "hazard" and not ratio:
        yield 'a hazard is compared as a ratio. Set scale = "ratio" above the first [heading].'
    if measure == "risk" and study.baseline and study.baseline >= 1:
        yield (
            f"baseline = {study.baseline:g} must be a risk below 1, not a percentage. "
            f"For {study.baseline:g}%, write {study.baseline / 100:g}."
        )


def _cluster_faults(study: Study) -> Iterator[str]:
    if not (given := _given(study, ("icc", "cluster_size", "cluster_cost"))):
        return
    if study.icc is None:
        yield f"icc is missing beside {given[0]}. Give the correlation within a cluster, as 0.05."
    if study.cluster_size is None:
        yield f"cluster_size is missing beside {given[0]}. Give a number, or a range as [5, 60]."
    elif len(cluster_sizes(study)) > MAX_CLUSTER_SIZES:
        yield f"cluster_size offers over {MAX_CLUSTER_SIZES:,} sizes, the limit. Narrow the range."


def _unit_faults(study: Study) -> Iterator[str]:
    least, most = study.unit_range
    if study.is_sized and study.most_copies > 1:
        yield "a sized study is a single copy. List each further one as a study of its own."
    if study.units is not None:
        if bounds := _given(study, ("min_units", "max_units")):
            yield f"it has both units and {bounds[0]}. Keep units for a fixed size, or drop it."
        elif study.units == 0:
            yield "units is 0. Give its size, or rule it out with max_count = 0."
        return
    if study.unit_cost is None and study.cluster_cost is None:
        yield "unit_cost is missing. Give the cost of each unit, or fix the size with units."
    elif not (study.unit_cost or study.cluster_cost) and most == math.inf:
        yield "its units are free and unlimited. Give a unit_cost or max_units."
    if least > most:
        yield f"min_units {least} is above max_units {most}. Fix one."


def _smallness_faults(scenario: Draft, study: Study) -> Iterator[str]:
    """A design must offer some size at which it can estimate its own SE."""
    if study.measure is None and study.units is None:
        return
    smallest_cluster = study.model_copy(update={"cluster_size": cluster_sizes(study)[0]})
    [sizing] = scenario.sizings(smallest_cluster if study.cluster_size else study)
    if not SMALLEST <= sizing.step_sd <= LARGEST:
        yield f"its design gives one unit an SE of {sizing.step_sd:.3g}. Check its numbers."
    elif sizing.min_steps > sizing.max_steps:
        key = "max_units" if study.units is None else "units"
        yield (
            "it has too few units, clusters or expected events to estimate its own SE. "
            f"Raise {key} to at least {sizing.units(sizing.min_steps):,}."
        )
