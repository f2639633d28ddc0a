"""The posterior of the effect from the families' evidence and the experiments, under the guard."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.bias.moments import ratio
from estimators.calibrated.combine import FamilyLikelihood, pooled_sources
from estimators.calibrated.experiments import Experiments
from estimators.calibrated.guards import ConflictTests
from estimators.calibrated.product import Product, Source


class EffectPosterior:
    """Test the families, raise their mismatches, and multiply them with the experiments.

    Arrays have one row a data set; `floors`, the families' τ², has shape (rows, families). With
    `screen`, `conflict` holds the families' own answers exactly only where the guard needs them.
    `checked` is as in `pooled_sources`.
    """

    def __init__(
        self,
        families: Sequence[FamilyLikelihood],
        *,
        floors: Floats,
        correlation: Floats,
        least_correlation: Floats,
        experiments: Experiments,
        guard: bool,
        screen: bool,
        checked: Bools | bool = False,
    ) -> None:
        self.families, self.experiments, self.correlation = families, experiments, correlation
        self.floors, self.least_correlation, self.guard = floors, least_correlation, guard
        self._checked = checked
        used: Bools = np.zeros(floors.shape, bool)
        for index, family in enumerate(families):
            used[:, index] = family.source.speaks
        has_experiments = np.isfinite(experiments.variance)
        self.informed = used.any(axis=1) | has_experiments

        # The least plausible correlation, as a fraction of the one at which the families are given.
        self._trust = np.minimum(ratio(least_correlation, correlation), 1.0)
        self.conflict = ConflictTests.of(
            families,
            tested=used & (guard or not screen),
            floors=floors,
            experiments=experiments,
            shared_at_least=self._trust,
            screen=screen,
        )
        self.mismatch_variances = self.conflict.mismatch_variances() if guard else floors
        self.taken_in = self.conflict.taken_in() * has_experiments * guard

    def at_mismatches(self, floors: Floats) -> "EffectPosterior":
        """The first data set's posterior at each row of other floors."""
        first = np.zeros(len(floors), int)
        return EffectPosterior(
            [family.take(first) for family in self.families],
            floors=floors,
            correlation=self.correlation[first],
            least_correlation=self.least_correlation[first],
            experiments=Experiments._make(figure[first] for figure in self.experiments),
            guard=self.guard,
            screen=True,
            checked=bool(np.all(self._checked)),
        )

    @cached_property
    def sources(self) -> list[Source]:
        """The families as they enter the product: with their mismatches, and to their powers."""
        return pooled_sources(
            self.families,
            self.mismatch_variances,
            self.correlation,
            checked=self._checked,
            trust=self._trust,
        )

    @cached_property
    def product(self) -> Product:
        return Product([*self.sources, self.experiments.source()])

    @classmethod
    def of_independent(
        cls, families: Sequence[FamilyLikelihood], floors: Floats, experiments: Experiments
    ) -> "EffectPosterior":
        """For families that share nothing, and are tested but not guarded."""
        none = np.zeros(len(floors))
        return cls(
            families,
            floors=floors,
            correlation=none,
            least_correlation=none,
            experiments=experiments,
            guard=False,
            screen=False,
        )
