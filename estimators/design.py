"""The studies and the assumptions about their biases, as arrays that inner code trusts."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from estimators.arrays import Floats, Ints


class Kind(IntEnum):
    """What a study estimates: the effect θ, θ plus a bias, or a bias alone."""

    EXPERIMENT = 0
    OBSERVATIONAL = 1
    CALIBRATION = 2


KIND_CODES = {kind.name.lower(): int(kind) for kind in Kind}


@dataclass(frozen=True)
class BiasModel:
    """What is assumed about one family, whose biases are drawn from N(μ, γ²).

    Attributes
    ----------
    bias_sd
        γ. Forecasts take it as the truth; an estimate uses it only if `bias_sd_known`.
    mismatch_sd
        τ, the spread of the one bias that the family's controls miss.
    bias_mean, bias_mean_se
        The normal prior on μ. An infinite SE is no prior, and 0 makes μ known.
    """

    bias_sd: float = 0.0
    bias_sd_known: bool = False
    mismatch_sd: float = 0.0
    bias_mean: float = 0.0
    bias_mean_se: float = math.inf

    @property
    def prior_weight(self) -> float:
        """The prior's information about μ: infinite when μ is known."""
        return self.bias_mean_se**-2 if self.bias_mean_se else math.inf


@dataclass(frozen=True)
class Design:
    """A set of studies without their results, one array element a study.

    Attributes
    ----------
    kind
        Values of `Kind`.
    family
        Indices into `families`; -1 for an experiment.
    partner
        For a paired control, the index of its observational study; otherwise -1. Both are
        single copies, and no two controls that are present share a partner.
    count
        Independent copies of each study; 0 leaves it out.
    experiment_sd
        The spread of the true effect among the experiments' settings.
    """

    kind: Ints
    se: Floats
    family: Ints
    partner: Ints
    count: Floats
    families: tuple[BiasModel, ...] = ()
    experiment_sd: float = 0.0

    def take(self, rows: Ints) -> "Design":
        """These rows alone, which must include the partner of every paired control."""
        position = np.full(len(self.kind) + 1, -1)
        position[rows] = np.arange(len(rows))
        return replace(
            self,
            kind=self.kind[rows],
            se=self.se[rows],
            family=self.family[rows],
            partner=position[self.partner[rows]],
            count=self.count[rows],
        )
