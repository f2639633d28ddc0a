"""Inverse-probability weighting, plain and augmented."""

import numpy as np

from estimators.arrays import Floats
from estimators.errors import NoAnswerError, option
from estimators.units.linear import arm_terms, listed, orthonormalising
from estimators.units.propensity import Propensity, fit_propensity, information
from estimators.units.sample import UnitEffect, Units
from estimators.units.variance import from_influence, own_share, unshrunk


def weighted(units: Units, estimand: str, *, augmented: bool, normalised: bool) -> UnitEffect:
    """Estimate each arm's mean as that of its fitted outcomes, plus its weighted residuals.

    Without augmentation nothing is fitted, and the residuals are the outcomes. The variance is
    the sandwich of all the estimating equations, so it counts the error of both models and
    holds when either is wrong.
    """
    propensity = fit_propensity(units)
    target, design, score = units.target(estimand), propensity.design, propensity.score
    _refuse_separation(units, propensity, estimand)
    in_target = target / target.sum()
    centre = in_target @ design
    # The odds of the other arm: how many of its units this unit stands in for.
    odds = np.exp(np.where(units.treated, -propensity.log_odds, propensity.log_odds))
    stands_in = odds * ~units.treated if estimand == "att" else odds
    weights = target + stands_in

    estimate, influence, sensitivity = 0.0, np.zeros(len(units)), np.zeros(design.shape[1])
    for sign, arm, name in ((1, units.treated, "treated"), (-1, ~units.treated, "untreated")):
        total = weights[arm].sum() if normalised else target.sum()
        share = weights * arm / total
        leverage = own_share(weights, arm, units.clusters)
        fitted: Floats = np.zeros(len(units))
        through_fit: Floats | float = 0.0
        if augmented:
            terms = design[:, arm_terms(design[arm], centre, units.terms, name)]
            basis = terms @ orthonormalising(terms[arm])
            fitted = basis @ (units.outcome[arm] @ basis[arm])
            through_fit = arm * (basis @ ((in_target - share) @ basis))
            leverage = np.maximum(leverage, arm * np.einsum("ij,ij->i", basis, basis))
        residuals = (units.outcome - fitted) * arm
        fitted_mean, correction = in_target @ fitted, share @ residuals
        estimate += sign * (fitted_mean + correction)

        centred = residuals - correction * arm if normalised else residuals
        own = unshrunk(share * centred + through_fit * residuals, leverage)
        own += in_target * (fitted - fitted_mean - (0 if normalised else correction))
        influence += sign * own
        # A unit's weight falls with the log odds if it is treated, and rises if it is not.
        sensitivity -= (stands_in * centred / total) @ design

    through_score = np.linalg.lstsq(information(design, score), sensitivity, rcond=1e-12)[0]
    influence += (units.treated - score) * (design @ through_score)
    return UnitEffect(estimate, *from_influence(influence, units.clusters), weights)


def _refuse_separation(units: Units, propensity: Propensity, estimand: str) -> None:
    lost = propensity.separated & units.target(estimand)
    if not lost.any():
        return
    size = np.abs(propensity.direction[1:])
    causes = listed(units.terms, np.flatnonzero(size > 0.2 * size.max()))
    remedy = "Merge rare categories, or keep only the kinds of unit that both arms have"
    if not lost[units.treated].any():
        remedy += f", or ask for the effect on the treated with {option('estimand', 'att')}"
    raise NoAnswerError(
        f"Separation: the arm of {propensity.separated.sum():,} of {len(units):,} units follows "
        f"exactly from {causes}, so no weight can stand in for them. {remedy}."
    )
