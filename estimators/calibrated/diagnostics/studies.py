"""What each study does in one estimate: its weight, its bias and its influence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated.data import data_blocks
from estimators.calibrated.family.controls import held_out_p_values
from estimators.calibrated.fit import calibrate, leave_one_out
from estimators.calibrated.guards import Guards
from estimators.calibrated.questions.benchmarks import benchmarks_as_controls
from estimators.calibrated.result import Calibrated, FamilyFit
from estimators.design import OWN_QUESTION, Design, Kind

# Refits are made for the most influential studies first, up to this much work in all of them.
# A study is one unit of work. A family, or a study that shares its question within one, is more.
REFIT_BUDGET = 1_000_000
FAMILY_WORK, REPEAT_WORK = 150, 10
MAX_REFITS = 1_000
# A spread that cannot be learnt is taken to be this many times the largest SE.
LARGE_SPREAD = 1e4


class StudyFigures(NamedTuple):
    """One element a study. NaN where a figure does not apply, or lies beyond the refits.

    Attributes
    ----------
    weight
        Its share of the precision, at the fitted spreads. A benchmark's is on its study's row.
    bias
        Its bias, shrunk towards its family's mean.
    without
        The estimate of the effect when it is left out.
    calibrated, lower, upper
        The effect from this observational study and its family's controls alone.
    p_value
        Of that effect; for a control, when it is calibrated by the other controls.
    """

    weight: Floats
    bias: Floats
    without: Floats
    calibrated: Floats
    lower: Floats
    upper: Floats
    p_value: Floats


def study_figures(
    design: Design, y: Floats, fit: Calibrated, level: float, guards: Guards
) -> StudyFigures:
    """Diagnose each study, given the default method's `fit` of this one data set."""
    figures = StudyFigures(*np.full((len(StudyFigures._fields), len(y)), np.nan))
    figures.weight[:] = 0.0
    rows, fitted, values = _at_fit(design, y, fit)
    weight = figures.weight[rows] = _weights(fitted, fit)
    figures.bias[rows], residual = _biases(fitted, values, fit)

    influence = np.sqrt(weight) * np.abs(residual)
    refits = _affordable_refits(fitted)
    # A lone study lies on the estimate, so it has no residual and yet all the weight.
    refitted = rows[np.union1d(np.lexsort((-weight, -influence))[:refits], np.argmax(weight))]
    figures.without[refitted] = leave_one_out(
        design, y, refitted, level=level, guard_conflict=guards.conflict, guard_spread=guards.spread
    ).estimate

    heaviest = np.argsort(-weight, kind="stable")
    heaviest = heaviest[fitted.kind[heaviest] == Kind.OBSERVATIONAL]
    for index, family in enumerate(fit.families):
        controls = np.flatnonzero((fitted.family == index) & (fitted.kind == Kind.CALIBRATION))
        figures.p_value[rows[controls]] = _held_out_within(fitted, values, controls)
        studies = heaviest[fitted.family[heaviest] == index][:refits]
        alone: Calibrated | FamilyFit = family
        if not studies.size:
            continue
        if np.count_nonzero(fitted.family[heaviest] == index) > 1 or family.mismatch_sd > 0:
            given = fitted.replace(families=design.families)
            alone = _each_alone(given, values, studies, controls, fit, level)
        figures.calibrated[rows[studies]] = alone.estimate
        figures.lower[rows[studies]], figures.upper[rows[studies]] = alone.lower, alone.upper
        figures.p_value[rows[studies]] = alone.p_value
    return figures


