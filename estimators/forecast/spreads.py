"""One family's posterior on expected data, for many plans at once.

Expected data have every squared residual at its expectation under the assumed variances v₀. With
D(v) the log determinant of the restricted likelihood, the expected deviance at other variances v
is a constant plus D(v) + (v₀ − v)·∇D(v). D needs only sums over the studies, so a batch of plans
takes a matrix product.

There are two variances: γ², and the part (1 − ρ)·γ² that is one study's own. Figures at nodes have
the axes (plans, own variances, spreads). If ρ is not learnt, each γ² has one own variance.
"""

from functools import cache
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

# The nodes of γ² run from this share of the least variance to this multiple of the greatest.
LOWEST, HIGHEST = 1e-4, 1e9
# A derivative is a difference over this share of the least variance that it bears on.
NUDGE = 1e-5
# A sum of weights below this is taken to be empty.
EMPTY = 1e-120


class Expected(NamedTuple):
    """A family in each plan.

    Attributes
    ----------
    variance
        Of its estimate at the assumed spreads, before any mismatch; `SILENT` if it is not used.
    correlation, repeats
        The posterior mean of ρ, and how many studies of the effect that rests on.
    """

    evidence: FamilyLikelihood
    variance: Floats
    correlation: Floats
    repeats: Floats


class _Nodes(NamedTuple):
    """Values of a variance, each also nudged upwards: `points` has the shape (2, ...)."""

    points: Floats
    # The distance to the assumed value, in nudges.
    lever: Floats

    @classmethod
    def of(cls, values: Floats, assumed: float, least_noise: float) -> "_Nodes":
        nudge = NUDGE * (values + least_noise)
        return cls(np.array([values, values + nudge]), (assumed - values) / nudge)

    def expected(self, determinant: Floats) -> Floats:
        """Turn a log determinant at `points`, of shape (plans, 2, ...), into the deviance."""
        return determinant[:, 0] + self.lever * (determinant[:, 1] - determinant[:, 0])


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

    variances = np.concatenate([design.se[rows] ** 2, controls.noise])
    values, log_steps, assumed = _spread_nodes(variances, model)
    spreads = _Nodes.of(values[None], model.bias_sd**2, variances.min())
    assumed_own = (1.0 - within) * model.bias_sd**2
    own, prior = (1.0 - within) * values[None], np.ones((1, 1))
    learns = design.learns_correlation and bool((census.studies > 1).any())
    if learns:
        own = _quadrature(variances.min() / 10, assumed_own, values[-1])[0][:, None]
        prior = _own_prior(own[:, 0], values, model.bias_correlation or 0.0)
    owns = _Nodes.of(own, assumed_own, variances.min())

    nodes = _at_nodes(design, rows, counts, controls, model, owns, spreads)
    deviance, variance, exposure, insight = nodes
    squared = counts @ kernel.weight(design.se[rows, None] ** 2, values) ** 2
    squared += controls.counts @ kernel.weight(controls.noise[:, None], values) ** 2
    # The Jeffreys prior of γ². With too few studies to learn it, γ is taken to be large.
    log_prior = np.log(np.maximum(squared, 1e-300)) / 2 + log_steps
    large = np.where(values == values[-1], 0.0, -np.inf)
    log_prior = np.where((status == Status.USED)[:, None], log_prior, large)
    log_joint = log_prior[:, None] - deviance / 2 + np.where(prior > 0, 0.0, -np.inf)
    joint = prior * np.exp(log_joint - log_joint.max(axis=(1, 2), keepdims=True))
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    weight = joint.sum(axis=1)

    def mean(figure: Floats | float) -> Floats:
        """The mean over the own variance, at each γ²."""
        if not learns or np.ndim(figure) == 0:
            return (figure + np.zeros(joint.shape))[:, 0]
        return (joint * figure).sum(axis=1) / np.maximum(weight, 1e-300)

    correlation = np.full(
        len(counts), _prior_mean() if design.learns_correlation else design.correlation
    )
    if learns and model.bias_correlation is None:
        learnt = (joint * np.maximum(1.0 - own / np.maximum(values, own[0]), 0.0)).sum(axis=(1, 2))
        correlation = np.where(census.studies > 1, learnt, correlation)
    shared = correlation[:, None] * values
    # The pairs' view of the shared bias, whose variance they cut to this share.
    left = np.maximum(1.0 - shared * mean(insight), 1e-12)
    exposure = mean(exposure)
    variance = np.where(used[:, None] & (weight > 0), mean(variance), SILENT)
    log_weight = np.log(weight, out=np.full(weight.shape, -np.inf), where=weight > 0)
    linked, overlap = _linked_variance(controls, model)
    size = np.maximum(counts.sum(axis=1) + controls.counts.sum(axis=1), 1e-300)
    evidence = FamilyLikelihood(
        source=Source(normalised(log_weight), np.zeros(weight.shape), variance),
        shared_sd=np.sqrt(shared / left) * exposure * used[:, None],
        bias_variance=np.broadcast_to(values, weight.shape),
        insight=(1.0 / np.vecdot(weight, left) - 1.0) * used * (census.pairs > 0),
        linked_variance=linked * np.vecdot(weight, exposure) ** 2 * used,
        overlap=overlap,
        noise_variance=np.sqrt(size / np.maximum(squared[:, 0], 1e-300)),
    )
    nominal = np.where(status == Status.USED, variance[:, assumed], variance[:, -1])
    return Expected(evidence, nominal, correlation, census.studies * used)


