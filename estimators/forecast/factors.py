"""The studies' errors as a linear mixed model, which can be drawn from and conditioned on.

An error is a sum of independent terms: the study's own, its family's mean bias, and random factors
that groups of studies share. The groups nest (pair, family within question, question), so they are
integrated out one after another in time linear in the number of studies. Only the mean biases,
which cross the questions, need a dense solve.

Arrays of errors have the shape (replications, studies). A row with copies stands for their mean.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.design import OWN_QUESTION, Design, Kind

# Distributions of a bias about its family's mean, each with mean 0 and variance 1.
BIAS_SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "skewed": lambda rng, size: rng.standard_exponential(size) - 1.0,
    "heavy-tailed": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3.0),
}
# A study's own variance counts as at least this share of what it shares, or residuals would cancel.
LEAST_OWN_SHARE = 1e-10
# Information below this share of the studies' weights is rounding error.
NEGLIGIBLE = 1e-13


class Factor(NamedTuple):
    """One unknown for each group of studies, which enters their errors times `loading`.

    Attributes
    ----------
    rows
        The studies of the groups that it enters, sorted by group. So are `group` and `loading`.
    starts
        Where each group begins among them.
    role
        A "bias" and a "mismatch" have variance 1. Another question's "effect" has a flat prior.
    """

    rows: Ints
    group: Ints
    starts: Ints
    loading: Floats
    role: str

    @classmethod
    def of(cls, labels: Ints, loading: Floats, role: str) -> "Factor":
        rows = np.flatnonzero(np.isin(labels, labels[loading != 0]))
        rows = rows[np.argsort(labels[rows], kind="stable")]
        _, starts, group = np.unique(labels[rows], return_index=True, return_inverse=True)
        return cls(rows, group, starts, loading[rows], role)

    def sums(self, values: Floats) -> Floats:
        """Add up values, given for `rows` on the last axis, within each group."""
        return np.add.reduceat(values, self.starts, axis=-1)


class ErrorModel:
    """What a design's results hold besides the effects of its first `questions` questions.

    Attributes
    ----------
    asked
        Shape (questions, studies): 1 where a study estimates that question's effect.
    mean
        Each study's expected error, which is its family's `bias_mean`.
    own_spread
        The SD of the bias of one copy that no other study shares; an experiment's `experiment_sd`.
    """

    def __init__(self, design: Design, questions: int = 1) -> None:
        self.design = design
        estimating = design.kind != Kind.CALIBRATION
        self.asked = (estimating & (design.question == np.arange(questions)[:, None])) * 1.0
        self.mean = self._by_family("bias_mean")
        spread = self._by_family("bias_sd")
        within = np.append(design.family_correlations, 0.0)[design.family]
        # A control that is a question of its own shares no part of its bias.
        within[design.question == OWN_QUESTION] = 0.0
        self.own_spread = spread * np.sqrt(1.0 - within)
        self.own_spread[design.kind == Kind.EXPERIMENT] = design.experiment_sd
        factors = list(self._nested_factors(spread, within, questions))
        self.factors = [factor for factor in factors if len(factor.rows)]
        self.own_spread[factors[0].rows] = 0.0

    @property
    def copy_variance(self) -> Floats:
        """The variance of one copy about the other copies' mean."""
        return self.design.se**2 + self.own_spread**2

    def draw(self, reps: int, rng: np.random.Generator, bias_shape: str = "normal") -> Floats:
        """Draw errors. An unknown with a flat prior is held at its centre."""
        design, shape = self.design, BIAS_SHAPES[bias_shape]
        size = (reps, len(design.se))
        errors = rng.standard_normal(size)
        if bias_shape == "normal":
            errors *= np.sqrt(self.copy_variance / design.count)
        else:
            experiments = design.kind == Kind.EXPERIMENT
            bias = shape(rng, size)
            bias[:, experiments] = rng.standard_normal((reps, int(experiments.sum())))
            errors = (errors * design.se + bias * self.own_spread) / np.sqrt(design.count)
        errors += self.mean

        doubts = np.array([model.bias_mean_se for model in design.families] + [0.0])
        doubts[np.isinf(doubts)] = 0.0
        if doubts.any():
            errors += rng.normal(0.0, doubts, (reps, len(doubts)))[:, design.family]
        for factor in self.factors:
            if factor.role != "effect":
                draw = shape if factor.role == "bias" else BIAS_SHAPES["normal"]
                values = draw(rng, (reps, len(factor.starts)))
                errors[:, factor.rows] += values[:, factor.group] * factor.loading
        return errors

    def _by_family(self, key: str) -> Floats:
        # Experiments have family -1, and so read the last entry.
        values = [getattr(model, key) for model in self.design.families]
        return np.array([*values, 0.0])[self.design.family]

    def _nested_factors(self, spread: Floats, within: Floats, questions: int) -> Iterator[Factor]:
        """Yield the factors from the smallest groups to the largest, those of the pairs first."""
        design = self.design
        paired = design.partner >= 0
        pair = np.where(paired, design.partner, np.arange(len(paired)))
        paired[design.partner[paired]] = True
        yield Factor.of(pair, self.own_spread * paired, "bias")

        across = np.minimum(within, design.correlation)
        mismatch = self._by_family("mismatch_sd") * (design.kind == Kind.OBSERVATIONAL)
        cell = design.question * (len(design.families) + 1) + design.family
        yield Factor.of(cell, spread * np.sqrt(within - across), "bias")
        yield Factor.of(cell, mismatch * np.sqrt(1.0 - across), "mismatch")
        yield Factor.of(design.question, spread * np.sqrt(across), "bias")
        yield Factor.of(design.question, mismatch * np.sqrt(across), "mismatch")
        others = (design.kind != Kind.CALIBRATION) & (design.question >= questions)
        yield Factor.of(design.question, others * 1.0, "effect")


