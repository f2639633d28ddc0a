"""What a family's numbers of studies allow it to reveal."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from estimators.arrays import Bools, Floats, Ints
from estimators.design import BiasModel


class Status(IntEnum):
    """How a family enters the estimate, or why it does not."""

    USED = 0
    PAIRS_ONLY = 1  # too few studies to learn the spread, so it is taken to be large
    NO_STUDY = 2  # no observational study
    NO_CONTROL = 3  # neither a control nor a prior on the mean bias
    TOO_FEW = 4  # too few studies to learn the spread, and no pair
    ONE_QUESTION = 5  # used, but its controls are one question, and cannot show how others differ


class Census(NamedTuple):
    """The counts that decide what can be learnt from a family."""

    studies: Floats
    unpaired_controls: Floats
    pairs: Floats

    def by_question(self, control_questions: Floats) -> "Census":
        """The census at a correlation of 1, where the studies of a question count as one."""
        return Census(np.minimum(self.studies, 1.0), control_questions, np.minimum(self.pairs, 1.0))

    def anchored(self, model: BiasModel) -> Bools:
        """Whether a control or a prior says what the mean bias is."""
        return (self.unpaired_controls + self.pairs > 0) | (model.prior_weight > 0)

    def linked(self, model: BiasModel) -> Bools:
        """Whether the family says anything about the effect at a known spread."""
        return (self.studies > 0) & self.anchored(model)

    def freedom(self, model: BiasModel) -> Floats:
        """Residual degrees of freedom for γ: studies less fitted means. Under 1, γ is unknown."""
        means = (self.linked(model) & (self.pairs == 0)) + float(model.prior_weight == 0)
        return self.studies + self.unpaired_controls - means

    def status(self, model: BiasModel) -> Ints:
        status = np.where(self.pairs > 0, Status.PAIRS_ONLY, Status.TOO_FEW)
        status[model.bias_sd_known | (self.freedom(model) > 0.5)] = Status.USED
        status[~self.linked(model)] = Status.NO_CONTROL
        status[self.studies == 0] = Status.NO_STUDY
        return status