def _at_nodes(
    design: Design,
    rows: Ints,
    counts: Floats,
    controls: ControlQuestions,
    model: BiasModel,
    owns: _Nodes,
    spreads: _Nodes,
) -> tuple[Floats, Floats, Floats | float, Floats | float]:
    """Return the expected deviance, the estimate's variance and exposure, and the insight."""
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
        return deviance, 1.0 / weight[:, 0] + doubt, 1.0, 0.0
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


def _spread_nodes(variances: Floats, model: BiasModel) -> tuple[Floats, Floats, int]:
    """Return values of γ², the logs of their quadrature weights, and which is the assumed one."""
    assumed = model.bias_sd**2
    if model.bias_sd_known:
        return np.array([assumed]), np.zeros(1), 0
    doubt = model.bias_mean_se**2 if model.prior_weight > 0 else 0.0
    return _quadrature(variances.min(), assumed, HIGHEST * max(variances.max(), assumed, doubt))


def _quadrature(least_noise: float, assumed: float, highest: float) -> tuple[Floats, Floats, int]:
    """Return nodes that are closest around the assumed variance, as `_spread_nodes` does.

    A posterior too narrow for them collapses there, as it should.
    """
    lowest = LOWEST * least_noise
    centre = max(assumed, lowest)
    step, squeeze, span = 0.8, 0.87, 4.0
    ratios = centre / lowest, max(highest / centre, 1.0)
    below, above = np.ceil(np.log(ratios) / step + squeeze * span)
    index = np.arange(-below, above + 1)
    bend = np.tanh(index / span)
    nodes = centre * np.exp(step * (index - squeeze * span * bend))
    return nodes, np.log(nodes * (1.0 - squeeze * (1.0 - bend**2))), int(below)


def _own_prior(own: Floats, spreads: Floats, least_correlation: float) -> Floats:
    """Return the prior probability of each own variance's cell, given γ²: shape (own, spreads)."""
    spreads = np.maximum(spreads, own[0])
    edges = np.sqrt(own[:-1] * own[1:])[:, None] / spreads
    below = np.interp(np.sqrt(edges), *_unshared_distribution())
    # The last node that the correlation allows takes all that lies above it.
    below[own[1:, None] > (1.0 - least_correlation) * spreads] = 1.0
    return np.diff(below, axis=0, prepend=0.0, append=1.0)


@cache
def _unshared_distribution() -> tuple[Floats, Floats]:
    """Return values of √(1 − ρ), and the prior's distribution function at them."""
    a, b = CORRELATION_PRIOR
    roots = np.linspace(0.0, 1.0, 257)
    middles = (roots[1:] + roots[:-1]) / 2
    below = np.cumsum((1.0 - middles**2) ** (a - 1) * middles ** (2 * b - 1))
    return roots, np.append(0.0, below / below[-1])


def _prior_mean() -> float:
    return CORRELATION_PRIOR[0] / sum(CORRELATION_PRIOR)
