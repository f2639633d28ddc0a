"""The precision of one effect as a function of its sums, and the tangents that bound it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.design import Design
from estimators.kernel.pooling import FamilyTerms, Pooled, pool_families, pool_linked
from estimators.kernel.sums import CONTROL


class Tangent(NamedTuple):
    """precision ≤ constant + Σ slopes·sums for all sums. `value` is that bound where it was made.

    `slopes` has the shape of the sums. It is 0 against the infinite sum of a known mean.
    """

    value: Floats
    slopes: Floats
    constant: Floats


class _Reduction(NamedTuple):
    """The steps from a family's sums to its `FamilyTerms`, which a tangent retraces."""

    terms: FamilyTerms
    controlled: Floats  # What the lone controls say about the question's mean bias.
    left: Floats  # The share of the shared bias that the paired controls leave in that mean.
    unmatched: Floats  # The family's precision before its own mismatch.


@dataclass(frozen=True)
class Kernel:
    """The spreads of each group, as arrays of shape (..., groups) that are 0 for experiments.

    Methods take sums of shape (4, ..., groups), and broadcast over the axes between.

    Attributes
    ----------
    bias, mismatch
        √ρ·γ and √ρ·τ: the loadings on what all families share.
    own_bias, own_mismatch
        (ρ_f − ρ)·γ² and (1 − ρ)·τ²: the variances of what only the family's studies share.
    coupling
        What other questions say about the first L mean biases jointly: shape (..., L, L). If it
        is None, the families are separable once the two shared factors are fixed.
    """

    bias: Floats
    mismatch: Floats
    own_bias: Floats
    own_mismatch: Floats
    coupling: Floats | None = None

    @classmethod
    def of(cls, design: Design) -> "Kernel":
        """Return the kernel at a design's spreads, without coupling."""
        bias_sd = np.array([model.bias_sd for model in design.families] + [0.0])
        mismatch_sd = np.array([model.mismatch_sd for model in design.families] + [0.0])
        shared = design.correlation
        within = np.append(design.family_correlations, shared)
        return cls(
            bias=shared**0.5 * bias_sd,
            mismatch=shared**0.5 * mismatch_sd,
            own_bias=(within - shared) * bias_sd**2,
            own_mismatch=(1.0 - shared) * mismatch_sd**2,
        )

    @cached_property
    def is_additive(self) -> bool:
        """Whether precision is a plain sum over the groups, as it is at a correlation of 0."""
        return self.coupling is None and not (self.bias.any() or self.mismatch.any())

    def at(self, groups: np.ndarray) -> "Kernel":
        """Return the kernel of these groups, by an index of any shape, without coupling."""
        return Kernel(
            bias=self.bias[..., groups],
            mismatch=self.mismatch[..., groups],
            own_bias=self.own_bias[..., groups],
            own_mismatch=self.own_mismatch[..., groups],
        )

    def with_coupling(self, coupling: Floats | None) -> "Kernel":
        return replace(self, coupling=coupling)

    def terms(self, sums: Floats) -> FamilyTerms:
        """Reduce each family to one estimate. Coupled mean biases are taken as known."""
        return self._reduce(self._pinned(sums)).terms

    def pooled(self, sums: Floats) -> Pooled:
        """Return the precision, with the weights and the shared factors that give it."""
        return self._pool(sums, self.terms(sums))

    def precision(self, sums: Floats) -> Floats:
        if self.is_additive:
            return self.terms(sums).precision.sum(axis=-1)
        return self.pooled(sums).precision

    def factors(self, sums: Floats) -> tuple[Floats, Floats]:
        """Return the (s, t) at which `group_bounds` is tight."""
        pooled = self.pooled(sums)
        return pooled.s, pooled.t

    def group_bounds(self, sums: Floats, s: Floats | float, t: Floats | float) -> Floats:
        """Return each group's term at fixed factors: precision ≤ Σ terms + s² + t².

        `s` and `t` must broadcast against the groups. There must be no coupling.
        """
        precision, exposure, insight = self.terms(sums)
        shift = self.bias * s
        residual = np.maximum(1.0 - self.mismatch * t - exposure * shift, 0.0)
        return precision * residual**2 + insight * shift**2

    def tangent(self, sums: Floats, factors: tuple[Floats, Floats] | None = None) -> Tangent:
        """Return the linear bound that touches the precision at these sums.

        Given `factors`, it touches Σ `group_bounds` + s² + t² instead.
        """
        reduction = self._reduce(self._pinned(sums))
        if factors is None:
            pooled = self._pool(sums, reduction.terms)
            s, t, shift = pooled.s, pooled.t, pooled.shift
        else:
            s, t = np.asarray(factors[0]), np.asarray(factors[1])
            shift = self.bias * s[..., None]
        residual = 1.0 - self.mismatch * t[..., None] - reduction.terms.exposure * shift
        slopes, constants = self._slopes(sums, reduction, np.maximum(residual, 0.0), shift)
        constant = constants.sum(axis=-1) + s**2 + t**2
        if self.coupling is not None:
            linked = self.coupling.shape[-1]
            means = (shift - self.bias * s[..., None])[..., :linked]
            slopes[CONTROL, ..., :linked] = means**2
            constant = constant + np.einsum("...i,...ij,...j", means, self.coupling, means)
        finite = np.where(np.isfinite(sums), sums, 0.0)
        value = constant + np.einsum("k...g,k...g->...", slopes, finite)
        return Tangent(value=value, slopes=slopes, constant=constant)

    def slopes_at(self, sums: Floats, residual: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """Return the slopes and each group's constant of the tangent to p·residual² + q·shift²."""
        return self._slopes(sums, self._reduce(self._pinned(sums)), residual, shift)

    def _pinned(self, sums: Floats) -> Floats:
        if self.coupling is None:
            return sums
        pinned = sums.copy()
        pinned[CONTROL, ..., : self.coupling.shape[-1]] = np.inf
        return pinned

    def _pool(self, sums: Floats, terms: FamilyTerms) -> Pooled:
        if self.coupling is None:
            return pool_families(terms, self.bias, self.mismatch)
        linked = self.coupling.shape[-1]
        control = np.maximum(sums[CONTROL, ..., :linked, None], 0.0)
        means = self.coupling + np.where(np.eye(linked, dtype=bool), control, 0.0)
        return pool_linked(terms, self.bias, self.mismatch, means)

    def _reduce(self, sums: Floats) -> _Reduction:
        """Combine a family's sums as conductances combine, in series and in parallel."""
        observed, control, direct, paired = np.maximum(sums, 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_variance = 1.0 / control + self.own_bias
            controlled = 1.0 / mean_variance
            left = np.where(paired > 0, 1.0 / (1.0 + paired * mean_variance), 1.0)
            series = 1.0 / (1.0 / observed + 1.0 / (paired + controlled))
            unmatched = series + direct
            exposure = left * np.where(direct > 0, series / unmatched, 1.0)
        terms = FamilyTerms(
            precision=unmatched / (1.0 + self.own_mismatch * unmatched),
            exposure=exposure,
            insight=left * (paired + exposure * direct),
        )
        return _Reduction(terms, controlled, left, unmatched)

    def _slopes(
        self, sums: Floats, reduction: _Reduction, residual: Floats, shift: Floats
    ) -> tuple[Floats, Floats]:
        """Solve for the potentials of a family's network. A sum's slope is its drop, squared."""
        observed, control, _, paired = np.maximum(self._pinned(sums), 0.0)
        terms = reduction.terms
        trusted = residual / (1.0 + self.own_mismatch * reduction.unmatched)
        effect = terms.exposure * shift + trusted
        total = observed + paired + reduction.controlled
        balance = np.divide(observed, total, out=np.full(total.shape, 0.5), where=total > 0)
        anchor = reduction.left * shift
        question_mean = anchor + balance * (effect - anchor)
        # The drop from there to `shift` is split between the controls and the family's own factor.
        drop = question_mean - shift
        known = np.isinf(control)
        family_mean = np.where(
            known, 0.0, drop / (1.0 + self.own_bias * np.where(known, 0, control))
        )
        constant = self.own_mismatch * (terms.precision * residual) ** 2
        constant += (drop - family_mean) ** 2 / np.where(self.own_bias > 0, self.own_bias, np.inf)
        potentials = np.array([effect - question_mean, family_mean, effect, question_mean])
        return potentials**2, constant
