"""One family's posterior on expected data, for many plans at once.

Expected data have every squared residual at its expectation under the assumed variances v₀. With
D(v) the log determinant of the restricted likelihood, the expected deviance at other variances v
is a constant plus D(v) + (v₀ − v)·∇D(v). D needs only sums over the studies, so a batch of plans
takes a matrix product.
"""

from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.calibrated.census import Census, Status
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.data import student_ratio
from estimators.calibrated.product import SILENT, Source
from estimators.calibrated.quadrature import blocks, normalised
from estimators.constants import CORRELATION_PRIOR
from estimators.design import BiasModel, Design, Kind
from estimators.forecast.controls import ControlQuestions
from estimators.forecast.grid import VarianceGrid

# A sum of weights below this is taken to be empty.
EMPTY = 1e-120
PRIOR_MEAN = CORRELATION_PRIOR[0] / sum(CORRELATION_PRIOR)


class Expected(NamedTuple):
    """A family in each plan.

    Attributes
    ----------
    variance
        Of its estimate at the assumed spreads, before any mismatch; `SILENT` if it is not used.
    correlation, repeats
        The posterior mean of ρ, and how many studies of the effect that rests on.
    """

    likelihood: FamilyLikelihood
    variance: Floats
    correlation: Floats
    repeats: Floats


def expected_family(
    design: Design, index: int, rows: Ints, counts: Floats, controls: ControlQuestions
) -> Expected | None:
    """Return a family's expected posterior; None if no plan can use it.

    `rows` are its observational studies of the effect and their paired controls, and `counts`
    has a column for each.
    """
    model = design.families[index]
    paired = design.kind[rows] == Kind.CALIBRATION
    census = Census(counts @ ~paired, controls.counts.sum(axis=1), counts @ paired)
    within = float(design.family_correlations[index])
    if within == 1 and not design.learns_correlation:
        census = census.by_question(census.unpaired_controls)
    status = census.status(model)
    if not (used := status <= Status.PAIRS_ONLY).any():
        return None

    noise = np.concatenate([design.se[rows] ** 2, controls.noise])
    copies = np.hstack([counts, controls.counts])
    learns = design.learns_correlation and bool((census.studies > 1).any())
    grid = VarianceGrid.of(model, noise, within, learns=learns)
    deviance, *figures = _at_nodes(design, rows, counts, controls, model, grid)

    # The Jeffreys prior of γ². With too few studies to learn it, γ is taken to be large.
    squared = np.maximum(copies @ kernel.weight(noise[:, None], grid.values) ** 2, 1e-300)
    large = np.where(grid.values == grid.values[-1], 0.0, -np.inf)
    is_learnt = status == Status.USED
    log_prior = np.where(is_learnt[:, None], np.log(squared) / 2 + grid.log_steps, large)
    joint = grid.posterior(log_prior[:, None] - deviance / 2)
    weight = joint.sum(axis=1)
    variance, exposure, insight = (_mean_over_own(joint, figure) for figure in figures)
    variance = np.where(used[:, None] & (weight > 0), variance, SILENT)

    correlation = np.full(
        len(counts), PRIOR_MEAN if design.learns_correlation else design.correlation
    )
    if learns and model.bias_correlation is None:
        learnt = (joint * grid.correlations()).sum(axis=(1, 2))
        correlation = np.where(census.studies > 1, learnt, correlation)
    shared = correlation[:, None] * grid.values
    # The pairs cut the variance of the shared bias to this share.
    left = np.maximum(1.0 - shared * insight, 1e-12)
    linked, overlap = _linked_variance(controls, model)
    log_weight = np.log(weight, out=np.full(weight.shape, -np.inf), where=weight > 0)
    likelihood = FamilyLikelihood(
        source=Source(normalised(log_weight), np.zeros(weight.shape), variance),
        shared_sd=np.sqrt(shared / left) * exposure * used[:, None],
        bias_variance=np.broadcast_to(grid.values, weight.shape),
        insight=(1.0 / np.vecdot(weight, left) - 1.0) * used * (census.pairs > 0),
        linked_variance=linked * np.vecdot(weight, exposure) ** 2 * used,
        overlap=overlap,
        noise_variance=np.sqrt(np.maximum(copies.sum(axis=1), 1e-300) / squared[:, 0]),
    )
    nominal = np.where(is_learnt, variance[:, grid.assumed], variance[:, -1])
    return Expected(likelihood, nominal, correlation, census.studies * used)