def _at_fit(design: Design, y: Floats, fit: Calibrated) -> tuple[Ints, Design, Floats]:
    """The rows that bear on the effect, their design at the fitted spreads, and their results.

    Benchmarks have become controls.
    """
    [block] = data_blocks(y, design.se, design.count)[1]
    controls, block = benchmarks_as_controls(design, block)
    rows = np.flatnonzero((design.question <= 0) | (design.kind != Kind.EXPERIMENT))
    present = np.flatnonzero(block.count[0, 0])
    se = np.sqrt(block.variance[0, 0])
    large = LARGE_SPREAD * se[present].max()
    families = tuple(
        replace(
            model,
            bias_sd=large if np.isnan(family.bias_sd) else float(family.bias_sd),
            mismatch_sd=float(family.mismatch_sd),
        )
        for model, family in zip(design.families, fit.families, strict=True)
    )
    fitted = controls.replace(
        se=se,
        families=families,
        experiment_sd=float(fit.experiment_sd),
        bias_correlation=float(fit.bias_correlation),
    )
    return rows[present], fitted.take(present), block.y[0, 0, present]


def _cells(design: Design) -> Ints:
    """Number each question within each family. Experiments and lone controls are each alone."""
    alone = (design.question < 0) | (design.kind == Kind.EXPERIMENT)
    question = np.unique(design.question, return_inverse=True)[1]
    cell = np.where(
        alone, -1 - np.arange(len(alone)), question * len(design.families) + design.family
    )
    return np.unique(cell, return_inverse=True)[1]


