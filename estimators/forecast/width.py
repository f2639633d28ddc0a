"""The width of the default estimator's interval on expected data, for many plans at once."""

import numpy as np
from numpy.typing import ArrayLike

from estimators import kernel
from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.combine import pooled_sources
from estimators.calibrated.experiments import (
    estimated_spread_factor,
    experiments_source,
    experiments_variance_and_dof,
)
from estimators.calibrated.product import AUDIBLE, SILENT, Product, Source, Student
from estimators.calibrated.quadrature import blocks, normalised
from estimators.constants import MIN_REPEATS
from estimators.design import Design, Kind
from estimators.distributions import normal_quantile
from estimators.forecast.controls import ControlQuestions, control_questions
from estimators.forecast.programme import bearing_on_effect
from estimators.forecast.spreads import Expected, expected_family

BLOCK_PLANS = 512
# Nodes less likely than this many powers of e are left out.
DEPTH = 12.0
_SCORES = np.array([normal_quantile((i + 0.5) / 32) for i in range(32)])


def expected_widths(design: Design, counts: ArrayLike) -> Floats:
    """Return the widths of the 95% intervals of many plans over one pool of studies.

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
    funded = np.flatnonzero(bearing_on_effect(design, counts.any(axis=0) & np.isfinite(design.se)))
    design, counts = design.take(funded), counts[:, funded]
    widths = np.empty(len(counts))
    for plans in blocks(len(counts), 1, BLOCK_PLANS):
        widths[plans] = _widths(design, counts[plans])
    return widths


def _widths(design: Design, counts: Floats) -> Floats:
    experiments = _experiments(design, counts)
    controls = control_questions(design, counts)
    effect = (design.question == 0) & (design.kind != Kind.EXPERIMENT)
    families, mismatches = [], []
    for index in np.unique(design.family[effect]).tolist():
        rows = np.flatnonzero(effect & (design.family == index))
        held = controls.take(np.flatnonzero(controls.family == index))
        if family := _family(design, index, rows, counts[:, rows], held):
            families.append(family)
            mismatches.append(design.families[index].mismatch_sd ** 2)

    # The estimator trusts its weights where the families repeat enough controls to check them.
    repeats = controls.counts @ (controls.linked > 0) / max(len(families), 2)
    sources = []
    if families:
        # A correlation that is only assumed may be low, so one family's pairs correct no other.
        trust = 0.0 if design.learns_correlation else 1.0
        checked = repeats >= MIN_REPEATS
        sources = _pooled(families, np.array(mismatches), experiments, checked, trust)
    informed = np.any(
        [experiments.variance < AUDIBLE, *(f.variance < AUDIBLE for f in families)], 0
    )
    product = Product([*sources, experiments])
    widths = 2.0 * product.quantiles([0.975])[:, 0]
    trials = counts @ ((design.kind == Kind.EXPERIMENT) & (design.question == 0))
    if sources and trials.max() > 1:
        widths *= _for_chance_disagreement(sources, product.shares, trials)
    return np.where(informed, widths, np.inf)


def _experiments(design: Design, counts: Floats) -> Student:
    rows = np.flatnonzero((design.kind == Kind.EXPERIMENT) & (design.question == 0))
    noise = design.se[rows] ** 2
    weight = kernel.weight(noise, design.experiment_sd**2)
    unsure = weight * (noise * weight) ** 2 / design.dof[rows]
    sums = np.array([weight, weight * unsure, unsure]) @ counts[:, rows].T
    return experiments_source(np.zeros(len(counts)), *experiments_variance_and_dof(*sums))


def _family(
    design: Design, index: int, rows: Ints, counts: Floats, controls: ControlQuestions
) -> Expected | None:
    """Return `expected_family`, worked out once for all the plans that agree on this family."""
    held = np.hstack([counts, controls.counts])
    # The square roots of unlike numbers are all but independent, so this tells rows apart.
    fingerprint = held @ np.sqrt(np.pi + np.arange(held.shape[1]))
    _, distinct, plan = np.unique(fingerprint, return_index=True, return_inverse=True)
    controls = controls._replace(counts=controls.counts[distinct])
    if not (family := expected_family(design, index, rows, counts[distinct], controls)):
        return None
    likelihood = family.likelihood
    kept = (likelihood.source.log_weight > -DEPTH).any(axis=0)
    likelihood = likelihood._replace(
        source=Source(*(part[:, kept] for part in likelihood.source[:3])),
        shared_sd=likelihood.shared_sd[:, kept],
        bias_variance=likelihood.bias_variance[:, kept],
    ).take(plan)
    return Expected(
        likelihood, family.variance[plan], family.correlation[plan], family.repeats[plan]
    )


def _pooled(
    families: list[Expected], mismatch: Floats, experiments: Student, checked: Bools, trust: float
) -> list[Source]:
    """Return the families' sources as the estimator pools them."""
    # The family with the most studies of the effect says the most about the correlation.
    leader = np.argmax([family.repeats for family in families], axis=0)
    correlation = np.array([family.correlation for family in families])[
        leader, np.arange(len(leader))
    ]
    mismatch = np.broadcast_to(mismatch, (len(leader), len(families)))
    likelihoods = [family.likelihood for family in families]
    sources = pooled_sources(likelihoods, mismatch, correlation, checked=checked, trust=trust)

    # One more squared residual lies between a family's own answer and the joint one.
    own = np.minimum([family.variance for family in families] + mismatch.T, SILENT)
    powers = [np.ones(len(leader)) if source.power is None else source.power for source in sources]
    precision = 1.0 / experiments.variance + np.sum(powers / own, axis=0)
    residuals = np.maximum(own - 1.0 / precision, 0.0)
    return [
        source._replace(
            log_weight=normalised(source.log_weight - residual[:, None] / source.variance / 2)
        )
        for source, residual in zip(sources, residuals, strict=True)
    ]


