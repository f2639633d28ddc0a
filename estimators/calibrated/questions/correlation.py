"""The posterior of ρ, the correlation of biases, by quadrature.

With m studies to a question, the data measure the ratio of the variance within questions to that
between them, g² = (1 − ρ)/(1 + (m − 1)·ρ). The coordinate v = asinh(g/scale)
is logarithmic in g while the data can see the unshared bias, and linear once noise hides it.
The nodes are evenly spaced in x, where v = top·sin(x/top·π/2), and `top` is v at ρ = 0. The density
is even in x at ρ = 1 and flat at ρ = 0, so the midpoint rule meets no edge.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.bias.moments import ratio
from estimators.calibrated.family.regression import FamilyRegression
from estimators.calibrated.family.spread import DEPTH, SpreadTable
from estimators.calibrated.quadrature import Cumulative, normalised
from estimators.calibrated.questions.repeats import RepeatGrid
from estimators.constants import CONFLICT_LEVEL, CORRELATION_PRIOR, REJECTION_LEVEL
from estimators.distributions import chi_square_critical

# The step in x, in least possible posterior SDs, and its upper limit.
STEP, MAX_STEP = 1.15, 0.42
# When more than `FEW_NODES` would be needed, a coarse scan first finds where the posterior lies.
MIN_NODES, SCAN_NODES, FEW_NODES, MAX_NODES = 6, 16, 48, 256
# The least scale, and the greatest if only ρ's prior keeps a family's spread finite.
LEAST_SCALE, TAIL_SCALE = 1e-4, 3e-3


class CorrelationSource(IntEnum):
    """Where the correlation of an estimate came from."""

    GIVEN = 0
    ASSUMED = 1  # the prior alone: no question is asked twice
    LEARNT = 2
    REJECTED = 3  # learnt, since repeated controls reject the stated value


class CorrelationGrid(NamedTuple):
    """`size` nodes between two values of x, for questions of m = `group` studies."""

    scale: float
    low: float
    high: float
    size: int
    group: float = 1.0

    def correlation(self, position: Floats) -> Floats:
        """ρ at these positions, which count steps from the first node."""
        squared = self._ratio(position) ** 2
        return np.maximum((1.0 - squared) / (1.0 + (self.group - 1.0) * squared), 0.0)

    def nodes(self) -> tuple[Floats, Floats]:
        """Return ρ at the nodes, in falling order, and their log prior probabilities."""
        position = np.arange(self.size, dtype=float)
        values, squared = self.correlation(position), self._ratio(position) ** 2
        a, b = CORRELATION_PRIOR
        # The density of √(1 − ρ), and then its derivative in x.
        log_prior = (a - 1) * np.log(np.maximum(values, 1e-300)) + (b - 0.5) * np.log(
            squared * (1 + (self.group - 1) * values)
        )
        log_prior += np.log(self.scale**2 + squared) / 2 - 1.5 * np.log1p(
            (self.group - 1) * squared
        )
        return values, normalised(log_prior + np.log(np.cos(self._angle(position))))

    def _angle(self, position: Floats) -> Floats:
        x = self.low + (self.high - self.low) * (position + 0.5) / self.size
        return np.pi / 2 * np.minimum(x / math.asinh(1.0 / self.scale), 1.0)

    def _ratio(self, position: Floats) -> Floats:
        top = math.asinh(1.0 / self.scale)
        return self.scale * np.sinh(top * np.sin(self._angle(position)))


def correlation_nodes(size: int) -> tuple[Floats, Floats]:
    """Return this many nodes of ρ that cover its prior, and their log probabilities."""
    return CorrelationGrid(1.0, 0.0, math.asinh(1.0), size).nodes()


class Correlation(NamedTuple):
    """The correlation in each data set, or in all of them if the arrays have one row.

    Attributes
    ----------
    values
        The nodes: those of `grid`, if there is one, and then any given value.
    weights, log_likelihood
        The nodes' posterior probabilities and log-likelihoods: shape (rows, nodes).
    source
        Values of `CorrelationSource`.
    """

    values: Floats
    weights: Floats
    log_likelihood: Floats
    source: Ints
    grid: CorrelationGrid | None = None

    @classmethod
    def given(cls, value: float) -> "Correlation":
        source = np.array([CorrelationSource.GIVEN])
        return cls(np.array([value]), np.ones((1, 1)), np.zeros((1, 1)), source)

    @property
    def stands(self) -> Bools:
        """Whether the given value is used."""
        return self.source == CorrelationSource.GIVEN

    @property
    def mean(self) -> Floats:
        return self.weights @ self.values

    @property
    def least(self) -> Floats:
        """The least value that the likelihood does not reject, which the prior has no say in."""
        if self.grid is None:
            return self.mean
        logs = self.log_likelihood[:, : self.grid.size]
        fall = logs.max(axis=1, keepdims=True) - logs
        allowed = chi_square_critical(CONFLICT_LEVEL, 1) / 2
        last = self.grid.size - 1 - (fall <= allowed)[:, ::-1].argmax(axis=1)
        # Between that node and the next, the root of the fall is nearly straight.
        beyond = np.minimum(last + 1, self.grid.size - 1)
        inside, outside = np.sqrt(np.take_along_axis(fall, np.stack([last, beyond], 1), 1)).T
        step = np.minimum((math.sqrt(allowed) - inside) / np.maximum(outside - inside, 1e-9), 1.0)
        return np.where(self.stands, self.values[-1], self.grid.correlation(last + step))

    def quantiles(self, probabilities: ArrayLike) -> Floats:
        """Shape (rows, probabilities)."""
        wanted = np.asarray(probabilities, dtype=float)
        if self.grid is None:
            return np.tile(self.values, (1, len(wanted)))
        size = self.grid.size
        weights = self.weights[:, :size] + self.stands[:, None]
        # With its mirror image about ρ = 1, the density vanishes at both ends.
        position = Cumulative(np.hstack([weights[:, ::-1], weights])).quantiles(1.0 - wanted / 2)
        return np.where(
            self.stands[:, None], self.values[-1], self.grid.correlation(position - size)
        )


def learn_correlation(
    families: Sequence[FamilyRegression],
    repeats: RepeatGrid | None,
    stated: float | None = None,
    stands: Bools | None = None,
    strain: ArrayLike = 0.0,
) -> tuple[Correlation, list[SpreadTable]]:
    """Return the posterior of ρ, and each family's table on its nodes.

    A `stated` value is used in the rows marked in `stands`; without those marks, wherever these
    data do not reject it by the likelihood ratio.
    """
    grid, step = _first_grid(families, repeats)
    narrowing = True
    while True:
        needed = int(np.clip((grid.high - grid.low) / step + 1, MIN_NODES, MAX_NODES))
        final = needed <= FEW_NODES or not narrowing
        grid = grid._replace(size=needed if final else SCAN_NODES)
        values, log_prior = grid.nodes()
        if stated is not None:
            values, log_prior = np.append(values, stated), np.append(log_prior, 0.0)
        logs = np.zeros((1, len(values))) if repeats is None else repeats.log_likelihood(values)
        tables = [
            SpreadTable(family, values, log_prior + logs, strain)
            for family in families
            if final or (family.repeats > 0).any()
        ]
        logs = sum((table.log_likelihood() for table in tables), logs)
        if final:
            break
        narrowed = _narrowed(grid, (logs + log_prior)[:, : grid.size], step)
        narrowing = narrowed.high - narrowed.low < 0.6 * (grid.high - grid.low)
        grid = narrowed

    spoke = np.ptp(logs, axis=1) > 0.01
    source = np.where(spoke, CorrelationSource.LEARNT, CorrelationSource.ASSUMED)
    log_weight = logs + log_prior
    if stated is not None:
        if stands is None:
            stands = 2.0 * (logs.max(axis=1) - logs[:, -1]) <= chi_square_critical(
                REJECTION_LEVEL, 1
            )
        is_stated = np.arange(len(values)) == grid.size
        log_weight = np.where(stands[:, None] == is_stated, log_weight, -np.inf)
        stands = np.broadcast_to(stands, len(log_weight))
        source = np.where(stands, CorrelationSource.GIVEN, CorrelationSource.REJECTED)
    weights = np.exp(normalised(log_weight))
    return Correlation(values, weights, np.broadcast_to(logs, weights.shape), source, grid), tables


def _first_grid(
    families: Sequence[FamilyRegression], repeats: RepeatGrid | None
) -> tuple[CorrelationGrid, float]:
    """A grid over all of ρ, and the step in x that the most informative data set needs."""
    scale, group, within, between = 1.0, 1.0, 0.0, 0.0
    for family in families:
        if not (repeated := float(family.repeats.max())):
            continue
        freedom = family.question_census.freedom(family.model)
        within += repeated
        controls = family.census.unpaired_controls, family.question_census.unpaired_controls
        group = max(group, float(ratio(*controls).max()))
        between += np.inf if family.model.bias_sd_known else max(float(freedom.max()), 1.0)
        base = float(family.size_and_base()[1].min())
        scale = min(scale, math.sqrt(base / (base + family.visible_variance())))
        if not family.model.bias_sd_known and ((freedom < 1.5) & (family.census.pairs == 0)).any():
            scale = min(scale, TAIL_SCALE)
    if repeats is not None:
        within += repeats.cells - repeats.questions
        between += repeats.questions
        scale = min(scale, repeats.noise_ratio)
        group = max(group, repeats.cells / max(repeats.questions, 1))
    scale = max(scale, LEAST_SCALE) / math.sqrt(group)
    # The SD of log g, from the degrees of freedom within questions and between them.
    least_sd = math.sqrt(0.5 / max(within, 1.0) + 0.5 / max(between, 1.0))
    return CorrelationGrid(scale, 0.0, math.asinh(1.0 / scale), 0, group), min(
        STEP * least_sd, MAX_STEP
    )


def _narrowed(grid: CorrelationGrid, log_weight: Floats, step: float) -> CorrelationGrid:
    """The part of a coarse grid that may hold any data set's posterior."""
    gap = (grid.high - grid.low) / grid.size
    # A peak between two nodes can exceed the nearer one by this much.
    margin = (np.pi / 2 * STEP * gap / step) ** 2 / 8
    near = log_weight >= log_weight.max(axis=1, keepdims=True) - DEPTH - margin
    first, last = np.flatnonzero(near.any(axis=0))[[0, -1]]
    low, high = grid.low + gap * (first - 0.5), grid.low + gap * (last + 1.5)
    return grid._replace(low=max(low, grid.low), high=min(high, grid.high))
