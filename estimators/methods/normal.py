"""The effect under a method that gives each family a normal answer."""

from collections.abc import Callable

import numpy as np

from estimators.arrays import Floats, Ints
from estimators.bias.moments import present, ratio
from estimators.calibrated import Calibrated, Experiments, Status
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.data import StudyRows
from estimators.calibrated.effect import EffectPosterior
from estimators.calibrated.experiments import experiments_source
from estimators.calibrated.product import Product
from estimators.calibrated.questions.benchmarks import benchmarks_as_controls
from estimators.calibrated.result import FamilyFindings, Inference
from estimators.design import Design, Kind
from estimators.methods.published import FamilyAnswer, FamilyData, StudySample


def single_copies(design: Design, rows: StudyRows) -> tuple[Design, StudySample]:
    """Return a row for each data set and a column for each copy, with benchmarks as controls."""
    design, rows = benchmarks_as_controls(design, rows)
    y, variance, count = (part[:, 0] for part in rows.one_by_one())
    data = StudySample(y, np.sqrt(variance)).only(count > 0)
    if (design.count > 1).any():
        copies = np.repeat(np.arange(len(design.kind)), np.maximum(design.count, 1).astype(int))
        design, data = design.take(copies), _columns(data, copies)
    return design, data


def combine_families(
    design: Design,
    data: StudySample,
    experiments: Experiments,
    level: float,
    threshold: Floats,
    answer: Callable[[FamilyData, str], FamilyAnswer],
    fit: str,
) -> Calibrated:
    """Weigh the families' answers with the experiments, as independent normal estimates."""
    weight = 1.0 / experiments.variance
    weighted_sum, total, noise = weight * experiments.estimate, weight.copy(), weight.copy()
    floors = np.tile([model.mismatch_sd**2 for model in design.families], (len(weight), 1))
    biases = FamilyFindings.unknown(*floors.shape)
    evidence = []
    for index, floor in enumerate(floors[0]):
        family = _family(design, data, index, experiments.estimate, weight)
        given = answer(family, fit)
        used = given.weight > 0
        claimed = ratio(1.0, given.weight) if given.variance is None else given.variance
        counted = given.weight / (1.0 + floor * given.weight)
        weighted_sum += counted * given.estimate
        total += counted
        noise += counted**2 * (claimed + floor)

        evidence.append(FamilyLikelihood.normal(given.estimate, np.where(used, claimed, np.inf)))
        biases.weight[:, index] = counted
        biases.mean[used, index] = given.bias_mean[used]
        biases.sd[used, index] = given.bias_sd[used]
        biases.status[:, index] = np.select(
            [used, present(family.studies.se) == 0, present(family.controls.se) == 0],
            [Status.USED, Status.NO_STUDY, Status.NO_CONTROL],
            Status.TOO_FEW,
        )

    biases = biases._replace(weight=ratio(biases.weight, total[:, None]))
    variance = np.where(total > 0, ratio(ratio(noise, total), total), np.inf)
    # Satterthwaite's degrees of freedom: only the experiments' part of the variance is estimated.
    dof = experiments.dof / np.maximum(ratio(weight, noise), 1e-9) ** 2
    effect = Product([experiments_source(ratio(weighted_sum, total), variance, dof)])
    tested = EffectPosterior.of_independent(evidence, floors, experiments)
    return Inference(tested, level, effect).result(biases, threshold)


def _family(
    design: Design, data: StudySample, index: int, mean: Floats, weight: Floats
) -> FamilyData:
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


def _columns(data: StudySample, columns: Ints) -> StudySample:
    return StudySample(data.y[:, columns], data.se[:, columns])
