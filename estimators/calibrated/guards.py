"""The guard against conflict: test each family, and widen the answer if one is refuted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.bias.moments import paule_mandel, present, residuals
from estimators.calibrated.combine import FamilyLikelihood
from estimators.calibrated.data import student_ratio
from estimators.calibrated.experiments import Experiments
from estimators.calibrated.product import Product, Source
from estimators.constants import CONFLICT_LEVEL, DOUBT_LEVEL, FREE_TESTS
from estimators.distributions import (
    chi_square_above,
    chi_square_critical,
    normal_below,
    normal_quantile,
)

# A family's core is narrower than its posterior and near its median; this margin covers the rest.
SCREEN_MARGIN = 0.8

# The share taken in is linear in z between the two levels. These points trace that in p.
_SHARES = np.linspace(1.0, 0.0, 65)
_LEVEL_Z = normal_quantile(DOUBT_LEVEL / 2), normal_quantile(CONFLICT_LEVEL / 2)
_P_VALUES = 2.0 * normal_below(np.interp(_SHARES, (0.0, 1.0), _LEVEL_Z))


@dataclass(frozen=True)
class Guards:
    """Whether `mismatch_sd` and `experiment_sd` may be raised above the design's values."""

    conflict: bool
    spread: bool


class OwnAnswers(NamedTuple):
    """Each family's answer alone, before any mismatch: arrays of shape (rows, families).

    An infinite variance marks a family that says nothing. `shared` is the fraction of the variance
    that the test of the families against one another takes them to share. `posteriors` has a row
    for each answer that was integrated, family by family.
    """

    estimate: Floats
    variance: Floats
    shared: Floats | float = 0.0
    posteriors: Product | None = None


