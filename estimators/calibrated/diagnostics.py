"""What one estimate rests on: its studies' weights, biases and influence, and its margin."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators import kernel
from estimators.arrays import Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated import Calibrated, calibrate, held_out_p_values, leave_one_out
from estimators.calibrated.guards import for_estimated_weights
from estimators.calibrated.posterior import Guards, Posterior, data_blocks
from estimators.calibrated.product import SILENT, Product, Source
from estimators.design import Design, Kind
from estimators.distributions import normal_quantile

# Refits are made for the most influential studies first, up to this many studies in all of them.
REFIT_BUDGET = 1_000_000
MAX_REFITS = 1_000
# A spread that cannot be learnt is taken to be this many times the largest SE.
LARGE_SPREAD = 1e4


class StudyFigures(NamedTuple):
    """One element a study. NaN where a figure does not apply, or lies beyond the refits.

    Attributes
    ----------
    weight
        Its share of the precision, at the fitted spreads.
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
    fitted = _at_fit(design, fit)
    weight = _weights(fitted, fit)
    bias, residual = _biases(fitted, y, fit)
    influence = np.sqrt(weight) * np.abs(residual) / np.sqrt(_total_variances(fitted))
    refits = min(MAX_REFITS, max(REFIT_BUDGET // len(y), 1))
    ranked = np.lexsort((-weight, -influence))
    without, calibrated, lower, upper, p_value = np.full((5, len(y)), np.nan)

    # A lone study lies on the estimate, so it has no residual and yet all the weight.
    rows = np.union1d(ranked[:refits], np.argmax(weight))
    without[rows] = leave_one_out(
        design, y, rows, level=level, guard_conflict=guards.conflict, guard_spread=guards.spread
    ).estimate

    heaviest = np.argsort(-weight, kind="stable")
    for index in range(len(design.families)):
        controls = np.flatnonzero((design.family == index) & (design.kind == Kind.CALIBRATION))
        if len(controls) > 2:
            p_value[controls] = held_out_p_values(y[controls], design.se[controls])
        studies = heaviest[
            ((design.family == index) & (design.kind == Kind.OBSERVATIONAL))[heaviest]
        ]
        if (studies := studies[:refits]).size:
            alone = _each_alone(design, y, studies, controls, level)
            calibrated[studies], p_value[studies] = alone.estimate, alone.p_value
            lower[studies], upper[studies] = alone.lower, alone.upper
    return StudyFigures(weight, bias, without, calibrated, lower, upper, p_value)


def _at_fit(design: Design, fit: Calibrated) -> Design:
    large = LARGE_SPREAD * design.se.max()
    families = tuple(
        replace(
            model,
            bias_sd=float(np.nan_to_num(family.bias_sd, nan=large)),
            mismatch_sd=float(family.mismatch_sd),
        )
        for model, family in zip(design.families, fit.families, strict=True)
    )
    return replace(design, families=families, experiment_sd=float(fit.experiment_sd))


def _total_variances(design: Design) -> Floats:
    return design.se**2 + kernel.spread_variances(design)


def _weights(design: Design, fit: Calibrated) -> Floats:
    """Each source's share of the precision, divided among its studies by the kernel's tangent."""
    sums, mismatch = kernel.family_information(design), kernel.mismatch_variances(design)
    used = np.isfinite([*(float(family.se) for family in fit.families), 0.0])
    precision = kernel.family_precision(sums, mismatch) * used
    balance, trust = kernel.multipliers(sums, mismatch)
    slopes, _ = kernel.tangent(balance, trust, mismatch)
    source = design.family % len(precision)
    added = kernel.study_information(design)
    share = np.maximum(sum(s[source] * a for s, a in zip(slopes, added, strict=True)), 0.0)
    _divide_within_pairs(design, share, balance[source])
    scale = ratio(precision, np.bincount(source, share, len(precision)) * precision.sum())
    return share * scale[source]


def _divide_within_pairs(design: Design, share: Floats, balance: Floats) -> None:
    """Divide each pair's share as its two members' coefficients in the estimate stand.

    The kernel credits a pair's difference to the control alone, which suits a planner who adds
    the control last, but would show a study of the effect as having no weight.
    """
    controls = np.flatnonzero(design.partner >= 0)
    studies, variance = design.partner[controls], design.se**2
    spread, balance = kernel.spread_variances(design)[controls], balance[controls]
    rho, row_weight = kernel.paired_row(variance[controls], variance[studies], spread)
    of_control = row_weight * (rho + balance * (1.0 - rho))
    of_study = kernel.weight(variance[studies], spread) * (1.0 - balance) + rho * of_control
    both = ratio(share[controls] + share[studies], of_control + of_study)
    share[controls], share[studies] = both * of_control, both * of_study


def _biases(design: Design, y: Floats, fit: Calibrated) -> tuple[Floats, Floats]:
    """Each study's posterior mean bias at the fitted values, and its residual from them."""
    # Experiments have family -1, and so read the last entry.
    mean, own, own_se = (
        np.array([*(getattr(family, name) for family in fit.families), 0.0])[design.family]
        for name in ("bias_mean", "estimate", "se")
    )
    mismatch = kernel.mismatch_variances(design)[design.family]
    missed = np.nan_to_num(ratio(mismatch, mismatch + own_se**2) * (own - fit.estimate))
    is_study = design.kind == Kind.OBSERVATIONAL
    expected = np.nan_to_num(mean) + missed * is_study
    residual = y - expected - fit.estimate * (design.kind != Kind.CALIBRATION)
    # A study and its own control are two measurements of one bias.
    owner = np.where(design.partner >= 0, design.partner, np.arange(len(y)))
    pull, precision = (np.bincount(owner, v / design.se**2)[owner] for v in (residual, 1.0))
    spread = kernel.spread_variances(design)
    bias = expected + spread * pull / (1.0 + spread * precision)
    return np.where(design.kind == Kind.EXPERIMENT, np.nan, bias), residual


def _each_alone(
    design: Design, y: Floats, studies: Ints, controls: Ints, level: float
) -> Calibrated:
    """Each of these studies by itself, with the controls of their family."""
    own = design.partner[controls] == studies[:, None]
    # Columns: the study, its own control if it has one, and the other controls.
    size = len(controls) + 2
    slots = Design(
        np.array([Kind.OBSERVATIONAL] + [Kind.CALIBRATION] * (size - 1)),
        np.ones(size),
        np.zeros(size, int),
        np.array([-1, 0] + [-1] * len(controls)),
        np.ones(size),
        (design.families[design.family[studies[0]]],),
    )
    noise = design.se[controls]
    own_se = np.where(own, noise, np.inf).min(axis=1, initial=np.inf)
    se = np.column_stack([design.se[studies], own_se, np.where(own, np.inf, noise)])
    estimates = np.column_stack(
        [y[studies], own @ y[controls], np.broadcast_to(y[controls], own.shape)]
    )
    return calibrate(slots, estimates, se=se, level=level)


def exact_sources(design: Design, y: Floats, guards: Guards) -> list[Source]:
    """What each family says about the effect under the default method, before any mismatch."""
    [block] = data_blocks(y, design.se, design.count)[1]
    return [family.source() for family in Posterior(design, block, guards, screen=True).families]


def tipping_mismatch(fit: Calibrated, level: float, sources: list[Source] | None = None) -> float:
    """The least `mismatch_sd`, in every family, at which a limit of the interval crosses zero.

    Infinite if no mismatch would change the conclusion. Without `sources`, each family's own
    answer is taken to be normal.
    """
    used = [index for index, family in enumerate(fit.families) if np.isfinite(family.se)]
    if not used:
        return np.inf
    families = [fit.families[index] for index in used]
    if sources is None:
        parts = [Source.normal(np.ravel(f.estimate), np.ravel(f.se) ** 2) for f in families]
    else:
        parts = [sources[index] for index in used]
    centre = np.nan_to_num(np.ravel(fit.experiments_estimate))
    experiments = Source.normal(centre, np.minimum(np.ravel(fit.experiments_se) ** 2, SILENT))

    def conclusions(mismatch_sd: Floats) -> Floats:
        every = np.zeros(len(mismatch_sd), int)
        widened = [
            part.take(every).widened(np.maximum(mismatch_sd, family.mismatch_sd) ** 2)
            for part, family in zip(parts, families, strict=True)
        ]
        tails = (1.0 - level) / 2, (1.0 + level) / 2
        effect = Product([*for_estimated_weights(widened), experiments.take(every)])
        return np.sign(effect.quantiles(tails)).sum(axis=1)

    sizes = np.abs([[f.estimate, f.se] for f in families] + [[centre[0], fit.experiments_se]])
    grid = np.geomspace(fit.se / 100, 1000 * sizes[np.isfinite(sizes)].max(), 48)
    grid[0] = 0.0
    for _ in range(4):
        concluded = conclusions(grid)
        if not (first := int((concluded != concluded[0]).argmax())):
            return np.inf
        grid = np.linspace(grid[first - 1], grid[first], 12)
    return float(grid.mean())


def calibrated_worth(fit: Calibrated, level: float) -> float:
    """The SE of one more experiment that would narrow the interval as much as the families did."""
    # With few controls the tails are heavy, and `se` would make the evidence look better.
    width = max(float(fit.upper - fit.lower), float(np.spacing(abs(fit.estimate))), 1e-100)
    precision = (2 * normal_quantile((1.0 + level) / 2) / width) ** 2
    added = precision - float(fit.experiments_se) ** -2
    # Quadrature leaves a small difference even where the families add nothing.
    return added**-0.5 if added > 1e-3 * precision else np.inf