def _mean_over_own(joint: Floats, figure: Floats) -> Floats:
    """Return a figure's posterior mean over the own variance, at each γ²: (plans, spreads)."""
    if joint.shape[1] == 1 or not figure.ndim:
        return np.broadcast_to(figure, joint.shape)[:, 0]
    return (joint * figure).sum(axis=1) / np.maximum(joint.sum(axis=1), 1e-300)


def _at_nodes(
    design: Design,
    rows: Ints,
    counts: Floats,
    controls: ControlQuestions,
    model: BiasModel,
    grid: VarianceGrid,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the expected deviance, the estimate's variance and exposure, and the insight."""
    owns, spreads = grid.owns, grid.spreads
    observed, paired, direct, study_logs = _study_sums(design, rows, counts, owns.points)
    control, control_logs = _control_sums(controls, spreads.points)
    control = np.maximum(control + model.prior_weight, EMPTY)
    weight = np.maximum(observed + direct, EMPTY)
    mean_known = np.isinf(model.prior_weight)
    deviance = owns.expected(np.log(weight) - study_logs)
    deviance = deviance + spreads.expected((0.0 if mean_known else np.log(control)) - control_logs)

    # The variance of the question's common bias, before the pairs are heard.
    doubt = 1.0 / control[:, 0] + np.maximum(spreads.points[0] - owns.points[0], 0.0)
    if not (design.partner[rows] >= 0).any():
        return deviance, 1.0 / weight[:, 0] + doubt, np.array(1.0), np.array(0.0)
    slope = np.maximum(observed, 0.0) / weight
    paired += slope * direct
    own_nudge, spread_nudge = (np.diff(nodes.points, axis=0)[0] for nodes in (owns, spreads))
    left = 1.0 / (1.0 + paired[:, 0] * doubt)
    # The pairs add −log(left) to the determinant. These are its changes over each nudge.
    by_own = (paired[:, 1] - paired[:, 0]) * doubt - paired[:, 0] * own_nudge
    by_spread = paired[:, 0] * (1.0 / control[:, 1] - 1.0 / control[:, 0] + spread_nudge)
    deviance += left * (owns.lever * by_own + spreads.lever * by_spread) - np.log(left)
    variance = 1.0 / weight[:, 0] + slope[:, 0] ** 2 * doubt * left
    return deviance, variance, slope[:, 0] * left, paired[:, 0] * left


def _study_sums(design: Design, rows: Ints, counts: Floats, own: Floats) -> Floats:
    """Return the kernel's observed, paired and direct sums, and Σ log w, at these own variances."""
    sums = np.zeros((4, len(counts), own.size))
    for part in blocks(len(rows), own.size):
        studies, partner = rows[part], design.partner[rows[part]]
        variance = _counted_variances(design, studies)
        terms = np.zeros((4, len(studies), own.size))
        terms[0] = weight = kernel.weight(variance, own.ravel())
        if (paired := partner >= 0).any():
            partner_variance = _counted_variances(design, partner[paired])
            slope, weight[paired] = kernel.paired_row(
                variance[paired], partner_variance, own.ravel()
            )
            terms[:3, paired] = kernel.paired_information(slope, weight[paired])
        terms[3] = np.log(weight)
        sums += counts[:, part] @ terms
    return sums.reshape(4, len(counts), *own.shape)


def _counted_variances(design: Design, rows: Ints) -> Floats:
    """Return the noise that the estimator allows these studies, whose SEs may be estimates."""
    se, dof = design.se[rows, None], design.dof[rows, None]
    return (se * student_ratio(dof) if np.isfinite(dof).any() else se) ** 2


def _control_sums(controls: ControlQuestions, spread: Floats) -> Floats:
    """Return Σ w and Σ log w at these values of γ²."""
    sums = np.zeros((2, len(controls.counts), spread.size))
    for part in blocks(len(controls.noise), spread.size):
        bias_variance = controls.loading[part, None] * spread.ravel()
        weight = kernel.weight(controls.noise[part, None], bias_variance)
        sums += controls.counts[:, part] @ np.array([weight, np.log(weight)])
    return sums.reshape(2, len(controls.counts), *spread.shape)


def _linked_variance(controls: ControlQuestions, model: BiasModel) -> tuple[Floats, Floats]:
    """Return the variance of the estimated mean bias that other families share, and its share."""
    weight = kernel.weight(controls.noise, controls.loading * model.bias_sd**2)
    total = np.maximum(controls.counts @ weight + model.prior_weight, EMPTY)
    overlap = controls.counts @ (weight**2 * controls.linked) / total
    return overlap / total, overlap