class ConflictTests:
    """The tests of the families' own answers. `floors` is their τ².

    Each family is tested against the experiments. Those that pass, which with no experiment is
    all of them, are tested against one another on what they do not share: a weak experiment must
    not switch that test off. There a mismatch counts as unshared, so that a raised one passes.
    """

    def __init__(self, own: OwnAnswers, floors: Floats, experiments: Experiments) -> None:
        self.own, self._floors = own, floors
        experiments_variance = experiments.test_variance
        if np.isfinite(experiments.dof).any():
            stretch = student_ratio(experiments.dof, 1.0 - CONFLICT_LEVEL / 2)
            experiments_variance = experiments_variance * stretch**2
        self._distance = (own.estimate - experiments.test_estimate[:, None]) ** 2
        self._noise = own.variance + floors + experiments_variance[:, None]
        self._multiplicity = _multiplicity(own, floors, experiments_variance)
        failed = self._distance > self._critical_against(CONFLICT_LEVEL) * self._noise

        self._unshared = np.where(failed, np.inf, own.variance * (1.0 - own.shared) + floors)
        self._freedom = np.maximum(present(self._unshared) - 1, 0)
        self._loading = np.sqrt(np.where(self._unshared < np.inf, own.variance, 0.0) * own.shared)
        self._q = np.zeros(len(self._freedom))
        if self._freedom.any():
            self._q = residuals(own.estimate, 1.0 / self._unshared, self._loading)[1]

    @classmethod
    def of(
        cls,
        families: Sequence[FamilyLikelihood],
        tested: Bools,
        floors: Floats,
        experiments: Experiments,
        shared_at_least: Floats,
        *,
        screen: bool,
    ) -> "ConflictTests":
        """Test the families marked in `tested`, of shape (rows, families).

        `shared_at_least` is the ratio of the least plausible correlation to the one in `families`.
        With `screen`, a family's own posterior is integrated only where a conflict is near.
        """
        estimate, variance = np.zeros(tested.shape), np.full(tested.shape, np.inf)
        shared = np.zeros(tested.shape)
        if len(families) > 1 and shared_at_least.any():
            for index, family in enumerate(families):
                # Doubt about a family's loading on the shared bias is an error of its own.
                sure = np.exp(-family.log_spread()[1] / 4)
                shared[:, index] = family.shared_fraction() * sure / (1.0 + family.insight)
            shared *= shared_at_least[:, None]
        if screen:
            for index, family in enumerate(families):
                estimate[:, index], precision = family.source.core()
                variance[:, index] = np.where(tested[:, index], 1.0 / precision, np.inf)
            near = cls(OwnAnswers(estimate, variance, shared), floors, experiments)
            tested = tested & near._rejects(DOUBT_LEVEL, SCREEN_MARGIN)[:, None]
        alone = None
        if tested.any():
            sources = (family.source.take(tested[:, i]) for i, family in enumerate(families))
            alone = Product([Source.stacked(sources)])
            estimate.T[tested.T], se = alone.summary()
            variance.T[tested.T] = se**2
        return cls(OwnAnswers(estimate, variance, shared, alone), floors, experiments)

    def mismatch_variances(self) -> Floats:
        """The floors, raised by the least amount at which the tests pass."""
        critical = self._critical_against(CONFLICT_LEVEL)
        extra = np.maximum(self._distance / critical - self._noise, 0.0)
        target = self._critical_among(CONFLICT_LEVEL)
        if (rows := self._q > target).any():
            unshared = self._unshared[rows]
            common = paule_mandel(
                self.own.estimate[rows], unshared, target[rows], loading=self._loading[rows]
            )
            extra[rows] += common[:, None] * np.isfinite(unshared)
        return self._floors + extra

    @cached_property
    def p_values(self) -> Floats:
        """Each family's least p-value in the tests that it takes; NaN if it takes none."""
        against = 2.0 * normal_below(-np.sqrt(self._distance / self._noise))
        against = np.minimum(against * self._multiplicity[:, None], 1.0)
        p_values = np.where(np.isfinite(self._noise), against, np.nan)
        if not self._freedom.any():
            return p_values
        among = chi_square_above(self._q, self._freedom)[:, None]
        compared = np.isfinite(self._unshared) & (self._freedom > 0)[:, None]
        return np.fmin(p_values, np.where(compared, among, np.nan))

    def taken_in(self) -> Floats:
        """How far each row's interval must take in the experiments' own, from 0 to 1."""
        least = np.fmin.reduce(self.p_values, axis=1, initial=1.0)
        return np.asarray(np.interp(least, _P_VALUES, _SHARES))

    def _rejects(self, level: float, margin: float) -> Bools:
        """Whether a test of each row would reject at this level, with variances times `margin`."""
        against = self._distance > margin * self._critical_against(level) * self._noise
        return against.any(axis=1) | (self._q > margin * self._critical_among(level))

    def _critical_against(self, level: float) -> Floats:
        tests = range(1, self._multiplicity.max() + 1)
        critical = np.array([normal_quantile(level / 2 / count) ** 2 for count in tests])
        return critical[self._multiplicity - 1, None]

    def _critical_among(self, level: float) -> Floats:
        critical = np.full(len(self._q), np.inf)
        for freedom in set(self._freedom.tolist()) - {0}:
            critical[self._freedom == freedom] = chi_square_critical(level, freedom)
        return critical


def _multiplicity(own: OwnAnswers, floors: Floats, experiments_variance: Floats) -> Ints:
    """Bonferroni's factor on each row's p-values against the experiments.

    A test counts as far as it is uncorrelated with the others, and `FREE_TESTS` count as one.
    """
    if floors.shape[1] <= FREE_TESTS:
        return np.ones(len(floors), int)
    noise = own.variance + floors + experiments_variance[:, None]
    tested = np.isfinite(noise)
    unshared = np.where(tested, own.variance * (1.0 - own.shared) + floors, 0.0)
    tests = (1.0 - (1.0 - unshared / noise) ** 2).sum(axis=1)
    return np.maximum(np.ceil(tests / FREE_TESTS), 1).astype(int)
