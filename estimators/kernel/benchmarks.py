"""What other questions say about the families' mean biases.

Questions meet only in those means. A benchmark has an effect with a flat prior, and a control
that repeats has a known one. Integrating out a question's effect and shared factors leaves a
quadratic form in the means: a Schur complement, which is a diagonal less three outer products.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.kernel.effect import Kernel, Tangent


class MeanInformation:
    """The information of questions with sums of shape (4, ..., groups) on the first L means.

    The control sums of those L families are left out: they belong to no question.
    """

    def __init__(self, kernel: Kernel, sums: Floats, linked: int, *, known: bool = False) -> None:
        self._kernel = kernel.with_coupling(np.zeros((linked, linked)))
        self._sums, self._linked = sums, linked
        self.terms = precision, exposure, insight = self._kernel.terms(sums)
        total = precision.sum(axis=-1, keepdims=True)
        # Fitting an unknown effect centres each loading on its weighted mean.
        total = np.where((total > 0) & (not known), total, np.inf)
        self._share = precision / total
        on_s = self._centred(exposure * kernel.bias)
        on_t = self._centred(kernel.mismatch)
        self._s_curvature = 1.0 + _total(precision * on_s**2 + insight * kernel.bias**2)
        cross = _total(precision * on_s * on_t)
        self._slope = cross / self._s_curvature
        self._t_curvature = 1.0 + _total(precision * on_t**2) - self._slope * cross
        weighted = precision * exposure
        self._with_s = weighted * on_s + insight * kernel.bias
        self._with_t = weighted * on_t - self._slope * self._with_s
        vectors = [
            weighted / np.sqrt(total),
            self._with_s / np.sqrt(self._s_curvature),
            self._with_t / np.sqrt(self._t_curvature),
        ]
        self._vectors = np.stack(vectors, axis=-2)[..., :linked]
        # Written so that a family that is alone on its question gives exactly nothing.
        diagonal = weighted * exposure * (1.0 - self._share) + insight
        self._diagonal = (diagonal - vectors[1] ** 2 - vectors[2] ** 2)[..., :linked]

    def matrices(self) -> Floats:
        """Return each question's information matrix: shape (..., L, L)."""
        return _with_diagonal(-self._vectors.mT @ self._vectors, self._diagonal)

    def total(self) -> Floats:
        """Return the sum of `matrices` over all leading axes, without forming them."""
        vectors = self._vectors.reshape(-1, self._linked)
        diagonal = self._diagonal.reshape(-1, self._linked).sum(axis=0)
        return _with_diagonal(-vectors.T @ vectors, diagonal)

    def tangent(self, means: Floats) -> Tangent:
        """Return the linear bound on yᵀ·matrix·y that touches it at these sums; y is (..., L)."""
        kernel, terms = self._kernel, self.terms
        padding = [(0, 0)] * (means.ndim - 1) + [(0, self._sums.shape[-1] - self._linked)]
        means = np.pad(means, padding)
        t = -_total(self._with_t * means) / self._t_curvature
        s = -_total(self._with_s * means) / self._s_curvature - self._slope * t
        shift = kernel.bias * s + means
        residual = -self._centred(kernel.mismatch * t + terms.exposure * shift)
        slopes, constants = kernel.slopes_at(self._sums, residual, shift)
        factors = (s**2 + t**2)[..., 0]
        value = (terms.precision * residual**2 + terms.insight * shift**2).sum(axis=-1)
        return Tangent(value + factors, slopes, constants.sum(axis=-1) + factors)

    def _centred(self, values: Floats) -> Floats:
        return values - _total(self._share * values)


def _total(values: Floats) -> Floats:
    return values.sum(axis=-1, keepdims=True)


def _with_diagonal(matrices: Floats, diagonal: Floats) -> Floats:
    index = np.arange(diagonal.shape[-1])
    matrices[..., index, index] = np.maximum(diagonal, 0.0)
    return matrices
