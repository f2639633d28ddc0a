"""What every within-study estimator takes and gives."""

from dataclasses import dataclass

import numpy as np

from estimators.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Units:
    """The units of one study, with no value missing.

    Attributes
    ----------
    covariates
        A row a unit and a column a term, without an intercept.
    terms
        The name of each column, for messages.
    clusters
        Each unit's cluster as a whole number, if units were assigned or sampled in clusters.
    """

    outcome: Floats
    treated: Bools
    covariates: Floats
    terms: tuple[str, ...]
    clusters: Ints | None = None

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: Ints) -> "Units":
        """Return these units, each as a cluster of its own."""
        return Units(self.outcome[rows], self.treated[rows], self.covariates[rows], self.terms)

    def target(self, estimand: str) -> Bools:
        """Return the units whose average effect is wanted."""
        return self.treated if estimand == "att" else np.ones(len(self), bool)


@dataclass(frozen=True)
class UnitEffect:
    """An estimate, whose error over its SE follows Student's t with `df` degrees of freedom.

    Attributes
    ----------
    weights
        Each unit's weight within its arm, for the methods that weight or match.
    redundant
        The terms left out because they are constant or follow from the others.
    unmatched
        The share of the target units that have almost no counterpart in the other arm, for
        the methods that adjust.
    """

    estimate: float
    se: float
    df: float
    weights: Floats | None = None
    redundant: tuple[str, ...] = ()
    unmatched: float = 0.0
