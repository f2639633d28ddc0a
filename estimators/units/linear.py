"""Linear algebra that the estimators share."""

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.errors import NoAnswerError

# A column is redundant when those before it leave less than this share of its sum of squares.
_REDUNDANT = 1e-11


def side_by_side(*blocks: Floats | Bools) -> Floats:
    """Return a new column-major matrix, since the tall ones here are read a column at a time."""
    rows = [np.atleast_2d(block.T) for block in blocks]
    return np.concatenate(rows, out=np.empty((sum(map(len, rows)), len(blocks[0])))).T


def with_intercept(*blocks: Floats | Bools) -> Floats:
    return side_by_side(np.ones(len(blocks[0])), *blocks)


def standardised(columns: Floats, *, centre: bool = True) -> tuple[Floats, Floats]:
    """Return columns of mean square 1, or 0 if constant, and what they were divided by."""
    scaled = np.array(columns, float, order="F")
    # Dividing by a power of two is exact, and keeps the squares of 1e200 and 1e-200 in range.
    size = np.ldexp(
        0.5, np.frexp(np.maximum(scaled.max(axis=0, initial=0), -scaled.min(axis=0, initial=0)))[1]
    )
    scaled /= size
    if centre and len(scaled):
        scaled -= scaled[0].copy()
        scaled -= scaled.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / max(len(scaled), 1))
    scaled /= np.where(spread > 0, spread, 1)
    return scaled, size * spread


def independent(gram: Floats) -> Bools:
    """Return which columns add something to those before them, given their cross-products."""
    left = gram.copy()
    keep = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if left[j, j] > _REDUNDANT * gram[j, j]:
            keep[j] = True
            left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])
    return keep


def orthonormalising(design: Floats) -> Floats:
    """Return the matrix that turns independent columns into an orthonormal basis of their span."""
    return np.linalg.inv(np.linalg.cholesky(design.T @ design)).T


def arm_terms(rows: Floats, centre: Floats, terms: tuple[str, ...], arm: str) -> Bools:
    """Return the columns, intercept first, on which one arm's outcome can be regressed.

    A column that is redundant within the arm can go only if the prediction at `centre`, the
    target's mean, does not depend on it.
    """
    gram = rows.T @ rows
    keep = independent(gram)
    implied = centre[keep] @ np.linalg.solve(gram[np.ix_(keep, keep)], gram[keep])
    if len(rows) <= keep.sum():
        raise NoAnswerError(
            f"There are too few {arm} units, {len(rows)}, to fit {len(terms)} covariate terms "
            "to them. Use fewer covariates, or the method ols."
        )
    if len(unknown := np.flatnonzero(np.abs(implied - centre) > 1e-6)):
        raise NoAnswerError(
            f"No overlap: among the {arm} units, {listed(terms, unknown - 1)} never varies on its "
            "own, so they cannot stand in for the others. Merge rare categories, or keep only "
            "the kinds of unit that both arms have."
        )
    return keep


def listed(terms: tuple[str, ...], which: Ints) -> str:
    names = [f"'{terms[j]}'" for j in which[:5]]
    return ", ".join(names) + (f" and {len(which) - 5} more" if len(which) > 5 else "")
