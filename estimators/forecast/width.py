"""The width of the default estimator's interval on expected data.

Expected data have every squared residual at its expectation under the assumed spread γ₀. With
D(γ²) the log determinant of the restricted likelihood, the expected residual sum at another
spread γ is a constant plus (γ₀² − γ²)·D′(γ²), pairs and priors included. D needs only sums over
the studies, so a batch of plans takes one matrix product.
"""

import numpy as np
from numpy.typing import ArrayLike

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.calibrated.census import Census, Status
from estimators.calibrated.family import log_determinant, log_posterior
from estimators.calibrated.guards import for_estimated_weights
from estimators.calibrated.product import SILENT, Product, Source
from estimators.calibrated.quadrature import blocks, normalised
from estimators.calibrated.spread import DEPTH
from estimators.design import BiasModel, Design, Kind

BLOCK_PLANS = 1024
# The nodes of γ² run from this share of the least variance to this multiple of the greatest.
LOWEST, HIGHEST = 1e-4, 1e9


def expected_widths(design: Design, counts: ArrayLike) -> Floats:
    """The widths of the 95% intervals of many plans over one pool of studies.

    Parameters
    ----------
    design
        The pool; its own `count` plays no part.
    counts
        Shape (plans, studies). A plan that has a paired control must have its study too.

    Returns
    -------
    One width a plan, which is infinite if the plan gives no answer.
    """
    counts = np.asarray(counts, dtype=float)
    widths = np.empty(len(counts))
    for plans in blocks(len(counts), 1, BLOCK_PLANS):
        widths[plans] = _widths(design, counts[plans])
    return widths


def census(design: Design, members: Ints, counts: Floats) -> Census:
    """The census of the family with these members, for plans that have `counts` of them."""
    studies = design.kind[members] == Kind.OBSERVATIONAL
    paired = design.partner[members] >= 0
    return Census(counts @ studies, counts @ (~studies & ~paired), counts @ paired)


def _widths(design: Design, counts: Floats) -> Floats:
    weights = kernel.weight(design.se**2, design.experiment_sd**2)
    precision = counts @ (weights * (design.kind == Kind.EXPERIMENT))
    experiments = Source.normal(np.zeros(len(counts)), 1.0 / np.maximum(precision, 1.0 / SILENT))
    funded = counts.any(axis=0)
    families = []
    for index, model in enumerate(design.families):
        members = np.flatnonzero((design.family == index) & funded)
        held = counts[:, members]
        status = census(design, members, held).status(model)
        if not (used := status <= Status.PAIRS_ONLY).any():
            continue
        # The nodes depend on the pool alone, so a plan's width is the same in any batch.
        nodes, log_steps, assumed = _nodes(design.se[design.family == index] ** 2, model)
        log_weight, own = _expected_posterior(design, members, held, model, nodes)
        large_spread = np.where(nodes == nodes[-1], 0.0, -np.inf)
        learnt = (status == Status.USED)[:, None]
        log_weight = np.where(learnt, log_weight + log_steps, large_spread)
        variance = 1.0 / np.where(used[:, None], own, 1.0 / SILENT) + model.mismatch_sd**2
        families.append((log_weight, variance, variance[:, assumed]))
        precision = precision + used / variance[:, assumed]

    sources = []
    for log_weight, variance, nominal in families:
        # One more squared residual lies between the family's own answer and the joint one.
        residual = np.maximum(nominal - 1.0 / np.maximum(precision, 1.0 / SILENT), 0.0)
        log_weight = normalised(log_weight - residual[:, None] / variance / 2)
        kept = (log_weight > -DEPTH).any(axis=0)
        variance = variance[:, kept]
        sources.append(Source(log_weight[:, kept], np.zeros(variance.shape), variance))
    # Real data share the precision less evenly among families, and get about half the correction.
    upper = Product([*for_estimated_weights(sources, 0.5), experiments]).quantiles([0.975])[:, 0]
    return np.where(precision > 0, 2.0 * upper, np.inf)


def _nodes(variances: Floats, model: BiasModel) -> tuple[Floats, Floats, int]:
    """Values of γ², the logs of their quadrature weights, and which of them is γ₀².

    They are closest around γ₀². A posterior too narrow for them collapses there, as it should.
    """
    assumed = model.bias_sd**2
    if model.bias_sd_known:
        return np.array([assumed]), np.zeros(1), 0
    lowest = LOWEST * variances.min()
    centre = max(assumed, lowest)
    doubt = model.bias_mean_se**2 if model.prior_weight > 0 else 0.0
    highest = HIGHEST * max(variances.max(), centre, doubt)
    step, squeeze, span = 0.8, 0.87, 4.0
    below, above = np.ceil(np.log([centre / lowest, highest / centre]) / step + squeeze * span)
    index = np.arange(-below, above + 1)
    bend = np.tanh(index / span)
    nodes = centre * np.exp(step * (index - squeeze * span * bend))
    return nodes, np.log(nodes * (1.0 - squeeze * (1.0 - bend**2))), int(below)


def _expected_posterior(
    design: Design, members: Ints, counts: Floats, model: BiasModel, nodes: Floats
) -> tuple[Floats, Floats]:
    """For each plan and node, the log density of γ² and the family's precision."""
    # D′ is a difference over a step that is small beside any se² + γ².
    nudge = 1e-5 * (nodes + design.se[members].min() ** 2)
    points = np.concatenate([nodes, nodes + nudge])
    sums = np.zeros((5, len(counts), len(points)))
    for part in blocks(len(members), len(points)):
        sums += counts[:, part] @ _terms(design, members[part], points)
    observed, control, direct, log_weights, squared = sums
    information = kernel.Information(observed, control + model.prior_weight, direct)
    determinant, nudged = np.hsplit(log_determinant(information, log_weights), 2)
    residual = (model.bias_sd**2 - nodes) * (nudged - determinant) / nudge
    size = len(nodes)
    precision = kernel.family_precision(information)[:, :size]
    return log_posterior(squared[:, :size], determinant, residual), precision


def _terms(design: Design, rows: Ints, bias_variance: Floats) -> Floats:
    """What one copy adds to the kernel's three sums, to Σ log w and to Σ (se² + γ²)⁻²."""
    variance, partner = design.se[rows, None] ** 2, design.partner[rows]
    weight = kernel.weight(variance, bias_variance)
    terms = np.zeros((5, *weight.shape))
    studies = design.kind[rows, None] == Kind.OBSERVATIONAL
    terms[0], terms[1], terms[4] = weight * studies, weight * ~studies, weight**2
    if (paired := partner >= 0).any():
        partner_variance = design.se[partner[paired], None] ** 2
        rho, weight[paired] = kernel.paired_row(variance[paired], partner_variance, bias_variance)
        terms[:3, paired] = kernel.paired_information(rho, weight[paired])
    terms[3] = np.log(weight)
    return terms