def _for_chance_disagreement(sources: list[Source], shares: Floats, trials: Floats) -> Floats:
    """Return the factor by which the guard on the experiments raises the median width.

    The guard widens over a third of the intervals, as Cochran's Q exceeds its expectation by
    chance. Alone that leaves the median as it is. But if the width also varies with the families'
    spreads, the median moves up into that variation. `shares` are the sources' shares of the
    precision, with the experiments' last.
    """
    variation = np.zeros(len(trials))
    for source, share in zip(sources, shares, strict=False):
        weight = np.exp(source.log_weight)
        relative = 1.0 / source.variance / np.vecdot(weight, 1.0 / source.variance)[:, None]
        variation += share**2 * np.vecdot(weight, (relative - 1.0) ** 2)
    log_width_sd = np.maximum(np.sqrt(variation) / 2, 1e-12)

    # Equally likely values of Q over its degrees of freedom, by Wilson and Hilferty's formula.
    freedom = np.maximum(trials - 1.0, 1.0)[:, None]
    ninth = 2.0 / (9.0 * freedom)
    excess = np.maximum((1.0 - ninth + np.sqrt(ninth) * _SCORES) ** 3, 1.0)
    raised = excess * estimated_spread_factor(1.0 - 1.0 / excess, freedom)
    lost = (shares[-1] * (trials > 1))[:, None] * (1.0 - 1.0 / raised)
    widening = -np.log1p(-lost) / 2 / log_width_sd[:, None]

    # The median of that widening plus a standard normal, whose Φ is near a logistic function.
    median = np.zeros(len(trials))
    for _ in range(4):
        below = (1.0 + np.tanh(0.8 * (median[:, None] - widening))) / 2
        median += (0.5 - below.mean(axis=1)) / (1.6 * (below * (1.0 - below)).mean(axis=1))
    return np.exp(median * log_width_sd)