def _affordable_refits(design: Design) -> int:
    cell = _cells(design)
    repeats = len(cell) - cell.max() - 1
    work = len(cell) + FAMILY_WORK * len(design.families) + REPEAT_WORK * repeats
    return int(np.clip(REFIT_BUDGET // work, 1, MAX_REFITS))


def _weights(design: Design, fit: Calibrated) -> Floats:
    """Each source's share of the answer, divided among its studies by the kernel's tangent."""
    # A control question counts once in its family, however many rows it has.
    cell = _cells(design)
    labelled = design.question > 0
    design = design.replace(
        count=design.count / np.where(labelled, np.bincount(cell, design.count)[cell], 1.0),
        question=np.where(labelled, OWN_QUESTION, design.question),
    )
    # Each family is taken alone, so all that its studies share is its own.
    spreads = kernel.Kernel.of(design)
    none = np.zeros(spreads.bias.shape)
    alone = kernel.Kernel(none, none, spreads.own_bias + spreads.bias**2, none)
    source = design.family % len(none)
    added = kernel.study_sums(design) * design.count
    sums = kernel.group_sums(added, source, len(none))
    sums[kernel.CONTROL, :-1] += [model.prior_weight for model in design.families]
    slopes, shared = alone.slopes_at(sums, none + 1.0, none)
    share = np.maximum((slopes[:, source] * added).sum(axis=0), 0.0)
    _divide_within_pairs(design, share, np.sqrt(slopes[kernel.PAIRED, source]))

    # The bias that a family's studies of the effect share is charged to them.
    studies = share * (design.kind == Kind.OBSERVATIONAL)
    share += studies * ratio(shared, np.bincount(source, studies, len(none)))[source]
    weights = [float(family.weight) for family in fit.families]
    weights.append(max(1.0 - sum(weights), 0.0))
    return share * ratio(weights, np.bincount(source, share, len(none)))[source]


def _divide_within_pairs(design: Design, share: Floats, balance: Floats) -> None:
    """Divide each pair's share as its two members' coefficients in the estimate stand.

    The kernel credits a pair's difference to the control alone, which suits a planner who adds
    the control last, but would show a study of the effect as having no weight.
    """
    controls = np.flatnonzero(design.partner >= 0)
    studies, variance = design.partner[controls], design.se**2
    spread, balance = kernel.own_variances(design)[controls], balance[controls]
    slope, row_weight = kernel.paired_row(variance[controls], variance[studies], spread)
    of_control = row_weight * (slope + balance * (1.0 - slope))
    of_study = kernel.weight(variance[studies], spread) * (1.0 - balance) + slope * of_control
    both = ratio(share[controls] + share[studies], of_control + of_study)
    share[controls], share[studies] = both * of_control, both * of_study


def _biases(design: Design, y: Floats, fit: Calibrated) -> tuple[Floats, Floats]:
    """Each study's mean bias given its family at the fitted values, and its scaled residual."""
    # Experiments have family -1, and so read the last entry.
    mean, own, own_se, mismatch_sd = (
        np.array([*(getattr(family, name) for family in fit.families), 0.0])[design.family]
        for name in ("bias_mean", "estimate", "se", "mismatch_sd")
    )
    trust = ratio(mismatch_sd**2, mismatch_sd**2 + own_se**2)
    missed = np.nan_to_num(trust * (own - fit.estimate))
    expected = np.nan_to_num(mean) + missed * (design.kind == Kind.OBSERVATIONAL)
    residual = y - expected - fit.estimate * (design.kind != Kind.CALIBRATION)

    # A study and its own control are two measurements of one bias.
    owner = np.where(design.partner >= 0, design.partner, np.arange(len(y)))
    precision = np.bincount(owner, design.se**-2.0, len(y))
    pull = np.bincount(owner, residual / design.se**2, len(y))
    # Shrink first to what the studies of a question share, and then to what is each one's own.
    whole = np.square([model.bias_sd for model in design.families] + [design.experiment_sd])
    spread = kernel.own_variances(design)
    common = np.maximum(whole[design.family] - spread, 0.0)
    kept, cell = 1.0 / (1.0 + spread * precision), _cells(design)
    cell_pull, cell_weight = (np.bincount(cell, kept * part)[cell] for part in (pull, precision))
    shared = common * cell_pull / (1.0 + common * cell_weight)
    bias = expected + shared + (spread * kept * (pull - precision * shared))[owner]
    scaled = residual / np.sqrt(design.se**2 + whole[design.family])
    return np.where(design.kind == Kind.EXPERIMENT, np.nan, bias), scaled


def _held_out_within(design: Design, y: Floats, controls: Ints) -> Floats:
    """The p-value of each of a family's controls, calibrated by one row of each other question."""
    p_values = np.full(len(controls), np.nan)
    # Paired controls share the effect's question only if biases are correlated.
    question = design.question[controls]
    alone = (question < 0) | (design.correlation == 0)
    label = np.where(alone, -1 - np.arange(len(controls)), question)
    order = np.argsort(label, kind="stable")
    _, first, sizes = np.unique(label[order], return_index=True, return_counts=True)
    if len(first) > 2:
        turns = np.arange(min(int(sizes.max()), max(REFIT_BUDGET // len(first), 1)))[:, None]
        chosen = order[first + turns % sizes]
        found = held_out_p_values(y[controls[chosen]], design.se[controls[chosen]])
        p_values[chosen[turns < sizes]] = found[turns < sizes]
    return p_values


def _each_alone(
    design: Design, y: Floats, studies: Ints, controls: Ints, fit: Calibrated, level: float
) -> Calibrated:
    """Each of these studies by itself, with the controls of their family."""
    own = design.partner[controls] == studies[:, None]
    # Columns: the study, its own control if it has one, an absent study that stands for the
    # partners of the other paired controls, and the controls.
    slots = design.take(np.concatenate([studies[[0, 0, 0]], controls]))
    slots.kind[1] = Kind.CALIBRATION
    slots = slots.replace(
        family=np.zeros(len(slots.kind), int),
        families=(design.families[design.family[studies[0]]],),
        partner=np.concatenate([[-1, 0, -1], np.where(design.partner[controls] >= 0, 2, -1)]),
        question=np.concatenate([[0, 0, 0], design.question[controls]]),
        count=np.concatenate([[1.0, 1.0, 0.0], design.count[controls]]),
        bias_correlation=float(fit.bias_correlation),
        correlation_use="fixed",
    )
    noise = design.se[controls]
    own_se = np.where(own, noise, np.inf).min(axis=1, initial=np.inf)
    se = np.column_stack([design.se[studies], own_se, own_se, np.where(own, np.inf, noise)])
    own_y = own @ y[controls]
    estimates = np.column_stack([y[studies], own_y, own_y, np.broadcast_to(y[controls], own.shape)])
    return calibrate(slots, estimates, se=se, level=level)
