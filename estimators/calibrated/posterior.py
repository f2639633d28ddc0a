"""The joint posterior of one block of data sets: spreads, correlation, experiments and effect."""

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Bools, Floats, Ints
from estimators.calibrated.census import Status
from estimators.calibrated.data import DataSets
from estimators.calibrated.effect import EffectPosterior
from estimators.calibrated.experiments import Experiments
from estimators.calibrated.family.spread import FamilyPosterior, SpreadTable
from estimators.calibrated.guards import Guards
from estimators.calibrated.questions.correlation import Correlation, learn_correlation
from estimators.calibrated.questions.layout import QuestionLayout
from estimators.calibrated.questions.network import Network
from estimators.design import Design

# A χ² among the sources above which they pull a spread outside its own posterior.
STRAINED = 12.0


class Posterior:
    """The posterior of the effect and of each family, one row a data set.

    `screen` is as in `EffectPosterior`. A `network` stands in for that of these data's controls.
    """

    def __init__(
        self,
        design: Design,
        data: DataSets,
        guards: Guards,
        *,
        screen: bool,
        network: Network | None = None,
    ) -> None:
        self._design, self._guards, self._screen = design, guards, screen
        self._experiments = Experiments.of(data, design.experiment_sd, guards.spread)
        self._layout = QuestionLayout(design, data.rows)
        self._data, self._floors = self._layout.families(raise_mismatch=guards.conflict)
        self.network = network or Network.of(self._layout, self._data)
        self.correlation, self.families, self.effect = self._fit(0.0)
        if not guards.conflict and (strain := self.effect.product.strain).max() > STRAINED:
            self.correlation, self.families, self.effect = self._fit(strain)

    @property
    def guard_acted(self) -> Bools:
        """Whether the answer would differ without the guard against conflict."""
        floors = [model.mismatch_sd**2 for model in self._design.families]
        return (self.effect.mismatch_variances > floors).any(axis=1) | (self.effect.taken_in > 0)

    def status(self, index: int) -> Ints:
        """How a family is used, with a mark where its controls are all one question."""
        posterior = self.families[index]
        family = posterior.family
        census = family.question_census
        lone = (census.unpaired_controls == 1) & (census.freedom(family.model) < 0.5)
        lone &= (census.pairs == 0) & (not family.model.bias_sd_known)
        lone = np.broadcast_to(lone[..., 0], family.shape).ravel() & (self.correlation.mean > 0)
        lone &= posterior.status == Status.USED
        return np.where(lone, Status.ONE_QUESTION, posterior.status)

    def bias(self, index: int, probabilities: Floats) -> tuple[Floats, Floats]:
        """A family's mean bias (its posterior mean) and quantiles of γ, given all the studies."""
        family, source = self.families[index], self.effect.sources[index]
        used = family.used[:, None]
        weights, effect = self.effect.product.components(source)
        weights = np.where(used, weights, np.exp(family.log_weight))
        # The mean bias takes up part of the gap between the family's own answer and the joint one.
        variance = family.variance + self.effect.mismatch_variances[:, index, None]
        taken_up = used * family.mean_variance / variance * (family.effect - effect)
        mean = np.vecdot(weights, family.bias_mean + taken_up)
        quantiles = family.sd_quantiles(probabilities, weights)
        return np.where(family.mean_learnt, mean, np.nan), quantiles

    def _fit(self, strain: ArrayLike) -> tuple[Correlation, list[FamilyPosterior], EffectPosterior]:
        correlation, tables = self._correlation(strain)
        families = [table.posterior(correlation.weights) for table in tables]
        rows = len(self._floors)
        mean = correlation.mean + np.zeros(rows)
        least = np.broadcast_to(correlation.least, rows) if len(families) > 1 else mean
        evidence = []
        for index, family in enumerate(families):
            if self._layout.is_linked:
                linked = self._layout.linked_variance(index, family.typical_bias_variance(), mean)
                evidence.append(family.likelihood(*linked))
            else:
                evidence.append(family.likelihood())
        if (self.network.widening > 1).any():
            evidence = [family.stretched(self.network.widening) for family in evidence]
        effect = EffectPosterior(
            evidence,
            floors=self._floors,
            correlation=mean,
            least_correlation=least,
            experiments=self._experiments,
            guard=self._guards.conflict,
            screen=self._screen,
            checked=self.network.checked,
        )
        return correlation, families, effect

    def _correlation(self, strain: ArrayLike) -> tuple[Correlation, list[SpreadTable]]:
        """Add what the scatter of the effect's studies says about ρ to what the controls say."""
        design, known = self._design, self.network.correlation
        stated = None if design.learns_correlation else design.correlation
        if known is not None and stated is not None and known.stands.all():
            known = Correlation.given(stated)
        elif known is None or any((family.repeats > 0).any() for family in self._data):
            stands = None if known is None else known.stands
            return learn_correlation(self._data, self.network.repeats, stated, stands, strain)
        anywhere = np.zeros((1, len(known.values)))
        return known, [SpreadTable(family, known.values, anywhere, strain) for family in self._data]