class LeastSquares:
    """Generalised least squares under an `ErrorModel`, on the studies that are `observed`."""

    def __init__(self, model: ErrorModel, observed: Bools | bool = True) -> None:
        design = model.design
        shared = np.zeros(len(design.se))
        for factor in model.factors:
            if factor.role != "effect":
                shared[factor.rows] += factor.loading**2
        variance = np.maximum(model.copy_variance / design.count, LEAST_OWN_SHARE * shared)
        self._weights = observed / variance
        self._family = design.family

        # Each factor's gains turn residuals into its unknowns' posterior means.
        self._levels: list[tuple[Factor, Floats]] = []
        for factor in model.factors:
            loading = np.zeros((1, len(variance)))
            loading[0, factor.rows] = factor.loading
            weighted = self._without_factors(loading)[0, factor.rows]
            information = factor.sums(weighted * factor.loading) + (factor.role != "effect")
            gains = weighted / np.where(information > 0, information, np.inf)[factor.group]
            self._levels.append((factor, gains))

        priors = np.array([family.prior_weight for family in design.families])
        unknown = np.isfinite(priors)
        members = (design.family == np.arange(len(priors))[:, None]) * (1.0 * unknown[:, None])
        weighted = self._without_factors(members)
        root = self.covariance_root(members, weighted, np.where(unknown, priors, 0.0))
        # The row of zeros serves the experiments.
        self._mean_gains = np.vstack([root @ (root.T @ weighted), np.zeros(len(variance))])

    def shared_part(self, errors: Floats) -> Floats:
        """Return the posterior mean of what each study shares, given errors about `mean`."""
        means = (errors @ self._mean_gains.T)[:, self._family]
        return self._with_factors(errors, means)

    def weighted(self, errors: Floats) -> Floats:
        """Multiply errors by their inverse covariance, with the flat unknowns projected out."""
        return self._weights * (errors - self.shared_part(errors))

    def covariance_root(self, columns: Floats, weighted: Floats, priors: Floats) -> Floats:
        """Return R such that R·Rᵀ is the posterior covariance of these columns' coefficients.

        `columns` and their `weighted` form have the shape (coefficients, studies), and `priors`
        holds prior precisions. A direction about which nothing is known gets no variance.
        """
        scale = np.sqrt(columns @ self._weights + priors)
        scale[scale == 0] = 1.0
        information = (weighted @ columns.T + np.diag(priors)) / np.outer(scale, scale)
        values, vectors = np.linalg.eigh(information)
        return vectors / scale[:, None] / np.sqrt(np.where(values > NEGLIGIBLE, values, np.inf))

    def _with_factors(self, errors: Floats, fitted: Floats) -> Floats:
        """Add the factors' posterior means to `fitted`, by back-substitution."""
        for factor, gains in reversed(self._levels):
            values = factor.sums((errors[:, factor.rows] - fitted[:, factor.rows]) * gains)
            fitted[:, factor.rows] += values[:, factor.group] * factor.loading
        return fitted

    def _without_factors(self, errors: Floats) -> Floats:
        """Return the weighted residuals from the factors that have been added so far."""
        return self._weights * (errors - self._with_factors(errors, np.zeros(errors.shape)))
