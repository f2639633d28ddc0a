"""Check a study's units, run the chosen estimator, and bootstrap it if asked."""

from dataclasses import dataclass, replace

import numpy as np

from estimators.errors import InputError, NoAnswerError, suggestion
from estimators.units import regression
from estimators.units.linear import independent, listed, side_by_side, standardised
from estimators.units.propensity import unmatched_share
from estimators.units.sample import UnitEffect, Units
from estimators.units.weighting import weighted

METHODS = ("means", "ols", "lin", "ipw", "aipw", "matching")
ESTIMANDS = ("ate", "att")

MAX_MATCHES = 100
MIN_BOOTSTRAP, MAX_BOOTSTRAP = 50, 100_000


@dataclass(frozen=True)
class Settings:
    """How to estimate. A setting that the method would not use is refused.

    Attributes
    ----------
    estimand
        `ate`, the average effect over all units, or `att`, that over the treated.
    matches
        For matching, the number of nearest units that stand in for each unit.
    normalised
        For `ipw`, whether each arm's weights sum to 1 (Hájek) or not (Horvitz and Thompson).
    bootstrap
        The number of resamples for the SE; 0 takes the analytic one.
    """

    method: str = "means"
    estimand: str = "ate"
    matches: int = 1
    normalised: bool = True
    bootstrap: int = 0

    def __post_init__(self) -> None:
        method = self.method
        rules = {
            f"No method is called '{method}'. {suggestion(method, METHODS)}": method in METHODS,
            f"The estimand is ate or att, not '{self.estimand}'.": self.estimand in ESTIMANDS,
            f"The method {method} has no form for the effect on the treated. Use lin, ipw, aipw "
            "or matching, with covariates.": self.estimand != "att" or method not in METHODS[:2],
            "A number of matches is for the method matching.": (
                self.matches == 1 or method == "matching"
            ),
            f"The number of matches must be a whole number from 1 to {MAX_MATCHES}.": (
                self.matches in range(1, MAX_MATCHES + 1)
            ),
            "Unnormalised weights are for the method ipw.": self.normalised or method == "ipw",
            "The bootstrap is not valid for matching, which has Abadie and Imbens's standard "
            "error. Leave it out.": not self.bootstrap or method != "matching",
            f"The bootstrap takes from {MIN_BOOTSTRAP} to {MAX_BOOTSTRAP:,} resamples.": (
                not self.bootstrap or self.bootstrap in range(MIN_BOOTSTRAP, MAX_BOOTSTRAP + 1)
            ),
        }
        if faults := [fault for fault, holds in rules.items() if not holds]:
            raise InputError(*faults)


def unit_effect(
    units: Units, settings: Settings, *, rng: int | np.random.Generator = 0
) -> UnitEffect:
    """Estimate the effect of the treatment on the outcome.

    Raises `NoAnswerError` if these units cannot show it: an arm is too small, the outcome does
    not vary, or the covariates give the treatment away.
    """
    # Horvitz and Thompson's estimate, alone, depends on the outcome's origin.
    outcome, scale = standardised(units.outcome[:, None], centre=settings.normalised)
    clusters = units.clusters
    if clusters is not None:
        clusters = np.unique(clusters, return_inverse=True)[1]
    units = replace(units, outcome=outcome[:, 0], clusters=clusters)
    ready = _prepared(units, settings)
    result = _estimate(ready, settings)
    if result.se < 1e-7 / np.sqrt(len(units)):
        raise NoAnswerError(
            "The outcome does not vary, beyond what the treatment and covariates fix exactly, "
            "so it has no standard error."
        )
    if settings.bootstrap:
        result = replace(result, se=_bootstrap(units, settings, np.random.default_rng(rng)))
    used = units.terms if settings.method == "means" else ready.terms
    return replace(
        result,
        estimate=float(result.estimate) * float(scale[0]),
        se=float(result.se) * float(scale[0]),
        df=float(result.df),
        redundant=tuple(term for term in units.terms if term not in used),
        unmatched=unmatched_share(ready, settings.estimand) if ready.terms else 0.0,
    )


def _prepared(units: Units, settings: Settings) -> Units:
    _check_arms(units)
    if settings.method == "means":
        return replace(units, covariates=units.covariates[:, :0], terms=())
    return _independent_terms(units)


def _estimate(units: Units, settings: Settings) -> UnitEffect:
    method, estimand = settings.method, settings.estimand
    if method in ("ipw", "aipw"):
        return weighted(units, estimand, augmented=method == "aipw", normalised=settings.normalised)
    if method == "matching" and units.terms:
        from estimators.units.matching import matching

        return matching(units, estimand, settings.matches)
    if method == "lin":
        return regression.lin(units, estimand)
    return regression.ols(units) if method == "ols" else regression.means(units)


def _check_arms(units: Units) -> None:
    for name, arm in (("treated", units.treated), ("untreated", ~units.treated)):
        if (size := int(arm.sum())) < 2:
            raise NoAnswerError(f"The {name} arm has {size} of the 2 or more units that it needs.")
        if units.clusters is not None and np.ptp(units.clusters[arm]) == 0:
            raise NoAnswerError(
                f"All the {name} units are in one cluster, so the effect cannot be told from "
                "that cluster's own difference. Each arm needs 2 clusters or more."
            )


def _independent_terms(units: Units) -> Units:
    """Return the units with standardised covariates, less those that follow from the others."""
    if not units.terms:
        return units
    both = standardised(side_by_side(units.covariates, units.treated))[0]
    gram = both.T @ both
    keep = independent(gram)
    kept = np.flatnonzero(keep[:-1])
    terms = tuple(units.terms[j] for j in kept)
    if len(units) <= len(kept) + 2:
        raise NoAnswerError(
            f"{len(units):,} units are too few for {len(units.terms):,} covariate terms. "
            "Use fewer covariates."
        )
    if not keep[-1]:
        slopes = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept, -1])
        raise NoAnswerError(
            "Collinearity: the treatment follows exactly from "
            f"{listed(terms, np.flatnonzero(np.abs(slopes) > 1e-6))}, so their effects cannot "
            "be told apart. Leave that out of the covariates."
        )
    return replace(units, covariates=both[:, :-1] if keep.all() else both[:, kept], terms=terms)


def _bootstrap(units: Units, settings: Settings, rng: np.random.Generator) -> float:
    """Resample whole clusters, or units, among those that have the same arms."""
    clusters = np.arange(len(units)) if units.clusters is None else units.clusters
    arms = (np.bincount(clusters, units.treated) > 0) + 2 * (
        np.bincount(clusters, ~units.treated) > 0
    )
    strata = [np.flatnonzero(arms == which) for which in np.unique(arms)]
    estimates = []
    for _ in range(settings.bootstrap):
        drawn = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
        copies = np.bincount(drawn, minlength=len(arms))[clusters]
        resample = units.take(np.repeat(np.arange(len(units)), copies))
        try:
            estimates.append(_estimate(_prepared(resample, settings), settings).estimate)
        except NoAnswerError:
            continue
    if (failed := settings.bootstrap - len(estimates)) > 0.05 * settings.bootstrap:
        raise NoAnswerError(
            f"{failed:,} of {settings.bootstrap:,} resamples lost their overlap, so the bootstrap "
            "would be too hopeful. Use the analytic standard error, or merge rare categories."
        )
    return float(np.std(estimates, ddof=1))
