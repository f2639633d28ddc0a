"""How alike the arms are."""

import numpy as np

from estimators.arrays import Floats
from estimators.units.linear import standardised
from estimators.units.sample import Units


def standardised_differences(units: Units, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """Return each term's standardised difference between the arms, before and after weighting.

    Both are in units of √((s₁² + s₀²)/2), from the unweighted arms. Missing values are passed
    over, and a term with no spread gives NaN.
    """
    differences = np.full((2, len(units.terms)), np.nan)
    for j, term in enumerate(units.covariates.T):
        known = ~np.isnan(term)
        values = standardised(term[known, None])[0][:, 0]
        arm = units.treated[known].astype(np.intp)
        sizes = np.bincount(arm, minlength=2)
        if sizes.min() < 2:
            continue
        means = np.bincount(arm, values) / sizes
        spread = np.sqrt(np.mean(np.bincount(arm, (values - means[arm]) ** 2) / (sizes - 1)))
        if spread > 1e-9:
            differences[0, j] = (means[1] - means[0]) / spread
            if weights is not None:
                means = np.bincount(arm, weights * values) / np.bincount(arm, weights)
                differences[1, j] = (means[1] - means[0]) / spread
    return differences[0], None if weights is None else differences[1]
