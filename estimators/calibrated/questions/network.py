"""What repeated controls say, whatever the effect: the correlation, and any heavy tails."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats
from estimators.calibrated.effect import EffectPosterior
from estimators.calibrated.experiments import Experiments
from estimators.calibrated.family.regression import FamilyRegression
from estimators.calibrated.product import SILENT
from estimators.calibrated.quadrature import blocks
from estimators.calibrated.questions.correlation import Correlation, learn_correlation
from estimators.calibrated.questions.layout import QuestionLayout
from estimators.calibrated.questions.repeats import RepeatGrid
from estimators.constants import MIN_REPEATS

COVERAGE = 0.95
# The most controls that are held out at once. Each takes some forty nodes.
BLOCK_CONTROLS = 2**14


class Network(NamedTuple):
    """The findings from the controls of a block of data sets. An array of one row serves them all.

    Attributes
    ----------
    repeats
        The controls that several families ask, if there are any.
    correlation
        Its value or posterior from the controls alone; None if it is learnt and none repeats.
    widening
        The factor on the families' errors at which 95% of the held-out controls are covered.
    """

    repeats: RepeatGrid | None
    correlation: Correlation | None
    widening: Floats

    @classmethod
    def of(
        cls, layout: QuestionLayout, families: Sequence[FamilyRegression], *, hold_out: bool = False
    ) -> "Network":
        """Fit a block's controls. `hold_out` keeps `repeats` even where the answer needs none."""
        design = layout.design
        stated = None if design.learns_correlation else design.correlation
        correlation = None if stated is None else Correlation.given(stated)
        network = cls(None, correlation, np.ones(1))
        if stated == 0 and design.correlation_use == "fixed" and not hold_out:
            return network

        if layout.is_linked and layout.repeat_columns[0].size:
            network = network._replace(repeats=RepeatGrid(*layout.repeat_grid()))
        grouped = [
            family.controls_alone()
            for family, members in zip(families, layout.members, strict=True)
            if members.repeated
        ]
        if (network.repeats or grouped) and (stated is None or design.correlation_use != "fixed"):
            correlation = learn_correlation(grouped, network.repeats, stated)[0]
            network = network._replace(correlation=correlation)
        if all(model.bias_sd_known for model in design.families):
            return network
        return network._replace(widening=network._widening())

    @property
    def checked(self) -> Bools:
        """Whether enough controls repeat to check the answer. Independence, if stated, is not."""
        if not self.repeats or not self.correlation:
            return np.zeros(1, bool)
        enough = self.repeats.asked[self.repeats.owner] >= MIN_REPEATS
        return enough & (self.correlation.mean > 0)

    def held_out(self, questions: slice, *, screen: bool) -> EffectPosterior:
        """Answer these repeated controls as the effect is answered, each calibrated by the others.

        The posterior has a row for each distinct data set and each question, in that order.
        """
        assert self.repeats and self.correlation
        rows, shape = self.repeats.distinct, self.repeats.owner.shape
        size = len(range(self.repeats.grid.y.shape[-1])[questions])

        def distinct(values: Floats) -> Floats:
            return np.broadcast_to(values, shape)[rows]

        mean, least = distinct(self.correlation.mean), distinct(self.correlation.least)
        widening = distinct(self.widening)
        evidence = self.repeats.held_out(questions, mean)
        return EffectPosterior(
            [family.stretched(widening.repeat(size)) for family in evidence],
            floors=np.zeros((len(rows) * size, len(evidence))),
            correlation=mean.repeat(size),
            least_correlation=least.repeat(size),
            experiments=Experiments.none(len(rows) * size),
            guard=True,
            screen=screen,
            checked=self.checked[rows].repeat(size),
        )

    def question_blocks(self) -> list[slice]:
        """The repeated controls, in parts that are small enough to hold out together."""
        assert self.repeats
        rows, families, questions = self.repeats.grid.y.shape
        return list(blocks(questions, rows * families, BLOCK_CONTROLS))

    def _widening(self) -> Floats:
        """The 95% quantile of the factors by which held-out intervals must stretch to reach 0."""
        if not self.repeats or not self.checked.any():
            return np.ones(1)
        rows = len(self.repeats.distinct)
        parts = []
        for questions in self.question_blocks():
            posterior = self.held_out(questions, screen=True)
            tails = (1.0 - COVERAGE) / 2, 0.5, (1.0 + COVERAGE) / 2
            lower, median, upper = posterior.product.quantiles(tails).T
            reach = np.maximum(np.where(median > 0, median - lower, upper - median), 1.0 / SILENT)
            stretch = np.where(posterior.informed, np.abs(median) / reach, np.nan)
            parts.append(stretch.reshape(rows, -1))
        widening = np.array([_covering(row[~np.isnan(row)]) for row in np.hstack(parts)])
        return np.where(self.checked, widening[self.repeats.owner], 1.0)


def _covering(needed: Floats) -> float:
    """A factor of at least 1 that covers 95% of these, and by a median-unbiased rank, of new ones.

    The largest plays no part, so that one wild control cannot set it.
    """
    if (size := len(needed)) < MIN_REPEATS:
        return 1.0
    rank = np.clip(COVERAGE * (size + 1 / 3) + 1 / 3, math.ceil(COVERAGE * size), size - 1)
    return max(1.0, float(np.interp(rank, np.arange(1, size + 1), np.sort(needed))))
