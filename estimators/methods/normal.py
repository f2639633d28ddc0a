"""The effect under a method that gives each family a normal answer."""

from collections.abc import Callable

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.bias.moments import present, ratio
from estimators.calibrated import Calibrated, FamilyFit, Status, pool_experiments
from estimators.calibrated.guards import Conflict
from estimators.design import Design, Kind
from estimators.distributions import normal_below, normal_quantile
from estimators.methods.published import FamilyAnswer, FamilyData, Sample


def combine_families(
    design: Design,
    data: Sample,
    answer: Callable[[FamilyData, str], FamilyAnswer],
    fit: str,
    level: float,
    guard_spread: bool,
) -> Calibrated:
    """Weigh the families' answers with the experiments."""
    y, se = _columns(data, np.flatnonzero(design.kind == Kind.EXPERIMENT))
    mean, variance, experiment_sd = pool_experiments(
        y, se**2, floor_sd=design.experiment_sd, guard=guard_spread
    )
    weight = 1.0 / variance
    weighted_sum, total, noise = weight * mean, weight.copy(), weight.copy()

    floors = np.square([model.mismatch_sd for model in design.families])
    shape = len(mean), len(floors)
    own, own_variance = np.zeros(shape), np.full(shape, np.inf)
    bias_mean, bias_sd = np.full((2, *shape), np.nan)
    status = np.full(shape, Status.NO_STUDY)
    for index in range(len(floors)):
        family = _family(design, data, index, mean, weight)
        given = answer(family, fit)
        used = given.weight > 0
        claimed = ratio(1.0, given.weight) if given.variance is None else given.variance
        counted = given.weight / (1.0 + floors[index] * given.weight)
        weighted_sum += counted * given.estimate
        total += counted
        noise += counted**2 * (claimed + floors[index])
        for column, values in zip(
            (own, own_variance, bias_mean, bias_sd),
            (given.estimate, claimed, given.bias_mean, given.bias_sd),
            strict=True,
        ):
            column[used, index] = values[used]
        lacking = present(family.studies.se) == 0, present(family.controls.se) == 0
        cases = [Status.USED, Status.NO_STUDY, Status.NO_CONTROL]
        status[:, index] = np.select([used, *lacking], cases, Status.TOO_FEW)

    informed = total > 0
    estimate = np.where(informed, ratio(weighted_sum, total), np.nan)
    se = np.where(informed, ratio(np.sqrt(noise), total), np.inf)
    reach = normal_quantile((1.0 + level) / 2) * se
    conflict_p = Conflict(own, own_variance, floors, (mean, variance)).p_values()
    figures: tuple[np.ndarray, ...] = (
        status,
        bias_mean,
        bias_sd,
        np.tile(np.sqrt(floors), (len(mean), 1)),
        np.where(status == Status.USED, own, np.nan),
        np.sqrt(own_variance),
        conflict_p,
    )
    return Calibrated(
        *(estimate, se, estimate - reach, estimate + reach),
        p_value=2.0 * normal_below(-np.abs(estimate) / se),
        conflict_p=np.fmin.reduce(conflict_p, axis=1, initial=np.nan),
        experiment_sd=experiment_sd,
        experiments_estimate=np.where(weight > 0, mean, np.nan),
        experiments_se=np.sqrt(variance),
        families=tuple(FamilyFit(*(f[:, index] for f in figures)) for index in range(len(floors))),
    )


def _family(design: Design, data: Sample, index: int, mean: Floats, weight: Floats) -> FamilyData:
    member = design.family == index
    studies = np.flatnonzero(member & (design.kind == Kind.OBSERVATIONAL))
    controls = np.flatnonzero(member & (design.kind == Kind.CALIBRATION))
    control_of = np.full(len(member) + 1, -1)
    control_of[design.partner[controls]] = controls
    own = control_of[studies]
    return FamilyData(
        design.families[index],
        _columns(data, studies),
        _columns(data, controls),
        _columns(data, own).only(own >= 0),
        mean,
        weight,
    )


def _columns(data: Sample, columns: Ints) -> Sample:
    return Sample(data.y[:, columns], data.se[:, columns])
